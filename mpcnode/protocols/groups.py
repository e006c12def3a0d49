"""The best row of each secret group.

Once `radix` has sorted the rows by group and rank, a group's best is the one whose predecessor is of another
group. That bit goes back through the same switches.
Reveals: the shape, and the random permutations of `radix`.
Cost: a radix sort of the groups and ranks alone.
"""

import numpy as np

from mpcnode.arrays import Flags
from mpcnode.compute.circuits import equal, evaluate
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.protocols.orders import RoundTrip
from mpcnode.protocols.radix import sorting_order

_DIGIT_BITS = 3


def first_in_group(party: Party, groups: Bits, ranks: Bits) -> Flags:
    """Shares of whether each row has the lowest rank of its group. Of equal ranks, the earlier row wins."""
    if groups.count < 2:
        return np.full(groups.count, party.index, np.uint8)
    keys, trips = Bits.join([ranks, groups]), []
    for unsorted in range(keys.width, 0, -_DIGIT_BITS):
        trips.append(RoundTrip(party, sorting_order(party, keys[-unsorted:][:_DIGIT_BITS]), back_width=1))
        keys = keys[-max(unsorted - _DIGIT_BITS, groups.width) :]  # a rank is needed only until it is sorted
        keys = Bits.from_rows(party, trips[-1].forward(keys.to_rows(), keys.width), keys.width)

    is_first = ~evaluate(party, equal, keys.take(slice(1, None)), keys.take(slice(-1)))
    flags = np.append(np.uint8(party.index), is_first.to_flags())[:, None]
    while trips:
        flags = trips.pop().back(flags)
    return flags[:, 0]
