"""Random tables and queries, and what DuckDB makes of them in the clear."""

import csv
import datetime
import random
from decimal import Decimal

import duckdb
import polars as pl
import pytest

from tests.support.jobs import run_all


def random_table(chance, rows, ids, repeats=1, missing=0.15):
    def cells(make):
        return [None if chance.random() < missing else make() for _ in range(rows)]

    keys = chance.sample([f"k{key}" for key in range(ids)] * repeats, rows)
    return pl.DataFrame(
        {
            "id": pl.Series(
                [None if chance.random() < missing / 3 else key for key in keys], dtype=pl.String
            ),
            "n": pl.Series(cells(lambda: chance.randint(-9, 30)), dtype=pl.Int64),
            "m": pl.Series(cells(lambda: Decimal(chance.randint(-900, 9000)) / 100), dtype=pl.Decimal(18, 2)),
            "day": pl.Series(
                cells(lambda: datetime.date(2026, 1, 1) + datetime.timedelta(chance.randint(0, 40))),
                dtype=pl.Date,
            ),
            "tag": pl.Series(cells(lambda: chance.choice(["red", "green", "blue é"])), dtype=pl.String),
            "flag": pl.Series(cells(lambda: chance.random() < 0.5), dtype=pl.Boolean),
        }
    )


class RandomQuery:
    def __init__(self, chance, tables="ab"):
        self.chance, self.tables = chance, tables

    def column(self, *names):
        return f"{self.chance.choice(self.tables)}.{self.chance.choice(names)}"

    def number(self, depth=2):
        if not depth or self.chance.random() < 0.3:
            return self.chance.choice([self.column("n", "m")] * 4 + ["3", "-2", "0.5"])
        a, b = self.number(depth - 1), self.number(depth - 1)
        return self.chance.choice(
            [
                f"({a} + {b})",
                f"({a} - {b})",
                f"({a} * {b})",
                f"COALESCE({a}, {b})",
                f"LEAST({a}, {b})",
                f"GREATEST({a}, {b}, 1)",
                f"ABS({a} - {b})",
                f"({self.column('day')} - {self.column('day')})",
                f"CASE WHEN {self.condition(depth - 1)} THEN {a} ELSE {b} END",
                f"CASE WHEN {self.condition(depth - 1)} THEN {a} END",
            ]
        )

    def condition(self, depth=2):
        operator = self.chance.choice(["=", "<>", "<", "<=", ">", ">="])
        if depth and self.chance.random() < 0.5:
            a, b = self.condition(depth - 1), self.condition(depth - 1)
            return self.chance.choice(
                [f"({a} AND {b})", f"({a} OR {b})", f"({a} OR NOT {b})", f"(({a}) IS NULL OR {b})"]
            )
        return self.chance.choice(
            [
                f"({self.number(depth)} {operator} {self.number(depth)})",
                f"({self.column('day')} {operator} {self.column('day')} + 5)",
                f"({self.column('day')} BETWEEN {self.column('day')} AND DATE '2026-02-01')",
                f"({self.column('tag')} {self.chance.choice(['=', '<>'])} COALESCE({self.column('tag')}, "
                "'red'))",
                f"({self.column('flag')} = {self.column('flag')})",
                self.column("flag"),
            ]
        )

    def aggregate(self):
        call = self.chance.choice(["SUM", "SUM", "AVG", "COUNT", "VAR_SAMP", "STDDEV", "MIN", "MAX"])
        ready = ["COUNT(*)", f"COUNT(DISTINCT {self.column('id')})", f"MAX({self.column('day')})"]
        return self.chance.choice([f"{call}({self.number()})"] * 5 + ready)

    def select(self):
        groups = list({self.column("tag", "flag", "tag", "n") for _ in range(self.chance.randint(0, 2))})
        sql = (
            f"SELECT {', '.join(sorted(groups) + [self.aggregate() for _ in range(3)])} FROM {self.tables[0]}"
        )
        for table in self.tables[1:]:
            extra = f" AND {RandomQuery(self.chance, self.tables[0] + table).condition(1)}" * (
                self.chance.random() < 0.4
            )
            join = self.chance.choice(["JOIN", "LEFT JOIN"])
            sql += f" {join} {table} ON {self.tables[0]}.id = {table}.id{extra}"
        sql += f" WHERE {self.condition()}" * (self.chance.random() < 0.7)
        return sql + " GROUP BY ALL" * bool(groups)


def random_case(seed, owners="ab"):
    """One table's keys may repeat freely, and another's twice."""
    chance = random.Random(seed)
    repeats = chance.choice([(1, 1), (1, 5), (5, 1), (5, 2)]) + (1,) * len(owners)
    tables = {
        name: random_table(chance, 40 + 5 * place, 55 // most + 2, most)
        for place, (name, most) in enumerate(zip(owners, repeats, strict=False))
    }
    return tables, RandomQuery(chance, owners).select(), {"max_per_key": 2 if 2 in repeats else 1}


def check(tables, sql, folder, **options):
    """The result under --exact is DuckDB's, in the same order if the query has one."""
    sides = run_all("query", tables, folder, sql=sql, exact=True, min_group=1, **options)
    with duckdb.connect() as plain:
        for name, table in tables.items():
            plain.register(name, table.to_arrow())
        expected = plain.sql(sql).pl()
    kinds = {name: pl.Float64 if kind.is_numeric() else kind for name, kind in expected.schema.items()}
    for name, side in sides.items():
        if options.get("result_to", name) != name:
            assert not list(side.out.iterdir())
            continue
        found = pl.read_csv(
            side.out / "result.csv", schema=kinds, has_header=False, skip_rows=1, raise_if_empty=False
        )
        rows = [frame.rows() for frame in (found, expected.cast(kinds))]
        if "ORDER BY" not in sql:
            rows = [
                sorted(
                    each,
                    key=lambda row: [f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in row],
                )
                for each in rows
            ]
        assert len(rows[0]) == len(rows[1]), sql
        for got, wanted in zip(*rows, strict=True):
            assert got == tuple(
                pytest.approx(cell, rel=1e-9, abs=1e-7) if isinstance(cell, float) else cell
                for cell in wanted
            ), sql
        header = next(csv.reader((side.out / "result.csv").read_text().splitlines()))
        assert all(
            got == wanted or "(" in wanted for got, wanted in zip(header, expected.columns, strict=True)
        )
    return sides
