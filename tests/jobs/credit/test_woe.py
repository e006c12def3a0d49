import numpy as np
import polars as pl
import pytest

from mpcnode.jobs.credit.woe import WoeOptions
from mpcnode.shared import label_counts
from tests.jobs.credit.reference import Plain, customers
from tests.support.jobs import run_both


def rate(plain, folder, exact=True, **options):
    return run_both("woe-iv", *plain.files, folder, exact=exact, **options)


def values_of(side):
    return dict(pl.read_csv(side.out / "iv.csv").select("feature", "iv").rows())


def check_values(plain, side):
    values = values_of(side)
    assert values == pytest.approx({feature: plain.woe(feature)[2] for feature in plain.buckets}, abs=2e-4)
    assert list(values.values()) == sorted(values.values(), reverse=True)


@pytest.mark.parametrize("engine", ["gmw", "yao"])
def test_values_and_tables_match_the_plaintext(tmp_path, engine):
    plain = customers(400, features=5).share(tmp_path, rows=500)
    sides = rate(plain, tmp_path, reveal_woe=True, min_bucket=75, engine=engine)
    hidden = 0
    for name, side in zip("ab", sides, strict=True):
        check_values(plain, side)
        table = pl.read_csv(side.out / "woe.csv")
        own = [feature for feature in plain.buckets if feature.startswith(name)]
        assert table["feature"].unique(maintain_order=True).to_list() == own
        for feature in own:
            woe, sizes, _ = plain.woe(feature)
            hidden += np.count_nonzero(woe[sizes < 75])
            assert table.filter(feature=feature)["woe"].to_numpy() == pytest.approx(
                woe * (sizes >= 75), abs=6e-4
            )
        assert [chart["title"].partition(": ")[2] for chart in side.report["charts"]] == ["", *own]
    assert hidden


def test_odd_tables_are_right_and_cost_the_same(tmp_path):
    rng = np.random.default_rng(0)
    buckets = rng.choice([0, 1, 4, 7], 60)
    labels = {
        "mixed": rng.integers(2, size=60),
        "one class in each bucket": (buckets == 4).astype(int),
        "one positive": (np.arange(60) == 9).astype(int),
        "all 0": np.zeros(60, int),
        "all 1": np.ones(60, int),
        "one row": np.ones(1, int),
        "no match": np.ones(0, int),
    }
    traffic = []
    for label in labels.values():
        columns = {"a.x": buckets[: len(label)], "b.constant": np.full(len(label), 3)}
        plain = Plain(columns, label, 7).share(tmp_path, rows=60)
        sides = rate(plain, tmp_path, reveal_woe=True, min_bucket=0)
        check_values(plain, sides[1])
        assert pl.read_csv(sides[0].out / "woe.csv")["woe"].to_numpy() == pytest.approx(
            plain.woe("a.x")[0], abs=6e-4
        )
        traffic.append([side.traffic for side in sides])
    assert all(other == traffic[0] for other in traffic)


def test_a_table_without_rows(tmp_path):
    plain = customers(0).share(tmp_path)
    check_values(plain, rate(plain, tmp_path)[0])


def test_one_positive_among_256_buckets_in_slabs_and_lanes(tmp_path, monkeypatch):
    monkeypatch.setattr(label_counts, "_SLAB_ENTRIES", 100_000)
    buckets = np.random.default_rng(0).integers(257, size=1023)
    plain = Plain({"b.x": buckets}, (np.arange(1023) == 0).astype(int), 256).share(tmp_path)
    a, _ = rate(plain, tmp_path)
    assert len(a.frames) == 3 and plain.woe("b.x")[2] > 500
    assert values_of(a)["b.x"] == pytest.approx(plain.woe("b.x")[2], abs=1e-3)


def test_result_to_and_use(tmp_path):
    plain = customers(200).share(tmp_path)
    a, b = rate(plain, tmp_path, result_to="b", use="b.x3, A.X0")
    assert values_of(b) == pytest.approx({name: plain.woe(name)[2] for name in ("a.x0", "b.x3")}, abs=2e-4)
    assert [path.name for path in b.out.iterdir()] == ["iv.csv"]
    assert not list(a.out.iterdir()) and not a.report["charts"]


def test_the_sides_agree_on_use_in_any_order():
    assert WoeOptions.parse({"use": "a.x,b.y"}).agreed() == WoeOptions.parse({"use": "b.y, a.x"}).agreed()


def test_a_peers_column_name_is_inert(tmp_path):
    plain = Plain({"b.x;=1+1\x1b[2J": np.arange(4) % 2}, np.arange(4) // 2, 2).share(tmp_path)
    assert list(values_of(rate(plain, tmp_path)[0])) == ["b.x;'=1+1\\x1b[2J"]


def test_special_buckets_count_and_the_split_is_no_feature(tmp_path):
    plain = customers(300, features=2, k=5)
    plain.buckets["a.test"] = np.arange(300) % 2
    stored = Plain(plain.buckets, plain.label, 3).share(tmp_path, special=2, split="a.test")
    a, _ = rate(stored, tmp_path, reveal_woe=True)
    del plain.buckets["a.test"]
    check_values(plain, a)
    assert a.report["charts"][1]["labels"][3:] == ["missing", "special 1", "special 2"]
    assert a.report["source_runs"] == {"psi-bucketize": "run-1"}


def test_many_buckets_of_several_features_beside_padding(tmp_path):
    plain = customers(700, features=3, k=102).share(tmp_path, rows=900)
    check_values(plain, rate(plain, tmp_path)[0])
