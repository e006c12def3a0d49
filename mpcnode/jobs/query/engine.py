"""The embedded SQL engine, shut off from files and the network, and a user's table inside it."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import duckdb
import numpy as np
import polars as pl
from sqlglot import exp

from mpcnode.errors import InputError
from mpcnode.jobs.query import QueryOptions
from mpcnode.jobs.query.facts import ValueType
from mpcnode.jobs.query.ranges import MICROSECONDS_A_DAY
from mpcnode.jobs.query.syntax import describe_error, text_of, unsupported
from mpcnode.tables.table import Table

Engine = duckdb.DuckDBPyConnection

MAX_SECONDS = 600
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "memory_limit": "4GB",
    "lock_configuration": True,
}
_MOST_PLACES = 8
_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
_INTEGERS = {"tinyint", "smallint", "integer", "bigint", "hugeint"}


@contextmanager
def sandbox() -> Iterator[Engine]:
    with duckdb.connect(config=_SETTINGS) as engine:
        timer = threading.Timer(MAX_SECONDS, engine.interrupt)
        timer.daemon = True
        timer.start()
        try:
            yield engine
        except duckdb.InterruptException:
            raise InputError(
                f"This side's part of the query took over {MAX_SECONDS} s. Simplify it."
            ) from None
        except duckdb.Error as error:
            raise InputError(
                f"This side's part of the query failed ({describe_error(error)}). Mend the query."
            ) from None
        finally:
            timer.cancel()


def name_of(name: str) -> str:
    return text_of(exp.to_identifier(name, quoted=True))


def add_table(engine: Engine, name: str, frame: pl.DataFrame) -> None:
    """An empty column gets no type, so that it can stand beside any other."""
    engine.register(" cells", frame.to_arrow())
    columns = (f"NULL AS {name_of(c.name)}" if c.null_count() == len(c) else name_of(c.name) for c in frame)
    engine.execute(f'CREATE VIEW {name_of(name)} AS SELECT {", ".join(columns)} FROM " cells"')


def typed_columns(
    table: Table, names: Collection[str], keys: Collection[str], options: QueryOptions
) -> pl.DataFrame:
    """Integers, exact decimals, dates, Booleans or text. Keys are first written as all ids are."""
    columns = []
    for name in names:
        others = [key for key in keys if key != name]
        cells = _typed_key(table, name, others, options) if name in keys else _typed(table, name)
        columns.append(cells.alias(name))
    return pl.DataFrame(columns or [pl.Series(" row", np.zeros(table.rows, bool))])


def value_type(expression: exp.Expr, type: duckdb.sqltypes.DuckDBPyType) -> ValueType:
    name = type.id.removeprefix("u")
    if name in _INTEGERS or name == "decimal":
        return ValueType(
            kind="number", unit=10 ** int(str(dict(type.children)["scale"])) if name == "decimal" else 1
        )
    if name in ("date", "timestamp"):
        return ValueType(kind="date", unit=1 if name == "date" else MICROSECONDS_A_DAY)
    kinds = {
        "float": "double",
        "double": "double",
        "boolean": "boolean",
        "varchar": "text",
        '"null"': "null",
        "null": "null",
    }
    if name not in kinds:
        raise unsupported(expression, f"has the type {type}. Cast it to a number, date, Boolean or text.")
    return ValueType.model_validate({"kind": kinds[name]})


def _typed_key(table: Table, name: str, others: list[str], options: QueryOptions) -> pl.Series:
    keys = table.keys([name], options.ignore_case, options.id_as, others)
    if keys.str.contains(_PLAIN_INTEGER).all():
        return keys.cast(pl.Int64)
    dates = None if options.id_as else table.ordered_dates(name, insist=False)
    return keys if dates is None else _days_if_whole(dates.values)


def _typed(table: Table, name: str) -> pl.Series:
    stored = table.stored[name]
    is_code = (
        stored.dtype == pl.String and stored.str.contains(r"^\s*0[0-9]+\s*$").any()
    )  # such as a postcode
    if not is_code and (ordered := table.ordered_numbers(name)) and (numbers := ordered.numbers):
        values = numbers.values
        if numbers.is_large().any() and (values == values.floor()).all() and values.abs().lt(1e18).all():
            return numbers.large_integers().fill_null(values.cast(pl.Int128, strict=False)).cast(pl.Int64)
        if numbers.is_large().any() and (values == values.floor()).all() and values.abs().lt(1e37).all():
            return numbers.spellings().cast(pl.Decimal(38, 0))
        for places in range(_MOST_PLACES + 1):
            if (values.round(places) == values).all() and values.abs().lt(10.0 ** (15 - places)).all():
                return values.cast(pl.Decimal(18, places) if places else pl.Int64)
        return values
    if dates := table.ordered_dates(name):
        return _days_if_whole(dates.values)
    text = table.text(name)
    return text.str.to_lowercase() == "true" if text.str.contains("(?i)^(true|false)$").all() else text


def _days_if_whole(times: pl.Series) -> pl.Series:
    return times.dt.date() if (times.dt.truncate("1d") == times).all() else times
