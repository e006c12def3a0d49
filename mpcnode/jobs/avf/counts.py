"""For every row, how many of the other party's rows share its values, summed over the columns.

Circuit-PSI over (column, value) pairs hands each side shares of the peer's count for each of its values, or
of 0. A gather takes those to the rows.
Reveals: nothing. Each column's list of values is padded to a public length.
Cost: a circuit-PSI each way on the padded lists, and a gather for each cell.
"""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import polars as pl

from mpcnode.arrays import Array, Blocks
from mpcnode.compute.convert import mask_rows, to_ints
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.party import OWNERS, Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.packing import values_to_rows
from mpcnode.crypto.permutation import starting_with
from mpcnode.jobs.avf.columns import Categories
from mpcnode.jobs.keys import id_blocks
from mpcnode.protocols.circuit_psi import circuit_psi
from mpcnode.protocols.gather import gather, gather_switches
from mpcnode.protocols.permute import permute

_TILE_ROWS = 1 << 17  # keeps the routing of a gather in the cache
_BATCH_SWITCHES = 1 << 22  # columns that fit share their round trips
_LANE_SWITCHES = 1 << 22  # less work than this does not pay for starting lanes


@dataclass(frozen=True)
class _Tile:
    """Some columns of some of one party's rows."""

    owner: int
    rows: slice
    counts: Ints  # (columns, slots)
    places: Array | None  # (columns, rows)


def peer_sums(
    party: Party, columns: list[Categories], rows: tuple[int, int], most_values: int, cap: int, bits: int
) -> Ints:
    """Shares mod 2^bits for party 0's rows, then for party 1's. A count above `cap` is taken as `cap`."""
    sums = np.zeros(sum(rows), np.uint64)
    if not min(*rows, cap):
        return Ints(party.index, sums, bits)
    slots = (min(rows[0], most_values), min(rows[1], most_values))
    party.stage("Matching values", 0.05)
    counts = _peer_counts(party, columns, slots, cap, bits)

    party.stage("Scoring rows", 0.2)
    switches = len(columns) * sum(map(gather_switches, slots, rows))
    lanes = party.settings.lanes if switches > _LANE_SWITCHES else 1
    places = np.array([column.places for column in columns])
    tiles = [
        _Tile(owner, part, counts[owner][group], places[group, part] if owner == party.index else None)
        for owner, part, group in _tiling(rows, slots, len(columns), lanes)
    ]
    found = run_lanes(party, _sum_tile, tiles) if lanes > 1 else [_sum_tile(party, tile) for tile in tiles]
    for tile, shares in zip(tiles, found, strict=True):
        np.split(sums, rows[:1])[tile.owner][tile.rows] += shares
    return Ints(party.index, sums, bits)


def _peer_counts(
    party: Party, columns: list[Categories], slots: tuple[int, int], cap: int, bits: int
) -> list[Ints]:
    """For each owner, the other's count of each of its values, in shape (columns, slots)."""
    items, counts = _padded_values(party, columns, slots[party.index])
    sizes = (len(columns) * slots[0], len(columns) * slots[1])
    width = cap.bit_length()
    payload = values_to_rows(np.minimum(counts, cap), width)
    members, found = [], []
    for owner in OWNERS:
        is_owner = party.index == owner
        bins = circuit_psi(party, owner, items, sizes, None if is_owner else payload, width)
        order = starting_with(bins.bin_of_item, bins.bins) if is_owner else None
        by_bin = Bits.join([Bits.from_flags(party, bins.member), Bits.from_rows(party, bins.payload, width)])
        by_slot = permute(party, owner, order, by_bin.to_rows(), by_bin.width)[: sizes[owner]]
        shared = Bits.from_rows(party, by_slot, by_bin.width)
        members.append(shared[0].to_flags())
        found.append(shared[1:].to_rows())
    masked = mask_rows(party, np.concatenate(members), np.concatenate(found), width)
    both = to_ints(party, Bits.from_rows(party, masked, width), bits)
    return [part.reshape(len(columns), -1) for part in (both[: sizes[0]], both[sizes[0] :])]


def _padded_values(party: Party, columns: list[Categories], slots: int) -> tuple[Blocks, Array]:
    """A block and a count for each slot. A spare slot gets a random block, which matches nothing."""
    keys = [
        (f"{number}:" + column.values).extend_constant(None, slots - len(column.values))
        for number, column in enumerate(columns)
    ]
    counts = [np.pad(column.counts, (0, slots - len(column.values))) for column in columns]
    return id_blocks(party, pl.concat(keys)), np.concatenate(counts)


def _tiling(
    rows: tuple[int, int], slots: tuple[int, int], columns: int, lanes: int
) -> list[tuple[int, slice, slice]]:
    """Each tile's owner, rows and columns. The owners alternate, so that a lane's OTs mostly go one way."""
    parts = [
        (number, owner, part)
        for owner in OWNERS
        for number, part in enumerate(
            _split(rows[owner], -(-rows[owner] // max(_TILE_ROWS, 8 * slots[owner])))
        )
    ]
    groups = _split(columns, min(columns, -(-lanes // len(parts))))
    return [(owner, part, group) for group, (_, owner, part) in product(groups, sorted(parts))]


def _split(count: int, parts: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]


def _sum_tile(party: Party, tile: _Tile) -> Array:
    columns, slots = tile.counts.shape
    sums = np.zeros(tile.rows.stop - tile.rows.start, np.uint64)
    step = max(1, _BATCH_SWITCHES // max(1, gather_switches(slots, len(sums))))
    for first in range(0, columns, step):
        batch = slice(first, first + step)
        places = None if tile.places is None else tile.places[batch]
        sums += gather(party, tile.owner, tile.counts[batch], places, len(sums)).sum(0).values
    return sums
