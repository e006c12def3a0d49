"""The ids that everyone holds, opened or counted, where both nodes have a table. It need not fit in memory.

Each node mixes the contributors' filters into its ids' hashes, and the two run one PSI (see `id_filter`).
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from mpcnode.arrays import Array, Blocks
from mpcnode.compute.convert import widen
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Ints
from mpcnode.crypto.lookup import first_copies
from mpcnode.crypto.packing import values_to_rows
from mpcnode.crypto.words import rows_to_words
from mpcnode.protocols.circuit_psi import CircuitPsi, circuit_psi_bytes
from mpcnode.protocols.id_filter import IdFilter
from mpcnode.protocols.psi import Psi, psi_bytes
from mpcnode.protocols.shards import Shard, Sharding
from mpcnode.shared.clear import Cells
from mpcnode.shared.ids import hash_keys
from mpcnode.shared.session import Session
from mpcnode.shared.spool import Spool
from mpcnode.shared.table import SharedTable

OWN_ROWS = "own rows"  # a node's result: its rows with a common id, in the common order
COMMON_IDS = "common ids"  # a contributor's: the hashes of those ids, in that order
_COUNTING_BYTES = 4  # a row

_Result = TypeVar("_Result")


def count_common(session: Session, keys: Spool | None) -> SharedTable:
    sizes = _sizes(session)
    plan, width = CircuitPsi(sizes, _smaller(sizes)), max(1, min(sizes).bit_length())
    traffic = circuit_psi_bytes(sizes, plan.receiver) + _COUNTING_BYTES * sizes[plan.receiver]
    if not session.begin("Matching the ids", traffic) or keys is None:
        return SharedTable.of_number(session, "count", None, width)
    counts = _by_shard(session, keys, plan.sharding, partial(_count_shard, plan, width))
    return SharedTable.of_number(session, "count", Ints.concatenate(counts).sum(), width)


def release_common(session: Session, key: str, keys: Spool | None, to: str | None) -> None:
    """Show the common ids to one node, or to all parties."""
    sizes, party = _sizes(session), session.party
    receiver = _smaller(sizes) if to is None else session.roster.nodes.index(to)
    if not session.begin("Matching the ids", psi_bytes(sizes, receiver), needs_ots=False) or keys is None:
        return
    plan = Psi(sizes, receiver, key, tell_sender=to is None)
    shards = _by_shard(session, keys, plan.sharding, partial(_match_shard, plan))
    if to is not None and party.index != receiver:
        return
    rows = np.concatenate([rows for _, rows in shards])
    session.results.add(key, OWN_ROWS, Cells(rows.view(np.uint8).reshape(-1, 4), 32))
    session.results.add(key, "count", Cells(values_to_rows(np.array([sum(n for n, _ in shards)]), 32), 32))
    if to is None and session.roster.contributors:
        frames = keys.take(rows if party.index == 1 else rows[:0])
        ids = np.concatenate(
            [hash_keys(session.roster.public_key("ids"), each.to_series()) for each in frames]
        )
        session.pass_on(key, _distinct(ids).view(np.uint8), 128, COMMON_IDS)


def _match_shard(plan: Psi, lane: Party, shard: Spool) -> tuple[int, Array]:
    """How many ids match, and the rows that hold them: in the common order, and by row within an id."""
    blocks, rows = _load(shard)
    firsts = first_copies(blocks)
    distinct = np.flatnonzero(firsts == np.arange(len(blocks)))
    matched = distinct[plan(lane, Shard.of(blocks.take(distinct, axis=0))).rows]
    ranks = np.full(len(blocks), -1)
    ranks[matched] = np.arange(len(matched))
    ranks = ranks[firsts]
    return len(matched), np.sort((ranks << 32 | rows).compress(ranks >= 0)).astype(np.uint32)


def _count_shard(plan: CircuitPsi, bits: int, lane: Party, shard: Spool) -> Ints:
    return (
        widen(lane, plan(lane, Shard.of(_distinct(_load(shard)[0]))).member, bits).reshape(1, -1).sum(axis=1)
    )


def _by_shard(
    session: Session, keys: Spool, sharding: Sharding, work: Callable[[Party, Spool], _Result]
) -> list[_Result]:
    party, roster = session.party, session.roster
    id_key, shard_key = (
        roster.public_key("ids") if roster.contributors else party.public_key(),
        party.public_key(),
    )
    filters = [
        (
            shape := IdFilter(max(owner.rows, 1), roster.public_key("filter")),
            rows_to_words(upload.filter_share(shape.slots)),
        )
        for owner in session.owners
        if (upload := owner.upload)
    ]
    shards = [Spool(keys.folder, sharding.count) for _ in range(sharding.count)]
    start = 0
    for chunk in keys.chunks():
        rows = chunk.to_series().is_not_null().arg_true().to_numpy() + np.uint32(start)
        blocks = hash_keys(id_key, chunk.to_series().drop_nulls())
        for values in [shape.decode(share, blocks) for shape, share in filters]:
            blocks ^= values
        for shard, members in zip(shards, sharding.split(shard_key, blocks), strict=True):
            shard.add(pl.DataFrame({"block": blocks.take(members, axis=0), "row": rows.take(members)}))
        start += len(chunk)
    return run_lanes(party, work, shards)


def _load(shard: Spool) -> tuple[Blocks, Array]:
    frame = shard.whole()
    return frame["block"].to_numpy(writable=True), frame["row"].to_numpy()


def _distinct(blocks: Blocks) -> Blocks:
    return blocks.compress(first_copies(blocks) == np.arange(len(blocks)), axis=0)


def _sizes(session: Session) -> tuple[int, int]:
    return session.owners[0].rows, session.owners[1].rows


def _smaller(sizes: tuple[int, int]) -> int:
    """A receiver's item costs more than a sender's."""
    return int(sizes[1] < sizes[0])
