"""Fixed-point circuits: rounding, division, the logarithm and the sigmoid.

A number with `fraction` places is held as the integer number·2^fraction, in two's complement unless it is
said to be unsigned. Results depend on the values alone: no step has a chance of error or of wrapping round.
Costs are ANDs an instance, for operands of w wires.
"""

import itertools
import math

from mpcnode.compute.circuits import (
    add_many,
    add_with_carry,
    any_of,
    look_up,
    multiply,
    mux,
    subtract,
)
from mpcnode.compute.shares import Bits

CHANCE_FRACTION = 14
_GUARD_PLACES = 4


def saturate(a: Bits, width: int) -> Bits:
    """The nearest number that `width` wires can hold. Cost: w."""
    if a.width <= width:
        return a.resize(width, signed=True)
    sign = a[-1]
    is_outside = any_of(a[width - 1 : -1] ^ sign)
    return Bits.join([mux(is_outside, (~sign).resize(width - 1, signed=True), a[: width - 1]), sign])


def round_off(a: Bits, places: int) -> Bits:
    """a / 2^places to the nearest integer, halves upward. Cost: w."""
    return add_with_carry(a[places:].resize(a.width - places + 1, signed=True), 0, a[places - 1])[:-1]


def to_decimal(a: Bits, fraction: int, digits: int) -> Bits:
    """a in whole units of 10^-digits, so that opening it shows no more than is printed."""
    return round_off(multiply(a, 10**digits, signed=True), fraction)


def negate_if(choice: Bits, a: Bits) -> Bits:
    return add_with_carry(a ^ choice, 0, choice)[:-1]


def divide(a: Bits, b: Bits, fraction: int, whole: int) -> Bits:
    """a / b with `fraction` places, rounded toward 0 and held below 2^whole in size; 0 unless b > 0.

    By non-restoring division. Cost: w for each of the whole + fraction places.
    """
    places = whole + fraction
    dividend = Bits.join([a.constant(0, fraction), negate_if(a[-1], a)])
    dividend = dividend.resize(max(dividend.width, places + 1))
    divisor = b[:-1]
    rest = subtract(dividend[places:], divisor, max(dividend.width - places, divisor.width) + 1)
    is_too_large = ~rest[-1]
    rest = rest[: b.width]
    quotient = a[:0]
    for place in reversed(range(places)):
        was_enough = ~rest[-1]
        doubled = Bits.join([dividend[place], rest[:-1]])
        rest = add_with_carry(doubled, divisor.resize(b.width) ^ was_enough, was_enough)[:-1]
        quotient = Bits.join([~rest[-1], quotient])
    is_defined = any_of(divisor) & ~b[-1]
    return negate_if(a[-1], ((quotient | is_too_large) & is_defined).resize(places + 1))


def logarithm(a: Bits, fraction: int) -> Bits:
    """ln a for an unsigned integer a ≥ 1, to within two units in the last place.

    Shifts bring a into [1/2, 1). Factors 1 + 2^-k, a shift and an addition each, then bring it so close
    to 1 that ln x = x - 1 will do (Briggs's method). The result is what the factors' logarithms add up to.
    Cost: about 1.5·fraction².
    """
    places = fraction + _GUARD_PLACES
    width = places + a.width.bit_length() + 1

    def term(value: float) -> Bits:
        return a.constant(round(value * 2**places), width)

    terms = [term(a.width * math.log(2) - 1)]
    x = a
    for shift in (1 << level for level in reversed(range((a.width - 1).bit_length()))):
        has_room = ~any_of(x[-shift:])
        x = mux(has_room, x << shift, x)
        terms.append(has_room & term(-shift * math.log(2)))
    x = Bits.join([a.constant(0, places), x])[-places:]
    for k in range(1, fraction // 2 + 2):
        grown = add_with_carry(x, x >> k)
        x = mux(grown[-1], x, grown[:-1])
        terms.append(~grown[-1] & term(-math.log1p(2**-k)))
    return add_many([*terms, x], width)[_GUARD_PLACES:]


def sigmoid(a: Bits, fraction: int, step_places: int = 4) -> Bits:
    """1 / (1 + e^-a), unsigned and below 1, with CHANCE_FRACTION places.

    It comes from a table with steps of 2^-step_places, for the middle of the step that holds a.
    Cost: about 200, or half that with each place fewer.
    """
    return _by_step(a, fraction - step_places, _chances_below_half(step_places), CHANCE_FRACTION) ^ ~a[-1]


def sigmoid_slope(a: Bits, fraction: int, places: int, step_places: int = 4) -> Bits:
    """p·(1 - p) for p = sigmoid(a), unsigned and never 0. Cost: about 10, in a circuit that has p too."""
    chances = [chance / 2**CHANCE_FRACTION for chance in _chances_below_half(step_places)]
    table = [max(1, round(p * (1 - p) * 2**places)) ^ 1 for p in chances]
    return _by_step(a, fraction - step_places, table, places - 1) ^ 1


def _chances_below_half(step_places: int) -> list[int]:
    middles = ((step + 0.5) / 2**step_places for step in itertools.count())
    return list(itertools.takewhile(bool, (round(2**CHANCE_FRACTION / (1 + math.exp(x))) for x in middles)))


def _by_step(a: Bits, spare_places: int, table: list[int], width: int) -> Bits:
    """The entry for the size of a, and 0 past the table's end."""
    # The steps mirror each other about 0, so flipping bits stands in for negation.
    size = a[spare_places:-1] ^ a[-1]
    index_width = (len(table) - 1).bit_length()
    return look_up(size[:index_width], table, width) & ~any_of(size[index_width:])
