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
from mpcnode.crypto.aes_rounds import LANE_WORDS, LANES, empty_round_keys, encrypt, expand_keys
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.packing import packed_bytes, rows_to_values
from mpcnode.crypto.parameters import STATISTICAL_BITS
from mpcnode.crypto.simd import load, sigma, splat_block, store, word_at
from mpcnode.crypto.words import word_widths
from mpcnode.ot.products import receive_packed, send_packed
from mpcnode.ot.vole import BASE_VOLES, vole_receiver, vole_sender

_COLLISION_BITS = STATISTICAL_BITS + 2
_START_BYTES = 400_000
_BYTES_A_PACKED_VOLE = 18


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
        for part, rows in vole_receiver(party.ot, number).pieces(len(blocks), bits):
            _add_voles(rows, blocks[part], word[part])
        send_packed(party.ot, word, bits)
    return blocks


def send_oprf(party: Party, slots: int, width: int) -> OprfKey:
    blocks, deltas = np.zeros((slots, 2), np.uint64), []
    for number, bits in enumerate(word_widths(width)):
        vole = vole_sender(party.ot, number)
        for part, rows in vole.pieces(slots, bits):
            blocks[part] ^= rows
        gf64.add_scaled(blocks, rows_to_values(receive_packed(party.ot, slots, bits, 8)), vole.delta)
        deltas.append(vole.delta)
    return OprfKey(blocks, deltas, width)


def _words(fingerprints: Array, width: int) -> list[Array]:
    return [fingerprints[:, word] & np.uint64(2**bits - 1) for word, bits in enumerate(word_widths(width))]


@kernel
def _add_voles(rows: Array, blocks: Blocks, words: Array) -> None:
    for row in range(len(rows)):
        blocks[row, 0] ^= rows[row, 0]
        blocks[row, 1] ^= rows[row, 1]
        words[row] ^= rows[row, 2]


class OutputHash:
    """In place of the paper's random oracle: π(σx) ^ σx, where AES's key is the tweak (Guo et al. 2020).

    The sides cannot number their points alike, so each point gets a key of its own. Each two words of output
    add another public key to it.
    """

    def __init__(self, party: Party, words: int) -> None:
        self._words = words
        self._keys = [np.frombuffer(party.public_key(), np.uint64) for _ in range(0, words, 2)]

    def __call__(self, points: Blocks, tweaks: Blocks) -> Array:
        """The PRF's outputs, shape (points, words). A tweak names the input at which it is evaluated."""
        if points.shape != tweaks.shape:
            raise ValueError("each point needs one tweak")
        outputs = np.empty((len(points), self._words), np.uint64)
        for number, key in enumerate(self._keys):
            _hash_points(
                points,
                tweaks,
                key,
                empty_round_keys(),
                np.zeros((2, LANES, 2), np.uint64),
                outputs,
                2 * number,
            )
        return outputs


@kernel
def _hash_points(
    points: Blocks, tweaks: Blocks, key: Array, round_keys: Array, last: Blocks, outputs: Array, word: int
) -> None:
    for first in range(0, len(points), LANES):
        count = min(LANES, len(points) - first)
        if count == LANES:
            inputs, keys = load(points, 2 * first, LANE_WORDS), load(tweaks, 2 * first, LANE_WORDS)
        else:
            for lane in range(count):
                store(last, 2 * lane, load(points, 2 * (first + lane), 2))
                store(last, LANE_WORDS + 2 * lane, load(tweaks, 2 * (first + lane), 2))
            inputs, keys = load(last, 0, LANE_WORDS), load(last, LANE_WORDS, LANE_WORDS)
        expand_keys(keys ^ splat_block(key[0], key[1], LANE_WORDS), round_keys)
        hashed = encrypt(sigma(inputs), round_keys) ^ sigma(inputs)
        for lane in range(count):
            for part in range(min(2, outputs.shape[1] - word)):
                outputs[first + lane, word + part] = word_at(hashed, 2 * lane + part)
