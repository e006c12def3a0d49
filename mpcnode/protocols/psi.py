"""Exact set intersection, with payloads if wanted (Raghuraman and Rindal 2022, figure 4).

The receiver encodes its items' fingerprints in an OKVS, whose slots go through the OPRF. It then knows
the PRF of its own items, and the sender can work out the PRF of any. The sender sends a tag of each of
its items.

Departing from the paper, tags travel sorted, and their highest part, a bucket number, costs two bits in
unary. Tags look random, so their order shows nothing of the items'. The paper has no payloads, which are
masked by further output, and no answer to the sender, which is a bit for each tag. `oprf` and `okvs` list
their own departures.

Reveals: the two sizes; to the receiver, which of its items match and their payloads; with
`tell_sender`, to the sender which of its items match.
Cost: 10.4 bytes a receiver's item; 43 + log2(receiver's size) bits and the payload a sender's item; two
round trips a shard.
Fails with probability under 2^-40 in all: 2^-41 for a false match, 2^-42 for an item that the OPRF does not
hide, 2^-44 for the shards, and 2^-44 for the OKVS up to 2^27 items a side. Nothing is ever retried.
"""

import math
from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array, Blocks, Rows
from mpcnode.compute.party import Party
from mpcnode.crypto.aes import Aes
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.okvs import Okvs
from mpcnode.crypto.packing import packed_bytes, row_bytes
from mpcnode.crypto.parameters import STATISTICAL_BITS
from mpcnode.crypto.sorted_blocks import common_places, sort_blocks
from mpcnode.crypto.words import word_widths, words_to_rows
from mpcnode.errors import ProtocolError
from mpcnode.ot.products import receive_packed, send_packed
from mpcnode.protocols.oprf import OutputHash, fingerprint_width, oprf_bytes, receive_oprf, send_oprf
from mpcnode.protocols.shards import Shard, Sharding, run_shards

SHARD_ITEMS = 1 << 18
# A tag's high word holds its bucket and 32 further bits, and its low word the rest.
_HALF = 32
_MIDDLE, _BUCKET = 2, 3  # as 32-bit words


@dataclass(frozen=True)
class Matches:
    rows: Array  # indices of this side's matched items, in a random order that both sides share
    payload: Rows  # on the receiver, the sender's payload for each of them


def psi(
    party: Party,
    receiver: int,
    items: Blocks,
    sizes: tuple[int, int],
    key: str,
    *,
    tell_sender: bool = False,
    payload: Rows | None = None,
    payload_width: int = 0,
) -> Matches:
    """Open the matches as the disclosure `key`. Items are distinct, and at most as many as the size."""
    plan = Psi(sizes, receiver, key, tell_sender, payload_width)
    whole = Shard.of(items) if party.index == receiver else Shard.of(items, payload, payload_width)
    members, shards = run_shards(party, plan.sharding, plan, whole)
    rows = np.concatenate([rows[shard.rows] for rows, shard in zip(members, shards, strict=True)])
    return Matches(rows.astype(np.int64), np.concatenate([shard.payload for shard in shards]))


def psi_bytes(sizes: tuple[int, int], receiver: int, payload_width: int = 0) -> int:
    """About the traffic in both directions."""
    plan = Psi(sizes, receiver, "", True, payload_width)
    shards = plan.sharding.count
    tags = packed_bytes(shards * plan.tags, plan.tag_width + payload_width + 3)
    return tags + oprf_bytes(shards * plan.store.slots, plan.fingerprint_width, min(shards, 2))


class Psi:
    """The public plan. Calling it runs one shard."""

    def __init__(
        self, sizes: tuple[int, int], receiver: int, key: str, tell_sender: bool, payload_width: int = 0
    ) -> None:
        self.sharding = sharding = Sharding.of(sizes, SHARD_ITEMS, unsplit=4 * SHARD_ITEMS)
        self.receiver = receiver
        self.key = key
        self.tell_sender = tell_sender
        self.payload_width = payload_width
        self.store = Okvs(sharding.size(receiver))
        self.fingerprint_width = fingerprint_width(sharding.totals[1 - receiver])
        self.tags = sharding.size(1 - receiver)
        # There are as many buckets as tags, so each of the receiver's items meets about one tag.
        self.tag_width = (
            STATISTICAL_BITS + 1 + math.ceil(math.log2(sharding.count * sharding.size(receiver) + 1))
        )

    def __call__(self, party: Party, shard: Shard) -> Matches:
        party.record_opening(self.key, None if self.tell_sender else self.receiver)
        items = self.sharding.pad(party, shard.items)
        keys = Aes(party.public_key()).encrypt(items)
        fingerprints = Aes(party.public_key()).encrypt(items)[:, : len(word_widths(self.fingerprint_width))]
        tag_hash, mask_hash = OutputHash(party, 2), OutputHash(party, len(word_widths(self.payload_width)))
        if party.index == self.receiver:
            table = self.store.encode(keys, np.ascontiguousarray(fingerprints), party.prg)
            points = self.store.decode(receive_oprf(party, table, self.fingerprint_width), keys)
        else:
            key = send_oprf(party, self.store.slots, self.fingerprint_width)
            points = self.store.decode(key.slots, keys)
            points ^= key.offsets(fingerprints)
        outputs = tag_hash(points, keys)
        masks = words_to_rows(mask_hash(points, keys), self.payload_width)
        if party.index == self.receiver:
            return self._look_up(party, outputs[: len(shard.items)], masks)
        sealed = masks ^ self.sharding.pad(party, shard.payload)
        return self._offer(party, outputs, sealed, len(shard.items))

    def _sorted_tags(self, outputs: Blocks) -> tuple[Blocks, Array]:
        _cut_to_tags(outputs, np.uint64(2 ** (self.tag_width - _HALF) - 1), self.tags)
        return sort_blocks(outputs, _HALF + self.tags.bit_length())

    def _offer(self, party: Party, outputs: Blocks, sealed: Rows, count: int) -> Matches:
        tags, order = self._sorted_tags(outputs)
        unary = np.zeros(2 * self.tags, np.uint8)
        unary[tags.view(np.uint32)[:, _BUCKET] + np.arange(self.tags)] = 1
        send_packed(party.ot, unary, 1)
        send_packed(party.ot, tags.view(np.uint8), self.tag_width - _HALF)
        send_packed(party.ot, tags.view(np.uint32)[:, _MIDDLE], _HALF)
        if self.payload_width:
            send_packed(party.ot, sealed.take(order, axis=0), self.payload_width)

        rows = order[:0]
        if self.tell_sender:
            rows = order.compress(receive_packed(party.ot, self.tags, 1)[:, 0].view(np.bool_))
            if (rows >= count).any():
                raise ProtocolError("The peer claimed a match that cannot be, so the job was stopped.")
        return Matches(rows, np.empty((0, row_bytes(self.payload_width)), np.uint8))

    def _look_up(self, party: Party, outputs: Blocks, masks: Rows) -> Matches:
        tags, order = self._sorted_tags(outputs)
        ones = np.flatnonzero(receive_packed(party.ot, 2 * self.tags, 1).view(np.bool_))
        if len(ones) != self.tags:
            raise ProtocolError("The peer sent a malformed list of tags, so the job was stopped.")
        offered = receive_packed(party.ot, self.tags, self.tag_width - _HALF, 16).view(np.uint32)
        offered[:, _MIDDLE] = party.channel.receive(self.tags, np.uint32)
        offered[:, _BUCKET] = ones - np.arange(self.tags)
        own, theirs = common_places(tags, offered.view(np.uint64))
        rows, is_match = order[own], np.zeros(self.tags, np.uint8)
        is_match[theirs] = 1
        payload = masks.take(rows, axis=0)
        if self.payload_width:
            payload ^= receive_packed(party.ot, self.tags, self.payload_width).take(theirs, axis=0)
        if self.tell_sender:
            send_packed(party.ot, is_match, 1)
        return Matches(rows, payload)


@kernel
def _cut_to_tags(outputs: Blocks, low_mask: np.uint64, buckets: int) -> None:
    half = np.uint64(_HALF)
    for row in range(len(outputs)):
        high = outputs[row, 1]
        outputs[row, 0] &= low_mask
        outputs[row, 1] = (high >> half) * np.uint64(buckets) >> half << half | np.uint32(high)
