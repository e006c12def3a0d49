import json
from collections import Counter
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from mpcnode.jobs.avf import JOB
from mpcnode.shared import dictionaries, frequencies
from mpcnode.sharefile.format import read_shares, reveal
from tests.jobs.avf.reference import automatic_edges, kept_of, scores_of
from tests.support.jobs import SHARED_DATA, needs_shared_data, run_both

ENGINES = pytest.mark.parametrize("engine", ["gmw", "yao"])
SPELLINGS = [
    ["1", "1.0", "1e0", " 1"],
    ["0", "-0.0", "0.00"],
    ["2.5", "2.50"],
    ["-7"],
    ["40"],
    [None, "NA", "?", "null"],
]
WORDS = [["Male", "male ", "MALE"], ["é", "e\u0301", "É"], ["straße", "STRASSE"], ["x,y"], ["北京"], [None]]


def random_table(rng, prefix, rows):
    def spelled(groups):
        picks = rng.choice(len(groups), rows, p=rng.dirichlet(np.ones(len(groups))))
        return [groups[pick][rng.integers(len(groups[pick]))] for pick in picks]

    columns = {
        "id": [f"{prefix}{row}" for row in range(rows)],
        "number": spelled(SPELLINGS),
        "word": spelled(WORDS),
        "size": [str(value) for value in rng.geometric(0.15, rows)],
    }
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))


def random_tables(seed, rows=(70, 45)):
    rng = np.random.default_rng(seed)
    return random_table(rng, "a", rows[0]), random_table(rng, "b", rows[1])


def frame(**columns):
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))


def read(path):
    return pl.read_csv(path, infer_schema=False)


def reference_scores(a, b, **options):
    columns = options.get("columns") or [name for name in a.columns if name != "id"]
    return scores_of(a, b, columns, options.get("scores", "joint"), options.get("bins"))


def check(folder, a, b, expected=None, **options):
    """Run the job, compare its files with the reference, and return the two sides."""
    scores = reference_scores(a, b, **options) if expected is None else expected
    kept = np.array(kept_of(scores, options.get("threshold"), options.get("drop_lowest")), bool)
    sides = run_both("avf-clean", a, b, folder, id="id", **options)
    if options.get("output") == "shares":
        table = reveal(sides[0].out, sides[1].out)
        union = pl.concat([a, b.select(a.columns)]).with_columns(
            avf=pl.Series(map(float, scores), dtype=float)
        )
        assert Counter(table.rows()) == Counter(union.filter(kept).select(table.columns).rows())
        assert table["avf"].is_sorted(descending=True)
        assert "kept" not in sides[0].report
    else:
        for side, table, is_kept in zip(sides, (a, b), np.split(kept, [len(a)]), strict=True):
            assert read(side.out / "clean.csv").equals(table.filter(is_kept))
            assert read(side.out / "outliers.csv").equals(table.filter(~is_kept))
            assert (side.report["kept"], side.report["dropped"]) == (is_kept.sum(), (~is_kept).sum())
    return sides


@ENGINES
@pytest.mark.parametrize("output", ["rows", "shares"])
@pytest.mark.parametrize("scores", ["joint", "local"])
@pytest.mark.parametrize("cut", ["threshold", "drop_lowest"])
def test_every_mode_on_random_tables(tmp_path, engine, output, scores, cut):
    a, b = random_tables(len(engine + output + scores + cut))
    options = {"engine": engine, "output": output, "scores": scores}
    on_a_row = sorted(reference_scores(a, b, **options))[30]
    options[cut] = str(on_a_row) if cut == "threshold" else "27%"
    sides = check(tmp_path, a, b.select(reversed(b.columns)), **options)
    assert sides[0].report["engine"] == (
        None if (output, scores, cut) == ("rows", "local", "threshold") else engine
    )


@pytest.mark.parametrize(
    ("threshold", "kept"),
    [("7/3", 3), ("2.3333333333333333333", 3), ("2.3333333333333333334", 0), ("-5", 4), ("1e30", 0)],
)
def test_the_threshold_is_exact(tmp_path, threshold, kept):
    a = frame(id=["1", "2"], x=["p", "p"], y=["p", "p"], z=["p", "q"])
    b = frame(id=["3", "4"], x=["p", "r"], y=["p", "r"], z=["r", "s"])
    sides = check(tmp_path, a, b, threshold=threshold)
    assert sum(side.report["kept"] for side in sides) == kept


@pytest.mark.parametrize("drop_lowest", ["0", "1", "114", "1000000", "100%"])
def test_drop_lowest_at_its_ends(tmp_path, drop_lowest):
    check(tmp_path, *random_tables(1), drop_lowest=drop_lowest)


@pytest.mark.parametrize("rows", [(0, 0), (0, 5), (1, 0), (1, 1)])
@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 1.2},
        {"drop_lowest": 1, "bins": {"size": "auto"}},
        {"drop_lowest": 1, "output": "shares"},
    ],
)
def test_empty_and_one_row_tables(tmp_path, rows, options):
    check(tmp_path, *random_tables(2, rows), **options)


@pytest.mark.parametrize("big", [0, 1])
def test_three_rows_against_300_000(tmp_path, big):
    values = np.random.default_rng(big).geometric(0.3, 300_000)
    few, counts = [1, 30, 99], np.bincount(values, minlength=100)
    counts[few] += 1
    tables = [pl.DataFrame({"x": few})]
    tables.insert(big, pl.DataFrame({"x": values}))
    sides = run_both("avf-clean", *tables, tmp_path, threshold=int(counts[12]))
    for side, table in zip(sides, tables, strict=True):
        assert pl.read_csv(side.out / "outliers.csv").equals(table.filter(counts[table["x"]] < counts[12]))


@pytest.mark.parametrize("threshold", ["1/3", "1", "7/3", "8"])
def test_low_thresholds_with_counts_far_above_them(tmp_path, threshold):
    check(tmp_path, *random_tables(9, (6, 200)), threshold=threshold)


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 9},
        {"drop_lowest": "5%", "engine": "yao"},
        {"threshold": 9, "output": "shares", "scores": "local"},
    ],
)
def test_the_traffic_estimate_is_close(tmp_path, options):
    side, _ = run_both("avf-clean", *random_tables(10, (1500, 1000)), tmp_path, id="id", **options)
    assert 0.7 < side.bytes_against_plan < 1.3


def test_tiles_and_lanes_add_up(tmp_path, monkeypatch):
    monkeypatch.setattr(dictionaries, "_TILE_ROWS", 1)
    monkeypatch.setattr(frequencies, "_LANE_SWITCHES", 1)
    monkeypatch.setitem(frequencies._BATCH_SWITCHES, "near", 1)
    options = {"bins": {"size": "3,9"}, "max_distinct": 6, "drop_lowest": "50%"}
    sides = check(tmp_path, *random_tables(3, (90, 20)), lanes=4, **options)
    assert len(sides[0].frames) == 5


def test_a_value_that_is_rare_here_and_common_there_stays(tmp_path):
    a = frame(id=list("123456"), x=["common"] * 4 + ["boat", "piano"])
    b = frame(id=list("1234"), x=["boat"] * 4)
    joint, alone = (check(tmp_path, a, b, threshold=2, scores=scores)[0] for scores in ("joint", "local"))
    assert read(joint.out / "outliers.csv")["x"].to_list() == ["piano"]
    assert read(alone.out / "outliers.csv")["x"].to_list() == ["boat", "piano"]


def test_spelling_and_the_order_of_columns_do_not_matter(tmp_path):
    (tmp_path / "a.csv").write_text("n,Sex,gap\n1,Male,\n")
    (tmp_path / "b.csv").write_text("gap;sex;N\nN/A;male ;1,0\n")
    sides = run_both("avf-clean", tmp_path / "a.csv", tmp_path / "b.csv", tmp_path, threshold=2)
    assert [side.report["kept"] for side in sides] == [1, 1]
    assert read(sides[1].out / "clean.csv").rows() == [("N/A", "male ", "1,0")]


def test_values_count_only_within_their_column_and_long_numbers_stay_apart(tmp_path):
    a = frame(id=["1"], x=["p"], y=["q"], n=["1234567890123456788"])
    b = frame(id=["1"], x=["q"], y=["p"], n=["1234567890123456789"])
    assert [side.report["kept"] for side in check(tmp_path, a, b, threshold="1.01")] == [0, 0]


@pytest.mark.parametrize("output", ["rows", "shares"])
def test_of_equal_rows_none_is_dropped(tmp_path, output):
    a, b = (frame(id=[f"{side}{n}" for n in range(8)], x=["same"] * 8) for side in "ab")
    assert all(kept_of(reference_scores(a, b), drop_lowest=5))
    check(tmp_path, a, b, drop_lowest=5, output=output)


@ENGINES
def test_bins(tmp_path, engine):
    a, b = random_tables(4)
    bins = {"number": "0,2.5", "size": "auto"}
    sides = check(tmp_path, a, b, bins=bins, drop_lowest=0, output="shares", engine=engine)
    edges = {
        "number": [0, 2.5],
        "size": [*map(float, automatic_edges([*map(int, a["size"]), *map(int, b["size"])]))],
    }
    assert sides[0].report["bins"] == sides[1].report["bins"] == edges
    assert any("quartiles" in sentence for sentence in sides[0].report["learned"])


def test_values_that_look_alike_get_a_notice(tmp_path):
    a = frame(id=list("123"), x=["web", "WEB", "web."])
    (notice,) = check(tmp_path, a, a, threshold=1)[0].report["notices"]
    assert "'web', 'web.'" in notice


def test_automatic_bins_make_far_values_rare(tmp_path):
    rng = np.random.default_rng(0)
    amounts = ["10000000", "-5000", *rng.normal(100, 10, 398).round(2).astype(str)]
    table = frame(id=list(map(str, range(400))), kind=list("uv" * 200), amount=amounts)
    first, _ = check(tmp_path, table[:200], table[200:], bins={"amount": "auto"}, drop_lowest="2%")
    assert read(first.out / "outliers.csv")["amount"][:2].to_list() == amounts[:2]


@pytest.mark.parametrize("edges", ["auto", f"{2**62 + 1},{2**62 + 50}"])
def test_bins_of_large_integers_are_exact(tmp_path, edges):
    offsets = [0, 99, *[40, 41, 42, 43] * 10]
    table = frame(id=list(map(str, range(42))), x=[str(2**62 + offset) for offset in offsets])
    first, _ = check(tmp_path, table[:20], table[20:], bins={"x": edges}, threshold=2)
    assert read(first.out / "outliers.csv")["id"].to_list() == ["0", "1"]


def test_a_very_common_value_does_not_swallow_its_neighbours(tmp_path):
    a = frame(id=list(map(str, range(40))), x=["0"] * 39 + ["500"])
    b = frame(id=list(map(str, range(9))), x=["0"] * 8 + ["-inf"])
    sides = run_both("avf-clean", a, b, tmp_path, id="id", bins="x=auto", threshold=2)
    assert [read(side.out / "outliers.csv")["x"].to_list() for side in sides] == [["500"], ["-inf"]]
    json.dumps(sides[0].report, allow_nan=False)


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": "-0.1"},
        {"threshold": "1e999"},
        {"drop_lowest": 40},
        {"threshold": "-0.1", "output": "shares", "engine": "yao"},
        {"drop_lowest": 40, "output": "shares"},
    ],
)
def test_scores_from_a_column(tmp_path, options):
    rng = np.random.default_rng(5)
    pool = ["-1e9", "-0.1", "-0.10000001", "0", "-0.0", "0.25", "3", "1e18"]
    a, b = (table.with_columns(risk=pl.Series(rng.choice(pool, len(table)))) for table in random_tables(5))
    expected = [Fraction(cell) for cell in (*a["risk"], *b["risk"])]
    check(tmp_path, a, b, expected, scores="local", score_column="risk", **options)


def test_only_one_side_brings_scores(tmp_path):
    a = frame(id=["1", "2", "3"], x=["p", "p", "q"])
    b = frame(id=["4", "5"], risk=["0.5", "1.5"])
    check(tmp_path, a, b, [2, 2, 1, 0.5, 1.5], scores="local", peer_score_column="risk", drop_lowest=2)


def test_shares_hold_zeros_for_dropped_rows_and_no_unchosen_column(tmp_path):
    a, b = random_tables(6)
    sides = check(tmp_path, a, b, columns=["word", "size"], drop_lowest=20, output="shares", cell_bytes=9)
    first, second = (read_shares(side.out / "clean.shares") for side in sides)
    assert [column.name for column in first.columns] == ["id", "size", "word", "avf"]
    kept = int((first.member ^ second.member).sum())
    assert first.rows == 115 > kept
    for mine, theirs in zip(first.columns, second.columns, strict=True):
        assert not (mine.values ^ theirs.values)[kept:].any()
        assert mine.values[kept:].any()


def test_rows_that_cannot_go_get_fresh_shares_and_the_rest_are_zeroed_in_slabs(tmp_path, monkeypatch):
    monkeypatch.setattr("mpcnode.shared.table._SLAB_BYTES", 1000)
    for side in check(tmp_path, *random_tables(6), drop_lowest=30, output="shares"):
        assert set(read_shares(side.out / "clean.shares").member[:85]) == {0, 1}


@pytest.mark.parametrize("rows", [(700, 0), (900, 300), (300, 900)])
def test_wide_rows_of_lopsided_tables(tmp_path, rows):
    check(tmp_path, *random_tables(11, rows), threshold=100, output="shares", cell_bytes=200)


def test_member_bits_are_masked_even_if_the_cut_needs_no_gate(tmp_path):
    for side in check(tmp_path, *random_tables(6), threshold=0, output="shares"):
        assert set(read_shares(side.out / "clean.shares").member) == {0, 1}


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 9},
        {"drop_lowest": "10%", "bins": {"size": "auto", "number": "1"}, "link": "far"},
        {"drop_lowest": 7, "scores": "local", "engine": "yao"},
    ],
)
def test_tables_of_one_shape_give_the_same_traffic(tmp_path, options):
    varied = random_tables(7)
    constant = [table.with_columns(number=None, word=pl.lit("w" * 20), size=pl.lit("1")) for table in varied]
    runs = [check(tmp_path, *tables, **options) for tables in (varied, constant)]
    assert [side.traffic for side in runs[0]] == [side.traffic for side in runs[1]]


def test_with_shares_only_the_sort_varies(tmp_path, monkeypatch):
    monkeypatch.setattr("mpcnode.protocols.sort._quicksort", lambda count, *_: np.arange(count))
    varied = random_tables(8)
    constant = [table.with_columns(number=None, word=pl.lit("w" * 20), size=pl.lit("1")) for table in varied]
    options = {"id": "id", "drop_lowest": 9, "output": "shares"}
    runs = [run_both("avf-clean", *tables, tmp_path, **options) for tables in (varied, constant)]
    assert [side.traffic for side in runs[0]] == [side.traffic for side in runs[1]]


def test_the_demo_shows_a_row_that_only_the_joint_counts_keep(tmp_path):
    sample = JOB.sample()
    a, b = sample.tables
    sides = run_both("avf-clean", a, b, tmp_path, **sample.options)
    alone = kept_of(scores_of(a, b.clear(), a.columns[1:]), drop_lowest=sample.options["drop_lowest"])
    rescued = set(a.filter(~np.array(alone))["claim"]) & set(read(sides[0].out / "clean.csv")["claim"])
    assert len(rescued) == 1
    assert rescued.pop() in "\n".join(sample.explain(sides[0].out.parent))


@needs_shared_data
@pytest.mark.parametrize(
    ("lowest", "dropped", "malignant"),
    [
        (4, 4, 4),
        (8, 8, 7),
        (16, 16, 14),
        (24, 23, 20),
        (32, 32, 28),
        (40, 40, 32),
        (48, 48, 36),
        (56, 56, 39),
    ],
)
def test_breast_cancer(tmp_path, lowest, dropped, malignant):
    folder = SHARED_DATA / "outliers" / "breast-cancer"
    sides = run_both("avf-clean", folder / "a.csv", folder / "b.csv", tmp_path, id="id", drop_lowest=lowest)
    ids = {row for side in sides for row in read(side.out / "outliers.csv")["id"]}
    assert (len(ids), len(ids & set(read(folder / "malignant.csv")["id"]))) == (dropped, malignant)


@needs_shared_data
@pytest.mark.parametrize(
    ("cut", "options"),
    [
        ("threshold", {"engine": "yao"}),
        ("drop_lowest", {"engine": "gmw"}),
        ("threshold", {"engine": "gmw", "output": "shares", "cell_bytes": 5}),
    ],
)
def test_mushroom(tmp_path, cut, options):
    a, b = (read(SHARED_DATA / "outliers" / "mushroom" / name) for name in ("a.csv", "b.csv"))
    scores = reference_scores(a, b)
    value = str(sorted(scores)[400]) if cut == "threshold" else "5%"
    check(tmp_path, a, b, scores, max_distinct=12, **options, **{cut: value})
