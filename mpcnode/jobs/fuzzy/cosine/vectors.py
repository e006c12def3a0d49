"""Records as weighted bigram vectors, and the sketches that stand for them. All of it is local.

A sketch holds the signs of random projections (Charikar 2002). Its owner's side of a comparison also
uses their sizes (after Li 2019, sign-full projections), which is worth 1.6 times as many signs or more.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from mpcnode.arrays import Array, Rows
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.kernel import kernel
from mpcnode.jobs.fuzzy.normalise import code_points

SKETCH_BITS = 256
FARTHEST = 1000  # what a sketch's sizes add up to; unrelated records are half as far apart
DISTANCE_BITS = FARTHEST.bit_length()
_SLOT_BITS = 14
_SLOTS = 1 << _SLOT_BITS
_DOUBT = 0.15
_END = "\n"


@dataclass(frozen=True)
class Vectors:
    """A sparse vector for each cell, a row's cells one after another."""

    fields: int
    starts: Array
    slots: Array
    values: Array

    @property
    def rows(self) -> int:
        return (len(self.starts) - 1) // self.fields


@dataclass(frozen=True)
class Sketches:
    signs: Rows
    sizes: Array  # (rows, SKETCH_BITS) uint8

    def projections(self) -> Array:
        """Signs and sizes together, as int8."""
        signs = np.unpackbits(self.signs, axis=1, bitorder="little").view(np.int8)
        return np.asarray((2 * signs - 1) * self.sizes.view(np.int8))

    def take(self, rows: Array | slice) -> "Sketches":
        return Sketches(self.signs[rows], self.sizes[rows])


def score_of(distances: Array) -> Array:
    """The estimated cosine."""
    return np.asarray((FARTHEST - 2 * distances) / FARTHEST)


def distance_of(threshold: float) -> int:
    """The greatest distance whose score reaches the threshold."""
    return int((1 - threshold) * FARTHEST / 2 + 1e-9)


def bigram_vectors(records: pl.DataFrame) -> Vectors:
    """Cells of length 1, in which a bigram's share follows its rarity in this table's column."""
    text = code_points(records)
    starts = np.zeros(records.height * records.width + 1, np.int64)
    slots = np.empty(len(text), np.uint16)
    counts = np.zeros((records.width, _SLOTS), np.float32)
    _list_bigrams(text, starts, slots, counts, np.full(_SLOTS, -1, np.int64))
    filled = np.diff(starts).reshape(records.shape).astype(bool).sum(axis=0)
    rarity = np.log1p(filled[:, None] / np.maximum(counts, 1)).astype(np.float32)
    values = np.empty(starts[-1], np.float32)
    _scale_cells(starts, slots, rarity, values)
    return Vectors(records.width, starts, slots[: starts[-1]], values)


def dense_vectors(components: Array) -> Vectors:
    """Records given as a few components each."""
    rows, slots = np.nonzero(components)
    starts = np.searchsorted(rows, np.arange(len(components) + 1))
    return Vectors(1, starts, slots.astype(np.uint16), components[rows, slots].astype(np.float32))


def sketch(vectors: Vectors, weights: Array) -> Sketches:
    """Sketch the records in which each field's share of the cosine follows its weight.

    A record that is mostly empty gets a component of its own, so that it needs closer agreement on the rest.
    """
    signs = np.zeros((vectors.rows, SKETCH_BITS // 8), np.uint8)
    sizes = np.zeros((vectors.rows, SKETCH_BITS), np.uint8)
    scales = np.sqrt(weights).astype(np.float32)
    sums = np.empty(SKETCH_BITS, np.float32)
    _project(vectors.starts, vectors.slots, vectors.values, scales, _directions(), sums, signs, sizes)
    return Sketches(signs, sizes)


def min_hashes(vectors: Vectors, weights: Array, count: int) -> Array:
    """`count` draws from each record's slots, which similar records tend to share (Moulton, Jiang 2018)."""
    uniform = (Prg(b"mpcnode min-hash").array((count, _SLOTS), np.uint32).T + 0.5) / 2**32
    # A positive float's bits sort as it does, and its last bits make room for the slot.
    clocks = np.ascontiguousarray(-np.log(uniform), np.float32)
    draws = np.full((vectors.rows, count), np.iinfo(np.int32).max, np.int32)
    _draw(vectors.starts, vectors.slots, vectors.values, weights.astype(np.float32), clocks, draws)
    return draws & _SLOTS - 1


@cache
def _directions() -> Array:
    """Near-normal entries from a fixed public seed, so that results repeat."""
    dice = Prg(b"mpcnode sketches").array((_SLOTS, SKETCH_BITS), np.uint32)
    return np.bitwise_count(dice).astype(np.int8) - np.int8(16)


@kernel
def _list_bigrams(text: Array, starts: Array, slots: Array, counts: Array, seen_in: Array) -> None:
    cell = used = field = 0
    previous = space = np.int64(ord(" "))
    for point in text:
        is_end = point == ord(_END)
        current = space if is_end else np.int64(point)
        if previous != space or current != space:
            mixed = np.uint64(previous << 42 | current << 21 | field) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
            slot = mixed >> np.uint64(64 - _SLOT_BITS)
            if seen_in[slot] != cell:
                seen_in[slot] = cell
                counts[field, slot] += 1
                slots[used] = slot
                used += 1
        previous = current
        if is_end:
            cell += 1
            field = cell % len(counts)
            starts[cell] = used


@kernel
def _scale_cells(starts: Array, slots: Array, rarity: Array, values: Array) -> None:
    for cell in range(len(starts) - 1):
        field = cell % len(rarity)
        total = 0.0
        for at in range(starts[cell], starts[cell + 1]):
            total += rarity[field, slots[at]]
        for at in range(starts[cell], starts[cell + 1]):
            values[at] = (rarity[field, slots[at]] / total) ** 0.5


@kernel
def _project(
    starts: Array,
    slots: Array,
    values: Array,
    scales: Array,
    directions: Array,
    sums: Array,
    signs: Rows,
    sizes: Array,
) -> None:
    for row in range(len(signs)):
        for bit in range(SKETCH_BITS):
            sums[bit] = 0
        surplus, fingerprint = 0.0, 0  # the weight of the empty fields over that of the filled
        for field in range(len(scales)):
            cell = row * len(scales) + field
            surplus += scales[field] ** 2 * (1 if starts[cell] == starts[cell + 1] else -1)
            for at in range(starts[cell], starts[cell + 1]):
                value, slot = values[at] * scales[field], slots[at]
                fingerprint = (31 * fingerprint + slot) % _SLOTS
                for bit in range(SKETCH_BITS):
                    sums[bit] += value * np.float32(directions[slot, bit])
        doubt, total = (_DOUBT * max(surplus, 0)) ** 0.5, 1e-30
        for bit in range(SKETCH_BITS):
            sums[bit] += doubt * directions[fingerprint, bit]
            total += abs(sums[bit])
        # Rounding the running sum keeps the sizes' total exact.
        scale, running, given = FARTHEST / total, 0.5, 0
        for bit in range(SKETCH_BITS):
            running += abs(sums[bit]) * scale
            sizes[row, bit] = int(running) - given
            given = int(running)
            signs[row, bit >> 3] |= (sums[bit] > 0) << (bit & 7)


@kernel
def _draw(starts: Array, slots: Array, values: Array, weights: Array, clocks: Array, draws: Array) -> None:
    for cell in range(len(starts) - 1):
        row, weight = cell // len(weights), weights[cell % len(weights)]
        for at in range(starts[cell], starts[cell + 1] if weight else 0):
            slot, slowness = np.int32(slots[at]), np.float32(1) / (weight * values[at] * values[at])
            for draw in range(draws.shape[1]):
                time = np.float32(clocks[slot, draw] * slowness).view(np.int32)
                draws[row, draw] = min(draws[row, draw], np.int32(time & -_SLOTS | slot))
