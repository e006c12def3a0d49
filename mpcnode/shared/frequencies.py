"""For every row of the owners' tables: how many rows share its value, summed over the columns.

First each owner gets, in shares, a count for each of its values. Two nodes find those with circuit-PSI. With
contributors, all dictionaries are merged in secret. Intervals are the same for all, so their counts just add
up. Then a gather takes the counts to the rows. What a node can count in its own table stays in the clear.
Reveals: nothing. Each dictionary is padded to a public length.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.convert import to_ints
from mpcnode.compute.lanes import run_in_turn, run_lanes
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.parameters import STATISTICAL_BITS
from mpcnode.protocols.counts import peer_counts, peer_counts_bytes
from mpcnode.protocols.gather import gather, gather_along, gather_order_lengths, gather_switches
from mpcnode.protocols.merge import sums_by_key, sums_by_key_bytes
from mpcnode.protocols.orders import OT_BITS, Order
from mpcnode.shared.clear import Categories, ClearTable
from mpcnode.shared.dictionaries import KEY_BITS, Dictionary, dictionaries, even_slices, row_tiles, slots_of
from mpcnode.shared.intervals import KEY_BYTES, ContributedNumbers, IntervalEdges, NumberColumn
from mpcnode.shared.owner import Owner
from mpcnode.shared.session import Session

_LEAST_INTERVALS = 17  # fewer are padded, so that two nodes' traffic is the same for any quartiles
# Columns that fit share their round trips. On a near link, the fresh memory for more costs more than those.
_BATCH_SWITCHES = {"near": 1 << 21, "far": 1 << 22}
_LANE_SWITCHES = 1 << 22  # less work than this does not pay for starting lanes


def own_frequencies(table: ClearTable, edges: Mapping[str, IntervalEdges]) -> Array:
    """The sums by one table alone."""
    places = [column.places for column in table.columns.values() if isinstance(column, Categories)]
    places += [c.intervals(edges[name]) for name, c in table.columns.items() if isinstance(c, NumberColumn)]
    return np.asarray(sum(np.bincount(column).take(column) for column in places))


@dataclass(frozen=True)
class _Tile:
    """Some columns of some of one owner's rows."""

    owner: Owner  # without its table, which a lane does not need
    rows: slice
    names: list[str]
    counts: Ints  # (columns, slots)
    places: Array | None  # (columns, rows), on the node that owns them

    @property
    def switches(self) -> int:
        return len(self.names) * _switches(self.owner, self.counts.shape[1], self.rows.stop - self.rows.start)


@dataclass(frozen=True)
class Counter:
    """Finds the secret part of each row's sum: all of it, less what a node counts in its own table."""

    session: Session
    edges: Mapping[str, IntervalEdges]
    is_joint: bool  # otherwise a row is counted in its own table only
    cap: int  # between two nodes, a larger count is taken as this
    bits: int

    def secret_sums(self) -> Ints | None:
        """Over all owners' rows in turn. None in a dry run, or if nothing is secret."""
        session, party = self.session, self.session.party
        if not self._counted or not self.cap:
            return None
        is_live = session.begin("Matching values", self._matching_bytes)
        tiles = self._category_tiles() if is_live and self.is_joint and self._names else []
        if not session.begin("Scoring rows", self._scoring_bytes):
            return None
        sums = {owner.name: np.zeros(owner.rows, np.uint64) for owner in session.owners}
        for owner, name in () if self.is_joint else product(self._counted, self._names):
            counts = owner.input(party, name).bits("cells", owner.rows, owner.rows.bit_length() + 1)
            sums[owner.name] += to_ints(party, counts, self.bits).values
        for name, edges in self.edges.items():
            tiles += self._count_intervals(name, edges, sums)
        spread = run_lanes if sum(tile.switches for tile in tiles) > _LANE_SWITCHES else run_in_turn
        for tile, shares in zip(tiles, spread(party, _sum_tile, tiles), strict=True):
            sums[tile.owner.name][tile.rows] += shares
        return Ints(party.index, np.concatenate(list(sums.values())), self.bits)

    @property
    def _owners(self) -> list[Owner]:
        return [owner for owner in self.session.owners if owner.rows]

    @property
    def _counted(self) -> list[Owner]:
        """The owners whose sums have a secret part."""
        is_shared = self.is_joint and len(self._owners) > 1
        return [owner for owner in self._owners if is_shared or owner.node is None]

    @property
    def _names(self) -> list[str]:
        return [name for name, type in self.session.owners[0].types.items() if type.kind == "categories"]

    def _category_tiles(self) -> list[_Tile]:
        session, party = self.session, self.session.party
        key = session.roster.public_key("values") if session.roster.contributors else party.public_key()
        own = next((dictionaries(owner.clear, key) for owner in self._owners if owner.clear), {})
        tables = self._by_psi(own) if self._is_between_nodes else self._by_merging(own)
        places = np.array([own[name].places for name in self._names]) if own else None
        # The owners alternate, so that a lane's OTs mostly go one way.
        turns = sorted(
            (turn, number, rows)
            for number, owner in enumerate(self._counted)
            for turn, rows in enumerate(row_tiles(owner.rows, _slots(owner)))
        )
        lanes, columns = party.settings.lanes, len(self._names)
        groups = even_slices(
            columns, min(columns, lanes if session.roster.contributors else -(-lanes // len(turns)))
        )
        tiles = []
        for group, (_, number, rows) in product(groups, turns):
            owner = self._counted[number]
            known = places[group, rows] if places is not None and owner.clear else None
            tiles.append(
                _Tile(replace(owner, clear=None), rows, self._names[group], tables[number][group], known)
            )
        return sorted(tiles, key=lambda tile: tile.owner.legs) if session.roster.contributors else tiles

    @property
    def _is_between_nodes(self) -> bool:
        return all(owner.node is not None for owner in self._owners)

    def _by_psi(self, own: dict[str, Dictionary]) -> list[Ints]:
        keys, counts = (np.concatenate([own[name][part] for name in self._names]) for part in (0, 1))
        found = peer_counts(self.session.party, keys, counts, self._psi_sizes, self.cap, self.bits)
        return [each.reshape(len(self._names), -1) for each in found]

    def _by_merging(self, own: dict[str, Dictionary]) -> list[Ints]:
        party, shape = self.session.party, self._merge_shape
        width = max(owner.rows for owner in self._owners).bit_length()
        keys = np.full((*shape, KEY_BITS // 8), 0xFF * party.index, np.uint8)  # padding sorts last
        counts = np.zeros((*shape, 8), np.uint8)
        for (column, name), (number, owner) in product(enumerate(self._names), enumerate(self._owners)):
            parts, slots = owner.input(party, name, own[name].parts() if owner.clear else None), _slots(owner)
            keys[column, number, :slots] = parts.rows("keys", slots, KEY_BITS)
            cells = parts.rows("counts", slots, owner.rows.bit_length())
            counts[column, number, :slots, : cells.shape[1]] = cells
        values = Bits.from_rows(party, counts.reshape(-1, 8), width)
        hashes = Bits.from_rows(party, keys.reshape(values.count, -1), KEY_BITS)[-self._key_width :]
        totals = sums_by_key(party, hashes, values, shape, self.bits)
        mine = Ints(
            party.index, np.array([own[name].counts for name in self._names] if own else 0), self.bits
        )
        tables = (totals[:, number, : _slots(owner)] for number, owner in enumerate(self._owners))
        return [
            table - mine if owner.clear else table for table, owner in zip(tables, self._owners, strict=True)
        ]

    def _count_intervals(self, name: str, edges: IntervalEdges, sums: dict[str, Array]) -> list[_Tile]:
        """Add a column's counts to the contributors' sums. The nodes' rows come back as tiles."""
        party, size, places = self.session.party, len(edges) + 2, None
        ring = max(self.bits, max(owner.rows for owner in self._owners).bit_length() + 2)
        counts, contributed = {}, {}
        for owner in self._owners:
            known = np.zeros(size, np.int64)
            if owner.clear and isinstance(column := owner.clear.columns[name], NumberColumn):
                places = column.intervals(edges)
                known = np.minimum(np.bincount(places, minlength=size), self.cap)
            elif owner.node is None:
                numbers = ContributedNumbers(party, owner, name, ring)
                contributed[owner.name] = numbers, (ends := numbers.interval_ends(edges))
                known = np.diff(ends.values, prepend=np.uint64(0))
            counts[owner.name] = Ints(party.index, known, self.bits)
        total = Ints.concatenate([each[None] for each in counts.values()]).sum(0)
        for owner_name, (numbers, ends) in contributed.items():
            sums[owner_name] += numbers.look_up(total if self.is_joint else counts[owner_name], ends).values
        return [
            _Tile(replace(owner, clear=None), rows, [name], _padded(total - counts[owner.name])[None], known)
            for owner in self._counted
            if owner.node is not None
            for rows in row_tiles(owner.rows, max(size, _LEAST_INTERVALS))
            for known in [places[None, rows] if places is not None and owner.clear else None]
        ]

    @property
    def _psi_sizes(self) -> tuple[int, int]:
        first, second = (len(self._names) * _slots(owner) for owner in self._owners)
        return first, second

    @property
    def _merge_shape(self) -> tuple[int, int, int]:
        return len(self._names), len(self._owners), 1 << (max(map(_slots, self._owners)) - 1).bit_length()

    @property
    def _key_width(self) -> int:
        """Enough that no two values of one column collide."""
        columns, lists, length = self._merge_shape
        return min(KEY_BITS, STATISTICAL_BITS + math.ceil(math.log2(columns * (lists * length) ** 2)))

    @property
    def _matching_bytes(self) -> float:
        if not self._names or not self.is_joint:
            return 0
        if self._is_between_nodes:
            return peer_counts_bytes(self._psi_sizes, self.cap, self.bits)
        return sums_by_key_bytes(self.session.party.settings, self._merge_shape, self._key_width, self.bits)

    @property
    def _scoring_bytes(self) -> float:
        switches, searches = 0, 0
        for owner, edges in product(self._counted, self.edges.values()):
            switches += _switches(owner, max(len(edges) + 2, _LEAST_INTERVALS), owner.rows) * owner.legs
            searches += 2 * KEY_BYTES * len(edges) * owner.rows * (owner.node is None)
        for owner in self._counted if self._names and self.is_joint else ():
            tiles = row_tiles(owner.rows, _slots(owner))
            switches += len(self._names) * sum(
                _switches(owner, _slots(owner), t.stop - t.start) for t in tiles
            )
        switches += (
            0
            if self.is_joint
            else len(self._names) * sum(o.rows * o.rows.bit_length() for o in self._counted)
        )
        return searches + switches * (OT_BITS + self.bits) / 8


def _padded(counts: Ints) -> Ints:
    return counts.map(lambda shares: np.pad(shares, (0, max(0, _LEAST_INTERVALS - len(shares)))))


def _slots(owner: Owner) -> int:
    return slots_of(owner.rows, owner.types)


def _switches(owner: Owner, slots: int, rows: int) -> int:
    if owner.node is not None:
        return gather_switches(slots, rows)
    return sum(2 * length * (length.bit_length() - 1) for length in gather_order_lengths(slots, rows))


def _sum_tile(party: Party, tile: _Tile) -> Array:
    owner, slots, rows = tile.owner, tile.counts.shape[1], tile.rows.stop - tile.rows.start
    sums = np.zeros(rows, np.uint64)
    step = max(1, _BATCH_SWITCHES[party.settings.link] // max(1, _switches(owner, slots, rows)))
    for batch in (slice(first, first + step) for first in range(0, len(tile.names), step)):
        if owner.node is not None:
            found = gather(
                party,
                owner.node,
                tile.counts[batch],
                None if tile.places is None else tile.places[batch],
                rows,
            )
        else:
            to_layout, to_look_ups = (
                Order.stack(
                    [
                        owner.input(party, name).order(f"{part} {tile.rows.start}", length)
                        for name in tile.names[batch]
                    ]
                )
                for part, length in zip(
                    ("layout", "look-ups"), gather_order_lengths(slots, rows), strict=True
                )
            )
            found = gather_along(party, to_layout, to_look_ups, tile.counts[batch], rows)
        sums += found.sum(0).values
    return sums
