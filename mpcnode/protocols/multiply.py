"""Products of XOR-shared bits and additively shared numbers (Gilboa 1999), in both directions at once.

Each party is the chooser of one COT for its share of a bit. The COTs are kept, and hashed under a new key
for every product, so one bit can multiply many numbers, each in a single exchange.

Reveals: the shapes and widths.
Cost: two COTs and two bits a shared bit; then, for each product, the ring's width in each direction.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mpcnode.arrays import Array, Blocks, Flags
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.crhash import empty_pads
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.packing import packed_bytes
from mpcnode.crypto.simd import load, splat, store

_PAD_BYTES = 1 << 18  # hashed at a time, so that they stay in the cache


def word_for(bits: int) -> np.dtype[np.unsignedinteger]:
    """The narrowest type whose arithmetic serves a ring."""
    return np.min_scalar_type(2**bits - 1)


def add_cots(
    party: Party, choices: Flags, keys: Blocks, chosen: Blocks, offsets: Flags | None = None
) -> None:
    """Fill `keys`, then XOR into `chosen`: the peer's gets my `keys` ^ (its choices ^ my offsets)·my Δ.

    Both sides send before they read, which the channel allows for up to 50 million choices.
    """
    flips = np.empty(len(choices), np.uint8)

    def set_keys(cots: Blocks, start: int) -> None:
        keys[start : start + len(cots)] = cots

    party.ot.sender.stream(len(choices), set_keys)
    party.ot.receiver.stream(len(choices), lambda cots, at: _add_chosen(cots, chosen[at:], flips[at:]))
    flips = np.unpackbits(party.channel.exchange(np.packbits(flips ^ choices)), count=len(choices))
    _add_delta(keys, flips if offsets is None else flips ^ offsets, party.ot.sender.delta)


class Factor:
    """Shared numbers, one an instance, made ready to multiply by."""

    def __init__(self, party: Party, number: Bits, signed: bool = True) -> None:
        self._party = party
        self._signed = signed
        self._flags = np.ascontiguousarray(number.to_matrix().T)
        self._keys, self._chosen = (make((*self._flags.shape, 2), np.uint64) for make in (np.empty, np.zeros))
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
        if not requests:
            return []
        products, messages = zip(*(self._offer(*request) for request in requests), strict=True)
        replies = self._party.channel.exchange(np.concatenate(messages))
        ends = np.cumsum([len(message) for message in messages])
        for (wire, _, bits), product, reply in zip(requests, products, np.split(replies, ends), strict=False):
            self._choose(wire, product, bits, reply)
        return list(products)

    def _offer(self, wire: int, values: Array, bits: int) -> tuple[Array, Array]:
        """As the sender: this party's part of the products, and its packed corrections."""
        sender, values = self._party.ot.sender, np.ascontiguousarray(values, word_for(bits))
        products, words = np.empty_like(values), np.empty(values.size * bits // 64 + 1, np.uint64)
        for part, size in _parts(values):
            zero, one = (empty_pads(part.stop - part.start, size) for _ in range(2))
            sender.hash.hash_into(self._keys[wire, part], 0, zero, sender.delta, one)
            pads = zero.view(values.dtype), one.view(values.dtype)
            _write_corrections(values, self._flags[wire], *pads, part.start, bits, products, words)
        return products, words.view(np.uint8)[: packed_bytes(values.size, bits)]

    def _choose(self, wire: int, products: Array, bits: int, reply: Array) -> None:
        """As the chooser: add this party's part of the peer's products."""
        words = np.empty(len(reply) // 8 + 2, np.uint64)
        words.view(np.uint8)[: len(reply)] = reply
        for part, size in _parts(products):
            pads = self._party.ot.receiver.hash.hash(self._chosen[wire, part], size).view(products.dtype)
            _add_corrections(words, self._flags[wire], pads, part.start, bits, products)


def _parts(values: Array) -> Iterator[tuple[slice, int]]:
    """Runs of instances whose corrections start on a word, and the bytes of one instance's pad."""
    size, count = len(values) * values.itemsize, values.shape[1] * bool(len(values))
    step = 64 * max(1, _PAD_BYTES // 64 // max(16, size))
    return ((slice(start, min(start + step, count)), size) for start in range(0, count, step))


@kernel
def _add_chosen(cots: Blocks, chosen: Blocks, choices: Flags) -> None:
    for at in range(len(cots)):
        store(chosen, 2 * at, load(chosen, 2 * at, 2) ^ load(cots, 2 * at, 2))
        choices[at] = cots[at, 0] & np.uint64(1)


@kernel
def _add_delta(keys: Blocks, flips: Flags, delta: Blocks) -> None:
    offset = load(delta, 0, 2)
    for at in range(len(flips)):
        store(keys, 2 * at, load(keys, 2 * at, 2) ^ (offset & splat(-np.uint64(flips[at]), 2)))


@kernel
def _write_corrections(
    values: Array, flags: Flags, zero: Array, one: Array, start: int, bits: int, products: Array, words: Array
) -> None:
    """With b = own ^ other, my share x contributes b·x = own·x + other·(x - 2·own·x)."""
    width, low = np.uint64(bits), ~np.uint64(0) >> np.uint64(64 - bits)
    at, waiting, held = np.uint64(start * len(values) * bits // 64), np.uint64(0), np.uint64(0)
    own, corrections = flags[start:], np.empty(len(zero), values.dtype)
    for row in range(len(values)):
        shares, out = values[row, start:], products[row, start:]
        for place in range(len(zero)):
            kept, pad = shares[place] * own[place], zero[place, row]
            out[place] = kept - pad
            corrections[place] = pad - one[place, row] + shares[place] - kept - kept
        for place in range(len(zero)):
            correction = np.uint64(corrections[place]) & low
            waiting |= correction << held
            held += width
            if held >= 64:
                words[at] = waiting
                at, held = at + np.uint64(1), held - np.uint64(64)
                waiting = correction >> np.uint64(1) >> (width - held - np.uint64(1))
    words[at] = waiting


@kernel
def _add_corrections(words: Array, flags: Flags, pads: Array, start: int, bits: int, products: Array) -> None:
    """Bits above the ring's are left as they fall."""
    at, own, top = np.uint64(start * len(products) * bits), flags[start:], np.uint64(63)
    for row in range(len(products)):
        out = products[row, start:]
        for place in range(len(pads)):
            word, shift = at >> np.uint64(6), at & top
            correction = words[word] >> shift | words[word + np.uint64(1)] << np.uint64(1) << (top - shift)
            out[place] += correction * own[place] + pads[place, row]
            at += np.uint64(bits)
