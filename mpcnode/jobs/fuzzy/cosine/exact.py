"""The exact pass of open-vectors: PSI on whole records.

Reveals: to the receiver, and to the sender if it is told, which of its rows have an equal. If the sender is
not told, the receiver also gets the sender's number for each equal row.
"""

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.compute.party import Party
from mpcnode.crypto.packing import rows_to_values, values_to_rows
from mpcnode.errors import ProtocolError
from mpcnode.ot.products import held
from mpcnode.protocols.psi import psi, psi_bytes
from mpcnode.shared.ids import id_blocks

_NUMBER_BITS = 32


def match_equal(
    party: Party,
    receiver: int,
    texts: pl.Series,
    sizes: tuple[int, int],
    tell_sender: bool,
    numbers: Array | None,
) -> tuple[Array, Array]:
    """This side's matched rows, in an order that both share, and the sender's rows that are taken.

    A sender that is not told cannot withdraw its matched rows, so the receiver gets their `numbers` instead.
    """
    party.stage("Matching equal records", 0.8)
    items = id_blocks(party, texts)
    if tell_sender:
        rows = psi(party, receiver, items, sizes, "exact", tell_sender=True).rows
        if len(rows) > min(sizes):
            raise ProtocolError("The peer claimed more equal records than it has, so the job was stopped.")
        return rows, np.zeros(0, np.int64)
    payload = None if party.index == receiver else values_to_rows(held(numbers), _NUMBER_BITS)
    matches = psi(party, receiver, items, sizes, "exact", payload=payload, payload_width=_NUMBER_BITS)
    taken = rows_to_values(matches.payload) if party.index == receiver else matches.rows
    return matches.rows, taken.astype(np.int64)


def exact_bytes(receiver: int, sizes: tuple[int, int], tell_sender: bool) -> int:
    return psi_bytes(sizes, receiver, 0 if tell_sender else _NUMBER_BITS)
