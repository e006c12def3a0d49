"""A table as its owner holds it, in the clear.

Each kind of column breaks down into *parts*: the private bits and permutations that protocols take from it.
A computing party feeds its parts in directly. A contributor uploads shares of the same parts.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.packing import values_to_rows
from mpcnode.crypto.permutation import random_permutation, starting_with
from mpcnode.protocols.ranking import Bucketing
from mpcnode.protocols.select import FLOAT_BITS, float_to_key
from mpcnode.shared.schema import ColumnType
from mpcnode.sharefile.format import pad_text
from mpcnode.tables.strings import distinct_cells


class Cells(NamedTuple):
    rows: Rows
    width: int


class Permutation(NamedTuple):
    order: Array
    follows_shuffle: bool = False  # a join's shuffle comes first, and saves a network if it can merge with it


Parts = Mapping[str, Cells | Permutation]


class ClearColumn(Protocol):
    @property
    def type(self) -> ColumnType: ...

    def parts(self) -> Parts: ...


@dataclass(frozen=True)
class Integers:
    """Unsigned."""

    values: Array
    width: int

    @property
    def type(self) -> ColumnType:
        return ColumnType(kind="integer", width=self.width)

    def parts(self) -> Parts:
        return {"cells": Cells(values_to_rows(self.values, self.width), self.width)}


@dataclass(frozen=True)
class Floats:
    """In secret they are unsigned keys of the same order, which circuits compare like integers."""

    values: Array

    @property
    def type(self) -> ColumnType:
        return ColumnType(kind="float", width=FLOAT_BITS)

    def parts(self) -> Parts:
        return Integers(float_to_key(self.values), FLOAT_BITS).parts()


@dataclass(frozen=True)
class Text:
    cells: pl.Series  # none is longer than `size`
    size: int  # in bytes

    @property
    def type(self) -> ColumnType:
        return ColumnType(kind="text", width=8 * self.size)

    def parts(self) -> Parts:
        return {"cells": Cells(pad_text(self.cells, self.size), 8 * self.size)}


@dataclass(frozen=True)
class Sorted:
    """A column to bucket. A row is either ranked by its value, or has a bucket that its owner knows."""

    order: Array  # the ranked rows by rising value, then the others
    ranked: int
    starts: (
        Flags  # in that order, whether a value differs from the one before; 1 for rows that are not ranked
    )
    known_buckets: Array  # of the rows that are not ranked, in that order
    rule: Bucketing
    width: int  # of its bucket numbers

    @staticmethod
    def of(keys: Array, known_buckets: Array, rule: Bucketing, width: int) -> Sorted:
        """A row whose key is NaN, or that lies past the keys, is not ranked: it has its known bucket."""
        rows = np.flatnonzero(~np.isnan(keys))
        if rule.split_ties:  # at random, since a file's order may follow the label
            rows = rows[random_permutation(Prg(), len(rows))]
        rows = rows[np.argsort(keys[rows], stable=rule.split_ties)]
        values = keys[rows]
        starts = np.ones(len(known_buckets), np.uint8)
        starts[1 : len(rows)] = values[1:] != values[:-1]
        order = starting_with(rows, len(known_buckets)).astype(np.uint32)
        return Sorted(
            order, len(rows), starts, known_buckets[order[len(rows) :]].astype(np.uint16), rule, width
        )

    @property
    def type(self) -> ColumnType:
        return ColumnType(kind="sorted", width=self.width)

    def parts(self) -> Parts:
        # XORed into what ranking gives, these turn the other rows' numbers into their known buckets.
        corrections = np.zeros(len(self.order), np.uint16)
        unranked = self.rule.of_unranked(len(self.known_buckets), are_first=not self.ranked)
        corrections[self.order[self.ranked :]] = self.known_buckets ^ unranked
        is_ranked = np.arange(len(self.order)) < self.ranked
        return {
            "order": Permutation(self.order, follows_shuffle=True),
            "is_ranked": Cells(is_ranked.view(np.uint8)[:, None], 1),
            "starts": Cells(self.starts[:, None], 1),
            "corrections": Cells(
                corrections.view(np.uint8).reshape(-1, 2)[:, : -(-self.width // 8)], self.width
            ),
        }


@dataclass(frozen=True)
class Categories:
    """A column to count: its distinct values, and each row's place among them."""

    values: pl.Series  # spelled alike by all owners
    places: Array
    most_values: int  # a public bound on their number; 0 if they are counted in this table alone

    @staticmethod
    def of(cells: pl.Series, picks: Array | None, most_values: int) -> Categories:
        """With `picks`, the column is `cells[picks]`, in which every cell occurs."""
        values, places = distinct_cells(cells)
        return Categories(values, places if picks is None else places.take(picks), most_values)

    @property
    def type(self) -> ColumnType:
        return ColumnType(kind="categories", width=0, most_values=self.most_values)

    @property
    def counts(self) -> Array:
        return np.bincount(self.places, minlength=len(self.values))

    def parts(self) -> Parts:
        """To be counted jointly it needs a hash key, so `dictionaries` makes those parts."""
        return (
            {}
            if self.most_values
            else Integers(self.counts[self.places], len(self.places).bit_length() + 1).parts()
        )


def _never(nodes: Collection[str]) -> bool:
    return False


@dataclass(frozen=True)
class ClearTable:
    """For a join, it has at least one row, and its ids are distinct or null."""

    columns: Mapping[str, ClearColumn] = field(default_factory=dict)
    read_ids: Callable[[], pl.Series] | None = None  # a null matches nothing
    # Given the nodes' names: whether a contributor's `IdFilter` will do, if both nodes have tables.
    may_filter: Callable[[Collection[str]], bool] = _never

    @property
    def types(self) -> dict[str, ColumnType]:
        return {name: column.type for name, column in self.columns.items()}
