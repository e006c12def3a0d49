"""avf-clean: what the nodes compute, and what each party then writes."""

from collections.abc import Mapping
from decimal import Decimal, localcontext
from typing import Any

import numpy as np

from mpcnode.arrays import Array
from mpcnode.errors import ProtocolError, RefusedError
from mpcnode.jobs.avf import BIN_EDGES, KEPT_ROWS, Roles
from mpcnode.jobs.avf.options import SPREADS, AvfOptions
from mpcnode.jobs.avf.prepare import ID, OWN_SCORE, SCORE, Scored, counted_as, text_of
from mpcnode.jobs.spec import Outcome, Run, Shape
from mpcnode.protocols.select import DECIMAL_DIGITS, float_to_key
from mpcnode.shared.frequencies import own_frequencies
from mpcnode.shared.intervals import IntervalEdges
from mpcnode.shared.results import Results
from mpcnode.shared.union import quartiles_of
from mpcnode.tables.header import name_key
from mpcnode.tables.ordered import as_number
from mpcnode.tables.writer import write_csv
from mpcnode.text import listed


def clean(run: Run[AvfOptions], _: Scored | None) -> None:
    options, union = run.options, run.union()
    has_given_scores = options.scores == "local" and _first_named(run.owners, "score_column") is not None
    if options.output == "shares" or not has_given_scores:
        _check_same_columns(run.owners)
    if options.automatic_bins:
        union.release_quartiles(BIN_EDGES, list(map(counted_as, options.automatic_bins)))
        union = union.cut_at(_automatic_edges(options, run.session.results))
    least = options.lowest_kept_sum(union.counted_columns, union.highest_frequency)

    if options.output == "rows" and options.threshold is not None:
        if options.scores == "joint":  # otherwise each owner can decide alone
            union.release_by_row(KEPT_ROWS, union.is_rarer_than(least))
        return
    table = union.table(_shared_cells(run.owners) if options.output == "shares" else {})
    if has_given_scores:
        table = table.with_columns(union.table({SCORE: OWN_SCORE}).columns)
        least = int(float_to_key(np.array([options.float_threshold()]))[0])
    else:
        table = table.with_columns({SCORE: union.frequencies(options.scores == "joint")})

    drop = options.rows_to_drop(table.rows)
    if options.output == "rows":
        union.release_by_row(KEPT_ROWS, table.is_below_rank(SCORE, drop))
    elif options.threshold is not None:
        table = table.sorted_by(SCORE)
        table.without(table.is_below(SCORE, least)).keep()
    else:
        table = table.sorted_by(SCORE)
        table.without(table.is_below_rank(SCORE, drop)).keep()


def write(outcome: Outcome[AvfOptions], own: Scored | None) -> dict[str, Any]:
    options, found = outcome.options, _automatic_edges(outcome.options, outcome.results)
    edges = {name: found.get(counted_as(name), options.given_edges(name)) for name in options.bins}
    findings = {
        "bins": {name: [str(e) if abs(e) == np.inf else e for e in each] for name, each in edges.items()}
    }
    if options.output == "shares":
        outcome.save_shares("clean.shares", {}, {})
    if options.output == "shares" or own is None:
        return findings
    is_dropped = (
        outcome.results.values(KEPT_ROWS) == 1
        if outcome.results.has(KEPT_ROWS)
        else _alone(own, options, found)
    )
    write_csv(own.table.cells.filter(~is_dropped), outcome.out / "clean.csv")
    write_csv(own.table.cells.filter(is_dropped), outcome.out / "outliers.csv")
    return findings | {"kept": int((~is_dropped).sum()), "dropped": int(is_dropped.sum())}


def _alone(own: Scored, options: AvfOptions, edges: Mapping[str, IntervalEdges]) -> Array:
    """Which rows are below the threshold, by this table alone."""
    if own.given_scores is not None:
        return own.given_scores < options.float_threshold()
    return own_frequencies(own.clear, edges) < options.lowest_kept_sum(
        own.columns, own.columns * own.table.rows
    )


def _automatic_edges(options: AvfOptions, results: Results) -> dict[str, IntervalEdges]:
    """Intervals that widen away from the median, so that a far value has few others beside it."""
    edges: dict[str, IntervalEdges] = {}
    for name in map(counted_as, options.automatic_bins):
        match quartiles_of(results, BIN_EDGES, name):
            case (low, median, high) if low < high:
                with localcontext(prec=DECIMAL_DIGITS):
                    edges[name] = sorted(
                        {as_number(median + Decimal(step) * (high - low)) for step in SPREADS}
                    )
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
