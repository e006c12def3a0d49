"""Equal-frequency buckets over a join, for every owner's sorted columns."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise, zip_longest

import numpy as np

from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.crypto.packing import row_bytes
from mpcnode.errors import ProtocolError
from mpcnode.protocols.orders import Order
from mpcnode.protocols.ranking import Bucketing, SortedColumns, equal_frequency, equal_frequency_bytes
from mpcnode.protocols.smallest import Marks, first_runs
from mpcnode.shared.clear import Sorted
from mpcnode.shared.join import Join, JoinedTable
from mpcnode.shared.results import Results
from mpcnode.shared.schema import ColumnType
from mpcnode.shared.table import Column

EDGES = "edges"  # the disclosure that `Bucketing.find_smallest` needs
_GROUP_CELLS = 1 << 21
_GROUP_STEP_BITS = 1 << 28


@dataclass(frozen=True)
class _Group:
    """Columns of one owner that share their rounds."""

    table: JoinedTable
    names: list[str]
    rule: Bucketing
    width: int

    @property
    def bytes(self) -> float:
        ranking = len(self.names) * equal_frequency_bytes(self.table.rows, self.rule, self.table.owner.legs)
        return ranking + self.table.shuffling_bytes(len(self.names) * self.width)


def bucketed(join: Join, rule: Bucketing) -> Join:
    """Replace each sorted column with its bucket numbers among the common rows, all of one width."""
    session, groups = join.session, _groups(join, rule)
    computed: dict[str, dict[str, Column]] = {table.owner.name: {} for table in join.tables}
    if session.begin("Bucketing", sum(group.bytes for group in groups)):
        outcomes = session.spread(_bucket, groups)
    else:
        outcomes = [([Column.blank(group.width)] * len(group.names), []) for group in groups]
    for group, (columns, marks) in zip(groups, outcomes, strict=True):
        owner = group.table.owner.name
        computed[owner] |= dict(zip(group.names, columns, strict=True))
        for name, each in zip(group.names, marks, strict=False):
            for part, bits in each._asdict().items():
                session.release(EDGES, bits.to_rows(), bits.width, owner, f"{part} {name}")
    tables = [
        replace(table, computed={**table.computed, **computed[table.owner.name]}) for table in join.tables
    ]
    return replace(join, tables=tables)


def smallest_rows(results: Results, name: str, column: Sorted) -> list[int | None]:
    """For an owner: a row with each bucket's smallest common value. That row need not be common itself."""
    at_run_ends, is_empty = (results.values(EDGES, f"{part} {name}") for part in Marks._fields)
    runs = first_runs(at_run_ends, is_empty, column.starts, column.rule.buckets)
    first_rows = column.order[np.flatnonzero(column.starts[: column.ranked])]
    if any(run is not None and run >= len(first_rows) for run in runs):
        raise ProtocolError("The shares of the edges are inconsistent, so the job was stopped.")
    return [None if run is None else int(first_rows[run]) for run in runs]


def _groups(join: Join, rule: Bucketing) -> list[_Group]:
    """Few groups, to save rounds, but of bounded size and enough for all lanes. Owners alternate."""
    types = [type for table in join.tables for type in table.owner.types.values() if type.kind == "sorted"]
    width, lanes = max((type.width for type in types), default=0), join.session.party.settings.lanes
    by_owner = []
    for table in join.tables:
        names = [name for name, type in table.owner.types.items() if type.kind == "sorted"]
        largest = max(1, min(_GROUP_CELLS, _GROUP_STEP_BITS // rule.buckets) // max(table.rows, 1 << 14))
        for_lanes = 1 if not join.session.uses_lanes else lanes if table.owner.node is None else lanes // 2
        parts = min(len(names), max(math.ceil(len(names) / largest), for_lanes))
        bounds = pairwise(len(names) * part // max(parts, 1) for part in range(parts + 1))
        by_owner.append([_Group(table.only(names[a:b]), names[a:b], rule, width) for a, b in bounds])
    of_nodes = [
        each for each, table in zip(by_owner, join.tables, strict=True) if table.owner.node is not None
    ]
    alternating = [group for turn in zip_longest(*of_nodes) for group in turn if group]
    return alternating + [group for each in by_owner[len(of_nodes) :] for group in each]


def _bucket(party: Party, group: _Group) -> tuple[list[Column], list[Marks]]:
    table, rows, placed = group.table, group.table.rows, group.table.placed
    inputs = [table.owner.input(party, name) for name in group.names]
    order = Order.stack(
        [placed.to_file_order.then(each.order("order", rows, placed.owner)) for each in inputs]
    )
    flags = (
        Bits.concatenate([each.bits(part, rows, 1) for each in inputs]) for part in ("is_ranked", "starts")
    )
    buckets, marks = equal_frequency(party, SortedColumns(placed.members, order, *flags), group.rule)

    types = [table.owner.types[name] for name in group.names]
    corrections = [
        Column(t, each.rows("corrections", rows, t.width)) for t, each in zip(types, inputs, strict=True)
    ]
    numbers = np.zeros((len(inputs), rows, row_bytes(group.width)), np.uint8)
    numbers[..., :1] = buckets
    for cells, correction in zip(numbers, table.shuffled(party, corrections), strict=True):
        cells[:, : correction.shares.shape[1]] ^= correction.shares
    return [Column(ColumnType(kind="integer", width=group.width), cells) for cells in numbers], marks
