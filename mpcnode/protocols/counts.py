"""For each of a party's items, shares of the other party's count of it, or of 0.

Reveals: the two sizes. Cost: a circuit-PSI each way, with the counts as payloads.
"""

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.compute.convert import mask_rows, to_ints
from mpcnode.compute.party import OWNERS, Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.packing import values_to_rows
from mpcnode.protocols.circuit_psi import by_item, circuit_psi, circuit_psi_bytes
from mpcnode.protocols.orders import OT_BITS, permutation_bytes


def peer_counts(
    party: Party, items: Blocks, counts: Array, sizes: tuple[int, int], cap: int, bits: int
) -> list[Ints]:
    """By party, mod 2^bits. A count above `cap` is taken as `cap`."""
    width = cap.bit_length()
    payload = values_to_rows(np.minimum(counts, cap), width)
    found = []
    for owner in OWNERS:
        bins = circuit_psi(party, owner, items, sizes, None if party.index == owner else payload, width)
        by_bin = Bits.join([Bits.from_flags(party, bins.member), Bits.from_rows(party, bins.payload, width)])
        found.append(by_item(party, owner, bins, by_bin.to_rows(), by_bin.width, sizes[owner]))
    shared = Bits.from_rows(party, np.concatenate(found), 1 + width)
    masked = mask_rows(party, shared[0].to_flags(), shared[1:].to_rows(), width)
    both = to_ints(party, Bits.from_rows(party, masked, width), bits)
    return [both[: sizes[0]], both[sizes[0] :]]


def peer_counts_bytes(sizes: tuple[int, int], cap: int, bits: int) -> float:
    width = cap.bit_length()
    matching = sum(
        circuit_psi_bytes(sizes, o, width) + permutation_bytes(sizes[o] * 4 // 3, width) for o in OWNERS
    )
    return matching + sum(sizes) * width * (OT_BITS + bits) / 8
