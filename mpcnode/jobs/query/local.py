"""One relation, worked out by its owner in the clear: its leaves, its groups' numbers and its sorted keys."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import polars as pl
from sqlglot import exp

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.permutation import random_permutation
from mpcnode.errors import InputError
from mpcnode.jobs.query import QueryOptions
from mpcnode.jobs.query.engine import Engine, name_of, value_type
from mpcnode.jobs.query.facts import LARGEST, LeafFacts, ValueType, name_bytes
from mpcnode.jobs.query.lineage import base_columns, in_base_columns, is_row_by_row
from mpcnode.jobs.query.operators import is_constant, results_of
from mpcnode.jobs.query.plan import Leaf, Relation
from mpcnode.jobs.query.ranges import TRUTH, UNBOUNDED, Range, power_of_four, range_of
from mpcnode.jobs.query.syntax import Syntax, conjuncts, text_of, unsupported
from mpcnode.shared.ids import hash_keys
from mpcnode.sharefile.format import pad_text
from mpcnode.tables.header import name_key
from mpcnode.tables.id_forms import comparable_ids
from mpcnode.tables.strings import join_parts
from mpcnode.text import counted, quoted

_MOST_PLACES, _PLACES_IF_UNBOUNDED = 9, 6  # of a floating-point value


def hash_texts(sql: str, texts: pl.Series) -> Blocks:
    """Under a key that needs no meeting. The hashes are only ever shared, or go through an OPRF."""
    return hash_keys(hashlib.sha256(sql.encode()).digest()[:16], texts)


def padded_rows(relation: Relation, table_rows: int) -> int:
    """How many rows a subquery has left stays hidden."""
    return max(1, table_rows * len(list(relation.source.find_all(exp.Table))))


@dataclass(frozen=True)
class OwnTable:
    """Public bounds are measured here alone: on bare columns of the whole table."""

    name: str
    party: str
    frame: pl.DataFrame  # with its columns' names in lower case
    options: QueryOptions
    notices: list[str]

    def given_range(self, column: str) -> Range | None:
        names = (name_key(column), name_key(f"{self.party}.{column}"))
        given = (
            Range(*map(Fraction, ends))
            for name, ends in self.options.bounds.items()
            if name_key(name) in names
        )
        return next(given, None)

    def measured_range(self, column: str) -> Range:
        cells = self.frame.get_column(column, default=pl.Series([""]))
        if cells.dtype == pl.String:
            return UNBOUNDED
        days = cells.dt.epoch("us") / 86_400e6 if cells.dtype.is_temporal() else cells
        ends = days.min() or 0, days.max() or 0
        low, high = (Fraction(end) if math.isfinite(end) else float(end) for end in ends)  # type: ignore[arg-type]
        if not Range(low, high).is_bounded:
            return UNBOUNDED
        return Range(Fraction(-power_of_four(-low) if low < 0 else 0), Fraction(power_of_four(high)))  # type: ignore[arg-type]

    def most_values(self, expression: Syntax) -> float:
        if isinstance(expression, exp.Case) and all(map(is_constant, results_of(expression))):
            return len(results_of(expression))
        if not is_row_by_row(expression) or not set(base_columns(expression)) <= set(self.frame.columns):
            return math.inf
        return math.prod(power_of_four(self.frame[name].n_unique()) for name in base_columns(expression))

    def has_long_value(self, column: str) -> bool:
        values = self.frame[column].cast(pl.String).unique()
        return any(len(_name_of_group([value]).encode()) > name_bytes(1) for value in values)

    def most_rows_of_an_id(self, keys: list[Syntax]) -> int:
        names = [name for key in keys for name in base_columns(key) if name in self.frame.columns]
        filled = self.frame.select(map(self.frame.get_column, dict.fromkeys(names))).drop_nulls()
        return power_of_four(filled.to_struct().unique_counts().max() or 1) if filled.width else 1  # type: ignore[arg-type]


class LocalRows:
    """Row `count` is the one that a left join fills in: every column of the relation is NULL there."""

    def __init__(self, engine: Engine, table: OwnTable, relation: Relation) -> None:
        self._engine, self._table, self._relation = engine, table, relation
        self._is_partners = table.options.listed_columns is not None
        self.most = padded_rows(relation, len(table.frame))
        self._from = self._stored(relation.source)
        alias = name_of(relation.alias)
        self._from_null = f"(SELECT 1) LEFT JOIN (SELECT * FROM {self._from} LIMIT 0) AS {alias} ON TRUE"

        keys = [key for each in relation.keys.values() for key in each]
        passes = exp.and_(*relation.filters, exp.true())
        found = self._select(
            [f"COALESCE({self._safe(text_of(passes))}, FALSE)", *(self._as_text(key) for key in keys)]
        )
        self.count = len(found) - 1
        self.passes: Array = found.to_series(0).head(-1).to_numpy()
        parts = iter(zip(keys, found.head(-1).get_columns()[1:], strict=True))
        self.ids = {number: self._ids([next(parts) for _ in each]) for number, each in relation.keys.items()}

    @property
    def base_keys(self) -> list[Syntax]:
        return [self._base(key) for key in next(iter(self._relation.keys.values()), [])]

    def groups(self) -> tuple[list[ValueType], int, Array, Array]:
        """The groups' types, the width of their numbers, each row's number, and the name of each number."""
        expressions, table = self._relation.groups, self._table
        if not expressions:
            return [], 0, np.zeros(self.count + 1, np.uint32), pad_text(pl.Series(["[]"]), name_bytes(0))
        types = list(map(self._type, expressions))
        bounds = (
            3 if t.kind == "boolean" else table.most_values(self._base(e))
            for e, t in zip(expressions, types, strict=True)
        )
        has_null_row = self._relation.role == "left"
        width = (int(min(math.prod(bounds), self.most)) + has_null_row - 1).bit_length()

        found = self._select(list(map(self._as_text, expressions))).head(self.count + has_null_row)
        distinct = found.unique()
        texts = pl.Series(list(map(_name_of_group, distinct.rows())), dtype=pl.String)
        size = name_bytes(len(expressions))
        # Against an offer, the whole column decides: an error after a partner's filter would test a row.
        grouped = [name for each in expressions for name in base_columns(self._base(each))]
        has_long_value = self._is_partners and any(map(table.has_long_value, grouped))
        if has_long_value or len(distinct) > 1 << width or texts.str.len_bytes().gt(size).any():
            raise unsupported(
                expressions[0],
                "must give each row one lasting value, of at most 128 bytes, to be grouped by.",
            )
        # A number that followed the names' order would show how many groups lie between two that appear.
        numbers = random_permutation(Prg(), 1 << width)[: len(distinct)]
        names = np.zeros((1 << width, size), np.uint8)
        names[numbers] = pad_text(texts, size)
        numbered = distinct.with_columns(code=pl.Series(numbers, dtype=pl.UInt32))
        codes = found.join(numbered, found.columns, "left", nulls_equal=True, maintain_order="left")["code"]
        return types, width, codes.extend_constant(0, not has_null_row).to_numpy(), names

    def leaf(self, leaf: Leaf, rows_per_id: int) -> tuple[LeafFacts, Array, Array]:
        """A leaf's facts, whether each row's value is NULL, and the values: whole numbers, or hashes."""
        type, text, options = self._type(leaf.expression), text_of(leaf.expression), self._table.options
        if type.kind == "text":
            texts = self._select([self._safe(text)]).to_series()
            return (
                LeafFacts(kind="text"),
                texts.is_null().to_numpy(),
                hash_texts(options.sql or "", texts.fill_null("")),
            )
        if type.kind == "double" and leaf.use == "compared":
            raise unsupported(
                leaf.expression, "is a floating-point number, so it compares inexactly. Cast it to DECIMAL."
            )
        bounds = TRUTH if type.kind in ("boolean", "null") else self._range(leaf, rows_per_id)
        unit = _unit_of_floats(bounds) if type.kind == "double" else type.unit
        low = math.floor(bounds.low * unit) if -LARGEST < bounds.low * unit < LARGEST else None
        high = math.ceil(bounds.high * unit) if -LARGEST < bounds.high * unit < LARGEST else None

        if type.kind == "date":
            whole = f"({text}) - DATE '1970-01-01'" if unit == 1 else f"EPOCH_US({text})"
        else:
            whole = (
                f"({text}) * {unit}::{'DOUBLE' if type.kind == 'double' else 'HUGEINT'}" if unit > 1 else text
            )
        cells = self._select([self._safe(f"CAST({whole} AS BIGINT)")]).to_series()
        if excess := int((cells.clip(low, high) != cells).sum()):
            if options.exact:
                raise unsupported(
                    leaf.expression,
                    "has values outside the range that was worked out for it. Cast it to BIGINT or DECIMAL.",
                )
            self._table.notices.append(
                f"{self._table.name}: clipped {counted(excess, 'value')} of {quoted(text)} to its bounds."
            )
        facts = LeafFacts(kind=type.kind, unit=unit, low=low, high=high)
        return facts, cells.is_null().to_numpy(), cells.clip(low, high).fill_null(0).to_numpy()

    def _stored(self, source: Syntax) -> str:
        """A subquery is run once, so that its rows keep one order."""
        if isinstance(source, exp.Table):
            return text_of(source)
        source = source.copy()
        for select in source.find_all(exp.Select) if self._is_partners else ():
            for part in [each.unalias() for each in select.selects]:
                part.replace(part if isinstance(part, exp.Column | exp.Star) else exp.Try(this=part.copy()))
            for test in conjuncts(select.args.get("where")):  # the engine's own cast would be outside TRY
                test.replace(exp.Try(this=exp.cast(test.copy(), "boolean")))
        self._engine.execute(
            f'CREATE OR REPLACE TEMP TABLE " rows" AS FROM {text_of(source)} LIMIT {self.most + 1}'
        )
        return f'" rows" AS {name_of(self._relation.alias)}'

    def _range(self, leaf: Leaf, rows_per_id: int) -> Range:
        table = self._table
        may_clip = leaf.use == "value" and not table.options.exact

        def of_column(column: exp.Column) -> Range:
            given = table.given_range(column.name)
            return (
                table.measured_range(column.name.lower())
                if given is None
                else given
                if may_clip
                else UNBOUNDED
            )

        return range_of(
            self._base(leaf.expression), of_column, Fraction(rows_per_id) if may_clip else math.inf
        )

    def _ids(self, parts: list[tuple[Syntax, pl.Series]]) -> Blocks:
        """A bare column was written as an id when it was read."""
        options = self._table.options
        texts = [
            cells
            if isinstance(self._base(key), exp.Column)
            else comparable_ids(cells, (), options.ignore_case)[0]
            for key, cells in parts
        ]
        return hash_texts(options.sql or "", join_parts(texts).extend_constant(None, self.most - self.count))

    def _base(self, expression: Syntax) -> Syntax:
        return in_base_columns(expression, [self._relation.source])

    def _type(self, expression: Syntax) -> ValueType:
        return value_type(
            expression, self._engine.sql(f"SELECT {text_of(expression)} FROM {self._from}").types[0]
        )

    def _as_text(self, expression: Syntax) -> str:
        text, type = f"CAST({text_of(expression)} AS VARCHAR)", self._type(expression)
        has_fraction = type.kind == "double" or (type.kind == "number" and type.unit > 1)
        return rf"REGEXP_REPLACE({text}, '\.0*$|(\.[0-9]*[1-9])0+$', '\1')" if has_fraction else text

    def _safe(self, sql: str) -> str:
        """An error that a partner provokes would tell it that some row has a certain value."""
        return f"TRY({sql})" if self._is_partners else sql

    def _select(self, columns: list[str]) -> pl.DataFrame:
        listed = ", ".join(f"{column} AS c{place}" for place, column in enumerate(columns))
        rows: pl.DataFrame = self._engine.sql(f"SELECT {listed} FROM {self._from} LIMIT {self.most + 1}").pl()
        if len(rows) > self.most:
            raise InputError(
                f"{quoted(text_of(self._relation.source))} gives more rows than it reads. Aggregate it first."
            )
        if self._relation.role == "inner":
            return pl.concat([rows, rows.clear(1)])
        return rows.vstack(self._engine.sql(f"SELECT {listed} FROM {self._from_null}").pl())


def _name_of_group(values: Sequence[str | None]) -> str:
    return json.dumps(values, ensure_ascii=False, separators=(",", ":"))


def _unit_of_floats(bounds: Range) -> int:
    size = max(1, -bounds.low, bounds.high)
    return int(
        10
        ** (
            min(_MOST_PLACES, max(0, 18 - len(str(int(size))))) if bounds.is_bounded else _PLACES_IF_UNBOUNDED
        )
    )
