"""What a query's messages and default results show, and which queries are refused."""

import math
import random
import statistics

import opendp.prelude as dp
import polars as pl
import pytest

from mpcnode.errors import InputError, RefusedError
from mpcnode.jobs.query import JOB
from mpcnode.jobs.query.engine import sandbox
from mpcnode.jobs.query.layout import lay_out
from mpcnode.jobs.query.privacy import calibrate
from mpcnode.jobs.spec import Source
from tests.jobs.query.reference import random_table
from tests.support.jobs import run_all

JOIN = "FROM a JOIN b ON a.id = b.id"
LISTS = {"may_join": "id", "may_group": "tag,day", "may_aggregate": "n"}


def customers(rows=900, groups=3):
    chance = random.Random(1)
    a = pl.DataFrame({"id": range(rows), "group": [f"g{row % groups}" for row in range(rows)]})
    return a, pl.DataFrame({"id": range(rows), "amount": [chance.randrange(60) for _ in range(rows)]})


def ask(folder, a, b, sql, **options):
    side = run_all("query", {"a": a, "b": b}, folder, sql=sql, **options)["a"]
    return pl.read_csv(side.out / "result.csv"), pl.read_csv(side.out / "errors.csv"), side


def prepare(folder, sql, party="a", table=None, **options):
    (random_table(random.Random(0), 30, 20, 3) if table is None else table).write_csv(folder / "t.csv")
    source = Source(folder / "t.csv", "t.csv", folder, {}, party, ("a", "b"))
    return JOB.prepare(source, JOB.options.parse({"sql": sql} | options))


def test_figures_scatter_as_errors_csv_says(tmp_path):
    a, b = customers(30_000, 250)
    b = b.with_columns(pl.col("amount") * 1000)
    sql = f"SELECT a.group, COUNT(*) n, SUM(amount) total, AVG(amount) mean {JOIN} GROUP BY 1 ORDER BY 1"
    result, errors, _ = ask(tmp_path, a, b, sql)
    truth = (
        a.join(b, on="id")
        .group_by("group")
        .agg(n=pl.len(), total=pl.sum("amount"), mean=pl.mean("amount"))
        .sort("group")
    )
    assert result["group"].equals(truth["group"]) and errors["group"].equals(truth["group"])
    for name in ("n", "total", "mean"):
        deviations = (result[name] - truth[name]) / errors[name]
        assert abs(deviations.mean()) < 0.3 and 0.78 < deviations.std() < 1.22


@pytest.mark.parametrize("exact", [False, True])
def test_one_row_is_read_by_differencing_two_figures_only_under_exact(tmp_path, exact):
    """In each of 200 groups, a asks for the total with and without one customer of its choice."""
    a, b = customers(12_000, 200)
    b = b.with_columns(amount=60 * (pl.col("amount") % 2))
    a = a.with_columns(is_target=pl.col("id") < 200)
    sql = (
        f"SELECT a.group, SUM(amount) - SUM(CASE WHEN NOT is_target THEN amount END) AS gap {JOIN} GROUP BY 1"
    )
    gaps = ask(tmp_path, a, b, sql, exact=exact)[0].join(a.head(200).join(b, on="id"), on="group")
    hits = ((gaps["gap"] > 30) == (gaps["amount"] > 0)).mean()
    assert len(gaps) == 200 and (hits == 1 if exact else hits < 0.72)


def test_a_small_group_is_left_out_and_its_name_stays_with_its_owner(tmp_path):
    a, b = customers()
    a = a.with_columns(group=pl.when(pl.col("id") < 3).then(pl.lit("a rare illness")).otherwise("group"))
    for options in ({}, {"min_group": 1}, {"exact": True}):
        result, _, side = ask(tmp_path, a, b, f"SELECT a.group, COUNT(*) {JOIN} GROUP BY 1", **options)
        assert result["group"].to_list() == ["g0", "g1", "g2"]
        assert b"rare illness" not in b"".join(frame for frames in side.frames.values() for frame in frames)


def test_many_rows_of_one_id_neither_make_a_group_nor_count_in_full(tmp_path):
    a, b = customers()
    a = a.with_columns(group=pl.when(pl.col("id") == 0).then(pl.lit("alone")).otherwise("group"))
    b = pl.concat([b, pl.DataFrame({"id": [0] * 500 + [1] * 500, "amount": [10**6] * 1000})])
    own = {"b": {"max_rows_per_id": 2, "bounds": "amount=0,60"}}
    sides = run_all(
        "query",
        {"a": a, "b": b},
        tmp_path,
        sql=f"SELECT a.group, SUM(amount) AS s {JOIN} GROUP BY 1",
        own=own,
    )
    result = pl.read_csv(sides["a"].out / "result.csv")
    assert result["group"].to_list() == ["g0", "g1", "g2"] and result["s"].max() < 12_000
    assert not sides["a"].report["notices"]
    assert [notice.split()[1] for notice in sides["b"].report["notices"]] == ["clipped", "left"]


@pytest.mark.parametrize(("join", "moves"), [("JOIN", 1), ("LEFT JOIN", math.sqrt(2))])
def test_the_noise_meets_epsilon_by_an_outside_accountant(tmp_path, join, moves):
    a, b = customers(90)
    sql = f"SELECT a.group, COUNT(*), SUM(amount * 1000) FROM a {join} b USING (id) GROUP BY 1"
    view = ask(tmp_path, a, pl.concat([b, b.head(9)]), sql)[2].view
    (privacy,) = calibrate(lay_out(view.options, view.roster, view.owners)[1])
    most = [2 * moves, 4 * moves, 4 * 64_000 * moves]  # an id has up to 4 rows, each with up to 64,000
    dp.enable_features("contrib")
    space = dp.atom_domain(T=float, nan=False), dp.absolute_distance(T=float)
    scale = 1 / math.hypot(*(size / blur.deviation for size, blur in zip(most, privacy.blurs, strict=True)))
    curve = dp.c.make_zCDP_to_approxDP(dp.m.make_gaussian(*space, scale)).map(1.0)
    assert 2.8 < curve.epsilon(0.5e-6) <= 3
    chance = 1 - statistics.NormalDist(1, privacy.blurs[0].sigma).cdf(privacy.least_ids - 1)
    assert 4 * chance <= 0.5e-6


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT a.tag, b.flag, COUNT(DISTINCT a.id), SUM(b.n) {JOIN} WHERE a.day < b.day AND b.n > 3 GROUP "
        "BY 1, 2",
        "SELECT b.tag, MIN(a.n - b.n) FROM a LEFT JOIN b ON a.id = b.id AND a.n < b.n GROUP BY 1",
        "SELECT tag, COUNT(*) FROM (FROM a WHERE flag UNION ALL FROM b) GROUP BY 1",
    ],
)
def test_traffic_depends_on_the_public_facts_alone(tmp_path, sql):
    runs = []
    for seed, prefix in ((1, ""), (2, "no match ")):
        chance = random.Random(seed)
        a, b = random_table(chance, 50, 60), random_table(chance, 70, 20, 4)
        tables = {"a": a, "b": b.with_columns(id=prefix + pl.col("id"))}
        runs.append(run_all("query", tables, tmp_path, sql=sql, exact=True, min_group=2))
    assert runs[0]["a"].view.owners == runs[1]["a"].view.owners
    assert [side.traffic for side in runs[0].values()] == [side.traffic for side in runs[1].values()]
    sent = sum(side.report["bytes_sent"] for side in runs[0].values())
    assert sent / runs[0]["a"].bytes_against_plan == pytest.approx(sent, abs=1.5e6)


def test_a_filter_changes_no_public_fact(tmp_path):
    shapes = [
        prepare(
            tmp_path,
            f"SELECT x.tag, SUM(x.n * 2) FROM (FROM a WHERE n < {most}) x JOIN b USING (id) GROUP BY 1",
        ).shape
        for most in (20, 1000)
    ]
    assert shapes[0].public["relations"] == shapes[1].public["relations"] and shapes[0].rows == shapes[1].rows


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        (f"SELECT a.n, b.n {JOIN}", "single rows"),
        (f"SELECT a.n, COUNT(*) {JOIN}", "'\"a\".n' would open single rows"),
        (f"SELECT b.id, SUM(a.n) {JOIN} GROUP BY 1", "key of the join"),
        (f"SELECT MAX(a.n) {JOIN}", "needs --exact"),
        (f"SELECT MEDIAN(a.n) {JOIN}", "not supported"),
        (f"SELECT COUNT(DISTINCT a.tag) {JOIN}", "must count the key"),
        (f"SELECT SUM(a.n / b.n) {JOIN}", "not supported across parties"),
        (f"SELECT SUM(EXP(a.n)) {JOIN}", "has no bounds"),
        (f"SELECT COUNT(*) {JOIN} WHERE a.n / 3 > b.n", "floating-point"),
        (f"SELECT COUNT(*) {JOIN} WHERE a.nothing", "nothing"),
        (f"SELECT NO_SUCH(COUNT(*)) {JOIN}", "no_such"),
        (f"SELECT COUNT(*) {JOIN} GROUP BY a.n + b.n", "one table's columns"),
        (f"SELECT COUNT(*) {JOIN} OR a.tag = b.tag", "equal keys"),
        (f"SELECT COUNT(*) FROM (SELECT a.tag, COUNT(*) {JOIN} GROUP BY 1)", "aggregated again"),
        ("SELECT COUNT(*) FROM a FULL JOIN b USING (id)", "not supported"),
        ("SELECT COUNT(*) FROM bank JOIN b USING (id)", "'bank'.* party's name"),
        ("SELECT COUNT(*) FROM read_csv('t.csv')", "no party's table"),
        ("SELECT COUNT(*) FROM a; SELECT 1", "exactly one SELECT"),
        ("COPY a TO 'out.csv'", "exactly one SELECT"),
        ("SELECT COUNT(* FROM a", "cannot be read"),
        ("SELECT COUNT(*) FROM a WHERE " + "(" * 900 + "flag" + ")" * 900, "nesting"),
        (
            "WITH t0 AS (FROM a), "
            + ", ".join(f"t{n + 1} AS (FROM t{n} UNION ALL FROM t{n})" for n in range(40))
            + " SELECT COUNT(*) FROM t40",
            "parts",
        ),
        *(
            (f"SELECT COUNT(*) FROM ({inner}) x JOIN b USING (id)", "needs --exact")
            for inner in (
                "SELECT id FROM a ORDER BY n LIMIT 5",
                "SELECT id, RANK() OVER (ORDER BY n) FROM a",
                "SELECT id FROM a WHERE n > (SELECT MIN(n) FROM a)",
                "SELECT id, UNNEST([1, 2]) FROM a",
                "SELECT MAX(id) AS id FROM a GROUP BY tag",
                "SELECT p.id FROM a p JOIN a q ON p.tag = q.tag",
                "SELECT DISTINCT ON (tag) id FROM a",
            )
        ),
        ("SELECT SUM(c) FROM (SELECT COUNT(*) c FROM a GROUP BY tag)", "needs --exact"),
        ("SELECT COUNT(*) FROM (a JOIN a AS c ON c.n = 7) AS t", "whole SELECT"),
        ("SELECT COUNT(*) FROM ((SELECT n FROM a) ORDER BY ERROR(tag)) AS t", "whole SELECT"),
        ("WITH t AS (FROM a) SELECT COUNT(*) FROM (t JOIN t AS c ON c.n = 7) AS u", "whole SELECT"),
        ("SELECT g, COUNT(*) FROM (SELECT n AS g, tag AS g FROM a) t GROUP BY g", "names two columns"),
        *(
            (
                f"SELECT COUNT(*) {JOIN} WHERE EXISTS (SELECT 1 FROM b c WHERE c.id = a.id {rest})",
                "inside EXISTS",
            )
            for rest in ("AND c.day > a.day", "AND c.day < b.day", "LIMIT 0", "LIMIT 1 OFFSET 1")
        ),
    ],
)
def test_queries_that_are_refused_before_the_peer_is_contacted(tmp_path, sql, message):
    with pytest.raises(InputError, match=message):
        prepare(tmp_path, sql)


def test_a_self_join_on_the_key_is_one_id_at_a_time(tmp_path):
    inner = "SELECT p.id, p.n - q.n gap FROM a p JOIN (SELECT id, MIN(n) n FROM a GROUP BY 1) q USING (id)"
    assert prepare(tmp_path, f"SELECT SUM(gap) FROM ({inner}) x JOIN b USING (id)").table


@pytest.mark.parametrize(
    ("sql", "error", "message"),
    [
        (f"SELECT COUNT(*) {JOIN}", InputError, "--max-per-key"),
        (
            "SELECT COUNT(*) FROM (SELECT DISTINCT id, 1 AS one FROM a) a JOIN b USING (id) WHERE one = "
            "b.tag",
            InputError,
            "mixes",
        ),
        ("SELECT SUM(n) FROM a JOIN b USING (id)", (InputError, RefusedError), "TABLE.COLUMN"),
    ],
)
def test_queries_that_both_tables_together_rule_out(tmp_path, sql, error, message):
    table = random_table(random.Random(0), 30, 20, 3)
    with pytest.raises(error, match=message):
        ask(tmp_path, table, table, sql)


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT SUM(a.m) {JOIN}",
        f"SELECT COUNT(*) {JOIN} WHERE a.flag",
        f"SELECT a.n, COUNT(*) {JOIN} GROUP BY 1",
        f"SELECT a.tag = 'red', COUNT(*) {JOIN} GROUP BY 1",
        f"SELECT SUM(a.day - b.day) {JOIN}",
        f"SELECT COUNT(*) {JOIN} WHERE a.id = 'k3'",
        f"SELECT COUNT(*) {JOIN} WHERE a.tag LIKE 'r%'",
        f"SELECT COUNT(*) {JOIN} WHERE LENGTH(REPEAT(a.tag, 1000000000)) > 0",
        f"SELECT SUM(CASE WHEN a.n = 7 THEN ERROR('found') END) {JOIN}",
        "SELECT COUNT(*) FROM a JOIN b ON a.tag = b.tag",
        f"SELECT {', '.join(f'SUM(a.n * b.n + {n})' for n in range(60))} {JOIN}",
        "SELECT COUNT(*) FROM (SELECT id FROM a WHERE n = 7) a JOIN b USING (id)",
        "SELECT COUNT(*) FROM b WHERE id IN (SELECT id FROM a WHERE flag)",
        "SELECT COUNT(*) FROM b WHERE id IN (SELECT id FROM a WHERE id = 'k3')",
    ],
)
def test_a_partners_query_keeps_to_the_listed_columns_and_operators(tmp_path, sql):
    with pytest.raises(InputError):
        prepare(tmp_path, sql, **LISTS)


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT a.tag, COUNT(DISTINCT a.id), AVG(a.n) {JOIN} WHERE a.n * 9223372036854775807 > a.n GROUP BY "
        "1",
        f"SELECT COUNT(*) {JOIN} WHERE a.tag = 1",
        "SELECT COUNT(*) FROM b WHERE id IN (SELECT id FROM a WHERE n * 9223372036854775807 > n)",
        "SELECT COUNT(*) FROM b WHERE id IN (SELECT id FROM a WHERE CASE WHEN n > 0 THEN 'x' ELSE 't' END)",
        "SELECT COUNT(*) FROM b WHERE id IN (SELECT id FROM a WHERE n > 0 AND tag)",
        f"SELECT COUNT(*) {JOIN} WHERE CASE WHEN a.n > 0 THEN 'x' ELSE 'true' END",
    ],
)
def test_an_error_that_a_partner_provokes_gives_null(tmp_path, sql):
    with pytest.raises(InputError, match="failed"):
        prepare(tmp_path, sql)
    assert prepare(tmp_path, sql, **LISTS).table


def test_the_engine_reaches_no_file(tmp_path):
    (tmp_path / "secret.csv").write_text("x\n1\n")
    for sql in (
        f"FROM '{tmp_path}/secret.csv'",
        f"COPY (SELECT 1) TO '{tmp_path}/out.csv'",
        "SET enable_external_access = true",
    ):
        with pytest.raises(InputError, match="failed"), sandbox() as engine:
            engine.execute(sql)


def test_keys_are_compared_as_ids_and_names_stay_text(tmp_path):
    (tmp_path / "a.csv").write_text("Mail;Kind\nAnn@X.org;=1+1\n bob@x.org ;=1+1\nNULL;=1+1\n")
    (tmp_path / "b.csv").write_text("mail,paid\nann@x.org,1.5\nbob@x.org,2\nNULL,4\n")
    sql = "SELECT kind, SUM(paid) AS paid FROM a JOIN b USING (mail) GROUP BY 1"
    result = ask(
        tmp_path, tmp_path / "a.csv", tmp_path / "b.csv", sql, exact=True, min_group=1, id_as="email"
    )[0]
    assert result.rows() == [("'=1+1", 3.5)]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT SUM(n) FROM (SELECT n FROM a WHERE a.id = 'x') AS a",
        "SELECT COUNT(*) FROM a AS t(id) WHERE t.id = 'x'",
        "SELECT COUNT(*) FROM (SELECT CASE WHEN id = 'x' THEN 1 END AS g FROM a) t WHERE g IS NULL",
        "SELECT SUM(n) FROM (SELECT n, id AS tag_ FROM a WHERE tag_ = 'k3') t",
        "SELECT g, COUNT(*) FROM (SELECT id AS tag_, tag_ AS g FROM a) t GROUP BY g",
        "SELECT COUNT(*) FROM (SELECT CASE WHEN id = 'k3' THEN 1 END AS g FROM a WHERE g IS NULL) t",
        "SELECT COUNT(*) FROM (SELECT id = 'k3' AS f FROM a) t",
    ],
)
def test_a_partner_cannot_test_a_key_under_another_name(tmp_path, sql):
    with pytest.raises(InputError, match="not a column that the offer lets"):
        prepare(tmp_path, sql, **LISTS)


def test_a_long_value_stops_a_partners_query_whatever_its_filter(tmp_path):
    table = pl.DataFrame({"id": [1, 2], "tag": ["short", "long" * 40], "day": [1, 1], "n": [5, 77]})
    for least in (70, 100):
        with pytest.raises(InputError, match="128 bytes"):
            sql = f"SELECT tag, COUNT(*) FROM (SELECT tag FROM a WHERE n > {least}) t GROUP BY 1"
            prepare(tmp_path, sql, table=table, **LISTS)


def test_a_partner_must_join_where_ids_repeat(tmp_path):
    table = pl.DataFrame({"id": [1, 2, 2], "tag": ["x"] * 3, "day": [1] * 3, "n": [5] * 3})
    assert prepare(tmp_path, "SELECT SUM(n) FROM a", table=table.head(2), **LISTS).table
    with pytest.raises(InputError, match="must join"):
        prepare(tmp_path, "SELECT SUM(n) FROM a", table=table, **LISTS)


def test_chance_picks_the_rows_of_an_id_that_count(tmp_path):
    """Were it the sort, whose ties fall by all ids, one id could change which rows of the others count."""
    table = pl.DataFrame({"id": [1, 1] * 64, "n": range(128)})
    sql = f"SELECT SUM(a.n) {JOIN}"
    runs = [prepare(tmp_path, sql, table=table, max_rows_per_id=1).table for _ in range(2)]
    first, second = (next(iter(run.columns.values())).parts()["value 1"][0] for run in runs)
    assert first.tolist() != second.tolist() and sorted(first.tolist()) == sorted(second.tolist())


def test_one_row_that_is_stacked_many_times_makes_no_group(tmp_path):
    a, b = customers(30)
    rows = " UNION ALL ".join(['SELECT "group" FROM a'] * 16 + ["SELECT 'b' FROM b"])
    view = ask(tmp_path, a, b, f'SELECT "group", COUNT(*) FROM ({rows}) GROUP BY 1', epsilon=10)[2].view
    (privacy,) = calibrate(lay_out(view.options, view.roster, view.owners)[1])
    assert 1 - statistics.NormalDist(16, privacy.blurs[0].deviation).cdf(privacy.least_ids - 1) <= 0.5e-6
