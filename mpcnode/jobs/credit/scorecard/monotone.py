"""Keeps each numeric feature's weights in the direction in which its own rate of label 1 goes.

The nearest such weights are the isotonic regression, in which bucket i gets the largest, over j ≤ i, of the
least weighted mean of a run of buckets that starts at j. Unlike pooling neighbours, that takes fixed steps.

Reveals: the shape. Cost: a division for each pair of a feature's buckets.
"""

import numpy as np

from mpcnode.compute.circuits import add, any_of, evaluate, less_than, maximum, minimum, multiply, mux
from mpcnode.compute.convert import addends, mask_ints, to_ints
from mpcnode.compute.fixed import divide
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.figures import reduce_runs, widened
from mpcnode.protocols.multiply import Factor
from mpcnode.shared.label_counts import Addends, Counts

MAX_BUCKETS = 64


class Monotone:
    """Vectors are those of `fit`. Of a feature's `size` buckets, the first `ranked` are in order."""

    def __init__(
        self, party: Party, counts: Counts, is_large: Bits, is_numeric: Bits, size: int, ranked: int
    ) -> None:
        self._party, self._ranked = party, ranked
        self._places = np.flatnonzero(np.arange(is_large.count) % size < ranked)
        self._is_large, self._is_numeric = is_large.take(self._places), is_numeric.repeat(ranked)
        self._masses = counts.sizes[self._places]
        both = Ints.concatenate([counts.positives[self._places], self._masses])
        both = widened(party, both, both.bits + ranked.bit_length())
        both = mask_ints(party, self._is_large.tile(2).to_flags(), both).reshape(2, -1, ranked)
        sums = [
            addends(party, (side * by).sum(axis=1))
            for by in (1, np.arange(ranked))
            for side in (both[0], both[1])
        ]
        self._is_falling = evaluate(party, _is_falling, *sums).repeat(ranked)

    def weigh(self, diagonal: Ints, fraction: int) -> None:
        """Measure distances by the Hessian's diagonal, which is at least 1."""
        masses = evaluate(
            self._party, _whole, addends(self._party, diagonal[self._places]), self._is_large, fraction
        )
        self._mass_width = masses.width + self._ranked.bit_length() + 1
        self._masses = to_ints(self._party, masses, 64)

    def nearest(self, weights: Bits) -> Bits:
        """A small bucket has no say, and gets the weight of a large neighbour."""
        party, ranked, own = self._party, self._ranked, weights.take(self._places)
        rising = own ^ self._is_falling  # flipping bits stands in for negation
        moments = Factor(party, rising).times(self._masses.narrow(self._mass_width + own.width))
        firsts, lasts = np.triu_indices(ranked)

        def by_run(values: Ints) -> Addends:
            rows = values.reshape(-1, ranked)
            upto = rows.cumsum(axis=1)
            return addends(party, upto[:, lasts] - upto[:, firsts] + rows[:, firsts])

        means = evaluate(
            party, _mean, by_run(moments), by_run(self._masses.narrow(self._mass_width)), own.width
        )
        run_at = np.zeros((ranked, ranked), np.int64)
        run_at[firsts, lasts] = np.arange(len(firsts))
        i, j = np.indices(run_at.shape)
        features = np.arange(own.count // ranked)[:, None, None]
        least = reduce_runs(
            party, minimum, means.take((features * len(firsts) + run_at[i, np.maximum(i, j)]).ravel()), ranked
        )
        least ^= 1 << own.width  # now a run without mass loses to any other
        largest = reduce_runs(
            party, maximum, least.take((features * ranked + np.minimum(i, j)).ravel()), ranked
        )
        chosen = evaluate(party, _replaced, own, largest, self._is_falling, self._is_numeric)
        sources = np.arange(weights.count)
        sources[self._places] = weights.count + np.arange(own.count)
        return Bits.concatenate([weights, chosen]).take(sources)


def _is_falling(positives: Addends, rows: Addends, positives_place: Addends, rows_place: Addends) -> Bits:
    """Whether the positives lie in lower buckets, on average, than all rows do."""
    of_positives = multiply(add(*positives_place), add(*rows), signed=True)
    return less_than(of_positives, multiply(add(*rows_place), add(*positives), signed=True), signed=True)


def _whole(diagonal: Addends, is_large: Bits, fraction: int) -> Bits:
    return add(*diagonal)[fraction:-4] & is_large


def _mean(moment: Addends, mass: Addends, width: int) -> Bits:
    """Unsigned, in the same order, below a top wire that is set for a run without mass."""
    total = add(*mass)
    return Bits.join([divide(add(*moment), total, 0, width - 1) ^ 1 << (width - 1), ~any_of(total)])


def _replaced(own: Bits, largest: Bits, is_falling: Bits, is_numeric: Bits) -> Bits:
    return mux(is_numeric & largest[-1], largest[:-1] ^ 1 << (own.width - 1) ^ is_falling, own)
