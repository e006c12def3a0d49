"""Decides whether a column holds numbers or text, and which decimal mark its numbers have."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mpcnode.errors import InputError
from mpcnode.tables.numbers import DecimalMark, Numbers, Readings, from_plain, present
from mpcnode.tables.origin import Origin
from mpcnode.text import counted, quoted

_SAMPLE_ROWS = 1000
_SAMPLE_COLUMNS = 64
_PROVES_POINT = r"^\s*[-+]?((0|[0-9]{4,})?\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))\s*$"  # unlike 1.234


class ColumnTypes:
    """Reads each column once, and adds what is doubtful to `notices`."""

    def __init__(
        self, origin: Origin, stored: pl.DataFrame, row_numbers: NDArray[np.int64], notices: list[str]
    ) -> None:
        self.origin = origin
        self.stored = stored
        self.row_numbers = row_numbers
        self.notices = notices
        self._parsed: dict[str, Numbers | None] = {}

    def numbers(self, column: str) -> Numbers | None:
        """None for a column of text."""
        if column not in self._parsed:
            self._parsed[column] = self._parse(column)
        return self._parsed[column]

    def mark_among_words(self, column: str, readings: Readings) -> DecimalMark:
        """The decimal mark of the numbers in a column of text, where doubt is no reason to stop."""
        return self._known_mark(column) or readings.evident_mark() or self._file_mark or "point"

    def _known_mark(self, column: str) -> DecimalMark | None:
        return "point" if column in self.origin.with_fractions else self.origin.decimal

    def _parse(self, column: str) -> Numbers | None:
        cells = self.stored[column]
        if cells.dtype != pl.String:
            # By way of its text, a 32-bit 0.1 becomes the 0.1 of a CSV file.
            is_exact = cells.dtype.is_integer() or cells.dtype == pl.Float64
            return from_plain(cells if is_exact else cells.cast(pl.String))
        if (plain := self._parse_plain(cells)) is not None:
            return plain
        # The slower rules run once for each distinct cell.
        distinct = cells.unique(maintain_order=True)
        places = cells.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
        text = present(distinct)
        readings = Readings.of(text)
        is_word = text.is_not_null() & ~readings.is_number()
        if is_word.any():
            self._check_text(column, is_word, readings.is_number(), places)
            return None
        mark = (
            self._known_mark(column)
            or readings.evident_mark()
            or self._settle(column, readings, text, places)
        )
        numbers = readings.under(mark)
        is_misfit = text.is_not_null() & numbers.values.is_null()
        if self.origin.decimal not in (None, mark):  # text with a comma, among stored fractions
            is_misfit |= text.str.contains(",", literal=True).fill_null(False)
        if is_misfit.any():
            raise self.error_at(
                column,
                is_misfit[places],
                f"does not fit a column whose decimal mark is a {mark}. Write all its numbers one way.",
            )
        return Numbers(numbers.values[places], numbers.exact[places])

    def _parse_plain(self, cells: pl.Series) -> Numbers | None:
        """The quick way, for a column of nothing but missing values and numbers without separators."""
        mark = self._known_mark(cells.name) or self._file_mark
        if mark == "comma" or (mark is None and self.origin.separator == ";"):
            if cells.str.contains(".", literal=True).any():  # 1.234 may be a thousand and more
                return None
            cells = cells.str.replace(",", ".", literal=True) if mark else cells
        numbers = from_plain(cells)
        if numbers.values.count() == cells.count():
            return numbers
        others = cells.filter(numbers.values.is_null()).drop_nulls()
        has_others = present(others.head(_SAMPLE_ROWS)).count() or present(others.unique()).count()
        return None if has_others else numbers

    def _check_text(self, column: str, is_word: pl.Series, is_number: pl.Series, places: pl.Series) -> None:
        """Refuse a column of numbers with stray words. The masks are over distinct cells."""
        words, numbers = int(is_word[places].sum()), int(is_number[places].sum())
        are_few = words <= min(3, numbers) or 10 * words <= words + numbers
        are_placeholders = is_word.sum() <= 5 and is_number.sum() > 20
        if are_few or are_placeholders:
            raise self.error_at(
                column,
                is_word[places],
                f"is not a number, unlike {counted(numbers, 'other cell')} of the column. "
                "Correct it, or leave it empty if the value is missing.",
            )
        if numbers >= words:
            notice = (
                f"{self.origin.name}: column {quoted(column)} is read as text, since it has "
                f"{counted(words, 'word')} among {counted(numbers, 'number')}."
            )
            if notice not in self.notices:
                self.notices.append(notice)

    def _settle(self, column: str, readings: Readings, text: pl.Series, places: pl.Series) -> DecimalMark:
        """The decimal mark of a column that does not show it."""
        is_two_way = readings.is_two_way()
        if not is_two_way.any():
            return "point"
        has_commas = text.filter(is_two_way).str.contains(",", literal=True).any()
        separator, mark = self.origin.separator, self._file_mark
        if mark == "point" or (mark == "comma" and (has_commas or separator in (";", "\t", "|"))):
            return mark
        if mark is None and not has_commas and separator != ";":
            return "point"
        first = is_two_way.arg_true()[0]
        raise self.error_at(
            column,
            is_two_way[places],
            f"can be read as {readings.point.exact[first]} or as {readings.comma.exact[first]}. "
            "Pass --decimal point or --decimal comma, or save the numbers without thousands separators.",
        )

    @cached_property
    def _file_mark(self) -> DecimalMark | None:
        """The decimal mark that the top of the file's numeric columns agree on."""
        marks = set()
        texts = (cells for cells in self.stored.head(_SAMPLE_ROWS) if cells.dtype == pl.String)
        top = [cells for cells in texts if cells.name not in self.origin.with_fractions]
        for cells in top[:_SAMPLE_COLUMNS]:
            if cells.str.contains(",", literal=True).any():
                readings = Readings.of(present(cells).drop_nulls())
                marks.add(readings.evident_mark() if readings.is_number().all() else None)
            elif (
                cells.str.contains(_PROVES_POINT).any()
                and from_plain(cells).values.count() * 2 > cells.count()
            ):
                marks.add("point")
        marks.discard(None)
        return marks.pop() if len(marks) == 1 else None

    def error_at(self, column: str, is_wrong: pl.Series, complaint: str) -> InputError:
        index = is_wrong.arg_true()[0]
        cell = quoted(self.stored[column][index])
        return InputError(
            f"{self.origin.name}, row {self.row_numbers[index]}, column {quoted(column)}: {cell} {complaint}"
        )
