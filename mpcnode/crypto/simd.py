"""Vectors of 64-bit words for kernels. LLVM lowers them to whatever the CPU has.

`load` and `store` take a C-contiguous array of any shape and an offset in its elements, and check no
bounds: callers size their arrays from public values only.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from mpcnode.arrays import Blocks

_WORD = ir.IntType(64)
_INDEX = ir.IntType(32)
_CACHE_LINE = 64


class Vector(types.Type):
    def __init__(self, words: int) -> None:
        self.words = words
        super().__init__(f"Vector({words})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_WORD, vector.words))


def aligned_blocks(count: int) -> Blocks:
    """Uninitialised blocks that start on a cache line."""
    memory = np.empty(2 * count + _CACHE_LINE // 8, np.uint64)
    start = -memory.ctypes.data % _CACHE_LINE // 8
    return memory[start : start + 2 * count].reshape(count, 2)


def address_of(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def shuffled(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(picks)), picks))


def concatenated(builder: Any, vectors: list[Any]) -> Any:
    """Their number is a power of two."""
    while len(vectors) > 1:
        both = list(range(2 * vectors[0].type.count))
        vectors = [shuffled(builder, vectors[at], vectors[at + 1], both) for at in range(0, len(vectors), 2)]
    return vectors[0]


def _is_contiguous(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, words: Any) -> Any:
    """`words` (a literal) 64-bit words."""
    if not (_is_contiguous(array) and isinstance(words, types.IntegerLiteral)):
        return None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_WORD, words.literal_value)
        return builder.load(
            address_of(context, builder, array, arguments[0], arguments[1], vector), typ=vector, align=1
        )

    return Vector(words.literal_value)(array, types.intp, words), build


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    if not (_is_contiguous(array) and isinstance(vector, Vector)):
        return None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = address_of(context, builder, array, arguments[0], arguments[1], arguments[2].type)
        builder.store(arguments[2], address, align=1)

    return types.void(array, types.intp, vector), build


@intrinsic(prefer_literal=True)
def splat(_: Any, word: Any, words: Any) -> Any:
    """One word in every place."""
    if not isinstance(words, types.IntegerLiteral):
        return None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        single = builder.insert_element(ir.VectorType(_WORD, 1)(ir.Undefined), arguments[0], _INDEX(0))
        return shuffled(builder, single, single, [0] * words.literal_value)

    return Vector(words.literal_value)(types.uint64, words), build


@intrinsic(prefer_literal=True)
def splat_block(_: Any, low: Any, high: Any, words: Any) -> Any:
    """One 128-bit block in every place."""
    if not isinstance(words, types.IntegerLiteral):
        return None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = ir.VectorType(_WORD, 2)(ir.Undefined)
        for place in range(2):
            block = builder.insert_element(block, arguments[place], _INDEX(place))
        return shuffled(builder, block, block, [0, 1] * (words.literal_value // 2))

    return Vector(words.literal_value)(types.uint64, types.uint64, words), build


@intrinsic
def word_at(_: Any, vector: Any, place: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.uint64(vector, types.intp), build


@intrinsic
def sigma(_: Any, vector: Any) -> Any:
    """The linear orthomorphism (low, high) -> (high, low ^ high) on each block."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        blocks = arguments[0]
        swapped = shuffled(builder, blocks, blocks, [place ^ 1 for place in range(vector.words)])
        highs = ir.Constant(blocks.type, [0, -1] * (vector.words // 2))
        return builder.xor(swapped, builder.and_(blocks, highs))

    return vector(vector), build


@intrinsic(prefer_literal=True)
def counting(_: Any, first: Any, words: Any) -> Any:
    """The blocks `first`, `first + 1`, and so on."""
    if not isinstance(words, types.IntegerLiteral):
        return None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        block = builder.insert_element(ir.VectorType(_WORD, 2)(None), arguments[0], _INDEX(0))
        firsts = shuffled(builder, block, block, [0, 1] * (words.literal_value // 2))
        return builder.add(
            firsts, firsts.type([place // 2 * (1 - place % 2) for place in range(firsts.type.count)])
        )

    return Vector(words.literal_value)(types.intp, words), build


@intrinsic(prefer_literal=True)
def low_bytes(_: Any, vector: Any, size: Any) -> Any:
    """The first `size` (a literal) bytes of each block, side by side."""
    if not isinstance(size, types.IntegerLiteral):
        return None
    result = Vector(vector.words * size.literal_value // 16)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lows = shuffled(builder, arguments[0], arguments[0], list(range(0, vector.words, 2)))
        narrow = builder.trunc(lows, ir.VectorType(ir.IntType(8 * size.literal_value), vector.words // 2))
        return builder.bitcast(narrow, ir.VectorType(_WORD, result.words))

    return result(vector, size), build


@infer_global(operator.xor)
@infer_global(operator.and_)
@infer_global(operator.ixor)
class _VectorOperator(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        left, right = arguments
        return left(left, right) if isinstance(left, Vector) and left == right else None


@lower_builtin(operator.xor, Vector, Vector)
@lower_builtin(operator.ixor, Vector, Vector)
def _xor(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.xor(*arguments)


@lower_builtin(operator.and_, Vector, Vector)
def _and(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.and_(*arguments)
