"""What kind of feature a column is, and the buckets that its owner can give without the peer."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from mpcnode.arrays import Array
from mpcnode.errors import InputError
from mpcnode.jobs.bucketize.edges import CategoryList, FeatureEdges, RankedEdges
from mpcnode.jobs.bucketize.special import likely_codes, set_aside
from mpcnode.jobs.options import DECIMAL
from mpcnode.tables.dates import read_dates
from mpcnode.tables.ordered import Ordered, as_number
from mpcnode.tables.strings import normalise
from mpcnode.tables.table import Table
from mpcnode.text import counted, listed, printable, quoted

_VALUES = ("values",)
_LOWEST = {"number": -math.inf, "date": datetime.min, "ordered-text": ""}
_RANKED = TypeAdapter[RankedEdges](RankedEdges)


@dataclass(frozen=True)
class FeatureColumn:
    described: FeatureEdges  # without edges, if they are to come from the ranking
    known_buckets: Array  # by row; of no meaning where a row is ranked
    ranked: Ordered | None = None


def read_column(
    table: Table, whole: Table, name: str, k: int, special: Sequence[str], bins: Sequence[str] | None
) -> FeatureColumn:
    """`whole` is the owner's file, and `table` its rows with one of each repeated id."""
    table, places = set_aside(table, name, special, by_value=True)
    known = np.where(places < 0, k, k + 1 + places)
    if absent := [value for place, value in enumerate(special) if place not in places]:
        table.notices.append(f"{table.name}: column {quoted(name)} has no {listed(absent)} (--special).")
    values = table.ordered_numbers(name)
    if values is None:
        categories = _by_falling_count(whole.text(name), special)
        is_few = len(categories) <= k
        values = table.ordered_dates(name, insist=not is_few)
        if values is None:
            table.notice_look_alikes(name, categories)
        if values is None and is_few and bins in (None, _VALUES):
            buckets = (
                table.text(name).replace_strict(categories, range(len(categories)), default=k).to_numpy()
            )
            described = CategoryList(categories=categories.to_list(), special=list(special))
            return FeatureColumn(described, np.where(places < 0, buckets, known))
        values = values or Ordered(table.text(name))
    elif bins is None and (codes := likely_codes(values)):
        option = printable(f"{name}={','.join([*special, *codes])}")
        table.notices.append(
            f"{table.name}: column {quoted(name)} has {listed(codes)}, apart from its other values. A code "
            f"is ranked like an amount; --special {option} gives each a bucket of its own."
        )

    edges = [] if bins is None else _own_edges(values, bins, k, f"--bins {quoted(name)} of {table.name}")
    facts = {"kind": values.kind, "special": special}
    ranges = _RANKED.validate_python(facts | {"edges": edges + [None] * (k - len(edges))})
    if bins is None:
        return FeatureColumn(ranges, known, values)
    ranges = ranges.model_copy(update={"usual": values.usual_range()})
    return FeatureColumn(ranges, np.where(values.is_missing, known, values.edges_reached(edges[1:])))


def _by_falling_count(text: pl.Series, special: Sequence[str]) -> pl.Series:
    ordinary = text.filter(~text.is_in(normalise(pl.Series(special, dtype=pl.String)).implode()))
    return ordinary.alias("value").value_counts().sort("count", "value", descending=[True, False])["value"]


def _own_edges(values: Ordered, bins: Sequence[str], k: int, where: str) -> list[Any]:
    """The lowest value of each bucket."""
    if bins == _VALUES:
        keys, rows = np.unique(values.sort_keys(), return_index=True)
        if len(rows := rows[~np.isnan(keys)]) > k:
            raise InputError(
                f"{where}: its {counted(len(rows), 'distinct value')} do not fit {k} buckets. "
                "Give edges, or agree on more --buckets."
            )
        return values.at(rows)
    edges: list[Any] = normalise(pl.Series(bins)).to_list()
    if values.kind == "number":
        if words := [edge for edge in bins if not re.fullmatch(f"{DECIMAL}|[-+]?inf", edge)]:
            raise InputError(f"{where}: the column holds numbers, and {quoted(words[0])} is none.")
        edges = [as_number(Decimal(edge)) for edge in bins]
    elif values.kind == "date":
        dates = read_dates(pl.Series(bins))
        if not isinstance(dates, pl.Series) or dates.has_nulls():
            raise InputError(f"{where}: the column holds dates, so write each edge as 2024-01-31.")
        edges = dates.to_list()
    elif all(re.fullmatch(DECIMAL, edge) for edge in bins):
        raise InputError(f"{where}: the edges are numbers, but the column holds text. See --special.")
    if any(low >= high for low, high in pairwise(edges)):
        raise InputError(f"{where}: the edges must rise from left to right.")
    return [_LOWEST[values.kind], *edges]
