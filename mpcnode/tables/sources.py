"""Inputs that are not one file: a database query, or a folder of Parquet parts. Each is copied to Parquet.

This module imports nothing slow. No message quotes a database's address, which may hold a password.
"""

import re
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from mpcnode.errors import InputError

_SCHEME = re.compile(r"\s*([A-Za-z][A-Za-z0-9+]+):/")
_POSTGRESQL = ("postgresql", "postgres")


@dataclass(frozen=True)
class PostgresQuery:
    url: str = field(repr=False)
    sql: str
    name = "the result of the PostgreSQL query"

    def write_parquet(self, file: IO[bytes]) -> None:
        from mpcnode.tables.databases import postgres_batches

        with closing(postgres_batches(self.url, self.sql)) as batches:
            write_batches(batches, file)


@dataclass(frozen=True)
class SqliteQuery:
    path: Path
    sql: str
    name = "the result of the SQLite query"

    def write_parquet(self, file: IO[bytes]) -> None:
        from mpcnode.tables.databases import sqlite_batches

        with closing(sqlite_batches(self.path, self.sql)) as batches:
            write_batches(batches, file)


@dataclass(frozen=True)
class ParquetFolder:
    path: Path

    @property
    def name(self) -> str:
        return str(self.path)

    def write_parquet(self, file: IO[bytes]) -> None:
        from mpcnode.tables.parts import part_batches

        write_batches(part_batches(self.path, self.parts()), file)

    def parts(self) -> list[Path]:
        """Names that start with _ or a dot, such as _SUCCESS, are the writer's own."""
        folder = self.path
        if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
            raise InputError(f"{folder} is a Delta or Iceberg table, with old rows too. Export it first.")
        parts = []
        for path in folder.rglob("*"):
            if path.is_file() and not any(n.startswith(("_", ".")) for n in path.relative_to(folder).parts):
                with path.open("rb") as file:
                    if file.read(4) != b"PAR1":
                        raise InputError(
                            f"{path} is not a Parquet file. Give a file, or a folder of Parquet parts."
                        )
                parts.append(path)
        if not parts:
            raise InputError(f"The folder {folder} is empty. Give a file, or a folder of Parquet parts.")
        return sorted(parts)


Export = PostgresQuery | SqliteQuery | ParquetFolder


def locate_input(given: str | Path, sql: str | None, base: Path = Path()) -> Path | Export:
    """What a user's --input and --input-sql stand for. Paths are relative to `base`."""
    text = str(given)
    match = _SCHEME.match(text)
    scheme = match[1].lower().partition("+")[0] if match else ""
    if scheme not in ("", "sqlite", *_POSTGRESQL):
        raise InputError(
            f"An input is a file, a folder, or a postgresql:// or sqlite:// address, not {scheme}."
        )
    if not sql:
        if scheme:
            raise InputError('A database needs a query, as in --input-sql "SELECT id, age FROM customers".')
        return ParquetFolder(base / text) if (base / text).is_dir() else base / text
    sql = sql.strip().rstrip("; \t\r\n")
    rest = text.strip().partition(":")[2]
    if scheme in _POSTGRESQL:
        return PostgresQuery(f"postgresql://{rest.removeprefix('/').removeprefix('/')}", sql)
    # Tools differ on whether sqlite:///x is x or /x.
    paths = [base / rest.removeprefix("///"), base / rest.removeprefix("//")] if scheme else [base / text]
    if found := next((path for path in paths if path.is_file()), None):
        return SqliteQuery(found, sql)
    raise InputError(
        "With --input-sql, the input is a postgresql:// address or an SQLite file, and there is no such file."
    )


def write_batches(batches: Iterable[Any], file: IO[bytes]) -> None:
    """One or more pyarrow batches or tables with the same schema."""
    import pyarrow.parquet

    rest = iter(batches)
    first = next(rest)
    if len(set(first.schema.names)) < len(first.schema.names):
        raise InputError("The input has two columns of the same name. Rename one, or leave it out.")
    with pyarrow.parquet.ParquetWriter(
        file, first.schema, compression="lz4", write_statistics=False
    ) as writer:
        writer.write(first)
        for batch in rest:
            writer.write(batch)
