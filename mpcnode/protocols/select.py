"""Order statistics of a union, found a digit at a time from counts.

`open_quartiles` is the search over the range of values that Aggarwal, Mishra and Pinkas (2004) give for many
parties, with a rank that stays secret, and cut short so that it shows no exact value. `below_rank` is not
theirs: it is a radix selection on shared keys, which opens nothing.
"""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.compute.circuits import evaluate
from mpcnode.compute.convert import is_negative, mask_rows, widen
from mpcnode.compute.opening import open_flags
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.protocols.orders import OT_BITS

Quartiles = tuple[Decimal, ...]
CountBelow = Callable[[list[Decimal]], Array]  # how many of one party's values are below each bound

FLOAT_BITS = 64
DECIMAL_DIGITS = 50  # enough for exact sums of quartiles
FEWEST_VALUES = 5

_SIGN = np.uint64(1 << 63)
_POWERS = [Decimal(10) ** exponent for exponent in range(-300, 310)]
FIRST_BOUNDS = [Decimal("Infinity"), *_POWERS, *(-power for power in _POWERS)]  # whatever the values
_PASSES = 21  # the sign, and the digits of a 64-bit integer
_STEPS_APART = 4  # of the outer quartiles, at which rounding is fine enough
QUARTILE_COMPARISONS = 2 * len(_POWERS) + _PASSES * 3 * 9  # for one column
_SMALL_PASS = 1 << 15  # below this many counted bits, a pass costs only its rounds


def below_rank(party: Party, keys: Bits, rank: int) -> Flags:
    """Shares of whether each unsigned key is less than the key of this rank, the lowest being rank 0.

    Reveals: nothing. The key of that rank is never assembled, let alone opened.
    Cost: three OTs and about four bytes for each bit of a key, and one small comparison a digit. Small
    tables and far links take wider digits, which cost more OTs and fewer rounds.
    """
    count = keys.count
    below = np.zeros(count, np.uint8)
    if not count:
        return below
    tied = np.full(count, party.index, np.uint8)  # whose digits so far are those of the key sought
    step = digit_width(count, party.settings.link == "far")
    for top in range(keys.width, 0, -step):
        digit = keys[max(0, top - step) : top]
        groups = evaluate(party, _split_by_digit, Bits.from_flags(party, tied), digit).to_matrix().T
        if_passed = below ^ np.bitwise_xor.accumulate(groups[:-1])
        counts = widen(party, if_passed, count.bit_length() + 1).sum(1)
        is_passed = is_negative(party, counts - (rank + 1)).to_flags()
        # Passing a group puts it below, and makes the next group the tied one.
        changes = np.packbits(np.hstack((groups[:-1], groups[:-1] ^ groups[1:])), axis=1, bitorder="little")
        change = np.bitwise_xor.reduce(mask_rows(party, is_passed, changes, 2 * count))
        to_below, to_tied = np.unpackbits(change, count=2 * count, bitorder="little").reshape(2, count)
        below, tied = below ^ to_below, groups[0] ^ to_tied
    return below


def below_rank_bytes(count: int, width: int) -> float:
    return count * width * (3 * OT_BITS + 6.5 + count.bit_length()) / 8


def digit_width(count: int, is_far: bool) -> int:
    return max(2 if is_far else 1, min(4, int(math.log2(1 + _SMALL_PASS / max(count, 1)))))


def _split_by_digit(members: Bits, digit: Bits) -> Bits:
    """Wire v is set for the members whose digit is v."""
    groups = [members]
    for bit in reversed(list(digit)):
        ones = [group & bit for group in groups]
        groups = [half for group, one in zip(groups, ones, strict=True) for half in (group ^ one, one)]
    return Bits.join(groups)


def open_quartiles(
    party: Party, columns: Sequence[CountBelow], all_rows: int, key: str
) -> list[Quartiles | None]:
    """Of each column's N values, both parties' together, those of rank `j * N // 4`, rounded down.

    They are rounded to the largest power of ten that leaves the outer two `_STEPS_APART` or more. So a
    quartile is exact only where rounding changes nothing, or where half of all values equal it.
    Reveals: to both, the rounded quartiles, or None if N is below FEWEST_VALUES. Each opened bit follows
    from them. N and the counts stay hidden.
    Cost: 23 passes of small comparisons, whatever the values.
    """
    totals = np.array([count_below([Decimal("Infinity")])[0] for count_below in columns])

    def negatives(margins: Array) -> Bits:
        shares = margins.astype(np.uint64).ravel()
        return is_negative(party, Ints(party.index, shares, (4 * all_rows + FEWEST_VALUES).bit_length() + 1))

    def margins(column: int, quartile: int, bounds: list[Decimal]) -> Array:
        """The two sides' margins add up to less than 0 just where the quartile is below the bound."""
        own = quartile * totals[column] - 4 * columns[column](bounds)
        return np.asarray(own * (not is_too_few[column]))

    is_too_few = open_flags(party, negatives(totals - FEWEST_VALUES * party.index).to_flags(), key)
    places = range(len(columns))
    under_low = negatives(np.array([margins(at, 1, [-power for power in _POWERS]) for at in places]))
    under_high = negatives(np.array([margins(at, 3, _POWERS) for at in places]))
    is_inside = open_flags(party, evaluate(party, _only_second, under_low, under_high).to_flags(), key)
    steps = [_POWERS[flags.argmax()] for flags in is_inside.reshape(len(columns), -1)]
    found = [[-5 * step] * 3 for step in steps]
    is_open = is_too_few == 0
    with localcontext(prec=DECIMAL_DIGITS):
        for _ in range(_PASSES):
            own = np.zeros((len(columns), 3, 9), np.int64)  # a finished column is compared as zeros
            for at in np.flatnonzero(is_open).tolist():
                for j, low in enumerate(found[at]):
                    own[at, j] = margins(at, j + 1, [low + digit * steps[at] for digit in range(1, 10)])
            is_below = open_flags(party, negatives(own).to_flags(), key).reshape(own.shape)
            for at in np.flatnonzero(is_open).tolist():
                digits = (is_below[at] == 0).sum(axis=1).tolist()
                found[at] = [low + digit * steps[at] for low, digit in zip(found[at], digits, strict=True)]
                is_open[at] = found[at][2] - found[at][0] < _STEPS_APART * steps[at]
                steps[at] /= 10
    return [None if is_few else tuple(quartiles) for is_few, quartiles in zip(is_too_few, found, strict=True)]


def _only_second(first: Bits, second: Bits) -> Bits:
    return ~first & second


def nearest_float(number: Fraction | int) -> float:
    """Infinite past the largest."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def float_to_key(numbers: Array) -> Array:
    """Unsigned integers in the order of the floats. The two zeros tie."""
    bits = (numbers + 0.0).view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits ^ _SIGN)


def key_to_float(keys: Bits) -> Bits:
    """The inverse of `float_to_key`, on shares."""
    sign = ~keys[FLOAT_BITS - 1]
    return Bits.join([keys[: FLOAT_BITS - 1] ^ sign, sign])
