"""The customers of psi-bucketize's demo, taken on to information values, a scorecard and scores."""

import json
from pathlib import Path

import numpy as np
import polars as pl

from mpcnode.jobs.bucketize.sample import sample as bucketize_sample
from mpcnode.jobs.made_up import uniform_draws
from mpcnode.jobs.spec import Sample, SampleRun
from mpcnode.sharefile.format import read_shares

_PEOPLE, _ROWS = 12_000, 11_000
_SHARES = {"input": "buckets.shares"}
_BUCKETIZE = SampleRun("psi-bucketize", {"id": "id", "label": "bad", "buckets": 4, "reveal_edges": True})
_TRAINING = SampleRun("train-scorecard", {"holdout": "30%"}, _SHARES)
_SETTING = "A bank (a) and a shop (b) bucketed the customers that they share, without learning who those are."


def woe_sample() -> Sample:
    return Sample(bucketize_sample().tables, {}, _explain_woe, (_BUCKETIZE,), _SHARES)


def training_sample() -> Sample:
    return Sample(bucketize_sample().tables, _TRAINING.options, _explain_training, (_BUCKETIZE,), _SHARES)


def score_sample() -> Sample:
    options, steps = {"id": "id", "result_to": "a"}, (_BUCKETIZE, _TRAINING)
    return Sample(bucketize_sample().tables, options, _explain_scores, steps, {"model": "model.json"})


def trees_sample() -> Sample:
    return Sample(
        bucketize_sample().tables,
        {"trees": 4, "depth": 3, "holdout": "30%"},
        _explain_trees,
        (_BUCKETIZE,),
        _SHARES,
    )


def evaluate_sample() -> Sample:
    options = {"id": "id", "label": "bad"}
    bucketize = SampleRun("psi-bucketize", _BUCKETIZE.options | {"features": "income,late_payments"})
    return Sample(_two_years(), options, _explain_rating, (bucketize, _TRAINING), {"model": "model.json"})


def _two_years() -> tuple[pl.DataFrame, pl.DataFrame]:
    """Enough customers to tell whether the shop's columns help, of whom a quarter came a year later."""
    debt, thrift, pay, spend, luck, year = uniform_draws()(6, _PEOPLE)
    people = pl.DataFrame(
        {
            "id": [f"C{number:05}" for number in range(_PEOPLE)],
            "income": np.round(20_000 + 50_000 * pay + 30_000 * (1 - debt), -2),
            "late_payments": (5 * debt**4).astype(int),
            "bad": (luck < 1 / (1 + np.exp(1 - 3.5 * debt + 4.5 * thrift))).astype(int),
            "year": np.where(year < 0.75, 2024, 2025),
            "basket": np.round(15 + 40 * spend + 100 * thrift, 2),
            "channel": np.array(["web", "web", "store", "app"])[(4 * pay).astype(int)],
        }
    )
    bank = people.head(_ROWS).select("id", "income", "late_payments", "bad", "year")
    return bank, people.tail(_ROWS).select("id", "basket", "channel")


def _explain_trees(out: Path) -> list[str]:
    auc = json.loads((out / "a" / "report.json").read_bytes())["auc"]
    return [
        _SETTING,
        f"They then fitted {read_shares(out / 'a' / 'model.shares').rows} trees, which neither can read.",
        f"The bank learned only how well they rank the held-out customers: an AUC of about {auc}.",
    ]


def _explain_rating(out: Path) -> list[str]:
    report = json.loads((out / "a" / "report.json").read_bytes())
    low, high = report["auc_interval"]
    return [
        "A bank (a) and a shop (b) tested a jointly trained scorecard. Neither saw a match or a score.",
        f"The bank learned that its AUC is {report['auc']}, and very likely between {low} and {high}.",
    ]


def _explain_woe(out: Path) -> list[str]:
    return [
        _SETTING,
        "Both now see how well each feature tells bad from good:",
        *_lines(out / "a" / "iv.csv"),
    ]


def _explain_training(out: Path) -> list[str]:
    return [
        _SETTING,
        "They then fitted one model. The bank sees this part of it:",
        *_lines(out / "a" / "scorecard.csv"),
        "The shop sees this part, and has seen no label:",
        *_lines(out / "b" / "scorecard.csv"),
    ]


def _explain_scores(out: Path) -> list[str]:
    return [
        "A bank (a) and a shop (b) each applied their half of a jointly trained scorecard.",
        "The shop learned nothing. The bank got scores for the customers that they share, starting with:",
        *_lines(out / "a" / "scores.csv", most=5),
    ]


def _lines(path: Path, most: int | None = None) -> list[str]:
    table = pl.read_csv(path, infer_schema=False, glob=False, n_rows=most).fill_null("")
    rows = [table.columns, *table.rows()]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return [
        "".join(f"  {cell:<{width}}" for cell, width in zip(row, widths, strict=True)).rstrip()
        for row in rows
    ]
