"""Secret-shared values. Everything here is local: nothing is sent, and nothing is revealed.

`Bits` are shared by XOR and `Ints` by addition. Both hold only this party's index and shares, so they
can be passed to and from lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.netlist import ONE, ZERO, Netlist
from mpcnode.compute.party import Party
from mpcnode.crypto.packing import rows_to_values
from mpcnode.crypto.transpose import transpose_bits

_OUTSIDE_A_CIRCUIT = "This needs the peer, so it works only in a circuit that is run by `evaluate`."


class Bits:
    """`width` wires, lowest first, over `count` instances: one number of `width` bits an instance.

    Indexing selects wires. An operand may be a public int, or one wire, which then meets every wire of the
    other. `&` and `|` between shared values work only inside `circuits.evaluate`; whatever reads or
    rearranges instances works only outside it.
    """

    netlist: Netlist | None = None  # set inside a circuit

    def __init__(self, index: int, wires: Array, count: int, owner: int | None = None) -> None:
        self.index = index
        self.wires = wires  # one packed row a wire; its spare bits mean nothing and are never opened
        self.count = count
        self.owner = owner  # if set, the other party's shares are all 0

    @staticmethod
    def from_rows(party: Party, rows: Rows, width: int) -> Bits:
        return Bits(party.index, transpose_bits(rows, width), len(rows))

    @staticmethod
    def from_flags(party: Party, flags: Flags) -> Bits:
        """From shares of shape (count,) for one wire, or (count, width)."""
        return Bits(party.index, _pack(np.atleast_2d(flags.T)), len(flags))

    @staticmethod
    def from_values(party: Party, values: Array, width: int) -> Bits:
        """From XOR shares that are held as integers; bits past `width` are dropped."""
        return Bits.from_rows(party, values.astype("<u8").view(np.uint8).reshape(-1, 8), width)

    @staticmethod
    def private(party: Party, owner: int, values: Array | None, width: int, count: int) -> Bits:
        """The owner's integers, or its Rows. An AND with such a wire takes GMW half the OTs."""
        if party.index != owner:
            return Bits(party.index, np.zeros((width, -(-count // 8)), np.uint8), count, owner)
        if values is None or len(values) != count:
            raise ValueError(f"The owner must pass {count} values.")
        convert = Bits.from_values if values.ndim == 1 else Bits.from_rows
        return Bits(party.index, convert(party, values, width).wires, count, owner)

    @staticmethod
    def public(party: Party, values: Array, width: int) -> Bits:
        """Values that both sides know, one an instance."""
        return Bits.private(party, 0, values, width, len(values))

    def constant(self, value: int, width: int) -> Bits:
        """`value` mod 2^width in each of this object's instances."""
        mine = value if self.index == (self.owner or 0) else 0
        column = np.array([0xFF * (mine >> k & 1) for k in range(width)], np.uint8)
        wires = np.repeat(column[:, None], self.wires.shape[1], axis=1)
        return Bits(self.index, wires, self.count, self.owner)

    def to_rows(self) -> Rows:
        return transpose_bits(self.wires, self.count)

    def to_matrix(self) -> Flags:
        """Shares of shape (count, width)."""
        return self._unpack().T

    def to_flags(self) -> Flags:
        if self.width != 1:
            raise ValueError(f"Flags come from one wire, not from {self.width}.")
        return self._unpack().reshape(-1)

    def to_values(self) -> Array:
        if self.width > 64:
            raise ValueError("Values of more than 64 bits must be handled as rows.")
        return rows_to_values(self.to_rows())

    @property
    def width(self) -> int:
        return len(self.wires)

    def __getitem__(self, wires: int | slice | Sequence[int]) -> Bits:
        chosen = self.wires[wires]
        return self._with(chosen if chosen.ndim == self.wires.ndim else chosen[None])

    def __iter__(self) -> Iterator[Bits]:
        return (self[k : k + 1] for k in range(self.width))

    @staticmethod
    def join(parts: Sequence[Bits]) -> Bits:
        """The wires of all parts, the first part's lowest."""
        parts[0]._check_alike(parts)
        return parts[0]._with(np.concatenate([part.wires for part in parts]), *parts)

    def parted(self, widths: Sequence[int]) -> list[Bits]:
        """The inverse of `join`."""
        return [self[low:high] for low, high in pairwise(accumulate(widths, initial=0))]

    def resize(self, width: int, signed: bool = False) -> Bits:
        extra = width - self.width
        if extra <= 0:
            return self[:width]
        return Bits.join([self, self[[-1] * extra] if signed else self.constant(0, extra)])

    def __lshift__(self, places: int) -> Bits:
        return Bits.join([self.constant(0, places), self])[: self.width]

    def __rshift__(self, places: int) -> Bits:
        return self[places:].resize(self.width)

    def __xor__(self, other: Bits | int) -> Bits:
        other = self._operand(other)
        return self._with(self.wires ^ other.wires, other)

    def __and__(self, other: Bits | int) -> Bits:
        if isinstance(other, Bits):
            raise TypeError(_OUTSIDE_A_CIRCUIT)
        kept = np.array([other >> k & 1 for k in range(self.width)], np.uint8)
        return self._with(self.wires * kept[:, None])

    def __or__(self, other: Bits | int) -> Bits:
        return self ^ other ^ (self & other)

    def __invert__(self) -> Bits:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("A shared value has no truth value. Use `mux` to choose by it.")

    def take(self, instances: Array | slice) -> Bits:
        """The instances at public positions."""
        if isinstance(instances, slice):
            return self._rearranged(self._unpack()[:, instances])
        rows = self.to_rows()[instances]
        return Bits(self.index, transpose_bits(rows, self.width), len(rows), self.owner)

    def repeat(self, times: int) -> Bits:
        """Each instance `times` times in a row."""
        return self._rearranged(np.repeat(self._unpack(), times, axis=1))

    def tile(self, times: int) -> Bits:
        """All instances, `times` times over."""
        return self._rearranged(np.tile(self._unpack(), times))

    @staticmethod
    def concatenate(parts: Sequence[Bits]) -> Bits:
        """The instances of all parts."""
        matrix = np.concatenate([part._unpack() for part in parts], axis=1)
        return Bits(parts[0].index, _pack(matrix), matrix.shape[1], _common_owner(parts))

    def _operand(self, other: Bits | int) -> Bits:
        if not isinstance(other, Bits):
            return self.constant(int(other), self.width)
        if self.width != other.width and 1 not in (self.width, other.width):
            raise ValueError(f"Operands of {self.width} and {other.width} wires do not pair up.")
        self._check_alike([other])
        return other

    def _check_alike(self, others: Sequence[Bits]) -> None:
        if any(other.netlist is not self.netlist for other in others):
            raise TypeError("A circuit must get every shared value that it uses as an argument.")
        if self.netlist is None and any(other.count != self.count for other in others):
            raise ValueError("The operands differ in their number of instances.")

    def _with(self, wires: Array, *others: Bits) -> Bits:
        """The result of an operation on this object and `others`."""
        return Bits(self.index, wires, self.count, _common_owner([self, *others]))

    def _unpack(self) -> Flags:
        return np.unpackbits(self.wires, axis=1, count=self.count, bitorder="little")

    def _rearranged(self, matrix: Flags) -> Bits:
        return Bits(self.index, _pack(matrix), matrix.shape[1], self.owner)


class TracedBits(Bits):
    """What a circuit is given in place of shares: wire numbers, whose operations add gates to a netlist."""

    netlist: Netlist

    def __init__(self, netlist: Netlist, wires: Array | Sequence[int]) -> None:
        self.netlist = netlist
        self.wires = np.asarray(wires, np.int64)

    @property
    def count(self) -> int:  # type: ignore[override]
        raise TypeError("Instances can be read or rearranged only outside a circuit.")

    def constant(self, value: int, width: int) -> Bits:
        return TracedBits(self.netlist, [ONE if value >> k & 1 else ZERO for k in range(width)])

    def __xor__(self, other: Bits | int) -> Bits:
        return self._gates(self.netlist.xor, other)

    def __and__(self, other: Bits | int) -> Bits:
        return self._gates(self.netlist.and_, other)

    def _gates(self, gate: Callable[[int, int], int], other: Bits | int) -> Bits:
        other = self._operand(other)
        left, right = self.wires.tolist(), other.wires.tolist()
        if len(left) == 1:
            left *= len(right)
        elif len(right) == 1:
            right *= len(left)
        return TracedBits(self.netlist, list(map(gate, left, right)))

    def _with(self, wires: Array, *others: Bits) -> Bits:
        return TracedBits(self.netlist, wires)


def netlist_of(bits: Bits) -> Netlist:
    if bits.netlist is None:
        raise TypeError(_OUTSIDE_A_CIRCUIT)
    return bits.netlist


def _pack(matrix: Flags) -> Rows:
    return np.packbits(np.ascontiguousarray(matrix), axis=1, bitorder="little")


def _common_owner(parts: Sequence[Bits]) -> int | None:
    return parts[0].owner if all(part.owner == parts[0].owner for part in parts) else None


@dataclass(frozen=True, eq=False)
class Ints:
    """Additive shares mod 2^bits, of any shape. The other operand may be a public int or integer array."""

    index: int
    values: Array
    bits: int

    __array_ufunc__ = None  # so that `array * ints` comes here, and is not tried element by element

    def __post_init__(self) -> None:
        if not 1 <= self.bits <= 64:
            raise ValueError(f"A ring has 1 to 64 bits, not {self.bits}.")
        object.__setattr__(self, "values", np.asarray(_unsigned(self.values) & np.uint64(2**self.bits - 1)))

    @staticmethod
    def private(
        party: Party, owner: int, values: Array | None, bits: int, shape: int | tuple[int, ...]
    ) -> Ints:
        if party.index != owner:
            return Ints(party.index, np.zeros(shape, np.uint64), bits)
        if values is None:
            raise ValueError("The owner must pass its values.")
        return Ints(party.index, values.reshape(shape), bits)

    @staticmethod
    def public(party: Party, values: Array, bits: int) -> Ints:
        return Ints.private(party, 0, values, bits, values.shape)

    @staticmethod
    def concatenate(parts: Sequence[Ints], axis: int = 0) -> Ints:
        first = parts[0]
        return first._with(np.concatenate([first._share_of(part) for part in parts], axis))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, where: int | slice | Array | tuple[int | slice | Array | None, ...] | None) -> Ints:
        return self._with(self.values[where])

    def __add__(self, other: Ints | Array | int) -> Ints:
        return self._with(np.add(self.values, self._share_of(other)))

    def __sub__(self, other: Ints | Array | int) -> Ints:
        return self._with(np.subtract(self.values, self._share_of(other)))

    def __rsub__(self, other: Array | int) -> Ints:
        return -self + other

    def __neg__(self) -> Ints:
        return self._with(np.negative(self.values))

    def __mul__(self, factor: Array | int) -> Ints:
        return self._with(np.multiply(self.values, _unsigned(factor)))

    __radd__ = __add__
    __rmul__ = __mul__

    def sum(self, axis: int | None = None) -> Ints:
        """With no axis, the total has shape (1,)."""
        return self._with(np.atleast_1d(self.values.sum(axis)))

    def cumsum(self, axis: int = 0) -> Ints:
        return self._with(self.values.cumsum(axis))

    def reshape(self, *shape: int) -> Ints:
        return self._with(self.values.reshape(shape))

    def map(self, linear: Callable[[Array], Array]) -> Ints:
        """Apply a public linear function of uint64 arrays, such as a transposition or padding with zeros."""
        return self._with(linear(self.values))

    def narrow(self, bits: int) -> Ints:
        if bits > self.bits:
            raise ValueError("Shares cannot move to a larger ring locally. Convert them through `Bits`.")
        return Ints(self.index, self.values, bits)

    def _share_of(self, other: Ints | Array | int) -> Array:
        if not isinstance(other, Ints):
            return _unsigned(other) * np.uint64(self.index == 0)
        if other.bits != self.bits:
            raise ValueError(f"Shares of {self.bits} and of {other.bits} bits do not add up.")
        return other.values

    def _with(self, values: Array) -> Ints:
        return Ints(self.index, values, self.bits)


def _unsigned(values: Array | int) -> Array:
    """Integers mod 2^64. Floats are refused: NumPy makes them, in silence, from uint64 with int64."""
    array = np.asarray(values % 2**64 if isinstance(values, int) else values)
    if array.dtype.kind not in "biu":
        raise TypeError(f"Shares are integers, not {array.dtype}.")
    return array.astype(np.uint64, copy=False)
