"""Oblivious permutation of shared rows (Mohassel and Sadeghian 2013, switching networks).

The owner holds the permutation. A switch adds its setting times the difference of its two wires to both
of them. The helper's share of that product is an OT pad, so the helper runs through the network alone
and sends a batch's corrections at once. Each is masked by the pad that the owner did not choose.

The paper masks every wire afresh, which takes four corrections a switch. One is enough, as in mpc4j's
`Lll24NetRosnSender`, but the shares that come out are not fresh: the sum of a party's shares over all
rows stays the same. Mask them before they go to a third party. The way back uses further bits of the
same pads, so both trips together are one OT of longer strings.

Reveals: the number of rows and their width.
Cost: one OT and one row-wide correction a switch, about log2(rows) switches a row; two messages a batch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.party import OWNERS, Party
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.packing import clear_above, row_bytes
from mpcnode.crypto.permutation import random_permutation
from mpcnode.crypto.waksman import SwitchLayer, layers, switch_settings
from mpcnode.ot.products import BATCH_BYTES, choose_pads, held, offer_pads, receive_packed, send_packed
from mpcnode.protocols.translation import plan_permutation, translate


def permute(
    party: Party, owner: int, order: Array | None, rows: Rows, width: int, shared: int | None = None
) -> Rows:
    """XOR shares of `rows[order]`, by switches or, where that is cheaper, by `translation`.

    With `shared`, the helper's shares past so many rows are 0. See `Route` for several tables at once.
    """
    count = rows.shape[-2]
    shared = count if shared is None else shared
    network = plan_permutation(count, shared, width, party.settings.aes_slowness).network
    if network is None or rows.ndim > 2:
        return Route(party, owner, order).forward(rows, width)
    return clear_above(translate(party, owner, order, rows, network), width)


def shuffle(party: Party, rows: Rows, width: int) -> Rows:
    """XOR shares of the rows in a uniformly random order that neither party knows."""
    order = random_permutation(party.prg, len(rows))
    for owner in OWNERS:
        rows = permute(party, owner, order if owner == party.index else None, rows, width)
    return rows


@dataclass(frozen=True)
class _Cargo:
    """What travels on a wire: `width` XOR-shared bits, or an integer shared additively mod 2^width."""

    width: int
    is_sum: bool = False

    @property
    def word(self) -> np.dtype:
        return np.dtype(np.uint8 if not self.is_sum else np.uint32 if self.width <= 32 else np.uint64)

    @property
    def size(self) -> int:
        return self.word.itemsize if self.is_sum else row_bytes(self.width)


@dataclass(frozen=True)
class _Batch:
    steps: Array  # a row a layer: its table's first wire, stride, switches, and first switch in the batch
    settings: Flags  # all 0 for the helper
    pads: list[Rows]  # the owner's chosen pads, or the helper's for settings 0 and 1


class Route:
    """A permutation to go through once and, with rows of `back_width` bits, to undo once on the same OTs.

    For several tables of one length, `order` has shape (tables, count) and rows (tables, count, bytes).
    A `network` keeps only the first switches of each layer, for callers that know the rest to be idle.
    """

    def __init__(
        self,
        party: Party,
        owner: int,
        order: Array | None,
        back_width: int = 0,
        network: list[SwitchLayer] | None = None,
    ) -> None:
        self._ot = party.ot
        self._network = network
        self._order = np.atleast_2d(held(order)) if party.index == owner else None
        self._back = _Cargo(back_width)
        self._unspent: list[_Batch] = []
        self._stage = "new"

    def forward(self, rows: Rows, width: int) -> Rows:
        """XOR shares of `rows[order]`."""
        self._advance("new", "out")
        cargo, back = _Cargo(width), self._back
        wires = np.array(rows, order="C")
        # The two trips take disjoint bits of each pad.
        share_a_byte = width + back.width <= 8
        size = cargo.size + (0 if share_a_byte else back.size)
        for batch in self._transfer(int(np.prod(wires.shape[:-2])), wires.shape[-2], size):
            if back.width:
                rest = [
                    pads >> np.uint8(width) if share_a_byte else pads[:, cargo.size :].copy()
                    for pads in batch.pads
                ]
                self._unspent.append(_Batch(batch.steps[::-1].copy(), batch.settings, rest))
            self._carry(wires, cargo, batch)
        clear_above(wires.reshape(-1, cargo.size), width)
        return wires

    def forward_sums(self, shares: Array, bits: int) -> Array:
        """Additive shares mod 2^bits of `values[order]`, as uint64. There is no way back."""
        self._advance("new", "spent")
        cargo = _Cargo(bits, is_sum=True)
        wires = np.array(shares, cargo.word, order="C")
        for batch in self._transfer(int(np.prod(wires.shape[:-1])), wires.shape[-1], cargo.size):
            self._carry(wires, cargo, batch)
        return wires.astype(np.uint64) & np.uint64(2**bits - 1)

    def back(self, rows: Rows) -> Rows:
        """XOR shares of the table that `forward` would have turned into this one."""
        cargo = self._back
        if not cargo.width:
            raise ValueError("this route was made without a way back")
        self._advance("out", "spent")
        wires = np.array(rows, order="C")
        while self._unspent:
            self._carry(wires, cargo, self._unspent.pop())
        clear_above(wires.reshape(-1, cargo.size), cargo.width)
        return wires

    def _advance(self, expected: str, stage: str) -> None:
        if self._stage != expected:
            raise ValueError("a route goes forward once and then back once")
        self._stage = stage

    def _transfer(self, tables: int, count: int, size: int) -> Iterator[_Batch]:
        if self._order is not None and self._order.shape != (tables, count):
            raise ValueError("the order does not fit the rows")
        network = layers(count) if self._network is None else self._network
        settings = np.zeros(0, np.uint8)
        if self._order is not None and tables:
            settings = np.concatenate([_settings_of(network, order) for order in self._order])
        for steps in _plan_batches(network, tables, count, size):
            switches = int(steps[:, 2].sum())
            if self._order is None:
                pads = list(offer_pads(self._ot, switches, size))
                yield _Batch(steps, np.zeros(switches, np.uint8), pads)
            else:
                chosen, settings = settings[:switches], settings[switches:]
                yield _Batch(steps, chosen, [choose_pads(self._ot, chosen, size)])

    def _carry(self, wires: Array, cargo: _Cargo, batch: _Batch) -> None:
        switches, words = len(batch.settings), cargo.size // cargo.word.itemsize
        pads = [np.ascontiguousarray(pads[:, : cargo.size]).view(cargo.word) for pads in batch.pads]
        if self._order is None:
            corrections = pads[0] - pads[1] if cargo.is_sum else pads[0] ^ pads[1]
            shares = -pads[0] if cargo.is_sum else pads[0]
        else:
            corrections = receive_packed(self._ot, switches, cargo.width, cargo.size).view(cargo.word)
            shares = pads[0]
        switch = _switch_sums if cargo.is_sum else _switch_bits
        settings = batch.settings if words == 1 else np.repeat(batch.settings, words)
        switch(wires.reshape(-1), batch.steps * words, settings, shares.reshape(-1), corrections.reshape(-1))
        if self._order is None:
            send_packed(self._ot, corrections, cargo.width)


def _settings_of(network: list[SwitchLayer], order: Array) -> Flags:
    settings, whole = switch_settings(order), layers(len(order))
    if network == whole:
        return settings
    by_layer = np.split(settings, np.cumsum([layer.switches for layer in whole[:-1]]))
    return np.concatenate([flags[: layer.switches] for flags, layer in zip(by_layer, network, strict=True)])


def _plan_batches(network: list[SwitchLayer], tables: int, count: int, size: int) -> Iterator[Array]:
    """A long layer is cut at multiples of a power of two, so that each piece is laid out like a layer."""
    steps: list[tuple[int, int, int, int]] = []
    switches = 0
    longest = 1 << (BATCH_BYTES // max(size, 1) >> 1).bit_length()
    for table, (stride, in_layer) in product(range(tables), network):
        for first in range(0, in_layer, longest):
            length = min(longest, in_layer - first)
            if steps and (switches + length) * size > BATCH_BYTES:
                yield np.array(steps)
                steps, switches = [], 0
            steps.append((table * count + first + (first & -stride), stride, length, switches))
            switches += length
    if steps:
        yield np.array(steps)


@kernel
def _switch_bits(wires: Array, steps: Array, settings: Flags, shares: Array, corrections: Array) -> None:
    """Run layers on either side. Each side adds its own difference of the wires to the corrections."""
    for step in range(len(steps)):
        first_wire, stride, switches, first = steps[step, 0], steps[step, 1], steps[step, 2], steps[step, 3]
        for done in range(0, switches, stride):
            for place in range(min(stride, switches - done)):
                switch = np.uint64(first + done + place)
                upper = np.uint64(first_wire + 2 * done + place)
                lower = np.uint64(first_wire + 2 * done + place + stride)
                difference = corrections[switch] ^ wires[upper] ^ wires[lower]
                change = shares[switch] ^ settings[switch] * difference
                corrections[switch] = difference
                wires[upper] ^= change
                wires[lower] ^= change


@kernel
def _switch_sums(wires: Array, steps: Array, settings: Flags, shares: Array, corrections: Array) -> None:
    for step in range(len(steps)):
        first_wire, stride, switches, first = steps[step, 0], steps[step, 1], steps[step, 2], steps[step, 3]
        for done in range(0, switches, stride):
            for place in range(min(stride, switches - done)):
                switch = np.uint64(first + done + place)
                upper = np.uint64(first_wire + 2 * done + place)
                lower = np.uint64(first_wire + 2 * done + place + stride)
                in_upper, in_lower = wires[upper], wires[lower]
                difference = corrections[switch] + in_lower - in_upper
                change = shares[switch] + settings[switch] * difference
                corrections[switch] = difference
                wires[upper], wires[lower] = in_upper + change, in_lower - change
