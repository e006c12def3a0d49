"""What one party has been shown, from which it writes its result files."""

import json
from dataclasses import dataclass, field

import numpy as np
from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from mpcnode.arrays import Array, Rows
from mpcnode.crypto.packing import pack, packed_bytes, rows_to_values, unpack_rows
from mpcnode.shared.clear import Cells
from mpcnode.shared.parcel import Parcel, damaged

_SIZES = TypeAdapter(dict[str, tuple[NonNegativeInt, NonNegativeInt]])


@dataclass
class Results:
    """By a disclosure's key, and the name of a part if it was released in several."""

    _cells: dict[str, Cells] = field(default_factory=dict)

    def add(self, key: str, part: str, cells: Cells) -> None:
        self._cells[_name(key, part)] = cells

    def has(self, key: str, part: str = "") -> bool:
        return _name(key, part) in self._cells

    def rows(self, key: str, part: str = "") -> Rows:
        return self._cells[_name(key, part)].rows

    def values(self, key: str, part: str = "", signed: bool = False) -> Array:
        rows, width = self._cells[_name(key, part)]
        spare = 64 - width
        return rows_to_values(rows).view(np.int64) << spare >> spare if signed else rows_to_values(rows)

    def whole_numbers(self, key: str, part: str, where: Array) -> list[int]:
        """Some of the cells, of any width, as two's complement unless they have a single bit."""
        rows, width = self._cells[_name(key, part)]
        numbers = (int.from_bytes(row.tobytes(), "little") for row in rows[where])
        return [number - (width > 1) * (number >> width - 1 << width) for number in numbers]

    def integers(self, key: str, part: str) -> Array:
        """Like `values`, but without a copy, for cells that are a NumPy integer wide."""
        rows = self.rows(key, part)
        return rows.view(f"<u{rows.shape[1]}")[:, 0]

    def to_parcel(self) -> Parcel:
        """For a contributor, these are one node's shares."""
        sizes = {name: [len(rows), width] for name, (rows, width) in self._cells.items()}
        pieces = {name: pack(rows, width).tobytes() for name, (rows, width) in self._cells.items()}
        return Parcel({"sizes": json.loads(json.dumps(sizes))}, dict(pieces))

    @staticmethod
    def from_parcels(parcels: dict[str, Parcel]) -> "Results":
        """Combine both nodes' shares. What only one node sends is the value itself."""
        cells: dict[str, Cells] = {}
        for sender, parcel in parcels.items():
            try:
                for name, (count, width) in _SIZES.validate_python(parcel.header.get("sizes")).items():
                    packed = np.frombuffer(parcel.pieces[name], np.uint8)
                    if len(packed) != packed_bytes(count, width) or not width:
                        raise damaged(sender)
                    rows = unpack_rows(packed, count, width)
                    cells[name] = Cells(rows ^ cells[name].rows if name in cells else rows, width)
            except (ValidationError, KeyError, ValueError):
                raise damaged(sender) from None
        return Results(cells)


def _name(key: str, part: str) -> str:
    return json.dumps([key, part])
