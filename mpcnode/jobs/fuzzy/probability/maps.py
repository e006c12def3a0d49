"""Each cell as a short bit map of its letter groups, and a pair's level of agreement on a field. All local.

A distance is the summed weight of the bits in which two maps differ. The weights are those of the receiver's
cell, scaled so that unrelated cells are about `UNRELATED` apart however long they are.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mpcnode.arrays import Array, Rows
from mpcnode.crypto.kernel import kernel
from mpcnode.jobs.fuzzy.normalise import code_points

LEVEL_NAMES = ("equal", "close", "similar", "partial", "slight", "different", "missing")
EQUAL, CLOSE, SIMILAR, PARTIAL, SLIGHT, DIFFERENT, MISSING = range(len(LEVEL_NAMES))
LEVELS = MISSING  # those that say something
UNRELATED = 128
LEVEL_STARTS = (4, 32, 48, 64, 80)  # of each level after the first; `compare` has a circuit for just these

_SLOT_BITS = 18  # the top four decide from which length a triple is used
_TRIPLES_FROM = 20
_TILT = 0.3  # a lost group counts for more than an added one, since a short cell may be a part of a long one
_LONG = 24  # in a cell of more groups, the rare ones count for more


@dataclass(frozen=True)
class Maps:
    bits: Rows  # (rows, fields, bytes)
    weights: Array  # (rows, fields, bits) uint8
    is_filled: Array  # (rows, fields)

    def levels(self, rows: Array, others: "Maps", other_rows: Array) -> Array:
        """How these rows agree with the others' rows, pair by pair."""
        distances = np.zeros((len(rows), self.bits.shape[1]), np.int64)
        _distances(self.bits, self.weights, rows, others.bits, other_rows, distances)
        levels = np.searchsorted(LEVEL_STARTS, distances, "right")
        return np.where(self.is_filled[rows] & others.is_filled[other_rows], levels, MISSING)


def distance_bits(width: int) -> int:
    return (7 * width).bit_length()


def map_fields(fields: pl.DataFrame, width: int) -> Maps:
    farthest = 2 ** distance_bits(width) - 1
    bits = np.zeros((*fields.shape, width // 8), np.uint8)
    weights = np.zeros((*fields.shape, width), np.uint8)
    for place, words in enumerate(fields):
        column = words.str.replace_all(" ", "", literal=True)
        text, lengths = code_points(column.to_frame()), column.str.len_chars().to_numpy().astype(np.int64)
        starts = np.zeros(len(column) + 1, np.int64)
        slots = np.empty(2 * len(text), np.uint32)
        counts = np.zeros(1 << _SLOT_BITS, np.int64)
        _list_groups(text, lengths, starts, slots, counts, np.full(len(counts), -1))
        rarity = np.log((np.count_nonzero(lengths) + 3) / np.maximum(counts, 2))
        _set_bits(starts, slots, rarity, np.zeros(width), farthest, bits[:, place], weights[:, place])
    return Maps(bits, weights, fields.select(pl.all() != "").to_numpy(order="c"))


@kernel
def _list_groups(
    text: Array, lengths: Array, starts: Array, slots: Array, counts: Array, seen_in: Array
) -> None:
    """Pairs of characters; and the longer a cell is, the more of its triples."""
    cell = used = 0
    before = previous = end = np.int64(ord("\n"))
    for point in text:
        current = np.int64(point)
        # Two letters are one pair in either order, so that swapping them costs no more than a wrong one.
        is_swapped = current < previous and current > ord("9")
        pair = current << 21 | previous if is_swapped else previous << 21 | current
        for is_triple in range(2 if lengths[cell] else 0):
            group = before << 42 | previous << 21 | current if is_triple else pair
            mixed = np.uint64(group) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
            slot = mixed >> np.uint64(64 - _SLOT_BITS)
            is_wanted = not is_triple or lengths[cell] > _TRIPLES_FROM + np.int64(
                slot >> np.uint64(_SLOT_BITS - 4)
            )
            if is_wanted and seen_in[slot] != cell:
                seen_in[slot] = cell
                counts[slot] += 1
                slots[used] = slot
                used += 1
        before, previous = previous, current
        if current == end:
            cell += 1
            starts[cell] = used
            before = end


@kernel
def _set_bits(
    starts: Array, slots: Array, rarity: Array, worth: Array, farthest: int, bits: Rows, weights: Array
) -> None:
    """A map is at most half full: a cell with more groups keeps the rarest."""
    width = len(worth)
    room = width // 2
    for cell in range(len(bits)):
        groups = slots[starts[cell] : starts[cell + 1]]
        is_long = len(groups) > _LONG
        if len(groups) > room:
            groups = groups[np.argsort(-rarity[groups] + groups * 1e-9)[:room]]
        worth[:] = 0
        for slot in groups:
            bit = slot % width
            worth[bit] = max(worth[bit], rarity[slot] ** 2 if is_long else 1.0)
            bits[cell, bit >> 3] |= 1 << (bit & 7)
        ones = int(np.count_nonzero(worth))
        # An unrelated cell of this size covers some of these bits by chance.
        half = UNRELATED / 2 / (1 - ones / width) * ones / (ones + 1)
        tilt = 0 if is_long else _TILT
        scale = (1 + tilt) * half / max(worth.sum(), 1e-9)
        extra = min((1 - tilt) * half / max(ones, 1), (farthest - (1 + tilt) * half - 1) // room)
        lost = gained = 0.5  # rounding running sums keeps the totals
        for bit in range(width):
            if worth[bit]:
                lost = lost % 1 + worth[bit] * scale
            else:
                gained = gained % 1 + extra
            weights[cell, bit] = int(lost if worth[bit] else gained)


@kernel
def _distances(
    bits: Rows, weights: Array, rows: Array, other_bits: Rows, other_rows: Array, distances: Array
) -> None:
    for pair in range(len(rows)):
        for field in range(bits.shape[1]):
            own, other = bits[rows[pair], field], other_bits[other_rows[pair], field]
            weight, total = weights[rows[pair], field], 0
            for byte in range(len(own)):
                differs = own[byte] ^ other[byte]
                for bit in range(8):
                    total += weight[8 * byte + bit] * (differs >> bit & 1)
            distances[pair, field] = total
