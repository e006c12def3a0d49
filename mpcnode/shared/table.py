"""A table that the two nodes hold in shares. Its length and columns are public; which rows are real is not.

Operations return new tables and reveal nothing. Only `release` shows a value to anyone.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.circuits import evaluate, less_than
from mpcnode.compute.convert import mask_rows, to_bits, to_ints
from mpcnode.compute.engine import weigh_circuit
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.packing import row_bytes
from mpcnode.errors import MpcError, RefusedError
from mpcnode.protocols.orders import OT_BITS
from mpcnode.protocols.select import below_rank, below_rank_bytes, float_to_key, key_to_float, nearest_float
from mpcnode.protocols.sort import NONE_HELD, HeldRows, sort_bytes, sort_descending
from mpcnode.shared.kept import Kept
from mpcnode.shared.schema import ColumnType
from mpcnode.shared.session import Session

SORT_ORDER = "sort-order"  # the key under which a sort opens its noise
_LARGEST_SUM_BITS = 64
_SLAB_BYTES = 1 << 23  # of rows that are masked at a time, so that the same memory serves again


@dataclass(frozen=True)
class Column:
    type: ColumnType
    shares: Rows  # XOR shares, one row a cell; a dry run has none
    held: HeldRows = NONE_HELD
    zeros: int = 0  # so many of the first cells are known to be 0

    @staticmethod
    def of(bits: Bits, divisor: int = 1) -> Column:
        return Column(ColumnType(kind="integer", width=bits.width, divisor=divisor), bits.to_rows())

    @staticmethod
    def of_flags(flags: Flags) -> Column:
        return Column(ColumnType(kind="integer", width=1), flags.reshape(-1, 1))

    @staticmethod
    def blank(type: ColumnType | int) -> Column:
        """For a dry run. A number stands for integers of that width."""
        type = ColumnType(kind="integer", width=type) if isinstance(type, int) else type
        return Column(type, np.zeros((0, row_bytes(type.width)), np.uint8))

    @property
    def width(self) -> int:
        return self.type.width

    def bits(self, party: Party) -> Bits:
        return Bits.from_rows(party, self.shares, self.width)


def side_by_side(party: Party, columns: Sequence[Column], move: Callable[[Rows, int], Rows]) -> list[Column]:
    """Pack narrow columns into one row without gaps, apply `move` to those rows, and part them again."""
    joined = Bits.join([column.bits(party) for column in columns])
    moved = Bits.from_rows(party, move(joined.to_rows(), joined.width), joined.width)
    bounds = pairwise(np.cumsum([0, *(column.width for column in columns)]))
    return [Column(column.type, moved[a:b].to_rows()) for column, (a, b) in zip(columns, bounds, strict=True)]


@dataclass(frozen=True)
class SharedTable:
    """A row that is not a member is padding, and all of its cells are 0."""

    session: Session
    rows: int  # padding included
    columns: Mapping[str, Column]
    members: Column | None = None  # None if every row is one
    falling: str | None = None  # the column by which the rows are sorted

    @staticmethod
    def of_number(session: Session, name: str, number: Ints | None, width: int) -> SharedTable:
        """One row with one cell. A dry run has no number."""
        column = Column.blank(width) if number is None else Column.of(to_bits(session.party, number))
        return SharedTable(session, 1, {name: column})

    def only_column(self) -> str:
        if len(self.columns) != 1:
            raise RefusedError("Exactly one side must give a column. Agree on which, and run again.")
        return next(iter(self.columns))

    def select(self, *names: str) -> SharedTable:
        return replace(self, columns={name: self.columns[name] for name in names})

    def with_columns(self, columns: Mapping[str, Column]) -> SharedTable:
        falling = None if self.falling in columns else self.falling
        return replace(self, columns={**self.columns, **columns}, falling=falling)

    def compute(self, circuit: Callable[..., Bits], names: Sequence[str], *constants: Any) -> Column:
        """Each row's `circuit(*cells, *constants)`."""
        party, columns = self.session.party, [self.columns[name] for name in names]
        width, traffic = weigh_circuit(
            party.settings, circuit, [c.width for c in columns], constants, self.rows
        )
        if not self.session.begin("Computing on the rows", traffic):
            return Column.blank(width)
        return Column.of(evaluate(party, circuit, *(column.bits(party) for column in columns), *constants))

    def is_below(self, name: str, bound: Fraction | int) -> Column:
        """Exactly, but that a column of floats is compared with the nearest float."""
        type = self.columns[name].type
        if type.kind == "float":
            return self.compute(less_than, [name], int(float_to_key(np.array([nearest_float(bound)]))[0]))
        return self.compute(less_than, [name], max(0, min(math.ceil(bound * type.divisor), 2**type.width)))

    def is_below_rank(self, name: str, rank: int) -> Column:
        """Whether a cell is less than the one of this rank, the lowest being rank 0. Padding takes part."""
        column, party = self.columns[name], self.session.party
        if self.falling == name and rank < self.rows:
            return self._is_below_row(column, self.rows - 1 - rank)
        traffic = (
            below_rank_bytes(self.rows, column.width) + self.rows * column.width * self.session.and_bytes
        )
        if not self.session.begin("Finding the cut", traffic):
            return Column.blank(1)
        return Column.of_flags(below_rank(party, column.bits(party), rank))

    def without(self, is_dropped: Column) -> SharedTable:
        """Turn the rows whose flag is set into padding."""
        party, size = self.session.party, sum(column.shares.shape[1] for column in self.columns.values()) + 1
        first = is_dropped.zeros
        if not self.session.begin(
            "Blanking the dropped rows", (self.rows - first) * (OT_BITS / 4 + 2 * size)
        ):
            return replace(self, members=Column.blank(1), falling=None)
        is_kept = is_dropped.shares[:, 0] ^ np.uint8(party.index)

        def blank(rows: Rows) -> Rows:
            rows[:first] ^= Prg(party.public_key()).array((first, size), np.uint8)  # as fresh as the others
            step = max(1, _SLAB_BYTES // size)
            for slab in (slice(start, start + step) for start in range(first, self.rows, step)):
                rows[slab] = mask_rows(party, is_kept[slab], rows[slab], 8 * size)
            return rows

        # The member bit is masked too: a flag that took no AND gate has shares that are far from uniform.
        return self._moved(self.members or Column.of_flags(is_kept), blank)

    def sorted_by(self, name: str) -> SharedTable:
        """From the highest down, with equal cells in a random order."""
        party, key = self.session.party, self.columns[name]
        rest = self.select(*(other for other in self.columns if other != name))
        moving = [*rest.columns.values(), *([self.members] if self.members else [])]
        size, runs = sum(column.shares.shape[1] for column in moving), {column.held for column in moving}
        held = runs.pop() if len(runs) == 1 else NONE_HELD
        traffic = sort_bytes(party.settings, self.rows, key.width, size, held)
        if not self.session.begin("Sorting in secret", traffic, noise=SORT_ORDER):
            return replace(
                self, columns={n: Column.blank(c.type) for n, c in self.columns.items()}, falling=name
            )
        keys = key.bits(party)

        def sort(rows: Rows) -> Rows:
            nonlocal keys
            keys, rows = sort_descending(party, keys, rows, SORT_ORDER, held)
            return rows

        rest = rest._moved(self.members, sort).with_columns({name: Column(key.type, keys.to_rows())})
        return replace(rest.select(*self.columns), falling=name)

    def sum(self, name: str) -> SharedTable:
        """One row, with the total of a column of integers."""
        column, party = self.columns[name], self.session.party
        width = column.width + self.rows.bit_length()
        if width > _LARGEST_SUM_BITS:
            raise MpcError(f"The sum of {self.rows:,} numbers of {column.width} bits could overflow.")
        is_live = self.session.begin("Adding up", self.rows * column.width * (OT_BITS + width) / 8)
        total = to_ints(party, column.bits(party), width).sum() if is_live else None
        return SharedTable.of_number(self.session, name, total, width)

    def release(self, key: str, column: Column | None = None, to: str | None = None) -> Array | None:
        """Show a column, by default the only one, as the disclosure `key`. Other nodes get None."""
        if column is None:
            (column,) = self.columns.values()
        self.session.release(key, column.shares, column.width, to)
        return self.session.results.values(key) if self.session.results.has(key) else None

    def release_number(self, key: str) -> int:
        """For a table of one cell that both nodes are shown."""
        self.release(key)
        return int(self.session.results.values(key)[0])

    def keep(self) -> None:
        """Leave the table in shares, for the job to save as a share file."""
        party = self.session.party
        if self.session.is_dry:
            return
        members = (
            np.full(self.rows, party.index, np.uint8) if self.members is None else self.members.shares[:, 0]
        )
        columns = {
            name: (c.type, key_to_float(c.bits(party)).to_rows() if c.type.kind == "float" else c.shares)
            for name, c in self.columns.items()
        }
        self.session.kept = Kept(members, columns)

    def _is_below_row(self, falling: Column, row: int) -> Column:
        """Only the rows after it can be."""
        later = falling.shares[row + 1 :]
        cut = falling.shares[row : row + 1].repeat(len(later), axis=0)
        pairs = {"cell": Column(falling.type, later), "cut": Column(falling.type, cut)}
        flags = SharedTable(self.session, self.rows - row - 1, pairs).compute(less_than, list(pairs))
        return Column(flags.type, np.pad(flags.shares, ((row + 1, 0), (0, 0))), zeros=row + 1)

    def _moved(self, members: Column | None, move: Callable[[Rows], Rows]) -> SharedTable:
        """Apply `move` to whole rows. Their cells keep whole bytes, since packing wide rows takes long."""
        columns = [*self.columns.values(), *([members] if members else [])]
        rows = move(np.hstack([np.zeros((self.rows, 0), np.uint8), *(column.shares for column in columns)]))
        bounds = pairwise(np.cumsum([0, *(column.shares.shape[1] for column in columns)]))
        moved = [Column(column.type, rows[:, a:b]) for column, (a, b) in zip(columns, bounds, strict=True)]
        members = Column.of_flags(moved.pop().shares & np.uint8(1)) if members else None
        return SharedTable(self.session, self.rows, dict(zip(self.columns, moved, strict=True)), members)
