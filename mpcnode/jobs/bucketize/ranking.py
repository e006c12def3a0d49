"""Bucket numbers of one owner's features, among the rows whose shared member bit is set.

The owner permutes the member bits into value order, where their running count is each member's rank.
With k buckets and N ranked members, G = min(k·count // N, k-1) has bits that are XORs of the k-1 step
vectors [k·count >= j·N]. A row gets G from just before it under `split`, and under `keep` the mean of
G just before and just after its run of equal values. Uncapped, G would reach k at the last member
alone, and that one row could move a whole run. Rows whose buckets their owner knows take the same
steps unranked, so traffic shows nothing of what a column holds.

Reveals: the numbers of rows, features and buckets; with `reveal_edges`, see `smallest`.
Cost: a cell takes log2(rows) OTs for the permutation and its way back, and about 13 more.
"""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.circuits import add, evaluate
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.bucketize import BucketizeOptions
from mpcnode.jobs.bucketize.features import Feature
from mpcnode.jobs.bucketize.smallest import first_runs
from mpcnode.ot.products import held, keep_where, sum_product
from mpcnode.protocols.align import Placement
from mpcnode.protocols.crossings import crossings
from mpcnode.protocols.permute import Route
from mpcnode.protocols.segments import copy_segments


@dataclass(frozen=True)
class Group:
    """Features of one owner that share their rounds."""

    placement: Placement
    size: int
    features: list[Feature]  # empty on the other side
    options: BucketizeOptions
    special: int  # the buckets after the missing one


@dataclass(frozen=True)
class Bucketed:
    buckets: list[Bits]  # one a feature, with rows in the placement's order
    first_runs: list[list[int | None]]  # for the owner, if edges are wanted


def bucket_group(party: Party, group: Group) -> Bucketed:
    placement, options = group.placement, group.options
    owner, rows, k = placement.owner, len(placement.members), options.buckets
    width = (k - 1).bit_length()
    orders = is_ranked = starts = None
    if party.index == owner:
        orders = np.stack([held(placement.place_of_row)[feature.order] for feature in group.features])
        is_ranked = np.stack([np.arange(rows) < feature.ranked for feature in group.features]).view(np.uint8)
        starts = np.stack([feature.starts for feature in group.features])

    route = Route(party, owner, orders, back_width=width)
    members = route.forward(np.tile(placement.members[:, None], (group.size, 1, 1)), 1)[..., 0]
    ones = _widen_ranked(party, owner, members, is_ranked, (rows * k).bit_length() + 1)
    total = ones.sum(1).reshape(-1, 1)
    after = _count_steps(crossings(party, ones, k, total * np.arange(1, k)), rows)
    before = np.roll(after, 1, axis=1)
    before[:, 0] = 0
    buckets = (
        before if options.ties == "split" else _mean_over_runs(party, owner, starts, before, after, width)
    )

    runs = first_runs(party, owner, ones, buckets, starts, options) if options.reveal_edges else []
    buckets = route.back(buckets[..., None])
    return Bucketed(_with_known_buckets(party, group, orders, buckets, width), runs)


def _widen_ranked(party: Party, owner: int, members: Flags, is_ranked: Flags | None, bits: int) -> Ints:
    """Widen `member and ranked` with one OT: for shares a and b, that is r·a + b·r·(1 - 2a)."""
    if party.index != owner:
        shares = sum_product(party.ot, party.index, members.reshape(-1), None, bits)
    else:
        own = (members & held(is_ranked)).reshape(-1)
        factors = held(is_ranked).reshape(-1).view(np.int8) - 2 * own.view(np.int8)
        shares = sum_product(party.ot, 1 - owner, None, factors, bits)
        shares += own
    return Ints(party.index, shares.reshape(members.shape), bits)


def _count_steps(steps: Rows, rows: int) -> Array:
    """XOR shares of how many steps a row has passed: bit b flips at every 2^b-th step."""
    counts = np.zeros((len(steps), rows), np.uint8)
    for bit in range(steps.shape[1].bit_length()):
        flips = np.bitwise_xor.reduce(steps[:, 2**bit - 1 :: 2**bit], axis=1)
        counts |= np.unpackbits(flips, axis=1, count=rows, bitorder="little") * np.uint8(2**bit)
    return counts


def _mean_over_runs(
    party: Party, owner: int, starts: Flags | None, before: Array, after: Array, width: int
) -> Array:
    """Copy `before` down and `after` up each run; the second is a copy down the reversed table."""
    cells = before.size
    both_ways = (
        None if starts is None else np.concatenate((starts, np.roll(starts, -1)[::-1, ::-1]), axis=None)
    )
    values = np.concatenate((before, after[::-1, ::-1]), axis=None)
    copied = copy_segments(party, owner, both_ways, values[:, None], width)
    low, high = (Bits.from_rows(party, half, width) for half in (copied[:cells], copied[cells:][::-1]))
    return evaluate(party, _half_sum, low, high).to_rows().reshape(before.shape)


def _half_sum(low: Bits, high: Bits) -> Bits:
    return add(low, high, low.width + 1)[1:]


def _with_known_buckets(
    party: Party, group: Group, orders: Array | None, buckets: Rows, width: int
) -> list[Bits]:
    """Put the owner's own bucket numbers in the rows that were not ranked."""
    owner, shape = group.placement.owner, buckets.shape[:2]
    known = np.zeros(shape, np.uint16)
    is_ranked = None
    if orders is not None:
        is_ranked = np.ones(shape, np.uint8)
        for number, feature in enumerate(group.features):
            others = orders[number, feature.ranked :]
            is_ranked[number, others] = 0
            known[number, others] = feature.known_buckets
    known ^= keep_where(party.ot, owner, is_ranked, buckets, width)[..., 0]
    full_width = (group.options.buckets + group.special).bit_length()
    return [Bits.from_rows(party, column.view(np.uint8).reshape(-1, 2), full_width) for column in known]
