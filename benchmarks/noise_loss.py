"""What the default noise costs: `python -m benchmarks.noise_loss A.csv B.csv MATCHES RUNS`.

Both tables have `id`, and the first has the label `bad`. Each run buckets a new sample of the common ids,
and compares the default results with those of --exact on the same share files.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from mpcnode.jobs.credit.holdout import is_held_out
from tests.jobs.credit.reference import auc_and_ks, opened
from tests.support.jobs import run_both


def compare(a: pl.DataFrame, b: pl.DataFrame, folder: Path) -> dict[str, float]:
    sides = run_both("psi-bucketize", a, b, folder, id="id", label="bad")
    plain = opened([side.out / "buckets.shares" for side in sides])
    held_out = is_held_out(len(plain.label), 0.3)
    rankings, figures = [], {}
    for mode, exact in ("exact", True), ("default", False):
        rated = run_both("woe-iv", *plain.files, folder, exact=exact)[0]
        rankings.append(pl.read_csv(rated.out / "iv.csv").sort("feature"))
        sides = run_both("train-scorecard", *plain.files, folder, holdout=0.3, exact=exact)
        report, scores = sides[0].report, plain.one_hot() @ plain.weights(sides)
        auc, ks = auc_and_ks(plain.label[held_out], scores[held_out])
        figures |= {
            f"{mode}: the model's AUC": auc,
            f"{mode}: error of the reported AUC": abs(report["auc"] - auc),
            f"{mode}: error of the reported KS": abs(report["ks"] - ks),
            f"{mode}: MB of training": (report["bytes_sent"] + report["bytes_received"]) / 1e6,
            f"{mode}: rounds of training": report["rounds"],
        }
    misses = (rankings[1]["iv"] - rankings[0]["iv"]).to_numpy()
    return figures | {
        "error of an IV": abs(misses).mean(),
        "bias of an IV": misses.mean(),
        "IVs within twice iv_error": (abs(misses) <= 2 * rankings[1]["iv_error"].to_numpy()).mean(),
    }


def main(first: str, second: str, matches: str, runs: str) -> None:
    a, b = (pl.read_csv(path, infer_schema=False) for path in (first, second))
    common, results = a.join(b, "id", how="semi"), []
    for seed in range(int(runs)):
        sample = common.sample(int(matches), seed=seed)
        with tempfile.TemporaryDirectory() as folder:
            results.append(compare(sample, b.join(sample, "id", how="semi"), Path(folder)))
    for name in results[0]:
        print(f"{name}: {np.mean([result[name] for result in results]):.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
