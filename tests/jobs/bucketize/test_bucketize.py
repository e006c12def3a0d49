import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpcnode.errors import InputError, RefusedError
from mpcnode.sharefile.format import read_shares, reveal
from tests.jobs.bucketize.reference import bucketize
from tests.support.jobs import SHARED_DATA, needs_shared_data, run_both


def random_table(rng, ids, label=False):
    rows = len(ids)
    gaps = rng.random(rows) < rng.choice([0, 0.2, 1], p=[0.3, 0.6, 0.1])
    table = pl.DataFrame(
        {
            "id": pl.Series([f"i{number}" for number in rng.permutation(ids)], dtype=pl.String),
            "spread": rng.normal(size=rows).round(4),
            "tied": rng.geometric(rng.uniform(0.1, 0.9), rows),
            "gappy": pl.Series(np.where(gaps, np.nan, rng.integers(-9, 9, rows))).fill_nan(None),
            "kind": pl.Series(rng.choice(["é", "z", "B", "a b", "x", ""], rows), dtype=pl.String).replace(
                "", None
            ),
        }
    )
    return table.with_columns(bad=rng.integers(2, size=rows)) if label else table


def random_pair(seed, rows, peer_rows, overlap):
    rng = np.random.default_rng(seed)
    start = rows - round(overlap * min(rows, peer_rows))
    return random_table(rng, np.arange(rows), label=True), random_table(rng, start + np.arange(peer_rows))


def run(a, b, folder, **options):
    return run_both("psi-bucketize", a, b, folder, id="id", **options)


def assert_as_reference(sides, a, b, k, ties, label="bad"):
    columns, rows, edges = bucketize(a, b, k, ties, label)
    table = reveal(sides[0].out, sides[1].out)
    assert sorted(table.columns) == sorted(columns)
    if ties == "split":  # equal values go at random, so each column is compared alone
        for place, column in enumerate(columns):
            assert sorted(table[column]) == sorted(row[place] for row in rows)
    else:
        assert sorted(table.select(columns).rows()) == rows
    if sides[0].report["options"]["reveal_edges"]:
        for (party, name), expected in edges.items():
            written = json.loads((sides[party == "b"].out / "edges.json").read_text())
            assert written["features"][name]["edges"] == expected


@given(
    seed=st.integers(0, 2**32),
    rows=st.integers(0, 400),
    peer_rows=st.integers(0, 400),
    overlap=st.sampled_from([0.5, 1, 0.03, 0]),
    k=st.sampled_from([10, 2, 3, 16, 17]),
    ties=st.sampled_from(["keep", "split"]),
    edges=st.booleans(),
)
def test_random_tables_equal_the_reference(tmp_path, seed, rows, peer_rows, overlap, k, ties, edges):
    a, b = random_pair(seed, rows, peer_rows, overlap)
    sides = run(a, b, tmp_path, label="bad", buckets=k, ties=ties, reveal_edges=edges)
    assert_as_reference(sides, a, b, k, ties)
    assert read_shares(sides[0].out / "buckets.shares").rows == min(rows, peer_rows)


@pytest.mark.parametrize(
    ("k", "ties", "engine", "overlap"),
    [
        (256, "keep", "gmw", 0.8),
        (256, "split", "auto", 0.3),
        (129, "keep", "auto", 1),
        (7, "split", "yao", 0.01),
    ],
)
def test_many_buckets_both_engines_and_edges(tmp_path, k, ties, engine, overlap):
    a, b = random_pair(k, 300, 500, overlap)
    sides = run(a, b, tmp_path, label="bad", buckets=k, ties=ties, engine=engine, reveal_edges=True)
    assert_as_reference(sides, a, b, k, ties)


def test_lanes_and_three_levels_of_search(tmp_path):
    a, b = random_pair(1, 31_000, 17_000, 0.6)
    sides = run(a, b, tmp_path, label="bad", buckets=16, lanes=4)
    assert len(sides[0].frames) > 4
    assert_as_reference(sides, a, b, 16, "keep")
    assert 0.7 < sides[0].bytes_against_plan < 1.4


@pytest.mark.parametrize("small_side", [0, 1])
def test_three_rows_against_300_000(tmp_path, small_side):
    large = pl.DataFrame({"id": [f"i{n}" for n in range(300_000)], "x": np.arange(300_000) % 977})
    small = pl.DataFrame({"id": ["i299999", "none", "i5"], "y": [2, 1, 3]})
    a, b = (large, small) if small_side else (small, large)
    assert_as_reference(run(a, b, tmp_path), a, b, 10, "keep", label=None)


@needs_shared_data
def test_the_credit_tables(tmp_path):
    paths = [SHARED_DATA / "credit" / "default" / f"{side}.csv" for side in "ab"]
    a, b = (pl.read_csv(path, infer_schema_length=None, schema_overrides={"id": pl.String}) for path in paths)
    sides = run(*paths, tmp_path, label="bad")
    assert len(reveal(sides[0].out, sides[1].out)) == 16_809
    assert_as_reference(sides, a, b, 10, "keep")


def buckets_in_file_order(tmp_path, cells, k, **options):
    """b's feature is its row number under `split`, with a bucket a row, which identifies the row."""
    ids = [f"i{n}" for n in range(len(cells))]
    a = pl.DataFrame({"id": ids, "x": cells})
    b = pl.DataFrame(
        {"id": ids} | {f"is{n}": [None if m == n else 0 for m in range(len(ids))] for n in range(len(ids))}
    )
    sides = run(a, b, tmp_path, buckets=k, **options)
    table = reveal(sides[0].out, sides[1].out)
    return [table.filter(pl.col(f"b.is{n}") == k)["a.x"].item() for n in range(len(ids))]


@pytest.mark.parametrize(
    ("cells", "k", "expected"),
    [
        ("1,2,3,4,5,6,7,8", 4, [0, 0, 1, 1, 2, 2, 3, 3]),
        ("1,2,,4", 3, [0, 1, 3, 2]),
        ("0,0,0,0,0,0,0,0,0,1", 4, [1] * 9 + [3]),
        ("0,1,1,1,1,1,1,1,1,1", 4, [0] + [1] * 9),
        ("7,7,7,7,7", 4, [1] * 5),
        ("5,6,7", 10, [1, 4, 7]),
        ("inf,-337.4791,-0.0,1e18,0,1e+05", 12, [10, 1, 4, 9, 4, 7]),
        ("9007199254740993,9007199254740992", 2, [1, 0]),
        ("b,a,c,c,,d", 4, [2, 1, 0, 0, 4, 3]),
        ("B1,A2,a,A1,,B2,C1", 3, [1, 0, 2, 0, 3, 1, 2]),
        ("13/01/2024,02/03/2023,NA,1/2/2024 9:30", 4, [1, 0, 4, 2]),
    ],
)
def test_known_buckets(tmp_path, cells, k, expected):
    assert buckets_in_file_order(tmp_path, cells.split(","), k) == expected


def test_split_ties_show_nothing_of_a_file_that_is_sorted_by_label(tmp_path):
    a = pl.DataFrame({"id": range(2000), "x": 5, "y": 5, "bad": np.arange(2000) // 1000})
    sides = run(a, a.select("id"), tmp_path, label="bad", buckets=2, ties="split")
    table = reveal(sides[0].out, sides[1].out)
    assert table["a.x"].sum() == 1000
    for other in ("a.bad", "a.y"):  # six standard deviations
        assert abs((table["a.x"] == table[other]).mean() - 0.5) < 0.067


def test_whether_the_one_largest_row_matched_moves_no_other(tmp_path):
    a = pl.DataFrame({"id": range(201), "x": [0] * 25 + [1] * 175 + [2]})
    with_it, without = (
        sorted(reveal(*(side.out for side in run(a, a.select("id").head(rows), tmp_path)))["a.x"])
        for rows in (201, 200)
    )
    assert with_it == [*without, 9]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("-999.0,1,-888,,2,refused", {"special": "x=-888,-999,refused"}, [5, 0, 4, 3, 1, 6]),
        ("b,-9,a,b", {"special": {"X": [-9]}}, [0, 4, 1, 0]),
        ("17,18,,65,64.9,-1", {"bins": "x=18,65", "special": "x=-1"}, [0, 1, 3, 2, 1, 4]),
        ("7,0,0,0,7.0,-2", {"bins": "x=values"}, [2, 1, 1, 1, 2, 0]),
        ("2023-12-31 23:59,2024-01-01", {"bins": "x=2024-01-01"}, [0, 1]),
        (f"{2**60},{2**60 + 1}", {"bins": f"x={2**60 + 1}"}, [0, 1]),
    ],
)
def test_special_values_and_own_edges(tmp_path, cells, options, expected):
    assert buckets_in_file_order(tmp_path, cells.split(","), 3, **options) == expected


def test_the_peer_learns_only_the_most_special_values(tmp_path):
    a, b = random_pair(2, 60, 60, 0.5)
    choices = [{"special": "tied=1,2,3"}, {"special": ["gappy=0,4,77", "kind=z"], "bins": "spread=0"}]
    first, second = (run(a, b, tmp_path, buckets=7, **options) for options in choices)
    assert first[0].traffic == second[0].traffic
    shares = read_shares(second[1].out / "buckets.shares")
    assert shares.public["special"] == 3 and {column.bits for column in shares.columns} == {4}
    assert "'gappy' has no '77'" in second[0].report["notices"][0]


def test_the_split_column_is_carried_along(tmp_path):
    a = pl.DataFrame({"id": range(3), "late": [1, 1, 0], "bad": ["Bad", "good", "good"]})
    sides = run(a.select("id"), a, tmp_path, peer_label="bad", peer_positive="bad", peer_split="late")
    assert sorted(reveal(sides[0].out, sides[1].out)["b.bad", "b.late"].rows()) == [(0, 0), (0, 1), (1, 1)]
    assert read_shares(sides[0].out / "buckets.shares").public["split"] == "b.late"


def test_values_of_unmatched_rows_change_nothing(tmp_path):
    a, b = random_pair(3, 200, 200, 0.5)
    changed = a.with_columns(
        spread=pl.when(pl.col("id").is_in(b["id"].to_list())).then("spread").otherwise(1e9)
    )
    assert_as_reference(run(changed, b, tmp_path, label="bad"), a, b, 10, "keep")


@pytest.mark.parametrize("options", [{}, {"ties": "split", "reveal_edges": True}])
def test_traffic_is_the_same_for_any_overlap_and_content(tmp_path, options):
    pairs = [random_pair(seed, 700, 500, overlap) for seed, overlap in enumerate([0, 0.5, 1])]
    a, b = pairs[1]
    pairs.append((a.with_columns(id=pl.lit("same"), kind=pl.col("tied"), tied=pl.col("kind")), b))
    runs = [run(a, b, tmp_path, label="bad", duplicates="first", **options) for a, b in pairs]
    assert all(
        side.traffic == first.traffic
        for sides in runs[1:]
        for side, first in zip(sides, runs[0], strict=True)
    )


@pytest.mark.parametrize("overlap", [0, 1])
def test_one_partys_shares_look_uniform(tmp_path, overlap):
    a, b = random_pair(5, 4000, 4000, overlap)
    for side in run(a.with_columns(bad=0, tied=1), b, tmp_path, label="bad", buckets=7):
        shares = read_shares(side.out / "buckets.shares")
        for values, bits in [
            (shares.member, 1),
            *((column.values, column.bits) for column in shares.columns),
        ]:
            pairs = np.bincount(values[::2].astype(int) << bits | values[1::2], minlength=4**bits)
            chi_square = ((pairs - pairs.mean()) ** 2 / pairs.mean()).sum()
            assert chi_square < len(pairs) + 12 * np.sqrt(2 * len(pairs))


def test_reveal_size_drops_the_padding(tmp_path):
    a, b = random_pair(6, 100, 80, 0.5)
    sides = run(a, b, tmp_path, label="bad", reveal_size=True, min_matches=40)
    assert [side.report["matches"] for side in sides] == [40, 40]
    assert read_shares(sides[1].out / "buckets.shares").rows == 40
    assert_as_reference(sides, a, b, 10, "keep")


@pytest.mark.parametrize(
    ("overlap", "least", "message"),
    [(0.5, 41, "Fewer than 41"), (0.5, 10**9, "Fewer than"), (0, 1, "No ids")],
)
def test_min_matches_stops_the_job(tmp_path, overlap, least, message):
    with pytest.raises(InputError, match=message):
        run(*random_pair(6, 100, 80, overlap), tmp_path, min_matches=least)
    assert not list(tmp_path.rglob("*.shares"))


def test_duplicates_are_an_error_or_follow_the_option(tmp_path):
    a = pl.DataFrame({"id": ["x", "y", "x", None, None], "v": [1, 2, 3, 4, 5], "bad": [0, 0, 1, 0, 0]})
    b = pl.DataFrame({"id": ["y", "x", None], "w": [1, 2, 3]})
    with pytest.raises(InputError, match=r"'x'.*row 2.*row 4"):
        run(a, b, tmp_path)
    for rule, rows in (("first", [0, 1]), ("last", [1, 2])):
        assert_as_reference(run(a, b, tmp_path, label="bad", duplicates=rule), a[rows], b, 10, "keep")


def test_the_owner_keeps_its_categories(tmp_path):
    a = pl.DataFrame({"id": list("pqrs"), "kind": ["b", "c", "c", "a"]})
    sides = run(a, a.select("id"), tmp_path)
    assert json.loads((sides[0].out / "categories.json").read_text())["categories"] == {
        "kind": ["c", "a", "b"]
    }
    assert [path.name for path in sides[1].out.iterdir()] == ["buckets.shares"]


def test_only_one_side_gives_the_label(tmp_path):
    a = pl.DataFrame({"id": ["x"], "bad": [1]})
    with pytest.raises(RefusedError, match="Both sides give --label"):
        run(a, a, tmp_path, label="bad", peer_label="bad")
