"""Each owner adds up its own weights, and the receiver is shown the sum of the others' subtotals.

Reveals: to the receiver, which of its ids everyone holds, and that sum for those.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.errors import RefusedError
from mpcnode.jobs.credit import ModelShape
from mpcnode.jobs.credit.model import SUBTOTAL_BITS, UNITS, read_model
from mpcnode.jobs.credit.origin import check_models
from mpcnode.jobs.credit.score import SUBTOTALS, ScoreOptions
from mpcnode.jobs.keyed import Keyed
from mpcnode.jobs.spec import Outcome, Prepared, Run, Shape, Source
from mpcnode.shared.totals import numbers_by_row, release_totals
from mpcnode.tables.writer import write_csv

_HISTOGRAM_BINS = 24


@dataclass(frozen=True)
class Applicants:
    ids: pl.DataFrame  # as typed
    subtotals: Array
    source_runs: dict[str, str]  # by job


def prepare(source: Source, options: ScoreOptions) -> Prepared[Applicants]:
    model = read_model(source.files["model"], options.model)
    keyed = Keyed.read(source, options, [], options.duplicates)
    table, subtotals = keyed.table, model.subtotals(keyed.table)
    source_runs = model.source_runs | {"train-scorecard": model.run_id}
    facts = ModelShape(source_run=model.run_id, holder=model.party, owners=tuple(model.owners))
    shape = Shape(rows=keyed.whole.rows, columns=tuple(model.features), public=facts.model_dump(mode="json"))
    sent = {"subtotal": keyed.integers(subtotals % 2**SUBTOTAL_BITS, SUBTOTAL_BITS)}
    return Prepared(
        Applicants(table.cells[table.find(options.id)], subtotals, source_runs),
        shape,
        table.notices,
        lambda: table.describe(options.id, table.find(list(model.features)), options.id_as),
        keyed.with_columns({} if model.party == options.result_to else sent),
    )


def score(run: Run[ScoreOptions], _: Applicants | None) -> None:
    receiver = run.options.result_to
    check_models(run)
    if receiver not in run.owners:
        raise RefusedError(f"{receiver} brings no table, so it has no rows to score. Change --result-to.")
    release_totals(run.session, SUBTOTALS, receiver, "subtotal", SUBTOTAL_BITS)
    run.hang_up()  # writing takes longer the more rows match


def write(outcome: Outcome[ScoreOptions], applicants: Applicants | None) -> dict[str, Any]:
    if applicants is None:
        return {}
    findings = {"source_runs": applicants.source_runs}
    if not outcome.results.has(SUBTOTALS):
        return findings
    is_matched, theirs = numbers_by_row(outcome.results, SUBTOTALS, len(applicants.ids))
    scores = (applicants.subtotals + theirs)[is_matched] / UNITS
    result = applicants.ids.filter(is_matched)
    for name, values in ("score", scores), ("probability", np.round((1 + np.tanh(scores / 2)) / 2, 6)):
        while name in result.columns:
            name += "_"
        result = result.with_columns(pl.Series(name, values))
    write_csv(result, outcome.out / "scores.csv")
    return findings | {"matches": len(scores), "charts": [_histogram(scores)] if len(scores) else []}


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
