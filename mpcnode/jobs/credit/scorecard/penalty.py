"""What holds the weights back. It grows with the noise, so that the fit does not follow that.

The penalty is half of: ridge·Σ w², plus smoothing·Σ (the step between two neighbouring large buckets)²,
plus anchor·(the intercept's distance from the base rate's log-odds)². Without noise it is scikit-learn's.

Reveals: the shape. Cost: one product a bucket, each time.
"""

import operator
from dataclasses import dataclass

import numpy as np

from mpcnode.compute.circuits import evaluate
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.protocols.multiply import Factor

_LARGEST_VARIANCE = 2**13  # so that the fit's numbers stay within a word


@dataclass(frozen=True)
class Strengths:
    ridge: int
    smoothing: int
    anchor: int  # keeps the intercept finite where the noisy positives are below 0, or outnumber the rows

    @staticmethod
    def for_noise(sigma: float) -> "Strengths":
        variance = min(sigma * sigma, _LARGEST_VARIANCE)
        return Strengths(max(1, round(variance / 2)), round(variance), round(min(sigma, variance)))

    @property
    def largest_pull(self) -> int:
        """On one weight, if no weight is above 1 in size."""
        return self.ridge + 4 * self.smoothing


class Penalty:
    def __init__(self, party: Party, strengths: Strengths, is_large: Bits, size: int, ranked: int) -> None:
        """Of each feature's `size` buckets, the first `ranked` are neighbours."""
        self._strengths = strengths
        self._own = np.append(np.full(is_large.count, strengths.ridge), strengths.anchor)
        self._lower = np.flatnonzero(np.arange(is_large.count) % size < ranked - 1)
        is_pair = evaluate(party, operator.and_, is_large.take(self._lower), is_large.take(self._lower + 1))
        self._is_pair = Factor(party, is_pair, signed=False)

    def gradient(self, weights: Ints) -> Ints:
        """`weights` ends with the intercept's distance from its anchor."""
        if not self._strengths.smoothing:
            return weights * self._own
        steps = self._is_pair.times(weights[self._lower + 1] - weights[self._lower])
        pulls = np.zeros(len(weights), np.uint64)
        pulls[self._lower + 1] += steps.values
        pulls[self._lower] -= steps.values
        return weights * self._own + Ints(weights.index, pulls, weights.bits) * self._strengths.smoothing
