"""Each side adds up its own weights; a PSI carries one side's subtotals to the other.

Reveals: to the receiver, which of its ids match, and the sender's subtotal for those.
Cost: a PSI with six bytes of payload.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.crypto.packing import rows_to_values, values_to_rows
from mpcnode.jobs.credit.model import SUBTOTAL_BITS, UNITS, read_model
from mpcnode.jobs.credit.score import ScoreOptions
from mpcnode.jobs.credit.shares import check_origin
from mpcnode.jobs.keys import id_blocks
from mpcnode.jobs.spec import Prepared, Run, Shape, Source
from mpcnode.protocols.psi import psi, psi_bytes
from mpcnode.tables.reader import read_table
from mpcnode.tables.writer import write_csv
from mpcnode.text import printable

_OFFSET = 1 << (SUBTOTAL_BITS - 1)  # makes a subtotal unsigned
_HISTOGRAM_BINS = 24


@dataclass(frozen=True)
class Applicants:
    ids: pl.DataFrame  # as typed
    keys: pl.Series
    subtotals: Array
    source_runs: dict[str, str]  # by job


def prepare(source: Source, options: ScoreOptions) -> Prepared[Applicants]:
    model = read_model(source.files["model"], options.model)
    whole = read_table(source.path, source.name, options.encoding, expect=options.id, decimal=options.decimal)
    table, keys = whole.distinct(options.id, options.ignore_case, options.duplicates, options.id_as)
    source_runs = model.source_runs | {"train-scorecard": model.run_id}
    applicants = Applicants(table.cells[table.find(options.id)], keys, model.subtotals(table), source_runs)
    # The row count is the file's, so that the peer cannot tell that any id was repeated.
    shape = Shape(
        rows=whole.rows,
        columns=tuple(model.features),
        public={"source_run": model.run_id, "holder": model.party},
    )
    return Prepared(
        applicants,
        shape,
        table.notices,
        lambda: table.describe(options.id, table.find(list(model.features)), options.id_as),
    )


def traffic(options: ScoreOptions, shape: Shape, peer_shape: Shape) -> int:
    receiver = int(options.result_to != shape.public["holder"])
    return psi_bytes((shape.rows, peer_shape.rows), receiver, SUBTOTAL_BITS)


def run_scoring(run: Run[ScoreOptions], applicants: Applicants) -> dict[str, Any]:
    check_origin(run, printable(run.options.model), "model half", "train-scorecard")
    party, receiver = run.party, run.names.index(run.options.result_to)
    party.stage("Matching ids", 0.0)
    payload = (
        None if party.index == receiver else values_to_rows(applicants.subtotals + _OFFSET, SUBTOTAL_BITS)
    )
    sizes = run.shapes[0].rows, run.shapes[1].rows
    items = id_blocks(party, applicants.keys)
    matches = psi(party, receiver, items, sizes, "subtotals", payload=payload, payload_width=SUBTOTAL_BITS)
    run.hang_up()  # writing takes longer the more rows match
    findings = {"source_runs": applicants.source_runs}
    if party.index != receiver:
        return findings

    party.stage("Writing scores", 0.9)
    order = np.argsort(matches.rows)
    rows, theirs = matches.rows[order], rows_to_values(matches.payload)[order].astype(np.int64) - _OFFSET
    scores = (applicants.subtotals[rows] + theirs) / UNITS
    result = applicants.ids[rows]
    for name, values in ("score", scores), ("probability", np.round((1 + np.tanh(scores / 2)) / 2, 6)):
        while name in result.columns:
            name += "_"
        result = result.with_columns(pl.Series(name, values))
    write_csv(result, run.out / "scores.csv")
    return findings | {"matches": len(rows), "charts": [_histogram(scores)] if len(rows) else []}


def _histogram(scores: Array) -> dict[str, Any]:
    counts, edges = np.histogram(scores, _HISTOGRAM_BINS)
    labels = [f"{edge:.2f}" for edge in edges[:-1]]
    return {
        "title": "Scores, in log-odds",
        "kind": "histogram",
        "labels": labels,
        "values": counts.tolist(),
        "marker": None,
    }
