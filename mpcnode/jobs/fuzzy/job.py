"""The job from end to end, and the traffic to expect."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.errors import InputError, RefusedError
from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.fuzzy.charset import COMPONENTS, charset_components
from mpcnode.jobs.fuzzy.encode import encode
from mpcnode.jobs.fuzzy.exact import exact_bytes
from mpcnode.jobs.fuzzy.open_vectors import link_openly
from mpcnode.jobs.fuzzy.private import link_privately
from mpcnode.jobs.fuzzy.proposals import Contest, proposal_bytes
from mpcnode.jobs.fuzzy.records import Links, Records
from mpcnode.jobs.fuzzy.vectors import SKETCH_BITS
from mpcnode.jobs.spec import Run, Shape
from mpcnode.tables.header import name_key
from mpcnode.tables.writer import write_csv
from mpcnode.text import counted, listed

MAX_PAIRS = 10**8  # under --blocking none
_FEW_PAIRS = 1 << 16
_FEW_ROWS = 6  # against so few rows, comparing all pairs costs less than keys do
_SET_UP_BYTES = 2_000_000
_CHART_BARS = 50


def run(run: Run[FuzzyOptions], records: Records) -> dict[str, Any]:
    run, records = _pair_fields(run, records)
    party, options = run.party, run.options
    contest = _contest(options, run.shapes, run.index_of(options.result_to))
    with_keys = _uses_keys(options, contest)
    party.stage("Encoding records", 0)
    if options.method == "private":
        if options.blocking == "none" and contest.rows[0] * contest.rows[1] > MAX_PAIRS:
            raise InputError(
                f"--blocking none compares at most {MAX_PAIRS:,} pairs, and these tables have "
                f"{contest.rows[0]:,} and {contest.rows[1]:,} rows. Leave the option out."
            )
        records = records.in_content_order()
        encoding = encode(run, records, with_keys)
        links = link_privately(party, contest, records, encoding, options)
    else:
        encoding = encode(run, records, with_keys)
        is_charset = options.encoder == "charset"
        vectors = charset_components(records.fields) if is_charset else encoding.sketches.projections()
        links = link_openly(party, contest, records, vectors, encoding.threshold, options)

    if options.result_to:
        run.hang_up()  # writing takes longer the more rows match
    findings: dict[str, Any] = {"threshold": links.threshold, "blocking": "keys" if with_keys else "none"}
    if encoding.weights is not None:
        findings["weights"] = dict(
            zip(run.shapes[party.index].columns, encoding.weights.tolist(), strict=True)
        )
    if options.result_to not in (None, run.names[party.index]):
        return findings
    party.stage("Writing matches", 0.97)
    write_csv(_matches(records.cells, links), run.out / "matches.csv")
    return findings | {
        "matches": len(links.exact) + len(links.similar),
        "exact_matches": len(links.exact),
        "similar_matches": len(links.similar),
        "charts": [_score_chart(links.scores, links.threshold)],
    }


def traffic(options: FuzzyOptions, shape: Shape, peer_shape: Shape) -> int:
    """For tables with no equal records; each equal pair makes the job cheaper."""
    shapes = (shape, peer_shape)
    receivers = (None,) if options.result_to is None and options.method == "private" else (0, 1)
    return _SET_UP_BYTES + max(_bytes(options, _contest(options, shapes, to)) for to in receivers)


def _bytes(options: FuzzyOptions, contest: Contest) -> int:
    exact = exact_bytes(contest.receiver, contest.rows, options.result_to is None)
    if options.method == "private":
        return exact + proposal_bytes(contest, _uses_keys(options, contest))
    vector = COMPONENTS if options.encoder == "charset" else SKETCH_BITS
    return exact + contest.rows[1 - contest.receiver] * (vector + 2)


def _contest(options: FuzzyOptions, shapes: tuple[Shape, Shape], result_to: int | None) -> Contest:
    """The receiver has more work for each row, so in private it is the side with fewer."""
    rows = (shapes[0].rows, shapes[1].rows)
    default = int(options.method == "private" and rows[1] < rows[0])
    return Contest(default if result_to is None else result_to, rows)


def _uses_keys(options: FuzzyOptions, contest: Contest) -> bool:
    if options.method == "private" and options.blocking == "auto":
        return contest.rows[0] * contest.rows[1] > _FEW_PAIRS and min(contest.rows) > _FEW_ROWS
    return options.blocking == "keys"


def _pair_fields(run: Run[FuzzyOptions], records: Records) -> tuple[Run[FuzzyOptions], Records]:
    """Fields pair up by position; but by name if neither side listed them and the names are the same."""
    own, peer = run.shapes[run.party.index].columns, run.shapes[1 - run.party.index].columns
    if len(own) != len(peer):
        raise RefusedError(
            f"This side compares {counted(len(own), 'field')} ({listed(own)}) but the peer {len(peer)} "
            f"({listed(peer)}). List as many on each side with --fields, in matching order."
        )
    first, second = ([name_key(name) for name in shape.columns] for shape in run.shapes)
    is_listed = any(shape.public.get("fields_listed") for shape in run.shapes)
    if is_listed or sorted(first) != sorted(second) or len(set(first)) < len(first):
        return run, records
    places = [second.index(name) for name in first]
    columns = tuple(run.shapes[1].columns[place] for place in places)
    if run.party.index == 1:
        records = Records(records.cells, records.fields[:, places])
    return replace(
        run, shapes=(run.shapes[0], run.shapes[1].model_copy(update={"columns": columns}))
    ), records


def _matches(cells: pl.DataFrame, links: Links) -> pl.DataFrame:
    rows = np.concatenate([links.exact, links.similar])
    matches = pl.DataFrame(
        {
            "match": np.arange(1, len(rows) + 1),
            "kind": np.repeat(["exact", "similar"], [len(links.exact), len(links.similar)]),
            "score": np.concatenate([np.ones(len(links.exact)), links.scores]),
        }
    )
    columns = matches.get_columns()
    for column in cells[rows]:
        name = column.name
        while name in matches.columns or (name != column.name and name in cells.columns):
            name = f"own_{name}"
        columns.append(column.alias(name))
    return pl.DataFrame(columns)


def _score_chart(scores: Array, threshold: float) -> dict[str, Any]:
    first = min(int(threshold * _CHART_BARS + 1e-9), _CHART_BARS - 1)
    bars = np.clip((scores * _CHART_BARS + 1e-9).astype(np.int64), first, _CHART_BARS - 1)
    start = max(first - 3, 0)
    return {
        "title": "Scores of the similar matches, and the threshold",
        "kind": "histogram",
        "labels": [bar / _CHART_BARS for bar in range(start, _CHART_BARS)],
        "values": np.bincount(bars, minlength=_CHART_BARS)[start:].tolist(),
        "marker": threshold,
    }
