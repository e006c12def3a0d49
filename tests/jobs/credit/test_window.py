"""A scorecard from a sample of the rows is like the one from all rows. Both get the same noise."""

import random

import numpy as np
import pytest

from mpcnode.jobs.credit.scorecard import fit, run, window
from mpcnode.noise.release import Noise
from mpcnode.shared import label_counts
from tests.jobs.credit.reference import Plain, customers
from tests.support.jobs import run_both

ROWS, SAMPLE, MISSING = 6400, 800, 3


@pytest.fixture(autouse=True)
def seeded_share_files(monkeypatch):
    chance = random.Random(0)
    monkeypatch.setattr("secrets.token_hex", lambda size: chance.randbytes(size).hex())


@pytest.fixture
def scores(tmp_path, monkeypatch):
    monkeypatch.setattr(window, "_ROWS_A_WEIGHT", 0)

    def train(plain, window_rows, **options):
        monkeypatch.setattr(window, "FEWEST_ROWS", window_rows)
        a, b = run_both("train-scorecard", *plain.files, tmp_path, **options)
        assert a.bytes_against_plan == pytest.approx(1, abs=0.3)
        return plain.one_hot() @ plain.weights((a, b)) + a.report["intercept"]

    return train


@pytest.fixture
def no_draws(monkeypatch):
    """The default fit and penalty, on counts without noise, so that two tables can be compared."""
    monkeypatch.setattr(Noise, "add", lambda self, party, figure, values, sensitivity: values)


def with_a_group(sampled):
    """Some rows at even odds are missing in 10 of 12 features: the last 80, and the first `sampled`."""
    plain = customers(ROWS, features=12, k=MISSING, offset=-2.2, noise=2)
    group = np.r_[:sampled, -80:0]
    for number, buckets in enumerate(plain.buckets.values()):
        buckets[buckets == MISSING] = 1
        buckets[group] = MISSING if number < 10 else buckets[group]
    plain.label[group] = np.arange(len(group)) % 2
    return plain


def test_a_survey_takes_a_sample_to_the_fit_of_all_members(tmp_path, monkeypatch, scores):
    monkeypatch.setattr(label_counts, "_SLAB_ROWS", 2000)
    monkeypatch.setattr(window, "SLAB_ENTRIES", 8000)
    plain = customers(5000, noise=0.5).share(tmp_path, rows=ROWS)
    of_all = scores(plain, ROWS)
    assert np.std(scores(plain, SAMPLE) - of_all) < 0.04
    monkeypatch.setattr(fit, "NOISY_PASSES", fit.PASSES_BEFORE_SURVEY)
    assert np.std(scores(plain, SAMPLE) - of_all) > 0.06


def test_a_window_that_holds_all_members_is_no_sample(tmp_path, scores):
    plain = customers(500).share(tmp_path, rows=2000)
    assert scores(plain, SAMPLE) == pytest.approx(scores(plain, 2000), abs=0.06)


def test_a_group_that_the_sample_lacks_finds_its_odds_and_hides_one_more_row(tmp_path, scores, no_draws):
    odds = [scores(with_a_group(sampled).share(tmp_path), SAMPLE)[-80:].mean() for sampled in range(3)]
    assert odds == pytest.approx([0] * 3, abs=0.25)
    assert abs(np.diff(odds)).max() < 0.1  # about what the noise moves it by


def test_a_lone_bucket_that_the_sample_lacks_is_not_held_back_like_a_group(tmp_path, scores):
    plain = with_a_group(0)
    plain.buckets["b.x11"][-160:-80], plain.label[-160:-80] = MISSING, np.arange(80) % 2
    plain.share(tmp_path)
    assert (scores(plain, SAMPLE) - scores(plain, ROWS))[-160:-80].mean() == pytest.approx(0, abs=0.35)


def test_a_mix_of_common_buckets_that_the_sample_lacks_does_not_overshoot(tmp_path, scores):
    plain = customers(2 * ROWS, features=12, k=MISSING, offset=-5, noise=2)
    for number, buckets in enumerate(plain.buckets.values()):
        buckets[buckets == MISSING] = 1
        buckets[:-60:20] = MISSING
        buckets[-60:] = MISSING if number < 6 else 1
    plain.label[-60:] = np.arange(60) % 10 > 0
    plain.share(tmp_path)
    assert (scores(plain, 2 * SAMPLE) - scores(plain, 2 * ROWS))[-60:].mean() == pytest.approx(0, abs=0.7)


def test_a_step_does_not_throw_a_group_past_its_odds(tmp_path, scores):
    plain = with_a_group(0).share(tmp_path)
    assert scores(plain, SAMPLE, exact=True)[-80:].mean() == pytest.approx(0, abs=0.05)


def test_an_exact_fit_of_few_positives_reaches_the_optimum(tmp_path, scores):
    plain = customers(ROWS, features=6, offset=-6.5).share(tmp_path)
    assert 10 < plain.label.sum() < 50
    best = plain.scikit_learn().decision_function(plain.one_hot())
    assert np.std(scores(plain, SAMPLE, exact=True) - best) < 0.06


@pytest.mark.parametrize("options", [{"exact": True}, {"secret": True}, {"epsilon": 3.5}])
def test_a_weak_penalty_gets_all_rows(options):
    assert run._may_sample(run.ScorecardOptions.parse({}))
    assert not run._may_sample(run.ScorecardOptions.parse(options))


def test_a_split_that_holds_out_the_first_members_leaves_the_window_full(tmp_path, monkeypatch, scores):
    monkeypatch.setattr(fit, "NOISY_PASSES", 4)
    plain = customers(3000)
    plain.buckets["a.late"] = 1 * (np.arange(3000) < 2000)
    late = plain.share(tmp_path, split="a.late").files
    plain = Plain(
        {name: plain.buckets[name] for name in list(plain.buckets)[:-1]}, plain.label, plain.k, late
    )
    sampled, of_all = (scores(plain, rows, holdout="split") for rows in (400, 3000))
    assert np.std(sampled - of_all) < 0.1 < np.std(of_all) / 3


def test_traffic_shows_neither_overlap_nor_labels(tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "NOISY_PASSES", 4)
    monkeypatch.setattr(window, "_ROWS_A_WEIGHT", 0)
    monkeypatch.setattr(window, "FEWEST_ROWS", 32)
    traffic = []
    for plain in customers(200), customers(0), customers(30, offset=-99), customers(150, offset=99):
        a, b = run_both("train-scorecard", *plain.share(tmp_path, rows=200).files, tmp_path, min_bucket=0)
        assert abs(a.report["intercept"]) < 15 and abs(plain.weights((a, b))).max() < 4
        traffic.append([a.traffic, b.traffic])
    assert all(each == traffic[0] for each in traffic)
