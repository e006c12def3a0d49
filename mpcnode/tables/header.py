"""Finds the header among the first rows of a sheet or a text file, and looks up columns by name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mpcnode.errors import InputError
from mpcnode.limits import MAX_COLUMN_NAME
from mpcnode.tables.bounds import check_size
from mpcnode.text import counted, listed, quoted

SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 30
_NUMBER = re.compile(r"[-+]?[\d.,]*\d")

RowCells = Sequence[str]


@dataclass(frozen=True)
class Header:
    row: int  # as a spreadsheet numbers it
    names: dict[int, str]  # by the column's place, from 0
    unnamed: frozenset[str]  # the names made up for columns that have cells but no heading
    notices: tuple[str, ...] = ()

    def wanted(self, name: str, only: Sequence[str] | None) -> list[str]:
        """The columns that `only` names, or all, in file order."""
        columns = list(self.names.values())
        chosen = set(columns if only is None else (find_column(name, columns, each) for each in only))
        return [column for column in columns if column in chosen]


def name_key(column: str) -> str:
    """Equal for two spellings of one name: case, spaces, underscores and composed accents aside."""
    return " ".join(unicodedata.normalize("NFD", column).casefold().replace("_", " ").split())


def find_column(name: str, columns: Sequence[str], wanted: str) -> str:
    if wanted in columns:
        return wanted
    matches = [column for column in columns if name_key(column) == name_key(wanted)]
    if len(matches) > 1:
        raise InputError(f"In {name}, {quoted(wanted)} could be any of {listed(matches)}. Spell it exactly.")
    if not matches:
        raise InputError(f"{name} has no column {quoted(wanted)}. Its columns are {listed(columns)}.")
    return matches[0]


def find_header(name: str, rows: dict[int, RowCells], expected: Sequence[str]) -> Header:
    """`rows` are the first rows that are not blank, by number. `expected` are names that the user gave."""
    if not rows:
        raise InputError(f"{name} is empty. It needs at least a row of column names.")
    number, naming = _first_full_row(rows), rows_naming(rows, expected)
    if naming and number not in naming:
        number = naming[0]
    below = [cells for row, cells in rows.items() if row > number]
    filled = {place for cells in below for place, cell in enumerate(cells) if cell.strip()}
    titles = sum(row < number for row in rows)
    skipped = f"{name}: took row {number} as the header, and skipped {counted(titles, 'row')} above it."
    return make_header(name, number, rows[number], filled, (skipped,) if titles else ())


def make_header(
    name: str, row: int, cells: RowCells, filled: set[int], notices: tuple[str, ...] = ()
) -> Header:
    """Columns without a heading count only if their place is in `filled`."""
    check_size(name, 0, used_width(cells))
    given = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
    names = {
        place: cell or f"column {place + 1}" for place, cell in enumerate(given) if cell or place in filled
    }
    where = f"{name}, row {row}" if row else name
    for column, count in Counter(names.values()).items():
        if count > 1:
            raise InputError(f"{where}: {count} columns are named {quoted(column)}. Give each its own name.")
        if column.startswith("^") and column.endswith("$"):  # polars would take it for a pattern
            raise InputError(f"{where}: the column name {quoted(column)} is wrapped in ^ and $. Rename it.")
        if len(column) > MAX_COLUMN_NAME:
            raise InputError(
                f"{where}: the column name {quoted(column)} is longer than the limit of "
                f"{MAX_COLUMN_NAME:,} characters. Shorten it."
            )
    if all(map(is_number, names.values())):
        notices += (f"{where}: the column names are all numbers. If they are data, add a header above them.",)
    return Header(row, names, frozenset(names[place] for place in names if not given[place]), notices)


def nameless_cell(name: str, row: int, place: int) -> InputError:
    return InputError(
        f"{name}, row {row}, has a cell in column {place + 1}, which has no name. "
        "Name the column, or clear the cell."
    )


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def used_width(cells: RowCells) -> int:
    return max((place + 1 for place, cell in enumerate(cells) if cell.strip()), default=0)


def usual_width(rows: Sequence[RowCells]) -> int:
    """The commonest number of cells, and the larger of two equally common ones."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def rows_naming(rows: dict[int, RowCells], expected: Sequence[str]) -> list[int]:
    """The rows near the top that hold all the expected names, if there are any."""
    keys = {name_key(column) for column in expected}
    return [row for row in list(rows)[:_MAX_TITLE_ROWS] if keys and keys <= set(map(name_key, rows[row]))]


def _first_full_row(rows: dict[int, RowCells]) -> int:
    """Titles are narrower than the table under them."""
    width = min(usual_width(list(rows.values())), max(map(used_width, rows.values())))
    top = list(rows)[:_MAX_TITLE_ROWS]
    filled = {row: sum(bool(cell.strip()) for cell in rows[row]) for row in top}
    is_wide = {row: used_width(rows[row]) >= width and 2 * filled[row] >= width for row in top}
    first = next((row for row in top if is_wide[row]), top[0])
    narrower = [row for row in top if row < first and filled[row] > 1]
    if narrower and any(map(is_number, rows[first])):
        # The header is the one that lacks a name or two, and the rows under it are checked against it.
        return max(narrower, key=filled.__getitem__)
    # A note beside the table makes one row wider than the header, which is as wide as most.
    most = usual_width([cells[: used_width(cells)] for cells in rows.values()])
    heads = (row for row in narrower if filled[row] >= most and row + 1 in rows)
    return next((row for row in heads if not any(map(is_number, rows[row]))), first)
