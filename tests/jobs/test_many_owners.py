"""psi, psi-bucketize and avf-clean with contributors, against the same work done in the clear."""

import json
from collections import Counter
from functools import reduce

import numpy as np
import polars as pl
import pytest

from mpcnode.errors import InputError, ProtocolError, RefusedError
from mpcnode.sharefile.format import reveal
from tests.jobs.avf import reference as avf
from tests.jobs.bucketize.reference import bucket_column
from tests.support import jobs
from tests.support.jobs import run_all

# Who brings a table. a and b compute.
OWNERS = ["abc", "abcd", "abcdefgh", "acd", "bcde", "bc"]


def keyed_tables(owners, seed=0, common=25):
    """Each pair of tables shares ids that the others lack."""
    rng = np.random.default_rng(seed)
    tables = {}
    for number, name in enumerate(owners):
        rows = 60 + 9 * (number * 2 % 5)
        ids = rng.permutation([*range(common), *rng.choice(range(100, 230), rows - common, replace=False)])
        amounts = rng.integers(-5, 12, rows) / 2
        tables[name] = pl.DataFrame(
            {
                "id": [f"k{id}" for id in ids],
                "amount": pl.Series(amounts).set(pl.Series(rng.random(rows) < 0.1), None),
                "colour": rng.choice(["red", "green", "blue"], rows),
            }
        )
    return tables


def common_ids(tables):
    return reduce(set.intersection, (set(table["id"]) for table in tables.values())) - {None}


def matched_ids(side):
    path = side.out / "intersection.csv"
    return pl.read_csv(path)["id"].to_list() if path.exists() else None


@pytest.mark.parametrize("owners", OWNERS)
@pytest.mark.parametrize("knows_roles", [False, True])
def test_psi_gives_every_owner_the_ids_that_all_hold_in_one_order(tmp_path, owners, knows_roles):
    tables = keyed_tables(owners)
    sides = run_all("psi", tables, tmp_path, id="id", knows_roles=knows_roles)
    first = matched_ids(sides[owners[0]])
    assert sorted(first) == sorted(common_ids(tables))
    for name, side in sides.items():
        assert matched_ids(side) == (first if name in owners else None)
        assert side.report.get("matches") == (len(first) if name in owners else None)


@pytest.mark.parametrize(("owners", "to"), [("abc", "b"), ("abc", "c"), ("acd", "a"), ("bcd", "d")])
@pytest.mark.parametrize("count_only", [False, True])
def test_psi_for_one_party(tmp_path, owners, to, count_only):
    tables = keyed_tables(owners)
    tables["c"] = pl.concat([tables["c"], tables["c"].head(20), tables["c"].clear(1)])
    sides = run_all("psi", tables, tmp_path, id="id", result_to=to, count_only=count_only)
    assert {name for name, side in sides.items() if "matches" in side.report} == {to}
    assert sides[to].report["matches"] == len(common_ids(tables))
    if not count_only:
        assert Counter(matched_ids(sides[to])) == Counter(
            filter(common_ids(tables).__contains__, tables[to]["id"])
        )


@pytest.mark.parametrize(
    ("owners", "ties"), [*((owners, "keep") for owners in OWNERS), ("abc", "split"), ("bcd", "split")]
)
def test_buckets_are_ranked_over_the_ids_that_all_hold(tmp_path, owners, ties):
    tables, k = keyed_tables(owners, seed=len(owners)), 4
    if ties == "split":  # it breaks ties at random
        tables = {
            name: t.with_columns(pl.col("amount") + pl.int_range(len(t)) / 1000) for name, t in tables.items()
        }
    labelled = owners[-1]
    tables[labelled] = tables[labelled].with_columns(bad=pl.int_range(pl.len()) % 2)
    options = {"buckets": k, "ties": ties, "reveal_edges": True, "reveal_size": len(owners) == 4}
    sides = run_all("psi-bucketize", tables, tmp_path, id="id", own={labelled: {"label": "bad"}}, **options)

    matched, expected = common_ids(tables), {}
    for name, table in tables.items():
        for column in table.columns[1:]:
            values = dict(zip(table["id"], table[column], strict=True))
            buckets = values if column == "bad" else bucket_column(values, matched, k, ties)
            expected[f"{name}.{column}"] = [buckets[id] for id in matched]
        amounts = dict(zip(table["id"], table["amount"], strict=True))
        by_bucket = list(zip(expected[f"{name}.amount"], map(amounts.get, matched), strict=True))
        edges = [min((value for at, value in by_bucket if at == bucket), default=None) for bucket in range(k)]
        assert (
            json.loads((sides[name].out / "edges.json").read_text())["features"]["amount"]["edges"] == edges
        )
    opened = reveal(sides["a"].out, sides["b"].out)
    assert opened.columns == list(expected)
    assert sorted(opened.rows()) == sorted(zip(*expected.values(), strict=True))


def test_large_tables_go_through_lanes_as_planned(tmp_path, monkeypatch):
    monkeypatch.setattr("mpcnode.shared.session.LANE_ROWS", 1000)
    rng = np.random.default_rng(5)
    tables = {
        name: pl.DataFrame({"id": rng.permutation(9000)[:rows], "x": rng.integers(500, size=rows)})
        for name, rows in {"a": 7000, "b": 5000, "c": 8000}.items()
    }
    sides = run_all("psi-bucketize", tables, tmp_path, id="id", buckets=16, lanes=3)
    values = [dict(table.rows()) for table in tables.values()]
    matched = common_ids(tables)
    buckets = [bucket_column(each, matched, 16, "keep") for each in values]
    assert sorted(reveal(sides["a"].out, sides["b"].out).rows()) == sorted(
        tuple(each[id] for each in buckets) for id in matched
    )
    assert len(sides["a"].frames) > 3
    assert 0.7 < sides["a"].bytes_against_plan < 1.4


@pytest.mark.parametrize(
    ("job", "options"),
    [("psi", {}), ("psi", {"count_only": True}), ("psi", {"result_to": "c"}), ("psi-bucketize", {})],
)
def test_traffic_is_the_same_whatever_the_pairs_share(tmp_path, job, options):
    def table(*starts):
        ids = [id for start in starts for id in range(start, start + 20)]
        return pl.DataFrame({"id": ids, "x": ids})

    apart = {"a": table(0, 100, 200), "b": table(0, 300, 400), "c": table(0, 500, 600)}
    close = {"a": table(0, 100, 200), "b": table(0, 100, 300), "c": table(0, 200, 300)}
    first, second = (run_all(job, tables, tmp_path, id="id", **options) for tables in (apart, close))
    assert [side.traffic for side in first.values()] == [side.traffic for side in second.values()]
    sizes = [{node: len(half) for node, half in run["c"].received.items()} for run in (first, second)]
    assert sizes[0] == sizes[1]


def category_tables(owners):
    rng = np.random.default_rng(len(owners))
    tables = {}
    for number, name in enumerate(owners):
        rows = 30 + 7 * number
        amounts = np.round(rng.normal(100 + number, 9, rows), 1)
        amounts[:3] = np.inf, -np.inf, 1e7
        tables[name] = pl.DataFrame(
            {
                "id": [f"{name}{row}" for row in range(rows)],
                "x": rng.zipf(1.6, rows) % (9 + number),
                "y": rng.choice(["p", "q", "r", name], rows),
                "amount": pl.Series(amounts).set(pl.Series(rng.random(rows) < 0.1), None),
                "flat": np.where(rng.random(rows) < 0.8, 2**60 + 1, 2**60 + rng.integers(3, size=rows)),
            }
        )
    return tables


def scores_of(tables, columns, scores="joint", bins=None):
    union = pl.concat(tables.values())
    if scores == "joint":
        return avf.scores_of(union, union.clear(), columns, bins=bins)
    # The reference knows two sides. Each table in turn is the first, which leaves the edges as they are.
    by_owner = (
        avf.scores_of(table, union.filter(~union["id"].str.starts_with(name)), columns, scores, bins)[
            : len(table)
        ]
        for name, table in tables.items()
    )
    return [score for each in by_owner for score in each]


@pytest.mark.parametrize(
    ("owners", "options"),
    [
        *((owners, {"threshold": 9 * len(owners)}) for owners in [*OWNERS, "cd", "cdefghij"]),
        ("cde", {"drop_lowest": "20%", "bins": {"amount": "95,105"}}),
        ("abc", {"drop_lowest": 9, "scores": "local"}),
        ("acd", {"threshold": 9, "scores": "local"}),
        ("acd", {"drop_lowest": 9, "output": "shares"}),
        ("cd", {"threshold": 20, "output": "shares"}),
        ("abc", {"threshold": 30, "bins": {"amount": "auto"}}),
        ("cd", {"drop_lowest": 12, "bins": {"flat": "auto"}, "output": "shares"}),
        ("bcd", {"drop_lowest": 12, "bins": {"amount": "auto"}, "scores": "local"}),
    ],
)
def test_outliers_are_judged_over_all_tables(tmp_path, owners, options):
    tables, columns = category_tables(owners), sorted(["x", "y", *options.get("bins", ())])
    sides = run_all("avf-clean", tables, tmp_path, id="id", columns=columns, max_distinct=20, **options)

    finite = {
        name: t.with_columns(pl.col("amount").replace([np.inf, -np.inf], None)) for name, t in tables.items()
    }
    bins = dict(options.get("bins", {}))
    if bins.get("amount") == "auto":  # the quartiles are those of the finite values
        amounts = [avf.value_of(cell) for table in finite.values() for cell in table["amount"]]
        bins["amount"] = ",".join(map(str, avf.automatic_edges(amounts)))
    extreme = {name: t.with_columns(pl.col("amount").clip(-1e30, 1e30)) for name, t in tables.items()}
    scores = scores_of(extreme, columns, options.get("scores", "joint"), bins)
    is_kept = avf.kept_of(scores, options.get("threshold"), options.get("drop_lowest"))
    expected = pl.concat(tables.values())["id"].filter(is_kept).to_list()
    assert 0 < len(expected) < len(is_kept)
    if options.get("output") == "shares":
        assert sorted(reveal(sides["a"].out, sides["b"].out)["id"]) == sorted(expected)
    else:
        assert [id for name in owners for id in pl.read_csv(sides[name].out / "clean.csv")["id"]] == expected
        assert not [path for name in {"a", "b"} - set(owners) for path in sides[name].out.iterdir()]


def test_one_owner_may_bring_its_own_scores(tmp_path):
    tables = {"c": pl.DataFrame({"s": [0.5, 9.0, 2.5]}), "d": pl.DataFrame({"x": ["p", "p", "q"]})}
    own = {"c": {"score_column": "s"}}
    sides = run_all("avf-clean", tables, tmp_path, drop_lowest=2, scores="local", own=own)
    assert [pl.read_csv(sides[name].out / "outliers.csv").rows() for name in "cd"] == [[(0.5,)], [("q",)]]


@pytest.mark.parametrize("job", ["psi", "psi-bucketize", "avf-clean"])
def test_a_contributor_with_no_rows(tmp_path, job):
    tables = keyed_tables("abc")
    options = {"threshold": 0} if job == "avf-clean" else {}
    sides = run_all(job, tables | {"c": tables["c"].clear()}, tmp_path, id="id", **options)
    if job == "psi-bucketize":
        assert reveal(sides["a"].out, sides["b"].out).is_empty()
    else:
        assert [side.report.get("matches", side.report.get("dropped")) for side in sides.values()] == [0] * 3


@pytest.mark.parametrize(
    ("job", "owners", "own", "error", "message"),
    [
        ("psi", "cd", {}, RefusedError, "a or b must bring a table"),
        ("psi", "c", {}, RefusedError, "Fewer than two"),
        ("psi", "abc", {"c": {"ignore_case": True}}, RefusedError, "disagree on --ignore-case.* at c"),
        ("psi", "bcd", {"d": {"id": "id,colour"}}, RefusedError, "--id names 1 column .* and 2 at d"),
        ("fuzzy-intersect", "abc", {}, InputError, "exactly two parties"),
    ],
)
def test_runs_that_cannot_work_are_refused(tmp_path, job, owners, own, error, message):
    with pytest.raises(error, match=message):
        run_all(job, keyed_tables(owners), tmp_path, id="id", own=own)


@pytest.mark.parametrize(
    ("damage", "error"),
    [
        (lambda half, other: half[:-1], ProtocolError),
        (lambda half, other: half[:-40] + bytes(40), ProtocolError),
        (lambda half, other: other, RefusedError),
    ],
    ids=["cut short", "no permutation", "half of another upload"],
)
def test_a_damaged_upload_is_refused(tmp_path, monkeypatch, damage, error):
    def contribute(*given):
        halves, others = real(*given), real(*given)
        return halves | {"a": damage(halves["a"], others["a"])}

    real = jobs.contribute
    monkeypatch.setattr(jobs, "contribute", contribute)
    with pytest.raises(error):
        run_all("psi-bucketize", keyed_tables("abc"), tmp_path, id="id")
