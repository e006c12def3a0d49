"""Silent correlated OT: Ferret (Yang, Weng, Lan, Zhang, Wang 2020) on half-trees (Guo et al. 2023).

The sender gets random blocks with lowest bit 0. The receiver gets the same block, XORed with Δ where
its random choice is 1, so that the block's lowest bit is the choice.

A round spends base COTs on an LPN secret and, apart from those, on the paths of its trees. Its last
outputs are kept as the next round's base and never handed out. Trees grow only when COTs are asked for.
The sender's message is the XOR of each level's left nodes, masked by its block of a path COT. That COT's
choice picks the side that the receiver learns, so the noise lies where the receiver's choices put it.
Reveals: the count, rounded up to whole pieces.
Cost: 2.25 bits for each COT of the small rounds, then 184 kB once and 1.33 bits a COT; only the sender
speaks.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Blocks
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.crhash import PadHash
from mpcnode.crypto.ggm import Trees
from mpcnode.crypto.lpn import WIDE, LpnCode
from mpcnode.crypto.parameters import LPN_SETS, LpnSet
from mpcnode.crypto.simd import aligned_blocks
from mpcnode.net.channel import Channel

PIECE = 1 << 15  # COTs made at a time
# A message costs the CPU as much as several pieces do, but the receiver waits for a whole one.
_PIECES_A_MESSAGE, _MOST_MESSAGES = 16, 6


class _Plan(NamedTuple):
    lpn: LpnSet
    instances: int

    @property
    def pieces(self) -> int:
        """Rounded down: leaving trees out only gives an attacker fewer samples."""
        return self.lpn.outputs * self.instances // PIECE

    @property
    def base(self) -> int:
        return (self.lpn.secret + self.lpn.trees * self.lpn.depth) * self.instances


# The first costs less to start, and the second less for each COT. A longer secret would outgrow the cache.
_PLANS = (_Plan(LPN_SETS[0], 1), _Plan(LPN_SETS[1], WIDE))
BOOTSTRAP_COTS = _PLANS[0].base


class CotStream(ABC):
    """The two ends of a stream must ask for the same counts in the same order."""

    def __init__(self, channel: Channel, base: Blocks, public_key: bytes, small_rounds: int = 1) -> None:
        """More `small_rounds` suit a stream that may well end within them."""
        self._channel = channel
        self._small_rounds = small_rounds
        self._public = Prg(public_key)
        self.hash = PadHash(Prg(self._public.key()))
        self._spare = base[:0]
        self._round = 0
        aligned = aligned_blocks(BOOTSTRAP_COTS)
        aligned[:] = base
        self._start_round(aligned)

    def stream(self, count: int, consume: Callable[[Blocks, int], None]) -> None:
        """Call `consume(blocks, start)` on successive pieces. It must not keep them or use the channel."""
        done = min(count, len(self._spare))
        if done:
            consume(self._spare[:done], 0)
            self._spare = self._spare[done:]
        while done < count:
            if not self._pieces_left:
                self._renew()
            pieces = min(-(-(count - done) // PIECE), self._pieces_left)
            self._pieces_left -= pieces
            for piece in self._make(pieces):
                wanted, self._spare = piece[: count - done], piece[count - done :]
                consume(wanted, done)
                done += len(wanted)

    def take(self, count: int) -> Blocks:
        blocks = np.empty((count, 2), np.uint64)

        def keep(piece: Blocks, start: int) -> None:
            blocks[start : start + len(piece)] = piece

        self.stream(count, keep)
        return blocks

    @abstractmethod
    def _grow(self, path_cots: Blocks) -> Iterator[Blocks]:
        """A piece for each entry of `path_cots`, which holds a COT by level and tree."""

    def _plan(self, ahead: int) -> _Plan:
        return _PLANS[self._round + ahead >= self._small_rounds]

    def _start_round(self, base: Blocks) -> None:
        plan = self._plan(0)
        trees, depth = PIECE >> plan.lpn.depth, plan.lpn.depth
        secret, paths = np.split(base, [plan.lpn.secret * plan.instances])
        self._trees = Trees(trees, depth)
        self._code = LpnCode(self._public, secret, plan.instances)
        self._path_cots = paths[: plan.pieces * depth * trees].reshape(plan.pieces, depth, trees, 2)
        self._pieces_left = plan.pieces - -(-self._plan(1).base // PIECE)

    def _renew(self) -> None:
        pieces = len(self._path_cots)
        base = aligned_blocks(pieces * PIECE)
        for number, piece in enumerate(self._make(pieces)):
            base[number * PIECE : (number + 1) * PIECE] = piece
        self._round += 1
        self._start_round(base)

    def _make(self, pieces: int) -> Iterator[Blocks]:
        spent, self._path_cots = self._path_cots[:pieces], self._path_cots[pieces:]
        step = max(_PIECES_A_MESSAGE, -(-pieces // _MOST_MESSAGES))
        for start in range(0, pieces, step):
            yield from self._grow(spent[start : start + step])


class CotSender(CotStream):
    def __init__(
        self, channel: Channel, base: Blocks, public_key: bytes, delta: Blocks, small_rounds: int = 1
    ) -> None:
        super().__init__(channel, base, public_key, small_rounds)
        self.delta = delta
        self._seeds = Prg()

    def _grow(self, path_cots: Blocks) -> Iterator[Blocks]:
        trees = self._trees
        masked_sums = path_cots.copy()
        for number, masked in enumerate(masked_sums, 1):
            masked ^= trees.expand(self._public, self.delta, self._seeds.blocks(trees.count))
            if number == len(masked_sums):
                self._channel.send(masked_sums)
            self._code.add_to(trees.leaves)
            yield trees.leaves


class CotReceiver(CotStream):
    def _grow(self, path_cots: Blocks) -> Iterator[Blocks]:
        trees = self._trees
        # Left and right sums differ by Δ, so a COT with choice 1 turns the one into the other.
        side_sums = self._channel.receive(path_cots.shape, np.uint64) ^ path_cots
        for sums, sides in zip(side_sums, path_cots[..., 0] & 1, strict=True):
            noisy = trees.expand_punctured(self._public, sums, sides)
            self._code.add_to(trees.leaves)
            trees.leaves[noisy, 0] ^= 1
            yield trees.leaves
