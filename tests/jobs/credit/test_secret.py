"""Models that stay in shares: boosted trees, and train-scorecard --secret."""

from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from mpcnode.errors import InputError, RefusedError
from mpcnode.jobs.credit.holdout import is_held_out
from mpcnode.jobs.credit.lightgbm import to_lightgbm
from mpcnode.jobs.credit.scorecard import fit
from mpcnode.jobs.credit.secret import read_secret
from mpcnode.jobs.credit.trees import boost
from mpcnode.sharefile.format import read_shares, reveal, write_shares
from tests.jobs.credit.reference import Plain, apply_model, auc_and_ks, bucket_files, customers, people
from tests.support.jobs import run_all, run_both

FOREST = {"trees": 3, "depth": 3, "rate": 0.5}
FIXTURES = Path(__file__).with_name("model_shares_v1")


def booster(first, second):
    return lightgbm.Booster(model_str=to_lightgbm(first, second))


def on_buckets(plain, sides):
    buckets = np.column_stack(list(plain.buckets.values()))
    return booster(*(side.out for side in sides)).predict(
        np.where(buckets == plain.k, np.nan, buckets), raw_score=True
    )


def on_tables(tables, trained):
    """The rows that all hold, with LightGBM's scores."""
    model, joined = (
        booster(trained["a"].out, trained["b"].out),
        next(iter(tables.values())).select("id", "bad"),
    )
    for name, table in tables.items():
        features = read_secret(trained[name].out / "model.shares", "m")[1].features
        edges = features["x"].edges[1:]
        own = {f"{name}.x": pl.col("x"), f"{name}.x.bucket": sum(pl.col("x") >= edge for edge in edges)}
        if "town" in features:
            own[f"{name}.town.bucket"] = pl.col("town").replace_strict(features["town"].categories, range(3))
        joined = joined.join(table.select("id", **own), "id", maintain_order="left")
    return joined.with_columns(score=model.predict(joined[model.feature_name()].to_numpy(), raw_score=True))


@pytest.fixture(scope="module", params=[("train-trees", "cab"), ("train-scorecard", "ab")], ids=str)
def model(request, tmp_path_factory):
    (job, owners), folder = request.param, tmp_path_factory.mktemp("secret")
    tables, options = people(0, 900, 800, owners), FOREST if job == "train-trees" else {"secret": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fit, "EXACT_PASSES", 2)
        options = options | {"holdout": "split", "baseline": owners[0], "exact": True}
        return owners, tables, run_all(job, bucket_files(tables, folder), folder, **options)


def test_only_the_rating_is_opened_and_it_is_the_models(model):
    owners, tables, trained = model
    held_out = on_tables(tables, trained).filter(pl.col("id") % 3 == 2)
    report = trained[owners[0]].report
    assert report["auc"] == pytest.approx(roc_auc_score(held_out["bad"], held_out["score"]), abs=0.003)
    assert report["auc"] > 0.75 and report["lift"] > 0.05
    assert {key for key, _ in trained["a"].report["openings"]} == {"masked values", "quality", "curves"}
    assert all([path.name for path in side.out.iterdir()] == ["model.shares"] for side in trained.values())


def test_score_and_evaluate_agree_with_lightgbm(tmp_path, model):
    owners, _, trained = model
    tables, to = people(1, 300, 200, owners), owners[0]
    expected = on_tables(tables, trained)
    result = pl.read_csv(apply_model("score", tables, trained, tmp_path, result_to=to)[to].out / "scores.csv")
    assert result["id"].to_list() == expected["id"].to_list() and expected["score"].n_unique() > 15
    assert result["score"].to_numpy() == pytest.approx(expected["score"].to_numpy(), abs=1e-6)
    report = apply_model("evaluate", tables, trained, tmp_path, {to: {"label": "bad"}}, exact=True)[to].report
    auc, ks = auc_and_ks(expected["bad"], expected["score"])
    assert report["auc"] == pytest.approx(auc, abs=0.005) and report["ks"] == pytest.approx(ks, abs=0.05)


def test_results_go_to_the_training_labels_owner_unless_exact(tmp_path, model):
    owners, _, trained = model
    tables, other = people(1, 20, 10, owners), owners[1]
    with pytest.raises(RefusedError, match="that party alone"):
        apply_model("score", tables, trained, tmp_path, result_to=other)
    tables[other] = tables[other].with_columns(bad=pl.col("id") % 2)
    with pytest.raises(RefusedError, match="that party alone"):
        apply_model("evaluate", tables, trained, tmp_path, {other: {"label": "bad"}}, result_to=other)
    assert (
        apply_model("score", tables, trained, tmp_path, result_to=other, exact=True)[other].report["matches"]
        == 10
    )


@pytest.mark.parametrize(("rows", "sample_rows"), [(3000, 8191), (12_000, 1023)])
def test_trees_find_an_interaction_as_scikit_learn_does(tmp_path, monkeypatch, rows, sample_rows):
    monkeypatch.setattr(boost, "SAMPLE_ROWS", sample_rows)
    monkeypatch.setattr(boost, "_LEAF_ROWS", 4 * sample_rows)
    rng = np.random.default_rng(0)
    x = rng.integers(5, size=(4, 23_000))
    odds = -1.5 + 2 * ((x[0] > 1) & (x[1] < 2)) + 1.5 * np.isin(x[2], [0, 4]) + 0.2 * x[0]
    label, names = 1 * (rng.random(23_000) < 1 / (1 + np.exp(-odds))), ["a.x", "b.y", "b.z", "a.useless"]
    plain, fresh = (
        Plain(dict(zip(names, x[:, part], strict=True)), label[part], 4) for part in np.s_[:3000, 3000:]
    )
    sides = run_both("train-trees", *plain.share(tmp_path, rows).files, tmp_path, trees=6, depth=3, rate=0.6)
    theirs = HistGradientBoostingClassifier(max_iter=6, max_depth=3, learning_rate=0.6).fit(
        x.T[:3000], plain.label
    )
    scores = on_buckets(fresh, sides)
    assert (
        roc_auc_score(fresh.label, scores)
        > roc_auc_score(fresh.label, theirs.decision_function(x.T[3000:])) - 0.008
    )
    assert np.mean(1 / (1 + np.exp(-scores))) == pytest.approx(fresh.label.mean(), abs=0.03)
    assert 0.5 < sides[0].bytes_against_plan < 1.5


def test_a_secret_scorecard_has_no_noise(tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "EXACT_PASSES", 5)
    plain = customers(900).share(tmp_path)
    sides = run_both("train-scorecard", *plain.files, tmp_path, secret=True, holdout=0.3, min_bucket=0)
    expected = plain.scikit_learn(~is_held_out(900, 0.3)).decision_function(plain.one_hot())
    assert on_buckets(plain, sides) == pytest.approx(expected, abs=0.15)
    assert sides[0].report["noise"]["sigma"].keys() == {"score bands"}
    with pytest.raises(InputError, match="holds no edges"):
        apply_model("score", people(0, 5), dict(zip("ab", sides, strict=True)), tmp_path, result_to="a")


def test_traffic_shows_neither_overlap_nor_labels_and_a_rerun_repeats(tmp_path):
    tables = [customers(300, k=16), customers(0, k=16), customers(30, k=16, offset=99)]
    runs = [
        run_both("train-trees", *plain.files, tmp_path, trees=2, depth=2, holdout=0.3)
        for plain in [*(plain.share(tmp_path, rows=300) for plain in tables), tables[0]]
    ]
    assert all([a.traffic, b.traffic] == [side.traffic for side in runs[0]] for a, b in runs)
    assert runs[0][0].report["auc"] == runs[-1][0].report["auc"]
    run_both("train-trees", *customers(0).share(tmp_path).files, tmp_path, trees=1, depth=1, holdout=0.5)


def test_version_1_opens_and_a_later_one_is_refused(tmp_path):
    files = FIXTURES / "a.shares", FIXTURES / "b.shares"
    assert reveal(*files).shape == (3, 15)
    scores = booster(*files).predict(np.array([[1, 1, 0], [-1, np.nan, 2]]), raw_score=True)
    assert scores == pytest.approx([0.8193359375, -1.171875])
    table = read_shares(files[0])
    for changes, message in ({"model_format": 2}, "Upgrade mpcnode"), ({"depth": 2}, "does not hold a model"):
        write_shares(replace(table, public=table.public | changes), tmp_path / "changed.shares")
        with pytest.raises(InputError, match=message):
            read_secret(tmp_path / "changed.shares", "m")


def test_applying_a_model_sends_the_same_whatever_the_overlap(tmp_path, model):
    owners, _, trained = model
    for job, own in ("score", None), ("evaluate", {owners[0]: {"label": "bad"}}):
        first, second = (
            apply_model(job, people(common, 30, common, owners), trained, tmp_path, own, result_to=owners[0])
            for common in (0, 30)
        )
        assert [side.traffic for side in first.values()] == [side.traffic for side in second.values()]
