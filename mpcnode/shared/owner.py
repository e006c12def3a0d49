"""A party with a table, as one of the two nodes sees it."""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.crypto.packing import row_bytes
from mpcnode.protocols.orders import Order
from mpcnode.shared.clear import Cells, ClearTable, Parts, Permutation
from mpcnode.shared.schema import ColumnType
from mpcnode.shared.upload import Upload


@dataclass(frozen=True)
class Owner:
    name: str
    rows: int
    types: dict[str, ColumnType]
    node: int | None  # the computing party that holds the table in the clear; None for a contributor
    clear: ClearTable | None = None  # on that node
    upload: Upload | None = None  # of a contributor

    @property
    def legs(self) -> int:
        """How many networks each of its permutations takes."""
        return 2 if self.node is None else 1

    def input(self, party: Party, column: str, parts: Parts | None = None) -> "Input":
        """`parts` replaces the column's own, on the node that holds it."""
        if parts is None and self.clear:
            parts = self.clear.columns[column].parts()
        return Input(party, self, column, parts or {})


@dataclass(frozen=True)
class Input:
    """One column's parts in the form that protocols take, whether a node or a contributor owns it."""

    party: Party
    owner: Owner
    column: str
    parts: Parts  # empty unless this node is the owner

    def rows(self, part: str, count: int, width: int) -> Array:
        """XOR shares. If a node is the owner, the other's are 0."""
        if self.owner.upload:
            return self.owner.upload.cells(self.column, part, count, width)
        cells = self.parts.get(part)
        return cells.rows if isinstance(cells, Cells) else np.zeros((count, row_bytes(width)), np.uint8)

    def bits(self, part: str, count: int, width: int) -> Bits:
        rows = self.rows(part, count, width)
        bits = (
            Bits.from_flags(self.party, rows[:, 0]) if width == 1 else Bits.from_rows(self.party, rows, width)
        )
        bits.owner = self.owner.node
        return bits

    def order(self, part: str, count: int, first: int = 0) -> Order:
        """A contributor's has two legs, of which party `first` holds the first."""
        if self.owner.upload:
            return self.owner.upload.order(self.column, part, count, first)
        known = self.parts.get(part)
        return Order.held_by(self.owner.node or 0, known.order if isinstance(known, Permutation) else None)
