"""Oblivious permutation of wide rows by share translation (Chase, Ghosh and Poburinnaya 2020).

The owner holds the permutation, and splits it into stages of blocks (`crypto/clos.py`). In a block, the
helper has a pad for every pair of an input and an output (`crypto/pad_matrix.py`). The owner has them all,
but for the pairs that it connects. The helper sends each of its rows under the XOR of that input's pads, and
takes the XOR of an output's pads as its new share. The pad that the owner lacks is in both, and so cancels.

The paper grows a GGM tree for each input, and makes the correlation before it is used. Here the trees are
half-trees under the OT stream's Δ, their top levels are COTs, and rows pass as each block is made.
Inputs that are known to be empty are left out.

Reveals: the number of rows, their width, and how many of them the helper has shares of.
Cost: in each of 3 to 7 stages, a row and up to about 100 bytes more are sent, and a row-wide pad is made for
each wire of its block.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array, Blocks, Rows
from mpcnode.compute.party import Party
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.clos import Clos, Stage
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.packing import packed_bytes
from mpcnode.crypto.pad_matrix import Forest, add_pads
from mpcnode.crypto.waksman import layers
from mpcnode.ot.products import held

_BATCH_BYTES = 1 << 24  # of COTs, for one round trip
_PIECE_BYTES = 1 << 20  # of rows, which the helper sends on while it works on the next
_NO_HOLES = np.zeros(0, np.int64)

# What work is taken to be worth in bytes, on a link of a few hundred Mbit/s. These only steer a choice.
_OT_BITS = 2.3
_OT_PRICE = 0.5
_HASH_PRICE = 0.02  # of one block, with VAES
_STAGE_PRICE = 200_000  # for its round trip


class Plan(NamedTuple):
    network: Clos | None  # None where switches are cheaper
    bytes: float
    price: float


@lru_cache(maxsize=256)
def plan_permutation(count: int, shared: int, width: float, aes_slowness: int = 1) -> Plan:
    """The cheapest way to permute `count` rows, of which the helper has shares of the first `shared`."""
    switches, spread = sum(layer.switches for layer in layers(count)), -(-width // 128)
    traffic = switches * (_OT_BITS + width) / 8
    hash_price = _HASH_PRICE * aes_slowness
    plans = [Plan(None, traffic, traffic + switches * (_OT_PRICE + 2 * spread * hash_price))]
    for outer_stages in (1, 2, 3) if spread > 1 else ():
        for size in (16 << power for power in range(7)):
            if size**outer_stages < count:
                plans.append(_priced(Clos(count, shared, (size,) * outer_stages), width, hash_price))
    return min(plans, key=lambda plan: plan.price)


def _priced(network: Clos, width: float, hash_price: float) -> Plan:
    traffic = work = 0.0
    for stage in network.stages:
        forest, inputs = Forest.of(stage.outputs), stage.blocks * stage.inputs
        traffic += inputs * (-(-width // 8) + 16 * forest.depth + forest.cots * _OT_BITS / 8)
        work += inputs * (forest.cots * _OT_PRICE + forest.leaves * (1 - -width // 128) * hash_price)
    return Plan(network, traffic, traffic + work + len(network.stages) * _STAGE_PRICE)


def translate(party: Party, owner: int, order: Array | None, rows: Rows, network: Clos) -> Rows:
    """XOR shares of `rows[order]`. The helper's shares past `network.inputs` must be 0."""
    count, size = rows.shape
    wires = np.zeros((network.wires, size + -size % 16), np.uint8)
    keys = Prg(party.public_key())
    if party.index != owner:
        wires[:count, :size] = rows
        for stage in network.stages:
            _send_stage(party, keys, stage, wires, size)
        return np.ascontiguousarray(wires[:count, :size])
    for stage, destinations in zip(network.stages, network.destinations(held(order)), strict=True):
        _receive_stage(party, keys, stage, wires, size, destinations)
    moved = rows.take(held(order), axis=0)  # its own shares need no help
    moved ^= wires[:count, :size]
    return moved


def _send_stage(party: Party, keys: Prg, stage: Stage, wires: Rows, size: int) -> None:
    forest, sender = Forest.of(stage.outputs), party.ot.sender
    for batch, pieces in _batches(stage, forest, size):
        cots = sender.take(batch.size * forest.cots)
        _add_where(party.channel.receive(packed_bytes(len(cots), 1), np.uint8), sender.delta, cots)
        for piece, at in pieces:
            rows = wires.take(at[:, : stage.inputs], axis=0)
            level_sums = np.zeros((rows.shape[0] * stage.inputs * forest.depth, 2), np.uint64)
            pads = add_pads(forest, keys, _of(cots, batch, piece), level_sums, _as_blocks(rows), _NO_HOLES)
            party.channel.send(level_sums)
            party.channel.send(rows[..., :size])
            wires[at] = _as_rows(pads)[:, : stage.outputs]


def _receive_stage(
    party: Party, keys: Prg, stage: Stage, wires: Rows, size: int, destinations: Array
) -> None:
    forest = Forest.of(stage.outputs)
    for batch, pieces in _batches(stage, forest, size):
        holes = (destinations[batch] // stage.stride % stage.outputs).astype(np.int64)
        choices = forest.choices(holes.reshape(-1)).reshape(-1)
        cots = party.ot.receiver.take(len(choices))
        party.channel.send(np.packbits(cots.view(np.uint8)[:, 0] & 1 ^ choices, bitorder="little"))
        for piece, at in pieces:
            sources = at[:, : stage.inputs]
            rows = wires.take(sources, axis=0)
            level_sums = party.channel.receive((sources.size * forest.depth, 2), np.uint64)
            rows[..., :size] ^= party.channel.receive((*sources.shape, size), np.uint8)
            own = _of(cots, batch, piece)
            pads = _as_rows(add_pads(forest, keys, own, level_sums, _as_blocks(rows), holes[piece].ravel()))
            pads[np.arange(len(at))[:, None], holes[piece]] ^= rows
            wires[at] = pads[:, : stage.outputs]


def _batches(stage: Stage, forest: Forest, size: int) -> Iterator[tuple[Array, list[tuple[slice, Array]]]]:
    """Blocks whose COTs are made together: their input wires, and pieces of them with all their wires."""
    cot_bytes = 16 * stage.inputs * forest.cots
    in_batch, in_piece = max(1, _BATCH_BYTES // cot_bytes), max(1, _PIECE_BYTES // (stage.inputs * size))
    for first in range(0, stage.blocks, in_batch):
        wires = stage.wires(slice(first, min(first + in_batch, stage.blocks)))
        pieces = (slice(start, start + in_piece) for start in range(0, len(wires), in_piece))
        yield wires[:, : stage.inputs], [(piece, wires[piece]) for piece in pieces]


def _of(cots: Blocks, batch: Array, piece: slice) -> Blocks:
    return cots.reshape(len(batch), -1, 2)[piece].reshape(-1, 2)


def _as_blocks(rows: Rows) -> Blocks:
    return rows.view(np.uint64).reshape(*rows.shape[:2], -1, 2)


def _as_rows(blocks: Blocks) -> Rows:
    return blocks.view(np.uint8).reshape(*blocks.shape[:2], -1)


@kernel
def _add_where(packed_flags: Array, delta: Array, blocks: Blocks) -> None:
    low, high = delta[0], delta[1]
    for at in range(len(blocks)):
        flag = np.uint64(packed_flags[at >> 3] >> (at & 7) & 1)
        blocks[at, 0] ^= low * flag
        blocks[at, 1] ^= high * flag
