"""All owners' columns over the ids that everyone holds, for a job that only adds its rows up.

The rows stand in no order, with padding among them. So two nodes that are the only owners need just one
circuit-PSI, in whose bins the table stays. Otherwise the tables are joined and aligned.
"""

import numpy as np
import polars as pl

from mpcnode.arrays import Rows
from mpcnode.compute.convert import mask_rows
from mpcnode.compute.shares import Bits
from mpcnode.protocols.circuit_psi import CircuitPsi, circuit_psi, circuit_psi_bytes
from mpcnode.shared.ids import id_blocks
from mpcnode.shared.join import Join
from mpcnode.shared.owner import Owner
from mpcnode.shared.session import Session
from mpcnode.shared.table import Column, SharedTable, side_by_side


def common_rows(session: Session) -> SharedTable:
    """Its columns are named OWNER.COLUMN."""
    if tuple(owner.name for owner in session.owners) != session.roster.nodes:
        return Join.of(session).aligned()
    party, sizes = session.party, (max(session.owners[0].rows, 1), max(session.owners[1].rows, 1))
    receiver = int(sizes[1] < sizes[0])
    binned, sent = session.owners[receiver], session.owners[1 - receiver]
    types = {f"{owner.name}.{name}": type for owner in (binned, sent) for name, type in owner.types.items()}
    width, plan = sum(type.width for type in sent.types.values()), CircuitPsi(sizes, receiver)
    count = plan.bins * plan.sharding.count
    masking = count * (2 + sum(type.width for type in types.values())) / 4
    if not session.begin("Matching ids", circuit_psi_bytes(sizes, receiver, width) + masking):
        return SharedTable(
            session, count, {name: Column.blank(type) for name, type in types.items()}, Column.blank(1)
        )

    clear = session.owners[party.index].clear
    ids = id_blocks(party, clear.read_ids() if clear and clear.read_ids else pl.Series())
    payload = None
    if party.index != receiver and width:
        payload = Bits.join([column.bits(party) for column in _inputs(session, sent)]).to_rows()
    bins = circuit_psi(party, receiver, ids, sizes, payload, width)

    def in_bins(cells: Rows) -> Rows:
        spread = np.zeros((count, cells.shape[1]), np.uint8)
        spread[bins.bin_of_item] = cells[: len(bins.bin_of_item)]
        return spread

    columns = [Column(column.type, in_bins(column.shares)) for column in _inputs(session, binned)]
    arrived = Bits.from_rows(party, bins.payload, width) if width else None
    for type in sent.types.values():
        if arrived is not None:
            columns.append(Column(type, arrived[: type.width].to_rows()))
            arrived = arrived[type.width :]
    columns = side_by_side(party, columns, lambda rows, width: mask_rows(party, bins.member, rows, width))
    return SharedTable(session, count, dict(zip(types, columns, strict=True)), Column.of_flags(bins.member))


def _inputs(session: Session, owner: Owner) -> list[Column]:
    return [
        Column(type, owner.input(session.party, name).rows("cells", max(owner.rows, 1), type.width))
        for name, type in owner.types.items()
    ]
