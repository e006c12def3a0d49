"""pyarrow columns as polars text or numbers. Types and dates that would make polars panic stop here."""

from typing import Any

import polars as pl
import pyarrow as pa

from mpcnode.errors import InputError
from mpcnode.tables.strings import as_text
from mpcnode.text import printable, quoted

_MOST_DAYS = 90_000_000  # from 1970; polars spells years up to about 262,000


def check_type(name: str, column: str, kind: Any) -> None:
    """Called before any cell is read, since one list can be of any size."""
    is_opaque = isinstance(kind, pa.BaseExtensionType) and kind not in (pa.uuid(), pa.json_())
    if is_opaque or pa.types.is_nested(kind):
        raise _unreadable(name, column, kind)


def to_series(name: str, column: str, chunks: Any) -> pl.Series:
    """`chunks` is a pyarrow `ChunkedArray`. `name` is what messages call the file."""
    chunks.validate(full=True)
    return _plain(name, column, chunks.combine_chunks()).alias(column)


def _with_named_zone(array: Any) -> Any:
    """Times at an offset such as +05:30 become the same moments in UTC: polars knows only named zones."""
    is_offset = pa.types.is_timestamp(array.type) and (array.type.tz or "").startswith(("+", "-"))
    return array.cast(pa.timestamp(array.type.unit, "UTC")) if is_offset else array


def _plain(name: str, column: str, array: Any) -> pl.Series:
    if pa.types.is_dictionary(array.type):  # a polars Categorical would keep the values in a global table
        return _plain(name, column, array.dictionary).gather(pl.Series(array.indices))
    try:
        cells = _convert(array)
        if cells.dtype.is_numeric():
            return cells
        if cells.dtype in (pl.Date, pl.Datetime) and _is_endless(cells):
            raise InputError(
                f"{name}: column {quoted(column)} holds a date that no calendar has, such as infinity. "
                "Convert the column to text or leave it out."
            )
        return as_text(cells)
    except pl.exceptions.PolarsError:
        raise _unreadable(name, column, array.type) from None


def _convert(array: Any) -> pl.Series:
    kind = array.type
    if kind == pa.uuid():
        digits = pl.Series(array.storage).bin.encode("hex")
        return digits.str.replace("^(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
    if kind == pa.json_():
        return pl.Series(array.storage)
    if pa.types.is_float16(kind):
        return pl.Series(array.cast(pa.float32()))
    return pl.Series(array.cast(pa.string()) if pa.types.is_decimal256(kind) else _with_named_zone(array))


def _is_endless(times: pl.Series) -> bool:
    unit = getattr(times.dtype, "time_unit", None)
    in_a_day = 86_400 * {"ms": 10**3, "us": 10**6, "ns": 10**9}[unit] if unit else 1
    return bool((times.to_physical().cast(pl.Float64).abs() > float(_MOST_DAYS * in_a_day)).any())


def _unreadable(name: str, column: str, kind: Any) -> InputError:
    return InputError(
        f"{name}: column {quoted(column)} holds {printable(str(kind)[:60])} values, which "
        "cannot be read as text or numbers. Convert it or leave it out."
    )
