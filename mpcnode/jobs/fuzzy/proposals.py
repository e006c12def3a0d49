"""Each receiver row's closest sender row, opened only where it is close enough.

A candidate is one shared word: its distance, a bit that is set if it is no candidate after all, and the
sender's opaque number for the row. The first two together order the candidates.
Reveals: to the receiver, for each row with a candidate within the limit, the distance and the number. A
distance is one linear equation, with weights that the receiver knows, in the signs of the other row's sketch.
"""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import evaluate, less_than, mux
from mpcnode.compute.convert import to_bits
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.opening import open_bits
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.packing import rows_to_values, values_to_rows
from mpcnode.errors import ProtocolError
from mpcnode.jobs.fuzzy.blocking import CANDIDATES, KEYS
from mpcnode.jobs.fuzzy.vectors import DISTANCE_BITS, SKETCH_BITS, Sketches
from mpcnode.ot.products import held
from mpcnode.protocols.candidates import (
    BINS_AN_ITEM,
    Blocking,
    candidate_bytes,
    find_candidates,
    reorder_bytes,
    rows_of_items,
)
from mpcnode.protocols.hamming import Weights, all_distances, weighted_ones

_RANK_BITS = DISTANCE_BITS + 1
_SKETCH_BYTES = SKETCH_BITS // 8
_PAIRS_A_TASK = 1 << 19
_ROWS_A_TASK = 1 << 15
_UNMATCHED = 2**16 - 1
_CIRCUIT_BYTES = 35  # a comparison, roughly


@dataclass(frozen=True)
class Contest:
    """The public shape."""

    receiver: int
    rows: tuple[int, int]  # by party

    @property
    def number_bits(self) -> int:
        return max(self.rows[1 - self.receiver] - 1, 1).bit_length()

    @property
    def width(self) -> int:
        return _RANK_BITS + self.number_bits

    @property
    def blocking(self) -> Blocking:
        return Blocking(self.receiver, self.rows, KEYS, CANDIDATES)


@dataclass(frozen=True)
class Entrants:
    """This side's rows."""

    sketches: Sketches
    is_active: Array
    numbers: Array | None  # the sender's
    keys: Array | None  # None if all pairs are compared


@dataclass(frozen=True)
class Proposals:
    rows: Array
    distances: Array
    numbers: Array


def best_candidates(party: Party, contest: Contest, entrants: Entrants) -> Bits:
    """One for each of the receiver's rows. Of equally close candidates, the earlier wins."""
    best = (_best_of_all if entrants.keys is None else _best_by_keys)(party, contest, entrants)
    return Bits.from_values(party, best, contest.width)


def open_proposals(
    party: Party, contest: Contest, best: Bits, is_active: Array, limit: int
) -> Proposals | None:
    """The candidates of the receiver's active rows that are within its limit; None for the sender."""
    bounds = Bits.private(party, contest.receiver, is_active * (limit + 1), DISTANCE_BITS, best.count)
    opened = open_bits(party, evaluate(party, _if_below, best, bounds), "similar", contest.receiver)
    if opened is None:
        return None
    rows = np.flatnonzero(opened & np.uint64(1))
    numbers, distances = np.divmod(opened[rows].astype(np.int64) >> 1, 1 << _RANK_BITS)
    if (numbers >= contest.rows[1 - contest.receiver]).any() or (distances > limit).any():
        raise ProtocolError("The peer's share of a proposal is out of range, so the job was stopped.")
    return Proposals(rows, distances, numbers)


def tell_pairs(party: Party, sender_rows: int, numbers: Array, measures: Array) -> None:
    """Tell the sender how close each of its matched rows is. Pair numbers follow the rows' numbers."""
    by_number = np.full(sender_rows, _UNMATCHED, np.uint16)
    by_number[numbers] = measures
    party.channel.send(by_number)


def hear_pairs(party: Party, contest: Contest, most: int) -> tuple[Array, Array]:
    by_number = party.channel.receive(contest.rows[party.index], np.uint16).astype(np.int64)
    numbers = np.flatnonzero(by_number != _UNMATCHED)
    if len(numbers) > min(contest.rows) or (by_number[numbers] > most).any():
        raise ProtocolError("The peer sent pairs that are out of range, so the job was stopped.")
    return numbers, by_number[numbers]


def proposal_bytes(contest: Contest, with_keys: bool) -> int:
    """The traffic to expect, in both directions together."""
    own, other = contest.rows[contest.receiver], contest.rows[1 - contest.receiver]
    comparison = _SKETCH_BYTES * DISTANCE_BITS + _CIRCUIT_BYTES
    transfers = int(1.4 * _SKETCH_BYTES)
    if not with_keys:
        return own * other * comparison + other * transfers * len(_row_blocks(contest))
    candidates = own * CANDIDATES
    found = candidate_bytes(contest.blocking, SKETCH_BITS + contest.number_bits)
    return (
        found
        + int(BINS_AN_ITEM * candidates) * (comparison + transfers)
        + reorder_bytes(candidates, contest.width)
    )


def _best_by_keys(party: Party, contest: Contest, entrants: Entrants) -> Array:
    receiver, own = contest.receiver, entrants.sketches
    payload = None
    if party.index != receiver:
        payload = np.hstack([own.signs, values_to_rows(held(entrants.numbers), contest.number_bits)])
    width = SKETCH_BITS + contest.number_bits
    bins = find_candidates(party, contest.blocking, held(entrants.keys), payload, width, "pointers")

    party.stage("Comparing candidates", 0.75)
    differences, weights = bins.payload[:, :_SKETCH_BYTES], None
    count = contest.rows[receiver] * CANDIDATES
    if party.index == receiver:
        row_of_bin = np.zeros(len(differences), np.int64)
        row_of_bin[bins.bin_of_item] = np.arange(count) // CANDIDATES
        differences, weights = differences ^ own.signs[row_of_bin], Weights(own.sizes, row_of_bin)
    distances = weighted_ones(party, receiver, differences, weights, DISTANCE_BITS)
    is_void = bins.member ^ (party.index == receiver)
    words = _words(party, distances, is_void, rows_to_values(bins.payload[:, _SKETCH_BYTES:]))
    by_row = rows_of_items(party, receiver, bins, words, contest.width, count)
    return _closest(party, by_row.reshape(-1, CANDIDATES), contest.width)


def _best_of_all(party: Party, contest: Contest, entrants: Entrants) -> Array:
    party.stage("Comparing all pairs", 0.15)
    tasks = [(contest, entrants, block) for block in _row_blocks(contest)]
    return np.concatenate(run_lanes(party, _best_for_block, tasks))


def _row_blocks(contest: Contest) -> list[slice]:
    own, other = contest.rows[contest.receiver], contest.rows[1 - contest.receiver]
    step = min(_ROWS_A_TASK, max(16, _PAIRS_A_TASK // max(other, 1)))
    return [slice(start, min(start + step, own)) for start in range(0, own, step)]


def _best_for_block(party: Party, task: tuple[Contest, Entrants, slice]) -> Array:
    contest, entrants, block = task
    receiver = contest.receiver
    counts = (block.stop - block.start, contest.rows[1 - receiver])
    if party.index == receiver:
        own = entrants.sketches.take(block)
        distances = all_distances(party, receiver, own.signs, own.sizes, counts, DISTANCE_BITS)
        is_void = numbers = np.zeros(counts[1], np.uint8)
    else:
        distances = all_distances(party, receiver, entrants.sketches.signs, None, counts, DISTANCE_BITS)
        is_void, numbers = ~entrants.is_active, held(entrants.numbers)
    return _closest(party, _words(party, distances, is_void, numbers), contest.width)


def _words(party: Party, distances: Ints, is_void: Array, numbers: Array) -> Array:
    above = numbers.astype(np.uint64) << np.uint64(1) | is_void
    low = to_bits(party, distances).to_values().reshape(distances.shape)
    return np.asarray(low | above << np.uint64(DISTANCE_BITS))


def _closest(party: Party, words: Array, width: int) -> Array:
    """A knock-out tournament along each row."""
    while words.shape[1] > 1:
        paired = words.shape[1] // 2 * 2
        sides = [Bits.from_values(party, words[:, side:paired:2].reshape(-1), width) for side in (0, 1)]
        winners = evaluate(party, _closer, *sides).to_values()
        words = np.hstack([winners.reshape(len(words), -1), words[:, paired:]])
    return words[:, 0]


def _closer(earlier: Bits, later: Bits) -> Bits:
    return mux(less_than(later[:_RANK_BITS], earlier[:_RANK_BITS]), later, earlier)


def _if_below(best: Bits, bound: Bits) -> Bits:
    is_shown = less_than(best[:_RANK_BITS], bound)
    return Bits.join([is_shown, best & is_shown])
