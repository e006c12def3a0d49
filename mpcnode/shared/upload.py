"""A contributor's table as two halves, one for each node. Either half alone is uniformly random.

| Part | One node gets | The other gets |
|---|---|---|
| Cells | A seed | The cells, XORed with what grows from that seed |
| A permutation | A seed, from which its first factor grows | The second factor |
| Ids | A PRF key; this node's table is the join's anchor | The ids under that PRF |

Each node's seed is its own. So a contributor deals no correlated randomness, and whatever it tells one node
shows that node nothing of anybody else's data.
"""

import hmac
import json
import os
from collections.abc import Collection

import numpy as np

from mpcnode.arrays import Array, Blocks, Rows
from mpcnode.compute.party import OWNERS
from mpcnode.crypto.aes import Aes, Prg
from mpcnode.crypto.packing import pack, packed_bytes, unpack_rows, unpack_values
from mpcnode.crypto.permutation import invert, random_permutation
from mpcnode.protocols.id_filter import VALUE_BITS, IdFilter
from mpcnode.protocols.orders import Leg, Order
from mpcnode.shared.clear import Cells, ClearTable, Parts
from mpcnode.shared.ids import hash_keys
from mpcnode.shared.parcel import Parcel, damaged
from mpcnode.shared.schema import Roster

_SEED = "seed"
_SEED_BYTES = 32
_BLOCK_BITS = 128


def split(
    table: ClearTable, parts: dict[str, Parts], roster: Roster, with_tables: Collection[str] | None
) -> tuple[Parcel, Parcel]:
    """`with_tables` names the nodes that bring a table. If that is not known, the halves serve every case."""
    halves = Parcel(pieces={_SEED: os.urandom(_SEED_BYTES)}), Parcel(pieces={_SEED: os.urandom(_SEED_BYTES)})
    anchors = OWNERS if with_tables is None else [int(roster.nodes[0] not in with_tables)]
    if table.read_ids:
        ids = hash_keys(roster.public_key("ids"), table.read_ids())
        may_filter = table.may_filter(roster.nodes)
        will_filter = may_filter and with_tables is not None and len(with_tables) == len(OWNERS)
        if will_filter or (may_filter and with_tables is None):
            encoded = IdFilter(len(ids), roster.public_key("filter")).encode(ids)
            _put_cells(halves, _name("filter"), Cells(encoded, VALUE_BITS))
        for anchor in () if will_filter else anchors:
            pseudonyms = Aes(_stream(halves[anchor], _name("ids")).key()).encrypt(ids)
            halves[1 - anchor].pieces[_name("ids")] = pseudonyms.tobytes()
    for column, named in parts.items():
        for part, value in named.items():
            if isinstance(value, Cells):
                _put_cells(halves, _name(column, part), value)
                continue
            for first in [1 - anchor for anchor in anchors] if value.follows_shuffle else [0]:
                _put_order(halves, _name(column, part), value.order, first)
    return halves


class Upload:
    """One node's half of a contributor's table. Every size is the job's, never the contributor's word."""

    def __init__(self, contributor: str, half: Parcel, index: int) -> None:
        self._contributor, self._half, self._index = contributor, half, index
        self._piece(_SEED, _SEED_BYTES)

    def cells(self, column: str, part: str, count: int, width: int) -> Rows:
        return self._shares(_name(column, part), count, width)

    def order(self, column: str, part: str, count: int, first: int) -> Order:
        name = _name(column, part)
        if self._index == first:
            return Order(
                (Leg(first, random_permutation(_stream(self._half, name), count)), Leg(1 - first, None))
            )
        width = count.bit_length()
        second = unpack_values(self._piece(name, packed_bytes(count, width)), count, width).astype(np.int64)
        if not np.array_equal(np.bincount(second, minlength=count), np.ones(count)):
            raise damaged(self._contributor)
        return Order((Leg(first, None), Leg(1 - first, second)))

    def pseudonyms(self, anchor: int, anchor_ids: Blocks, count: int) -> Blocks:
        """The anchor's ids on its node, and the contributor's on the other, under the contributor's PRF."""
        if self._index == anchor:
            return Aes(_stream(self._half, _name("ids")).key()).encrypt(anchor_ids)
        return self._piece(_name("ids"), count * _BLOCK_BITS // 8).copy().view(np.uint64).reshape(-1, 2)

    def filter_share(self, slots: int) -> Rows:
        return self._shares(_name("filter"), slots, VALUE_BITS)

    def _shares(self, name: str, count: int, width: int) -> Rows:
        size = packed_bytes(count, width)
        packed = (
            self._piece(name, size).copy() if self._index else _stream(self._half, name).array(size, np.uint8)
        )
        return unpack_rows(packed, count, width)

    def _piece(self, name: str, size: int) -> Array:
        if name not in self._half.pieces or len(self._half.pieces[name]) != size:
            raise damaged(self._contributor)
        return np.frombuffer(self._half.pieces[name], np.uint8)


def _put_cells(halves: tuple[Parcel, Parcel], name: str, cells: Cells) -> None:
    packed = pack(cells.rows, cells.width)
    halves[1].pieces[name] = (packed ^ _stream(halves[0], name).array(len(packed), np.uint8)).tobytes()


def _put_order(halves: tuple[Parcel, Parcel], name: str, order: Array, first: int) -> None:
    second = invert(random_permutation(_stream(halves[first], name), len(order)))[order]
    halves[1 - first].pieces[name] = pack(second, len(order).bit_length()).tobytes()


def _stream(half: Parcel, name: str) -> Prg:
    return Prg(hmac.digest(half.pieces[_SEED], name.encode(), "sha256"))


def _name(*words: str) -> str:
    return json.dumps(words)
