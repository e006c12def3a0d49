"""The one reader of users' tables, whole or in batches. The format is told from the content."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from mpcnode.errors import InputError
from mpcnode.tables.bounds import MAX_CELL_BYTES, MAX_CELLS, cell_too_long, check_size
from mpcnode.tables.delimited import read_delimited
from mpcnode.tables.numbers import DecimalMark
from mpcnode.tables.parquet import read_parquet
from mpcnode.tables.room import check_room
from mpcnode.tables.stray_rows import without_stray_rows
from mpcnode.tables.table import Table
from mpcnode.tables.workbook import read_workbook
from mpcnode.text import printable

_CELL_OVERHEAD = 16  # polars leaves a text cell's view out of its estimate
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password",
    b"\x28\xb5\x2f\xfd": "packed with zstd",
    b"\xfd7zXZ": "packed with xz",
    b"BZh91AY": "packed with bzip2",
    b"7z\xbc\xaf": "a 7z archive",
    b"%PDF-": "a PDF document",
}


def read_table(
    path: Path,
    name: str,
    encoding: str | None = None,
    *,
    expect: Sequence[str] = (),
    only: Sequence[str] | None = None,
    decimal: DecimalMark | None = None,
) -> Table:
    """Read a whole table. `name` is what messages call the file.

    `expect` lists columns that the user named, such as the ids, which helps to tell a header from a title.
    With `only`, just those columns are kept. `decimal` settles numbers that can be read two ways.
    """
    batches, rows, held_bytes = [], 0, 0
    for batch in _batches(path, name, encoding, expect, only, MAX_CELLS):
        batches.append(batch)
        rows += batch.rows
        held_bytes += int(batch.stored.estimated_size()) + _CELL_OVERHEAD * batch.rows * len(batch.columns)
        check_room(rows, held_bytes)
    stored = pl.concat([batch.stored for batch in batches], rechunk=False)
    row_numbers = np.concatenate([batch.row_numbers for batch in batches])
    return Table(replace(batches[-1].origin, decimal=decimal), stored, row_numbers)


def read_batches(
    path: Path,
    name: str,
    encoding: str | None = None,
    *,
    expect: Sequence[str] = (),
    only: Sequence[str] | None = None,
) -> Iterator[Table]:
    """The rows of `read_table`, a few megabytes at a time: at least one batch, of which any may be empty.

    The header of the last has all the notices about the file.
    """
    rows = 0
    for batch in _batches(path, name, encoding, expect, only, None):
        rows += batch.rows
        check_room(rows, 0)
        yield batch


def _batches(
    path: Path,
    name: str,
    encoding: str | None,
    expect: Sequence[str],
    only: Sequence[str] | None,
    max_cells: int | None,
) -> Iterator[Table]:
    name = printable(name)
    expect = [*expect, *(only or ())]
    start = _first_bytes(path, name)
    if start.startswith(b"PAR1\x15") or (start.startswith(b"PAR1") and name.lower().endswith(".parquet")):
        batches = read_parquet(path, name, only, max_cells)
    elif start.startswith(b"PK\x03\x04"):
        batches = without_stray_rows(partial(iter, [read_workbook(path, name, expect)]))
    else:
        batches = without_stray_rows(partial(read_delimited, path, name, encoding, expect))
    rows = 0
    for batch in batches:
        if only is not None:
            batch = Table(
                batch.origin, batch.stored[batch.origin.header.wanted(name, only)], batch.row_numbers
            )
        rows += batch.rows
        check_size(name, rows, len(batch.columns), max_cells)
        if batch.origin.separator is None:
            _check_cell_lengths(batch)
        yield batch


def _first_bytes(path: Path, name: str) -> bytes:
    try:
        with path.open("rb") as file:
            start = file.read(8)
    except OSError as failure:
        raise InputError(f"{name} cannot be read: {failure.strerror}. Check the path.") from None
    for magic, kind in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise InputError(f"{name} is {kind}. Save the table as CSV (plain or gzipped), Parquet or xlsx.")
    return start


def _check_cell_lengths(table: Table) -> None:
    for column in table.stored:
        if column.dtype == pl.String and (is_long := column.str.len_bytes() > MAX_CELL_BYTES).any():
            raise cell_too_long(table.name, table.row_number(is_long.arg_true()[0]))
