import json
import re
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.jobs.credit.reference import subtotal
from tests.support.commands import run

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_the_tutorial_leads_from_two_tables_to_scores(tmp_path):
    for commands in re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL):
        run("sh", "-ec", commands, cwd=tmp_path)

    ranking = dict(pl.read_csv(tmp_path / "iv/a/iv.csv").select("feature", "iv").rows())
    assert ranking["b.basket"] > max(0.08, ranking["b.channel"])
    assert json.loads((tmp_path / "model/a/report.json").read_text())["auc"] > 0.55
    assert "Weight: a.income" in (tmp_path / "model/a/report.html").read_text()

    shared = pl.read_csv(tmp_path / "tables/a.csv").join(pl.read_csv(tmp_path / "tables/b.csv"), "id")
    scored = shared.join(pl.read_csv(tmp_path / "scores/a/scores.csv"), "id")
    halves = [tmp_path / "model" / side / "model.json" for side in "ab"]
    expected = [sum(subtotal(half, row) for half in halves) for row in scored.to_dicts()]
    assert len(scored) == len(shared) and scored["score"].to_list() == pytest.approx(expected)
    assert roc_auc_score(scored["bad"], scored["score"]) > 0.68
