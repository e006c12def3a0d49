"""Stands in for the rows that a sample lacks, so that a stage of passes does not overshoot without them.

A bucket is thin if a sample should hold fewer than 64 of its rows. By chance it may hold none. A lacking row
with chance p adds p·(1 - p)·(its score's move)² to the curvature. If it lies in k thin buckets, their moves
and the intercept's add up to a square of at most Σ (k·a bucket's move + the intercept's)² / k (Cauchy and
Schwarz). So for the moves since the stage began, each thin bucket adds to the loss

    its lacking rows · p·(1 - p) · (k·its move + the intercept's)² / 2k

with its rows' mean k. That is right both for a lone bucket, and for a group that is missing in many features.
p lies halfway from the bucket's mean chance to its noisy rate of label 1, which is where it is heading.

A sample can also miss a rare mix of common buckets, such as the few rows in which near copies differ. The
survey finds their gradient but not their curvature. So after it, each common bucket's move is damped, by half
of the features times the members that a sampled one stands in for. That strength was found by trial.

Vectors hold each feature's buckets and then the intercept.
Reveals: the shape. Cost: three divisions a bucket and stage, and ten products a bucket and pass.
"""

import numpy as np

from mpcnode.compute.circuits import add, any_of, evaluate, less_than, maximum, multiply
from mpcnode.compute.convert import addends, to_bits, to_ints, widen
from mpcnode.compute.fixed import divide, saturate
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.scorecard.places import SCALE_FRACTION, SLOPE_FRACTION, SUM_FRACTION
from mpcnode.protocols.multiply import Factor
from mpcnode.shared.label_counts import Addends

_ENOUGH_ROWS = 64  # of a bucket in a sample, which then falls short by half less than once in 100,000 times
_SIZE_WIDTH = 10  # of a thin bucket, up to a scale of 15
_LACKING_WIDTH = 9
_FRACTION = 2  # of a mean k, and of a sum of chances


def largest_pulls(features: int, entries: int) -> tuple[int, int]:
    """On a bucket's weight and on the intercept, if no weight has moved by more than 1."""
    curvature = (1 << _LACKING_WIDTH) // 4
    return curvature * ((1 << features.bit_length()) + 1), 2 * curvature * entries


class Pull:
    def __init__(
        self, party: Party, features: int, is_large: Bits, excess: Bits, sizes: Ints, sampled: Ints
    ) -> None:
        """`sampled` are the sample's sizes, scaled up by 1 + `excess`. Both have SCALE_FRACTION places."""
        self._party, self._features = party, features
        self._excess = excess.tile(is_large.count)
        lacking = sizes * 2**SCALE_FRACTION - sampled
        both = (addends(party, counts[:-1]) for counts in (sizes, lacking))
        self.is_thin, self._sizes, self._lacking = evaluate(party, _thin, *both, is_large, self._excess)

    def begin(self, chances: Ints, positives: Ints) -> None:
        """From weights of 0, with the buckets' sums over all rows. These have SUM_FRACTION places.

        Until the survey, k is taken to be the number of features that have a thin bucket.
        """
        k = self._largest_k().tile(self.is_thin.count)
        no_damping = Bits.public(self._party, np.zeros(k.count, np.uint64), 1)
        self._hold(chances, positives, k, no_damping)
        self._surveyed = self._start = chances * 0

    def resume(self, weights: Ints, surveyed: Ints, chances: Ints, positives: Ints, overlaps: Ints) -> None:
        """From `weights`. The survey took the sums at `surveyed`, and the sums of k as `overlaps`."""
        party, features = self._party, self._features
        k = evaluate(party, _mean_k, addends(party, overlaps[:-1]), self._sizes, features.bit_length())
        self._hold(chances, positives, k, evaluate(party, _damping, self._excess, self.is_thin, features))
        self._surveyed, self._start = surveyed, weights

    def gradient(self, weights: Ints) -> Ints:
        """Like `diagonal` and `along`, it has SCALE_FRACTION more places."""
        return self._times(weights - self._surveyed, weights - self._start)

    def along(self, direction: Ints) -> Ints:
        """The gradient's change along a direction."""
        return self._times(direction, direction)

    def _hold(self, chances: Ints, positives: Ints, k: Bits, damping: Bits) -> None:
        party = self._party
        ends = addends(party, (chances + positives)[:-1])
        own, mixed, of_intercept = evaluate(party, _strengths, ends, self._sizes, self._lacking, k)
        strengths = Bits.concatenate([own, mixed, damping.resize(own.width), mixed, of_intercept])
        self._strengths = Factor(party, strengths, signed=False)
        # No damping here: the preconditioner needs a feature to add up to about the intercept.
        self.diagonal = to_ints(party, own, chances.bits).map(lambda values: np.pad(values, (0, 1)))

    def _times(self, moves: Ints, damped: Ints) -> Ints:
        both = [moves[:-1], moves[-1:] * np.ones(len(moves) - 1, np.uint64)]
        terms = self._strengths.times(Ints.concatenate([*both, damped[:-1], *both])).reshape(5, -1)
        return Ints.concatenate([terms[:3].sum(axis=0), terms[3:].sum()])

    def _largest_k(self) -> Bits:
        party = self._party
        by_feature = Bits.from_flags(party, self.is_thin.to_flags().reshape(self._features, -1))
        has_thin = evaluate(party, any_of, by_feature).to_flags()
        return to_bits(
            party, widen(party, has_thin, self._features.bit_length() + _FRACTION).sum() * 2**_FRACTION
        )


def _thin(size: Addends, lacking: Addends, is_large: Bits, excess: Bits) -> tuple[Bits, Bits, Bits]:
    """Whether a bucket is thin and, if so, its size and the rows that it lacks. No excess, no sample."""
    rows = add(*size)
    scale = add(excess, 1 << SCALE_FRACTION, excess.width + 1)
    is_small = less_than(rows, multiply(scale, _ENOUGH_ROWS >> SCALE_FRACTION))
    is_thin = is_small & (is_large & any_of(excess))
    return (
        is_thin,
        rows.resize(_SIZE_WIDTH + 1),
        _held(add(*lacking)[SCALE_FRACTION:], _LACKING_WIDTH) & is_thin,
    )


def _mean_k(overlap: Addends, size: Bits, whole: int) -> Bits:
    return maximum(divide(add(*overlap), size, _FRACTION, whole)[:-1], 1 << _FRACTION)


def _damping(excess: Bits, is_thin: Bits, features: int) -> Bits:
    return multiply(excess, features)[1:] & ~is_thin


def _strengths(ends: Addends, size: Bits, lacking: Bits, k: Bits) -> list[Bits]:
    """The lacking rows' curvature times k, 1 and 1/k. The last is rounded up, to keep the loss convex."""
    middle = _held(add(*ends)[SUM_FRACTION + 1 - _FRACTION :], _SIZE_WIDTH + _FRACTION)
    chance = divide(middle.resize(middle.width + 1), size, SLOPE_FRACTION - _FRACTION, _FRACTION)[:-1]
    slope = multiply(chance, ~chance)[SLOPE_FRACTION:-2]
    mixed = multiply(lacking, slope)[SLOPE_FRACTION - SCALE_FRACTION :]
    own = multiply(mixed, k)[_FRACTION:]
    part = divide(mixed.resize(mixed.width + 1), k.resize(k.width + 1), _FRACTION, mixed.width - _FRACTION)[
        :-1
    ]
    return [own, mixed.resize(own.width), add(part, any_of(mixed), part.width + 1).resize(own.width)]


def _held(number: Bits, width: int) -> Bits:
    """The nearest unsigned number of that width."""
    return saturate(number, width + 1)[:-1] & ~number[-1]
