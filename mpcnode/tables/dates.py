"""Columns of dates, with or without times. Where the cells leave a doubt, nothing is guessed."""

from dataclasses import dataclass

import polars as pl

from mpcnode.tables.numbers import present

_SAMPLE_CELLS = 1000
_DAY = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|(\d{1,2}[-/. ]+)?[a-z]{3,9}[-/. ]+(\d{1,2},? )?\d{2,4}"
_DATE = rf"^(?<day>{_DAY})(?:(?:,? +|t)(?<time>\d{{1,2}}:\d\d.*))?$"
# Each family is one way to read a column, after the separators have become spaces.
_UNMISTAKABLE = ["%Y %m %d", "%d %B %Y", "%B %d %Y"]
_DAY_FIRST, _MONTH_FIRST = ["%d %m %Y"], ["%m %d %Y"]
_SHORT_YEARS = ["%d %m %y", "%m %d %y", "%d %B %y", "%B %d %y"]
_TIMES = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%H:%M:%S%.f%#z", "%H:%M%#z"]


@dataclass(frozen=True)
class DateDoubt:
    """Why a column that is mostly dates cannot be put in order."""

    is_doubtful: pl.Series  # by row
    complaint: str


def read_dates(cells: pl.Series) -> pl.Series | DateDoubt | None:
    """Times in UTC where a zone is given, null where missing; or None for a column of other text."""
    sample = present(cells.drop_nulls().head(_SAMPLE_CELLS)).drop_nulls()
    if 2 * sample.str.contains(_DATE).sum() < len(sample):
        return None
    distinct = cells.unique(maintain_order=True)
    places = cells.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    text = present(distinct)
    parts = text.str.extract_groups(_DATE).struct
    day, time = parts["day"].str.replace_all("[-/., ]+", " "), parts["time"].fill_null("00:00")
    day = day.str.replace(r"^([a-z]+ \d+)$", "1 ${1}")  # a month stands for its first day
    has_century = day.str.contains(r"\b[1-9]\d{3}\b").fill_null(False)
    full, time = day.set(~has_century, None), time.str.replace("utc$", "z").str.replace_all(" ", "")

    plain = _parse(full, time, _UNMISTAKABLE)
    day_first, month_first = (plain.fill_null(_parse(full, time, way)) for way in (_DAY_FIRST, _MONTH_FIRST))
    short = _parse(day.set(has_century, None), time, _SHORT_YEARS)
    if 2 * day_first.fill_null(month_first).fill_null(short)[places].count() <= text[places].count():
        return None

    def doubt(is_doubtful: pl.Series, complaint: str) -> DateDoubt:
        return DateDoubt(is_doubtful[places], complaint)

    if short.count():
        return doubt(short.is_not_null(), "is a date without its century")
    dates = max(day_first, month_first, key=pl.Series.count)
    if dates.count() < text.count():
        return doubt(dates.is_null() & text.is_not_null(), "is not a date like the others of its column")
    is_two_way = (day_first != month_first) & ~parts["day"].str.contains(
        ".", literal=True
    )  # 1.2. is 1 February
    if day_first.count() == month_first.count() and is_two_way.any():
        return doubt(is_two_way, "can be read with the day or with the month first")
    return dates[places]


def _parse(day: pl.Series, time: pl.Series, formats: list[str]) -> pl.Series:
    days = pl.select(pl.coalesce(day.str.to_date(form, strict=False, cache=False) for form in formats))
    text = days.to_series().cast(pl.String) + " " + time.str.to_uppercase()
    moments = pl.repeat(None, len(day), dtype=pl.Datetime("us"), eager=True)
    for form in _TIMES:
        if moments.count() < text.count():
            parsed = text.str.to_datetime(f"%F {form}", time_unit="us", strict=False, cache=False)
            moments = moments.fill_null(parsed.dt.replace_time_zone(None))
    return moments.set((moments.dt.year() > 9999).fill_null(False), None)
