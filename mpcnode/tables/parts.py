"""A folder of Parquet parts, as Spark, Hive or DuckDB write one."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from mpcnode.errors import InputError
from mpcnode.tables.parquet import open_parquet

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def part_batches(folder: Path, parts: Sequence[Path]) -> Iterator[Any]:
    """A subfolder such as region=north adds a column, as text."""
    schemas = []
    for part in parts:
        with open_parquet(part, _damaged(part)) as file:
            schemas.append(_with_partitions(file.schema_arrow.empty_table(), folder, part).schema)
        if sorted(schemas[-1].names) != sorted(schemas[0].names):
            raise InputError(f"{part} has other columns than {parts[0]}. All parts must be of one table.")
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive").remove_metadata()
    except pa.ArrowException as error:
        raise InputError(f"The parts in {folder} disagree on a column's type ({error}).") from None
    yield schema.empty_table()
    for part in parts:
        with open_parquet(part, _damaged(part)) as file:
            for batch in file.iter_batches():
                table = _with_partitions(pa.Table.from_batches([batch]), folder, part)
                yield table.select(schema.names).cast(schema)


def _with_partitions(table: Any, folder: Path, part: Path) -> Any:
    for name, sign, value in (level.partition("=") for level in part.relative_to(folder).parent.parts):
        if sign and unquote(name) not in table.schema.names:
            cell = pa.scalar(None if value == _NO_VALUE else unquote(value), pa.string())
            table = table.append_column(unquote(name), pa.repeat(cell, len(table)))
    return table


def _damaged(part: Path) -> str:
    return f"{part} is not a whole Parquet file. Copy or export it again."
