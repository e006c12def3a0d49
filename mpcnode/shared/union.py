"""The owners' tables one below the other, in the order of `Session.owners`. They share their column names."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.convert import is_negative, to_bits
from mpcnode.compute.shares import Bits, Ints
from mpcnode.errors import ProtocolError
from mpcnode.protocols.select import QUARTILE_COMPARISONS, CountBelow, Quartiles, open_quartiles
from mpcnode.protocols.sort import NONE_HELD, HeldRows
from mpcnode.shared.frequencies import Counter, own_frequencies
from mpcnode.shared.intervals import KEY_BYTES, ContributedNumbers, IntervalEdges, NumberColumn
from mpcnode.shared.owner import Owner
from mpcnode.shared.results import Results
from mpcnode.shared.schema import ColumnType
from mpcnode.shared.session import Session
from mpcnode.shared.table import Column, SharedTable

_USUAL_SEARCHES = 50  # for the quartiles of a contributor's column


@dataclass(frozen=True)
class Union:
    session: Session
    edges: Mapping[str, IntervalEdges] = field(default_factory=dict)  # for each column of `NumberColumn`

    @property
    def rows(self) -> int:
        return sum(owner.rows for owner in self.session.owners)

    @property
    def counted_columns(self) -> int:
        return len(_counted(self.session.owners[0]))

    @property
    def highest_frequency(self) -> int:
        return self.counted_columns * self.rows

    def cut_at(self, edges: Mapping[str, IntervalEdges]) -> Union:
        return replace(self, edges=edges)

    def table(self, sources: Mapping[str, str]) -> SharedTable:
        """Some of the owners' columns, by new name and old."""
        return SharedTable(self.session, self.rows, {name: self.column(old) for name, old in sources.items()})

    def column(self, name: str) -> Column:
        """The owners' own cells. An owner that lacks the column has zeros there."""
        session = self.session
        types = {owner.types[name] for owner in session.owners if name in owner.types}
        if len(types) != 1:
            raise ProtocolError("The tables' columns are of different kinds, so the job was stopped.")
        runs = (HeldRows(owner.node, *ends) for owner, ends in self._runs if owner.node is not None)
        held = max(runs, key=lambda run: (run.rows, run.stop), default=NONE_HELD)
        blank = replace(Column.blank(types.pop()), held=held)
        if session.is_dry:
            return blank
        cells = [
            owner.input(session.party, name).rows("cells", owner.rows, blank.width)
            if name in owner.types
            else np.zeros((owner.rows, blank.shares.shape[1]), np.uint8)
            for owner in session.owners
        ]
        return replace(blank, shares=np.concatenate(cells))

    def frequencies(self, is_joint: bool) -> Column:
        """Each row's mean, over the columns, of how many rows have its value: in all tables, or its own."""
        session, party = self.session, self.session.party
        width = max(1, self.highest_frequency.bit_length())
        secret = self._secret_sums(is_joint, self._longest, width)
        is_local = not is_joint and not session.roster.contributors
        if not session.begin(
            "Adding up the counts", 0 if is_local else self.rows * width * session.and_bytes
        ):
            return Column.blank(width)
        own = self._own_rows(self._own_frequencies())
        if secret is None:
            return Column.of(Bits.from_values(party, own, width), self.counted_columns)
        return Column.of(to_bits(party, secret + Ints(party.index, own, width)), self.counted_columns)

    def is_rarer_than(self, mean: Fraction) -> Column:
        """Whether a row's joint counts have a lower mean. It is a sign test, cheaper than `frequencies`."""
        session, party = self.session, self.session.party
        least_sum = max(0, min(math.ceil(mean * self.counted_columns), self.highest_frequency + 1))
        if session.roster.contributors:
            cap, most_secret = self._longest, self.highest_frequency
        else:  # one count that reaches the bound is enough, so a smaller ring will do
            cap = min(least_sum, self._longest)
            most_secret = self.counted_columns * cap
        bits = most_secret.bit_length() + 1
        secret = self._secret_sums(True, cap, bits)
        if not session.begin("Comparing with the threshold", self.rows * bits * session.and_bytes):
            return Column.blank(1)
        # What a row still needs from the others. Clamped, it fits the ring and gives the same answer.
        needed = self._own_rows(np.clip(least_sum - self._own_frequencies(), 0, most_secret + 1))
        if party.index == 0:
            needed[self.rows - sum(o.rows for o in session.owners if o.node is None) :] = least_sum
        margins = -Ints(party.index, needed, bits)
        return Column.of(is_negative(party, margins if secret is None else margins + secret))

    def release_quartiles(self, key: str, names: Sequence[str]) -> None:
        """Show everyone the rounded quartiles of these numeric columns; `quartiles_of` reads them."""
        session, found = (
            self.session,
            list[Quartiles | None]([(Decimal(0), Decimal(1), Decimal(2))] * len(names)),
        )
        searches = (
            sum(owner.rows for owner in session.owners if owner.node is None)
            * 2
            * KEY_BYTES
            * _USUAL_SEARCHES
        )
        comparisons = QUARTILE_COMPARISONS * (self.rows.bit_length() + 4) * session.and_bytes
        if session.begin("Finding bin edges", len(names) * (comparisons + searches)):
            found = open_quartiles(session.party, list(map(self._counter_below, names)), self.rows, key)
        for name, quartiles in zip(names, found, strict=True):
            text = json.dumps(quartiles and list(map(str, quartiles))).encode()
            session.pass_on(key, np.frombuffer(text, np.uint8)[:, None], 8, name)

    def release_by_row(self, key: str, column: Column) -> None:
        """Show each owner the cells of its own rows."""
        for owner, (start, end) in self._runs:
            self.session.release(key, column.shares[start:end], column.width, owner.name)

    @property
    def _runs(self) -> list[tuple[Owner, tuple[int, int]]]:
        """Where each owner's rows start and end."""
        owners = self.session.owners
        return list(zip(owners, pairwise(accumulate((o.rows for o in owners), initial=0)), strict=True))

    @property
    def _longest(self) -> int:
        return max(owner.rows for owner in self.session.owners)

    def _secret_sums(self, is_joint: bool, cap: int, bits: int) -> Ints | None:
        if any(_counted(owner) != _counted(self.session.owners[0]) for owner in self.session.owners):
            raise ProtocolError("The tables' columns are of different kinds, so the job was stopped.")
        return Counter(self.session, self.edges, is_joint, cap, bits).secret_sums()

    def _own_frequencies(self) -> Array:
        tables = (owner.clear for owner in self.session.owners if owner.clear)
        return next((own_frequencies(table, self.edges) for table in tables), np.zeros(0, np.int64))

    def _own_rows(self, values: Array) -> Array:
        """This node's share of a column of the union: its own rows, and zeros for the others."""
        owners = self.session.owners
        return np.concatenate(
            [values if owner.clear else np.zeros(owner.rows, values.dtype) for owner in owners]
        )

    def _counter_below(self, name: str) -> CountBelow:
        """This node's additive shares of the counts over all tables."""
        party, owners, bits = self.session.party, self.session.owners, self.rows.bit_length() + 5
        own = [
            c for owner in owners if owner.clear and isinstance(c := owner.clear.columns[name], NumberColumn)
        ]
        others = [
            ContributedNumbers(party, owner, name, bits) for owner in owners if owner.upload and owner.rows
        ]

        def count_below(bounds: list[Decimal]) -> Array:
            counts = [each.count_below(bounds) for each in own]
            counts += [each.count_below(bounds).values.astype(np.int64) for each in others]
            return sum(counts, np.zeros(len(bounds), np.int64))

        return count_below


def _counted(owner: Owner) -> dict[str, ColumnType]:
    return {name: type for name, type in owner.types.items() if type.kind in ("categories", "numbers")}


def quartiles_of(results: Results, key: str, name: str) -> Quartiles | None:
    found = json.loads(results.rows(key, name).tobytes())
    return None if found is None else tuple(map(Decimal, found))
