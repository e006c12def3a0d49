"""The one place where labels are read: counts by bucket, which get their noise before anything sees them.

One row's label moves one count of positives in each of F features by 1, so the sensitivity is √F. The
buckets' sizes do not depend on labels. They get as much noise, to blur whether a row matched.

`sum_by_bucket` adds up other values by the same slabs of rows, and reads no label.

Reveals: the shape. Cost: a `Tally` with one sum, and two samples a bucket.
"""

import math
import operator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import starmap

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.compute.circuits import add, evaluate, less_than, one_hot
from mpcnode.compute.convert import addends, lengthen, widen
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.noise.release import Noise
from mpcnode.protocols.buckets import PointFunctions, SingleSum, Tally, slabs

_SLAB_ENTRIES = 6_000_000
_SLAB_ROWS = 2**14 - 1  # the fewer, the narrower the ring in which a slab is counted
_MANY_BUCKETS = 100
_SIGMAS_OF_A_BUCKET = 3  # noise takes one empty bucket in 700 past this

Addends = tuple[Bits, Bits]  # from `convert.addends`
Widths = tuple[int, ...]  # of the unsigned values that each row adds to its buckets
PreparedSums = dict[int, SingleSum]  # by the first row of each slab


@dataclass(frozen=True)
class SharedRows:
    """This party's XOR shares. A row that is not a member is all zero."""

    member: Flags
    label: Flags
    buckets: Array  # (features, rows)
    size: int  # the buckets of a feature

    def __len__(self) -> int:
        return len(self.member)

    def __getitem__(self, rows: slice | Array) -> "SharedRows":
        return replace(self, member=self.member[rows], label=self.label[rows], buckets=self.buckets[:, rows])

    def only(self, features: Array) -> "SharedRows":
        return replace(self, buckets=self.buckets[features])

    @property
    def entries(self) -> int:
        """The buckets of all features."""
        return len(self.buckets) * self.size


@dataclass(frozen=True)
class Counts:
    """For each feature's buckets in turn. They are signed, in a ring that holds any feature's sums."""

    positives: Ints  # the members with label 1
    sizes: Ints  # all members
    sigma: float  # of each draw of noise; 0 if they are exact

    def __getitem__(self, buckets: slice | Array) -> "Counts":
        return Counts(self.positives[buckets], self.sizes[buckets], self.sigma)

    @property
    def negatives(self) -> Ints:
        return self.sizes - self.positives

    def fewest_rows(self, min_bucket: int = 0) -> int:
        """The size from which a bucket counts. A smaller one could be an empty one with its noise."""
        return max(1, min_bucket, math.ceil(_SIGMAS_OF_A_BUCKET * self.sigma))

    def is_large(self, party: Party, min_bucket: int = 0) -> Bits:
        return evaluate(party, is_at_least, addends(party, self.sizes), self.fewest_rows(min_bucket))


def count_labels(party: Party, rows: SharedRows, noise: Noise, figure: str, part: float = 1) -> Counts:
    """`part` is how much of the run's privacy budget one row's label may spend here."""
    sensitivity = math.sqrt(len(rows.buckets) / part)
    exact, _ = _count(party, rows, noise.largest(sensitivity))
    noisy = noise.add(party, figure, exact.reshape(2, -1), sensitivity)
    return Counts(noisy[0], noisy[1], noise.sigma(sensitivity))


def count_and_prepare(
    party: Party, rows: SharedRows, noise: Noise, figure: str, widths: Widths
) -> tuple[Counts, PreparedSums]:
    """Like `count_labels`, followed by the counts over all members, which cost as much privacy as a feature.

    Given `widths`, it also prepares one `sum_by_bucket` of those. No label enters that.
    """
    sensitivity = math.sqrt(len(rows.buckets) + 1)
    exact, prepared = _count(party, rows, noise.largest(sensitivity), widths)
    values = Ints.concatenate([exact.reshape(2, -1), exact[:, :1].sum(axis=2)], axis=1)
    noisy = noise.add(party, figure, values, sensitivity)
    return Counts(noisy[0], noisy[1], noise.sigma(sensitivity)), prepared


def sum_by_bucket(
    party: Party, rows: SharedRows, values: Ints, widths: Widths, bits: int, prepared: PreparedSums
) -> Ints:
    """Of each row of `values`, with shape (rows of values, features, size). It uses up what is `prepared`."""

    def of_slab(part: slice) -> Ints:
        single = prepared.pop(part.start, None)
        single = single or PointFunctions(party, rows.buckets[:, part], rows.size).single_sum(
            _ring(part, max(widths)), len(widths)
        )
        return lengthen(party, single.sums(party, values[:, part]), bits)

    return reduce(operator.add, map(of_slab, _slabs(rows)))


def count_classes(party: Party, rows: SharedRows, noise: Noise, figure: str) -> Counts:
    """Like `count_labels`, but the noise hides whole rows, buckets included.

    It goes on each class's count. A row is in one count of each feature, so any change to it moves two by 1.
    """
    sensitivity = math.sqrt(2 * len(rows.buckets))
    exact = _count(party, rows, noise.largest(sensitivity))[0].reshape(2, -1)
    classes = Ints.concatenate([exact[:1], exact[1:] - exact[:1]])
    noisy = noise.add(party, figure, classes, sensitivity)
    return Counts(noisy[0], noisy[0] + noisy[1], noise.sigma(sensitivity))


def count_labels_bytes(rows: int, features: int, size: int, noise: Noise | None = None) -> float:
    a_cell = size / 4 + 55 if size > _MANY_BUCKETS else 0.85 * size + 13
    return features * (rows * a_cell + size * (3000 if noise and noise.multiplier else 0))


def is_at_least(count: Addends, fewest: int) -> Bits:
    return ~less_than(add(*count), fewest, signed=True)


def _slabs(rows: SharedRows) -> list[slice]:
    return slabs(len(rows), rows.entries, min(_SLAB_ENTRIES, _SLAB_ROWS * rows.entries))


def _ring(part: slice, width: int = 0) -> int:
    """For the sum of a slab's values of `width` bits, or for its count, with room to `lengthen` it."""
    return int(part.stop - part.start).bit_length() + width + 1


def _count(
    party: Party, rows: SharedRows, largest_noise: int, widths: Widths = ()
) -> tuple[Ints, PreparedSums]:
    """The positives and the members, of shape (2, features, size)."""
    bits = (max(1, len(rows)) + 2 * rows.size * largest_noise).bit_length() + 1
    parts = [(part, rows[part]) for part in _slabs(rows)]
    lanes = min(party.settings.lanes, len(parts))
    tasks = [parts[lane::lanes] for lane in range(lanes)]
    counts, prepared = zip(*run_lanes(party, partial(_count_slabs, bits, widths), tasks), strict=True)
    return reduce(operator.add, counts), reduce(operator.or_, prepared)


def _count_slabs(
    bits: int, widths: Widths, party: Party, parts: list[tuple[slice, SharedRows]]
) -> tuple[Ints, PreparedSums]:
    prepared = {}

    def of_slab(part: slice, rows: SharedRows) -> Ints:
        if rows.size > _MANY_BUCKETS and not widths:
            return lengthen(party, _count_by_fours(party, rows, _ring(part)), bits)
        flags = widen(party, np.stack([rows.member, rows.label]), _ring(part))
        tally = Tally(party, rows.buckets, rows.size, flags.bits)
        if widths:
            prepared[part.start] = tally.single_sum(_ring(part, max(widths)), len(widths))
        padding = (1 - flags[0]).sum() * np.equal(np.arange(rows.size), 0)  # it all lies in bucket 0
        counts = Ints.concatenate([tally.sums(flags[1])[None], (tally.counts() - padding)[None]])
        return lengthen(party, counts, bits)

    return reduce(operator.add, starmap(of_slab, parts)), prepared


def _count_by_fours(party: Party, rows: SharedRows, ring: int) -> Ints:
    """A `Tally` finds each cell's run of four buckets, and adds up a flag for each place in the run."""
    features, runs = len(rows.buckets), -(-rows.size // 4)
    place = Bits.from_values(party, rows.buckets.reshape(-1), 2)
    classes = Bits.from_flags(party, np.column_stack([rows.label, rows.member])).tile(features)
    flags = evaluate(party, _by_place, place, classes).to_matrix().T.reshape(8, *rows.buckets.shape)
    sums = Tally(party, rows.buckets >> 2, runs, ring).several_sums(widen(party, flags, ring))
    by_run = sums.reshape(2, 4, features, runs).map(partial(np.moveaxis, source=1, destination=3))
    return by_run.reshape(2, features, 4 * runs)[:, :, : rows.size]


def _by_place(place: Bits, classes: Bits) -> Bits:
    return Bits.join([flag & one_hot(place) for flag in classes])
