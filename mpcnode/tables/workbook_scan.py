"""Measures a workbook from its XML, since fastexcel has no limits and reads error cells as empty."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase, digits

import numpy as np
import polars as pl

from mpcnode.errors import InputError
from mpcnode.tables.bounds import CELL_BYTES, MAX_SHEET_CELLS, check_size, check_unpacking, most_unpacked
from mpcnode.tables.room import check_room

_SCAN_BYTES = 2**23
_GRID_CELL_BYTES = 32  # of fastexcel's grid
_FILLED_CELL = r"<(\w+:)?c(\s[^<>]*[^/<>])?>\s*<((\w+:)?v>[0-9]+|[^/])"
_ANY_CELL = r"<(\w+:)?c[\s/>]"
_PLACED_CELL = r"<(\w+:)?c\s([^<>]*\s)?r\s*="
_ROW = r"<(\w+:)?row\b[^<>]*>"


def scan_workbook(path: Path, name: str) -> int:
    """Refuse a small file that would exhaust the memory, and count the cells that hold an error.

    A sheet is loaded as a full grid, and with its own copy of a shared string in each cell.
    """
    packed, errors = path.stat().st_size, 0
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        names = {part.filename.lower() for part in parts}
        # fastexcel would open ods and xlsb too, whose sheets this scan cannot measure.
        if "content.xml" in names or any(name.endswith("workbook.bin") for name in names):
            raise InputError(f"{name} is an ods or xlsb workbook. Save the table as xlsx or CSV.")
        unpacked = sum(part.file_size for part in parts)
        check_unpacking(name, packed, unpacked)
        check_room(0, unpacked)
        shared = [archive.read(part) for part in parts if part.filename.lower().endswith("sharedstrings.xml")]
        sizes = _matches(b"".join(shared), r"(?s)<(\w+:)?si\b.*?si>").str.len_bytes()
        for part in parts:
            rows = columns = rows_unnamed = 0
            for xml in _pieces(archive, part):
                cells = _matches(xml, _FILLED_CELL)
                last_row, last_column = _extent(cells)
                last_named, unnamed, further = _unplaced(xml, cells)
                rows_unnamed += unnamed
                rows = max(rows, last_row, last_named + rows_unnamed)
                columns = max(columns, last_column + further)
                check_size(name, rows, columns, MAX_SHEET_CELLS)
                uses = cells.str.extract(r"""\st=["']s["'].*>([0-9]{1,9})$""").cast(pl.Int64)
                unpacked += int(sizes[uses.filter(uses < len(sizes))].cast(pl.Int64).sum())
                check_unpacking(name, packed, unpacked)
                errors += int(cells.str.contains(r"""\st=["']e["']""").sum())
            unpacked += CELL_BYTES * rows * columns
            if unpacked > most_unpacked(packed):
                raise InputError(
                    f"{name} has a sheet that is mostly empty but reaches to row {rows:,} and column "
                    f"{columns:,}, which is past the limit for a file of its size. Clear the cells that lie "
                    "far from the table, or copy the table to a new workbook."
                )
            check_room(rows, unpacked + _GRID_CELL_BYTES * rows * columns)
    return errors


def _pieces(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[bytes]:
    """A part's content, cut between rows. Reading to the end proves its declared size, by the checksum."""
    rest = b""
    with archive.open(part) as stream:
        while piece := stream.read(_SCAN_BYTES):
            whole, _, rest = (rest + piece).rpartition(b"row>")
            yield whole
    yield rest


def _matches(xml: bytes, pattern: str) -> pl.Series:
    return pl.Series([xml.decode("latin-1")]).str.extract_all(pattern).explode().drop_nulls()


def _extent(cells: pl.Series) -> tuple[int, int]:
    """The last row and column that these cells name."""
    places = cells.str.extract(r"""\sr\s*=\s*["']([A-Za-z]+[0-9]+)""").drop_nulls().str.to_uppercase()
    rows = places.str.strip_chars_start(ascii_uppercase).str.head(18).cast(pl.Int64)
    letters = max(places.str.strip_chars_end(digits).unique(), key=lambda each: (len(each), each), default="")
    column = sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(letters[:8][::-1]))
    return _largest(rows), column


def _unplaced(xml: bytes, cells: pl.Series) -> tuple[int, int, int]:
    """Rows and cells may leave out their place, and then follow the one before.

    Returns the last row that is named, the rows that are not, and the most such cells in a row.
    """
    if cells.str.contains(_PLACED_CELL).all():
        return 0, 0, 0
    named = _matches(xml, _ROW).str.extract(r"""\sr\s*=\s*["']([0-9]{1,18})""").cast(pl.Int64)
    rows = pl.Series([xml.decode("latin-1")]).str.split("row>").explode()
    widths = rows.str.count_matches(_ANY_CELL) - rows.str.count_matches(_PLACED_CELL)
    return _largest(named), named.null_count(), _largest(widths)


def _largest(numbers: pl.Series) -> int:
    return int(np.max(numbers.drop_nulls().to_numpy(), initial=0))
