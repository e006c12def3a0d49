"""What a model validation asks of a scorecard: trends, points, ranges, reasons and the lift."""

import math

import numpy as np
import polars as pl
import pytest
from sklearn.isotonic import isotonic_regression
from sklearn.metrics import roc_auc_score

from mpcnode.compute.shares import Bits, Ints
from mpcnode.errors import InputError
from mpcnode.jobs.credit.holdout import is_held_out
from mpcnode.jobs.credit.scorecard import fit
from mpcnode.jobs.credit.scorecard.monotone import Monotone
from mpcnode.shared.label_counts import Counts
from tests.jobs.credit.reference import Plain, apply_model, bucket_files, customers, people, plain_scores
from tests.support.jobs import run_all, run_both
from tests.support.parties import run_parties


@pytest.fixture(scope="module", autouse=True)
def three_passes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fit, "EXACT_PASSES", 3)
        patch.setattr(fit, "NOISY_PASSES", 3)
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, tables = tmp_path_factory.mktemp("trained"), people(0, 900, 800, "cab")
    options = {"holdout": "split", "monotone": True, "points": "600,50,20", "baseline": "c", "min_bucket": 70}
    return tables, run_all("train-scorecard", bucket_files(tables, folder), folder, exact=True, **options)


def card_of(side):
    return pl.read_csv(side.out / "scorecard.csv")


def test_the_nearest_monotone_weights_are_the_isotonic_regression():
    rng, features, k = np.random.default_rng(0), 30, 6
    weights, sizes = rng.integers(-500, 500, (features, k + 1)), rng.integers(1, 90, (features, k + 1))
    is_large, is_numeric = sizes > 25, np.arange(features) > 2
    is_large[-1] = False
    is_rising = np.arange(features) % 2 == 0
    rates = np.where(is_rising[:, None], np.arange(k + 1), k - np.arange(k + 1))

    def side(party):
        def ints(values):
            return Ints.public(party, np.append(values, 1).astype(np.uint64), 20)

        large, numeric = (Bits.public(party, flags.ravel(), 1) for flags in (is_large, is_numeric))
        monotone = Monotone(party, Counts(ints(sizes * rates), ints(sizes * 8), 0), large, numeric, k + 1, k)
        monotone.weigh(ints(sizes), 0)
        return monotone.nearest(Bits.public(party, np.append(weights, 7), 12)).to_values()

    *result, intercept = (np.bitwise_xor(*run_parties(side)).astype(np.int64) << 52) >> 52
    assert intercept == 7
    for number, row in enumerate(np.reshape(result, weights.shape)):
        own, large = weights[number], np.flatnonzero(is_large[number, :k])
        if is_numeric[number] and len(large):
            best = isotonic_regression(
                own[large], sample_weight=sizes[number, large], increasing=is_rising[number]
            )
            assert row[large] == pytest.approx(best, abs=1) and row[k] == own[k]
            assert (np.diff(row[:k]) * (1 if is_rising[number] else -1) >= 0).all()
        else:
            assert (row == own).all()


def test_monotone_straightens_numbers_and_leaves_categories(tmp_path):
    rng = np.random.default_rng(0)
    x, y, z = rng.integers(4, size=(3, 3000))
    x[x == 3] -= np.arange((x == 3).sum()) > 20
    odds = np.array([-1, 0.5, 0, 2])[x] + np.array([1, 0, 0.4, -1])[y] + np.array([0, 1, -1, 0])[z]
    plain = Plain({"a.x": x, "b.y": y, "b.z": z}, 1 * (rng.random(3000) < 1 / (1 + np.exp(-odds))), 4)
    with pytest.raises(InputError, match="which features are numbers"):
        run_both("train-scorecard", *plain.share(tmp_path).files, tmp_path, monotone=True)
    plain.share(tmp_path, kinds={"x": "number", "y": "date", "z": "text"})
    sides = run_both("train-scorecard", *plain.files, tmp_path, monotone=True)
    rising, falling, free = np.diff(plain.weights(sides).reshape(3, 5)[:, :4])
    assert rising[0] > 0.7 and (rising >= 0).all() and rising[2] == 0
    assert (falling <= 0).all() and falling.sum() < -1.4
    assert (free * [1, -1, 1] > 0.3).all()
    assert card_of(sides[0])["note"].to_list()[:5] == [None] * 3 + ["too small"] * 2


def test_the_card_has_ranges_notes_and_points(trained):
    card = card_of(trained[1]["a"])
    assert card.filter(feature="a.town")["range"].sort(nulls_last=True).to_list() == [
        "Ayr",
        "Ely",
        "Rye",
        "missing",
        None,
    ]
    assert card.filter(feature="a.town")["note"].to_list() == [None] * 3 + ["empty", "too small"]
    assert card["range"][0].startswith("below -0.") and card["range"][3].startswith("from 0.")
    assert card["points"].to_numpy() == pytest.approx(
        -20 / math.log(2) * card["weight"].to_numpy(), abs=0.006
    )
    *_, (name, _, intercept, _, _, points) = card_of(trained[1]["c"]).rows()
    assert name == "intercept" and points == pytest.approx(
        600 + 20 * math.log2(math.exp(-intercept) / 50), abs=0.006
    )


def test_split_holds_out_the_marked_rows(trained):
    scored, report = plain_scores(*trained).filter(test=1), trained[1]["c"].report
    assert report["auc"] == pytest.approx(roc_auc_score(scored["bad"], scored["score"]), abs=0.002)
    assert (
        report["lift"] == pytest.approx(report["auc"] - report["baseline_auc"])
        and report["lift_interval"][0] > 0
    )
    assert not any("auc" in key or "lift" in key for name in "ab" for key in trained[1][name].report)


def test_scores_with_points_reasons_and_unmatched_rows(tmp_path, trained):
    tables, card = people(1, 60, 40, "abc"), card_of(trained[1]["a"])
    tables = {"a": tables["b"], "b": tables["c"], "c": tables["a"]}
    sides = apply_model("score", tables, trained[1], tmp_path, {"a": {"unmatched": True}}, result_to="a")
    result = pl.read_csv(sides["a"].out / "scores.csv")
    assert result["id"].to_list() == tables["a"]["id"].to_list()
    assert result.filter(pl.col("id") >= 40).drop("id").null_count().row(0) == (20,) * 5
    result = result.filter(pl.col("id") < 40).join(tables["a"], "id")
    odds = np.exp(-result["score"].to_numpy())
    assert result["points"].to_numpy() == pytest.approx(600 + 20 * np.log2(odds / 50), abs=0.006)

    def cost(feature, bucket):
        points = card.filter(feature=f"a.{feature}").drop_nulls("range")
        return points["points"].max() - points.filter(bucket=bucket)["points"].item()

    edges = [float(name.split()[1]) for name in card["range"][1:4]]
    for row in result.to_dicts():
        x = 4 if row["x"] is None else sum(edge <= row["x"] for edge in edges)
        costs = {"x": cost("x", x), "town": cost("town", card.filter(range=row["town"])["bucket"].item())}
        expected = [name for name in sorted(costs, key=costs.get, reverse=True) if costs[name] > 0]
        assert [row["reason_1"], row["reason_2"]] == [*expected, None, None][:2]


def delong(label, *scores):
    """The standard error of the first model's AUC, less the second's if there is one."""
    wins = [np.sign(each[label == 1, None] - each[label == 0]) / 2 for each in scores]
    gaps = wins[0] - sum(wins[1:])
    return math.sqrt(sum(gaps.mean(axis).var() / gaps.shape[1 - axis] for axis in (0, 1)))


@pytest.mark.parametrize("exact", [True, False])
def test_the_baseline_and_its_intervals_match_delong(tmp_path, exact):
    plain = customers(6000, features=5).share(tmp_path)
    options = {"holdout": 0.5, "exact": exact}
    sides = run_both("train-scorecard", *plain.files, tmp_path, baseline="a", **options)
    test, own = (
        is_held_out(6000, 0.5),
        Plain({n: b for n, b in plain.buckets.items() if n < "b"}, plain.label, 5),
    )
    joint, alone = (
        plain.one_hot() @ plain.weights(sides),
        own.scikit_learn(~test).decision_function(own.one_hot()),
    )
    report, label = sides[0].report, plain.label[test]
    assert report["baseline_auc"] == pytest.approx(
        roc_auc_score(label, alone[test]), abs=0.003 if exact else 0.04
    )
    for name, scores in ("auc", [joint]), ("baseline_auc", [alone]), ("lift", [joint, alone]):
        low, high = report[f"{name}_interval"]
        assert (
            0.95
            < (high - low) / 3.92 / delong(label, *(each[test] for each in scores))
            < (1.35 if exact else 3.5)
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "a"}, "Add --holdout"),
        ({"baseline": "b", "holdout": 0.3, "use": "a.*"}, "none of the features"),
        ({"baseline": "a", "holdout": 0.3, "use": "A.*"}, "nothing to compare"),
        ({"use": "c.*"}, "only those of 'a'"),
        ({"holdout": "split"}, "--split COLUMN"),
        *(({"points": points}, "600,50,20") for points in ("600", "600,0,20", "600,50,nan", "a,b,c")),
    ],
)
def test_options_that_cannot_work(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_both("train-scorecard", *customers(9).share(tmp_path).files, tmp_path, **options)
