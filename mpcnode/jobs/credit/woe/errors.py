"""What noise does to an information value: a bias, which is taken off, and a spread, which is reported.

Both come from the noisy counts, by Taylor's expansion. A bucket has p positives and q negatives, which are
the parts a and b of their classes; m = (a + b) / 2. Noise of scale σ on p and on p + q gives its WOE the
variance v = (σ/p + σ/q)² + (σ/q)². Its term f = (a - b)·woe is then too large by c = m·(1 - m)·v on average,
and has a variance of about 2c·max(2f - c, c). Counts are kept away from 0, so v is held below 1/2.

Reveals: the shape. Cost: about 5,000 ANDs a bucket.
"""

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import add, any_of, evaluate, maximum, minimum, multiply, subtract
from mpcnode.compute.convert import addends, to_ints
from mpcnode.compute.fixed import divide, saturate
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.jobs.credit.woe.evidence import Evidence, fraction_for
from mpcnode.shared.label_counts import Addends

# Places after the point.
_RATIO_FRACTION = 12  # of σ/p
_PART_FRACTION = 14  # of a, b and f
_BIAS_FRACTION = 22
_VARIANCE_FRACTION = _BIAS_FRACTION + _PART_FRACTION
_RING = _VARIANCE_FRACTION + 16


def correct_for_noise(party: Party, values: Bits, evidence: Evidence) -> tuple[Bits, Bits]:
    """The values less their bias, and their errors as `standard_errors` reads them."""
    size, fraction, sigma = evidence.size, fraction_for(evidence.size), evidence.sigma
    totals = [total.repeat(size) for total in evidence.totals]
    terms = evaluate(party, _bias_and_variance, evidence.counts, totals, evidence.woe, fraction, sigma)
    sums = to_ints(party, Bits.concatenate(terms), _RING).reshape(2, -1, size).sum(axis=2)
    bias, variance = addends(party, sums[0]), addends(party, sums[1])
    return evaluate(party, _corrected, values, bias, variance, evidence.totals, fraction, sigma)


def standard_errors(opened: Array) -> Array:
    """Only a variance's highest bit is opened, since further ones would give the number of matches."""
    errors: Array = np.sqrt((opened + 1.0) / 2 ** (_VARIANCE_FRACTION + 0.5))
    return errors


def _bias_and_variance(
    counts: list[Bits], totals: list[Bits], woe: Bits, fraction: int, sigma: float
) -> list[Bits]:
    of_p, of_q = (_sigma_over(count, sigma, _RATIO_FRACTION) for count in counts)
    of_both = add(of_p, of_q, of_p.width + 1)
    v = add(multiply(of_both, of_both), multiply(of_q, of_q))[2 * _RATIO_FRACTION - _BIAS_FRACTION :]
    v = saturate(_signed(v), _BIAS_FRACTION)[:-1]
    a, b = (
        divide(_signed(count), _signed(total), _PART_FRACTION, 0)
        for count, total in zip(counts, totals, strict=True)
    )
    m = add(a, b)[1:]
    c = multiply(v, multiply(m, ~m[-6:])[6:])[_PART_FRACTION : _PART_FRACTION + _BIAS_FRACTION]

    f = multiply(subtract(a, b), saturate(woe[fraction - 7 :], 12), signed=True)[7:]
    coarse = c[_BIAS_FRACTION - _PART_FRACTION :].resize(f.width + 1)
    spread = maximum(subtract(Bits.join([f.constant(0, 1), f]), coarse), coarse, signed=True)
    variance = Bits.join([c.constant(0, 1), multiply(c, spread[:-1])])
    return [c.resize(_RING), variance.resize(_RING)]


def _corrected(
    value: Bits, bias: Addends, variance: Addends, totals: list[Bits], fraction: int, sigma: float
) -> tuple[Bits, Bits]:
    aligned = Bits.join([value.constant(0, fraction), add(*bias)])[_BIAS_FRACTION:]
    unbiased = subtract(value, aligned[: value.width])
    # Buckets that counted as empty may hide a few rows: σ/4 of the rarer class stands for them.
    hidden = _sigma_over(minimum(totals[0], totals[1]) | 1, sigma, _VARIANCE_FRACTION // 2 - 2)
    total = add(add(*variance), multiply(hidden, hidden))
    return unbiased & ~unbiased[-1], Bits.join([any_of(total[place:]) for place in range(total.width)])


def _sigma_over(doubled: Bits, sigma: float, fraction: int) -> Bits:
    """σ / count, unsigned and held below 2; 0 for no rows."""
    dividend = round(2 * sigma * 2**fraction)
    return divide(doubled.constant(dividend, dividend.bit_length() + 1), _signed(doubled), 0, fraction + 1)[
        :-1
    ]


def _signed(count: Bits) -> Bits:
    return count.resize(count.width + 1)
