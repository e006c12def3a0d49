"""Silent subfield VOLE (Boyle et al. 2019, figure 3), in the primal rounds of Weng, Yang, Katz, Wang 2021.

The sender has a block Δ and gets blocks b. The receiver gets random words a of GF(2^64) and the blocks
b ^ a·Δ. Its rows hold the block, then the word.

The first few are packed from 64 COTs each. Past that, such VOLEs are the base of LPN rounds, with a
random coefficient on each matrix entry and a uniform noise value in each tree. A round's last outputs
are the next one's base and are never handed out. The COTs come from a stream of their own, so that Δ
serves nothing else, and one Δ serves all of a lane's VOLEs, each of which is handed out once.

Unlike in the papers, a noise value β is a base VOLE's word as it is, so it is 0 with probability 2^-64.
The trees are those of `ggm`, with Δ as their offset and their leaves hashed. Guo et al. 2023 keep a
separate offset, and grow the last level by hashing. Here the receiver sees H(y ^ Δ) ^ β·Δ for its punctured
leaf y. With the H of `crhash`, that hides Δ if x -> σx ^ β·x is a bijection, as it is for every β but the
two roots of β² + β + 1.

Reveals: the count, rounded up to whole pieces.
Cost: 4.3 million COTs to start the rounds, then 2.7 bits a VOLE; only the sender speaks.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto import gf64
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.ggm import Trees
from mpcnode.crypto.packing import pack, unpack_values
from mpcnode.crypto.parameters import LPN_READS, LPN_SETS
from mpcnode.ot.silent import CotStream
from mpcnode.ot.transfers import Transfers

_LPN = LPN_SETS[0]
_TREES_A_PIECE = 32
_PIECE = _TREES_A_PIECE << _LPN.depth
_COTS_AT_ONCE = 1 << 15
_ROWS_AT_ONCE = 1 << 12
BASE_VOLES = _LPN.secret + _LPN.trees
_BASE_PIECES = -(-BASE_VOLES // _PIECE)


class _VoleStream(ABC):
    """The two ends must ask for the same counts in the same order."""

    def __init__(self, ot: Transfers, cots: CotStream, words: int) -> None:
        self._channel = ot.channel
        self._cots = cots
        self._public = Prg(ot.coin.key())
        self._trees = Trees(_TREES_A_PIECE, _LPN.depth)
        self._packing_left = BASE_VOLES  # beyond this many, starting the rounds costs less
        nothing: Array = np.empty((0, words), np.uint64)
        self._spare = self._secret = self._noise = nothing
        self._reads = np.empty((_ROWS_AT_ONCE, LPN_READS), np.min_scalar_type(_LPN.secret - 1))
        self._coefficients = np.empty((_ROWS_AT_ONCE, LPN_READS), np.uint64)

    def pieces(self, count: int, bits: int = gf64.FIELD_BITS) -> Iterator[tuple[slice, Array]]:
        """VOLEs whose words have this many random bits, with their places. Narrow ones cost a COT a bit."""
        done = 0
        for rows in self._pieces(count, bits):
            yield slice(done, done + len(rows)), rows
            done += len(rows)

    def take(self, count: int, bits: int = gf64.FIELD_BITS) -> Array:
        return np.concatenate([self._spare[:0], *self._pieces(count, bits)])

    def _pieces(self, count: int, bits: int) -> Iterator[Array]:
        if bits == gf64.FIELD_BITS:
            self._packing_left -= count
        if bits < gf64.FIELD_BITS or self._packing_left >= 0:
            yield from self._packed(count, bits)
            return
        while count:
            if not len(self._spare):
                if len(self._noise) <= _BASE_PIECES:
                    self._start_round()
                self._spare = self._make_piece()
            rows, self._spare = self._spare[:count], self._spare[count:]
            count -= len(rows)
            yield rows

    @abstractmethod
    def _from_cots(self, cots: Blocks, bits: int) -> Array:
        """One VOLE from each run of `bits` COTs."""

    @abstractmethod
    def _grow(self, noise: Array, path_cots: Blocks) -> Array:
        """A VOLE whose words are zero but for the word of one `noise` VOLE a tree."""

    def _start_round(self) -> None:
        renewed = [self._make_piece() for _ in self._noise]
        base = np.concatenate(renewed or list(self._packed(BASE_VOLES, gf64.FIELD_BITS)))
        self._secret = base[: _LPN.secret]
        self._noise = base[_LPN.secret : BASE_VOLES].reshape(-1, _TREES_A_PIECE, base.shape[1])

    def _packed(self, count: int, bits: int) -> Iterator[Array]:
        step = _COTS_AT_ONCE // bits
        for start in range(0, count, step):
            yield self._from_cots(self._cots.take(bits * min(step, count - start)), bits)

    def _make_piece(self) -> Array:
        noise, self._noise = self._noise[0], self._noise[1:]
        rows = self._grow(noise, self._cots.take(_LPN.depth * _TREES_A_PIECE).reshape(_LPN.depth, -1, 2))
        for part in np.split(rows, _PIECE // len(self._reads)):
            self._public.fill(self._reads)
            self._public.fill(self._coefficients)
            gf64.add_lpn_rows(part, self._secret, self._reads, self._coefficients)
        return rows

    def _hashed_leaves(self) -> tuple[Blocks, Blocks]:
        """The leaves, and their XOR by tree. Unhashed, they would XOR to Δ and give it away."""
        leaves = self._cots.hash.hash(self._trees.leaves).view(np.uint64)
        return leaves, np.bitwise_xor.reduce(leaves.reshape(-1, _TREES_A_PIECE, 2))


class VoleSender(_VoleStream):
    def __init__(self, ot: Transfers) -> None:
        cots = ot.fresh_sender()
        super().__init__(ot, cots, 2)
        self.delta = cots.delta
        self._seeds = Prg()

    def _from_cots(self, cots: Blocks, bits: int) -> Array:
        return gf64.combine(cots, bits)

    def _grow(self, noise: Array, path_cots: Blocks) -> Array:
        left_sums = self._trees.expand(self._public, self.delta, self._seeds.blocks(len(noise)))
        leaves, totals = self._hashed_leaves()
        self._channel.send(np.concatenate((left_sums ^ path_cots, [totals ^ noise])))
        return leaves


class VoleReceiver(_VoleStream):
    def __init__(self, ot: Transfers) -> None:
        super().__init__(ot, ot.fresh_receiver(), 3)

    def _from_cots(self, cots: Blocks, bits: int) -> Array:
        choices = pack(cots[:, 0].astype(np.uint8), 1)
        words = unpack_values(choices, len(cots) // bits, bits)
        return np.column_stack((gf64.combine(cots, bits), words))

    def _grow(self, noise: Array, path_cots: Blocks) -> Array:
        message = self._channel.receive((_LPN.depth + 1, len(noise), 2), np.uint64)
        noisy = self._trees.expand_punctured(self._public, message[:-1] ^ path_cots, path_cots[..., 0] & 1)
        leaves, totals = self._hashed_leaves()
        rows = np.zeros((_PIECE, 3), np.uint64)
        rows[:, 0], rows[:, 1] = leaves.T
        rows[noisy] ^= noise
        rows[noisy, :2] ^= totals ^ message[-1]
        return rows


def vole_sender(ot: Transfers, number: int = 0) -> VoleSender:
    """This party's stream of that number, started on first use. Each has a Δ of its own."""
    if (VoleSender, number) not in ot.voles:
        ot.voles[VoleSender, number] = VoleSender(ot)
    stream: VoleSender = ot.voles[VoleSender, number]
    return stream


def vole_receiver(ot: Transfers, number: int = 0) -> VoleReceiver:
    """The other end of the peer's `vole_sender`."""
    if (VoleReceiver, number) not in ot.voles:
        ot.voles[VoleReceiver, number] = VoleReceiver(ot)
    stream: VoleReceiver = ot.voles[VoleReceiver, number]
    return stream
