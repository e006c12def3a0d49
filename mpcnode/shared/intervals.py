"""Columns of numbers that are counted by interval, where the edges are found only during the job.

A node cuts its own column in the clear. A contributor is gone by then, so it shares its numbers in sorted
order: the nodes find each edge's place among them in secret.
Cost: for a contributor, 24 bytes a row for each bound that is looked for, and 34 OTs a row to spread counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.convert import mask_ints, to_ints
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Ints
from mpcnode.crypto.packing import values_to_rows
from mpcnode.crypto.permutation import invert
from mpcnode.protocols import search
from mpcnode.protocols.crossings import crossings
from mpcnode.protocols.select import FIRST_BOUNDS, float_to_key
from mpcnode.shared.clear import Cells, Parts, Permutation
from mpcnode.shared.owner import Owner
from mpcnode.shared.schema import ColumnType
from mpcnode.tables.ordered import Ordered, as_number
from mpcnode.tables.strings import EXACT_FLOATS

IntervalEdges = Sequence[
    int | float
]  # rising. An interval holds its lower edge; an edge given twice has its own.

KEY_BYTES = 12  # a number's float, and below it what that float rounds off a large integer
_HALF_REST = 2**31
_PLACE_OF_BOUND = {bound: place for place, bound in enumerate(FIRST_BOUNDS)}


@dataclass(frozen=True)
class NumberColumn:
    numbers: Ordered

    @property
    def type(self) -> ColumnType:
        return ColumnType(kind="numbers", width=0)

    def count_below(self, bounds: Sequence[Decimal]) -> Array:
        """How many of the finite values are below each bound."""
        return np.searchsorted(self._finite, np.array(list(map(as_number, bounds)), self._finite.dtype))

    def intervals(self, edges: IntervalEdges) -> Array:
        """Each row's interval. Missing values have the one after the last."""
        intervals = self.numbers.edges_reached(edges)
        for place in range(1, len(edges)):
            if edges[place - 1] == edges[place]:
                intervals[self.numbers.equals(edges[place])] = place
        intervals[self.numbers.is_missing] = len(edges) + 1
        return intervals.astype(np.uint16)

    def parts(self) -> Parts:
        floats = self.numbers.values.to_numpy()
        order = np.argsort(self.numbers.sort_keys())  # missing values go last
        keys = np.zeros(len(floats), [("rest", "<u4"), ("float", "<u8")])
        keys["rest"], keys["float"] = (
            _HALF_REST,
            float_to_key(np.abs(floats, where=np.isnan(floats), out=floats.copy())),
        )
        large = np.flatnonzero(np.isfinite(floats) & (np.abs(floats) >= EXACT_FLOATS))
        keys["rest"][large] = [_key(value) % (2 * _HALF_REST) for value in self.numbers.at(large)]
        # Every search for quartiles starts with the same bounds, so their answers can be sent along.
        counts = np.append(
            self.count_below(FIRST_BOUNDS), [np.isneginf(floats).sum(), (~np.isnan(floats)).sum()]
        )
        width = len(floats).bit_length() + 1
        return {
            "keys": Cells(keys[order].view(np.uint8).reshape(-1, KEY_BYTES), 8 * KEY_BYTES),
            "counts": Cells(values_to_rows(counts, width), width),
            "to file order": Permutation(invert(order)),
        }

    @cached_property
    def _finite(self) -> Array:
        """In rising order; as Python numbers where floats would round."""
        floats = self.numbers.values.to_numpy()
        rows = np.flatnonzero(np.isfinite(floats))
        is_large = (np.abs(floats[rows]) >= EXACT_FLOATS).any()
        return np.sort(np.array(self.numbers.at(rows), object) if is_large else floats[rows])


class ContributedNumbers:
    """A contributor's `NumberColumn`, as the nodes hold them. Counts are shares mod 2^bits."""

    def __init__(self, party: Party, owner: Owner, column: str, bits: int) -> None:
        self._party, self._rows, self._bits = party, owner.rows, bits
        self._input = owner.input(party, column)
        self._keys = self._input.rows("keys", owner.rows, 8 * KEY_BYTES)
        counts = to_ints(
            party, self._input.bits("counts", len(FIRST_BOUNDS) + 2, owner.rows.bit_length() + 1), bits
        )
        self._found: dict[int, Ints] = {}
        self._first, self._minus_infinities, self._present = counts[:-2], counts[-2:-1], counts[-1:]

    def count_below(self, bounds: Sequence[Decimal]) -> Ints:
        if all(bound in _PLACE_OF_BOUND for bound in bounds):
            return self._first[np.array([_PLACE_OF_BOUND[bound] for bound in bounds])]
        return self._search([_key(as_number(bound)) for bound in bounds]) - self._minus_infinities

    def interval_ends(self, edges: IntervalEdges) -> Ints:
        """How many rows lie in each interval or below it."""
        keys = [_key(edge) + (edge in edges[:place]) for place, edge in enumerate(edges)]
        inner = [self._search(keys)] if keys else []
        return Ints.concatenate([*inner, self._present, self._present * 0 + self._rows])

    def look_up(self, table: Ints, ends: Ints) -> Ints:
        """For each row in file order, the table's entry for its interval."""
        party, rows = self._party, self._rows
        ones = Ints.public(party, np.ones((1, rows + 1), np.uint64), self._bits)
        is_past = np.unpackbits(
            crossings(party, ones, 1, ends[None, :-1] + 1)[0], axis=1, count=rows, bitorder="little"
        )
        found = table[np.zeros(rows, int)]
        for interval, flags in enumerate(is_past):
            found += mask_ints(party, flags, (table[1:] - table[:-1])[np.full(rows, interval)])
        return self._input.order("to file order", rows).apply_to_sums(party, found)

    def _search(self, keys: list[int]) -> Ints:
        """A search sends the whole column, and quartiles that lie close together ask for the same bounds."""
        if new := sorted(set(keys) - self._found.keys()):
            counts = search.count_below(self._party, self._keys, new, self._bits)
            self._found |= {key: counts[place : place + 1] for place, key in enumerate(new)}
        return Ints.concatenate([self._found[key] for key in keys])


def _key(number: int | float) -> int:
    rest = number - int(float(number)) if isinstance(number, int) else 0
    rest = max(-_HALF_REST, min(rest, _HALF_REST - 2))
    return int(float_to_key(np.array([float(number)]))[0]) * 2 * _HALF_REST + _HALF_REST + rest
