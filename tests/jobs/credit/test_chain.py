"""psi-bucketize, train-scorecard and score in turn, on the files that each really writes."""

import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from mpcnode.sharefile.format import reveal
from tests.support.jobs import run_both

ROWS = 100
BASE = 16  # more than any feature's bucket numbers

AWKWARD = {
    "infinite": ["inf", "-inf", "inf", "-Infinity", "1e308", "-0.0", "0", "0.1", "5e-324", "NaN"],
    "huge": [str(sign * base + step) for sign in (1, -1) for base in (2**53, 10**30) for step in range(5)],
    "near": [
        "0.1",
        "0.10000000000000002",
        "0.30000000000000004",
        "0.3",
        "1e18",
        str(10**18 - 1),
        str(10**18 + 1),
    ],
    "money": ["$1,200.50", "($5.00)", "$0.99", "$12,000.00", "n/a", "$7"],
    "grade": [f"{letter}{digit}" for letter in "AbÉ𝔾ｚ" for digit in range(1, 4)] + ["NA", " A1 "],
    "town": ["Ayr", "e\u0301", "é", "null"],
    "day": [str(date(2023, 12, 20) + timedelta(days)) for days in range(20)] + ["2024-01-01 00:00:00.000001"],
    "us_day": ["12/31/2023"] * 9 + ["1/2/2024", "2/1/2024", "2/1/2024 8:00 PM", "NULL"],
    "coded": ["-999", "-999.0", "-888", "refused", *map(str, range(12))],
    "banded": ["-1", "17", "18", "18.0", "64.999", "65", "inf"],
    "blank": [""],
}
OPTIONS = {"special": ["coded=-999,-888,refused", "banded=-1", "town=null"], "bins": "banded=18,65"}


def awkward_table(rng):
    columns = {}
    for name, cells in AWKWARD.items():
        shares = rng.dirichlet(np.full(len(cells) + 1, 1 if name == "us_day" else rng.choice([0.2, 3])))
        columns[name] = rng.choice([*cells, ""], ROWS, p=shares)
    return pl.DataFrame({"id": rng.permutation(ROWS), **columns, "bad": rng.choice(["yes", "no"], ROWS)})


def scored_buckets(paths, halves, features, folder):
    """Weights that spell the bucket numbers of these features turn the score into a record of them."""
    for side, half in zip("ab", halves, strict=True):
        model = json.loads(half.read_text()) | {"intercept": 0}
        for name, feature in model["features"].items():
            unit = BASE ** features.index(name) if name in features else 0
            feature["weights"] = [bucket * unit / 10**6 for bucket in range(len(feature["weights"]))]
        (folder / f"{side}.json").write_text(json.dumps(model))
    models = {"model": folder / "a.json", "peer_model": folder / "b.json"}
    first, _ = run_both("score", *paths, folder, id="id", result_to="a", **models)
    return {
        key: [round(score * 10**6) // BASE**place % BASE for place in range(len(features))]
        for key, score, _ in pl.read_csv(first.out / "scores.csv").rows()
    }


@pytest.mark.parametrize("seed", range(4))
def test_score_puts_each_training_row_in_the_bucket_that_it_was_trained_in(tmp_path, seed):
    rng = np.random.default_rng(seed)
    k = int(rng.integers(5, 11))
    ids = pl.Series("id", rng.permutation(ROWS + 20)[: rng.integers(60, ROWS)])
    # b's buckets are the digits of the id, which tells the rows of the opened table apart.
    digits = {f"d{place}": ids // 5**place % 5 for place in range(3)}
    paths = tmp_path / "a.csv", tmp_path / "b.parquet"
    awkward_table(rng).write_csv(paths[0], separator=str(rng.choice([",", "\t"])))
    pl.DataFrame({"id": ids.cast(pl.Float64), **digits}).write_parquet(paths[1])

    options = {"buckets": k, "reveal_edges": True, "peer_bins": [f"{name}=1,2,3,4" for name in digits]}
    buckets = run_both("psi-bucketize", *paths, tmp_path, id="id", label="bad", **options, **OPTIONS)
    trained = run_both("train-scorecard", *(side.out / "buckets.shares" for side in buckets), tmp_path)
    halves = [side.out / "model.json" for side in trained]

    assert all(json.loads(half.read_text())["source_runs"]["psi-bucketize"] for half in halves)
    assert json.loads(halves[1].read_text())["features"]["d0"]["usual"] == [0, 4]
    assert len(json.loads(halves[0].read_text())["features"]["day"]["usual"]) == 2

    opened = reveal(buckets[0].out, buckets[1].out).to_dicts()
    assert len(opened) == (ids < ROWS).sum()
    for features in (list(AWKWARD)[:6], list(AWKWARD)[6:]):
        assert scored_buckets(paths, halves, features, tmp_path) == {
            row["b.d0"] + 5 * row["b.d1"] + 25 * row["b.d2"]: [row[f"a.{name}"] for name in features]
            for row in opened
        }
