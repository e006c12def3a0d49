from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

from mpcnode.compute import circuits
from mpcnode.compute.shares import Bits
from mpcnode.errors import RefusedError
from mpcnode.jobs.credit.evaluate.run import FINE_BANDS, SHOWN_BANDS
from mpcnode.jobs.credit.intervals import auc_interval, auc_variances
from mpcnode.jobs.credit.quality import EXACT_BANDS, NOISY_BANDS, band_of
from mpcnode.jobs.credit.scorecard import fit
from tests.jobs.credit.reference import apply_model, auc_and_ks, bucket_files, people, plain_scores
from tests.support.jobs import run_all
from tests.support.parties import run_parties


def train(owners, folder):
    files = bucket_files(people(0, 600, owners=owners), folder)
    with patch.multiple(fit, EXACT_PASSES=2):
        return run_all("train-scorecard", files, folder, min_bucket=0, exact=True)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return train("ab", tmp_path_factory.mktemp("pair"))


def evaluate(tables, trained, folder, **options):
    return apply_model("evaluate", tables, trained, folder, {next(iter(tables)): {"label": "bad"}}, **options)


@pytest.mark.parametrize("owners", ["ab", "ca", "dbc"])
def test_exact_figures_and_bands_match_the_plaintext(tmp_path, owners, pair):
    trained, tables = pair if owners == "ab" else train(owners, tmp_path), people(1, 500, 400, owners)
    tables[owners[0]] = tables[owners[0]].head(480)
    sides, scored = evaluate(tables, trained, tmp_path, exact=True), plain_scores(tables, trained)
    report = sides[owners[0]].report
    assert [report["auc"], report["ks"]] == pytest.approx(
        auc_and_ks(scored["bad"], scored["score"]), abs=0.003
    )
    assert [chart["title"] for chart in report["charts"]] == ["ROC curve", "Calibration", "Gains"]
    bands = pl.read_csv(sides[owners[0]].out / "bands.csv")
    assert bands.select("rows", "positives").sum().row(0) == (len(scored), scored["bad"].sum())
    for low, high, rows, positives, prediction in bands.rows():
        inner, outer = (
            scored.filter(pl.col("score").is_between(low + by, high - by)) for by in (0.002, -0.002)
        )
        assert len(inner) <= rows <= len(outer) and inner["bad"].sum() <= positives <= outer["bad"].sum()
        if len(inner) == len(outer):
            assert prediction == pytest.approx((1 / (1 + np.exp(-inner["score"]))).mean(), abs=0.008)
    for name in sides.keys() - {owners[0]}:
        assert (
            not list(sides[name].out.iterdir())
            and not {"auc", "charts", "rated_rows"} & sides[name].report.keys()
        )


def test_noise_is_fresh_and_small(tmp_path, pair):
    tables = people(2, 4000, 3000)
    scored, runs = plain_scores(tables, pair), [evaluate(tables, pair, tmp_path)["a"] for _ in range(2)]
    assert len({(side.out / "bands.csv").read_text() for side in runs}) == 2
    report = runs[0].report
    assert report["auc"] == pytest.approx(auc_and_ks(scored["bad"], scored["score"])[0], abs=0.05)
    assert report["rated_rows"] == pytest.approx(3000, abs=100) and not report["noise"]["repeats"]
    assert report["noise"]["sigma"] == pytest.approx({"score bands": 1.644 * 2**0.5}, abs=0.001)
    assert runs[0].bytes_against_plan == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("by_class", [False, True])
@pytest.mark.parametrize(("rows", "sigma"), [(2000, 0), (2000, 2.3), (600, 2.3), (50_000, 2.3)])
def test_intervals_cover_the_truth_95_times_in_100(rows, sigma, by_class):
    def auc_of(positives, negatives):
        return positives @ (negatives.cumsum() - negatives / 2) / positives.sum() / negatives.sum()

    rng, scores = np.random.default_rng(0), np.linspace(-3, 3, 46)
    chances = np.exp(-((scores - np.array([[0.5], [-0.5]])) ** 2) / 2) * [[0.2], [0.8]]
    covered = []
    for counts in rng.multinomial(rows, (chances / chances.sum()).ravel(), 1500).reshape(-1, 2, 46):
        first, second = np.round(sigma * rng.standard_normal((2, 46)))
        classes = counts + np.array([first, second if by_class else second - first])
        classes *= classes.sum(axis=0) >= max(1, round(2 * sigma))
        low, high = auc_interval(auc_of(*classes), sum(auc_variances(*classes, sigma, by_class)))
        covered.append(low <= auc_of(*chances) <= high)
    assert 0.925 < np.mean(covered) < 0.985


def test_traffic_shows_neither_matches_nor_labels(tmp_path, pair):
    runs = [
        evaluate(people(seed, 50, common), pair, tmp_path, exact=True) for seed, common in ((0, 50), (1, 0))
    ]
    assert [side.traffic for side in runs[0].values()] == [side.traffic for side in runs[1].values()]
    report = runs[1]["a"].report
    assert (report["auc"], report["auc_interval"]) == (0.5, [0, 1]) and "No id matched" in report["notices"][
        -1
    ]
    empty = evaluate(
        {name: table.clear() for name, table in people(0, 5).items()}, pair, tmp_path, exact=True
    )
    assert pl.read_csv(empty["a"].out / "bands.csv").is_empty()


def test_exactly_one_side_gives_the_label_and_it_may_be_either(tmp_path, pair):
    tables = people(0, 50)
    tables["b"] = tables["b"].with_columns(bad=pl.col("id") % 2)
    for own in {}, {name: {"label": "bad"} for name in "ab"}:
        with pytest.raises(RefusedError, match="Exactly one side"):
            apply_model("evaluate", tables, pair, tmp_path, own)
    sides = apply_model("evaluate", tables, pair, tmp_path, {"b": {"label": "bad"}})
    assert ["auc" in side.report for side in sides.values()] == [False, True]


@pytest.mark.parametrize("bands", [FINE_BANDS, SHOWN_BANDS, NOISY_BANDS, EXACT_BANDS])
def test_every_score_gets_its_band(bands):
    scores = np.arange(-2048, 2048)

    def side(party):
        shares = Bits.public(party, scores, 12), Bits.public(party, scores != 7, 1)
        return circuits.evaluate(party, band_of, *shares, bands.fraction, bands).to_values()

    expected = np.searchsorted(bands.edges, scores, side="right") * (scores != 7)
    assert (np.bitwise_xor(*run_parties(side)) == expected).all()
