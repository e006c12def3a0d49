import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from mpcnode.errors import InputError, MpcError, RefusedError
from mpcnode.sharefile.format import reveal
from tests.jobs.credit.reference import subtotal
from tests.support.jobs import run_both


def tables(seed, rows, common, channels=("web", "shop", "app", "phone")):
    rng = np.random.default_rng(seed)
    count = 2 * rows - common
    risk = rng.standard_normal(count)

    def with_gaps(values):
        return pl.Series(values).set(pl.Series(rng.random(count) < 0.1), None)

    people = pl.DataFrame(
        {
            "id": [f"{number:05}" for number in range(count)],
            "income": with_gaps(np.round(30 - 5 * risk + 5 * rng.standard_normal(count))),
            "bad": (rng.random(count) < 1 / (1 + np.exp(1 - risk))).astype(int),
            "late": with_gaps(np.maximum(0, risk + rng.standard_normal(count)).astype(int)),
            "channel": with_gaps(rng.choice(channels, count)),
        }
    )
    return people.head(rows)["id", "income", "bad"], people.tail(rows).reverse()["id", "late", "channel"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    options = {"id": "id", "label": "bad", "buckets": 4, "reveal_edges": True}
    buckets = run_both("psi-bucketize", *tables(0, 1000, 800), folder, **options)
    sides = run_both("train-scorecard", *(side.out / "buckets.shares" for side in buckets), folder)
    return buckets, sides


@pytest.fixture
def halves(trained):
    return [side.out / "model.json" for side in trained[1]]


def score(a, b, halves, folder, result_to="a", **options):
    return run_both(
        "score", a, b, folder, id="id", model=halves[0], peer_model=halves[1], result_to=result_to, **options
    )


def scores_of(side):
    return pl.read_csv(side.out / "scores.csv", schema_overrides={"id": pl.String})


@pytest.mark.parametrize("receiver", [0, 1])
def test_scores_are_the_two_halves_in_the_clear(tmp_path, halves, receiver):
    new = tables(1, 300, 200, channels=("web", "app", "phone", "never seen"))
    new = new[0].with_columns(income=(pl.col("income") - 30) * 2.5 + 30).drop("bad"), new[1]
    sides = score(*new, halves, tmp_path, "ab"[receiver])
    rows = new[receiver].join(new[1 - receiver], "id", maintain_order="left").to_dicts()
    expected = np.array([sum(subtotal(half, row) for half in halves) for row in rows])
    result = scores_of(sides[receiver])
    assert result["id"].to_list() == [row["id"] for row in rows] and len(set(expected)) > 20
    assert result["score"].to_numpy() == pytest.approx(expected, abs=1e-9)
    assert result["probability"].to_numpy() == pytest.approx(1 / (1 + np.exp(-expected)), abs=1e-6)
    training = json.loads(halves[0].read_text())["run_id"]
    assert [side.report["source_runs"]["train-scorecard"] for side in sides] == [training] * 2
    other = sides[1 - receiver]
    assert not list(other.out.iterdir()) and not {"matches", "charts"} & set(other.report)


def test_training_rows_fall_into_the_buckets_they_were_trained_in(tmp_path, trained, halves):
    buckets, sides = trained
    card = {(f, b): w for side in sides for f, b, w, *_ in pl.read_csv(side.out / "scorecard.csv").rows()}
    rows = reveal(buckets[0].out, buckets[1].out).drop("a.bad").to_dicts()
    expected = sorted(card["intercept", None] + sum(card[cell] for cell in row.items()) for row in rows)
    a, _ = score(*tables(0, 1000, 800), halves, tmp_path)
    assert scores_of(a)["score"].sort().to_list() == pytest.approx(expected, abs=1e-9)
    assert json.loads(halves[1].read_text())["intercept"] == 0
    assert sides[1].report["charts"][1]["labels"][-1] == "missing"


def test_traffic_shows_neither_matches_nor_repeats(tmp_path, halves):
    a, b = tables(2, 50, 50)
    cases = [(a, b), tables(3, 50, 0), (a, pl.concat([b.head(25)] * 2))]
    runs = [score(*pair, halves, tmp_path, duplicates="last") for pair in cases]
    assert [len(scores_of(a)) for a, _ in runs] == [50, 0, 25]
    assert all([a.traffic, b.traffic] == [side.traffic for side in runs[0]] for a, b in runs)


def test_files_with_only_a_header(tmp_path, halves):
    a, _ = score(*(table.clear() for table in tables(2, 5, 5)), halves, tmp_path)
    assert (a.out / "scores.csv").read_text() == "id,score,probability\n"


def test_halves_that_do_not_belong_together(tmp_path, halves):
    new = tables(2, 5, 5)
    with pytest.raises(RefusedError, match="different runs of training"):
        foreign = Path(tmp_path, "other.json")
        foreign.write_text(json.dumps(json.loads(halves[1].read_text()) | {"run_id": "another"}))
        score(*new, [halves[0], foreign], tmp_path)
    with pytest.raises(MpcError, match="the model half of 'a'"):
        score(new[0], new[0], [halves[0]] * 2, tmp_path)


def test_tables_that_do_not_fit_the_model(tmp_path, halves):
    a, b = tables(2, 50, 50)
    with pytest.raises(InputError, match="no column 'income'"):
        score(a.drop("income"), b, halves, tmp_path)
    with pytest.raises(InputError, match=r"'income' of a\.csv holds text"):
        score(a.with_columns(income=pl.lit("high")), b, halves, tmp_path)
    with pytest.raises(InputError, match="--duplicates"):
        score(pl.concat([a, a]), b, halves, tmp_path)
