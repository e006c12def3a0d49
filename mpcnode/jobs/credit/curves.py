"""What the intervals of two models' AUCs, and of their difference, are worked out from.

A row's *rank* is the part of the other class that scores below it. An AUC is a mean of ranks, so the error
of a difference of two follows from the mean squared gap between a row's two ranks. Ranks come from the noisy
counts. The squares' sums read the labels again, and get noise of their own.

Reveals: the shape. Cost: a look-up and a product for each row; a division a band.
"""

import math
from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import add, any_of, evaluate, multiply
from mpcnode.compute.convert import addends, to_ints
from mpcnode.compute.fixed import divide, negate_if, saturate
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.quality import kept_classes
from mpcnode.noise.release import Noise
from mpcnode.protocols.buckets import Lookup
from mpcnode.shared.label_counts import Addends, Counts, SharedRows

LARGEST_SQUARE = 1 / 2
_CURVE_FRACTION = 8
_RANK_FRACTION = _CURVE_FRACTION + 1
_SQUARE_FRACTION = 14
_TOTAL_DIGITS = 3  # binary ones; more would tell the number of matches


class Compared(NamedTuple):
    """Each is for the positives, and then for the negatives."""

    shares: Bits  # for each model and band, the part of the class that lies in it or below
    totals: Bits  # rounded down
    gaps: Bits  # the mean squared gap


def compare(
    party: Party, rows: SharedRows, counts: Counts, noise: Noise, figure: str, part: float
) -> Compared:
    """`rows` has the two models' bands as its features. `part` is of the privacy budget."""
    classes = Bits.concatenate(kept_classes(party, counts))
    upto = to_ints(party, classes, classes.width, signed=True).reshape(2, 2, rows.size).cumsum(axis=2)
    ends = upto.map(lambda values: np.repeat(values[..., -1:], rows.size, axis=2))
    shares = evaluate(party, _ratio, addends(party, upto), addends(party, ends), _CURVE_FRACTION)

    tops = to_ints(party, shares, _RANK_FRACTION + 3, signed=True).reshape(2, 2, rows.size)
    ranks = tops + tops.map(lambda values: np.pad(values[..., :-1], ((0, 0), (0, 0), (1, 0))))
    # By model, band and label. A row of label 0 is ranked among the positives.
    table = ranks.map(lambda values: values.transpose(1, 2, 0).reshape(2, -1)) * np.array([[1], [-1]])
    gaps = Lookup(party, rows.buckets << 1 | rows.label, 2 * rows.size).sums(table, len(rows))
    member, label = (Bits.from_flags(party, flags) for flags in (rows.member, rows.label))
    squares = Bits.concatenate(evaluate(party, _square_by_class, addends(party, gaps), member, label))

    sensitivity = LARGEST_SQUARE * 2**_SQUARE_FRACTION * math.sqrt(2 / part)
    bits = ((len(rows) << _SQUARE_FRACTION) + noise.largest(sensitivity) + 1).bit_length() + 1
    sums = to_ints(party, squares, bits).reshape(2, len(rows)).sum(axis=1)
    sums, totals = noise.add(party, figure, sums, sensitivity), addends(party, _totals(upto))
    means = evaluate(party, _mean, addends(party, sums), totals)
    return Compared(shares, evaluate(party, _leading_digits, totals), means)


def read(shares: Array, totals: Array, gaps: Array) -> tuple[Array, Array, Array]:
    """From the opened `Compared`: rough counts by model, class and band; the totals; and the gaps."""
    parts = np.diff(shares.reshape(2, 2, -1), prepend=0) / 2**_CURVE_FRACTION
    return parts.transpose(1, 0, 2) * totals[:, None], totals, gaps / 2**_SQUARE_FRACTION


def _totals(upto: Ints) -> Ints:
    return upto[:, 0, -1]


def _ratio(count: Addends, total: Addends, fraction: int) -> Bits:
    return divide(add(*count), add(*total), fraction, 0)


def _square_by_class(gap: Addends, member: Bits, label: Bits) -> list[Bits]:
    signed = add(*gap)
    size = negate_if(signed[-1], signed)[_RANK_FRACTION - _SQUARE_FRACTION // 2 : -1]
    square = multiply(size, size)
    square = saturate(square.resize(square.width + 1), _SQUARE_FRACTION)[:-1]
    return [square & label, square & (member ^ label)]


def _mean(total: Addends, count: Addends) -> Bits:
    return divide(add(*total), add(*count), 0, _SQUARE_FRACTION)


def _leading_digits(total: Addends) -> Bits:
    signed = add(*total)
    count = signed & ~signed[-1]
    return Bits.join([count[place] & ~any_of(count[place + _TOTAL_DIGITS :]) for place in range(count.width)])
