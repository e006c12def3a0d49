"""AES-128 inside kernels, on vectors of blocks, with a key for each of four lanes.

Block i of a vector is in lane i mod 4. One round is written for VAES, AES-NI and ARMv8, and in a portable
form that reads a table. The rest is written once, and the tests check each form against OpenSSL.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from mpcnode.arrays import Array
from mpcnode.crypto.simd import Vector, address_of, concatenated, shuffled

LANES = 4
LANE_WORDS = 2 * LANES
_ROUNDS = 10
_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_BLOCK, _BYTES = ir.VectorType(_WORD, 2), ir.VectorType(_BYTE, 16)
_SHIFT_ROWS = [(place + 4 * (place % 4)) % 16 for place in range(16)]
_ROUND_CONSTANTS = [1, 2, 4, 8, 16, 32, 64, 128, 27, 54]


def empty_round_keys() -> Array:
    return np.empty((_ROUNDS + 1) * LANE_WORDS, np.uint64)


@intrinsic
def expand_keys(_: Any, keys: Any, round_keys: Any) -> Any:
    """Fill `round_keys` from a vector of four keys."""
    if keys != Vector(LANE_WORDS):
        return None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        key = arguments[0]
        as_bytes = ir.VectorType(_BYTE, 16 * LANES)

        def picked(vector: Any, picks: list[int | None]) -> Any:
            """The same bytes of each block, or zeros."""
            places = [
                16 * LANES if pick is None else 16 * lane + pick for lane in range(LANES) for pick in picks
            ]
            return builder.bitcast(
                shuffled(builder, builder.bitcast(vector, as_bytes), as_bytes(None), places), key.type
            )

        for number in range(_ROUNDS + 1):
            address = address_of(
                context, builder, round_keys, arguments[1], _WORD(number * LANE_WORDS), key.type
            )
            builder.store(key, address, align=1)
            if number < _ROUNDS:
                # With the last word rotated into every column, a last round is SubWord plus the constant.
                constant = key.type([_ROUND_CONSTANTS[number] * (1 + 2**32)] * LANE_WORDS)
                mixed = _round(context, builder, picked(key, [13, 14, 15, 12] * 4), constant, is_last=True)
                key = builder.xor(key, picked(key, [*[None] * 4, *range(12)]))
                key = builder.xor(builder.xor(key, picked(key, [*[None] * 8, *range(8)])), mixed)

    return types.void(keys, round_keys), build


@intrinsic
def encrypt(_: Any, blocks: Any, round_keys: Any) -> Any:
    """A longer vector keeps more of the CPU's AES units busy."""
    if not isinstance(blocks, Vector) or blocks.words % LANE_WORDS:
        return None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        states = _parts(builder, arguments[0], LANE_WORDS)
        for number in range(_ROUNDS + 1):
            address = address_of(
                context, builder, round_keys, arguments[1], _WORD(number * LANE_WORDS), states[0].type
            )
            key = builder.load(address, typ=states[0].type, align=1)
            states = [
                _round(context, builder, state, key, is_last=number == _ROUNDS)
                if number
                else builder.xor(state, key)
                for state in states
            ]
        return concatenated(builder, states)

    return blocks(blocks, round_keys), build


def instruction_set(triple: str, cpu: str, features: str) -> str:
    has = set(features.split(","))
    if triple.startswith(("aarch64", "arm64")):
        return "armv8" if "+aes" in has or cpu.startswith("apple") else "portable"
    if not triple.startswith("x86_64") or "+aes" not in has:
        return "portable"
    return (
        "vaes-512" if {"+vaes", "+avx512f"} <= has else "vaes-256" if {"+vaes", "+avx2"} <= has else "aes-ni"
    )


def _round(context: Any, builder: Any, state: Any, key: Any, is_last: bool) -> Any:
    """ShiftRows, SubBytes, MixColumns unless it is the last, and the key."""
    form = instruction_set(*context.codegen().magic_tuple())
    words = {"vaes-512": 8, "vaes-256": 4}.get(form, 2)

    def call(name: str, *operands: Any) -> Any:
        kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
        return builder.call(get_or_insert_function(builder.module, kind, name), operands)

    def one(state: Any, key: Any) -> Any:
        if form not in ("armv8", "portable"):
            return call(
                f"llvm.x86.aesni.aesenc{'last' * is_last}{f'.{64 * words}' * (words > 2)}", state, key
            )
        state = builder.bitcast(state, _BYTES)
        if form == "armv8":
            state = call("llvm.aarch64.crypto.aese", state, _BYTES(None))
            state = state if is_last else call("llvm.aarch64.crypto.aesmc", state)
        else:
            state = builder.call(_portable_round(builder.module, is_last), [state])
        return builder.xor(builder.bitcast(state, _BLOCK), key)

    return concatenated(builder, list(map(one, _parts(builder, state, words), _parts(builder, key, words))))


def _parts(builder: Any, vector: Any, words: int) -> list[Any]:
    starts = range(0, vector.type.count, words)
    return [shuffled(builder, vector, vector, list(range(start, start + words))) for start in starts]


def _portable_round(module: Any, is_last: bool) -> Any:
    name = f"aes_{'last' if is_last else 'middle'}_round"
    if name in module.globals:
        return module.globals[name]
    function = ir.Function(module, ir.FunctionType(_BYTES, [_BYTES]), name)
    function.linkage = "internal"
    function.attributes.add("noinline")
    table = ir.GlobalVariable(module, ir.ArrayType(_BYTE, 256), f"{name}_table")
    table.linkage, table.global_constant, table.initializer = "internal", True, table.value_type(_s_box())
    builder = ir.IRBuilder(function.append_basic_block())
    state = _BYTES(None)
    for place, source in enumerate(_SHIFT_ROWS):
        byte = builder.zext(builder.extract_element(function.args[0], _WORD(source)), _WORD)
        state = builder.insert_element(
            state, builder.load(builder.gep(table, [_WORD(0), byte]), typ=_BYTE), _WORD(place)
        )
    if not is_last:

        def rotated(vector: Any, by: int) -> Any:
            return shuffled(builder, vector, vector, [place & ~3 | (place + by) % 4 for place in range(16)])

        pairs = builder.xor(state, rotated(state, 1))
        overflow = builder.and_(builder.ashr(pairs, _BYTES([7] * 16)), _BYTES([27] * 16))
        doubled = builder.xor(builder.add(pairs, pairs), overflow)
        state = builder.xor(builder.xor(doubled, rotated(state, 1)), rotated(pairs, 2))
    builder.ret(state)
    return function


def _s_box() -> bytearray:
    """The inverse in GF(2^8), by powers of the generator 3, and then the affine map."""
    powers = [1]
    for _ in range(254):
        doubled = powers[-1] << 1
        powers.append(powers[-1] ^ doubled ^ 0x11B * (doubled >> 8))
    box = bytearray([0x63] * 256)
    for exponent, value in enumerate(powers):
        twice = powers[-exponent] * 0x101
        box[value] = (0x63 ^ twice ^ twice >> 4 ^ twice >> 5 ^ twice >> 6 ^ twice >> 7) & 0xFF
    return box
