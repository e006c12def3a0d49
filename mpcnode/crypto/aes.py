"""Batched AES-128 from OpenSSL: a keyed permutation and a PRG."""

import os

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import DTypeLike

from mpcnode.arrays import Array, Blocks, Flags

_ZEROS = memoryview(bytes(1 << 16))


def as_bytes(array: Array) -> memoryview:
    """The memory of a C-contiguous array, without a copy."""
    return array.data.cast("B") if array.size else memoryview(bytearray())


class Aes:
    """AES under one key, block by block. One object serves one thread."""

    def __init__(self, key: bytes) -> None:
        self._update_into = Cipher(algorithms.AES128(key), modes.ECB()).encryptor().update_into

    def encrypt_into(self, blocks: Blocks, out: Blocks) -> None:
        """Fill the start of `out`, which must be at least one block longer than `blocks`."""
        self._update_into(as_bytes(blocks), as_bytes(out))

    def encrypt(self, blocks: Blocks) -> Blocks:
        out = np.empty(blocks.size + 2, np.uint64)
        self.encrypt_into(blocks, out)
        return out[: blocks.size].reshape(blocks.shape)


class Prg:
    """AES-CTR, keyed from the operating system unless a seed is given. One object serves one thread.

    A secret seed has 32 bytes, of which the last 16 are the first counter. If all secret streams started
    at 0, one AES call would test a guess against every one of them.
    """

    def __init__(self, seed: bytes | None = None) -> None:
        seed = os.urandom(32) if seed is None else seed
        mode = modes.CTR(seed[16:] or bytes(16))
        self._update_into = Cipher(algorithms.AES128(seed[:16]), mode).encryptor().update_into

    def fill(self, out: Array) -> None:
        memory = as_bytes(out)
        for start in range(0, len(memory), len(_ZEROS)):
            piece = memory[start : start + len(_ZEROS)]
            self._update_into(_ZEROS[: len(piece)], piece)  # a stream mode needs no spare block

    def array(self, shape: int | tuple[int, ...], dtype: DTypeLike = np.uint64) -> Array:
        out = np.empty(shape, dtype)
        self.fill(out)
        return out

    def blocks(self, count: int) -> Blocks:
        return self.array((count, 2))

    def flags(self, count: int) -> Flags:
        return np.unpackbits(self.array(-(-count // 8), np.uint8), count=count)

    def key(self) -> bytes:
        return self.blocks(1).tobytes()
