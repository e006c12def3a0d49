"""For each row of one table, the cells of the row with the same id in another, in shares.

Between the two computing parties this is a circuit-PSI, whose answers are copied along runs of equal ids.
Otherwise both lists of ids are shared. They are merged in secret, so that a row follows the one that it looks
for, takes its cells, and goes back through the same switches.
Reveals: the sizes and the width.
Cost: about 200 bytes a row, or 1,500 for a merge.
"""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Rows
from mpcnode.compute.circuits import equal, evaluate
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.crypto.parameters import STATISTICAL_BITS
from mpcnode.protocols.circuit_psi import by_item, circuit_psi, circuit_psi_bytes
from mpcnode.protocols.merge import Merge, merge_bytes
from mpcnode.protocols.orders import permutation_bytes
from mpcnode.protocols.segments import copy_runs

ID_BITS = 128


@dataclass(frozen=True)
class SortedIds:
    """A table's id hashes, rising. There is at least one."""

    ids: Rows  # shares, or the hashes themselves on the party that holds `starts`
    starts: Bits  # whether an id differs from the one before
    may_repeat: bool


def fetch(party: Party, wanting: SortedIds, source: SortedIds, cells: Bits) -> Bits:
    """Wire 0 says whether the id was found. The others are the `cells` of its first row there, or junk."""
    holder = wanting.starts.owner
    if holder is None or {source.starts.owner, cells.owner} != {1 - holder}:
        return _by_merging(party, wanting, source, cells)
    own = wanting if party.index == holder else source
    items = party.prg.blocks(len(own.ids))
    firsts = np.flatnonzero(own.starts.to_flags())
    items[firsts] = own.ids.view(np.uint64)[firsts]
    sizes = (len(source.ids), len(wanting.ids)) if holder else (len(wanting.ids), len(source.ids))
    bins = circuit_psi(party, holder, items, sizes, None if own is wanting else cells.to_rows(), cells.width)
    found = Bits.join([Bits.from_flags(party, bins.member), Bits.from_rows(party, bins.payload, cells.width)])
    rows = by_item(party, holder, bins, found.to_rows(), found.width, len(wanting.ids))
    if wanting.may_repeat:
        rows = copy_runs(party, wanting.starts, rows[None], found.width)[0]
    return Bits.from_rows(party, rows, found.width)


def fetch_bytes(wanting: int, source: int, width: int, is_between_nodes: bool) -> float:
    if is_between_nodes:
        return circuit_psi_bytes((wanting, source), 0, width) + permutation_bytes(wanting * 4 // 3, 1 + width)
    length = _length(wanting, source)
    return merge_bytes(length + source, length, _key_width(wanting + source), width)


def _by_merging(party: Party, wanting: SortedIds, source: SortedIds, cells: Bits) -> Bits:
    count, length = len(wanting.ids), _length(len(wanting.ids), len(source.ids))
    key_width = _key_width(count + len(source.ids))
    hashes = [Bits.from_rows(party, side.ids, ID_BITS)[1 - key_width :] for side in (wanting, source)]
    # The lowest bit of a key puts a source's first row before all others with its id.
    wanted = Bits.join([hashes[0].constant(1, 1), hashes[0], hashes[0].constant(0, cells.width)])
    padding = Bits.public(party, np.zeros(length - count, np.uint64), 1).constant(-1, wanted.width)
    rows = Bits.concatenate([wanted, padding, Bits.join([~source.starts, hashes[1], cells])])
    merge = Merge(party, rows, 1, length, key_width)

    ids = merge.rows[1:key_width]
    starts = ~evaluate(party, equal, ids, Bits.concatenate([~ids.take(slice(1)), ids.take(slice(-1))]))
    found = Bits.join([~merge.rows[0], merge.rows[key_width:]])
    copied = copy_runs(party, starts, found.to_rows()[None], found.width)
    return Bits.from_rows(party, merge.undo(copied, found.width)[0, :count], found.width)


def _length(wanting: int, source: int) -> int:
    return 1 << (max(wanting, source) - 1).bit_length()


def _key_width(ids: int) -> int:
    return 1 + STATISTICAL_BITS + 2 * ids.bit_length()
