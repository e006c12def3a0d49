"""Transposition of bit matrices whose rows are little-endian bit strings."""

import numpy as np

from mpcnode.arrays import Rows
from mpcnode.crypto.kernel import kernel

_TILE = 32  # bytes a side, so that a tile of the source and of the result stay in the cache


def transpose_bits(rows: Rows, width: int) -> Rows:
    """Turn n rows of `width` bits into `width` rows of n bits. The spare bits of each new row are 0."""
    if width > 8 * rows.shape[1]:
        raise ValueError(f"Rows of {rows.shape[1]} bytes do not hold {width} bits.")
    out = np.empty((width, -(-len(rows) // 8)), np.uint8)
    _transpose(np.require(rows, np.uint8, ["C", "W"]), out)
    return out


@kernel
def _transpose(rows: Rows, out: Rows) -> None:
    height, width = rows.shape[0], out.shape[0]
    down, across = out.shape[1], (width + 7) // 8
    for top in range(0, down, _TILE):
        for left in range(0, across, _TILE):
            for column in range(left, min(left + _TILE, across)):
                for band in range(top, min(top + _TILE, down)):
                    square = np.uint64(0)
                    for k in range(8):
                        if 8 * band + k < height:
                            square |= np.uint64(rows[8 * band + k, column]) << np.uint64(8 * k)
                    # Swap the off-diagonal corners of every 2x2, then 4x4, then of the 8x8 square.
                    moved = (square ^ (square >> np.uint64(7))) & np.uint64(0x00AA00AA00AA00AA)
                    square ^= moved ^ (moved << np.uint64(7))
                    moved = (square ^ (square >> np.uint64(14))) & np.uint64(0x0000CCCC0000CCCC)
                    square ^= moved ^ (moved << np.uint64(14))
                    moved = (square ^ (square >> np.uint64(28))) & np.uint64(0x00000000F0F0F0F0)
                    square ^= moved ^ (moved << np.uint64(28))
                    for k in range(8):
                        if 8 * column + k < width:
                            out[8 * column + k, band] = np.uint8(square >> np.uint64(8 * k))
