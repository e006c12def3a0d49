"""Takes out of the weights what they would say about the rows of small buckets.

A constant added to a feature's large buckets and taken from the intercept moves only the rows in its small
buckets, whose weights stay 0. So the fit sets that constant from those rows: at the optimum, the feature's
weights add up to their Σ (chance - label), and for a single row the sign of the sum is its label.

Reveals: the shape. Cost: a division a feature, and five OTs a bucket.
"""

import numpy as np

from mpcnode.arrays import Flags
from mpcnode.compute.circuits import add, any_of, evaluate, less_than
from mpcnode.compute.convert import addends, mask_ints, to_ints, widen
from mpcnode.compute.fixed import divide
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.shared.label_counts import Addends


def centre(party: Party, weights: Ints, width: int, counts: Ints, is_large: Flags, fewest: int) -> Ints:
    """Move a feature's mean weight to the intercept, unless its small buckets have `fewest` rows in all.

    `weights` ends with the intercept, and each fits `width` bits. `counts` has the shape (features, size),
    and is signed, since it carries noise.
    """
    features, size = counts.shape
    count_bits = size.bit_length() + 1
    large = widen(party, is_large, width + count_bits).reshape(features, size)
    # With no negative term the mean is rounded down. Rounding toward 0 would leave the sum's sign behind.
    raised = weights[:-1].narrow(large.bits).reshape(features, size) + large * 2 ** (width - 1)
    hidden = counts - mask_ints(party, is_large, counts.reshape(-1)).reshape(features, size)
    sums = (addends(party, terms.sum(axis=1)) for terms in (raised, large.narrow(count_bits), hidden))
    means = to_ints(party, evaluate(party, _mean, *sums, width, fewest), weights.bits, signed=True)
    moved = mask_ints(party, is_large, means.map(lambda values: np.repeat(values, size)))
    return weights + Ints.concatenate([-moved, means.sum()])


def _mean(raised: Addends, large: Addends, hidden_rows: Addends, width: int, fewest: int) -> Bits:
    buckets = add(*large)
    mean = divide(add(*raised), buckets, 0, width)[:width] ^ 1 << (width - 1)
    return mean & (any_of(buckets) & less_than(add(*hidden_rows), fewest, signed=True))
