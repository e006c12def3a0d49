"""Repeatable chance for the jobs' sample tables. Nothing secret may come from it."""

from collections.abc import Callable

import numpy as np

from mpcnode.arrays import Array
from mpcnode.crypto.aes import Prg


def uniform_draws() -> Callable[[int, int], Array]:
    """A source of tables of numbers from 0 to 1, which gives the same tables on every machine."""
    prg = Prg(bytes(16))
    return lambda rows, columns: prg.array((rows, columns), np.uint32) / 2**32
