"""Line up any number of tables over the ids that all of them hold.

One computing party's table is the anchor. The other party holds the ids of every further table: its own, or
a contributor's under a PRF whose key only the anchor's party has. Each further table is located against the
anchor (`align`). With just one, that is all. With more:

1. The pairs' member bits meet at the anchor's rows, where their AND says which ids everyone holds.
2. A member's rank among those rows travels to its row in each further table: forwards along the anchor's
   placement in that pair, and backwards along the other's.
3. Every table is placed anew, with these ranks as its members' destinations.

Every permutation that is opened is hidden by a fresh shuffle of the other computing party's own. So it
stays uniformly random to a party that a contributor has told all it knows.

Reveals: the sizes. Nothing of a pair's intersection, not even its size.
Cost: for each further table, `locate` twice; with several, four more narrow permutations each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mpcnode.arrays import Blocks, Flags
from mpcnode.compute.circuits import all_of, evaluate
from mpcnode.compute.convert import widen
from mpcnode.compute.lanes import run_in_turn, run_lanes
from mpcnode.compute.party import OWNERS, Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.permutation import invert
from mpcnode.protocols.align import Placement, locate, locate_bytes, place, place_bytes
from mpcnode.protocols.circuit_psi import SHARD_ITEMS
from mpcnode.protocols.orders import Order, permutation_bytes


@dataclass(frozen=True)
class Pair:
    """The anchor and one further table."""

    ids: Blocks  # this party's side of the pair
    sizes: tuple[int, int]  # by party


def locate_all(party: Party, anchor: int, pairs: Sequence[Pair], in_lanes: bool) -> list[Placement]:
    """The anchor's placement, and then that of each further table."""
    spread = run_lanes if in_lanes else run_in_turn
    tasks = [(owner, pair) for pair in pairs for owner in OWNERS]
    shards_use_more_lanes = party.settings.lanes > len(tasks) and max(pairs[0].sizes) > SHARD_ITEMS
    located = (run_in_turn if shards_use_more_lanes else spread)(party, _locate, tasks)
    anchors, others = located[anchor::2], located[1 - anchor :: 2]
    if len(pairs) == 1:
        return [anchors[0], others[0]]

    # The anchor's shuffled order in the first pair is the one in which all pairs meet.
    to_first = [
        Order(),
        *(each.to_file_order.then(anchors[0].to_file_order.inverse()) for each in anchors[1:]),
    ]
    in_pairs = [
        order.apply(party, each.members[:, None], 1) for order, each in zip(to_first, anchors, strict=True)
    ]
    flags = evaluate(party, all_of, Bits.from_flags(party, np.hstack(in_pairs))).to_flags()
    ones = widen(party, flags, max(size for pair in pairs for size in pair.sizes).bit_length() + 1)
    ranks = (ones.cumsum() - ones) * 2 + ones
    ways = [
        _Way(order.inverse().then(mine.to_aligned), theirs)
        for order, mine, theirs in zip(to_first, anchors, others, strict=True)
    ]
    return spread(party, partial(_place_anew, flags=flags, ranks=ranks), [_Way(None, anchors[0]), *ways])


def locate_all_bytes(anchor_rows: int, other_rows: Sequence[int]) -> float:
    total = sum(locate_bytes((anchor_rows, rows), owner) for rows in other_rows for owner in OWNERS)
    if len(other_rows) > 1:
        bits = max(anchor_rows, *other_rows).bit_length() + 1
        total += sum(map(place_bytes, [anchor_rows, *other_rows]))
        total += sum(permutation_bytes(rows, bits) for rows in other_rows)
        total += (2 * len(other_rows) - 1) * permutation_bytes(anchor_rows, bits + 1)
    return total


def _locate(party: Party, task: tuple[int, Pair]) -> Placement:
    owner, pair = task
    return locate(party, owner, pair.ids, pair.sizes)


@dataclass(frozen=True)
class _Way:
    to_pair: Order | None  # from the anchor's rows to the pair's aligned rows; None for the anchor itself
    placement: Placement  # the table's, in that pair


def _place_anew(party: Party, way: _Way, flags: Flags, ranks: Ints) -> Placement:
    old = way.placement
    row_at = None if old.place_of_row is None else invert(old.place_of_row)
    if way.to_pair is None:
        return place(party, old.owner, flags, row_at)
    # Only the pair's members can be members of all, and they come first. So rows past them may be cut off.
    rows = len(old.members)
    aligned = way.to_pair.apply_to_sums(party, ranks)[:rows]
    aligned = aligned.map(lambda shares: np.pad(shares, (0, rows - len(shares))))
    arrived = old.to_aligned.inverse().apply_to_sums(party, aligned)
    return place(party, old.owner, (arrived.values & 1).astype(np.uint8), row_at, arrived)
