"""The rows of a query as Arrow batches, of which the first may be empty. Queries can only read."""

import sqlite3
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import pyarrow as pa

from mpcnode.errors import InputError
from mpcnode.text import printable, quoted

_SQLITE_BATCH_ROWS = 2**16
# The driver's own text can quote any part of a mistyped address, and so the password.
_CONNECTION_FAILURES = {
    "authentication failed": "it refused the user or the password",
    "no password": "it asks for a password",
    "pg_hba": "it does not admit this user from this host",
    "does not exist": "it has no such database or user",
    "translate host name": "its host name is not known",
    "refused": "nothing listens at its address",
    "timeout": "it does not answer",
    "ssl": "TLS could not be set up",
}


def postgres_batches(url: str, sql: str) -> Generator[Any]:
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise InputError('Reading PostgreSQL needs its driver: pip install "mpcnode[postgres]".') from None
    try:
        connection = dbapi.connect(url)
    except dbapi.Error as error:
        causes = (cause for words, cause in _CONNECTION_FAILURES.items() if words in str(error).lower())
        raise InputError(
            f"Cannot connect to PostgreSQL: {next(causes, 'its address is not valid, or it is down')}. An "
            "address is postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with signs such as @ percent-encoded."
        ) from None
    try:
        with connection, connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION READ ONLY")
            cursor.execute(sql)
            reader = cursor.fetch_record_batch()
            yield _with_plain_types(pa.RecordBatch.from_pylist([], reader.schema))
            yield from map(_with_plain_types, reader)
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        raise _query_failed(error) from None


def sqlite_batches(path: Path, sql: str) -> Generator[Any]:
    """Every cell as text, since a column of SQLite may mix types."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            connection.execute("PRAGMA query_only = ON")
            cursor = connection.execute(sql)
            names = [column[0] for column in cursor.description or ()]
            yield pa.record_batch([pa.array([], pa.string())] * len(names), names=names)
            while rows := cursor.fetchmany(_SQLITE_BATCH_ROWS):
                columns = [pa.array(map(_as_text, cells), pa.string()) for cells in zip(*rows, strict=True)]
                yield pa.record_batch(columns, names=names)
    except sqlite3.Error as error:
        raise _query_failed(error) from None


def _as_text(cell: Any) -> str | None:
    return None if cell is None else cell.hex() if isinstance(cell, bytes) else str(cell)


def _with_plain_types(batch: Any) -> Any:
    columns = [_plain(field, column) for field, column in zip(batch.schema, batch.columns, strict=True)]
    return pa.record_batch(columns, names=batch.schema.names)


def _plain(field: Any, column: Any) -> Any:
    """The driver gives NUMERIC as exact text, and other types that Arrow lacks as their wire format."""
    if not isinstance(field.type, pa.OpaqueType):
        return column
    if pa.types.is_string(field.type.storage_type):
        return column.storage
    if field.type.type_name == "uuid":
        return pa.ExtensionArray.from_storage(pa.uuid(), column.storage.cast(pa.binary(16)))
    raise InputError(
        f"Column {quoted(field.name)} of the query has the type {printable(field.type.type_name)}, "
        "which cannot be read. Select it with ::text."
    )


def _query_failed(error: Exception) -> InputError:
    return InputError(f"The query of --input-sql failed: {printable(' '.join(str(error).split())[:400])}")
