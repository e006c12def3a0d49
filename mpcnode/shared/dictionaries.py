"""A column of categories as a dictionary: a hash and a count for each value, padded to a public length."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.packing import values_to_rows
from mpcnode.crypto.permutation import invert
from mpcnode.protocols.gather import gather_orders
from mpcnode.shared.clear import Categories, Cells, ClearTable, Parts, Permutation
from mpcnode.shared.ids import hash_keys
from mpcnode.shared.schema import ColumnType, Roster

KEY_BITS = 128
_TILE_ROWS = 1 << 17  # keeps the routing of a gather in the cache


class Dictionary(NamedTuple):
    keys: Blocks  # rising; a spare slot has a random one, which matches nothing
    counts: Array
    places: Array  # each row's slot

    def parts(self) -> dict[str, Cells | Permutation]:
        width = len(self.places).bit_length()
        return {
            "keys": Cells(self.keys.view(np.uint8), KEY_BITS),
            "counts": Cells(values_to_rows(self.counts, width), width),
        }


def dictionaries(table: ClearTable, key: bytes) -> dict[str, Dictionary]:
    found = {}
    for name, column in table.columns.items():
        if isinstance(column, Categories) and column.most_values:
            spare = slots_of(len(column.places), table.types) - len(column.values)
            keys = np.vstack((hash_keys(key, f"{len(name)}:{name}" + column.values), Prg().blocks(spare)))
            order = np.lexsort(keys.T)
            places = invert(order).astype(np.min_scalar_type(len(order))).take(column.places)
            found[name] = Dictionary(keys[order], np.pad(column.counts, (0, spare))[order], places)
    return found


def slots_of(rows: int, types: Mapping[str, ColumnType]) -> int:
    """The length of each of a table's dictionaries."""
    return min(rows, max((type.most_values for type in types.values()), default=0))


def row_tiles(rows: int, slots: int) -> list[slice]:
    """The runs of rows that look their counts up together."""
    return even_slices(rows, -(-rows // max(_TILE_ROWS, 8 * slots)))


def even_slices(count: int, parts: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(count * part // max(parts, 1) for part in range(parts + 1))]


def contributed_parts(table: ClearTable, roster: Roster) -> dict[str, Parts]:
    """The parts of every column. A contributor is not there to route a look-up, so it sends the routes."""
    parts = {name: column.parts() for name, column in table.columns.items()}
    for name, dictionary in dictionaries(table, roster.public_key("values")).items():
        slots, named = len(dictionary.keys), dictionary.parts()
        for tile in row_tiles(len(dictionary.places), slots):
            to_layout, to_look_ups = gather_orders(slots, dictionary.places[tile])
            named |= {
                f"layout {tile.start}": Permutation(to_layout),
                f"look-ups {tile.start}": Permutation(to_look_ups),
            }
        parts[name] = named if slots else {}
    return parts
