"""A party's supply of OTs in both directions, started on first use.

Once these have started, every further stream takes its base OTs from them, with no public-key work.
Reveals: how many OTs are used. Cost: 0.36 MB a direction to start.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mpcnode.arrays import Blocks, Flags, Rows
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.crhash import empty_pads
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.parameters import COMPUTATIONAL_BITS
from mpcnode.crypto.simd import load, low_bytes, splat, store
from mpcnode.net.channel import Channel
from mpcnode.ot.base import receive_base, send_base
from mpcnode.ot.coin import toss
from mpcnode.ot.extension import extend_as_receiver, extend_as_sender
from mpcnode.ot.silent import BOOTSTRAP_COTS, CotReceiver, CotSender

_SMALL_ROUNDS = 3  # in which a small job ends; a large one works in lanes


@dataclass(frozen=True)
class TransferSeed:
    """One-time COTs that start a lane's streams."""

    delta: Blocks
    as_sender: Blocks
    as_receiver: Blocks
    public_key: bytes


class Transfers:
    def __init__(self, channel: Channel, index: int, seed: TransferSeed | None = None) -> None:
        self.channel = channel
        self.index = index
        self.voles: dict[Any, Any] = {}  # where `vole` keeps its streams between uses
        self._sender: CotSender | None = None
        self._receiver: CotReceiver | None = None
        self._coin = Prg(seed.public_key) if seed else None
        if seed:
            keys = self.coin.key(), self.coin.key()
            self._sender = CotSender(channel, seed.as_sender, keys[index], seed.delta)
            self._receiver = CotReceiver(channel, seed.as_receiver, keys[1 - index])

    @property
    def coin(self) -> Prg:
        """Public randomness. Both sides draw from it in step."""
        self._coin = self._coin or toss(self.channel)
        return self._coin

    @property
    def sender(self) -> CotSender:
        return self._sender or self._start()[0]

    @property
    def receiver(self) -> CotReceiver:
        return self._receiver or self._start()[1]

    def start(self) -> None:
        """For a caller that needs these and a fresh stream too, which can then do without base OTs."""
        if not self._sender:
            self._start()

    def send_pads(self, count: int, size: int) -> tuple[Rows, Rows]:
        """Random OTs: two pads of `size` bytes each, of which the peer gets one."""
        sender = self.sender
        zero, one = empty_pads(count, size), empty_pads(count, size)
        sender.stream(count, lambda cots, start: sender.hash.hash_into(cots, start, zero, sender.delta, one))
        return zero, one

    def receive_pads(self, count: int, size: int) -> tuple[Flags, Rows]:
        """Random choices, and the pad that each one picks."""
        receiver = self.receiver
        choices, pads = np.empty(count, np.uint8), empty_pads(count, size)

        def consume(cots: Blocks, start: int) -> None:
            _copy_choices(cots, choices[start:])
            receiver.hash.hash_into(cots, start, pads)

        receiver.stream(count, consume)
        return choices, pads

    def fresh_sender(self, small_rounds: int = 2) -> CotSender:
        """A new stream under a new Δ. The peer calls `fresh_receiver`."""
        public_key = self.coin.key()
        if self._receiver:
            delta_bits, keys = self.receive_pads(COMPUTATIONAL_BITS, 16)
        else:
            delta_bits = Prg().flags(COMPUTATIONAL_BITS)
            keys = receive_base(self.channel, delta_bits)
        base = extend_as_sender(self.channel, Prg(self.coin.key()), delta_bits, keys, BOOTSTRAP_COTS)
        delta_bits[0] = 1
        delta = np.packbits(delta_bits, bitorder="little").view(np.uint64)
        return CotSender(self.channel, base, public_key, delta, small_rounds)

    def fresh_receiver(self, small_rounds: int = 2) -> CotReceiver:
        public_key = self.coin.key()
        if self._sender:
            keys = self.send_pads(COMPUTATIONAL_BITS, 16)
        else:
            keys = send_base(self.channel, COMPUTATIONAL_BITS)
        base = extend_as_receiver(self.channel, Prg(self.coin.key()), *keys, BOOTSTRAP_COTS)
        return CotReceiver(self.channel, base, public_key, small_rounds)

    def split(self, lanes: int) -> list[TransferSeed]:
        """Disjoint COTs and a public key of its own for each lane."""
        as_sender = np.split(self.sender.take(lanes * BOOTSTRAP_COTS), lanes)
        as_receiver = np.split(self.receiver.take(lanes * BOOTSTRAP_COTS), lanes)
        return [
            TransferSeed(self.sender.delta, sent, received, self.coin.key())
            for sent, received in zip(as_sender, as_receiver, strict=True)
        ]

    def _start(self) -> tuple[CotSender, CotReceiver]:
        """Start both directions together, so that the sides may use them in either order."""
        if self.index == 0:
            self._sender = self.fresh_sender(_SMALL_ROUNDS)
            self._receiver = self.fresh_receiver(_SMALL_ROUNDS)
        else:
            self._receiver = self.fresh_receiver(_SMALL_ROUNDS)
            self._sender = self.fresh_sender(_SMALL_ROUNDS)
        return self._sender, self._receiver


@kernel
def _copy_choices(cots: Blocks, choices: Flags) -> None:
    whole = len(cots) & -16
    for row in range(0, whole, 16):
        store(choices, row, low_bytes(load(cots, 2 * row, 32) & splat(1, 32), 1))
    for row in range(whole, len(cots)):
        choices[row] = cots[row, 0] & np.uint64(1)
