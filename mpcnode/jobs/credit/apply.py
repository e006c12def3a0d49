"""Puts the rows of a new table in a feature's buckets, and tells their owner what looks wrong."""

from typing import Any

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.errors import InputError
from mpcnode.jobs.bucketize.edges import CategoryList, FeatureEdges, NumberEdges, RankedEdges, spell
from mpcnode.jobs.bucketize.special import set_aside
from mpcnode.tables.numbers import present
from mpcnode.tables.ordered import Ordered
from mpcnode.tables.table import Table
from mpcnode.text import counted, quoted


def buckets_of(feature: FeatureEdges, k: int, table: Table, column: str) -> Array:
    table, special = set_aside(table, column, feature.special, by_value=feature.kind == "number")
    if isinstance(feature, CategoryList):
        buckets = _by_category(feature, k, table, column)
    else:
        buckets = _by_edges(feature, k, table, column)
    buckets = np.where(special < 0, buckets, k + 1 + special)
    had_values = feature.categories if isinstance(feature, CategoryList) else set(feature.edges) - {None}
    if had_values and table.rows and (buckets == k).all():
        table.notices.append(
            f"{table.name}: column {quoted(column)} is empty in every row, unlike in training, "
            "so all rows get the weight of a missing value. Check the export."
        )
    return buckets


def _by_category(feature: CategoryList, k: int, table: Table, column: str) -> Array:
    """A category that training never saw is the rarest of all, so it joins the last bucket."""
    cells, known = table.text(column), pl.Series(feature.categories, dtype=pl.String)
    if len(unseen := (~cells.is_in(known.implode())).arg_true()):
        table.notices.append(
            f"{table.name}: column {quoted(column)} has {counted(len(unseen), 'value')} that training never "
            f"saw, first {quoted(cells[unseen[0]])} in row {table.row_number(unseen[0])}. Such a value is "
            "scored as a rare category, so check its spelling and case."
        )
    own = known.head(k - 1)
    places = cells.replace_strict(own, pl.int_range(len(own), eager=True), default=k - 1)
    return np.where(cells.is_null().to_numpy(), k, places.to_numpy())


def _by_edges(feature: RankedEdges, k: int, table: Table, column: str) -> Array:
    """The last bucket whose edge is not above the value, or else the first that has an edge."""
    values = _read(feature, table, column)
    filled = {bucket: edge for bucket, edge in enumerate(feature.edges) if edge is not None}
    edges = list(filled.values())
    buckets = np.array([*filled] or [0])[values.edges_reached(edges[1:])]
    if usual := feature.usual or _range_without_record(feature, edges):
        is_outside = (values.edges_reached(usual) != 1) & ~values.equals(usual[1]) & ~values.is_missing
        if 2 * is_outside.sum() > values.values.count():
            low, high = (quoted(spell(end)) for end in usual)
            table.notices.append(
                f"{table.name}: column {quoted(column)} has {counted(int(is_outside.sum()), 'value')} of "
                f"{values.values.count():,} outside its usual range in training, {low} to {high}. "
                "Check its unit and meaning."
            )
    if feature.usual is None and feature.kind == "number" and None in feature.edges:
        _notice_lost_infinity(
            table, column, set(values.values.filter(values.values.is_infinite())) - set(edges)
        )
    return np.where(values.is_missing, k, buckets)


def _notice_lost_infinity(table: Table, column: str, without_edge: set[float]) -> None:
    if without_edge:
        table.notices.append(
            f"{table.name}: column {quoted(column)} has infinite values, and mpcnode 0.2.0 saved an infinite "
            "edge as an empty bucket. If it trained on such values, run psi-bucketize and train again."
        )


def _range_without_record(feature: RankedEdges, edges: list[Any]) -> tuple[Any, Any] | None:
    """Version 1 kept only the edges, of which the last is where the top bucket starts."""
    if isinstance(feature, NumberEdges) and len(edges) > 1 and np.isfinite(np.array(edges, float)).all():
        return edges[0], 2 * edges[-1] - edges[0]
    return None


def _read(feature: RankedEdges, table: Table, column: str) -> Ordered:
    if feature.kind == "ordered-text":
        return Ordered(table.text(column))
    is_number = feature.kind == "number"
    if values := table.ordered_numbers(column) if is_number else table.ordered_dates(column):
        return values
    if not is_number and not present(table.text(column)).count():
        return Ordered(pl.repeat(None, table.rows, dtype=pl.Datetime("us"), eager=True))
    raise InputError(
        f"Column {quoted(column)} of {table.name} holds {'text' if is_number else 'no dates'}, but the model "
        f"was trained on {feature.kind}s there. Check that it is the same column."
    )
