"""Under --exact --min-group 1, a query gives what DuckDB gives on the plain tables."""

import datetime
import random
from decimal import Decimal

import polars as pl
import pytest

from mpcnode.jobs.query import totals
from tests.jobs.query.reference import check, random_case, random_table


@pytest.mark.parametrize("seed", range(16))
def test_random_queries(tmp_path, seed):
    tables, sql, options = random_case(seed)
    check(tables, sql, tmp_path, **options)


@pytest.mark.parametrize(
    ("seed", "owners", "to"),
    [(1, "abc", None), (2, "ac", "c"), (3, "cd", "d"), (4, "cbd", "a"), (5, "abcd", None)],
)
def test_random_queries_with_contributors(tmp_path, seed, owners, to):
    tables, sql, options = random_case(seed, owners)
    check(tables, sql, tmp_path, **options, **({"result_to": to} if to else {}))


def pair(repeats=(1, 4), rows=(40, 60)):
    chance = random.Random(7)
    return {
        name: random_table(chance, count, 70 // most, most)
        for name, count, most in zip("ab", rows, repeats, strict=True)
    }


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM a WHERE EXISTS (SELECT DISTINCT n FROM b WHERE b.id = a.id ORDER BY n LIMIT 1)",
        "SELECT a.tag, b.tag, COUNT(*) AS sales, COUNT(DISTINCT b.id) buyers, SUM(LEAST(b.m, 50)) AS revenue "
        "FROM a "
        "JOIN b ON a.id = b.id WHERE b.day BETWEEN a.day AND a.day + 30 GROUP BY 1, 2 ORDER BY revenue DESC, "
        "1, 2 LIMIT 4",
        "SELECT a.tag, COUNT(*), COUNT(b.id), SUM(b.n) FROM a LEFT JOIN b USING (id) GROUP BY a.tag",
        "SELECT a.tag, b.flag, COUNT(DISTINCT a.id), MIN(b.m) FROM a LEFT JOIN b ON a.id = b.id AND b.day > "
        "a.day GROUP BY ALL",
        "SELECT COUNT(*) FROM b RIGHT JOIN a ON a.id = b.id AND b.flag WHERE b.id IS NULL",
        "SELECT COUNT(*), SUM(a.n) FROM a, b WHERE a.id = b.id AND a.n > 1000",
        "SELECT a.tag, COUNT(*) FROM a JOIN b ON a.id = b.id AND a.tag = b.tag GROUP BY 1",
        "SELECT a.tag, COUNT(*) FROM a JOIN b ON UPPER(a.id) = UPPER(b.id) WHERE b.n > 1000 GROUP BY 1",
        "SELECT tag, SUM(n) FROM b WHERE id IN (SELECT id FROM a WHERE flag) GROUP BY tag HAVING COUNT(*) > "
        "3",
        "SELECT COUNT(*) FROM a WHERE id NOT IN (SELECT id FROM b)",
        "SELECT COUNT(*) FROM a WHERE id NOT IN (SELECT id FROM b WHERE id IS NOT NULL)",
        "SELECT COUNT(*) FROM a WHERE id NOT IN (SELECT id FROM b WHERE n > 1000)",
        "SELECT COUNT(*) FILTER (WHERE NOT EXISTS (FROM b WHERE b.id = a.id AND b.flag)) AS lost, "
        "COUNT_IF(flag) FROM a",
        "WITH spent AS (SELECT id, SUM(m) AS total, COUNT(*) AS times FROM b GROUP BY id) "
        "SELECT a.tag, AVG(total), MAX(times) FROM a JOIN spent ON a.id = spent.id GROUP BY 1",
        "WITH j AS (SELECT a.tag AS t, b.n - a.n AS gap FROM a JOIN b USING (id) WHERE a.flag) "
        "SELECT t, SUM(gap) FROM j WHERE gap > -5 GROUP BY t",
        "SELECT t, 2 * c AS twice FROM (SELECT a.tag t, COUNT(*) c FROM a JOIN b USING (id) GROUP BY 1) "
        "WHERE c > 2 ORDER BY t",
        "SELECT tag, COUNT(*), SUM(v), MIN(v), STDDEV(v) FROM (SELECT tag, n AS v FROM a UNION ALL SELECT "
        "tag, m FROM b) GROUP BY 1",
        "SELECT COUNT(n), MAX(day) FROM (SELECT * FROM a UNION ALL SELECT * FROM b) WHERE flag",
        "SELECT YEAR(day) AS y, m > 20 AS large, SUM(1), AVG(n / 3) FROM a GROUP BY y, large",
        "SELECT 'all' AS what, COUNT(*) AS c FROM a UNION ALL SELECT 'joined', COUNT(*) FROM a JOIN b USING "
        "(id) ORDER BY c",
        "SELECT a.tag, 100.0 * SUM(b.m) / SUM(SUM(b.m)) OVER () AS share FROM a JOIN b USING (id) GROUP BY 1",
        "SELECT COUNT(*) FROM a JOIN (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY m, n, day) AS r "
        "FROM b) b "
        "USING (id) WHERE r = 1 AND b.m > (SELECT AVG(m) FROM b)",
        "SELECT SUM((a.n * 4000000000000::HUGEINT) * (b.n * 3000000000000)) FROM a JOIN b USING (id)",
        "SELECT COUNT(DISTINCT CASE WHEN b.n > a.n THEN b.id END) FROM a JOIN b USING (id) "
        "WHERE GREATEST(a.day, b.day) > '2026-01-20' AND b.day < a.day + INTERVAL 500 HOUR",
        "SELECT DISTINCT a.flag, b.m FROM a JOIN b USING (id)",
    ],
)
def test_the_forms_of_query(tmp_path, sql):
    check(pair(), sql, tmp_path)


@pytest.mark.parametrize("rows", [(0, 0), (0, 9), (9, 0), (1, 1)])
def test_tiny_tables(tmp_path, rows):
    check(
        pair(rows=rows), "SELECT COUNT(*), SUM(a.n + b.n), MIN(b.m) FROM a LEFT JOIN b USING (id)", tmp_path
    )


@pytest.mark.parametrize("is_dense", [False, True])
def test_both_ways_of_grouping(tmp_path, monkeypatch, is_dense):
    monkeypatch.setattr(totals.JoinedTotals, "is_dense", is_dense)
    for join in ("JOIN", "LEFT JOIN"):
        check(
            pair(),
            f"SELECT a.tag, b.n, COUNT(*), SUM(a.m * b.m) FROM a {join} b USING (id) GROUP BY 1, 2",
            tmp_path,
        )


@pytest.mark.parametrize("hub", "bc")
def test_one_table_joined_on_two_keys(tmp_path, hub):
    shops = pl.DataFrame({"n": range(25), "town": ["Oslo", "Lima", "Pune", None, "Kobe"] * 5})
    tables = {"a": pair()["a"], hub: pair()["b"], "d": shops}
    joins = f"FROM a JOIN {hub} x USING (id) LEFT JOIN d ON d.n = x.n"
    sql = f"SELECT d.town, a.flag, SUM(x.m) {joins} GROUP BY ALL"
    check(tables, sql, tmp_path)


def tpch(orders=60):
    """Tables with the columns of TPC-H's that the queries below use."""
    chance, start = random.Random(4), datetime.date(1993, 5, 1)

    def days(rows, first=0, last=900):
        return [start + datetime.timedelta(chance.randint(first, last)) for _ in range(rows)]

    def picks(rows, *words):
        return chance.choices(words, k=rows)

    items = 8 * orders
    shipped = days(items)
    return {
        "orders": pl.DataFrame(
            {
                "o_orderkey": range(orders),
                "o_orderdate": days(orders, 0, 200),
                "o_orderpriority": picks(orders, "1-URGENT", "2-HIGH", "5-LOW"),
            }
        ),
        "part": pl.DataFrame({"p_partkey": range(40), "p_type": picks(40, "PROMO TIN", "SMALL BRASS")}),
        "lineitem": pl.DataFrame(
            {
                "l_orderkey": picks(items, *range(orders)),
                "l_partkey": picks(items, *range(40)),
                "l_shipmode": picks(items, "MAIL", "SHIP", "AIR"),
                "l_shipdate": shipped,
                "l_commitdate": [day + datetime.timedelta(chance.randint(-5, 30)) for day in shipped],
                "l_receiptdate": [day + datetime.timedelta(chance.randint(1, 30)) for day in shipped],
                "l_extendedprice": [Decimal(chance.randint(10**4, 10**7)) / 100 for _ in range(items)],
                "l_discount": [Decimal(chance.randint(0, 10)) / 100 for _ in range(items)],
            }
        ),
    }


@pytest.mark.parametrize(
    ("other", "sql"),
    [
        (
            "orders",
            "SELECT o_orderpriority, COUNT(*) AS order_count FROM a WHERE o_orderdate >= DATE '1993-07-01' "
            "AND o_orderdate < DATE '1993-07-01' + INTERVAL '3' MONTH AND EXISTS (SELECT * FROM b WHERE "
            "l_orderkey = o_orderkey AND l_commitdate < l_receiptdate) GROUP BY o_orderpriority ORDER BY "
            "o_orderpriority",
        ),
        (
            "orders",
            "SELECT l_shipmode, SUM(CASE WHEN o_orderpriority = '1-URGENT' OR o_orderpriority = '2-HIGH' "
            "THEN 1 ELSE 0 END) "
            "AS high_line_count, SUM(CASE WHEN o_orderpriority <> '1-URGENT' AND o_orderpriority <> '2-HIGH' "
            "THEN 1 "
            "ELSE 0 END) AS low_line_count FROM a, b WHERE o_orderkey = l_orderkey AND l_shipmode IN "
            "('MAIL', 'SHIP') "
            "AND l_commitdate < l_receiptdate AND l_shipdate < l_commitdate AND l_receiptdate >= DATE "
            "'1994-01-01' "
            "AND l_receiptdate < DATE '1994-01-01' + INTERVAL '1' YEAR GROUP BY l_shipmode ORDER BY "
            "l_shipmode",
        ),
        (
            "part",
            "SELECT 100.00 * SUM(CASE WHEN p_type LIKE 'PROMO%' THEN l_extendedprice * (1 - l_discount) ELSE "
            "0 END) / "
            "SUM(l_extendedprice * (1 - l_discount)) AS promo_revenue FROM b, a WHERE l_partkey = p_partkey "
            "AND l_shipdate >= DATE '1995-09-01' AND l_shipdate < DATE '1995-09-01' + INTERVAL '1' MONTH",
        ),
    ],
    ids=["Q4", "Q12", "Q14"],
)
def test_tpch(tmp_path, other, sql):
    tables = tpch()
    sides = check({"a": tables[other], "b": tables["lineitem"]}, sql, tmp_path)
    assert sides["a"].report["groups"]
