"""The job from end to end: find the members, bucket each side's features, and align the two tables.

Reveals: the sizes and column names, and what the options ask for.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise, zip_longest
from typing import Any, TypeVar

import numpy as np

from mpcnode.compute.convert import is_negative
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.opening import open_bits, open_ints
from mpcnode.compute.party import OWNERS, Party
from mpcnode.compute.shares import Bits
from mpcnode.errors import InputError, MpcError, ProtocolError, RefusedError
from mpcnode.jobs.bucketize import BucketizeOptions
from mpcnode.jobs.bucketize.features import OwnTable
from mpcnode.jobs.bucketize.ranking import Bucketed, Group, bucket_group
from mpcnode.jobs.bucketize.results import carried_of, special_of, write_results
from mpcnode.jobs.keys import id_blocks
from mpcnode.jobs.spec import Run
from mpcnode.protocols.align import Placement, align, locate
from mpcnode.protocols.circuit_psi import SHARD_ITEMS

_LANE_ROWS = 30_000  # below this, starting lanes takes longer than they save
_GROUP_CELLS = 1 << 21
_GROUP_STEP_BITS = 1 << 28

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def run(run: Run[BucketizeOptions], table: OwnTable) -> dict[str, Any]:
    party, options = run.party, run.options
    if all("label" in carried_of(shape) for shape in run.shapes):
        raise RefusedError("Both sides give --label. Agree on the one side that does, and run again.")
    sizes = (max(run.shapes[0].rows, 1), max(run.shapes[1].rows, 1))
    kept = min(shape.rows for shape in run.shapes)
    spread = run_lanes if max(sizes) >= _LANE_ROWS else _in_turn

    party.stage("Matching ids", 0)
    locate_rows = partial(locate, ids=id_blocks(party, table.keys), sizes=sizes)
    shards_use_more_lanes = party.settings.lanes > len(OWNERS) and max(sizes) > SHARD_ITEMS
    placements = (_in_turn if shards_use_more_lanes else spread)(party, locate_rows, OWNERS)
    if options.min_matches:
        _stop_below(party, placements[0], options.min_matches)
    if options.reveal_size:
        matches = int(open_ints(party, placements[0].matches, "size")[0])
        if matches > kept:
            raise ProtocolError("The peer's share of the number of matches is inconsistent.")
        kept = matches

    party.stage("Bucketing", 0.25)
    groups = _groups(run, table, placements)
    by_owner: tuple[list[Bucketed], list[Bucketed]] = ([], [])
    for group, bucketed in zip(groups, spread(party, bucket_group, groups), strict=True):
        by_owner[group.placement.owner].append(bucketed)

    party.stage("Aligning", 0.85)
    sides = [_Side(placements[o], _columns(run, table, placements[o], by_owner[o]), kept) for o in OWNERS]
    aligned = spread(party, _align_side, sides)
    first_runs = [runs for bucketed in by_owner[party.index] for runs in bucketed.first_runs]
    write_results(run, table, aligned, first_runs)
    return {"matches": kept} if options.reveal_size else {}


def _in_turn(party: Party, work: Callable[[Party, _Task], _Result], tasks: Sequence[_Task]) -> list[_Result]:
    return [work(party, task) for task in tasks]


def _stop_below(party: Party, placement: Placement, least: int) -> None:
    shortfall = placement.matches - min(least, len(placement.members) + 1)
    if open_bits(party, is_negative(party, shortfall), "enough")[0]:
        with suppress(MpcError):  # wait until the peer has the bit too, so that both give this reason
            party.channel.exchange(np.zeros(1, np.uint8))
        too_few = f"Fewer than {least:,}" if least > 1 else "No"
        raise InputError(
            f"{too_few} ids match (--min-matches). Compare both sides' id formats with --dry-run."
        )


def _groups(run: Run[BucketizeOptions], table: OwnTable, placements: list[Placement]) -> list[Group]:
    """Few groups, to save rounds, but of bounded size and enough for all lanes. Owners alternate."""
    party, by_owner, special = run.party, [], special_of(run.shapes)
    for placement in placements:
        count, rows = len(run.shapes[placement.owner].columns), len(placement.members)
        largest = max(1, min(_GROUP_CELLS, _GROUP_STEP_BITS // run.options.buckets) // max(rows, 1 << 14))
        for_lanes = party.settings.lanes // len(OWNERS) if rows >= _LANE_ROWS else 1
        parts = min(count, max(math.ceil(count / largest), for_lanes))
        own = table.features if party.index == placement.owner else []
        bounds = pairwise(count * part // max(parts, 1) for part in range(parts + 1))
        by_owner.append(
            [Group(placement, end - start, own[start:end], run.options, special) for start, end in bounds]
        )
    return [group for pair in zip_longest(*by_owner) for group in pair if group]


def _columns(
    run: Run[BucketizeOptions], table: OwnTable, placement: Placement, groups: list[Bucketed]
) -> list[Bits]:
    """An owner's member bit, its features' buckets, and any label and split column."""
    party, rows = run.party, len(placement.members)
    columns = [Bits.from_flags(party, placement.members)]
    columns += [column for group in groups for column in group.buckets]
    for number in range(len(carried_of(run.shapes[placement.owner]))):
        flags = np.zeros(rows, np.uint8)
        if party.index == placement.owner:
            flags[placement.place_of_row] = table.carried[number]
        columns.append(Bits.from_flags(party, flags))
    return columns


@dataclass(frozen=True)
class _Side:
    placement: Placement
    columns: list[Bits]
    kept: int


def _align_side(party: Party, side: _Side) -> list[Bits]:
    joined = Bits.join(side.columns)
    rows = align(party, side.placement, joined.to_rows(), joined.width, side.kept)
    aligned = Bits.from_rows(party, rows, joined.width)
    bounds = np.cumsum([0, *(column.width for column in side.columns)])
    return [aligned[start:end] for start, end in pairwise(bounds)]
