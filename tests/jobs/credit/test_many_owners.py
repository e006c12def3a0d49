"""The jobs that follow psi-bucketize, with contributors, on the files that each really writes."""

import json
from functools import reduce

import numpy as np
import polars as pl
import pytest

from mpcnode.errors import RefusedError
from mpcnode.jobs.credit.scorecard import fit
from tests.jobs.credit.reference import opened, subtotal
from tests.support.jobs import run_all

# Who brings a table, and whose the label is. a and b compute.
CASES = [("abc", "c"), ("bcde", "b"), ("abcdefgh", "h")]


def tables_of(owners, labelled, seed=0, people=260):
    rng = np.random.default_rng(seed)
    risk, tables = rng.standard_normal(people), {}
    for name in owners:
        table = pl.DataFrame({"id": range(people), "x": np.round(risk + rng.standard_normal(people), 2)})
        if name == labelled:
            table = table.with_columns(bad=1 * (risk + rng.standard_normal(people) > 0.5))
        tables[name] = table[rng.permutation(people)[: people - 12]]
    return tables


def bucketize(owners, labelled, folder):
    own, options = {labelled: {"label": "bad"}}, {"id": "id", "buckets": 3, "reveal_edges": True}
    sides = run_all("psi-bucketize", tables_of(owners, labelled), folder, own=own, **options)
    return {name: side.out / "buckets.shares" for name, side in sides.items()}


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "-".join(case))
def chain(request, tmp_path_factory):
    (owners, labelled), folder = request.param, tmp_path_factory.mktemp("chain")
    files = bucketize(owners, labelled, folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fit, "EXACT_PASSES", 5)
        trained = run_all("train-scorecard", files, folder, exact=True, min_bucket=0)
    return owners, labelled, files, trained


def models_of(owners, trained):
    return {name: {"model": trained[name].out / "model.json"} for name in owners}


def test_all_get_the_values_and_each_owner_its_own_tables(tmp_path, chain):
    owners, labelled, files, _ = chain
    plain = opened([files["a"], files["b"]], f"{labelled}.bad")
    sides = run_all("woe-iv", files, tmp_path, exact=True, reveal_woe=True, min_bucket=0)
    for name, side in sides.items():
        values = dict(pl.read_csv(side.out / "iv.csv").select("feature", "iv").rows())
        assert values == pytest.approx({f: plain.woe(f)[2] for f in plain.buckets}, abs=2e-4)
        expected = plain.woe(f"{name}.x")[0].tolist() if name in owners else []
        assert pl.read_csv(side.out / "woe.csv")["woe"].to_list() == pytest.approx(expected, abs=6e-4)


def test_each_owner_alone_gets_its_weights(chain):
    owners, labelled, files, trained = chain
    plain = opened([files["a"], files["b"]], f"{labelled}.bad")
    scores = plain.one_hot() @ plain.weights(trained.values()) + trained[labelled].report["intercept"]
    assert np.abs(scores - plain.scikit_learn().decision_function(plain.one_hot())).mean() < 0.05
    for name, side in trained.items():
        features = set(pl.read_csv(side.out / "scorecard.csv")["feature"])
        assert features == {f"{name}.x" for _ in {name} & {*owners}} | {
            "intercept" for _ in {name} & {labelled}
        }
        assert (side.out / "model.json").exists() == (name in owners)
    assert json.loads((trained[labelled].out / "model.json").read_text())["owners"] == list(owners)


@pytest.mark.parametrize("place", [0, -1])
def test_scores_are_all_parts_in_the_clear(tmp_path, chain, place):
    owners, _, _, trained = chain
    tables, models, to = (
        tables_of(owners, None, seed=1, people=130),
        models_of(owners, trained),
        owners[place],
    )
    sides = run_all("score", tables, tmp_path, own=models, id="id", result_to=to)
    common = reduce(set.intersection, (set(table["id"]) for table in tables.values()))
    ids = [id for id in tables[to]["id"] if id in common]
    expected = [
        sum(subtotal(models[name]["model"], tables[name].filter(id=id).row(0, named=True)) for name in owners)
        for id in ids
    ]
    result = pl.read_csv(sides[to].out / "scores.csv")
    assert result["id"].to_list() == ids and result["score"].to_list() == pytest.approx(expected, abs=1e-9)
    assert [name for name, side in sides.items() if list(side.out.iterdir())] == [to]


def test_nobody_can_be_left_out(tmp_path):
    files, other = (bucketize("abcd", "a", tmp_path) for _ in range(2))
    for job in "woe-iv", "train-scorecard":
        with pytest.raises(RefusedError, match="--parties a,b,c,d"):
            run_all(job, {name: files[name] for name in "abc"}, tmp_path)
        with pytest.raises(RefusedError, match="--parties a,b,c,d"):
            run_all(job, {name: files[name] for name in "acd"}, tmp_path)
        with pytest.raises(RefusedError, match=r"different runs of psi-bucketize.* at d"):
            run_all(job, files | {"d": other["d"]}, tmp_path)
    trained = run_all("train-scorecard", files, tmp_path, holdout=0.3)
    assert all(side.report["noise"] == trained["a"].report["noise"] for side in trained.values())
    with pytest.raises(RefusedError, match="belongs to 'd'"):
        run_all(
            "score", tables_of("abc", None), tmp_path, own=models_of("abc", trained), id="id", result_to="a"
        )
