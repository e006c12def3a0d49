"""Data frames on their way into a job, and out of its result files."""

import io
import sys
from collections.abc import Mapping
from datetime import timezone
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import polars as pl

from mpcnode.client.request import MemoryFile
from mpcnode.errors import InputError
from mpcnode.jobs.spec import ResultTypes
from mpcnode.tables.sources import write_batches
from mpcnode.text import quoted

Schema = Mapping[str, pl.DataType]


def is_arrow(table: Any) -> bool:
    """An Arrow table or stream, of pyarrow, DuckDB or any other library but polars and pandas."""
    pandas = sys.modules.get("pandas")
    is_frame = isinstance(table, pl.DataFrame | pl.LazyFrame) or (
        pandas and isinstance(table, pandas.DataFrame)
    )
    return not is_frame and (hasattr(table, "__arrow_c_stream__") or hasattr(table, "__arrow_c_array__"))


def arrow_to_file(table: Any, name: str) -> tuple[MemoryFile, Schema]:
    import pyarrow as pa

    buffer = io.BytesIO()
    try:
        reader = pa.RecordBatchReader.from_stream(
            table if hasattr(table, "__arrow_c_stream__") else pa.table(table)
        )
        write_batches(chain([reader.schema.empty_table()], reader), buffer)
    except (pa.ArrowException, OSError, TypeError) as error:
        raise InputError(f"The Arrow data cannot be read as a table ({error}).") from None
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_date32)
    schema = {
        field.name: pl.Series(pa.array([], field.type)).dtype
        if any(is_kind(field.type) for is_kind in kinds)
        else pl.String()
        for field in reader.schema
    }
    return MemoryFile(name, buffer.getvalue()), schema


def to_polars(table: Any) -> pl.DataFrame:
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return table.lazy().collect()
    pandas = sys.modules.get("pandas")  # whoever holds one of its frames has imported it
    if pandas is None or not isinstance(table, pandas.DataFrame):
        raise InputError(
            f"An input is a path or a polars or pandas data frame, or Arrow data, not {type(table).__name__}."
        )
    index = [
        (name, table.index.get_level_values(level))
        for level, name in enumerate(table.index.names)
        if name is not None and name not in table.columns
    ]
    columns = {}
    for label, values in (*index, *table.items()):
        name = str(label)
        if name in columns:
            raise InputError(f"The data frame has two columns named {quoted(name)}. Rename one.")
        kind = values.dtype.categories.dtype if values.dtype == "category" else values.dtype
        if isinstance(kind, pandas.PeriodDtype | pandas.IntervalDtype):
            values = values.astype("string")  # Arrow would give the numbers behind them
        if isinstance(kind, pandas.DatetimeTZDtype) and isinstance(kind.tz, timezone):
            values = pandas.Series(values).astype(kind).dt.tz_convert("UTC")  # polars knows only named zones
        try:
            columns[name] = pl.from_pandas(values)
        except (
            ValueError,
            TypeError,
            OverflowError,
            NotImplementedError,
            pl.exceptions.PolarsError,
        ) as error:
            raise InputError(
                f"Column {quoted(name)} of the data frame cannot be used ({error}). "
                'Give it one plain type, as with .astype("string").'
            ) from None
    return pl.DataFrame(columns)


def to_file(frame: pl.DataFrame, name: str) -> MemoryFile:
    buffer = io.BytesIO()
    portable = frame.cast({pl.Int128: pl.String, pl.UInt128: pl.String})  # Parquet has no such integers
    try:
        portable.write_parquet(buffer, compression="lz4", statistics=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The data frame cannot be used ({error}). Convert that column to text.") from None
    return MemoryFile(name, buffer.getvalue())


def read_result(path: Path, frame: Schema, columns: ResultTypes) -> pl.DataFrame:
    """The user's own columns have their types in `frame`, if they came from one, and are otherwise text."""
    # The header is read as a row, since only there are doubled quotation marks undone.
    read = partial(pl.read_csv, path, has_header=False, glob=False)  # a folder may be called "run [2]"
    header = [name or "" for name in read(n_rows=1, infer_schema=False).row(0)]
    before = list(takewhile(lambda kind: kind is not ..., columns))
    after = columns[len(before) + 1 :]
    own = header[len(before) : len(header) - len(after)]
    # A name may have been trimmed, or have made way for one of the job's. It is then found by its place.
    by_place = frame.values() if len(own) == len(frame) else [pl.String()] * len(own)
    kinds = [frame.get(name, kind) for name, kind in zip(own, by_place, strict=True)]
    types: list[Any] = [*before, *(kind if _survives_csv(kind) else pl.String for kind in kinds), *after]
    return read(skip_rows=1, schema=pl.Schema(zip(header, types, strict=True)), raise_if_empty=False)


def _survives_csv(kind: pl.DataType) -> bool:
    return kind.is_numeric() or isinstance(
        kind, pl.Boolean | pl.Date | pl.Datetime | pl.Categorical | pl.Enum
    )
