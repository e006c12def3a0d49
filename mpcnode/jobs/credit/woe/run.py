"""Count the labels by bucket, add noise, and open each feature's information value.

Reveals: the information values and the size of their errors, and with --reveal-woe each owner's WOE tables.
They are rounded inside the circuits, since further digits would help to work out the counts.
"""

import operator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.compute.circuits import evaluate
from mpcnode.compute.fixed import to_decimal
from mpcnode.compute.opening import open_bits
from mpcnode.jobs.credit import shares
from mpcnode.jobs.credit.counts import count_labels
from mpcnode.jobs.credit.figures import open_decimals
from mpcnode.jobs.credit.results import bars, bucket_charts, common_findings, open_to_owners, own_table
from mpcnode.jobs.credit.shares import BucketFile, check_pair
from mpcnode.jobs.credit.woe import WoeOptions
from mpcnode.jobs.credit.woe.errors import correct_for_noise, standard_errors
from mpcnode.jobs.credit.woe.evidence import information_values, weigh_evidence
from mpcnode.jobs.run_noise import noise_of
from mpcnode.jobs.spec import Prepared, Run, Source
from mpcnode.noise.release import Noise
from mpcnode.tables.writer import write_csv

_IV_DIGITS = 4


class Opened(NamedTuple):
    """What one side is shown."""

    iv: Array | None
    errors: Array | None  # for `standard_errors`
    woe: Array | None


def prepare(source: Source, options: WoeOptions) -> Prepared[BucketFile]:
    return shares.prepare("woe-iv", source, options)


def run_woe(run: Run[WoeOptions], file: BucketFile) -> dict[str, Any]:
    check_pair(run, file)
    noise = noise_of(run, file.noise_key)
    charts, notices = write_results(run.out, file, rate_features(run, file, noise))
    return common_findings(run, file, noise, notices) | {"charts": charts}


def rate_features(run: Run[WoeOptions], file: BucketFile, noise: Noise) -> Opened:
    party, options, to = run.party, run.options, run.index_of(run.options.result_to)
    party.stage("Counting labels by bucket", 0.0)
    counts = count_labels(party, file.rows, noise, "buckets")

    party.stage("Taking logarithms", 0.8)
    evidence = weigh_evidence(party, counts, file.rows.size)
    values, errors, woe = information_values(party, evidence), None, None
    if counts.sigma:
        values, variances = correct_for_noise(party, values, evidence, counts.sigma)
        errors = open_bits(party, variances, "iv_error", to)
    if options.reveal_woe:
        shown = evaluate(party, operator.and_, evidence.woe, counts.is_large(party, options.min_bucket))
        woe = open_to_owners(run, file, shown, evidence.fraction, "woe")
    rounded = evaluate(party, to_decimal, values, evidence.fraction, _IV_DIGITS)
    return Opened(open_decimals(party, rounded, _IV_DIGITS, "iv", to), errors, woe)


def write_results(out: Path, file: BucketFile, opened: Opened) -> tuple[list[dict[str, Any]], list[str]]:
    """Returns the charts and the notices."""
    charts, notices = [], []
    if opened.iv is not None:
        errors = np.zeros(len(opened.iv)) if opened.errors is None else standard_errors(opened.errors)
        errors = np.ceil(errors * 10**_IV_DIGITS) / 10**_IV_DIGITS
        ranking = pl.DataFrame({"feature": file.features, "iv": opened.iv, "iv_error": errors})
        ranking = ranking.sort("iv", descending=True, maintain_order=True)
        write_csv(ranking, out / "iv.csv", foreign=["feature"])
        charts.append(bars("Information value", ranking["feature"].to_list(), ranking["iv"].to_list()))
        notices = _noise_notices(ranking)
    if opened.woe is not None:
        table = own_table(file, opened.woe, "woe")
        write_csv(table, out / "woe.csv")
        charts += bucket_charts(file, table, "woe", "Weight of evidence")
    return charts, notices


def _noise_notices(ranking: pl.DataFrame) -> list[str]:
    """An error of 0.01 is half the usual bar for keeping a feature."""
    blurred = len(ranking.filter(pl.col("iv_error") > pl.max_horizontal(pl.col("iv") / 5, 0.01)))
    if 4 * blurred < len(ranking):
        return []
    return [
        f"The noise is large beside the information value of {blurred} of the {len(ranking)} features: see "
        "iv_error in iv.csv. Bring more rows, take fewer features (--use) or buckets, or agree on --exact, "
        "which can show single rows."
    ]
