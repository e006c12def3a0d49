"""Segmented copy: shared rows take the value of the row that starts their segment.

The owner alone knows the segments. The helper's output share is its input share plus an OT pad, so no
row waits for the one before it. This is the replication step of Mohassel and Sadeghian 2013, with one
correction a row, which is masked by the pad that the owner did not choose.
Reveals: the number of rows and their width.
Cost: one OT and one row-wide correction a row; two messages a batch.

Where no party knows the segments, a scan (Brent and Kung 1982) does the same, with six OTs a row and
4·log2(rows) round trips.
"""

import numpy as np

from mpcnode.arrays import Flags, Rows
from mpcnode.compute.convert import mask_rows
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.packing import clear_above
from mpcnode.ot.products import batches, choose_pads, held, offer_pads, receive_packed, send_packed


def copy_segments(party: Party, owner: int, starts: Flags | None, rows: Rows, width: int) -> Rows:
    """XOR shares in which each row that is not a start equals its predecessor. Row 0 must be a start."""
    count, size = rows.shape
    copied = np.zeros((count + 1, size), np.uint8)  # one row late, so that row 0 has a predecessor
    for batch in batches(count, size):
        length = batch.stop - batch.start
        window = copied[batch.start : batch.stop + 1]
        if party.index == owner:
            copies = held(starts)[batch].astype(np.uint8) ^ np.uint8(1)
            window[1:] = rows[batch] ^ choose_pads(party.ot, copies, size)
            _follow(window, copies, receive_packed(party.ot, length, width) ^ rows[batch])
        else:
            zero, one = offer_pads(party.ot, length, size)
            window[1:] = rows[batch] ^ zero
            send_packed(party.ot, window[:-1] ^ window[1:] ^ one, width)
    return clear_above(copied[1:], width)


def copy_runs(party: Party, starts: Bits, rows: Rows, width: int) -> Rows:
    """Like `copy_segments`, for tables of shape (tables, count, bytes) and starts that may be shared."""
    flags, flat = starts.to_flags(), rows.reshape(-1, rows.shape[-1])
    if starts.owner is not None:
        return copy_segments(party, starts.owner, flags, flat, width).reshape(rows.shape)
    marked = Bits.join([starts, Bits.from_rows(party, mask_rows(party, flags, flat, width), width)])
    filled = fill_from_marked(party, marked.to_rows().reshape(*rows.shape[:2], -1), width + 1)
    return Bits.from_rows(party, filled.reshape(len(flat), -1), width + 1)[1:].to_rows().reshape(rows.shape)


def fill_from_marked(party: Party, rows: Rows, width: int) -> Rows:
    """In each table, fill rows of zeros with the last row before them whose lowest bit is set."""
    if rows.shape[1] < 2:
        return rows

    def fill(later: Rows, earlier: Rows) -> Rows:
        is_unmarked = later[..., 0] & np.uint8(1) ^ np.uint8(party.index)
        offered = earlier[:, : later.shape[1]].reshape(-1, rows.shape[2])
        return later ^ mask_rows(party, is_unmarked.reshape(-1), offered, width).reshape(later.shape)

    filled = rows.copy()
    filled[:, 1::2] = fill_from_marked(party, fill(rows[:, 1::2], rows[:, ::2]), width)
    filled[:, 2::2] = fill(rows[:, 2::2], filled[:, 1::2])
    return filled


@kernel
def _follow(window: Rows, copies: Flags, corrections: Rows) -> None:
    for row in range(len(copies)):
        for byte in range(window.shape[1]):
            window[row + 1, byte] ^= copies[row] * (window[row, byte] ^ corrections[row, byte])
