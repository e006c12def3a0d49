"""What the label's owner makes of the counts by score band: bands.csv, the interval, and the charts."""

import math
from typing import Any

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.jobs.credit.evaluate import BANDS, QUALITY, EvaluateOptions
from mpcnode.jobs.credit.evaluate.run import FIGURE, FINE_BANDS, SHOWN_BANDS, RatedRows, doubled_middles
from mpcnode.jobs.credit.intervals import auc_interval, auc_variances, from_the_top, lines, roc_chart
from mpcnode.jobs.credit.results import decimals
from mpcnode.jobs.run_noise import public_noise_report
from mpcnode.jobs.spec import Outcome
from mpcnode.tables.writer import write_csv

_LARGE_NOISE = 0.01  # a standard deviation of AUC
_CALIBRATION_POINTS = 10


def write(outcome: Outcome[EvaluateOptions], sample: RatedRows | None) -> dict[str, Any]:
    results, noise = outcome.results, public_noise_report(outcome, {FIGURE: math.sqrt(2)})
    findings = {"noise": noise} | ({"source_runs": sample.applied.source_runs} if sample else {})
    if sample is None or not results.has(QUALITY):
        return findings
    auc, ks = decimals(results, QUALITY).tolist()
    positives, negatives = classes = results.values(BANDS, "classes", signed=True).reshape(2, -1)
    rows = (positives + negatives).clip(0)
    scores = doubled_middles(SHOWN_BANDS) / 2 ** (SHOWN_BANDS.fraction + 1)
    if results.has(BANDS, "scores"):
        scores = results.values(BANDS, "scores", signed=True) / rows.clip(1) / 2 ** (FINE_BANDS.fraction + 1)
    predictions = (1 + np.tanh((sample.centre + scores) / 2)) / 2
    edges = (sample.centre + np.array(SHOWN_BANDS.edges) / 2**SHOWN_BANDS.fraction).tolist()
    table = {
        "score_from": [None, *edges],
        "score_below": [*edges, None],
        "rows": rows,
        "positives": positives.clip(0, rows),
        "mean_prediction": predictions.round(6),
    }
    write_csv(pl.DataFrame(table).filter(pl.col("rows") > 0), outcome.out / "bands.csv")

    variances = auc_variances(positives, negatives, noise["sigma"][FIGURE] if noise else 0, by_class=True)
    notices = [*sample.applied.keyed.table.notices, *_notices(*variances)]
    gains = {"the model": (from_the_top(rows), from_the_top(positives))}
    charts = [
        roc_chart({"the model": classes}),
        _calibration(rows, positives, predictions),
        lines("Gains", ("part of all rows, riskiest first", "part of label 1 found"), gains, "guessing"),
    ]
    figures = {"auc": auc, "auc_interval": auc_interval(auc, sum(variances)), "ks": ks}
    return findings | figures | {"rated_rows": int(rows.sum()), "notices": notices, "charts": charts}


def _notices(sampling: float, noise: float) -> list[str]:
    if math.isinf(sampling):
        return [
            "No id matched, or the matched ones lack a class, so the model could not be rated. Check that "
            "all sides write their ids in one format (case, leading zeros, prefixes; see --id-as)."
        ]
    if math.sqrt(noise) > _LARGE_NOISE:
        return [
            f"The noise is large beside so few matches: it may have moved AUC by {2 * math.sqrt(noise):.2f}, "
            "which its interval allows for. Bring more rows, or agree on --exact, which can show single rows."
        ]
    return []


def _calibration(rows: Array, positives: Array, predictions: Array) -> dict[str, Any]:
    """Neighbouring bands are pooled into groups of about equal size, whose rates are steadier."""
    groups = (rows.cumsum() - rows // 2) * _CALIBRATION_POINTS // (rows.sum() + 1)
    sizes, expected, observed = (np.bincount(groups, each) for each in (rows, rows * predictions, positives))
    x, y = (
        (each[sizes > 0] / sizes[sizes > 0]).clip(0, 1).round(4).tolist() for each in (expected, observed)
    )
    return lines("Calibration", ("mean prediction", "rate of label 1"), {"the model": (x, y)}, "perfect")
