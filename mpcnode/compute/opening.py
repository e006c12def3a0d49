"""The only way in which a shared value is shown to a party.

Reveals: the value, to party `to`, or to both if that is None; the other side gets None. `key` names the
disclosure, which the job must have declared. Shares need no re-randomising first: the peer's share follows
from the value and one's own share, and no bit beyond the stated width is sent.
Cost: the value's bits, in one message to each party that is shown it.
"""

from typing import overload

import numpy as np

from mpcnode.arrays import Array, Flags, Rows
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.packing import clear_above


@overload
def open_bits(party: Party, shared: Bits, key: str, to: None = None) -> Array: ...
@overload
def open_bits(party: Party, shared: Bits, key: str, to: int | None) -> Array | None: ...
def open_bits(party: Party, shared: Bits, key: str, to: int | None = None) -> Array | None:
    """One uint64 an instance."""
    theirs = _peer_shares(party, shared, key, to)
    return None if theirs is None else (shared ^ theirs).to_values()


@overload
def open_flags(party: Party, shared: Flags, key: str, to: None = None) -> Flags: ...
@overload
def open_flags(party: Party, shared: Flags, key: str, to: int | None) -> Flags | None: ...
def open_flags(party: Party, shared: Flags, key: str, to: int | None = None) -> Flags | None:
    theirs = _peer_shares(party, Bits.from_flags(party, shared.reshape(-1)), key, to)
    return None if theirs is None else shared ^ theirs.to_flags().reshape(shared.shape)


@overload
def open_rows(party: Party, shared: Rows, width: int, key: str, to: None = None) -> Rows: ...
@overload
def open_rows(party: Party, shared: Rows, width: int, key: str, to: int | None) -> Rows | None: ...
def open_rows(party: Party, shared: Rows, width: int, key: str, to: int | None = None) -> Rows | None:
    mine = Bits.from_rows(party, shared, width)
    theirs = _peer_shares(party, mine, key, to)
    return None if theirs is None else (mine ^ theirs).to_rows()


@overload
def open_ints(party: Party, shared: Ints, key: str, to: None = None) -> Array: ...
@overload
def open_ints(party: Party, shared: Ints, key: str, to: int | None) -> Array | None: ...
def open_ints(party: Party, shared: Ints, key: str, to: int | None = None) -> Array | None:
    """Unsigned values of the same shape."""
    theirs = _peer_shares(party, Bits.from_values(party, shared.values.reshape(-1), shared.bits), key, to)
    if theirs is None:
        return None
    return (shared + Ints(party.index, theirs.to_values().reshape(shared.shape), shared.bits)).values


def _peer_shares(party: Party, mine: Bits, key: str, to: int | None) -> Bits | None:
    party.record_opening(key, to)
    message = clear_above(mine.wires.copy(), mine.count)
    if to is None:
        return Bits(party.index, party.channel.exchange(message), mine.count)
    if to == party.index:
        return Bits(party.index, party.channel.receive(message.shape, np.uint8), mine.count)
    party.channel.send(message)
    return None
