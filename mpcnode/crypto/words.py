"""Rows of bytes as rows of 64-bit words, and back."""

import numpy as np

from mpcnode.arrays import Array, Rows
from mpcnode.crypto.packing import clear_above, row_bytes


def word_widths(width: int) -> list[int]:
    """How many of `width` bits each word holds."""
    return [min(64, width - first) for first in range(0, width, 64)]


def rows_to_words(rows: Rows) -> Array:
    count, size = rows.shape
    words = np.zeros((count, -(-size // 8)), np.uint64)
    if words.size:
        _copy_rows(np.ascontiguousarray(rows), words.view(np.uint8)[:, :size])
    return words


def words_to_rows(words: Array, width: int) -> Rows:
    rows = np.empty((len(words), row_bytes(width)), np.uint8)
    if rows.size:
        _copy_rows(words.view(np.uint8)[:, : rows.shape[1]], rows)
    return clear_above(rows, width)


def _copy_rows(source: Rows, target: Rows) -> None:
    whole_row = f"V{source.shape[1]}"  # NumPy is slow along a short axis
    target.view(whole_row)[:] = source.view(whole_row)
