"""The fit's work row by row: many passes over a window of the first rows, and a survey of all rows.

Members come first, in an order that has nothing to do with their data. So the window holds all members or a
random sample of them, and nobody learns which. Its sums are scaled up by the secret ratio of all members to
its own. A survey measures how far such sums lie from those of all rows, at weights near the present ones.
Taking that gap off leaves only the sampling error of the change since (Johnson and Zhang 2013).

A rare bucket may have too few rows in a sample to hold its weight back. A `Pull` makes up for them.

Vectors hold each feature's buckets and then the intercept. No label is read.
Reveals: the shape.
Cost, a row: a look-up, a sigmoid and a sum by bucket; in a pass, also three products.
"""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import add, any_of, evaluate
from mpcnode.compute.convert import addends, lengthen, mask_ints, to_ints, widen
from mpcnode.compute.fixed import CHANCE_FRACTION, divide, round_off, saturate, sigmoid, sigmoid_slope
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.scorecard.places import (
    DIRECTION_FRACTION,
    DIRECTION_WIDTH,
    RATIO_FRACTION,
    SCALE_FRACTION,
    SLOPE_FRACTION,
    WEIGHT_FRACTION,
    WORD,
)
from mpcnode.jobs.credit.scorecard.pull import Pull, largest_pulls
from mpcnode.noise.gaussian import largest_sample
from mpcnode.protocols.buckets import Lookup, Tally, slabs
from mpcnode.protocols.multiply import Factor
from mpcnode.protocols.radix import radix_sort
from mpcnode.shared.label_counts import Addends, PreparedSums, SharedRows, sum_by_bucket

SLAB_ENTRIES = 24_000_000  # about 24 bytes each; at most two slabs are held at a time
_SCORING_ENTRIES = 3_000_000  # few, so that each slab finds the memory of the last
FEWEST_ROWS = 12_288
_ROWS_A_WEIGHT, _MOST_ROWS_FOR_WEIGHTS = 32, 1 << 18
_LARGEST_SCALE = 8  # of a window that is full of members

_SURVEY_FRACTION, _SURVEY_WIDTH = 4, 7  # of its weights
_SURVEY_STEP_PLACES = 3
_LARGEST_BASE = 32
SURVEY_SUMS = (
    CHANCE_FRACTION,
    CHANCE_FRACTION,
)  # the widths of a row's chance, and of its thin buckets' number


def window_length(rows: int, entries: int, may_sample: bool) -> int:
    """All rows, unless a sample saves half of them."""
    for_weights = min(_ROWS_A_WEIGHT * entries, _MOST_ROWS_FOR_WEIGHTS)
    length = max(FEWEST_ROWS, for_weights, rows // _LARGEST_SCALE)
    return length if may_sample and 2 * length < rows else rows


def members_first(party: Party, rows: SharedRows) -> SharedRows:
    """They keep their order."""
    width = (rows.size - 1).bit_length()
    columns = [Bits.from_values(party, column, width) for column in rows.buckets]
    flags = Bits.from_flags(party, np.column_stack([rows.member, rows.label]))
    moved = radix_sort(party, Bits.join([flags, *columns]) ^ 1, 1) ^ 1
    member, label, *columns = moved.parted([1, 1, *[width] * len(columns)])
    buckets = np.stack([column.to_values().astype(rows.buckets.dtype) for column in columns])
    return SharedRows(member.to_flags(), label.to_flags(), buckets, rows.size)


@dataclass(frozen=True)
class Rings:
    """Widths that follow from the largest values that any input could lead to."""

    move: int  # of a row's score, along a direction
    weight: int
    score: int
    survey: int  # of a row's score there
    gradient: int
    curvature: int

    @staticmethod
    def of(rows: SharedRows, passes: int, sigma: float, pull: int) -> "Rings":
        """`pull` is the penalty's on one weight, if no weight is above 1 in size."""
        terms, entry = len(rows.buckets) + 1, 2 ** (DIRECTION_WIDTH - 1)
        base, change = _LARGEST_BASE << WEIGHT_FRACTION, passes * entry * (2 << RATIO_FRACTION)
        survey = (terms << (_SURVEY_WIDTH - 1)) + (_LARGEST_BASE << _SURVEY_FRACTION)
        on_bucket, on_intercept = largest_pulls(len(rows.buckets), rows.entries) if sigma else (0, 0)
        sums = 2 * len(rows) + 4 * largest_sample(sigma)
        sums += (pull + max(on_bucket, on_intercept)) * (1 + (change >> WEIGHT_FRACTION))
        held = (rows.entries + 1) * (pull + on_bucket) + on_intercept
        curvature = (len(rows) * terms**2 // 4 + held) * entry**2 << SLOPE_FRACTION
        scaled = sums << CHANCE_FRACTION + SCALE_FRACTION, curvature << SCALE_FRACTION
        largest = terms * entry, base + change, base + terms * change, survey, *scaled
        return Rings(*(value.bit_length() + 1 for value in largest))


def score_rows(party: Party, buckets: Array, weights: Ints) -> Ints:
    """For shared buckets of shape (features, rows). `weights` ends with the intercept."""
    table = weights[:-1].reshape(len(buckets), -1)
    sums = [
        Lookup(party, buckets[:, part], table.shape[1]).sums(table, part.stop - part.start)
        for part in slabs(buckets.shape[1], len(weights) - 1, _SCORING_ENTRIES)
    ]
    return Ints.concatenate(sums) + weights[-1:]


class Window:
    """Keeps each of its rows' score. Its sums stand for all rows, and have SCALE_FRACTION more places.

    The weights start at 0, and the last is the intercept's distance from `base`.
    """

    def __init__(self, party: Party, rows: SharedRows, length: int, rings: Rings, base: Bits) -> None:
        self._party, self._all_rows, self._rows, self._rings = party, rows, rows[:length], rings
        self._base, self._member = base, Bits.from_flags(party, rows.member[:length])
        self._slabs = slabs(length, rows.entries, SLAB_ENTRIES)
        self._slab_ring = (self._slabs[0].stop * (2**CHANCE_FRACTION - 1)).bit_length() + 1
        self._scores = to_ints(party, base, rings.score, signed=True) * np.ones(length, np.uint64)
        self._gaps = Ints.public(party, np.zeros(rows.entries + 1, np.uint64), rings.gradient)  # of chances

        self.is_shorter = length < len(rows)
        member = widen(party, rows.member, len(rows).bit_length() + 1)
        outside, inside = (addends(party, part.sum()) for part in (member[length:], member[:length]))
        self._excess_bits, self._is_sample = evaluate(party, _excess, outside, inside)
        self._excess = Factor(party, self._excess_bits, signed=False)

        # The first slab's COTs are kept. The others' are drawn again each time.
        first = rows.buckets[:, self._slabs[0]]
        self._first_tally = Tally(party, first, rows.size, self._slab_ring)
        self._first_lookup = Lookup(party, first, rows.size)

    def match_sizes(self, sizes: Ints, is_large: Bits, targets: Ints) -> None:
        """Begin the first stage. All chances are equal then, so the noisy sizes serve as a survey."""
        party, sizes = self._party, sizes.narrow(self._rings.gradient)
        sampled = self._scaled(self._by_bucket(widen(party, self._rows.member, self._slab_ring)[None])[0])
        chance = Factor(party, evaluate(party, sigmoid, self._base, WEIGHT_FRACTION), signed=False)
        both = Ints.concatenate([sizes[None], sampled[None]])
        chances = chance.times(both.reshape(-1, 1)).reshape(2, -1)
        of_all, of_window = chances[0] * 2**SCALE_FRACTION, chances[1]
        self._gaps = mask_ints(party, self._is_sample.to_flags(), (of_all - of_window)[None])[0]
        self._pull = Pull(party, len(self._rows.buckets), is_large, self._excess_bits, sizes, sampled)
        self._pull.begin(of_all, targets)

    def survey(self, weights: Ints, targets: Ints, prepared: PreparedSums) -> None:
        """Begin the next stage. Coarse weights will do, since the window and all rows are given the same."""
        party, rings, rows = self._party, self._rings, self._all_rows
        rounded = evaluate(party, _rounded, addends(party, weights.narrow(rings.weight)))
        coarse = to_ints(party, rounded, WORD, signed=True)
        base = to_ints(party, self._base[WEIGHT_FRACTION - _SURVEY_FRACTION :], WORD, signed=True)

        # One look-up serves twice: below a row's score, it counts the row's thin buckets.
        low = len(rows.buckets).bit_length()
        is_thin = widen(party, self._pull.is_thin.to_flags(), rings.survey + low)
        table = coarse.narrow(is_thin.bits) * 2**low + Ints.concatenate(
            [is_thin, base.narrow(is_thin.bits) * 2**low]
        )
        scores, member = score_rows(party, rows.buckets, table), Bits.from_flags(party, rows.member)
        surveyed = evaluate(party, _coarse_chance, addends(party, scores), member, low)
        values = Ints.concatenate([to_ints(party, part, 32)[None] for part in surveyed])

        sums = sum_by_bucket(party, rows, values, SURVEY_SUMS, rings.gradient, prepared)
        of_all = _with_total(sums[0]) * 2**SCALE_FRACTION
        self._gaps = of_all - self._scaled(self._by_bucket(values[:1, : len(self._rows)])[0])
        start = coarse.narrow(rings.gradient) * 2 ** (WEIGHT_FRACTION - _SURVEY_FRACTION)
        self._pull.resume(weights.narrow(rings.gradient), start, of_all, targets, _with_total(sums[1]))

    def measure(self, weights: Ints, with_diagonal: bool) -> Ints:
        """By bucket: the sums of the chances and, if asked, of their slopes."""
        party, rings = self._party, self._rings
        chance, slope = evaluate(party, _predict, addends(party, self._scores), self._member)
        values = [to_ints(party, chance, self._slab_ring)[None]]
        self._slopes = to_ints(party, slope, max(self._slab_ring, rings.move + SLOPE_FRACTION))
        if with_diagonal:
            values.append(self._slopes.narrow(self._slab_ring)[None])
        sums = self._scaled(self._by_bucket(Ints.concatenate(values)))
        if self.is_shorter:
            pulls = self._pull.gradient(weights.narrow(rings.gradient)) * 2 ** (
                CHANCE_FRACTION - WEIGHT_FRACTION
            )
            sums += Ints.concatenate([pulls[None], self._pull.diagonal[None] * 2**SLOPE_FRACTION])[
                : len(sums)
            ]
        return Ints.concatenate([(sums[0] + self._gaps)[None], sums[1:]])

    def pulled(self, moves: Ints) -> Ints:
        """The change of the pull's gradient along these moves, with SCALE_FRACTION more places."""
        return self._pull.along(moves) if self.is_shorter else moves * 0

    def curvature(self, direction: Ints) -> tuple[Ints, Ints]:
        """The second derivative of the log-loss along a direction, Σ slope·move², and the moves' reach.

        That is the number of the window's members whose scores move by at least 2, 4, 8 and so on.
        """
        party, rings = self._party, self._rings
        direction = direction.narrow(rings.move)
        table = direction[:-1].reshape(-1, self._rows.size)
        sums = [self._lookup(part).sums(table, part.stop - part.start) for part in self._slabs]
        moves = addends(party, Ints.concatenate(sums) + direction[-1:])
        bits, is_far = evaluate(party, _move, moves, self._member)
        reach = widen(party, is_far.to_matrix().T, max(len(self._rows).bit_length(), 8)).sum(axis=1)
        self._moves = Factor(party, bits)
        products = self._moves.times(self._slopes.narrow(rings.move + SLOPE_FRACTION))
        offset = 2 ** (products.bits - 2)
        total = self._moves.times(lengthen(party, products + offset, rings.curvature) - offset).sum()
        return self._scaled(total), reach

    def advance(self, step: Ints) -> None:
        """Move the scores by `step` along the direction that `curvature` was given."""
        self._scores += self._moves.times(step.narrow(self._rings.score))

    def _scaled(self, sums: Ints) -> Ints:
        excess = self._excess.times(sums.reshape(-1, 1)).reshape(*sums.shape)
        return excess + sums * (1 << SCALE_FRACTION)

    def _by_bucket(self, values: Ints) -> Ints:
        """The sums of each row of `values`."""
        total = Ints.public(self._party, np.zeros(1, np.uint64), self._rings.gradient)
        for part in self._slabs:
            total += lengthen(self._party, self._tally(part).several_sums(values[:, part]), total.bits)
        return Ints.concatenate([_with_total(total[which])[None] for which in range(len(values))])

    def _tally(self, part: slice) -> Tally:
        if part.start:
            return Tally(self._party, self._rows.buckets[:, part], self._rows.size, self._slab_ring)
        return self._first_tally

    def _lookup(self, part: slice) -> Lookup:
        if part.start:
            return Lookup(self._party, self._rows.buckets[:, part], self._rows.size)
        return self._first_lookup


def _with_total(by_feature: Ints) -> Ints:
    return Ints.concatenate([by_feature.reshape(-1), by_feature[0].sum()])


def _excess(outside: Addends, inside: Addends) -> tuple[Bits, Bits]:
    """The members outside the window for each one inside, and whether that is above 0."""
    ratio = divide(add(*outside), add(*inside), SCALE_FRACTION, _LARGEST_SCALE.bit_length())[:-1]
    return ratio, any_of(ratio)


def _predict(score: Addends, member: Bits) -> tuple[Bits, Bits]:
    """A row's chance of label 1, and its slope."""
    total = add(*score)
    slope = sigmoid_slope(total, WEIGHT_FRACTION, SLOPE_FRACTION)
    return sigmoid(total, WEIGHT_FRACTION) & member, slope & member


def _move(move: Addends, member: Bits) -> tuple[Bits, Bits]:
    total = add(*move)
    size = total[DIRECTION_FRACTION + 1 : -1] ^ total[-1]
    return total, Bits.join([any_of(size[place:]) for place in range(size.width)]) & member


def _rounded(weight: Addends) -> Bits:
    return saturate(round_off(add(*weight), WEIGHT_FRACTION - _SURVEY_FRACTION), _SURVEY_WIDTH)


def _coarse_chance(score: Addends, member: Bits, low: int) -> tuple[Bits, Bits]:
    """A row's chance, and the count in the `low` wires below its score."""
    total = add(*score)
    return sigmoid(total[low:], _SURVEY_FRACTION, _SURVEY_STEP_PLACES) & member, total[:low] & member
