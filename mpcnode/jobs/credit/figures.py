"""Steps that turn shared counts into the figures that are shown."""

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import any_of, subtract
from mpcnode.compute.fixed import logarithm
from mpcnode.compute.opening import open_bits
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits

Addends = tuple[Bits, Bits]  # from `convert.addends`


def log_odds(positives: Bits, negatives: Bits, fraction: int) -> tuple[Bits, Bits, Bits]:
    """A circuit for ln(positives / negatives), and the counts doubled. A lone class adds 0.5 to both."""
    is_one_class = any_of(positives) ^ any_of(negatives)
    first, second = (Bits.join([is_one_class, count]) for count in (positives, negatives))
    return subtract(logarithm(first, fraction), logarithm(second, fraction)), first, second


def open_decimals(party: Party, numbers: Bits, digits: int, key: str, to: int | None) -> Array | None:
    """Open what `to_decimal` gave, as floats."""
    opened = open_bits(party, numbers, key, to)
    if opened is None:
        return None
    spare = 64 - numbers.width
    decimals: Array = ((opened.astype(np.int64) << spare) >> spare) / 10**digits
    return decimals
