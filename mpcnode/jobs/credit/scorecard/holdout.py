"""AUC and KS on held-out rows, from a shared histogram of their scores.

Scores within one bin of 1/32 count as tied. Neither the scores nor the histogram are opened.
Reveals: the shape. Cost: a look-up and a `Tally` of 512 bins for each held-out row.
"""

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import add, evaluate, maximum
from mpcnode.compute.convert import addends, to_bits, to_ints
from mpcnode.compute.fixed import divide, negate_if, saturate, to_decimal
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.figures import Addends, count_classes
from mpcnode.jobs.credit.results import DIGITS
from mpcnode.jobs.credit.scorecard.fit import SLAB_ENTRIES, WEIGHT_FRACTION
from mpcnode.jobs.credit.shares import SharedRows
from mpcnode.protocols.buckets import Lookup, slabs
from mpcnode.protocols.multiply import Factor

_BIN_FRACTION, _BIN_WIDTH = 5, 9
_FRACTION = 16


def is_held_out(rows: int, fraction: float) -> Array:
    """Evenly spaced rows, so that the members are split in this proportion however few they are.

    Members stand in the order of their ids' hashes under a key of that run, so these are a random sample.
    """
    return np.diff(np.arange(rows + 1) * round(fraction * 10**6) // 10**6) > 0


def measure_quality(party: Party, rows: SharedRows, weights: Ints) -> Bits:
    """AUC and KS, as from `to_decimal`. Without both classes they are 0.5 and 0."""
    table = weights.reshape(-1, rows.size)
    scores = Ints.concatenate(
        [
            Lookup(party, rows.buckets[:, part], rows.size).sums(table, part.stop - part.start)
            for part in slabs(len(rows), rows.entries, SLAB_ENTRIES)
        ]
    )
    bins = evaluate(party, _bin_of, addends(party, scores), Bits.from_flags(party, rows.member))
    binned = SharedRows(rows.member, rows.label, bins.to_values().astype(np.uint16)[None], 2**_BIN_WIDTH)
    counts = count_classes(party, binned)
    positives, negatives = (to_bits(party, counts[side]) for side in (0, 1))
    bits = 2 * counts.bits + 2
    by_positives, by_negatives = (Factor(party, count, signed=False) for count in (positives, negatives))
    all_positives = to_ints(party, positives, bits).sum()
    negatives_in = to_ints(party, negatives, bits)
    all_negatives = negatives_in.sum()

    # Both figures are fractions of the pairs of a positive and a negative.
    pairs_upto = by_positives.times(all_negatives).cumsum()
    gaps = pairs_upto - by_negatives.times(all_positives).cumsum()
    below_less_above = 2 * negatives_in.cumsum() - negatives_in - all_negatives
    lead = by_positives.times(below_less_above).sum()
    widest = evaluate(party, _size_of, addends(party, gaps))
    while half := widest.count // 2:
        widest = evaluate(party, maximum, widest.take(slice(half)), widest.take(slice(half, None)))
    return Bits.concatenate(
        evaluate(party, _figures, addends(party, lead), widest, addends(party, pairs_upto[-1:]))
    )


def _bin_of(score: Addends, member: Bits) -> Bits:
    """The score without the intercept, from -8 to 8, as a bucket number."""
    signed = saturate(add(*score)[WEIGHT_FRACTION - _BIN_FRACTION :], _BIN_WIDTH)
    return (signed ^ 1 << (_BIN_WIDTH - 1)) & member


def _size_of(gap: Addends) -> Bits:
    signed = add(*gap)
    return negate_if(signed[-1], signed)


def _figures(lead: Addends, widest_gap: Bits, pairs: Addends) -> list[Bits]:
    gini, ks = (
        divide(part, add(*pairs), _FRACTION, 1).resize(_FRACTION + 3, signed=True)
        for part in (add(*lead), widest_gap)
    )
    auc = add(gini, 1 << _FRACTION)[1:].resize(ks.width)
    return [to_decimal(figure, _FRACTION, DIGITS) for figure in (auc, ks)]
