"""Weights of evidence (WOE) and information values (IV) from shared counts.

A bucket's positives and negatives are the parts a and b of their classes. Its WOE is ln(a / b), and a
feature's IV is the sum of its buckets' terms (a - b)·woe.

Reveals: the shape. Cost: four logarithms, two divisions and a product a bucket.
"""

import math
from typing import NamedTuple

from mpcnode.compute.circuits import add, evaluate, maximum, minimum, multiply, subtract
from mpcnode.compute.convert import addends, to_ints
from mpcnode.compute.fixed import to_decimal
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.figures import log_odds
from mpcnode.jobs.credit.results import DIGITS
from mpcnode.jobs.credit.woe.errors import FRACTION, bias_and_variance, coarse_variance, ratio
from mpcnode.shared.label_counts import Addends, Counts

_RING = 54  # holds a feature's terms or variances


class Evidence(NamedTuple):
    """WOE and IV have FRACTION places."""

    woe: Bits  # of each bucket
    values: Bits  # of each feature, less the noise's bias
    variances: Bits | None  # of the values, as `standard_errors` reads them


def weigh_evidence(party: Party, counts: Counts, size: int) -> Evidence:
    classes = _classes(party, counts).reshape(2, -1, size)
    totals = [addends(party, classes[side].sum(axis=1)) for side in (0, 1)]
    by_bucket = [addends(party, classes[side]) for side in (0, 1)]
    repeated = [tuple(addend.repeat(size) for addend in total) for total in totals]
    woe, terms = evaluate(party, _of_bucket, by_bucket, repeated, size, counts.sigma)
    sums = to_ints(party, Bits.concatenate(terms), _RING).reshape(len(terms), -1, size).sum(axis=2)
    sums_of_terms = [addends(party, sums[which]) for which in range(len(terms))]
    return Evidence(woe, *evaluate(party, _of_feature, sums_of_terms, totals, counts.sigma))


def shown_woe(party: Party, woe: Bits, counts: Counts, min_bucket: int) -> Bits:
    """As from `to_decimal`, with 0 for small buckets."""
    return evaluate(party, _rounded_if, woe, counts.is_large(party, min_bucket))


def _rounded_if(woe: Bits, is_large: Bits) -> Bits:
    return to_decimal(woe & is_large, FRACTION, DIGITS)


def _classes(party: Party, counts: Counts) -> Ints:
    """The positives and the negatives, unsigned.

    Noise is kept from the logarithms: a bucket that may be empty counts as empty, and in the others no
    class has fewer rows than half the noise's scale.
    """
    classes = Ints.concatenate([counts.positives, counts.negatives])
    if not counts.sigma:
        return classes.narrow(classes.bits - 1)
    is_large = counts.is_large(party).tile(2)
    raised = evaluate(party, _raised, addends(party, classes), is_large, math.ceil(counts.sigma / 2))
    return to_ints(party, raised, raised.width)


def _raised(count: Addends, is_large: Bits, floor: int) -> Bits:
    return maximum(add(*count), floor, signed=True)[:-1] & is_large


def _of_bucket(
    classes: list[Addends], totals: list[Addends], size: int, sigma: float
) -> tuple[Bits, list[Bits]]:
    """Its WOE; its term, less any bias; and under noise the term's variance."""
    # A half added to each of many one-class buckets can outweigh a total of 1, and magnify any error.
    places = 15 + size.bit_length()
    odds, *counts = log_odds(add(*classes[0]), add(*classes[1]), places)
    total_odds, *wholes = log_odds(add(*totals[0]), add(*totals[1]), places)
    is_one_class = wholes[0][0]
    woe = subtract(odds, total_odds, odds.width + 1, signed=True) & ~is_one_class
    a, b = (ratio(count, whole, places, 1) for count, whole in zip(counts, wholes, strict=True))
    term = multiply(subtract(a, b, a.width + 1), woe, signed=True)[2 * places - FRACTION :].resize(
        _RING, signed=True
    )
    woe = Bits.join([woe.constant(0, FRACTION - places), woe])
    if not sigma:
        return woe, [term]
    bias, variance = bias_and_variance(counts, add(a, b, a.width + 1)[: places + 1], term, sigma)
    return woe, [subtract(term, bias), variance.resize(_RING)]


def _of_feature(sums: list[Addends], totals: list[Addends], sigma: float) -> tuple[Bits, Bits | None]:
    value = add(*sums[0])
    if not sigma:
        return value, None
    rarer = minimum(add(*totals[0]), add(*totals[1]))
    return value & ~value[-1], coarse_variance(add(*sums[1]), rarer, sigma)
