import json
import re
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.jobs.credit.reference import subtotal
from tests.support.commands import run

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_the_tutorial_leads_from_two_tables_to_a_tested_scorecard(tmp_path):
    for commands in re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL):
        run("sh", "-ec", commands, cwd=tmp_path)

    ranking = dict(pl.read_csv(tmp_path / "iv/a/iv.csv").select("feature", "iv").rows())
    assert ranking["b.basket"] > max(0.08, ranking["b.channel"])
    trained, tested = (
        json.loads((tmp_path / job / "a/report.json").read_text()) for job in ("model", "test")
    )
    assert trained["lift"] > trained["lift_interval"][0] > 0
    assert "Points: a.income" in (tmp_path / "model/a/report.html").read_text()
    late = pl.read_csv(tmp_path / "model/a/scorecard.csv").filter(feature="a.late_payments").head(5)
    assert late["points"].is_sorted(descending=True) and late["points"].n_unique() > 1

    later = pl.read_csv(tmp_path / "bank-2025.csv")
    scores = pl.read_csv(tmp_path / "scores/a/scores.csv", infer_schema_length=None)
    scored = later.join(pl.read_csv(tmp_path / "tables/b.csv"), "id").join(scores, "id")
    halves = [tmp_path / "model" / side / "model.json" for side in "ab"]
    expected = [sum(subtotal(half, row) for half in halves) for row in scored.to_dicts()]
    assert len(scores) == len(later) > len(scored) and scored["score"].to_list() == pytest.approx(expected)
    auc = roc_auc_score(scored["bad"], scored["score"])
    assert auc > 0.75 and tested["auc"] == pytest.approx(auc, abs=0.06)
