"""Reading a shared table at shared bucket numbers, and adding up shared values by them.

These are the products X·w and Xᵀ·r with the one-hot matrix X of the buckets. Bucket numbers come as XOR
shares of shape (features, rows), below `size`.
Reveals: the shapes and widths.
"""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.compute.circuits import evaluate
from mpcnode.compute.opening import open_ints
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.crhash import PadHash
from mpcnode.crypto.kernel import kernel
from mpcnode.protocols.multiply import Factor, add_cots, word_for

MASKED = "masked values"  # the key under which `Tally` opens its noise


def slabs(rows: int, entries_a_row: int, most_entries: int) -> list[slice]:
    """Runs of rows to work on at a time, so that memory does not grow with the one-hot matrix."""
    step = max(1, min(most_entries // entries_a_row, 1 << 17))
    return [slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step)]


class Lookup:
    """Reads tables by a tree of multiplexers, which halves the candidates with each bit of a bucket number.

    Cost: two COTs a bit, once. Then each table costs size - 1 values a cell in each direction, and one
    exchange a level.
    """

    def __init__(self, party: Party, buckets: Array, size: int) -> None:
        self._levels = (size - 1).bit_length()
        self._numbers = Factor(party, _numbers(party, buckets.T, size))

    def sums(self, table: Ints, rows: int) -> Ints:
        """For each of the first rows, the sum over the features f of table[f, the row's bucket in f]."""
        candidates = np.tile(table.values.T.astype(word_for(table.bits)), rows)
        for wire in range(self._levels):
            even, odd = candidates[::2], candidates[1::2]
            even[: len(odd)] += self._numbers.mask([(wire, odd - even[: len(odd)], table.bits)])[0]
            candidates = even
        return Ints(table.index, candidates.reshape(rows, len(table)).sum(axis=1), table.bits)


class PointFunctions:
    """Each cell as a point function, from which sums by bucket follow (Doerner and shelat 2017, figure 5).

    The parties hold a seed for each entry of the one-hot matrix. Their seeds are equal where the entry
    is 0, and differ by both Δs where it is 1. So the hashes of a cell's seeds, subtracted, are shares of
    a fresh random mask in the cell's own bucket and of 0 in all others. Opening value - mask turns the
    mask into the value. The mask fills the whole ring, so that difference looks uniform.

    The paper grows the seeds from a tree (Boyle, Gilboa, Ishai 2016), and uses them once. Here they come
    from COTs, and every sum hashes them under new keys. A party that could predict a mask would have
    hashed its own seed plus the peer's Δ, so any number of sums is as safe as that many OTs.

    Cost: two COTs and an AND an entry.
    """

    def __init__(self, party: Party, buckets: Array, size: int) -> None:
        self._party = party
        self._hash = PadHash(Prg(party.public_key()))
        one_hot = evaluate(party, _exactly_one_hot, _numbers(party, buckets, size), size)
        self._one_hot, hot = one_hot, one_hot.to_matrix().T
        seeds, others = np.empty((hot.size, 2), np.uint64), hot[1:].reshape(-1)
        add_cots(party, others, seeds[buckets.size :], seeds[buckets.size :], offsets=others)
        self._seeds = seeds.reshape(size, *buckets.shape, 2)
        # A cell's entries add up to 1, so the first needs no COTs.
        np.bitwise_xor.reduce(self._seeds[1:], axis=0, out=self._seeds[0])
        self._seeds[0] ^= party.ot.sender.delta
        # Party 0's XOR shares less party 1's are 0, but ±1 in the cell's bucket. Their counts give the sign.
        self._is_minus = (hot.sum(axis=0, dtype=np.uint8) + party.index) >> 1 & 1

    def single_sum(self, bits: int, count: int) -> "SingleSum":
        """For `count` values a row. Local."""
        by_cell, by_bucket = self._summed_masks(self._seeds.shape[2], count, word_for(bits))
        is_minus = np.packbits(self._is_minus)
        return SingleSum(self._one_hot, is_minus, [by_cell, by_bucket], bits)

    def _summed_masks(self, rows: int, count: int, word: np.dtype[np.unsignedinteger]) -> tuple[Array, Array]:
        """Fresh masks for the first rows, added up by cell and by bucket. One hash gives an entry `count`."""
        size, features = self._seeds.shape[:2]
        by_cell, by_bucket = np.zeros((features, rows, count), word), np.zeros((size, features, count), word)
        for seeds, out in zip(self._seeds, by_bucket, strict=True):
            masks = self._hash.hash(seeds[:, :rows].reshape(-1, 2), count * word.itemsize)
            _add_masks(masks.view(word).reshape(by_cell.shape), by_cell, out)
        return (np.negative(by_cell), np.negative(by_bucket)) if self._party.index else (by_cell, by_bucket)


@dataclass(frozen=True)
class SingleSum:
    """All that one later sum needs of the point functions: a mask a cell and value, and a bit an entry.

    Cost: two COTs a cell, and two values a cell in each direction.
    """

    one_hot: Bits
    is_minus: Array  # packed
    masks: list[Array]  # by cell and by bucket, until they are used
    bits: int

    def sums(self, party: Party, values: Ints) -> Ints:
        """The sums of each row of `values` by bucket, of shape (count, features, size)."""
        by_cell, by_bucket = self.masks
        self.masks.clear()  # a second use would show the difference of two values
        lacking = values[:, None].narrow(self.bits) - Ints(party.index, by_cell.transpose(2, 0, 1), self.bits)
        corrections = _open_signed(party, lacking, np.unpackbits(self.is_minus, count=by_cell[..., 0].size))
        hot = self.one_hot.to_matrix().T.reshape(len(by_bucket), *by_cell.shape[:2])
        _add_products(np.ascontiguousarray(hot), corrections, by_bucket)
        return Ints(party.index, by_bucket.T, self.bits)


class Tally(PointFunctions):
    """Any number of sums by bucket, through additive shares of the one-hot matrix.

    Cost: as a `SingleSum`, once. Then each sum costs one exchange, of one value a cell in each direction,
    however many buckets there are.
    """

    def __init__(self, party: Party, buckets: Array, size: int, bits: int) -> None:
        super().__init__(party, buckets, size)
        self._bits = bits
        self._ones = self._masks(buckets.shape[1])
        lacking = 1 - self._ring(self._ones.sum(axis=0, dtype=self._ones.dtype))
        corrections = _open_signed(party, lacking, self._is_minus)
        for ones, flags in zip(self._ones, self._one_hot.to_matrix().T, strict=True):
            ones += corrections * flags.reshape(buckets.shape)

    def counts(self) -> Ints:
        """The number of rows in each bucket, of shape (features, size). Local."""
        return self._ring(self._ones.sum(axis=2, dtype=self._ones.dtype).T)

    def sums(self, values: Ints) -> Ints:
        """The sums of `values` by bucket, of shape (features, size). They may cover just the first rows.

        Values of shape (features, rows) give each feature its own.
        """
        return self.several_sums(values[None])[0]

    def several_sums(self, values: Ints) -> Ints:
        """`sums` of each of `values`, in one exchange."""
        word = word_for(self._bits)
        by_cell, by_bucket = self._summed_masks(values.shape[-1], len(values), word)
        by_feature = values if len(values.shape) == 3 else values[:, None]
        lacking = by_feature.narrow(self._bits) - self._ring(by_cell.transpose(2, 0, 1))
        opened = open_ints(self._party, lacking, MASKED).astype(word, order="C")
        _add_products(self._ones, opened, by_bucket)
        return self._ring(by_bucket.T)

    def _masks(self, rows: int) -> Array:
        size, features = self._seeds.shape[:2]
        word = word_for(self._bits)
        masks = np.empty((size, features, rows), word)
        for seeds, out in zip(self._seeds, masks, strict=True):
            out.reshape(-1)[:] = self._hash.hash(seeds[:, :rows].reshape(-1, 2), word.itemsize).view(word)[
                :, 0
            ]
        return np.negative(masks, out=masks) if self._party.index else masks

    def _ring(self, values: Array) -> Ints:
        return Ints(self._party.index, values, self._bits)


def _open_signed(party: Party, lacking: Ints, is_minus: Flags) -> Array:
    """What this party adds to a cell's masks where its share of the one-hot matrix is 1."""
    cells = lacking.reshape(int(np.prod(lacking.shape[:-2])), len(is_minus))
    negated = Factor(party, Bits.from_flags(party, is_minus), signed=False).times(cells * 2)
    signed = (
        open_ints(party, cells - negated, MASKED)
        .astype(word_for(lacking.bits), order="C")
        .reshape(lacking.shape)
    )
    return np.negative(signed) if party.index else signed


@kernel
def _add_masks(masks: Array, by_cell: Array, totals: Array) -> None:
    for feature in range(len(masks)):
        own, cells = masks[feature].reshape(-1), by_cell[feature].reshape(-1)
        for at in range(len(own)):
            cells[at] += own[at]
        for which in range(masks.shape[2]):
            total = np.uint64(0)
            for row in range(masks.shape[1]):
                total += masks[feature, row, which]
            totals[feature, which] = total


@kernel
def _add_products(ones: Array, opened: Array, by_bucket: Array) -> None:
    for feature in range(ones.shape[1]):
        for bucket in range(len(ones)):
            for which in range(len(opened)):
                left, right, total = ones[bucket, feature], opened[which, feature], np.uint64(0)
                for row in range(len(right)):
                    total += np.uint64(left[row]) * right[row]
                by_bucket[bucket, feature, which] += total


def _numbers(party: Party, buckets: Array, size: int) -> Bits:
    cells = buckets.reshape(-1)
    flags = np.stack([cells >> wire & 1 for wire in range((size - 1).bit_length())])
    return Bits.from_flags(party, flags.astype(np.uint8, copy=False).T)


def _exactly_one_hot(number: Bits, size: int) -> Bits:
    """Like `one_hot`, but a number past the end sets a wire too: a cell without one would have no mask."""
    hot = number.constant(1, 1)
    for wire in number:
        upper = hot[: size - hot.width] & wire
        hot = Bits.join([hot ^ upper.resize(hot.width), upper])
    return hot
