"""Cells in one spelling, so that differences of habit do not count as differences of record."""

import re
import unicodedata

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.tables.header import name_key
from mpcnode.tables.strings import by_distinct_cell

LONG_WORDS = 4  # so many words make long text, which two sources word differently

_PLACEHOLDERS = ["\\N", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"]
# Letters that Unicode does not decompose, and the digits of other scripts.
_FOLDS = {"ß": "ss", "æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "ς": "σ"} | {
    chr(code): str(unicodedata.decimal(chr(code))) for code in range(0x660, 0x1820) if chr(code).isdecimal()
}
# Accents, Hebrew and Arabic vowel points, invisible characters and apostrophes. Other marks are letters.
_IGNORED = r"[\u0300-\u036f\u05b0-\u05bc\u064b-\u0652\p{Cf}'’]"
_CODE_HYPHEN = r"(\p{L})-(\p{L}*[0-9])|([0-9]\p{L}*)-(\p{L})"  # as in KX-TG1034
_PHONE = r"^[ +(]*(?:[0-9][ ()./\p{Pd}]*){7,}$"

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_YEAR = r"(?<year>[12][0-9]{3})"
_DAY = r"(?<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_NAMED_MONTH = r"(?<month>[a-z]{3,9})"
_MIDNIGHT = r"[ t]0?0:00(?::00(?:\.0+)?)?(?:z|\+00:?00)?$"
_CLEAR_DATES = (
    rf"^{_YEAR} ?[-/.年] ?(?<month>[0-9]{{1,2}}|[a-z]{{3,9}}) ?[-/.月] ?{_DAY}[日.]?$",
    rf"^{_DAY}\. ?(?<month>[0-9]{{1,2}})\. ?{_YEAR}$",
    rf"^{_DAY}(?: of)?[-/. ]*{_NAMED_MONTH}[-/., ]*{_YEAR}$",
    rf"^{_NAMED_MONTH}[-/. ]*{_DAY}[-/., ]+{_YEAR}$",
)
_DAY_AND_MONTH = rf"^(?<first>[0-9]{{1,2}})[-/.](?<second>[0-9]{{1,2}})[-/.]{_YEAR}$"
BIRTH_NAMES = r"dob|birth|born|geb(urt|oorte)|naiss|naci|nasc|urodz|f[oö]de?ls|рожд|生|생년|ميلاد|לידה|doğum"
_DATE_NAME = re.compile(rf"{BIRTH_NAMES}|date|datum|fecha|дата|日")
_SERIAL_OF_1970 = 25569
_MAJORITY = 10  # typos may contradict a column's order of day and month


def normalise(cells: pl.Series) -> tuple[pl.Series, int]:
    """Each cell as lower-case words, or empty; and how many dates could be read in two ways."""
    text = by_distinct_cell(cells, _folded)
    words = by_distinct_cell(text, _as_words)
    maybe_dates = (text.str.contains(r"^.{4,16}[12][0-9]{3}$|^[12][0-9]{3} ?[-/.年]|:00")).arg_true()
    dates, unclear = _dates(text[maybe_dates].str.replace(_MIDNIGHT, ""))
    return words.scatter(maybe_dates, dates.fill_null(words[maybe_dates])), unclear


def _folded(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars()
    return (
        cells.set(cells.is_in(_PLACEHOLDERS), "")
        .str.normalize("NFKD")
        .str.to_lowercase()
        .str.replace_all(_IGNORED, "")
        .str.replace_many(_FOLDS)
        .str.replace(r"^([0-9]+)\.0$", "${1}")
    )


def _as_words(text: pl.Series) -> pl.Series:
    words = (
        text.str.replace_all(_CODE_HYPHEN, "${1}${2}${3}${4}")
        .str.replace_all(r"[^\p{L}\p{N}\p{M}]+", " ")
        .str.strip_chars()
    )
    return words.str.replace_all(" ", "", literal=True).zip_with(text.str.contains(_PHONE), words)


def read_serial_dates(name: str, cells: pl.Series) -> pl.Series | None:
    """Day numbers, as a spreadsheet saves dates that lost their format, if the column is named as dates."""
    is_serial = cells.str.contains(r"^[0-9]{3,5}$")
    is_mostly_five = 2 * cells.str.contains(r"^[1-6][0-9]{4}$").sum() > (cells != "").sum()
    if not (_DATE_NAME.search(name_key(name)) and is_mostly_five):
        return None
    days = cells.cast(pl.Int32, strict=False) - _SERIAL_OF_1970
    return days.cast(pl.Date).dt.strftime("%Y%m%d").zip_with(is_serial, cells)


def code_points(records: pl.DataFrame) -> Array:
    """All cells, row by row, each followed by a line end, which no normalised cell holds."""
    rows = records.select(pl.concat_str(pl.all(), separator="\n") + "\n").to_series()
    return np.frombuffer(rows.str.join().item().encode("utf-32-le"), np.uint32)


def _dates(text: pl.Series) -> tuple[pl.Series, int]:
    """YYYYMMDD, or null. `03/07/1992` follows the order that its column's other dates show."""
    parts = text.str.extract_groups(_DAY_AND_MONTH).struct.unnest().cast(pl.Int32)
    first, second = pl.col("first"), pl.col("second")
    day_firsts, month_firsts = parts.select((first > 12).sum(), (second > 12).sum()).row(0)
    is_day_first = (first > 12) | ((second <= 12) & (day_firsts > _MAJORITY * month_firsts))
    is_month_first = (second > 12) | (first == second) | (month_firsts > _MAJORITY * day_firsts)
    spellings = [text.str.extract_groups(pattern).struct.unnest() for pattern in _CLEAR_DATES]
    spellings.append(
        parts.select(
            "year",
            month=pl.when(is_day_first).then(second).when(is_month_first).then(first),
            day=pl.when(is_day_first).then(first).otherwise(second),
        ).cast(pl.String)
    )
    month = pl.col("month").replace(_MONTH_NUMBERS).cast(pl.Int32, strict=False)
    number = pl.col("year").cast(pl.Int32) * 10_000 + month * 100 + pl.col("day").cast(pl.Int32)
    readings = (spelling.select(pl.when(month <= 12).then(number)).to_series() for spelling in spellings)
    dates = pl.select(pl.coalesce(readings)).to_series().cast(pl.String)
    return dates, int((dates.is_null() & parts["year"].is_not_null()).sum())
