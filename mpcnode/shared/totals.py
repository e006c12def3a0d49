"""Show one owner, for each of its ids that everyone holds, the sum of the other owners' numbers for it.

Two nodes that are the only owners need just a PSI, with the sender's numbers as its payload. Otherwise the
tables are joined and added up in secret, so that no single owner's number is shown.
"""

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.compute.circuits import add_many
from mpcnode.compute.shares import Bits
from mpcnode.crypto.packing import rows_to_values, values_to_rows
from mpcnode.protocols.psi import psi, psi_bytes
from mpcnode.shared.clear import Cells
from mpcnode.shared.ids import id_blocks
from mpcnode.shared.join import Join
from mpcnode.shared.results import Results
from mpcnode.shared.session import Session
from mpcnode.shared.table import Column


def release_totals(session: Session, key: str, to: str, column: str, width: int) -> None:
    """Every owner but `to` has this one column, of signed numbers whose sums fit the width."""
    if tuple(owner.name for owner in session.owners) == session.roster.nodes:
        return _release_payloads(session, key, session.roster.nodes.index(to), column, width)
    common = Join.of(session)
    table = common.aligned()
    # A dry run that has only the receiver's table takes the others to be like it, without the column.
    summed = table.compute(total, list(table.columns)) if table.columns else Column.blank(width)
    common.release_by_row(key, to, summed)


def total(*terms: Bits) -> Bits:
    return add_many(terms, terms[0].width)


def numbers_by_row(results: Results, key: str, rows: int) -> tuple[Array, Array]:
    """For each of the receiver's rows: whether everyone holds its id, and if so the signed number for it."""
    cells = results.values(key, signed=True)[:rows]
    return cells & 1 == 1, cells >> 1


def _release_payloads(session: Session, key: str, receiver: int, column: str, width: int) -> None:
    party, owner = session.party, session.owners[session.party.index]
    sizes = max(session.owners[0].rows, 1), max(session.owners[1].rows, 1)
    if not session.begin("Matching ids", psi_bytes(sizes, receiver, width), needs_ots=False):
        return
    ids = id_blocks(party, owner.clear.read_ids() if owner.clear and owner.clear.read_ids else pl.Series())
    payload = None if party.index == receiver else owner.input(party, column).rows("cells", len(ids), width)
    matches = psi(party, receiver, ids, sizes, key, payload=payload, payload_width=width)
    if party.index == receiver:
        cells = np.zeros(len(ids), np.uint64)
        cells[matches.rows] = rows_to_values(matches.payload) << np.uint64(1) | np.uint64(1)
        session.results.add(key, "", Cells(values_to_rows(cells, width + 1), width + 1))
