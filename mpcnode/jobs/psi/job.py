"""The psi job, over tables that need not fit in memory.

A repeated id takes part once and an empty one not at all; random items fill their places, so the others
see only the row count. Two nodes with tables intersect them directly, through any contributors' filters.
If a node has no table, or only a contributor may see the result, the tables are joined in secret instead.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.crypto.lookup import ABSENT, find
from mpcnode.jobs.psi import COUNT, MATCHES, RESULT_FILE, PsiOptions
from mpcnode.jobs.spec import Outcome, Prepared, Run, Shape, Source
from mpcnode.shared.clear import ClearTable
from mpcnode.shared.ids import hash_keys
from mpcnode.shared.intersect import COMMON_IDS, OWN_ROWS, count_common, release_common
from mpcnode.shared.spool import Spool
from mpcnode.tables.ids import IdFindings
from mpcnode.tables.reader import read_batches, read_table
from mpcnode.tables.writer import write_csv_batches


@dataclass(frozen=True)
class SpooledTable:
    keys: Spool
    cells: Spool  # unused under --count-only

    def distinct_keys(self) -> pl.Series:
        keys = self.keys.whole().to_series()
        return keys.set(~keys.is_first_distinct(), None).extend_constant(None, int(keys.is_empty()))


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
    notices = [*batch.origin.header.notices, *findings.notices(batch.name)]
    clear = ClearTable({}, table.distinct_keys, partial(_nodes_may_see, options))
    return Prepared(table, shape, notices, describe, clear)


def intersect(run: Run[PsiOptions], table: SpooledTable | None) -> None:
    options, keys = run.options, table.keys if table else None
    is_direct = set(run.names) <= run.owners.keys() and _nodes_may_see(options, run.names)
    if options.count_only:
        (count_common(run.session, keys) if is_direct else run.join().count()).release(COUNT)
    elif is_direct:
        release_common(run.session, MATCHES, keys, options.result_to)
    else:
        common = run.join()
        for name in run.owners if options.result_to is None else [options.result_to]:
            common.release_by_row(MATCHES, name)
    if options.result_to is not None:
        run.hang_up()  # writing takes longer the more rows match


def write(outcome: Outcome[PsiOptions], table: SpooledTable | None) -> dict[str, Any]:
    """The matching rows, in an order that all parties share, and by row within an id."""
    results = outcome.results
    if results.has(COUNT):
        return {"matches": int(results.values(COUNT)[0])}
    if table is None or outcome.options.result_to not in (None, outcome.name):
        return {}
    if results.has(MATCHES, OWN_ROWS):
        matches, rows = int(results.values(MATCHES, "count")[0]), results.integers(MATCHES, OWN_ROWS)
    else:
        matches, rows = _rows_by_id(outcome, table)
    write_csv_batches(table.cells.take(rows), outcome.out / RESULT_FILE)
    return {"matches": matches, "matched_rows": len(rows)}


def _nodes_may_see(options: PsiOptions, nodes: Collection[str]) -> bool:
    return options.count_only or options.result_to in (None, *nodes)


def _rows_by_id(outcome: Outcome[PsiOptions], table: SpooledTable) -> tuple[int, Array]:
    ids = hash_keys(outcome.roster.public_key("ids"), table.keys.whole().to_series())
    if outcome.results.has(MATCHES, COMMON_IDS):
        common = outcome.results.rows(MATCHES, COMMON_IDS).view(np.uint64)
    else:
        common = ids[outcome.results.values(MATCHES)[: len(ids)] == 1]
        common = common[np.lexsort(common.T)]
    ranks = find(common, ids).astype(np.int64)
    rows = np.flatnonzero(ranks != ABSENT)
    return len(common), rows[np.argsort(ranks[rows], kind="stable")]
