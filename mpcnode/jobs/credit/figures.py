"""Steps that turn shared counts into the figures that are shown."""

from collections.abc import Callable

import numpy as np

from mpcnode.compute.circuits import any_of, evaluate, subtract
from mpcnode.compute.convert import to_bits, to_ints
from mpcnode.compute.fixed import logarithm
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints


def log_odds(positives: Bits, negatives: Bits, fraction: int) -> tuple[Bits, Bits, Bits]:
    """A circuit for ln(positives / negatives), and the counts doubled. A lone class adds 0.5 to both."""
    is_one_class = any_of(positives) ^ any_of(negatives)
    first, second = (Bits.join([is_one_class, count]) for count in (positives, negatives))
    return subtract(logarithm(first, fraction), logarithm(second, fraction)), first, second


def widened(party: Party, counts: Ints, bits: int) -> Ints:
    """Signed numbers, flattened, in a larger ring."""
    return to_ints(party, to_bits(party, counts), bits, signed=True)


def reduce_runs(party: Party, extreme: Callable[[Bits, Bits], Bits], values: Bits, length: int) -> Bits:
    """The `minimum` or `maximum` of each run of `length` instances."""
    while length > 1:
        places, length = np.arange(values.count).reshape(-1, length), -(-length // 2)
        halves = places[:, :length], places[:, -length:]
        values = evaluate(party, extreme, *(values.take(half.ravel()) for half in halves))
    return values
