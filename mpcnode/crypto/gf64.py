"""GF(2^64), with the modulus x^64 + x^4 + x^3 + x + 1, and the linear maps that VOLE needs.

A block is a vector of two field elements, so a word times a block is two products. Multiplication
uses the CPU's carry-less instruction where numba's target has one, and integer products elsewhere.
"""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.parameters import LPN_READS
from mpcnode.crypto.prefetch import prefetch
from mpcnode.crypto.simd import Vector, splat, word_at

FIELD_BITS = 64

_PAIR = ir.VectorType(ir.IntType(64), 2)
_DOUBLE = ir.IntType(128)
_SPACING = 5
_ROWS_AHEAD = 3


def scale(factors: Array, block: Blocks) -> Blocks:
    """Each word of `factors` times one block."""
    products = np.zeros((len(factors), 2), np.uint64)
    add_scaled(products, np.ascontiguousarray(factors), block)
    return products


def combine(blocks: Blocks, length: int = FIELD_BITS) -> Blocks:
    """The sum of x^i times block i, over each run of `length` blocks."""
    sums = np.empty((len(blocks) // length, 2), np.uint64)
    _combine(blocks.reshape(-1, length, 2), sums)
    return sums


@intrinsic  # type: ignore[untyped-decorator]
def _carryless(_: Any, left: Any, right: Any) -> Any:
    """The 128-bit product of two words as polynomials."""

    def build(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        features = context.codegen().magic_tuple()[2].split(",")
        return (_by_instruction if "+pclmul" in features else _by_integers)(builder, words)

    return Vector(2)(types.uint64, types.uint64), build


def _by_instruction(builder: Any, words: Any) -> Any:
    selector = ir.IntType(8)
    signature = ir.FunctionType(_PAIR, [_PAIR, _PAIR, selector])
    multiply = get_or_insert_function(builder.module, signature, "llvm.x86.pclmulqdq")
    pairs = [builder.insert_element(_PAIR(None), word, ir.IntType(32)(0)) for word in words]
    return builder.call(multiply, [*pairs, selector(0)])


def _by_integers(builder: Any, words: Any) -> Any:
    # With only every fifth bit set, an integer product's carries end before the next such bit.
    masks = [_DOUBLE(sum(1 << bit for bit in range(first, 127, _SPACING))) for first in range(_SPACING)]
    left, right = ([builder.and_(builder.zext(word, _DOUBLE), mask) for mask in masks] for word in words)
    parts = []
    for place, mask in enumerate(masks):
        products = [builder.mul(left[first], right[place - first]) for first in range(_SPACING)]
        parts.append(builder.and_(reduce(builder.xor, products), mask))
    return builder.bitcast(reduce(builder.or_, parts), _PAIR)


@kernel
def _reduce(low: np.uint64, high: np.uint64) -> np.uint64:
    high ^= (high >> np.uint64(63)) ^ (high >> np.uint64(61)) ^ (high >> np.uint64(60))
    return low ^ high ^ (high << np.uint64(1)) ^ (high << np.uint64(3)) ^ (high << np.uint64(4))


@kernel
def add_scaled(products: Blocks, factors: Array, block: Blocks) -> None:
    low, high = block[0], block[1]
    for row in range(len(factors)):
        first, second = _carryless(factors[row], low), _carryless(factors[row], high)
        products[row, 0] ^= _reduce(word_at(first, 0), word_at(first, 1))
        products[row, 1] ^= _reduce(word_at(second, 0), word_at(second, 1))


@kernel
def _combine(runs: Blocks, sums: Blocks) -> None:
    for run in range(len(runs)):
        for word in range(2):
            total = splat(0, 2)
            for power in range(runs.shape[1]):
                total ^= _carryless(runs[run, power, word], np.uint64(1) << np.uint64(power))
            sums[run, word] = _reduce(word_at(total, 0), word_at(total, 1))


@kernel
def add_lpn_rows(rows: Array, secret: Array, reads: Array, coefficients: Array) -> None:
    """Add to each row its `LPN_READS` rows of the secret, each times its coefficient.

    The secret's length is a power of two, and `reads` are cut down to it.
    """
    mask = np.uint64(len(secret) - 1)
    for row in range(len(rows)):
        ahead = min(row + _ROWS_AHEAD, len(rows) - 1)
        for read in range(LPN_READS):
            prefetch(secret, np.int64(reads[ahead, read] & mask) * secret.shape[1])
        for word in range(rows.shape[1]):
            total = splat(0, 2)
            for read in range(LPN_READS):
                total ^= _carryless(secret[reads[row, read] & mask, word], coefficients[row, read])
            rows[row, word] ^= _reduce(word_at(total, 0), word_at(total, 1))
