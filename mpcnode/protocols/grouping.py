"""Totals by group, where each row's group is a secret number.

`dense_sums` has a total for every possible number, and suits few of them. One party may hold part of each
number in the clear: it then routes each of its groups to whole blocks of rows, which costs next to nothing
however many they are. `sorted_groups` sorts the rows instead, and also finds minima and maxima.

A *term* is what a row adds: two's complement, or a single wire for 0 or 1. No total can overflow.
Reveals: the shapes and widths.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import add, add_many, equal, evaluate, maximum, minimum
from mpcnode.compute.convert import addends, to_ints
from mpcnode.compute.lanes import run_in_turn, run_lanes
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.permutation import starting_with
from mpcnode.protocols.buckets import Tally
from mpcnode.protocols.orders import OT_BITS, Order, permutation_bytes
from mpcnode.protocols.radix import radix_sort, radix_sort_bytes, sorting_order
from mpcnode.protocols.scan import scan

Total = Literal["sum", "min", "max", "same"]  # "same" is for a term that all rows of a group share

_SLAB_ENTRIES = 1 << 21
_LANE_ENTRIES = 1 << 22
_ENTRY_BYTES = 2.2  # of a `Tally`


@dataclass(frozen=True)
class Limbs:
    """Terms of any width, cut into pieces whose sums over all rows fit one ring."""

    widths: tuple[int, ...]
    rows: int

    @property
    def bits(self) -> int:
        return min(64, max(self.widths) + self.rows.bit_length() + 1)

    @property
    def count(self) -> int:
        return sum(-(-width // self._size) for width in self.widths)

    @property
    def bytes_a_row(self) -> float:
        return sum(self.widths) * (OT_BITS + self.bits - min(self._size, max(self.widths)) / 2) / 8

    def split(self, party: Party, terms: list[Bits]) -> Ints:
        """Of shape (limbs, instances)."""
        pieces = [
            to_ints(party, term[low : low + self._size], self.bits, 1 < term.width <= low + self._size)[None]
            for term in terms
            for low in range(0, term.width, self._size)
        ]
        return Ints.concatenate(pieces)

    def totals(self, party: Party, sums: Ints) -> list[Bits]:
        """Each term's signed totals, from its limbs' sums."""
        limbs = iter([addends(party, sums[limb]) for limb in range(len(sums))])
        by_term = tuple(tuple(next(limbs) for _ in range(0, width, self._size)) for width in self.widths)
        widths = tuple(width + self.rows.bit_length() + 1 for width in self.widths)
        return evaluate(party, _recombine, by_term, widths, self._size)

    @property
    def _size(self) -> int:
        return self.bits - self.rows.bit_length() - 1


class OwnGroups(NamedTuple):
    """The part of each row's group that one party knows."""

    holder: int
    size: int  # how many groups there may be
    numbers: Array | None  # the holder's


def dense_sums(party: Party, limbs: Limbs, terms: list[Bits], secret: Bits, own: OwnGroups | None) -> Ints:
    """Of shape (limbs, the holder's groups, 2^wires of `secret`)."""
    size, groups = 1 << secret.width, own.size if own else 1
    length = _block_length(limbs, secret.count, size, groups)
    blocks = -(-secret.count // length) + (groups if own else 0)
    rows = Bits.join([secret, *terms])
    rows = Bits.concatenate(
        [rows, Bits.public(party, np.zeros(blocks * length - rows.count, np.uint8), 1).resize(rows.width)]
    )
    ends = None
    if own:
        order, ends = (None, None) if own.numbers is None else _in_blocks(own.numbers, groups, length, blocks)
        rows = Order.held_by(own.holder, order).apply_to_bits(party, rows)

    step = length * max(1, _SLAB_ENTRIES // (length * max(size, 8)))
    flags = rows.to_rows()
    slabs = [
        Bits.from_rows(party, flags[start : start + step], rows.width) for start in range(0, len(flags), step)
    ]
    spread = run_lanes if len(flags) * size > _LANE_ENTRIES else run_in_turn
    by_block = Ints.concatenate(
        spread(party, partial(_sum_blocks, limbs, secret.width, length), slabs), axis=2
    )
    if not own:
        return by_block.sum(2)[:, None]
    running = by_block.cumsum(2).reshape(-1, blocks)
    picks = None if ends is None else np.tile(starting_with(ends, blocks), (len(running), 1))
    at_ends = Order.held_by(own.holder, picks).apply_to_sums(party, running)[:, :groups]
    return at_ends.map(
        lambda sums: np.diff(sums, prepend=np.uint64(0)).reshape(-1, size, groups).swapaxes(1, 2)
    )


def dense_sums_bytes(limbs: Limbs, rows: int, size: int, groups: int) -> float:
    return _dense_bytes(limbs, rows, size, groups, _block_length(limbs, rows, size, groups))


class Groups(NamedTuple):
    """A row for each group, then padding."""

    is_group: Bits
    keys: Bits
    totals: list[Bits]


def sorted_groups(
    party: Party, keys: Bits, unsorted: int, terms: list[Bits], kinds: list[Total], most: int
) -> Groups:
    """The rows are already in the order of all but the lowest `unsorted` wires of their keys.

    There are at most `most` groups. They come in order, so shuffle them before any is shown.
    """
    rows = radix_sort(party, Bits.join([keys, *terms]), unsorted)
    keys, *terms = rows.parted([keys.width, *(term.width for term in terms)])
    is_first = Bits.public(party, (np.arange(keys.count) == 0).view(np.uint8), 1)
    starts = evaluate(party, _differs, is_first, keys, keys.take(np.arange(keys.count) - 1))
    ends = starts.take((np.arange(keys.count) + 1) % keys.count)
    to_front = sorting_order(party, ~ends)

    summed = [term for term, kind in zip(terms, kinds, strict=True) if kind == "sum"]
    limbs = Limbs(tuple(term.width for term in summed), keys.count)
    running = limbs.split(party, summed).cumsum(1)
    at_ends = Ints.concatenate(
        [to_front.apply_to_sums(party, running[limb])[None, :most] for limb in range(limbs.count)]
    )
    sums = iter(limbs.totals(party, at_ends.map(lambda shares: np.diff(shares, prepend=np.uint64(0)))))
    others = [
        term if kind == "same" else scan(party, starts, term, _lower if kind == "min" else _higher)
        for term, kind in zip(terms, kinds, strict=True)
        if kind != "sum"
    ]
    carried = [ends, keys, *others]
    front = to_front.apply_to_bits(party, Bits.join(carried)).take(slice(most))
    is_group, keys, *others = front.parted([each.width for each in carried])
    return Groups(is_group, keys, [next(sums) if kind == "sum" else others.pop(0) for kind in kinds])


def sorted_groups_bytes(limbs: Limbs, rows: int, width: int, unsorted: int) -> float:
    """`width` is that of a row's key and terms together."""
    compaction = radix_sort_bytes(rows, limbs.count * limbs.bits + width - sum(limbs.widths), 1)
    return (
        radix_sort_bytes(rows, width, unsorted)
        + compaction
        + rows * (limbs.bytes_a_row + 2 * (width - sum(limbs.widths)))
    )


def _sum_blocks(limbs: Limbs, secret_width: int, length: int, party: Party, rows: Bits) -> Ints:
    """Of shape (limbs, secret numbers, blocks)."""
    secret, *terms = rows.parted([secret_width, *limbs.widths])
    values = limbs.split(party, terms).reshape(limbs.count, -1, length)
    if not secret_width:
        return values.sum(2)[:, None]
    tally = Tally(
        party, secret.to_values().astype(np.uint32).reshape(-1, length), 1 << secret_width, limbs.bits
    )
    return Ints.concatenate([tally.sums(values[limb]).map(np.transpose)[None] for limb in range(limbs.count)])


def _in_blocks(numbers: Array, groups: int, length: int, blocks: int) -> tuple[Array, Array]:
    """An order in which spare rows fill up each group's blocks, and the last block of each group."""
    sizes = np.bincount(numbers, minlength=groups)
    ends = np.cumsum(sizes // length + 1)
    shifts = (ends - sizes // length - 1) * length - (np.cumsum(sizes) - sizes)
    order = np.empty(blocks * length, np.int64)
    places = starting_with(np.arange(len(numbers)) + np.repeat(shifts, sizes), len(order))
    order[places] = np.concatenate((np.argsort(numbers, kind="stable"), np.arange(len(numbers), len(order))))
    return order, ends - 1


def _block_length(limbs: Limbs, rows: int, size: int, groups: int) -> int:
    longest = max(1, min(rows, _SLAB_ENTRIES // size))
    lengths = (1 << power for power in range(longest.bit_length()))
    return min(lengths, key=partial(_dense_bytes, limbs, rows, size, groups))


def _dense_bytes(limbs: Limbs, rows: int, size: int, groups: int, length: int) -> float:
    blocks = math.ceil(rows / length) + (groups if groups > 1 else 0)
    tally = size * _ENTRY_BYTES + (limbs.count + 2) * limbs.bits / 4 if size > 1 else 0
    total = blocks * length * (limbs.bytes_a_row + tally) + blocks * size
    if groups > 1:
        total += permutation_bytes(blocks * length, sum(limbs.widths) + math.log2(size))
        total += limbs.count * size * permutation_bytes(blocks, limbs.bits)
    return total


def _recombine(
    by_term: tuple[tuple[tuple[Bits, Bits], ...], ...], widths: tuple[int, ...], size: int
) -> list[Bits]:
    return [
        add_many(
            [add(*limb).resize(width, signed=True) << place * size for place, limb in enumerate(limbs)], width
        )
        for limbs, width in zip(by_term, widths, strict=True)
    ]


def _differs(is_first: Bits, keys: Bits, before: Bits) -> Bits:
    return is_first | ~equal(keys, before) if keys.width else is_first


def _lower(a: Bits, b: Bits) -> Bits:
    return minimum(a, b, signed=True)


def _higher(a: Bits, b: Bits) -> Bits:
    return maximum(a, b, signed=True)
