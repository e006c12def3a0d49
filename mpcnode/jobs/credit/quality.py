"""AUC and KS of shared scores, from the counts of both classes in fixed score bands.

Scores within one band count as tied. Neither the scores nor the counts are opened. A row lies in one band,
so its label has a sensitivity of 1, however many bands there are.

Reveals: the shape. Cost: a `Tally` of the bands for each row; then a few products a band.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mpcnode.compute.circuits import add, any_of, evaluate, maximum
from mpcnode.compute.convert import addends, to_ints
from mpcnode.compute.fixed import divide, negate_if, to_decimal
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.figures import reduce_runs
from mpcnode.jobs.credit.results import DIGITS
from mpcnode.protocols.multiply import Factor
from mpcnode.shared.label_counts import Addends, Counts, SharedRows, is_at_least

_FRACTION = 16


class Bands(NamedTuple):
    """Of log-odds less those of the base rate. KS is reached near 0, and most scores lie there."""

    fraction: int
    edges: tuple[int, ...]  # rising and mirrored, in units of 2^-fraction; band b + 1 starts at edges[b]

    @staticmethod
    def mirrored(fraction: int, upper: Sequence[int]) -> "Bands":
        return Bands(fraction, tuple(sorted({*upper, *(-edge for edge in upper)})))

    @property
    def size(self) -> int:
        return len(self.edges) + 1


EXACT_BANDS = Bands.mirrored(5, range(256))
# Each band brings noise of its own, so these are few, and wide where scores are rare.
NOISY_BANDS = Bands.mirrored(3, [0, 1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 26])


def in_bands(
    party: Party, scores: Sequence[Ints], fraction: int, rows: SharedRows, bands: Bands
) -> SharedRows:
    """The rows with each model's band as a feature. `scores` have `fraction` places."""
    member = Bits.from_flags(party, rows.member)
    numbers = [
        evaluate(party, _band_of_sum, addends(party, each), member, fraction, bands) for each in scores
    ]
    return SharedRows(
        rows.member, rows.label, np.stack([n.to_values() for n in numbers]).astype(np.uint16), bands.size
    )


def kept_classes(party: Party, counts: Counts) -> list[Bits]:
    """The positives and the negatives, signed; 0 in a band that may be empty, and so only noise."""
    classes = [addends(party, count) for count in (counts.positives, counts.negatives)]
    return evaluate(
        party, _unless_empty, classes, addends(party, counts.sizes), max(1, round(2 * counts.sigma))
    )


def lacks_a_class(party: Party, counts: Counts, sigmas: int) -> Bits | None:
    """Whether the noisy total of either class is below so many σ. None for exact counts."""
    if not counts.sigma:
        return None
    totals = [addends(party, count.sum()) for count in (counts.positives, counts.negatives)]
    return evaluate(party, _either_below, totals, round(sigmas * counts.sigma))


def auc_and_ks(party: Party, counts: Counts) -> Bits:
    """The two figures, as from `to_decimal`. Without both classes they are 0.5 and 0.

    A noisy count stays negative if it is: raising it would pull AUC towards 0.5.
    """
    positives, negatives = kept_classes(party, counts)
    bits = 2 * positives.width + 1
    by_positives, by_negatives = Factor(party, positives), Factor(party, negatives)
    all_positives = to_ints(party, positives, bits, signed=True).sum()
    negatives_in = to_ints(party, negatives, bits, signed=True)
    all_negatives = negatives_in.sum()

    # Both figures are fractions of the pairs of a positive and a negative.
    pairs_upto = by_positives.times(all_negatives).cumsum()
    gaps = pairs_upto - by_negatives.times(all_positives).cumsum()
    below_less_above = 2 * negatives_in.cumsum() - negatives_in - all_negatives
    lead = by_positives.times(below_less_above).sum()
    widest = reduce_runs(party, maximum, evaluate(party, _size_of, addends(party, gaps)), len(gaps))
    return Bits.concatenate(
        evaluate(party, _figures, addends(party, lead), widest, addends(party, pairs_upto[-1:]))
    )


def _band_of_sum(score: Addends, member: Bits, fraction: int, bands: Bands) -> Bits:
    return band_of(add(*score), member, fraction, bands)


def band_of(score: Bits, member: Bits, fraction: int, bands: Bands) -> Bits:
    # The bands mirror each other about 0, so flipping bits stands in for negation.
    sign, middle, width = score[-1], bands.size // 2, bands.edges[-1].bit_length()
    distance = (score[fraction - bands.fraction : -1] ^ sign).resize(max(width, score.width))
    table = [bisect_right(bands.edges, value) - middle for value in range(2**width)]
    steps = _look_up_regular(
        distance[:width] | any_of(distance[width:]), table, len(bands.edges).bit_length()
    )
    return add(steps ^ sign, middle) & member


def _look_up_regular(a: Bits, table: Sequence[int], width: int) -> Bits:
    """`look_up` for a full table that repeats itself. Cost: an AND for each distinct piece of a column."""

    @cache
    def read(column: tuple[int, ...]) -> Bits:
        if len(set(column)) == 1:
            return a.constant(column[0], 1)
        changes = tuple(even ^ odd for even, odd in zip(column[::2], column[1::2], strict=True))
        return read(column[::2]) ^ (a[1 - len(column).bit_length()] & read(changes))

    return Bits.join([read(tuple(entry >> place & 1 for entry in table)) for place in range(width)])


def _unless_empty(classes: list[Addends], size: Addends, fewest: int) -> list[Bits]:
    return [add(*count) & is_at_least(size, fewest) for count in classes]


def _either_below(totals: list[Addends], fewest: int) -> Bits:
    return ~(is_at_least(totals[0], fewest) & is_at_least(totals[1], fewest))


def _size_of(gap: Addends) -> Bits:
    signed = add(*gap)
    return negate_if(signed[-1], signed)


def _figures(lead: Addends, widest_gap: Bits, pairs: Addends) -> list[Bits]:
    gini, ks = (
        divide(part, add(*pairs), _FRACTION, 0).resize(_FRACTION + 3, signed=True)
        for part in (add(*lead), widest_gap)
    )
    auc = add(gini, 1 << _FRACTION)[1:].resize(ks.width)
    return [to_decimal(figure, _FRACTION, DIGITS) for figure in (auc, ks)]
