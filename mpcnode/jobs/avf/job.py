"""avf-clean: what the nodes compute, and what each party then writes."""

import math
from collections.abc import Mapping
from decimal import Decimal, localcontext
from typing import Any

from mpcnode.errors import ProtocolError, RefusedError
from mpcnode.jobs.avf import BIN_EDGES, KEPT_ROWS, Roles
from mpcnode.jobs.avf.options import AvfOptions
from mpcnode.jobs.avf.prepare import ID, OWN_SCORE, SCORE, Scored, counted_as, given_edges, text_of
from mpcnode.jobs.spec import Outcome, Run, Shape
from mpcnode.protocols.select import DECIMAL_DIGITS, nearest_float
from mpcnode.shared.frequencies import own_frequencies
from mpcnode.shared.intervals import IntervalEdges
from mpcnode.shared.results import Results
from mpcnode.shared.table import Column, SharedTable
from mpcnode.shared.union import quartiles_of
from mpcnode.tables.header import name_key
from mpcnode.tables.ordered import as_number
from mpcnode.tables.writer import write_csv
from mpcnode.text import listed

# The edges of --bins auto: the median, plus these multiples of the distance between the outer quartiles.
SPREADS = (-32, -16, -8, -4, -2, -1, -0.5, 0, 0.5, 1, 2, 4, 8, 16, 32)


def clean(run: Run[AvfOptions], _: Scored | None) -> None:
    options, union = run.options, run.union()
    has_given_scores = options.scores == "local" and _first_named(run.owners, "score_column") is not None
    if options.output == "shares" or not has_given_scores:
        _check_same_columns(run.owners)
    if options.automatic_bins:
        union.release_quartiles(BIN_EDGES, list(map(counted_as, options.automatic_bins)))
        union = union.cut_at(_automatic_edges(options, run.session.results))

    def scores() -> Column:
        return union.column(OWN_SCORE) if has_given_scores else union.frequencies(options.scores == "joint")

    def is_outlier(table: SharedTable) -> Column:
        if options.threshold is not None:
            return table.is_below(SCORE, options.least_score)
        return table.is_below_rank(SCORE, options.rows_to_drop(table.rows))

    if options.output == "shares":
        table = union.table(_shared_cells(run.owners)).with_columns({SCORE: scores()}).sorted_by(SCORE)
        table.without(is_outlier(table)).keep()
    elif options.drop_lowest is not None:
        union.release_by_row(KEPT_ROWS, is_outlier(union.table({}).with_columns({SCORE: scores()})))
    elif options.scores == "joint":  # otherwise each owner can decide alone
        union.release_by_row(KEPT_ROWS, union.is_rarer_than(options.least_score))


def write(outcome: Outcome[AvfOptions], own: Scored | None) -> dict[str, Any]:
    options, found = outcome.options, _automatic_edges(outcome.options, outcome.results)
    edges = {name: found.get(counted_as(name), given_edges(text)) for name, text in options.bins.items()}
    findings = {"bins": {name: [str(e) if abs(e) == math.inf else e for e in edges[name]] for name in edges}}
    if options.output == "shares":
        outcome.save_shares("clean.shares", {}, {})
    if options.output == "shares" or own is None:
        return findings
    if outcome.results.has(KEPT_ROWS):
        is_dropped = outcome.results.values(KEPT_ROWS) == 1
    elif own.given_scores is not None:
        is_dropped = own.given_scores < nearest_float(options.least_score)
    else:
        is_dropped = own_frequencies(own.clear, found) < math.ceil(options.least_score * own.columns)
    write_csv(own.table.cells.filter(~is_dropped), outcome.out / "clean.csv")
    write_csv(own.table.cells.filter(is_dropped), outcome.out / "outliers.csv")
    return findings | {"kept": int((~is_dropped).sum()), "dropped": int(is_dropped.sum())}


def _automatic_edges(options: AvfOptions, results: Results) -> dict[str, IntervalEdges]:
    """Intervals that widen away from the median, so that a far value has few others beside it."""
    edges: dict[str, IntervalEdges] = {}
    for name in map(counted_as, options.automatic_bins):
        match quartiles_of(results, BIN_EDGES, name):
            case (low, median, high) if low < high:
                with localcontext(prec=DECIMAL_DIGITS):
                    edges[name] = sorted({as_number(median + Decimal(s) * (high - low)) for s in SPREADS})
            case quartiles:
                edges[name] = [as_number(quartiles[1])] * 2 if quartiles else []
    return edges


def _check_same_columns(owners: Mapping[str, Shape]) -> None:
    keys = [[name_key(name) for name in shape.columns] for shape in owners.values()]
    if all(each == keys[0] for each in keys):
        return
    causes = [
        f"{'only ' * (len(owners) == 2)}{owner} has {listed(unmatched)}"
        for owner, shape in owners.items()
        if (unmatched := [name for name in shape.columns if any(name_key(name) not in each for each in keys)])
    ]
    raise RefusedError(
        f"The tables' columns differ: {', and '.join(causes) or 'one is repeated'}. "
        "Give a row label as --id, or name the common columns with --columns."
    )


def _shared_cells(owners: Mapping[str, Shape]) -> dict[str, str]:
    """The columns of clean.shares, as the first owner spells them, with their names on the table layer."""
    names, id_name = next(iter(owners.values())).columns, _first_named(owners, "id")
    if id_name in (*names, SCORE) or SCORE in names:
        raise ProtocolError("Another party named a column twice, so the job was stopped.")
    return ({} if id_name is None else {id_name: ID}) | {name: text_of(name) for name in names}


def _first_named(owners: Mapping[str, Shape], role: str) -> str | None:
    return next((name for shape in owners.values() if (name := getattr(shape.facts(Roles), role))), None)
