"""Products of XOR-shared bits and additively shared numbers (Gilboa 1999), in both directions at once.

Each party is the chooser of one COT for its share of a bit. The COTs are kept, and hashed under a new key
for every product, so one bit can multiply many numbers, each in a single exchange.

Reveals: the shapes and widths.
Cost: two COTs and two bits a shared bit; then, for each product, the ring's width in each direction.
"""

from collections.abc import Sequence

import numpy as np

from mpcnode.arrays import Array, Blocks, Flags
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.crhash import empty_pads
from mpcnode.crypto.packing import pack, unpack_rows

_BLOCKS_AT_ONCE = 1 << 15


def word_for(bits: int) -> np.dtype[np.unsignedinteger]:
    """The narrowest type whose arithmetic serves a ring."""
    return np.min_scalar_type(2**bits - 1)


def add_cots(party: Party, choices: Flags, keys: Blocks, chosen: Blocks, offsets: Flags | int = 0) -> None:
    """XOR COTs into both arrays: the peer's `chosen` gets my `keys` ^ (its choices ^ my offsets)·my Δ.

    Both sides send before they read, which the channel allows for up to 50 million choices.
    """
    flips = np.empty(len(choices), np.uint8)

    def add_keys(cots: Blocks, start: int) -> None:
        keys[start : start + len(cots)] ^= cots

    def add_chosen(cots: Blocks, start: int) -> None:
        chosen[start : start + len(cots)] ^= cots
        flips[start : start + len(cots)] = cots.view(np.uint8)[:, 0]

    party.ot.sender.stream(len(choices), add_keys)
    party.ot.receiver.stream(len(choices), add_chosen)
    flips = np.unpackbits(party.channel.exchange(np.packbits(flips & 1 ^ choices)), count=len(choices))
    flips ^= offsets
    multiples = np.stack([np.zeros(2, np.uint64), party.ot.sender.delta])
    for start in range(0, len(flips), _BLOCKS_AT_ONCE):
        part = slice(start, start + _BLOCKS_AT_ONCE)
        keys[part] ^= multiples.take(flips[part], axis=0, mode="clip")


class Factor:
    """Shared numbers, one an instance, made ready to multiply by."""

    def __init__(self, party: Party, number: Bits, signed: bool = True) -> None:
        self._party = party
        self._signed = signed
        self._flags = np.ascontiguousarray(number.to_matrix().T)
        self._keys, self._chosen = (np.zeros((*self._flags.shape, 2), np.uint64) for _ in range(2))
        add_cots(party, self._flags.reshape(-1), self._keys.reshape(-1, 2), self._chosen.reshape(-1, 2))

    def times(self, other: Ints) -> Ints:
        """Exact products in the ring of `other`, whose last axis runs over the instances or has length 1."""
        wires, count = self._flags.shape
        values = np.broadcast_to(other.values, (*other.shape[:-1], count))
        flat = values.reshape(int(np.prod(other.shape[:-1])), count)
        # The product with wire k is shifted k places up, so its top k bits are not needed.
        terms = self.mask([(wire, flat, other.bits - wire) for wire in range(min(wires, other.bits))])
        total = np.zeros(flat.shape, np.uint64)
        for wire, term in enumerate(terms):
            term = term.astype(np.uint64, copy=False) << np.uint64(wire)
            total += -term if self._signed and wire == wires - 1 else term
        return Ints(other.index, total.reshape(values.shape), other.bits)

    def mask(self, requests: Sequence[tuple[int, Array, int]]) -> list[Array]:
        """For each (wire, shares, bits): shares mod 2^bits of the wire times them.

        Shares have shape (m, n), and meet the first n instances.
        """
        party = self._party
        products, messages = [], []
        for wire, values, bits in requests:
            word, own = word_for(bits), self._flags[wire, : values.shape[1]]
            zero, one = (empty_pads(len(own), len(values) * word.itemsize) for _ in range(2))
            party.ot.sender.hash.hash_into(self._keys[wire, : len(own)], 0, zero, party.ot.sender.delta, one)
            zero, one = (np.ascontiguousarray(pads.view(word).T) for pads in (zero, one))
            # With b = own ^ other, my share x contributes b·x = own·x + other·(x - 2·own·x).
            values = values.astype(word, copy=False)
            kept = values * own
            products.append(kept - zero)
            messages.append(pack((zero - one + values - kept - kept).reshape(-1), bits))
        replies = party.channel.exchange(np.concatenate(messages))
        replies_by_request = np.split(
            replies, np.cumsum([len(message) for message in messages[:-1]], dtype=int)
        )
        for (wire, _, bits), product, reply in zip(requests, products, replies_by_request, strict=True):
            word, own = product.dtype, self._flags[wire, : product.shape[1]]
            corrections = unpack_rows(reply, product.size, bits, word.itemsize).view(word)
            pads = party.ot.receiver.hash.hash(self._chosen[wire, : len(own)], len(product) * word.itemsize)
            product += corrections.reshape(product.shape) * own
            product += np.ascontiguousarray(pads.view(word).T)
        return products
