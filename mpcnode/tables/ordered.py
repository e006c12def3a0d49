"""A column whose values have an order: numbers, dates or text. Comparisons are exact."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.tables.numbers import Numbers
from mpcnode.tables.strings import EXACT_FLOATS

OrderedValue = int | float | datetime | str  # an int only where a float would round it
MAX_INTEGER = 10**38

_UNUSUAL = 0.02  # of a column, at each end


def as_number(number: Decimal) -> int | float:
    """What a column's values are compared with."""
    return math.ceil(number) if EXACT_FLOATS <= abs(number) < MAX_INTEGER else float(number) + 0.0


@dataclass(frozen=True)
class Ordered:
    values: pl.Series  # floats, times or text; null where missing
    numbers: Numbers | None = None  # with the digits of large integers

    @classmethod
    def of(cls, numbers: Numbers) -> "Ordered":
        return cls(numbers.values, numbers)

    @property
    def kind(self) -> Literal["number", "date", "ordered-text"]:
        if self.numbers is not None:
            return "number"
        return "ordered-text" if self.values.dtype == pl.String else "date"

    @property
    def is_missing(self) -> Array:
        return self.values.is_null().to_numpy()

    def sort_keys(self) -> Array:
        """Floats that order and tie as the values do, with NaN where one is missing."""
        keys = self.values.rank("dense") if self.numbers is None else self.numbers.sort_keys()
        return keys.cast(pl.Float64).to_numpy()

    def at(self, rows: Sequence[int] | Array) -> list[Any]:
        """The `OrderedValue` of each of these rows."""
        places = pl.Series(rows, dtype=pl.Int64)
        values = self.values.gather(places).to_list()
        if self.numbers is None:
            return values
        digits = Numbers(
            self.numbers.values.gather(places), self.numbers.exact.gather(places)
        ).large_integers()
        return [value if exact is None else exact for value, exact in zip(values, digits, strict=True)]

    def usual_range(self) -> tuple[Any, ...] | None:
        """The lowest and the highest value, outliers aside."""
        if not (count := self.values.count()):
            return None
        ranks = [int(_UNUSUAL * count), count - 1 - int(_UNUSUAL * count)]
        return tuple(self.at(np.argpartition(self.sort_keys(), ranks)[ranks]))

    def edges_reached(self, edges: Sequence[Any]) -> Array:
        """For each row that has a value, how many of these rising edges are not above it."""
        if self.numbers is None:
            places = pl.Series(edges, dtype=self.values.dtype).search_sorted(self.values, "right")
            return places.to_numpy().astype(np.int64)
        floats = self.values.to_numpy()
        reached = np.searchsorted(np.array(edges, np.float64), floats, "right")
        close = np.flatnonzero(np.isin(floats, [float(edge) for edge in edges if isinstance(edge, int)]))
        reached[close] = [bisect_right(edges, value) for value in self.at(close)]
        return reached

    def equals(self, value: OrderedValue) -> Array:
        is_equal = (self.values == (float(value) if isinstance(value, int) else value)).fill_null(False)
        flags = is_equal.to_numpy(writable=True)
        if isinstance(value, int):
            flags[flags] = [own == value for own in self.at(np.flatnonzero(flags))]
        return flags
