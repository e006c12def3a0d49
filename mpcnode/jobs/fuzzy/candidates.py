"""Each receiver row's closest sender row, as shares. Nothing about it is opened here.

The sender gives each row a profile, which is all that a comparison needs, and an identity. Blocking, or else
every pairing, brings shares of these to the receiver's rows, and a `Comparer` judges each pair.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.circuits import evaluate, less_than, mux
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.crypto.lookup import first_copies
from mpcnode.crypto.packing import row_bytes
from mpcnode.jobs.fuzzy import POINTERS
from mpcnode.jobs.fuzzy.plan import LinkagePlan
from mpcnode.ot.products import held
from mpcnode.protocols.candidates import NO_KEY, find_candidates
from mpcnode.protocols.circuit_psi import by_item

BITS_A_TASK = 1 << 23  # of profiles
_MOST_SHARERS = 2


class Comparer(Protocol):
    @property
    def profile_bytes(self) -> int: ...

    @property
    def distance_bits(self) -> int: ...

    def __call__(self, party: Party, rows: Array, profiles: Rows) -> Bits:
        """For the receiver's `rows` and shared profiles, each pair's distance and, above it, any details."""


@dataclass(frozen=True)
class Encoded:
    """This side's rows."""

    is_active: Array
    keys: Array | None  # None if all pairs are compared
    profiles: Rows


class Closest(NamedTuple):
    is_found: Bits
    distance: Bits
    details: Bits
    identity: Bits


def closest_candidates(
    party: Party, plan: LinkagePlan, own: Encoded, identities: Rows | None, comparer: Comparer
) -> Closest:
    """Of equally close candidates, the earlier wins."""
    payload = np.hstack([own.profiles, held(identities)]) if party.index == plan.sender else None
    best = (_best_of_all if own.keys is None else _best_by_keys)(party, plan, own, payload, comparer)
    end = comparer.distance_bits
    return Closest(~best[end], best[:end], best[end + 1 : -plan.identity_bits], best[-plan.identity_bits :])


def distinct_keys(keys: Array) -> Array:
    """Two records that share a key take turns to keep it. One that more share says too little."""
    kept = np.full_like(keys, NO_KEY)
    for place in range(keys.shape[1]):
        column, kept_column = (table[:: -1 if place % 2 else 1, place] for table in (keys, kept))
        sharers = np.bincount(first_copies(np.column_stack((column, column))), minlength=len(column))
        np.copyto(kept_column, column, where=(sharers > 0) & (sharers <= _MOST_SHARERS))
    return kept


def _best_by_keys(
    party: Party, plan: LinkagePlan, own: Encoded, payload: Rows | None, comparer: Comparer
) -> Bits:
    receiver, blocking = plan.receiver, plan.blocking
    keys = distinct_keys(held(own.keys) * own.is_active[:, None])
    width = 8 * comparer.profile_bytes + plan.identity_bits
    bins = find_candidates(party, blocking, keys, payload, width, POINTERS)

    party.stage("Comparing candidates", 0.5)
    row_of_bin = np.zeros(bins.bins, np.int64)
    row_of_bin[bins.bin_of_item] = np.arange(len(bins.bin_of_item)) // blocking.candidates
    step = BITS_A_TASK // (8 * comparer.profile_bytes)
    batches = [slice(start, start + step) for start in range(0, bins.bins, step)]
    tasks = [(plan, comparer, row_of_bin[at], bins.payload[at], bins.member[at]) for at in batches]
    judged = run_lanes(party, _judge, tasks)
    rows, width = np.concatenate([part.to_rows() for part in judged]), judged[0].width
    rows = by_item(party, receiver, bins, rows, width, plan.rows[receiver] * blocking.candidates)
    return _closest(party, rows.reshape(plan.rows[receiver], blocking.candidates, -1), width, comparer)


def _best_of_all(
    party: Party, plan: LinkagePlan, own: Encoded, payload: Rows | None, comparer: Comparer
) -> Bits:
    party.stage("Comparing all pairs", 0.15)
    others = plan.rows[plan.sender]
    if payload is None:
        payload = np.zeros((others, comparer.profile_bytes + row_bytes(plan.identity_bits)), np.uint8)
    step = max(1, BITS_A_TASK // (8 * comparer.profile_bytes * others))
    blocks = np.split(np.arange(plan.rows[plan.receiver]), range(step, plan.rows[plan.receiver], step))
    tasks = [(plan, comparer, rows, payload, own.is_active) for rows in blocks]
    return Bits.concatenate(run_lanes(party, _best_for_block, tasks))


def _best_for_block(party: Party, task: tuple[LinkagePlan, Comparer, Array, Rows, Array]) -> Bits:
    plan, comparer, block, payload, is_active = task
    rows, others = np.divmod(np.arange(len(block) * len(payload)), len(payload))
    own = is_active[block[rows] if party.index == plan.receiver else others]
    is_pair = evaluate(party, _both, *(Bits.private(party, owner, own, 1, len(own)) for owner in (0, 1)))
    judged = _judge(party, (plan, comparer, block[rows], payload[others], is_pair.to_flags()))
    return _closest(party, judged.to_rows().reshape(len(block), len(payload), -1), judged.width, comparer)


def _both(first: Bits, second: Bits) -> Bits:
    return first & second


def _judge(party: Party, task: tuple[LinkagePlan, Comparer, Array, Rows, Flags]) -> Bits:
    """The distance, a bit that is set if there is no candidate after all, the details and the identity."""
    plan, comparer, rows, payload, is_pair = task
    size, end = comparer.profile_bytes, comparer.distance_bits
    verdict = comparer(party, rows, payload[:, :size])
    identity = Bits.from_rows(party, np.ascontiguousarray(payload[:, size:]), plan.identity_bits)
    return Bits.join([verdict[:end], ~Bits.from_flags(party, is_pair), verdict[end:], identity])


def _closest(party: Party, pairs: Rows, width: int, comparer: Comparer) -> Bits:
    """A knock-out tournament among each row's pairs."""
    count, _, size = pairs.shape
    while pairs.shape[1] > 1:
        paired = pairs.shape[1] // 2 * 2
        sides = [np.ascontiguousarray(pairs[:, side:paired:2]).reshape(-1, size) for side in (0, 1)]
        earlier, later = (Bits.from_rows(party, side, width) for side in sides)
        winners = evaluate(party, _closer, earlier, later, comparer.distance_bits + 1).to_rows()
        pairs = np.hstack([winners.reshape(count, -1, size), pairs[:, paired:]])
    return Bits.from_rows(party, np.ascontiguousarray(pairs[:, 0]), width)


def _closer(earlier: Bits, later: Bits, rank_bits: int) -> Bits:
    return mux(less_than(later[:rank_bits], earlier[:rank_bits]), later, earlier)
