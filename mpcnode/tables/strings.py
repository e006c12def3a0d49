"""Whole columns of text: how they are compared, and how kernels get at their bytes."""

from collections.abc import Callable
from functools import cache
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

EXACT_FLOATS = 2.0**53  # from here on, a float stands for several integers

_LAST_CASED = 0x1E943
# Its ASCII part is what polars strips by default, which unlike Python leaves U+001C to U+001F.
_PADDING = "\t\n\v\f\r\u200b\ufeff" + "".join(filter(str.isspace, map(chr, range(0x20, 0x3001))))


def as_text(column: pl.Series, keep_nan: bool = False) -> pl.Series:
    """Typed values as a CSV file would spell them. Whole floats lose their `.0`, since they may be ids."""
    if column.dtype.is_float():
        value = pl.first() if keep_nan else pl.first().fill_nan(None)
        is_whole = (value == value.floor()) & (value.abs() < EXACT_FLOATS)
        digits = value.cast(pl.Int64, strict=False).cast(pl.String)
        text = pl.when(is_whole).then(digits).otherwise(value.cast(pl.String))
        return column.to_frame("value").select(text).to_series().alias(column.name)
    if column.dtype == pl.Datetime:
        return column.dt.to_string("iso").str.replace(r"( 00:00:00)?\.0+$|\.0+([-+])", "${2}")
    if column.dtype == pl.Time:
        return column.dt.to_string("%T%.f")
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    return column.cast(pl.String)


def normalise(text: pl.Series, fold_case: bool = False) -> pl.Series:
    """Trimmed and in NFC, with null for an empty cell."""
    if (text.str.len_bytes() == text.str.len_chars()).all():
        text = text.str.strip_chars()
        text = text.str.to_lowercase() if fold_case else text
    else:
        text = text.str.strip_chars(_PADDING)
        if fold_case:
            text = text.str.normalize("NFD").str.to_lowercase().str.replace_many(_folds())
        text = text.str.normalize("NFC")
    is_empty = text.str.len_bytes() == 0
    return text.set(is_empty, None) if is_empty.any() else text


@cache
def _folds() -> dict[str, str]:
    """Where case folding goes further than lower case, as from ß to ss."""
    letters = map(chr, range(_LAST_CASED + 1))
    return {letter: letter.casefold() for letter in letters if letter.lower() == letter != letter.casefold()}


def distinct_cells(text: pl.Series) -> tuple[pl.Series, NDArray[np.unsignedinteger]]:
    """The distinct cells, with "" for null, and each row's place among them."""
    text = text.fill_null("")
    cells = text.unique()
    return cells, text.cast(pl.Enum(cells)).to_physical().to_numpy()


def by_distinct_cell(text: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`change(text)`, for a change that treats each cell by itself and takes null for empty."""
    if 2 * text.approx_n_unique() > len(text):  # type: ignore[operator]
        return change(text.fill_null(""))
    cells, places = distinct_cells(text)
    return change(cells).gather(places)


def join_parts(parts: list[pl.Series]) -> pl.Series:
    """One string a row, null if any part is. Lengths go first, so that parts cannot run into each other."""
    if len(parts) == 1:
        return parts[0]
    frame = pl.DataFrame({str(place): part for place, part in enumerate(parts)})
    framed = [pl.format("{}:{}", pl.col(name).str.len_bytes(), pl.col(name)) for name in frame.columns]
    return frame.select(pl.concat_str(framed)).to_series()


def utf8_buffers(text: pl.Series) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Cell i is `data[offsets[i]:offsets[i + 1]]`, and a null is empty. The data is read-only."""
    offsets = np.zeros(len(text) + 1, np.int64)
    np.cumsum(text.str.len_bytes().fill_null(0).to_numpy(), dtype=np.int64, out=offsets[1:])
    return np.frombuffer(utf8_bytes(text), np.uint8), offsets


def utf8_bytes(text: pl.Series) -> bytes:
    """All cells, end to end. One search of these is much quicker than a search of each cell."""
    step = (
        2**31 // max(cast(int, text.str.len_bytes().max() or 0), 1) or 1
    )  # a polars string holds under 4 GiB
    pieces = (text[start : start + step] for start in range(0, len(text), step))
    return b"".join(piece.str.join("").cast(pl.Binary).item() for piece in pieces)
