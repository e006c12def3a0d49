"""Excel workbooks (xlsx): the first visible sheet that holds the table."""

import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import fastexcel
import polars as pl

from mpcnode.errors import InputError
from mpcnode.tables.header import SAMPLE_ROWS, RowCells, find_header, nameless_cell, rows_naming
from mpcnode.tables.origin import Origin
from mpcnode.tables.strings import EXACT_FLOATS, as_text
from mpcnode.tables.table import Table
from mpcnode.tables.workbook_scan import scan_workbook
from mpcnode.text import counted, quoted

_DAMAGE = (
    fastexcel.FastExcelError,
    pl.exceptions.PolarsError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
)


def read_workbook(path: Path, name: str, expected: Sequence[str]) -> Table:
    errors = 0
    try:
        errors = scan_workbook(path, name)
        grid, has_fractions, notices = _read_sheet(fastexcel.read_excel(path.read_bytes()), name, expected)
    except _DAMAGE:
        if errors:  # fastexcel gives up on a kind of error that it does not know
            raise InputError(
                f"{name} cannot be read, perhaps for a cell with an error such as #ERROR! or #SPILL!. "
                "Clear such cells, or save the sheet as CSV."
            ) from None
        raise InputError(
            f"{name} is a zip archive but no readable xlsx workbook. Unpack it, or save it as xlsx or CSV."
        ) from None
    if errors:
        notices += (f"{name} has {counted(errors, 'cell')} with an error such as #N/A, read as empty.",)
    header = find_header(name, _top_rows(grid), expected)
    is_filled = _is_filled(grid)
    kept = _filled_rows(is_filled)
    kept = kept.filter(kept >= header.row)
    for place, column in enumerate(is_filled[kept]):
        if place not in header.names and column.any():
            raise nameless_cell(name, kept[column.arg_true()[0]] + 1, place)
    cells = grid[kept].select(pl.nth(place).alias(column) for place, column in header.names.items())
    fractions = frozenset(column for place, column in header.names.items() if has_fractions[place])
    origin = Origin(name, replace(header, notices=notices + header.notices), with_fractions=fractions)
    return Table(origin, cells, kept.cast(pl.Int64).to_numpy() + 1)


def _read_sheet(
    book: fastexcel.ExcelReader, name: str, expected: Sequence[str]
) -> tuple[pl.DataFrame, list[bool], tuple[str, ...]]:
    """The first sheet with the expected columns, or else the first that looks like a table, not a cover.

    Returns its cells as text, which of its columns store a fraction as a number, and notices.
    """
    best: tuple[tuple[bool, bool], str, pl.DataFrame] | None = None
    for title in book.sheet_names:
        sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
        if sheet.visible == "visible" and sheet.width:
            text = sheet.to_polars()
            merit = (not expected or bool(rows_naming(_top_rows(text), expected)), min(text.shape) > 1)
            if best is None or merit > best[0]:
                best = merit, title, text
            if all(merit):
                break
    if best is None:
        raise InputError(f"{name} is empty. It needs at least a row of column names on a visible sheet.")
    _, title, text = best
    load = partial(book.load_sheet, title, header_row=None, skip_rows=0)
    # As floats, text such as "1.234" is read too. As Booleans, no text is.
    floats, flags = load(dtypes="float").to_polars(), load(dtypes="boolean").to_polars()
    numbers = [values.set(flag.is_null(), None) for values, flag in zip(floats, flags, strict=True)]
    notice = f"{name} has several sheets; read only {quoted(title)}."
    return (
        pl.DataFrame(list(map(_in_full, text, numbers))),
        [bool((values != values.floor()).any()) for values in numbers],
        (notice,) if len(book.sheet_names) > 1 else (),
    )


def _is_filled(grid: pl.DataFrame) -> pl.DataFrame:
    return grid.select(pl.all().str.strip_chars().fill_null("") != "")


def _filled_rows(is_filled: pl.DataFrame) -> pl.Series:
    return is_filled.select(pl.any_horizontal(pl.all())).to_series().arg_true()


def _top_rows(grid: pl.DataFrame) -> dict[int, RowCells]:
    top = _filled_rows(_is_filled(grid)).head(SAMPLE_ROWS)
    return dict(zip(top + 1, grid[top].fill_null("").rows(), strict=True))


def _in_full(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds fractions, makes up the last digits of large numbers, and pads dates and times."""
    is_wrong = (text.cast(pl.Float64, strict=False) != numbers) | (numbers.abs() >= EXACT_FLOATS)
    text = as_text(numbers).str.strip_suffix(".0").zip_with(is_wrong.fill_null(False), text)
    # A time is a fraction of the workbook's first day, in 1899 or in 1904.
    is_time = text.str.contains(r"^(1899-12-31|1904-01-01) \d\d:")
    text = text.str.slice(len("1904-01-01 ")).zip_with(is_time.fill_null(False), text)
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
