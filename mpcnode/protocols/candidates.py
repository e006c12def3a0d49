"""Private blocking: for each of the receiver's rows, shares of a few sender rows that have a key in common.

This project's own scheme, from two circuit-PSIs (Rindal and Schoppmann 2021). The sender gives each of its
(row, key) slots a random pointer, and the first carries the pointers. Each receiver row secretly keeps its
first hits on a few different rows, filled up with jointly random strings, and these are opened to the
receiver. The second, on the pointers, carries the rows.

What is opened is uniform and independent. The receiver's keys are distinct, so no slot is hit twice, and two
rows that find one sender row see two pointers. A false hit of a short tag yields the mask of its own bin.
Reveals: the shapes; and to the receiver, uniformly random strings. The sender would recognise them.
Cost: about 100 OTs and 400 bytes a row and key, for two candidates with a payload of 40 bytes.
"""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array, Blocks, Rows
from mpcnode.compute.circuits import equal, evaluate, mux
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.opening import open_bits
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.crypto.lookup import first_copies
from mpcnode.crypto.packing import row_bytes, rows_to_values, values_to_rows
from mpcnode.ot.products import held
from mpcnode.protocols.circuit_psi import SHARD_ITEMS, BinShares, by_item, circuit_psi, circuit_psi_bytes
from mpcnode.protocols.orders import permutation_bytes

NO_KEY = 0
BINS_AN_ITEM = 1.33  # about

# A false hit or a repeated pointer only wastes a candidate or adds a random one, whatever the data, so these
# are no security parameters.
_TAG_BITS = 20
_FETCH_TAG_BITS = 31
_SPARE_POINTER_BITS = 13
_FEW_SLOTS, _FEW_SLOTS_POINTER_BITS = 1 << 19, 41  # where it costs little, runs repeat all but surely
LABEL_BITS = 6  # sender rows whose numbers end alike count as one, so a row's later hit is rarely passed over


@dataclass(frozen=True)
class Blocking:
    """The public shape."""

    receiver: int
    rows: tuple[int, int]  # by party
    keys: int  # a row
    candidates: int  # a receiver row

    @property
    def pointer_bits(self) -> int:
        slots = self.rows[1 - self.receiver] * self.keys
        return _FEW_SLOTS_POINTER_BITS if slots < _FEW_SLOTS else slots.bit_length() + _SPARE_POINTER_BITS

    @property
    def hit_bits(self) -> int:
        """A pointer, and a label if hits are to be told apart."""
        return self.pointer_bits + LABEL_BITS * (self.candidates > 1)

    @property
    def fetch_sizes(self) -> tuple[int, int]:
        each = (self.candidates, self.keys) if self.receiver == 0 else (self.keys, self.candidates)
        return self.rows[0] * each[0], self.rows[1] * each[1]

    def key_groups(self) -> list[slice]:
        """Keys go through circuit-PSI together, to save rounds."""
        size = 1 << max(SHARD_ITEMS // max(*self.rows, 1), 1).bit_length() - 1
        return [slice(start, min(start + size, self.keys)) for start in range(0, self.keys, size)]


def find_candidates(
    party: Party, blocking: Blocking, keys: Array, payload: Rows | None, width: int, opening: str
) -> BinShares:
    """Shares of the candidates' payloads. The receiver's row r has the items from `r * candidates` on.

    `keys` is (rows, keys) uint64. Within a column they are distinct, but for `NO_KEY`. Earlier columns win.
    """
    receiver, bits = blocking.receiver, blocking.pointer_bits
    pointers = None if party.index == receiver else party.prg.array(keys.shape) >> np.uint64(64 - bits)
    labels = (np.arange(len(keys), dtype=np.uint64) % np.uint64(1 << LABEL_BITS) << np.uint64(bits))[:, None]
    tasks = [
        (blocking, keys[:, group], None if pointers is None else pointers[:, group] | labels)
        for group in blocking.key_groups()
    ]
    party.stage("Finding candidates", 0.15)
    hits = [
        Bits.from_values(party, column, 1 + blocking.hit_bits)
        for group in run_lanes(party, _look_up_keys, tasks)
        for column in group.T
    ]
    fillers = party.prg.array((blocking.candidates, hits[0].count))
    kept = evaluate(party, _first_hits, hits, [Bits.from_values(party, column, bits) for column in fillers])
    del tasks, hits
    opened = open_bits(party, Bits.concatenate(kept), opening, receiver)

    party.stage("Fetching candidates", 0.35)
    values = held(pointers) if opened is None else opened.reshape(blocking.candidates, -1).T
    items = _blocks(values, 0)
    if opened is None:  # or a filler could fetch a row that takes no part
        _scramble(party, items, keys == NO_KEY)
    _scramble(party, items, first_copies(items) != np.arange(len(items)))
    payloads = None if payload is None else np.repeat(payload, blocking.keys, axis=0)
    return circuit_psi(party, receiver, items, blocking.fetch_sizes, payloads, width, _FETCH_TAG_BITS)


def look_up(
    party: Party, receiver: int, items: Blocks, sizes: tuple[int, int], payload: Rows | None, width: int
) -> Bits:
    """For each of the receiver's items, shares of whether the sender has it, and above that its payload."""
    bins = circuit_psi(party, receiver, items, sizes, payload, width)
    found = Bits.join([Bits.from_flags(party, bins.member), Bits.from_rows(party, bins.payload, width)])
    rows = by_item(party, receiver, bins, found.to_rows(), found.width, sizes[receiver])
    return Bits.from_rows(party, rows, found.width)


def candidate_bytes(blocking: Blocking, width: int) -> int:
    """The traffic to expect, in both directions together."""
    receiver, bits, rows = blocking.receiver, blocking.hit_bits, blocking.rows
    total = circuit_psi_bytes(blocking.fetch_sizes, receiver, width, _FETCH_TAG_BITS)
    for group in blocking.key_groups():
        keys = group.stop - group.start
        total += circuit_psi_bytes((rows[0] * keys, rows[1] * keys), receiver, bits, _TAG_BITS)
        total += reorder_bytes(rows[receiver] * keys, 1 + bits)
    return total + rows[receiver] * blocking.candidates * (1 + 3 * blocking.keys) * row_bytes(bits + 1)


def reorder_bytes(count: int, width: int) -> int:
    return int(permutation_bytes(int(BINS_AN_ITEM * count) + 1, width))


def _look_up_keys(party: Party, task: tuple[Blocking, Array, Array | None]) -> Array:
    """For each of the receiver's slots, XOR shares of a hit bit, and the sender's pointer and label."""
    blocking, keys, pointers = task
    receiver, bits, columns = blocking.receiver, blocking.hit_bits, keys.shape[1]
    items = _blocks(keys, np.arange(columns))
    _scramble(party, items, keys == NO_KEY)
    sizes = (blocking.rows[0] * columns, blocking.rows[1] * columns)
    payload = None if pointers is None else values_to_rows(pointers, bits)
    bins = circuit_psi(party, receiver, items, sizes, payload, bits, _TAG_BITS)
    hits = values_to_rows(rows_to_values(bins.payload) << np.uint64(1) | bins.member, 1 + bits)
    hits = by_item(party, receiver, bins, hits, 1 + bits, sizes[receiver])
    return rows_to_values(hits).reshape(-1, columns)


def _blocks(low: Array, high: Array | int) -> Blocks:
    blocks = np.empty((*low.shape, 2), np.uint64)
    blocks[..., 0], blocks[..., 1] = low, high
    return blocks.reshape(-1, 2)


def _scramble(party: Party, items: Blocks, is_unused: Array) -> None:
    """Replace these items by random ones, which match nothing."""
    unused = np.flatnonzero(is_unused)
    items[unused] = party.prg.blocks(len(unused))


def _first_hits(slots: list[Bits], fillers: list[Bits]) -> list[Bits]:
    """Each pointer is the first hit's, after which all hits with that label are struck out."""
    pointers = []
    for filler in fillers:
        first = _first_hit(slots)
        pointers.append(mux(first[0], first[1 : 1 + filler.width], filler))
        label = first[1 + filler.width :]
        slots = [
            Bits.join([slot[0] & ~equal(slot[1 + filler.width :], label), slot[1:]]) for slot in slots[1:]
        ]
        slots = slots or [first.constant(0, first.width)]
    return pointers


def _first_hit(slots: list[Bits]) -> Bits:
    if len(slots) == 1:
        return slots[0]
    earlier, later = _first_hit(slots[: len(slots) // 2]), _first_hit(slots[len(slots) // 2 :])
    return mux(earlier[0], earlier, later)
