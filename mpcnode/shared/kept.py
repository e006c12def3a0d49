"""A node's shares of a table that stays secret, on their way into a share file."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Flags, Rows
from mpcnode.crypto.packing import row_bytes, rows_to_values
from mpcnode.shared.schema import ColumnType
from mpcnode.sharefile.format import NumberShares, TextShares


class Kept(NamedTuple):
    members: Flags
    columns: dict[str, tuple[ColumnType, Rows]]

    @staticmethod
    def without_rows(types: dict[str, ColumnType]) -> Kept:
        """What a contributor keeps: a record of the table, which lets it consent to later jobs on it."""
        columns = {
            name: (type, np.zeros((0, row_bytes(type.width)), np.uint8)) for name, type in types.items()
        }
        return Kept(np.zeros(0, np.uint8), columns)

    @property
    def types(self) -> dict[str, ColumnType]:
        return {name: type for name, (type, _) in self.columns.items()}

    def stored(self) -> list[NumberShares | TextShares]:
        return [_stored(name, *column) for name, column in self.columns.items()]


def _stored(name: str, type: ColumnType, rows: Rows) -> NumberShares | TextShares:
    if type.kind == "text":
        return TextShares(name, rows)
    values = rows[:, 0] if rows.shape[1] == 1 else rows_to_values(rows)
    return NumberShares(name, values, type.width, type.divisor, type.kind == "float")
