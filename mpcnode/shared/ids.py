"""A table's ids as blocks."""

import numpy as np
import polars as pl

from mpcnode.arrays import Blocks
from mpcnode.compute.party import Party
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.idhash import hash_ids
from mpcnode.tables.strings import utf8_buffers

_KEYS_AT_ONCE = 1 << 18


def id_blocks(party: Party, keys: pl.Series) -> Blocks:
    """Hash under a new public key, so both sides call this in step."""
    return hash_keys(party.public_key(), keys)


def hash_keys(key: bytes, keys: pl.Series) -> Blocks:
    """Equal blocks for equal strings. A null gets a random block, which matches nothing."""
    blocks = np.empty((len(keys), 2), np.uint64)
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        part = slice(start, start + _KEYS_AT_ONCE)
        blocks[part] = hash_ids(key, *utf8_buffers(keys[part]))
    blocks[keys.is_null().arg_true().to_numpy()] = Prg().blocks(keys.null_count())
    return blocks
