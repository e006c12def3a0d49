"""The owners' tables over the ids that all of them hold. Nobody learns which ids those are, or how many.

Until `aligned`, each column stays with its own table's rows, and its owner still holds it in the clear unless
it has been computed in secret. That is where the speed comes from: an owner sorts and routes what it knows.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.errors import RefusedError
from mpcnode.protocols.align import DESTINATIONS, Placement, align, align_bytes
from mpcnode.protocols.multiway import Pair, locate_all, locate_all_bytes
from mpcnode.protocols.orders import permutation_bytes
from mpcnode.shared.clear import ClearTable
from mpcnode.shared.ids import hash_keys
from mpcnode.shared.owner import Owner
from mpcnode.shared.session import Session
from mpcnode.shared.table import Column, SharedTable, side_by_side
from mpcnode.text import quoted


@dataclass(frozen=True)
class JoinedTable:
    """One owner's table, with its rows shuffled and a secret member bit for each."""

    owner: Owner
    placement: Placement | None  # None in a dry run
    computed: Mapping[str, Column] = field(default_factory=dict)  # these replace the owner's own columns

    @property
    def rows(self) -> int:
        return max(self.owner.rows, 1)

    @property
    def placed(self) -> Placement:
        if self.placement is None:
            raise ValueError("a dry run places no rows")
        return self.placement

    def only(self, names: Collection[str]) -> JoinedTable:
        """What a lane needs for these columns. A remote lane is sent a copy of its task."""
        clear = self.owner.clear and ClearTable({name: self.owner.clear.columns[name] for name in names})
        return replace(self, owner=replace(self.owner, clear=clear))

    def shuffled(self, party: Party, columns: list[Column]) -> list[Column]:
        """Take the owner's own cells from file order to this table's. That is free if a node knows them."""
        order = self.placed.to_file_order.inverse()
        if self.owner.node is None and columns:
            return side_by_side(party, columns, lambda rows, width: order.apply(party, rows, width))
        known = order.legs[0].order
        return columns if known is None else [Column(c.type, c.shares.take(known, axis=0)) for c in columns]

    def shuffling_bytes(self, width: int) -> float:
        return permutation_bytes(self.rows, width) if self.owner.node is None and width else 0


@dataclass(frozen=True)
class Join:
    session: Session
    tables: list[JoinedTable]

    @staticmethod
    def of(session: Session) -> Join:
        anchor, *others = session.owners
        if anchor.node is None:
            raise RefusedError(
                f"This job matches ids, so {' or '.join(session.roster.nodes)} must bring a table. "
                "Put an owner among the first two of --parties."
            )
        tables = [JoinedTable(owner, None) for owner in session.owners]
        traffic = locate_all_bytes(tables[0].rows, [t.rows for t in tables[1:]])
        if not session.begin("Matching ids", traffic, noise=DESTINATIONS):
            return Join(session, tables)

        party = session.party
        key = session.roster.public_key("ids") if session.roster.contributors else party.public_key()
        own = next((owner.clear.read_ids for owner in session.owners if owner.clear), None)
        ids = np.zeros((0, 2), np.uint64) if own is None else hash_keys(key, own())
        pairs = [
            Pair(
                owner.upload.pseudonyms(anchor.node, ids, table.rows) if owner.upload else ids,
                (table.rows, tables[0].rows) if anchor.node else (tables[0].rows, table.rows),
            )
            for owner, table in zip(others, tables[1:], strict=True)
        ]
        placements = locate_all(party, anchor.node, pairs, session.uses_lanes)
        return Join(session, [replace(t, placement=p) for t, p in zip(tables, placements, strict=True)])

    def count(self) -> SharedTable:
        """One row, with the number of common ids as `count`."""
        first = self.tables[0]
        matches = None if self.session.is_dry else first.placed.matches.narrow(first.rows.bit_length())
        return SharedTable.of_number(self.session, "count", matches, first.rows.bit_length())

    def aligned(self, rows: int | None = None) -> SharedTable:
        """One table with all columns, named OWNER.COLUMN. The common rows come first, and then padding.

        Its length is `rows`, which must cover them, or else that of the shortest table.
        """
        rows = min(table.owner.rows for table in self.tables) if rows is None else rows
        names = [f"{table.owner.name}.{name}" for table in self.tables for name in table.owner.types]
        if len(set(names)) < len(names):
            raise RefusedError(f"Two columns are named {quoted(max(names, key=names.count))}. Rename one.")
        tasks = [
            _Aligning(table.only(table.owner.types.keys() - table.computed), rows, table is self.tables[0])
            for table in self.tables
        ]
        if self.session.begin("Aligning", sum(task.bytes for task in tasks)):
            members, *columns = (c for each in self.session.spread(_align, tasks) for c in each)
        else:
            members, *columns = (Column.blank(width) for task in tasks for width in task.widths)
        return SharedTable(self.session, rows, dict(zip(names, columns, strict=True)), members)

    def release_by_row(self, key: str, to: str, aligned: Column | None = None) -> None:
        """Show an owner, for each row of its file, whether it is common: in the lowest bit, below its cell of
        a column of `aligned()`."""
        table = next(table for table in self.tables if table.owner.name == to)
        party, width = self.session.party, 1 + (aligned.width if aligned else 0)
        traffic = permutation_bytes(table.rows, width) * (2 if aligned else 1) + table.rows * width / 8
        if not self.session.begin("Returning the results", traffic):
            return self.session.release(key, Column.blank(width).shares, width, to)
        columns = [Column.of_flags(table.placed.members)]
        if aligned:
            padded = np.pad(aligned.shares, ((0, table.rows - len(aligned.shares)), (0, 0)))
            columns.append(
                Column(aligned.type, table.placed.to_aligned.inverse().apply(party, padded, aligned.width))
            )
        rows = Bits.join([column.bits(party) for column in columns]).to_rows()
        self.session.release(key, table.placed.to_file_order.apply(party, rows, width), width, to)


class _Aligning(NamedTuple):
    table: JoinedTable
    rows: int
    has_members: bool  # one table brings the member bits along

    @property
    def widths(self) -> list[int]:
        table = self.table
        own = [table.computed.get(name, type).width for name, type in table.owner.types.items()]
        return [1] * self.has_members + own

    @property
    def bytes(self) -> float:
        table = self.table
        in_the_clear = sum(
            type.width for name, type in table.owner.types.items() if name not in table.computed
        )
        return (
            align_bytes(table.rows, sum(self.widths)) + table.shuffling_bytes(in_the_clear)
            if self.widths
            else 0
        )


def _align(party: Party, task: _Aligning) -> list[Column]:
    table, owner = task.table, task.table.owner
    clear = {
        name: Column(type, owner.input(party, name).rows("cells", table.rows, type.width))
        for name, type in owner.types.items()
        if name not in table.computed
    }
    shuffled = {
        **dict(zip(clear, table.shuffled(party, list(clear.values())), strict=True)),
        **table.computed,
    }
    columns = [Column.of_flags(table.placed.members)] * task.has_members + [
        shuffled[name] for name in owner.types
    ]
    if not columns:
        return []
    return side_by_side(
        party, columns, lambda rows, width: align(party, table.placed, rows, width, task.rows)
    )
