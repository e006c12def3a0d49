"""--bins: a column of numbers, compared by interval."""

from dataclasses import dataclass
from decimal import Decimal, localcontext
from functools import cached_property

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.jobs.avf.columns import Categories
from mpcnode.jobs.avf.options import SPREADS
from mpcnode.protocols.select import DECIMAL_DIGITS, Quartiles
from mpcnode.tables.ordered import Ordered, as_number
from mpcnode.tables.strings import EXACT_FLOATS


@dataclass(frozen=True)
class Binned:
    name: str  # as --bins spells it
    numbers: Ordered

    @cached_property
    def _finite(self) -> Array:
        """In rising order; as Python numbers where floats would round."""
        floats = self.numbers.values.to_numpy()
        rows = np.flatnonzero(np.isfinite(floats))
        is_large = (np.abs(floats[rows]) >= EXACT_FLOATS).any()
        return np.sort(np.array(self.numbers.at(rows), object) if is_large else floats[rows])

    def count_below(self, bounds: list[Decimal]) -> Array:
        """How many of this side's finite values are below each bound."""
        return np.searchsorted(self._finite, np.array(list(map(as_number, bounds)), self._finite.dtype))

    def by_interval(self, edges: list[int | float]) -> Categories:
        """An interval holds its lower edge. A value that is an edge twice has an interval to itself."""
        intervals = self.numbers.edges_reached(edges)
        for place in range(1, len(edges)):
            if edges[place - 1] == edges[place]:
                intervals[self.numbers.equals(edges[place])] = place
        intervals[self.numbers.is_missing] = len(edges) + 1
        used, places = np.unique(intervals, return_inverse=True)
        return Categories(pl.Series(used).cast(pl.String), places.astype(np.uint16))


def given_edges(text: str) -> list[int | float]:
    return [as_number(Decimal(edge)) for edge in text.split(",")]


def automatic_edges(quartiles: Quartiles | None) -> list[int | float]:
    """Intervals that widen away from the median, so that a far value has few others beside it."""
    if quartiles is None:
        return []
    low, median, high = quartiles
    if low == high:
        return [as_number(median)] * 2
    with localcontext(prec=DECIMAL_DIGITS):
        return sorted({as_number(median + Decimal(multiple) * (high - low)) for multiple in SPREADS})


def for_report(numbers: list[int | float]) -> list[int | float | str]:
    return [str(number) if abs(number) == np.inf else number for number in numbers]
