"""Secret equality of strings, by Hamming distance and then a table look-up (Couteau 2018).

Two strings of w bits are equal just when their distance is 0 modulo a power of two above w. So shares
of the distance are again two strings to compare, of log w bits. The distance is Σx + Σy - 2Σxy, so its
products need one bit less than it does. The parties take turns as chooser until a few bits are left,
for which a 1-of-N OT picks the answer from a masked table (Naor and Pinkas 1999).

Couteau counts modulo w + 1, masks both parties' strings, and ends with an inner product and no table. Here
the chooser's strings are the random choices of its OTs, so it need not send anything to fix them.
Reveals: the count and the width.
Cost: at 61 bits, 70 OTs and 334 bits a string in three messages; at 20 bits, 25 OTs and 117 bits in two.
"""

from abc import ABC, abstractmethod

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.party import Party
from mpcnode.crypto.packing import row_bytes
from mpcnode.crypto.transpose import transpose_bits
from mpcnode.ot.products import held, receive_packed, send_packed

_TABLE_BITS = 5
_MOST_BITS = 255  # so that a distance fits a byte
_OTS_AT_ONCE = 1 << 19


class EqualityTest(ABC):
    """Has spent its OTs when it is made. The chooser then has its random `strings`, as rows."""

    strings: Rows

    def __init__(self, party: Party, chooser: int, count: int, width: int) -> None:
        self._party = party
        self._is_chooser = party.index == chooser
        self._count = count
        self._width = width

    @abstractmethod
    def compare(self, others: Rows | None) -> Flags:
        """Shares of whether each of the other party's rows equals the chooser's string. Call it once."""

    def compare_given(self, rows: Rows) -> Flags:
        """The same, for strings that the chooser did not draw."""
        if self._is_chooser:
            send_packed(self._party.ot, rows ^ self.strings, self._width)
            return self.compare(None)
        return self.compare(rows ^ receive_packed(self._party.ot, self._count, self._width))


def start_equality(party: Party, chooser: int, count: int, width: int) -> EqualityTest:
    if not 0 < width <= _MOST_BITS:
        raise ValueError("the width is out of range")
    return (_ByTable if width <= _TABLE_BITS else _ByDistance)(party, chooser, count, width)


def equality_cost(width: int) -> tuple[int, int]:
    """The OTs and the bits sent for one string."""
    if width <= _TABLE_BITS:
        return width, 1 << width
    shorter = width.bit_length()
    ots, bits = equality_cost(shorter)
    return width + ots, width * (shorter - 1) + shorter + bits


class _ByDistance(EqualityTest):
    """Works on batches of strings, with a matrix row for each bit position."""

    def __init__(self, party: Party, chooser: int, count: int, width: int) -> None:
        super().__init__(party, chooser, count, width)
        step = _OTS_AT_ONCE // width // 8 * 8
        self._batches = [slice(start, min(start + step, count)) for start in range(0, count, step)]
        self._pad_sums = np.empty(count, np.uint8)
        self._kept: list[Array] = []  # the chooser's packed choices, or the differences of the two pads
        self.strings = np.empty((count if self._is_chooser else 0, row_bytes(width)), np.uint8)
        for batch in self._batches:
            length = batch.stop - batch.start
            if self._is_chooser:
                choices, pads = party.ot.receive_pads(width * length, 1)
                self._kept.append(_pack_bits(choices.reshape(width, length)))
                self.strings[batch] = transpose_bits(self._kept[-1], length)
            else:
                pads, one = party.ot.send_pads(width * length, 1)
                self._kept.append((pads - one).reshape(width, length))
            self._pad_sums[batch] = _column_sums(pads.reshape(width, length))
        self._shorter = start_equality(party, 1 - chooser, count, width.bit_length())

    def compare(self, others: Rows | None) -> Flags:
        channel, distance_bits = self._party.channel, self._width.bit_length()
        planes = 1 << np.arange(distance_bits - 1, dtype=np.uint8)  # corrections travel one bit at a time
        # The distance is the other party's value minus the chooser's.
        values = 2 * self._pad_sums
        for batch in self._batches:
            kept, length = self._kept.pop(0), batch.stop - batch.start
            if self._is_chooser:
                values[batch] -= _column_sums(_unpack_bits(kept, length))
                corrections = channel.receive((len(planes), *kept.shape), np.uint8) & kept
                for plane, chosen in zip(planes, corrections, strict=True):
                    values[batch] += 2 * plane * _column_sums(_unpack_bits(chosen, length))
            else:
                bits = _unpack_bits(transpose_bits(held(others)[batch], self._width), length)
                values[batch] += _column_sums(bits)
                kept += bits
                channel.send(np.stack([_pack_bits(kept & plane) for plane in planes]))
        return self._shorter.compare_given(values[:, None] & np.uint8(2**distance_bits - 1))


class _ByTable(EqualityTest):
    """Entry j is masked by bit j of one pad of each OT: the pad that the same bit of j would choose.

    No bit of a pad masks two entries. If one did, the masks of four entries could cancel.
    """

    def __init__(self, party: Party, chooser: int, count: int, width: int) -> None:
        super().__init__(party, chooser, count, width)
        self._word = word = np.min_scalar_type(2 ** (1 << width) - 1)
        self._masks = np.zeros(count, word)
        self.strings = np.zeros((count if self._is_chooser else 0, 1), np.uint8)
        for place in range(width):
            if self._is_chooser:
                choices, pads = party.ot.receive_pads(count, word.itemsize)
                self.strings[:, 0] |= choices << place
                self._masks ^= pads.view(word)[:, 0]
            else:
                zero, one = (pads.view(word)[:, 0] for pads in party.ot.send_pads(count, word.itemsize))
                entries = sum(1 << entry for entry in range(1 << width) if entry >> place & 1)
                self._masks ^= zero ^ ((zero ^ one) & entries)

    def compare(self, others: Rows | None) -> Flags:
        ot, entries = self._party.ot, 1 << self._width
        if self._is_chooser:
            tables = receive_packed(ot, self._count, entries, self._word.itemsize).view(self._word)[:, 0]
            chosen: Flags = ((tables ^ self._masks) >> self.strings[:, 0]).astype(np.uint8) & 1
            return chosen
        shares = self._party.prg.flags(self._count)
        answers = self._word.type(1) << (held(others)[:, 0] & entries - 1)
        send_packed(ot, answers ^ -shares.astype(self._word) ^ self._masks, entries)
        return shares


def _pack_bits(matrix: Array) -> Rows:
    return np.packbits(matrix, axis=1, bitorder="little")


def _unpack_bits(rows: Rows, count: int) -> Flags:
    return np.unpackbits(rows, axis=1, count=count, bitorder="little")


def _column_sums(matrix: Array) -> Array:
    sums: Array = matrix.sum(axis=0, dtype=np.uint8)
    return sums
