"""Set intersection with a secret result (Pinkas et al. 2019; Rindal and Schoppmann 2021).

The receiver puts each item in one of three cuckoo bins and learns an OPRF's value there. For each of
its own items and each of the three bins, the sender stores that bin's random tag and its masked
payload in an OKVS, under the OPRF's value. So the receiver decodes the bin's tag just where the item
is common, and an equality test turns that into shares of a bit.

Each bin has an OPRF of its own, as in the first paper, but from one VOLE; the OKVS is the second paper's.
Departing from both, a bin's tag is the random choices of the equality test's OTs. An item's bins must be
distinct: a receiver that could unmask one tag twice would see that the item is common.

Reveals: the two sizes, and the widths.
Cost: 1.33 bins a receiver's item, each with one VOLE and an equality test of the tag; 3.8 tags and
payloads a sender's item; at most four round trips a shard.
Fails with probability under 2^-40 in all: 2^-41 for a false match of full tags, 2^-42 for an item that the
OPRF does not hide, 2^-43 for cuckoo hashing, 2^-44 for the shards, and 2^-44 for the OKVS up to 2^27 items a
side. Nothing is ever retried.
"""

import math
from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array, Blocks, Flags, Rows
from mpcnode.compute.party import Party
from mpcnode.crypto import cuckoo
from mpcnode.crypto.aes import Aes
from mpcnode.crypto.okvs import Okvs
from mpcnode.crypto.packing import clear_above, pack, packed_bytes, row_bytes, unpack_values
from mpcnode.crypto.parameters import STATISTICAL_BITS
from mpcnode.crypto.permutation import starting_with
from mpcnode.crypto.words import rows_to_words, word_widths, words_to_rows
from mpcnode.protocols.equality import equality_cost, start_equality
from mpcnode.protocols.oprf import OutputHash, fingerprint_width, oprf_bytes, receive_oprf, send_oprf
from mpcnode.protocols.permute import permute
from mpcnode.protocols.shards import Shard, Sharding, run_shards

SHARD_ITEMS = 1 << 18
_CUCKOO_BITS = STATISTICAL_BITS + 3
_BITS_A_COT = 1.33  # about


@dataclass(frozen=True)
class BinShares:
    member: Flags  # shares of whether the receiver's item in this bin is also the sender's
    # Shares of the sender's payload for it, or junk where it is no member. Never open junk to the sender,
    # who could test guesses at the receiver's item against it.
    payload: Rows
    bin_of_item: Array  # empty on the sender

    @property
    def bins(self) -> int:
        return len(self.member)


def circuit_psi(
    party: Party,
    receiver: int,
    items: Blocks,
    sizes: tuple[int, int],
    payload: Rows | None = None,
    payload_width: int = 0,
    tag_bits: int | None = None,
) -> BinShares:
    """Each side's items are distinct, and at most as many as its size.

    With `tag_bits`, a bin is a false member with probability 2^-tag_bits; privacy stays the same.
    """
    plan = CircuitPsi(sizes, receiver, payload_width, tag_bits)
    is_receiver = party.index == receiver
    whole = Shard.of(items) if is_receiver else Shard.of(items, payload, payload_width)
    members, shards = run_shards(party, plan.sharding, plan, whole)
    bin_of_item = np.empty(len(items) if is_receiver else 0, np.int64)
    if is_receiver:
        for number, (rows, shard) in enumerate(zip(members, shards, strict=True)):
            bin_of_item[rows] = shard.bin_of_item.astype(np.int64) + number * plan.bins
    member = np.concatenate([shard.member for shard in shards])
    return BinShares(member, np.concatenate([shard.payload for shard in shards]), bin_of_item)


def by_item(
    party: Party,
    receiver: int,
    bins: BinShares,
    rows: Rows,
    width: int,
    count: int,
    order: Array | None = None,
) -> Rows:
    """Take shared rows, one a bin, to the receiver's `count` items, in their own order or in its `order`."""
    to_items = None
    if party.index == receiver:
        to_items = starting_with(bins.bin_of_item if order is None else bins.bin_of_item[order], bins.bins)
    return permute(party, receiver, to_items, rows, width)[:count]


def circuit_psi_bytes(
    sizes: tuple[int, int], receiver: int, payload_width: int = 0, tag_bits: int | None = None
) -> int:
    """About the traffic in both directions, once the party's OTs have been started."""
    plan = CircuitPsi(sizes, receiver, payload_width, tag_bits)
    shards = plan.sharding.count
    ots, bits = equality_cost(plan.tag_width)
    shard_bits = plan.bins * (bits + ots * _BITS_A_COT) + plan.store.slots * (plan.tag_width + payload_width)
    return round(shards * shard_bits / 8) + oprf_bytes(
        shards * plan.bins, plan.fingerprint_width, min(shards, 2)
    )


class CircuitPsi:
    """The public plan. Calling it runs one shard."""

    def __init__(
        self, sizes: tuple[int, int], receiver: int, payload_width: int = 0, tag_bits: int | None = None
    ) -> None:
        self.sharding = sharding = Sharding.of(sizes, SHARD_ITEMS, unsplit=SHARD_ITEMS)
        self.receiver = receiver
        self.payload_width = payload_width
        self.bins = cuckoo.bin_count(sharding.size(receiver), _CUCKOO_BITS + math.log2(sharding.count))
        full_tag = STATISTICAL_BITS + 1 + math.ceil(math.log2(self.bins * sharding.count))
        self.tag_width = full_tag if tag_bits is None else tag_bits
        self.store = Okvs(cuckoo.CHOICES * sharding.size(1 - receiver))
        self.fingerprint_width = fingerprint_width(cuckoo.CHOICES * sharding.totals[1 - receiver])
        # A stored value has the tag's words, then the payload's. Only the bits in use are sent.
        self._tag_words = len(word_widths(self.tag_width))
        self._widths = word_widths(self.tag_width) + word_widths(payload_width)

    def __call__(self, party: Party, shard: Shard) -> BinShares:
        party.ot.start()
        hashes = _Hashes(party, self.sharding.pad(party, shard.items), self, len(self._widths))
        if party.index == self.receiver:
            return self._receive(party, hashes, len(shard.items))
        return self._send(party, hashes, self.sharding.pad(party, shard.payload))

    def _receive(self, party: Party, hashes: "_Hashes", count: int) -> BinShares:
        choices = cuckoo.place(hashes.candidates, self.bins)
        bin_of_item = np.take_along_axis(hashes.candidates, choices[None], axis=0)[0]
        # An empty bin goes through the same steps with random values.
        keys = _scatter(party, hashes.store_keys(choices), bin_of_item, self.bins)
        fingerprints = _scatter(party, hashes.fingerprints, bin_of_item, self.bins)
        values = hashes.output(receive_oprf(party, fingerprints, self.fingerprint_width), keys)
        equality = start_equality(party, 1 - self.receiver, self.bins, self.tag_width)

        table = np.empty((self.store.slots, len(self._widths)), np.uint64)
        for word, width in enumerate(self._widths):
            packed = party.channel.receive(packed_bytes(len(table), width), np.uint8)
            table[:, word] = unpack_values(packed, len(table), width)
        values ^= self.store.decode(table, keys)
        member = equality.compare(words_to_rows(values[:, : self._tag_words], self.tag_width))
        payload = words_to_rows(values[:, self._tag_words :], self.payload_width)
        return BinShares(member, payload, bin_of_item[:count])

    def _send(self, party: Party, hashes: "_Hashes", payload: Rows) -> BinShares:
        key = send_oprf(party, self.bins, self.fingerprint_width)
        offsets = key.offsets(hashes.fingerprints)
        keys = np.concatenate([hashes.store_keys(choice) for choice in range(cuckoo.CHOICES)])
        points = key.slots.take(hashes.candidates, axis=0)
        points ^= offsets
        values = hashes.output(points.reshape(-1, 2), keys)
        del key, offsets, points
        equality = start_equality(party, party.index, self.bins, self.tag_width)

        masks = party.prg.array((self.bins, row_bytes(self.payload_width)), np.uint8)
        targets = np.column_stack((rows_to_words(equality.strings), rows_to_words(masks)))
        labels = np.pad(rows_to_words(payload), ((0, 0), (self._tag_words, 0)))
        for part, bins in zip(np.split(values, cuckoo.CHOICES), hashes.candidates, strict=True):
            part ^= targets.take(bins, axis=0)
            part ^= labels
        table = self.store.encode(keys, values, party.prg)
        for word, width in enumerate(self._widths):
            party.channel.send(pack(table[:, word], width))
        member = equality.compare(None)
        return BinShares(member, clear_above(masks, self.payload_width), np.empty(0, np.int64))


class _Hashes:
    """Independent public hashes of one shard's items, under fresh keys."""

    def __init__(self, party: Party, items: Blocks, plan: CircuitPsi, output_words: int) -> None:
        self.candidates = cuckoo.candidate_bins(Aes(party.public_key()).encrypt(items), plan.bins)
        self.fingerprints = Aes(party.public_key()).encrypt(items)
        self.output = OutputHash(party, output_words)
        self._store_cipher = Aes(party.public_key())

    def store_keys(self, choices: Array | int) -> Blocks:
        """A key for each item together with which of its bins is meant."""
        numbered = self.fingerprints.copy()
        numbered[:, 0] ^= choices
        return self._store_cipher.encrypt(numbered)


def _scatter(party: Party, blocks: Blocks, places: Array, count: int) -> Blocks:
    spread = party.prg.blocks(count)
    spread.view("V16")[places, 0] = blocks.view("V16")[:, 0]
    return spread
