"""Correlated OTs from 128 base OTs (Ishai, Kilian, Nissim, Petrank 2003). They start the silent stream.

As in Asharov, Lindell, Schneider and Zohner 2013, the base OTs' keys are stretched into the columns.
The sender, who was the base OTs' receiver with the bits of Δ as choices, gets blocks q. The receiver
gets q ^ choice·Δ for random choices. The lowest bit of Δ is 1 and that of q is 0, so the lowest bit of
the receiver's block is its choice. That column is never sent, and Δ has 127 secret bits.
Reveals: the count. Cost: 16 bytes a COT; one message.
"""

import hashlib

import numpy as np

from mpcnode.arrays import Array, Blocks, Flags, Rows
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.parameters import COMPUTATIONAL_BITS
from mpcnode.crypto.transpose import transpose_bits
from mpcnode.net.channel import Channel


def extend_as_sender(channel: Channel, delta_bits: Flags, keys: Rows, count: int) -> Blocks:
    columns = _stretch(keys, count)
    columns[1:] ^= channel.receive(columns[1:].shape, np.uint64) * delta_bits[1:, None]
    columns[0] = 0
    return _to_blocks(columns, count)


def extend_as_receiver(channel: Channel, zero_keys: Rows, one_keys: Rows, count: int) -> Blocks:
    columns = _stretch(zero_keys, count)
    columns[0] = choices = Prg().array(columns.shape[1])
    channel.send((columns ^ _stretch(one_keys, count) ^ choices)[1:])
    return _to_blocks(columns, count)


def _stretch(keys: Rows, count: int) -> Array:
    columns = np.empty((COMPUTATIONAL_BITS, -(-count // 64)), np.uint64)
    for key, column in zip(keys, columns, strict=True):
        Prg(hashlib.sha256(key.tobytes()).digest()).fill(column)
    return columns


def _to_blocks(columns: Array, count: int) -> Blocks:
    return transpose_bits(columns.view(np.uint8), count).view(np.uint64)
