"""Penalised logistic regression on shared buckets, by preconditioned conjugate gradients.

It minimises the members' summed log-loss plus a `Penalty`. That loss depends on the labels only through the
positives in each bucket and in all: its gradient is those counts less the summed chances. The fit is given
them with their noise, and reads no label, so its weights are as private as the counts.

A pass takes the gradient, scales it by the Hessian's diagonal, mixes in the last direction (Polak and
Ribière 1969), and moves along the result by one Newton step. That step length makes up for features that
are correlated, for rare labels and for the unknown number of members, and lets directions be coarse.

Where a bucket's rate is q and its chance p, Newton's step is about (q - p) / p, which overshoots without
bound when label 1 is rare. So the first passes take Halley's step, which also looks at the third derivative.
It is about 2·(q - p) / (q + p), at most 2 in size.

Vectors hold each feature's buckets and then the intercept. Every ring is wide enough for any input.
Reveals: the shape.
Cost, a pass and row: a look-up and a sum by bucket, a sigmoid and three products.
"""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import add, evaluate, look_up, minimum, multiply
from mpcnode.compute.convert import addends, is_zero, to_bits, to_ints, widen
from mpcnode.compute.fixed import CHANCE_FRACTION, divide, negate_if, saturate, sigmoid, sigmoid_slope
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.figures import log_odds, widened
from mpcnode.jobs.credit.scorecard import rows_by_pass
from mpcnode.jobs.credit.scorecard.centre import centre
from mpcnode.jobs.credit.scorecard.monotone import Monotone
from mpcnode.jobs.credit.scorecard.penalty import Penalty, Strengths
from mpcnode.jobs.credit.scorecard.search import (
    DIRECTION_FRACTION,
    DIRECTION_WIDTH,
    GRADIENT_FRACTION,
    RATIO_FRACTION,
    SLOPE_FRACTION,
    WEIGHT_FRACTION,
    WORD,
    Search,
)
from mpcnode.noise.gaussian import largest_sample
from mpcnode.protocols.buckets import Lookup, Tally, slabs
from mpcnode.protocols.multiply import Factor
from mpcnode.shared.label_counts import Addends, Counts, SharedRows

_RESCALING_PASSES = (0, 2)  # the Hessian's diagonal is measured in these
_HALLEY_PASSES = 2
SLAB_ENTRIES = 24_000_000  # about 32 bytes each; at most two slabs are held at a time

# The third derivative is taken on moves in halves, up to 16 in size.
_CUBED_FRACTION, _CUBED_WIDTH = 1, 6


@dataclass(frozen=True)
class Rings:
    """Widths that follow from the largest values that any input could lead to."""

    move: int  # of a row's score, along a direction
    weight: int
    score: int
    tally: int
    curvature: int

    @staticmethod
    def of(rows: SharedRows, sigma: float) -> "Rings":
        terms, pull = len(rows.buckets) + 1, Strengths.for_noise(sigma).largest_pull
        entry = 2 ** (DIRECTION_WIDTH - 1)
        first_intercept = 32 << WEIGHT_FRACTION
        weight = first_intercept + len(rows_by_pass(0, not sigma)) * entry * (2 << RATIO_FRACTION)
        counts = len(rows) + 3 * largest_sample(sigma)
        tally = (counts << CHANCE_FRACTION) + (pull * weight << (CHANCE_FRACTION - WEIGHT_FRACTION))
        curvature = (len(rows) * terms**2 // 2 + (rows.entries + 1) * pull) * entry**2 << SLOPE_FRACTION
        largest = terms * entry, weight, terms * weight, tally, curvature
        return Rings(*(value.bit_length() + 1 for value in largest))


@dataclass(frozen=True)
class Fitted:
    """With WEIGHT_FRACTION places."""

    weights: Ints  # those of small buckets are 0, or under `Monotone` a neighbour's
    base: Ints  # the log-odds of the base rate
    is_large: Bits  # for each bucket


def fit(
    party: Party,
    rows: SharedRows,
    counts: Counts,
    ranked: int,
    min_bucket: int,
    is_numeric: Bits | None = None,
) -> Fitted:
    """`counts` has totals, and stands for the labels. A feature's first `ranked` buckets are in order.

    The features that `is_numeric` marks are kept monotone.
    """
    rings, reaches = Rings.of(rows, counts.sigma), rows_by_pass(len(rows), not counts.sigma)
    strengths, is_large = (
        Strengths.for_noise(counts.sigma),
        counts.is_large(party, min_bucket).take(slice(-1)),
    )
    penalty = Penalty(party, strengths, is_large, rows.size, ranked)
    search = Search(party, rows.entries + 1, strengths.ridge + strengths.smoothing)
    monotone = (
        None if is_numeric is None else Monotone(party, counts, is_large, is_numeric, rows.size, ranked)
    )
    positives, sizes = (widened(party, count, WORD) for count in (counts.positives, counts.sizes))
    targets = _adding_up(positives, rows.size).narrow(rings.tally)
    base = _base_log_odds(party, counts)
    data = _Data(party, rows, rings, base)
    # A pass over the first rows only is a full pass if no member lies beyond them. If not, it stands still.
    is_complete = is_zero(party, Ints.concatenate([data.member[reach:].sum() for reach in reaches]))
    weights = Ints(party.index, np.zeros(len(targets), np.uint64), WORD)  # the intercept less `base`
    move = weights

    for number, reach in enumerate(reaches):
        party.stage("Training", 0.1 + 0.8 * sum(reaches[:number]) / max(1, sum(reaches)))
        chances, diagonal = data.measure(reach, with_diagonal=number in _RESCALING_PASSES)
        pull = penalty.gradient(weights.narrow(rings.tally)) * 2 ** (CHANCE_FRACTION - WEIGHT_FRACTION)
        gradient = targets - chances - pull
        if number in _RESCALING_PASSES:
            search.rescale(diagonal, gradient, is_large)
            if monotone:
                monotone.weigh(diagonal + (search.stiffness << SLOPE_FRACTION), SLOPE_FRACTION)
        direction = search.project(gradient, weights, move, monotone) if monotone else search.turn(gradient)

        entries = direction.times(Ints.public(party, np.ones(1, np.uint64), WORD))
        products = direction.times(Ints.concatenate([search.gradient[None], penalty.gradient(entries)[None]]))
        slope = products[0].sum() * 2 ** (SLOPE_FRACTION + DIRECTION_FRACTION - GRADIENT_FRACTION)
        curvature = data.curvature(entries) + products[1].sum().narrow(rings.curvature) * 2**SLOPE_FRACTION
        third = addends(party, data.third_derivative()) if number < _HALLEY_PASSES else None
        gate = is_complete.take(slice(number, number + 1))
        length = evaluate(party, _step_length, addends(party, slope), addends(party, curvature), third, gate)
        step = to_ints(party, evaluate(party, _at_most_1, length) if monotone else length, WORD, signed=True)
        move = direction.times(step)
        weights += move
        if number + 1 < len(reaches):
            data.advance(step, reaches[number + 1])

    weights += base * (np.arange(len(weights)) == rows.entries)
    sizes, fewest = sizes[:-1].reshape(-1, rows.size), counts.fewest_rows(min_bucket)
    centred = centre(party, weights, rings.weight, sizes, is_large.to_flags(), fewest)
    if monotone:  # directions are rounded, so the weights are not quite monotone yet
        nearest = monotone.nearest(to_bits(party, centred.narrow(rings.weight + 1)))
        centred = to_ints(party, nearest, WORD, signed=True)
    ring = rings.score + 1  # centring can double a weight
    return Fitted(centred.narrow(ring), base.narrow(ring), is_large)


def fit_bytes(rows: int, features: int, size: int, is_exact: bool, is_monotone: bool) -> float:
    passes = rows_by_pass(rows, is_exact)
    a_row = features * (3.3 * size + 14) + 450
    return (
        sum(passes) * a_row
        + (rows * (size + 40) + len(passes) * size * (4000 + 1000 * size * is_monotone)) * features
        + 14e6
    )


def score_rows(party: Party, buckets: Array, weights: Ints) -> Ints:
    """For shared buckets of shape (features, rows). `weights` ends with the intercept."""
    table = weights[:-1].reshape(len(buckets), -1)
    sums = [
        Lookup(party, buckets[:, part], table.shape[1]).sums(table, part.stop - part.start)
        for part in slabs(buckets.shape[1], len(weights) - 1, SLAB_ENTRIES)
    ]
    return Ints.concatenate(sums) + weights[-1:]


def _adding_up(positives: Ints, size: int) -> Ints:
    """With CHANCE_FRACTION places, and each feature's buckets moved alike until they add up to the total."""
    gaps = positives[-1:] - positives[:-1].reshape(-1, size).sum(axis=1)
    moves = gaps.map(lambda values: np.pad(np.repeat(values, size), (0, 1)))
    return positives * (1 << CHANCE_FRACTION) + moves * round((1 << CHANCE_FRACTION) / size)


def _base_log_odds(party: Party, counts: Counts) -> Ints:
    totals = [addends(party, count[-1:]) for count in (counts.positives, counts.negatives)]
    return to_ints(party, evaluate(party, _log_odds_of_totals, totals), WORD, signed=True)


def _log_odds_of_totals(totals: list[Addends]) -> Bits:
    positives, negatives = (count[:-1] & ~count[-1] for count in (add(*total) for total in totals))
    return log_odds(positives, negatives, WEIGHT_FRACTION)[0]


def _at_most_1(length: Bits) -> Bits:
    """From 0 to 1: only between two monotone sets of weights is every point monotone too."""
    return minimum(length & ~length[-1], 1 << RATIO_FRACTION)


def _step_length(slope: Addends, curvature: Addends, third: Addends | None, is_complete: Bits) -> Bits:
    """Newton's step t = slope / curvature; or slope / (curvature + t·third / 2), where that is shorter."""
    length = divide(add(*slope), add(*curvature), RATIO_FRACTION, 1)
    if third is not None:
        spare = RATIO_FRACTION + 3 * _CUBED_FRACTION + 1 - 2 * DIRECTION_FRACTION
        growth = multiply(add(*third), length, signed=True)[spare:]
        length = divide(add(*slope), add(add(*curvature), growth & ~growth[-1]), RATIO_FRACTION, 1)
    return length & is_complete


class _Data:
    """All that is done row by row, a slab at a time. It keeps each row's score under the current weights."""

    def __init__(self, party: Party, rows: SharedRows, rings: Rings, first_score: Ints) -> None:
        self._party, self._rows, self._rings = party, rows, rings
        self.member = widen(party, rows.member, max(1, len(rows).bit_length()))
        self._scores = first_score.narrow(rings.score) * np.ones(len(rows), np.uint64)
        self._is_likely: list[Bits] = []  # whether a row's chance is above a half
        self._slopes = self._zeros(0, rings.curvature)
        self._moves: list[Bits] = []
        # Every pass reads the first slab, so its COTs are kept. The others' are drawn again each time.
        first = rows.buckets[:, self._slabs(len(rows))[0]]
        self._first_tally = Tally(party, first, rows.size, rings.tally)
        self._first_lookup = Lookup(party, first, rows.size)

    def measure(self, reach: int, with_diagonal: bool) -> tuple[Ints, Ints]:
        """By bucket, over the first rows: the sums of the chances and, if asked, of their slopes."""
        party, rings = self._party, self._rings
        chances = diagonal = self._zeros(self._rows.entries + 1, rings.tally)
        all_slopes, self._is_likely = [], []
        for part in self._slabs(reach):
            member = Bits.from_flags(party, self._rows.member[part])
            chance, slope = evaluate(party, _predict, addends(party, self._scores[part]), member)
            self._is_likely.append(chance[-1])
            slopes = to_ints(party, slope, max(rings.tally, rings.curvature))
            all_slopes.append(slopes.narrow(rings.curvature))
            tally = self._tally(part)
            chances += _sums_and_total(tally, to_ints(party, chance, rings.tally))
            if with_diagonal:
                diagonal += _sums_and_total(tally, slopes.narrow(rings.tally))
            del tally  # before the next one is built
        self._slopes = Ints.concatenate(all_slopes)
        return chances, diagonal

    def curvature(self, direction: Ints) -> Ints:
        """The second derivative of the log-loss along a direction: Σ slope·move²."""
        party, direction = self._party, direction.narrow(self._rings.move)
        table = direction[:-1].reshape(-1, self._rows.size)
        total, self._moves = self._zeros(1, self._rings.curvature), []
        for part in self._slabs(len(self._slopes)):
            moves = self._lookup(part).sums(table, part.stop - part.start) + direction[-1:]
            self._moves.append(to_bits(party, moves))
            move = Factor(party, self._moves[-1])
            total += move.times(move.times(self._slopes[part])).sum()
        return total

    def third_derivative(self) -> Ints:
        """Roughly, along the direction that `curvature` was given: Σ ±slope·move³."""
        cubes = [
            Factor(self._party, evaluate(self._party, _cube, move, is_likely)).times(self._slopes[part]).sum()
            for part, move, is_likely in zip(
                self._slabs(len(self._slopes)), self._moves, self._is_likely, strict=True
            )
        ]
        return Ints.concatenate(cubes).sum()

    def advance(self, step: Ints, reach: int) -> None:
        """Move the first rows' scores by `step` along the direction that `curvature` was given."""
        step, changes = step.narrow(self._rings.score), []
        for part, moves in zip(self._slabs(reach), self._moves, strict=False):
            changes.append(Factor(self._party, moves.take(slice(part.stop - part.start))).times(step))
        self._scores = self._scores[:reach] + Ints.concatenate(changes)

    def _tally(self, part: slice) -> Tally:
        if part.start:
            return Tally(self._party, self._rows.buckets[:, part], self._rows.size, self._rings.tally)
        return self._first_tally

    def _lookup(self, part: slice) -> Lookup:
        if part.start:
            return Lookup(self._party, self._rows.buckets[:, part], self._rows.size)
        return self._first_lookup

    def _slabs(self, reach: int) -> list[slice]:
        return slabs(reach, self._rows.entries, SLAB_ENTRIES)

    def _zeros(self, count: int, bits: int) -> Ints:
        return Ints(self._party.index, np.zeros(count, np.uint64), bits)


def _sums_and_total(tally: Tally, values: Ints) -> Ints:
    return Ints.concatenate([tally.sums(values).reshape(-1), values.sum()])


def _predict(score: Addends, member: Bits) -> tuple[Bits, Bits]:
    """A row's chance of label 1, and its slope."""
    total = add(*score)
    return sigmoid(total, WEIGHT_FRACTION) & member, sigmoid_slope(
        total, WEIGHT_FRACTION, SLOPE_FRACTION
    ) & member


def _cube(move: Bits, is_likely: Bits) -> Bits:
    """Of the move towards even odds, where the slope grows. Flipping bits stands in for negation."""
    step = saturate(move[DIRECTION_FRACTION - _CUBED_FRACTION :], _CUBED_WIDTH) ^ is_likely
    cubes = [round((size + 0.5) ** 3) for size in range(2 ** (_CUBED_WIDTH - 1))]
    size = look_up(step[:-1] ^ step[-1], cubes, cubes[-1].bit_length())
    return negate_if(step[-1], size.resize(size.width + 1))
