import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from mpcnode.compute.shares import Ints
from mpcnode.errors import InputError
from mpcnode.jobs.credit import trainable
from mpcnode.jobs.credit.holdout import is_held_out
from mpcnode.jobs.credit.scorecard import ScorecardOptions, fit, window
from mpcnode.jobs.credit.scorecard.centre import centre
from mpcnode.jobs.credit.scorecard.penalty import Strengths
from mpcnode.noise.accounting import noise_multiplier
from mpcnode.shared.label_counts import SharedRows
from tests.jobs.credit.reference import Plain, auc_and_ks, credit_default, customers
from tests.support.jobs import needs_shared_data, run_both
from tests.support.parties import run_parties
from tests.support.sharing import flag_shares, sum_shares


@pytest.fixture
def few_passes(monkeypatch):
    monkeypatch.setattr(fit, "EXACT_PASSES", 3)


def train(plain, folder, **options):
    return run_both("train-scorecard", *plain.files, folder, exact=True, **options)


def auc_gap(plain, sides):
    one_hot = plain.one_hot()
    ours, theirs = one_hot @ plain.weights(sides), plain.scikit_learn().decision_function(one_hot)
    return abs(roc_auc_score(plain.label, ours) - roc_auc_score(plain.label, theirs))


def test_weights_and_holdout_figures_match_the_plaintext(tmp_path):
    plain = customers(1500).share(tmp_path, rows=2000)
    a, b = train(plain, tmp_path, holdout="30%")
    assert a.bytes_against_plan == pytest.approx(1, abs=0.2)
    held_out = is_held_out(2000, 0.3)[:1500]
    assert held_out.sum() == 450
    weights, expected = plain.weights((a, b)), plain.scikit_learn(~held_out)
    assert weights == pytest.approx(expected.coef_[0], abs=0.15)
    scores = plain.one_hot() @ weights
    assert scores + a.report["intercept"] == pytest.approx(
        expected.decision_function(plain.one_hot()), abs=0.1
    )
    auc, ks = auc_and_ks(plain.label[held_out], scores[held_out])
    assert a.report["auc"] == pytest.approx(auc, abs=0.002)
    assert a.report["ks"] == pytest.approx(ks, abs=0.015)

    assert not {"auc", "ks", "intercept"} & set(b.report)
    for side, features in (a, {"a.x0", "a.x2", "intercept"}), (b, {"b.x1", "b.x3"}):
        assert set(pl.read_csv(side.out / "scorecard.csv")["feature"]) == features
        assert [path.name for path in side.out.iterdir()] == ["scorecard.csv"]
        assert "--reveal-edges" in side.report["notices"][0]


def test_rare_labels_and_strongly_correlated_features(tmp_path):
    plain = customers(3000, features=6, offset=-4.9, noise=0.15).share(tmp_path)
    assert 0.015 < plain.label.mean() < 0.025
    assert auc_gap(plain, train(plain, tmp_path)) < 0.005


def test_a_rare_label_that_is_common_in_a_few_buckets(tmp_path):
    rng, plain = np.random.default_rng(1), customers(3000, features=2, offset=-6)
    is_late = rng.random(3000) < 0.03
    plain.label |= is_late & (rng.random(3000) < 0.4)
    plain.buckets |= {f"a.late{copy}": 1 * (is_late ^ (rng.random(3000) < 0.002)) for copy in range(5)}
    assert auc_gap(plain, train(plain.share(tmp_path), tmp_path)) < 0.005


def test_rows_of_several_slabs(tmp_path, monkeypatch):
    monkeypatch.setattr(window, "SLAB_ENTRIES", 8000)
    monkeypatch.setattr(fit, "EXACT_PASSES", 6)
    plain = customers(500, noise=0.5).share(tmp_path, rows=700)
    assert auc_gap(plain, train(plain, tmp_path, min_bucket=0)) < 0.005


def test_the_engine_changes_no_weight(tmp_path, few_passes):
    plain = customers(41).share(tmp_path, rows=60)
    by_yao, by_gmw = (
        plain.weights(train(plain, tmp_path, min_bucket=0, engine=engine)) for engine in ("yao", "gmw")
    )
    assert by_yao.any() and (by_yao == by_gmw).all()


def test_small_buckets_show_zero_and_the_label_may_be_bs(tmp_path, few_passes):
    buckets = np.repeat([0, 1, 2], [49, 50, 101])
    label = np.concatenate([np.ones(49, int), np.arange(50) % 2, np.arange(101) % 9 == 0])
    plain = Plain({"a.x": buckets, "a.unused": buckets}, label, 2).share(tmp_path, rows=300, label="b.bad")
    a, b = train(plain, tmp_path, use="a.x")
    small, middle, large = pl.read_csv(a.out / "scorecard.csv")["weight"]
    assert small == 0 and large < middle != 0
    assert pl.read_csv(b.out / "scorecard.csv").rows() == [
        ("intercept", None, b.report["intercept"], None, None, None)
    ]


@pytest.mark.parametrize("label", [0, 1])
def test_a_features_weights_do_not_add_up_to_a_hidden_rows_label(tmp_path, label):
    plain = customers(300, features=2, k=3)
    plain.buckets["b.x1"][7], plain.label[7] = 3, label
    weights = plain.weights(train(plain.share(tmp_path), tmp_path)).reshape(2, 4)
    assert weights[1, :3].all() and weights[1, 3] == 0
    assert weights.sum(axis=1) == pytest.approx([0, 0], abs=0.002)


def test_centring_leaves_only_differences_unless_many_rows_are_hidden():
    counts = np.array([[50, 60, 70, 1], [50, 60, 70, 1], [50, 49, 1, 0], [9, 0, 0, 0], [50, 50, 50, 50]])
    weights = np.array([[9, 2, -1, 0], [-11, -18, -21, 0], [5, 0, 0, 0], [0, 0, 0, 0], [-128, 127, 127, 127]])
    rng = np.random.default_rng(0)
    weight_shares = sum_shares(rng, np.append(weights, 100).astype(np.uint64))
    count_shares, is_large = sum_shares(rng, counts.astype(np.uint64)), flag_shares(rng, counts.ravel() >= 50)

    def side(party):
        me = party.index
        return centre(
            party, Ints(me, weight_shares[me], 64), 8, Ints(me, count_shares[me], 9), is_large[me], 50
        )

    first, second = run_parties(side)
    *centred, intercept = (first + second).values.astype(np.int64).tolist()
    assert centred == [6, -1, -4, 0] * 2 + [5, 0, 0, 0] + [0] * 4 + [-191, 64, 64, 64]
    assert intercept == 100 + 3 - 17 + 63


def test_traffic_shows_neither_overlap_nor_labels(tmp_path, few_passes):
    tables = [customers(100), customers(0), customers(30, offset=-99), customers(70, offset=99)]
    runs = [train(plain.share(tmp_path, rows=100), tmp_path, holdout=0.2, min_bucket=5) for plain in tables]
    assert all([a.traffic, b.traffic] == [side.traffic for side in runs[0]] for a, b in runs)
    assert [(a.report["auc"], a.report["ks"]) for a, _ in runs[1:]] == [(0.5, 0)] * 3
    assert not tables[1].weights(runs[1]).any() and runs[1][0].report["intercept"] == 0
    assert runs[2][0].report["intercept"] < -3 and runs[3][0].report["intercept"] > 3


def test_a_table_without_rows(tmp_path, few_passes):
    plain = customers(0).share(tmp_path)
    assert not plain.weights(train(plain, tmp_path, holdout="50%")).any()


def test_limits(tmp_path):
    largest = SharedRows(
        np.broadcast_to(0, trainable.MAX_ROWS), None, np.empty((trainable.MAX_FEATURES, 0)), 257
    )
    for sigma in 0, 1.644 * 301**0.5, noise_multiplier(0.01) * 301**0.5:
        rings = window.Rings.of(largest, fit.EXACT_PASSES, sigma, Strengths.for_noise(sigma).largest_pull)
        assert rings.curvature <= 64 and rings.gradient <= 48
    with pytest.raises(InputError, match=r"at most 300 features.*--use"):
        train(customers(2, features=301).share(tmp_path), tmp_path)


def test_edges_that_show_no_match_are_an_error(tmp_path):
    a = pl.DataFrame({"id": ["001", "002"], "x": [1, 2], "bad": [0, 1]})
    b = pl.DataFrame({"id": ["C1", "C2"], "y": [1, 2]})
    sides = run_both("psi-bucketize", a, b, tmp_path, id="id", label="bad", reveal_edges=True)
    with pytest.raises(InputError, match=r"no id matched.*ids in one format"):
        run_both("train-scorecard", *(side.out / "buckets.shares" for side in sides), tmp_path)


def test_holdout_spellings():
    assert {ScorecardOptions.parse({"holdout": text}).holdout for text in ("30%", " 30 %", "0.3", 0.3)} == {
        0.3
    }
    for text in ("30", "95%", "-1%", "nan", "a third", ""):
        with pytest.raises(InputError, match="such as 30%"):
            ScorecardOptions.parse({"holdout": text})


@needs_shared_data
def test_the_credit_default_table(tmp_path):
    plain = credit_default(tmp_path)
    for exact, most in (True, 1e-4), (False, 0.012):
        ranking = pl.read_csv(run_both("woe-iv", *plain.files, tmp_path, exact=exact)[0].out / "iv.csv")
        assert np.mean([abs(iv - plain.woe(feature)[2]) for feature, iv, _ in ranking.rows()]) < most
    assert auc_gap(plain, train(plain, tmp_path)) < 0.005
