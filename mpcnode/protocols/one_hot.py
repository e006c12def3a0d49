"""A shared row, put at the one place that shared flags mark, with zeros at all others.

The parties hold a seed for each place. Their seeds are equal where the flag is 0, and differ by both Δs
where it is 1, as in `buckets.Tally`. So the seeds' hashes are XOR shares of a random mask at the marked place
and of zeros elsewhere. Opening row ^ mask turns the mask into the row.

Reveals: the shapes. Exactly one flag must be set: with none, there would be no mask.
Cost: two COTs a place, and the row once in each direction, however many places there are; two exchanges.
"""

import numpy as np

from mpcnode.arrays import Flags, Rows
from mpcnode.compute.party import Party
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.crhash import PadHash
from mpcnode.protocols.multiply import add_cots


def put_at(party: Party, is_marked: Flags, rows: Rows) -> Rows:
    """For flags of shape (rows, places): shares of shape (rows, places, bytes)."""
    flags, seeds = is_marked.reshape(-1), np.zeros((is_marked.size, 2), np.uint64)
    add_cots(party, flags, seeds, seeds, offsets=flags)
    masks = PadHash(Prg(party.public_key())).hash(seeds, rows.shape[1]).reshape(*is_marked.shape, -1)
    masked = rows ^ np.bitwise_xor.reduce(masks, axis=1)
    masks ^= (masked ^ party.channel.exchange(masked))[:, None] * is_marked[..., None]
    return masks
