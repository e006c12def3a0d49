"""The default results: what they hide, how good they are, and when they repeat."""

import math
import random
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from mpcnode.errors import InputError
from mpcnode.jobs.credit import scorecard, woe
from mpcnode.jobs.credit.holdout import is_held_out
from mpcnode.jobs.credit.scorecard import fit
from mpcnode.jobs.spec import Source, Spending
from mpcnode.sharefile import format as sharefile
from tests.jobs.credit.reference import Plain, auc_and_ks, customers
from tests.support.jobs import run_both


@pytest.fixture(autouse=True)
def seeded_share_files(monkeypatch):
    chance = random.Random(0)
    monkeypatch.setattr("secrets.token_hex", lambda size: chance.randbytes(size).hex())


@pytest.fixture
def two_passes(monkeypatch):
    monkeypatch.setattr(fit, "NOISY_PASSES", 2)


def rate(plain, folder, **options):
    """The IVs and their errors, in the order of the features, and b's report."""
    _, b = run_both("woe-iv", *plain.files, folder, **options)
    rows = {feature: figures for feature, *figures in pl.read_csv(b.out / "iv.csv").rows()}
    return *np.array([rows[feature] for feature in plain.buckets]).T, b.report


def advantage(truth, guesses):
    return abs(roc_auc_score(truth, guesses) - 0.5)


@pytest.mark.parametrize("exact", [False, True])
def test_only_exact_weights_of_useless_features_add_up_to_the_labels(tmp_path, monkeypatch, exact):
    monkeypatch.setattr(fit, "EXACT_PASSES", 5)
    rng = np.random.default_rng(0)
    buckets = {f"b.x{number}": rng.permutation(1000) // 100 for number in range(100)}
    plain = Plain(buckets, (rng.random(1000) < 0.3).astype(int), 10).share(tmp_path)
    sides = run_both("train-scorecard", *plain.files, tmp_path, exact=exact)
    auc = roc_auc_score(plain.label, plain.one_hot() @ plain.weights(sides))
    assert auc > 0.95 if exact else auc < 0.75
    assert any("noise is large" in notice for notice in sides[1].report["notices"]) != exact
    assert any("can show single rows" in line for line in sides[1].report["learned"]) == exact


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("kind", ["flags", "near copies"])
def test_only_exact_values_show_single_rows(tmp_path, kind, exact):
    rng = np.random.default_rng(0)
    is_matched, label = np.arange(250) % 4 > 0, (rng.random(600) < 0.25).astype(int)
    base = (
        np.zeros(600, int) if kind == "flags" else np.where(rng.random(600) < 0.4, label, np.arange(600) % 2)
    )
    base[:250] = 0
    buckets = {f"b.x{row}": base ^ (np.arange(600) == row) * is_matched[row] for row in range(250)}
    plain = Plain(buckets | {"b.base": base}, label, 2).share(tmp_path)
    values = rate(plain, tmp_path, exact=exact)[0]
    changes = values[:-1] - values[-1]
    of_match = advantage(is_matched, abs(changes))
    of_label = advantage(label[:250][is_matched], changes[is_matched])
    assert min(of_match, of_label) > 0.45 if exact else max(of_match, of_label) < 0.22


def test_values_are_unbiased_and_their_errors_are_honest(tmp_path):
    plain = customers(5000, features=60, k=8, noise=3).share(tmp_path)
    values, errors, report = rate(plain, tmp_path)
    misses = values - [plain.woe(feature)[2] for feature in plain.buckets]
    assert abs(misses.mean()) < 0.007  # about 0.011 with the bias left in
    assert 0.5 < np.sqrt(np.mean((misses / errors) ** 2)) < 1.7
    assert report["noise"]["sigma"]["buckets"] == pytest.approx(1.644 * math.sqrt(60), abs=0.01)
    assert "--exact" in report["notices"][0]


def test_the_noisy_size_decides_which_buckets_show(tmp_path):
    plain = Plain({f"b.x{n}": np.arange(100) // 50 for n in range(20)}, np.arange(100) % 3 // 2, 2)
    _, b = run_both("woe-iv", *plain.share(tmp_path).files, tmp_path, reveal_woe=True)
    hidden = pl.read_csv(b.out / "woe.csv").filter(pl.col("bucket") < 2)["woe"] == 0
    assert 4 < hidden.sum() < 36


def test_a_scorecard_loses_little_and_rates_itself(tmp_path):
    plain = customers(8000, features=6).share(tmp_path)
    a, b = run_both("train-scorecard", *plain.files, tmp_path, holdout="40%")
    held_out, one_hot = is_held_out(8000, 0.4), plain.one_hot()
    scores = one_hot @ plain.weights((a, b)) + a.report["intercept"]
    auc, ks = auc_and_ks(plain.label[held_out], scores[held_out])
    best = plain.scikit_learn(~held_out).decision_function(one_hot)
    assert auc > roc_auc_score(plain.label[held_out], best[held_out]) - 0.008
    assert np.mean(1 / (1 + np.exp(-scores[~held_out]))) == pytest.approx(
        plain.label[~held_out].mean(), abs=0.005
    )
    assert a.report["auc"] == pytest.approx(auc, abs=0.02) and a.report["ks"] == pytest.approx(ks, abs=0.05)
    assert a.report["noise"]["sigma"] == pytest.approx(
        {"buckets": 1.644 * 7**0.5, "score bands": 1.644}, abs=0.01
    )
    assert not any("noise" in notice for notice in a.report["notices"])
    assert a.bytes_against_plan == pytest.approx(1, abs=0.2)


def test_odd_tables_cost_the_same_and_give_modest_figures(tmp_path, two_passes):
    traffic = []
    for plain in customers(0), customers(70, offset=99), customers(100, offset=-99):
        files = plain.share(tmp_path, rows=100).files
        a, b = run_both("train-scorecard", *files, tmp_path, holdout=0.2, min_bucket=0)
        assert abs(a.report["intercept"]) < 15 and 0 <= a.report["auc"] <= 1 and 0 <= a.report["ks"] <= 1
        assert sum("noise is large" in notice for notice in a.report["notices"]) == 2
        traffic.append([a.traffic, b.traffic])
    assert traffic[0] == traffic[1] == traffic[2]


def test_a_rerun_repeats_a_scorecard(tmp_path, two_passes):
    plain = customers(500).share(tmp_path)
    first, second = (
        run_both("train-scorecard", *plain.files, tmp_path, holdout=0.3, link=link)
        for link in ("near", "far")
    )
    assert plain.weights(first).any() and (plain.weights(first) == plain.weights(second)).all()
    assert first[0].report["auc"] == second[0].report["auc"]


def test_only_the_same_options_on_the_same_files_repeat(tmp_path):
    plain = customers(1000).share(tmp_path)
    first, _, report = rate(plain, tmp_path)
    assert report["noise"]["repeats"] and (rate(plain, tmp_path, engine="yao")[0] == first).all()
    assert (rate(plain, tmp_path, min_bucket=49)[0] != first).any()
    table = sharefile.read_shares(plain.files[0])
    plain.files[0] = tmp_path / "rewritten.shares"
    sharefile.write_shares(table, plain.files[0])
    assert (rate(plain, tmp_path)[0] != first).any()


def test_files_without_a_seed_get_fresh_noise_and_say_so(tmp_path, monkeypatch):
    plain = customers(1000).share(tmp_path)
    monkeypatch.setattr(
        "mpcnode.jobs.credit.shares.read_shares",
        lambda *file: replace(sharefile.read_shares(*file), noise_key=None),
    )
    (first, _, report), (second, _, _) = (rate(plain, tmp_path) for _ in range(2))
    assert (first != second).any() and not report["noise"]["repeats"]
    assert "spends ε again" in report["notices"][-1]


def test_what_a_run_spends(tmp_path):
    files = [customers(9).share(tmp_path).files[0] for _ in range(2)]

    def spent(job=woe.JOB, file=files[0], **values):
        options = job.options.parse(values)
        return job.spending(options, job.prepare(Source(file, "a", tmp_path), options))

    assert spent() == spent(engine="gmw", epsilon="3") and spent().epsilon == 3
    runs = [spent(), spent(epsilon=1), spent(use="a.x0"), spent(file=files[1]), spent(scorecard.JOB)]
    assert len({run.fingerprint for run in runs} - {None}) == 5
    assert spent(exact=True) == Spending(math.inf, None)


@pytest.mark.parametrize("epsilon", [0, -1, 10.1, "nan", "inf"])
def test_epsilon_has_limits(epsilon):
    with pytest.raises(InputError, match="--epsilon"):
        woe.WoeOptions.parse({"epsilon": epsilon})
