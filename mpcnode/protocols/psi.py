"""Exact set intersection, with payloads if wanted (Raghuraman and Rindal 2022, figure 4).

The receiver encodes its items' fingerprints in an OKVS, whose slots go through the OPRF. It then knows
the PRF of its own items, and the sender can work out the PRF of any. The sender sends a tag of each of
its items.

Departing from the paper, tags travel sorted by a bucket number that is part of the tag and costs two bits
in unary; inside a bucket their order is random. The paper has no payloads, which are masked by further
output, and no answer to the sender, which is a bit for each tag. `oprf` and `okvs` list their own departures.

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
from mpcnode.crypto.lookup import ABSENT, find
from mpcnode.crypto.okvs import Okvs
from mpcnode.crypto.packing import packed_bytes, row_bytes
from mpcnode.crypto.parameters import STATISTICAL_BITS
from mpcnode.crypto.permutation import random_permutation
from mpcnode.crypto.words import word_widths, words_to_rows
from mpcnode.errors import ProtocolError
from mpcnode.ot.products import receive_packed, send_packed
from mpcnode.protocols.oprf import OutputHash, fingerprint_width, oprf_bytes, receive_oprf, send_oprf
from mpcnode.protocols.shards import Shard, Sharding, run_shards

SHARD_ITEMS = 1 << 18
_BUCKET_WORD = 3  # a tag's last 32 bits give its bucket, and its first bits are sent in full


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
            ranked = random_permutation(party.prg, self.tags)  # while the receiver encodes
            key = send_oprf(party, self.store.slots, self.fingerprint_width)
            points = self.store.decode(key.slots, keys)
            points ^= key.offsets(fingerprints)
        tags = self._shorten(tag_hash(points, keys))
        masks = words_to_rows(mask_hash(points, keys), self.payload_width)
        if party.index == self.receiver:
            return self._look_up(party, tags[: len(shard.items)], masks)
        sealed = masks ^ self.sharding.pad(party, shard.payload)
        return self._offer(party, tags, sealed, ranked, len(shard.items))

    def _shorten(self, outputs: Blocks) -> Blocks:
        """Tags from the PRF's outputs: the first bits, zeros, and the bucket."""
        buckets = (outputs[:, 1] >> np.uint64(32)) * np.uint64(self.tags) >> np.uint64(32)
        outputs[:, 0] &= np.uint64(2 ** min(self.tag_width, 64) - 1)
        outputs[:, 1] &= np.uint64(2 ** max(self.tag_width - 64, 0) - 1)
        outputs.view(np.uint32)[:, _BUCKET_WORD] = buckets
        return outputs

    def _offer(self, party: Party, tags: Blocks, sealed: Rows, ranked: Array, count: int) -> Matches:
        # Sorting by bucket and then by a random rank hides the order of the sender's items.
        places = np.arange(self.tags)
        ranks = np.sort(tags.view(np.uint32)[:, _BUCKET_WORD].take(ranked).astype(np.int64) << 32 | places)
        order = ranked[ranks.astype(np.uint32)]
        unary = np.zeros(2 * self.tags, np.uint8)
        unary[(ranks >> 32) + places] = 1
        send_packed(party.ot, unary, 1)
        send_packed(party.ot, tags.take(order, axis=0).view(np.uint8), self.tag_width)
        if self.payload_width:
            send_packed(party.ot, sealed.take(order, axis=0), self.payload_width)

        rows = order[:0]
        if self.tell_sender:
            rows = order[receive_packed(party.ot, self.tags, 1)[:, 0].view(np.bool_)]
            if (rows >= count).any():
                raise ProtocolError("The peer claimed a match that cannot be, so the job was stopped.")
        return Matches(rows, np.empty((0, row_bytes(self.payload_width)), np.uint8))

    def _look_up(self, party: Party, tags: Blocks, masks: Rows) -> Matches:
        ones = np.flatnonzero(receive_packed(party.ot, 2 * self.tags, 1).view(np.bool_))
        if len(ones) != self.tags:
            raise ProtocolError("The peer sent a malformed list of tags, so the job was stopped.")
        offered = receive_packed(party.ot, self.tags, self.tag_width, 16).view(np.uint32)
        offered[:, _BUCKET_WORD] = ones - np.arange(self.tags)
        own = find(tags, offered.view(np.uint64))
        is_match = own != ABSENT
        rows = own[is_match]
        is_matched = np.zeros(len(tags), bool)
        is_matched[rows] = True
        if np.count_nonzero(is_matched) < len(rows):
            raise ProtocolError("The peer sent a tag twice, so the job was stopped.")
        payload = masks.take(rows, axis=0)
        if self.payload_width:
            payload ^= receive_packed(party.ot, self.tags, self.payload_width).compress(is_match, axis=0)
        if self.tell_sender:
            send_packed(party.ot, is_match.view(np.uint8), 1)
        return Matches(rows, payload)
