"""CSV and TSV files, plain or gzipped, a block of whole rows at a time.

polars parses the cells. It pads short rows in silence and trips over loose quoting, so each block is
first brought to strict CSV and has its cells counted.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mpcnode.errors import InputError
from mpcnode.tables.blocks import read_blocks
from mpcnode.tables.bounds import MAX_CELL_BYTES, MAX_ROW_BYTES, cell_too_long
from mpcnode.tables.header import (
    SAMPLE_ROWS,
    Header,
    RowCells,
    find_header,
    nameless_cell,
    rows_naming,
    used_width,
    usual_width,
)
from mpcnode.tables.origin import Origin
from mpcnode.tables.table import Table
from mpcnode.text import counted, quoted

BLOCK_CHARS = 2**22
_SAMPLE_BYTES = 2**17
_SEPARATORS = "\t;|,"  # commas last: they also occur in names and numbers
_QUOTE, _LF, _CR = b'"\n\r'

_Bytes = NDArray[np.uint8]
_Places = NDArray[np.intp]

csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_ROW_BYTES))


@dataclass(frozen=True)
class _Layout:
    name: str
    separator: str
    header: Header
    width: int  # with the empty cells that some programs put at the end of each row


def read_delimited(path: Path, name: str, encoding: str | None, expected: Sequence[str]) -> Iterator[Table]:
    blocks = read_blocks(path, name, encoding, BLOCK_CHARS)
    first = next(blocks, b"\n").removeprefix("\ufeff".encode())
    layout = _find_layout(name, first, expected)
    origin = Origin(name, layout.header, layout.separator)
    rows_before, has_warned = 0, False
    for block in chain([first], blocks):
        body, row_numbers, count = _checked_rows(layout, block, rows_before)
        rows_before += count
        cells = _parse(layout, body, row_numbers)
        if not has_warned and b'"' in block and np.count_nonzero(body == _LF) > len(cells):
            notices = _swallowed_rows(layout, cells, row_numbers)
            origin, has_warned = origin.noting(*notices), bool(notices)
        yield Table(origin, cells, row_numbers)


def _find_layout(name: str, block: bytes, expected: Sequence[str]) -> _Layout:
    blank_top = len(block) - len(block.lstrip())
    sample = block[: block.find(b"\n", blank_top + _SAMPLE_BYTES) + 1 or None].decode()
    samples = {separator: _sample_rows(sample, separator) for separator in _SEPARATORS}
    separator = _choose_separator(samples, expected)
    rows = samples[separator]
    header = find_header(name, rows, expected)
    width = len(rows[header.row])
    below = [cells for row, cells in rows.items() if row > header.row]
    if below and all(len(cells) > width >= used_width(cells) for cells in below):
        width = usual_width(below)
    return _Layout(name, separator, header, width)


def _sample_rows(sample: str, separator: str) -> dict[int, RowCells]:
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
    return dict(
        islice(
            ((row, cells) for row, cells in enumerate(reader, 1) if any(map(str.strip, cells))), SAMPLE_ROWS
        )
    )


def _choose_separator(samples: dict[str, dict[int, RowCells]], expected: Sequence[str]) -> str:
    """Of the separators that split the header, or else the usual row, the one that splits the most rows."""
    headers = {each: [rows[row] for row in rows_naming(rows, expected)] for each, rows in samples.items()}
    if any(headers.values()):
        candidates = [each for each in samples if any(len(cells) > 1 for cells in headers[each])]
    else:
        candidates = [each for each in samples if usual_width(list(samples[each].values())) > 1]
    return max(
        candidates, key=lambda each: sum(len(cells) > 1 for cells in samples[each].values()), default=","
    )


def _checked_rows(layout: _Layout, block: bytes, rows_before: int) -> tuple[_Bytes, NDArray[np.int64], int]:
    """The block's data rows as strict CSV, their numbers, and how many rows of any kind it held."""
    data, cell_ends = _strict(layout, block, rows_before)
    last_cells = np.flatnonzero(data[cell_ends] == _LF)
    widths = np.diff(last_cells, prepend=-1)
    lengths = np.diff(cell_ends[last_cells], prepend=-1)
    numbers = np.arange(rows_before + 1, rows_before + 1 + len(widths))
    if lengths.max() > MAX_CELL_BYTES:
        _check_lengths(layout.name, cell_ends, last_cells, lengths, numbers)

    is_data = (numbers > layout.header.row) & ~_is_blank(layout, data, lengths)
    named = max(layout.header.names) + 1
    is_ragged = is_data & ((widths < named) | (widths > layout.width))
    if is_ragged.any():
        first = is_ragged.argmax()
        mend = "Fill in or remove the row" if widths[first] < named else "Put such cells in quotation marks"
        cause = "" if widths[first] < named else f", so a cell may hold a {quoted(layout.separator)}"
        raise InputError(
            f"{layout.name}, row {numbers[first]}, has {counted(widths[first], 'cell')} where the header "
            f"has {named}{cause}. {mend}."
        )
    return (data if is_data.all() else data[np.repeat(is_data, lengths)]), numbers[is_data], len(numbers)


def _strict(layout: _Layout, block: bytes, rows_before: int) -> tuple[_Bytes, _Places]:
    """The block with RFC 4180 quoting and a line feed after each row, and where each cell ends."""
    data = np.frombuffer(block, np.uint8)
    marks = np.flatnonzero((data == ord(layout.separator)) | (data == _LF) | (data == _CR) | (data == _QUOTE))
    if b'"' in block:
        is_quote = data[marks] == _QUOTE
        if not _is_strictly_quoted(data, marks[is_quote], layout.separator):
            return _strict(layout, _requote(layout, block, rows_before), rows_before)
        marks = marks[(np.cumsum(is_quote, dtype=np.uint8) & 1 == 0) & ~is_quote]
    if b"\r" in block:
        returns = np.flatnonzero(data[marks] == _CR)
        is_lone = data[marks[returns] + 1] != _LF
        if is_lone.any():
            data = data.copy()
            data[marks[returns[is_lone]]] = _LF
        marks = np.delete(marks, returns[~is_lone])
    return data, marks


def _is_strictly_quoted(data: _Bytes, quotes: _Places, separator: str) -> bool:
    # Before the first byte comes the last, which is a line feed.
    neighbours = data[quotes[::2] - 1].tobytes() + data[quotes[1::2] + 1].tobytes()
    return len(quotes) % 2 == 0 and not neighbours.translate(None, f'"\r\n{separator}'.encode())


def _requote(layout: _Layout, block: bytes, rows_before: int) -> bytes:
    """Drop the spaces around quoted cells, and quote cells such as `5" disk` that merely hold the mark."""
    inner = rf"[^{layout.separator}\r\n]"
    cells = rf'(?<!{inner})(?: *+("[^"]*+(?:""[^"]*+)*+") *+(?!{inner})|(?={inner}*?"){inner}++)'

    def requoted(cell: re.Match[bytes]) -> bytes:
        if cell[1]:
            return cell[1]
        text = cell[0].decode()
        is_unclosed = text.startswith('"') and text.count('"') % 2
        evidence = block[cell.start() :].splitlines()[0] if is_unclosed else cell[0]
        if b'\\"' in evidence and '"' in (text.strip()[0], text.strip()[-1]):
            cause = (
                f"{quoted(evidence.decode())} has a backslash before a quotation mark, which CSV doubles. "
                "Export the table again with doubled quotation marks, or as Parquet."
            )
        elif is_unclosed:
            cause = (
                f"the quotation mark that opens {quoted(text)} is not closed at the end of a cell. "
                "Close or remove it."
            )
        else:
            return b'"' + cell[0].replace(b'"', b'""') + b'"'
        row = rows_before + len(block[: cell.start() + 1].splitlines())
        raise InputError(f"{layout.name}, row {row}: {cause}")

    return re.sub(cells.encode(), requoted, block)


def _check_lengths(
    name: str, cell_ends: _Places, last_cells: _Places, lengths: _Places, numbers: NDArray[np.int64]
) -> None:
    is_long = np.diff(cell_ends, prepend=-1) - 1 > MAX_CELL_BYTES
    if is_long.any():
        raise cell_too_long(name, numbers[np.searchsorted(last_cells, is_long.argmax())])
    if lengths.max() > MAX_ROW_BYTES:
        raise InputError(
            f"{name}, row {numbers[lengths.argmax()]}, is longer than the limit of {MAX_ROW_BYTES:,} bytes. "
            "Save the file with only the columns that the job needs."
        )


def _is_blank(layout: _Layout, data: _Bytes, lengths: _Places) -> NDArray[np.bool_]:
    """Which rows hold nothing but separators and spaces. In a single column, `""` is an empty cell."""
    is_filler = np.zeros(256, np.bool_)
    is_filler[list(f" \t\r\n{layout.separator}".encode())] = True
    is_filler[_QUOTE] = layout.width > 1
    starts = np.cumsum(lengths) - lengths
    is_blank: NDArray[np.bool_] = is_filler[data[starts]] & is_filler[data[starts + (lengths > 1)]]
    if is_blank.any():
        suspects = data[np.repeat(is_blank, lengths)]
        is_blank[is_blank] = np.logical_and.reduceat(
            is_filler[suspects], np.cumsum(lengths[is_blank]) - lengths[is_blank]
        )
    return is_blank


def _parse(layout: _Layout, body: _Bytes, row_numbers: NDArray[np.int64]) -> pl.DataFrame:
    names = layout.header.names
    spare = [place for place in range(layout.width) if place not in names]
    frame = pl.read_csv(
        layout.separator.join(map(str, range(layout.width))).encode() + b"\n" + body.data,
        separator=layout.separator,
        infer_schema=False,
    )
    for place in spare:
        is_filled = frame[str(place)].str.strip_chars() != ""
        if is_filled.any():
            raise nameless_cell(layout.name, row_numbers[is_filled.arg_true()[0]], place)
    return pl.DataFrame({name: frame[str(place)] for place, name in names.items()})


def _swallowed_rows(layout: _Layout, cells: pl.DataFrame, row_numbers: NDArray[np.int64]) -> list[str]:
    """Two lone quotation marks in a column, such as ditto marks, make one cell of the rows between them."""
    for column in cells if layout.width > 1 else ():
        breaks = column.str.count_matches("\n", literal=True)
        separators = column.str.count_matches(layout.separator, literal=True)
        if len(found := ((breaks > 0) & (separators == breaks * (layout.width - 1))).arg_true()):
            return [
                f"{layout.name}, row {row_numbers[found[0]]}: the quoted cell {quoted(column[found[0]])} "
                "runs over lines that look like rows. If they are, remove the quotation marks around them."
            ]
    return []
