"""What noise does to an information value: a bias, which is taken off, and a spread, which is reported.

Both come from the noisy counts, by Taylor's expansion. A bucket has p positives and q negatives, which are
the parts a and b of their classes; m = (a + b) / 2. Noise of scale σ on p and on p + q gives its WOE the
variance v = (σ/p + σ/q)² + (σ/q)². Its term f = (a - b)·woe is then too large by c = m·(1 - m)·v on average,
and has a variance of about 2c·max(2f - c, c). Counts are kept away from 0, so v is held below 1/2.

Cost: about 3,000 ANDs a bucket.
"""

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import add, any_of, maximum, multiply, subtract
from mpcnode.compute.fixed import divide, saturate
from mpcnode.compute.shares import Bits

# Places after the point.
FRACTION = 24  # of f and c
_RATIO_FRACTION = FRACTION // 2  # of σ/p
_COARSE_FRACTION = 14  # of m, and of f and c in the variance's last factor
_VARIANCE_FRACTION = FRACTION + _COARSE_FRACTION


def bias_and_variance(doubled_counts: list[Bits], m: Bits, f: Bits, sigma: float) -> tuple[Bits, Bits]:
    """Both are unsigned. All wires of m lie after the point."""
    of_p, of_q = (_sigma_over(count, sigma, _RATIO_FRACTION) for count in doubled_counts)
    of_both = add(of_p, of_q, of_p.width + 1)
    v = saturate(_signed(add(multiply(of_both, of_both), multiply(of_q, of_q))), FRACTION)[:-1]
    c = multiply(v, multiply(m[-_COARSE_FRACTION:], ~m[-6:])[6:])[_COARSE_FRACTION:]
    spare = FRACTION - _COARSE_FRACTION
    twice_f, coarse = f[spare - 1 : FRACTION + 7], _signed(c[spare:])
    spread = maximum(subtract(twice_f, coarse), coarse, signed=True)
    return c, Bits.join([c.constant(0, 1), multiply(c, spread[:-1])])


def coarse_variance(variance: Bits, rarer_class: Bits, sigma: float) -> Bits:
    """A value's variance up to its highest bit, since further ones would give the number of matches."""
    # Buckets that counted as empty may hide a few rows: σ/4 of the rarer class stands for them.
    doubled = Bits.join([rarer_class.constant(1, 1), rarer_class])
    hidden = _sigma_over(doubled, sigma, _VARIANCE_FRACTION // 2 - 2)
    total = add(variance, multiply(hidden, hidden))
    return Bits.join([any_of(total[place:]) for place in range(total.width)])


def standard_errors(coarse_variances: Array) -> Array:
    errors: Array = np.sqrt((coarse_variances + 1.0) / 2 ** (_VARIANCE_FRACTION + 0.5))
    return errors


def ratio(dividend: Bits, divisor: Bits, fraction: int, whole: int) -> Bits:
    """`divide` for unsigned numbers."""
    return divide(_signed(dividend), _signed(divisor), fraction, whole)[:-1]


def _sigma_over(doubled: Bits, sigma: float, fraction: int) -> Bits:
    """σ / count, held below 2; 0 for no rows."""
    dividend = round(2 * sigma * 2**fraction)
    return ratio(doubled.constant(dividend, dividend.bit_length()), doubled, 0, fraction + 1)


def _signed(count: Bits) -> Bits:
    return count.resize(count.width + 1)
