"""An oblivious PRF from subfield VOLE (Raghuraman and Rindal 2022, figure 4; Rindal and Schoppmann 2021).

The receiver puts a fingerprint f in each slot and gets a block c. The sender gets k = c ^ f·Δ, so for
any fingerprint g it can work out k ^ g·Δ. That is c if g = f; otherwise it differs from c by a
multiple of Δ, and its hash looks random to the receiver. All of this is linear, so it also holds for
XORs of slots.

The paper's fingerprints have 40 + log2(n·m) bits for sets of n and m, to keep all pairs apart. Here they have
42 + log2(evaluations), and at least 64; bits past a word go under a second Δ. That is enough, since each of
the sender's evaluations meets one fingerprint of the receiver's, which is independent of its own, and the
output hash takes the input too. Hashes are under fresh keys in every use, drawn once the inputs are fixed.

So this hides the sender's given inputs, and is no general OPRF. In about 2^64 tries a receiver finds a
further input whose value it knows, and one that cheats can fit more inputs into its slots than it claims
(Han, Kim, Lee, Son 2024).
Reveals: the number of slots. Cost: one VOLE and 8 bytes a slot, a COT for each further bit; two messages.
"""

from dataclasses import dataclass
from functools import reduce
from operator import ixor

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.compute.party import Party
from mpcnode.crypto import gf64
from mpcnode.crypto.aes import Aes
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.packing import packed_bytes, rows_to_values
from mpcnode.crypto.parameters import STATISTICAL_BITS
from mpcnode.crypto.simd import load, sigma, store
from mpcnode.crypto.words import word_widths
from mpcnode.ot.products import receive_packed, send_packed
from mpcnode.ot.vole import BASE_VOLES, vole_receiver, vole_sender

_COLLISION_BITS = STATISTICAL_BITS + 2
_BLOCKS_AT_ONCE = 1 << 13
_START_BYTES = 1_450_000
_BYTES_A_PACKED_VOLE = 14


def fingerprint_width(evaluations: int) -> int:
    """Enough bits that none of the sender's evaluations meets an equal fingerprint by chance."""
    return max(gf64.FIELD_BITS, _COLLISION_BITS + max(evaluations - 1, 0).bit_length())


def oprf_bytes(slots: int, width: int, lanes: int = 1) -> int:
    """About the traffic for this many slots in all."""
    start = len(word_widths(width)) * lanes * _START_BYTES
    packing = min(slots, lanes * BASE_VOLES) * _BYTES_A_PACKED_VOLE
    return start + packing + packed_bytes(slots, width + 3)


@dataclass(frozen=True)
class OprfKey:
    slots: Blocks
    deltas: list[Blocks]
    width: int

    def offsets(self, fingerprints: Array) -> Blocks:
        """g·Δ for each fingerprint g."""
        return reduce(ixor, map(gf64.scale, _words(fingerprints, self.width), self.deltas))


def receive_oprf(party: Party, fingerprints: Array, width: int) -> Blocks:
    """The block c of each slot. Its fingerprint is the first `width` bits of a row of words."""
    blocks = np.zeros((len(fingerprints), 2), np.uint64)
    for number, (word, bits) in enumerate(zip(_words(fingerprints, width), word_widths(width), strict=True)):
        low, high, masks = vole_receiver(party.ot, number).take(len(blocks), bits).T
        send_packed(party.ot, word ^ masks, bits)
        blocks[:, 0] ^= low
        blocks[:, 1] ^= high
    return blocks


def send_oprf(party: Party, slots: int, width: int) -> OprfKey:
    blocks, deltas = np.zeros((slots, 2), np.uint64), []
    for number, bits in enumerate(word_widths(width)):
        vole = vole_sender(party.ot, number)
        blocks ^= vole.take(slots, bits)
        blocks ^= gf64.scale(rows_to_values(receive_packed(party.ot, slots, bits, 8)), vole.delta)
        deltas.append(vole.delta)
    return OprfKey(blocks, deltas, width)


def _words(fingerprints: Array, width: int) -> list[Array]:
    return [fingerprints[:, word] & np.uint64(2**bits - 1) for word, bits in enumerate(word_widths(width))]


class OutputHash:
    """The hash of `crhash` in place of the paper's random oracle, under a key of its own for each two words.

    The sides cannot number their points alike, so one key serves a whole shard of up to 2^20 of them. The
    search for Δ that `crhash` describes then takes about 2^107 AES calls or more.
    """

    def __init__(self, party: Party, words: int) -> None:
        self._words = words
        self._ciphers = [Aes(party.public_key()) for _ in range(0, words, 2)]

    def __call__(self, points: Blocks, tweaks: Blocks) -> Array:
        """The PRF's outputs, shape (points, words). A tweak names the input at which it is evaluated."""
        if points.shape != tweaks.shape:
            raise ValueError("each point needs one tweak")
        outputs = np.empty((len(points), self._words), np.uint64)
        for start in range(0, len(points), _BLOCKS_AT_ONCE):
            part = slice(start, start + _BLOCKS_AT_ONCE)
            inputs = np.empty_like(points[part])
            _mix_in_tweaks(points[part], tweaks[part], inputs)
            for number, aes in enumerate(self._ciphers):
                hashed = aes.encrypt(inputs) ^ inputs
                outputs[part, 2 * number : 2 * number + 2] = hashed[:, : self._words - 2 * number]
        return outputs


@kernel
def _mix_in_tweaks(points: Blocks, tweaks: Blocks, inputs: Blocks) -> None:
    for at in range(0, points.size, 2):
        store(inputs, at, sigma(load(points, at, 2)) ^ load(tweaks, at, 2))
