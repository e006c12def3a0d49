"""Weights of evidence (WOE) and information values (IV) from shared counts.

Reveals: the shape. Cost: two logarithms a bucket and two divisions a feature.
"""

import math
from dataclasses import dataclass

from mpcnode.compute.circuits import add, evaluate, maximum, subtract
from mpcnode.compute.convert import addends, to_ints
from mpcnode.compute.fixed import divide, to_decimal
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.figures import log_odds
from mpcnode.protocols.multiply import Factor
from mpcnode.shared.label_counts import Addends, Counts


@dataclass(frozen=True)
class Evidence:
    """Lists hold the positives and then the negatives. Counts are doubled, as `log_odds` gives them."""

    woe: Bits  # of each bucket
    counts: list[Bits]  # in each bucket
    totals: list[Bits]  # in each feature
    size: int
    sigma: float  # of the counts' noise


def fraction_for(size: int) -> int:
    """The places of a WOE or an IV."""
    # A half added to each of many one-class buckets can outweigh a total of 1, and magnify any error.
    return 15 + size.bit_length()


def weigh_evidence(party: Party, counts: Counts, size: int) -> Evidence:
    """Each bucket's log-odds, less those of its whole feature."""
    fraction = fraction_for(size)
    classes, buckets = _classes(party, counts), len(counts.sizes)
    with_totals = Ints.concatenate([classes, classes.reshape(2, -1, size).sum(axis=2)], axis=1)
    results = evaluate(party, _log_odds, [addends(party, with_totals[side]) for side in (0, 1)], fraction)
    odds, *doubled = (bits.take(slice(buckets)) for bits in results)
    total_odds, *totals = (bits.take(slice(buckets, None)) for bits in results)
    is_one_class = totals[0][0]
    woe = evaluate(party, _against_totals, odds, total_odds.repeat(size), is_one_class.repeat(size))
    return Evidence(woe, doubled, totals, size, counts.sigma)


def information_values(party: Party, evidence: Evidence) -> Bits:
    """Σ (pos/POS - neg/NEG)·woe, as the mean WOE of the positives less that of the negatives."""
    woe, size = evidence.woe, evidence.size
    bits = min(64, woe.width + evidence.counts[0].width + size.bit_length())
    weights = Ints.concatenate([to_ints(party, woe, bits, signed=True)] * 2)
    products = Factor(party, Bits.concatenate(evidence.counts), signed=False).times(weights)
    sums = [addends(party, products.reshape(2, -1, size)[side].sum(axis=1)) for side in (0, 1)]
    return evaluate(party, _difference_of_means, sums, evidence.totals, woe.width + size.bit_length())


def shown_woe(party: Party, evidence: Evidence, counts: Counts, min_bucket: int, digits: int) -> Bits:
    """As from `to_decimal`, with 0 for small buckets."""
    is_large = counts.is_large(party, min_bucket)
    return evaluate(party, _rounded_if, evidence.woe, is_large, fraction_for(evidence.size), digits)


def _rounded_if(woe: Bits, is_large: Bits, fraction: int, digits: int) -> Bits:
    return to_decimal(woe & is_large, fraction, digits)


def _classes(party: Party, counts: Counts) -> Ints:
    """The positives and the negatives, unsigned.

    Noise is kept from the logarithms: a bucket that may be empty counts as empty, and in the others no
    class has fewer rows than half the noise's scale.
    """
    classes = Ints.concatenate([counts.positives[None], counts.negatives[None]])
    if not counts.sigma:
        return classes.narrow(classes.bits - 1)
    is_large = counts.is_large(party).tile(2)
    raised = evaluate(party, _raised, addends(party, classes), is_large, math.ceil(counts.sigma / 2))
    return to_ints(party, raised, raised.width).reshape(2, -1)


def _raised(count: Addends, is_large: Bits, floor: int) -> Bits:
    return maximum(add(*count), floor, signed=True)[:-1] & is_large


def _log_odds(classes: list[Addends], fraction: int) -> tuple[Bits, Bits, Bits]:
    return log_odds(add(*classes[0]), add(*classes[1]), fraction)


def _against_totals(odds: Bits, total_odds: Bits, is_one_class: Bits) -> Bits:
    return subtract(odds, total_odds, odds.width + 1, signed=True) & ~is_one_class


def _difference_of_means(sums: list[Addends], totals: list[Bits], width: int) -> Bits:
    first, second = (
        divide(add(*parts), total.resize(total.width + 1), 0, width)
        for parts, total in zip(sums, totals, strict=True)
    )
    return subtract(first, second)
