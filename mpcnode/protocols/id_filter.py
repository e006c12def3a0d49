"""A contributor's ids as a shared filter (after Nevo, Trieu and Yanai 2021).

The contributor encodes an OKVS in which each of its ids has the value 0, and gives each computing party an
XOR share of the table. Decoding is linear. So the two parties' values at an id are equal if the contributor
holds it, and otherwise differ by a uniformly random word. Each party XORs these values into its own ids'
blocks, which then stay equal only where everyone holds the id; a two-party PSI does the rest. The paper
gives one party a PRF key and the other an OKVS of its values; a share that grows from a seed is such a key.

Reveals: nothing: a share alone is uniformly random. Cost: 11 bytes for each of the contributor's ids.
An id that the contributor lacks passes if its 72 bits happen to be zero, or if its row of the OKVS is a sum
of the contributor's rows. The latter needs its sparse part to be such a sum, and 48 dense bits to fit too.
In a table for at least `_FEWEST_ITEMS`, the two come to about 2^-68 an id.
"""

import numpy as np

from mpcnode.arrays import Blocks, Rows
from mpcnode.crypto.aes import Aes, Prg
from mpcnode.crypto.okvs import Okvs
from mpcnode.crypto.words import words_to_rows
from mpcnode.protocols.shards import Sharding

VALUE_BITS = 72
_SHARD_ITEMS = 1 << 22
_FEWEST_ITEMS = 1 << 12


class IdFilter:
    """The public shape of the filter of a table with this many rows."""

    def __init__(self, rows: int, key: bytes) -> None:
        self._sharding = Sharding.of((rows, rows), _SHARD_ITEMS, unsplit=_SHARD_ITEMS)
        self._store = Okvs(max(self._sharding.size(0), _FEWEST_ITEMS))
        public = Prg(key)
        self._key, self._shard_key = public.key(), public.key()
        self.slots = self._sharding.count * self._store.slots

    def encode(self, ids: Blocks) -> Rows:
        """For distinct ids."""
        keys, prg = Aes(self._key).encrypt(ids), Prg()
        shards = (keys.take(rows, axis=0) for rows in self._sharding.split(self._shard_key, ids))
        tables = [self._store.encode(shard, np.zeros_like(shard), prg) for shard in shards]
        return words_to_rows(np.concatenate(tables), VALUE_BITS)

    def decode(self, share: Blocks, ids: Blocks) -> Blocks:
        """`share` has a block a slot, as `rows_to_words` gives them."""
        keys, values = Aes(self._key).encrypt(ids), np.empty_like(ids)
        tables = np.split(share, self._sharding.count)
        for table, rows in zip(tables, self._sharding.split(self._shard_key, ids), strict=True):
            values[rows] = self._store.decode(table, keys.take(rows, axis=0))
        return values
