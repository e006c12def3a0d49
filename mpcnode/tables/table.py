"""A user's table, and the rules by which its cells become ids, numbers and values."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mpcnode.errors import InputError
from mpcnode.tables.column_types import ColumnTypes
from mpcnode.tables.dates import DateDoubt, read_dates
from mpcnode.tables.header import find_column, name_key
from mpcnode.tables.id_forms import comparable_ids
from mpcnode.tables.ids import IdFindings, describe_ids
from mpcnode.tables.numbers import Readings, present
from mpcnode.tables.ordered import Ordered
from mpcnode.tables.origin import Origin
from mpcnode.tables.strings import as_text, distinct_cells, join_parts, normalise
from mpcnode.text import counted, listed, quoted


class Table:
    """Methods that take a column want its name as `columns` or `find` spell it."""

    def __init__(
        self,
        origin: Origin,
        stored: pl.DataFrame,
        row_numbers: NDArray[np.int64],
        notices: list[str] | None = None,
    ) -> None:
        self.origin = origin
        self.stored = stored  # text as typed, or a Parquet file's numbers
        self.row_numbers = row_numbers
        self.name = origin.name
        self.rows = len(stored)
        self.columns = stored.columns
        # Grows as columns are read.
        self.notices = list(origin.header.notices) if notices is None else notices
        self.id_findings = IdFindings()  # of the last call to `keys`
        self._types = ColumnTypes(origin, stored, row_numbers, self.notices)

    @cached_property
    def cells(self) -> pl.DataFrame:
        """Every cell as it was typed. An empty one is null, or "" if it was quoted."""
        return pl.DataFrame([as_text(column, keep_nan=True) for column in self.stored])

    def row_number(self, index: int) -> int:
        """The number that a spreadsheet shows beside this row."""
        return int(self.row_numbers[index])

    def filter(self, is_kept: NDArray[np.bool_]) -> "Table":
        """Some of the rows. The two tables share their notices."""
        return Table(self.origin, self.stored.filter(is_kept), self.row_numbers[is_kept], self.notices)

    def emptied(self, column: str, is_emptied: NDArray[np.bool_]) -> "Table":
        """With some cells of one column empty. The two tables share their notices."""
        cells = self.stored[column].set(pl.Series(is_emptied), None)
        return Table(self.origin, self.stored.with_columns(cells), self.row_numbers, self.notices)

    def find(self, names: Sequence[str]) -> list[str]:
        """The columns that the user means."""
        found = [find_column(self.name, self.columns, name) for name in names]
        if len(set(found)) < len(found):
            raise InputError(f"{listed(names)} names a column of {self.name} twice. Give each once.")
        return found

    def choose(self, names: Sequence[str] | None, besides: Sequence[str] = ()) -> list[str]:
        """Like `find`, but None and `all` stand for every column with a heading that is not in `besides`."""
        if names is not None and [name_key(name) for name in names] != ["all"]:
            return self.find(names)
        others = [column for column in self.columns if column not in besides]
        if unnamed := [column for column in others if column in self.origin.header.unnamed]:
            self._notice(f"{self.name}: left out {listed(unnamed)}, for want of a heading.")
        return [column for column in others if column not in unnamed]

    def text(self, column: str, fold_case: bool = False) -> pl.Series:
        """Trimmed and in NFC, with null for an empty cell."""
        return normalise(as_text(self.stored[column]), fold_case)

    def keys(
        self,
        columns: Sequence[str],
        ignore_case: bool = False,
        id_as: Sequence[str] = (),
        other_keys: Sequence[str] = (),
    ) -> pl.Series:
        """One string a row, equal exactly where the ids are, and null where a part is empty.

        `id_as` is the option's value. It may also name the columns of a job's `other_keys`.
        """
        parts, misfits = self._id_parts(columns, ignore_case, id_as, other_keys)
        keys = join_parts(parts).alias("key")
        self.id_findings = IdFindings.of(parts, keys, misfits, self.row_numbers)
        self._notice(*self.id_findings.notices(self.name))
        return keys

    def _id_parts(
        self, columns: Sequence[str], ignore_case: bool, id_as: Sequence[str], other_keys: Sequence[str] = ()
    ) -> tuple[list[pl.Series], Counter[str]]:
        kinds: dict[str, list[str]] = {column: [] for column in self.find(columns)}
        for named, _, kind in (rule.rpartition("=") for rule in id_as):
            if named and name_key(named) not in map(name_key, [*columns, *other_keys]):
                raise InputError(
                    f"--id-as names {quoted(named)}, but {self.name} is matched on "
                    f"{listed([*columns, *other_keys])}. Name an id column, or give the kind alone."
                )
            for column in kinds:
                if not named or name_key(named) == name_key(column):
                    kinds[column].append(kind)
        parts, misfits = [], Counter[str]()
        for column, own in kinds.items():
            part, unfit = comparable_ids(as_text(self.stored[column]), own, ignore_case, len(kinds) > 1)
            parts.append(part)
            misfits += Counter(unfit)
        return parts, misfits

    def distinct(
        self,
        columns: Sequence[str],
        ignore_case: bool = False,
        duplicates: str | None = None,
        id_as: Sequence[str] = (),
    ) -> tuple["Table", pl.Series]:
        """The table with one row an id, and its keys. Rows with an empty id all stay.

        `duplicates` is "first" or "last", for the row to keep; otherwise a repeated id is an error.
        """
        keys = self.keys(columns, ignore_case, id_as)
        hashes = np.sort(keys.drop_nulls().hash().to_numpy())
        if (hashes[1:] != hashes[:-1]).all():  # several times quicker than comparing the strings
            return self, keys
        is_kept = (
            keys.is_last_distinct() if duplicates == "last" else keys.is_first_distinct()
        ) | keys.is_null()
        if is_kept.all():
            return self, keys
        if duplicates not in ("first", "last"):
            again = (~is_kept).arg_true()[0]
            first = (keys == keys[again]).arg_true()[0]
            parts = [self.text(column)[again] for column in self.find(columns)]
            raise InputError(
                f"{self.name} has the id {listed(parts)} in both row {self.row_number(first)} and row "
                f"{self.row_number(again)}. Remove one, or pass --duplicates first or --duplicates last."
            )
        table = self.filter(is_kept.to_numpy())
        dropped = counted(self.rows - table.rows, "row")
        self._notice(f"{self.name}: left out {dropped} with a repeated id, keeping the {duplicates} of each.")
        return table, keys.filter(is_kept)

    def numbers(self, column: str) -> NDArray[np.float64] | None:
        """The values, with NaN where one is missing, or None for a column of text."""
        numbers = self._types.numbers(column)
        return None if numbers is None else numbers.values.to_numpy()

    def ordered_numbers(self, column: str) -> Ordered | None:
        """Like `numbers`, for ordering and comparing, which is exact for large integers too."""
        numbers = self._types.numbers(column)
        return None if numbers is None else Ordered.of(numbers)

    def ordered_dates(self, column: str, insist: bool = True) -> Ordered | None:
        """None for other text. Dates that cannot be read beyond doubt are an error if `insist`, else text."""
        dates = read_dates(self.text(column))
        if isinstance(dates, DateDoubt) and insist:
            mend = "Write the dates as 2024-01-31, and leave the cell empty where there is none."
            raise self._types.error_at(column, dates.is_doubtful, f"{dates.complaint}. {mend}")
        return Ordered(dates) if isinstance(dates, pl.Series) else None

    def canonical(self, column: str) -> tuple[pl.Series, NDArray[Any]]:
        """Text that is equal where values are: case is folded, numbers go by value, missing is null.

        It comes as a list, which may have repeats, and each row's place in that.
        """
        numbers = self._types.numbers(column)
        if numbers is not None and not numbers.is_large().any():
            values = numbers.values.unique().sort()
            return as_text(values), values.search_sorted(numbers.values).to_numpy()
        if numbers is not None:
            return numbers.spellings(), np.arange(self.rows)
        # The same value may stand in a column of numbers on the other side.
        cells, places = distinct_cells(self.stored[column])
        text = present(cells)
        readings = Readings.of(text)
        numbers = readings.under(self._types.mark_among_words(column, readings))
        return numbers.spellings().fill_null(text), places

    def notice_look_alikes(self, column: str, values: pl.Series) -> None:
        """Point out distinct `values` that differ only in case, character width or a final period."""
        loose = normalise(values.str.normalize("NFKC"), fold_case=True).str.strip_suffix(".")
        if len(repeats := (loose.is_duplicated() & loose.is_not_null()).arg_true()):
            alike = values.filter((loose == loose[repeats[0]]).fill_null(False)).sort().to_list()
            self._notice(
                f"{self.name}: column {quoted(column)} has {listed(alike)}, which count as different "
                "values. If they mean the same, spell them alike."
            )

    def describe(
        self, ids: Sequence[str] = (), columns: Sequence[str] | None = None, id_as: Sequence[str] = ()
    ) -> list[str]:
        """Lines for --dry-run: the shape of the ids, and each column's type and missing count."""
        ids = self.find(ids)
        lines = [f"{self.name}: {counted(self.rows, 'row')}"]
        parts, _ = self._id_parts(ids, False, id_as)
        lines += [
            f"id {quoted(column)}: {describe_ids(part)}" for column, part in zip(ids, parts, strict=True)
        ]
        for column in self.choose(None, ids) if columns is None else columns:
            try:
                numbers = self._types.numbers(column)
            except InputError:  # a job that needs the column's numbers has said so already
                numbers = None
            values = self.text(column) if numbers is None else numbers.sort_keys()
            kind = "numbers" if numbers else "dates" if self.ordered_dates(column, insist=False) else "text"
            distinct = counted(values.drop_nulls().n_unique(), "distinct value")
            lines.append(f"column {quoted(column)}: {kind}, {distinct}, {values.null_count():,} missing")
        return lines

    def _notice(self, *notices: str) -> None:
        self.notices += [notice for notice in notices if notice not in self.notices]
