"""Shared samples of the discrete Gaussian, in which x has a chance in proportion to exp(-x² / 2σ²).

Each party's random bits are its XOR shares of secret ones, which a circuit turns into a sample by Walker's
alias method: some bits pick a row of a public table, and 64 more choose between the row's two values.
A wider sample is d + 8·r, from a narrow digit d and a sample r that is drawn in the same way. The digit
smooths out the steps of 8, so the sum is a discrete Gaussian too (Micciancio and Walter 2017).
A sample is within 2^-60 of the true distribution in statistical distance, for any σ up to 2^100.

Reveals: σ and the number of samples.
Cost: at most 360 ANDs a sample up to σ = 27, and as many again for each further factor of 8.
"""

import math
from decimal import Decimal, localcontext
from functools import lru_cache

import numpy as np

from mpcnode.compute.circuits import add_many, evaluate, less_than, look_up, mux
from mpcnode.compute.fixed import negate_if
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.crypto.aes import Prg

_TAIL = 9.4  # in units of σ; less than 2^-65 of the distribution lies beyond
_COIN_BITS = 64
# The sum's error is about 2·exp(-2π² / (8²/16² + 1/σ²)) for an r of scale σ > 2.7: below 2^-70.
_WIDEST_TABLE, _DIGIT_SIGMA, _DIGIT_PLACES = 27, 16, 3


def sample(party: Party, prg: Prg, sigma: float, count: int) -> Bits:
    """Signed samples. `prg` gives this party's secret bits."""
    digits, top_variance = _split(sigma)
    top = _draw(party, prg, top_variance, count)
    if not digits:
        return top
    drawn = _draw(party, prg, _DIGIT_SIGMA**2, digits * count)
    parts = [drawn.take(slice(digit * count, (digit + 1) * count)) for digit in range(digits)]
    return evaluate(party, _combine, (*parts, top), largest_sample(sigma).bit_length() + 1)


def largest_sample(sigma: float) -> int:
    """No sample is larger in size, so a ring can be made wide enough."""
    digits, top_variance = _split(sigma)
    variances = [_DIGIT_SIGMA**2] * digits + [top_variance]
    return sum(_reach(variance) << _DIGIT_PLACES * place for place, variance in enumerate(variances))


def _split(sigma: float) -> tuple[int, float]:
    """The number of digits, and the variance that is left for the top part."""
    digits, variance = 0, sigma * sigma
    while variance > _WIDEST_TABLE**2:
        digits, variance = digits + 1, (variance - _DIGIT_SIGMA**2) / 4**_DIGIT_PLACES
    return digits, variance


def _reach(variance: float) -> int:
    return math.ceil(_TAIL * math.sqrt(variance))


def _draw(party: Party, prg: Prg, variance: float, count: int) -> Bits:
    widths = _reach(variance).bit_length(), _COIN_BITS, 1
    row, coin, sign = (Bits(party.index, prg.array((n, -(-count // 8)), np.uint8), count) for n in widths)
    return evaluate(party, _from_table, row, coin, sign, variance)


def _from_table(row: Bits, coin: Bits, sign: Bits, variance: float) -> Bits:
    thresholds, aliases = alias_table(variance)
    is_own = less_than(coin, look_up(row, thresholds, _COIN_BITS))
    size = mux(is_own, row, look_up(row, aliases, row.width))
    return negate_if(sign, size.resize(size.width + 1))


def _combine(parts: tuple[Bits, ...], width: int) -> Bits:
    terms = [part.resize(width, signed=True) << _DIGIT_PLACES * place for place, part in enumerate(parts)]
    return add_many(terms, width)


@lru_cache(maxsize=64)
def alias_table(variance: float) -> tuple[list[int], list[int]]:
    """For a sample's size: row m gives m if the coin is below thresholds[m], and otherwise aliases[m]."""
    reach, full = _reach(variance), 1 << _COIN_BITS
    rows = 1 << reach.bit_length()
    with localcontext(prec=40):  # decimals, unlike floats, are exact enough and alike on all machines
        weights = [(2 if m else 1) * (-m * m / (2 * Decimal(variance))).exp() for m in range(reach + 1)]
        scale = rows * full / sum(weights, Decimal())
        masses = [int(weight * scale) for weight in weights] + [0] * (rows - reach - 1)
    masses[0] += rows * full - sum(masses)

    thresholds, aliases = [0] * rows, list(range(rows))
    light = [m for m in range(rows) if masses[m] < full]
    heavy = [m for m in range(rows) if masses[m] >= full]
    while light:
        row, donor = light.pop(), heavy.pop()
        thresholds[row], aliases[row] = masses[row], donor
        masses[donor] -= full - masses[row]
        (light if masses[donor] < full else heavy).append(donor)
    return thresholds, aliases
