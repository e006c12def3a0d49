"""The psi job, over tables that need not fit in memory.

A repeated id takes part once and an empty one not at all; random items fill their places, so the peer
sees only the row count.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from mpcnode.arrays import Array, Blocks
from mpcnode.compute.convert import widen
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.opening import open_ints
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Ints
from mpcnode.crypto.lookup import first_copies
from mpcnode.jobs.keys import hash_keys
from mpcnode.jobs.psi import COUNT, MATCHES, RESULT_FILE, PsiOptions
from mpcnode.jobs.psi.spool import Spool
from mpcnode.jobs.spec import Prepared, Run, Shape, Source
from mpcnode.protocols.circuit_psi import CircuitPsi, circuit_psi_bytes
from mpcnode.protocols.psi import Psi, psi_bytes
from mpcnode.protocols.shards import Shard, Sharding
from mpcnode.tables.ids import IdFindings
from mpcnode.tables.reader import read_batches, read_table
from mpcnode.tables.writer import write_csv_batches

_OT_START_BYTES = 2_900_000
_COUNTING_BYTES = 4  # a row

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class SpooledTable:
    keys: Spool
    cells: Spool  # unused under --count-only


def prepare(source: Source, options: PsiOptions) -> Prepared[SpooledTable]:
    table = SpooledTable(Spool(source.scratch), Spool(source.scratch))
    only = options.id if options.count_only else None
    findings = IdFindings()
    for batch in read_batches(source.path, source.name, options.encoding, expect=options.id, only=only):
        table.keys.add(batch.keys(options.id, options.ignore_case, options.id_as).to_frame())
        findings += batch.id_findings
        if not options.count_only:
            table.cells.add(batch.cells)

    def describe() -> list[str]:
        return read_table(source.path, source.name, options.encoding, only=options.id).describe(
            options.id, [], options.id_as
        )

    shape = Shape(rows=table.keys.rows, columns=tuple(batch.find(options.id)))
    return Prepared(table, shape, [*batch.origin.header.notices, *findings.notices(batch.name)], describe)


def traffic(options: PsiOptions, shape: Shape, peer_shape: Shape) -> int:
    sizes = (shape.rows, peer_shape.rows)
    receiver = _smaller(sizes)
    if options.count_only:
        return _OT_START_BYTES + circuit_psi_bytes(sizes, receiver) + _COUNTING_BYTES * sizes[receiver]
    return max(psi_bytes(sizes, side) for side in ((0, 1) if options.result_to else (receiver,)))


def intersect(run: Run[PsiOptions], table: SpooledTable) -> dict[str, Any]:
    """Write this side's matching rows, or count the common ids."""
    party, to = run.party, run.index_of(run.options.result_to)
    sizes = (run.shapes[0].rows, run.shapes[1].rows)
    if run.options.count_only:
        return _count(party, table.keys, CircuitPsi(sizes, _smaller(sizes)), to)

    plan = Psi(sizes, _smaller(sizes) if to is None else to, MATCHES, tell_sender=to is None)
    shards = _by_shard(party, table.keys, plan.sharding, partial(_match_shard, plan))
    if to is not None:
        run.hang_up()  # writing takes longer the more rows match
    if to not in (None, party.index):
        return {}
    party.stage("Writing the matching rows", 0.85)
    matches, rows = sum(count for count, _ in shards), np.concatenate([rows for _, rows in shards])
    del shards
    write_csv_batches(table.cells.take(rows), run.out / RESULT_FILE)
    return {"matches": matches, "matched_rows": len(rows)}


def _count(party: Party, keys: Spool, plan: CircuitPsi, to: int | None) -> dict[str, Any]:
    counts = _by_shard(party, keys, plan.sharding, partial(_count_shard, plan))
    total = open_ints(party, Ints.concatenate(counts).sum(), COUNT, to)
    return {} if total is None else {"matches": total.item()}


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


def _count_shard(plan: CircuitPsi, lane: Party, shard: Spool) -> Ints:
    blocks, _ = _load(shard)
    distinct = blocks.compress(first_copies(blocks) == np.arange(len(blocks)), axis=0)
    bits = max(1, min(plan.sharding.totals).bit_length())
    return widen(lane, plan(lane, Shard.of(distinct)).member, bits).reshape(1, -1).sum(axis=1)


def _by_shard(
    party: Party, keys: Spool, sharding: Sharding, work: Callable[[Party, Spool], _Result]
) -> list[_Result]:
    party.stage("Hashing the ids", 0.0)
    id_key, shard_key = party.public_key(), party.public_key()
    shards = [Spool(keys.folder, sharding.count) for _ in range(sharding.count)]
    start = 0
    for chunk in keys.chunks():
        rows = chunk.to_series().is_not_null().arg_true().to_numpy() + np.uint32(start)
        blocks = hash_keys(id_key, chunk.to_series().drop_nulls())
        for shard, members in zip(shards, sharding.split(shard_key, blocks), strict=True):
            shard.add(pl.DataFrame({"block": blocks.take(members, axis=0), "row": rows.take(members)}))
        start += len(chunk)
    party.stage("Matching the ids", 0.15)
    return run_lanes(party, work, shards)


def _load(shard: Spool) -> tuple[Blocks, Array]:
    frame = shard.whole()
    return frame["block"].to_numpy(writable=True), frame["row"].to_numpy()


def _smaller(sizes: tuple[int, int]) -> int:
    """A receiver's item costs more than a sender's."""
    return int(sizes[1] < sizes[0])
