"""Steps that turn shared counts into the figures that are shown."""

from mpcnode.compute.circuits import any_of, subtract
from mpcnode.compute.fixed import logarithm
from mpcnode.compute.shares import Bits


def log_odds(positives: Bits, negatives: Bits, fraction: int) -> tuple[Bits, Bits, Bits]:
    """A circuit for ln(positives / negatives), and the counts doubled. A lone class adds 0.5 to both."""
    is_one_class = any_of(positives) ^ any_of(negatives)
    first, second = (Bits.join([is_one_class, count]) for count in (positives, negatives))
    return subtract(logarithm(first, fraction), logarithm(second, fraction)), first, second
