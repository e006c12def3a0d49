"""Order statistics of a union, found a digit at a time from counts.

`open_quantiles` is the search over the range of values that Aggarwal, Mishra and Pinkas (2004) give for many
parties, with 15 guesses a pass, no early stop, and a rank that stays secret. `below_rank` is not theirs: it
is a radix selection on shared keys, which opens nothing.
"""

import math

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.compute.circuits import evaluate
from mpcnode.compute.convert import is_negative, mask_rows, widen
from mpcnode.compute.opening import open_flags
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints

FLOAT_BITS = 64

_SIGN = np.uint64(1 << 63)
_QUANTILE_DIGIT = 4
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


def digit_width(count: int, is_far: bool) -> int:
    return max(2 if is_far else 1, min(4, int(math.log2(1 + _SMALL_PASS / max(count, 1)))))


def _split_by_digit(members: Bits, digit: Bits) -> Bits:
    """Wire v is set for the members whose digit is v."""
    groups = [members]
    for bit in reversed(list(digit)):
        ones = [group & bit for group in groups]
        groups = [half for group, one in zip(groups, ones, strict=True) for half in (group ^ one, one)]
    return Bits.join(groups)


def open_quantiles(party: Party, columns: list[Array], parts: int, all_rows: int, key: str) -> Array:
    """Where to cut each column of floats, both parties' together, into `parts` of equal frequency.

    Of a column's N values that are not NaN, quantile j is the one of rank `j * N // parts`, or NaN if N is 0.
    Reveals: the quantiles, to both. Each opened bit says whether a public number is above a quantile, so it
    follows from them. N and the counts stay hidden.
    Cost: 16 passes, each of 15 small comparisons a quantile.
    """
    own = [np.sort(float_to_key(column[~np.isnan(column)])) for column in columns]
    fractions = np.arange(1, parts)[:, None]
    digits = np.arange(1, 1 << _QUANTILE_DIGIT, dtype=np.uint64)
    found = np.zeros((len(columns), parts - 1), np.uint64)
    for shift in reversed(range(0, FLOAT_BITS, _QUANTILE_DIGIT)):
        guesses = found[..., None] + (digits << np.uint64(shift))
        # The two sides' margins add up to less than 0 just where a guess is too high.
        margins = np.array(
            [
                fractions * len(keys) - parts * np.searchsorted(keys, guess)
                for keys, guess in zip(own, guesses, strict=True)
            ]
        )
        shared = Ints(party.index, margins.astype(np.uint64).ravel(), (parts * all_rows).bit_length() + 1)
        too_high = open_flags(party, is_negative(party, shared).to_flags(), key).reshape(guesses.shape)
        found += (too_high == 0).sum(axis=-1, dtype=np.uint64) << np.uint64(shift)
    return np.where(found & _SIGN, found ^ _SIGN, ~found).view(np.float64)


def float_to_key(numbers: Array) -> Array:
    """Unsigned integers in the order of the floats. The two zeros tie."""
    bits = (numbers + 0.0).view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits ^ _SIGN)


def key_to_float(keys: Bits) -> Bits:
    """The inverse of `float_to_key`, on shares."""
    sign = ~keys[FLOAT_BITS - 1]
    return Bits.join([keys[: FLOAT_BITS - 1] ^ sign, sign])
