"""Line up two parties' rows over their hidden intersection.

A circuit-PSI gives shares of a member bit for each of the owner's rows. In the order of id hashes,
which both parties sort alike, a member's destination is the count of members before it, and the other
rows follow. The owner shuffles its rows, and the destinations are opened to the other party alone, to
whom they are a uniformly random permutation. That party later permutes whatever was computed on the
shuffled rows. So wide rows cross one network, where a joint shuffle would take them through two.

Both parties know the hash key. So an owner who is later shown the aligned table in the clear knows in
which order its matched ids stand there.

Reveals: the sizes, and to the helper a permutation that is independent of the data.
Cost: `locate`, a circuit-PSI and two narrow permutations; `align`, one permutation of whole rows.
"""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array, Blocks, Flags, Rows
from mpcnode.compute.convert import mask_ints, mask_rows, widen
from mpcnode.compute.opening import open_ints
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Ints
from mpcnode.crypto.permutation import invert, random_permutation, starting_with
from mpcnode.errors import ProtocolError
from mpcnode.ot.products import held
from mpcnode.protocols.circuit_psi import circuit_psi
from mpcnode.protocols.permute import Route, permute

DESTINATIONS = "destinations"  # the key of the opening


@dataclass(frozen=True)
class Placement:
    """One party's rows, in a shuffled order that only this owner knows."""

    owner: int
    members: Flags  # shares, in shuffled order
    matches: Ints  # shares of their number, in a ring with room for a sign
    place_of_row: Array | None  # the owner's: where each of its rows went
    aligned_order: Array | None  # the helper's: `shuffled[aligned_order]` has the members first


def locate(party: Party, owner: int, ids: Blocks, sizes: tuple[int, int]) -> Placement:
    """Each side passes exactly as many distinct ids as its size, which is at least 1."""
    count, is_owner = sizes[owner], party.index == owner
    bins = circuit_psi(party, owner, ids, sizes)
    place_of_row = bin_order = shuffled = None
    if is_owner:
        hash_order = _argsort_blocks(ids)
        bin_order = starting_with(bins.bin_of_item[hash_order], bins.bins)
        shuffled = random_permutation(party.prg, count)
        place_of_row = invert(hash_order[shuffled])
    flags = permute(party, owner, bin_order, bins.member[:, None], 1)[:count, 0]

    bits = count.bit_length() + 1
    ones = widen(party, flags, bits + 1)
    # A member bit travels below its destination, where the lowest bits of the shares are XOR shares of it.
    marked = _destinations(party, flags, ones.narrow(bits)) * 2 + ones.narrow(bits)
    marked = Ints(party.index, Route(party, owner, shuffled).forward_sums(marked.values, bits), bits)
    members = (marked.values & 1).astype(np.uint8)
    # Opening only the shares' higher bits would give away their carry, and so the member bit.
    doubled = open_ints(party, marked - widen(party, members, bits), DESTINATIONS, to=1 - owner)
    aligned_order = None if is_owner else _checked_inverse(held(doubled).astype(np.int64) >> 1)
    return Placement(owner, members, ones.sum(), place_of_row, aligned_order)


def align(party: Party, placement: Placement, rows: Rows, width: int, keep: int) -> Rows:
    """Take rows in shuffled order to the first `keep` of the common order, with non-members zeroed."""
    rows = mask_rows(party, placement.members, rows, width)
    return permute(party, 1 - placement.owner, placement.aligned_order, rows, width)[:keep]


def _destinations(party: Party, flags: Flags, ones: Ints) -> Ints:
    before = ones.cumsum() - ones
    if_other = ones.sum() + np.arange(len(ones)) - before
    return if_other + mask_ints(party, flags, before - if_other)


def _argsort_blocks(blocks: Blocks) -> Array:
    order = np.argsort(blocks[:, 1])
    highs = blocks[order, 1]
    # Sorting by both words takes ten times as long, and is almost never needed.
    return np.lexsort(blocks.T) if (highs[1:] == highs[:-1]).any() else order


def _checked_inverse(destinations: Array) -> Array:
    count = len(destinations)
    if destinations.max() >= count or not np.bincount(destinations, minlength=count).all():
        raise ProtocolError("The peer's shares of the row order are inconsistent, so the job was stopped.")
    return invert(destinations)
