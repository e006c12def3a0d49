"""Correlated OTs from 128 base OTs (Roy 2022, SoftSpokenOT with k = 4). They start the silent stream.

The sender, who was the base OTs' receiver with the bits of Δ as choices, gets blocks q. The receiver gets
q ^ choice·Δ for random choices. The lowest bit of Δ is 1 and that of q is 0, so the lowest bit of the
receiver's block is its choice, and Δ has 127 secret bits.

Each four base OTs give the sender all but one of a tree's 16 leaves: the one that those four bits of Δ name.
Leaves are stretched into streams. The XOR of the streams on one side of a level is a column of the blocks.
The XOR of all 16 masks the choices, and holds the stream that the sender lacks. Trees and streams come from
the hash of `crhash`, where the paper has a PRG.
Reveals: the count. Cost: 4 bytes a COT; one message.
"""

import numpy as np

from mpcnode.arrays import Array, Blocks, Flags, Rows
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.crhash import PadHash
from mpcnode.crypto.parameters import COMPUTATIONAL_BITS
from mpcnode.crypto.transpose import transpose_bits
from mpcnode.net.channel import Channel

_DEPTH = 4
_TREES = COMPUTATIONAL_BITS // _DEPTH
_EACH_TREE = np.arange(_TREES)


def extend_as_sender(channel: Channel, public: Prg, delta_bits: Flags, keys: Rows, count: int) -> Blocks:
    """`delta_bits` chose the `keys`. Δ is those bits with the lowest set to 1."""
    hashing, sides = PadHash(public), delta_bits.reshape(_TREES, _DEPTH).T
    masked = channel.receive((_DEPTH, _TREES, 2, 2), np.uint64)
    nodes, missing = np.zeros((_TREES, 1, 2), np.uint64), np.zeros(_TREES, np.int64)
    for level, (side, key) in enumerate(zip(sides, _by_level(keys), strict=True)):
        nodes, other = _children(hashing, nodes), (_EACH_TREE, 1 - side)
        nodes[(*other, missing)] ^= _xor(nodes, 2)[other] ^ masked[level][other] ^ key
        nodes, missing = nodes.reshape(_TREES, -1, 2), missing | side << level
    columns, totals = _columns(hashing, nodes, count)
    # Where Δ's bit is 1, this gives the streams of the other side, so the missing one never counts.
    totals ^= channel.receive(totals.shape, np.uint64)
    columns ^= totals[:, None] * sides.T[..., None]
    return _to_blocks(columns, 0, count)


def extend_as_receiver(channel: Channel, public: Prg, zero_keys: Rows, one_keys: Rows, count: int) -> Blocks:
    hashing, secret = PadHash(public), Prg()
    masked = np.stack((_by_level(one_keys), _by_level(zero_keys)), axis=2)  # a choice opens the other side
    nodes = secret.array((_TREES, 1, 2))
    for sums in masked:
        nodes = _children(hashing, nodes)
        sums ^= _xor(nodes, 2)
        nodes = nodes.reshape(_TREES, -1, 2)
    channel.send(masked)
    columns, totals = _columns(hashing, nodes, count)
    choices = secret.array(totals.shape[1])
    channel.send(totals ^ choices)
    return _to_blocks(columns, choices, count)


def _by_level(keys: Rows) -> Blocks:
    return np.ascontiguousarray(keys).view(np.uint64).reshape(_TREES, _DEPTH, 2).swapaxes(0, 1)


def _children(hashing: PadHash, nodes: Blocks) -> Blocks:
    """By tree, side and parent."""
    pairs = hashing.hash(nodes.reshape(-1, 2), 32).view(np.uint64).reshape(_TREES, -1, 2, 2)
    return pairs.swapaxes(1, 2).copy()


def _columns(hashing: PadHash, leaves: Blocks, count: int) -> tuple[Array, Array]:
    """The XOR of the streams on side 1, by tree and level; and that of all streams, by tree."""
    streams = hashing.hash(leaves.reshape(-1, 2), 8 * -(-count // 64)).view(np.uint64)
    streams = streams.reshape(_TREES, 1 << _DEPTH, -1)
    columns = np.empty((_TREES, _DEPTH, streams.shape[2]), np.uint64)
    for level in reversed(range(_DEPTH)):
        left, right = np.split(streams, 2, axis=1)
        columns[:, level], streams = _xor(right, 1), left ^ right
    return columns, streams[:, 0]


def _xor(words: Array, axis: int) -> Array:
    total: Array = np.bitwise_xor.reduce(words, axis)
    return total


def _to_blocks(columns: Array, lowest: Array | int, count: int) -> Blocks:
    columns[0, 0] = lowest
    return transpose_bits(columns.reshape(COMPUTATIONAL_BITS, -1).view(np.uint8), count).view(np.uint64)
