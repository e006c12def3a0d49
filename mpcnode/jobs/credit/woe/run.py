"""Count the labels by bucket, add noise, and open each feature's information value.

Reveals: the information values and the size of their errors, and with --reveal-woe each owner's WOE tables.
"""

import math
from typing import Any

import numpy as np
import polars as pl

from mpcnode.jobs.credit import shares
from mpcnode.jobs.credit.results import bars, bucket_charts, common_findings, decimals, own_table
from mpcnode.jobs.credit.shares import BucketFile, open_table
from mpcnode.jobs.credit.woe import WoeOptions
from mpcnode.jobs.credit.woe.errors import FRACTION, standard_errors
from mpcnode.jobs.credit.woe.evidence import shown_woe, weigh_evidence
from mpcnode.jobs.run_noise import noise_of
from mpcnode.jobs.spec import Outcome, Prepared, Run, Source
from mpcnode.shared.labelled import release_bits, release_decimals
from mpcnode.tables.writer import write_csv

_IV_DIGITS = 4
_FIGURE = "buckets"


def prepare(source: Source, options: WoeOptions) -> Prepared[BucketFile]:
    return shares.prepare("woe-iv", source, options)


def rate_features(run: Run[WoeOptions], file: BucketFile | None) -> None:
    options, table = run.options, open_table(run, file)
    counts = table.count_labels(noise_of(run, file.noise_key if file else None), _FIGURE)
    a_bucket = 6000 if options.exact else 11_000
    evidence = table.compute("Weighing the evidence", a_bucket, weigh_evidence, counts, table.size)
    woe, values, variances = evidence or (None, None, None)
    release_bits(run.session, "iv_error", variances)
    release_decimals(run.session, "iv", values, FRACTION, _IV_DIGITS)
    if options.reveal_woe:
        shown = table.compute("Hiding small buckets", 200, shown_woe, woe, counts, options.min_bucket)
        table.release_to_owners("woe", shown)


def write(outcome: Outcome[WoeOptions], file: BucketFile) -> dict[str, Any]:
    results, charts, notices, findings = outcome.results, [], [], {}
    if results.has("iv"):
        values = decimals(results, "iv", _IV_DIGITS)
        errors = standard_errors(results.values("iv_error")) if results.has("iv_error") else values * 0
        errors = np.ceil(abs(errors) * 10**_IV_DIGITS) / 10**_IV_DIGITS
        ranking = pl.DataFrame({"feature": file.features, "iv": values, "iv_error": errors})
        ranking = ranking.sort("iv", descending=True, maintain_order=True)
        write_csv(ranking, outcome.out / "iv.csv", foreign=["feature"])
        chart = bars("Information value", ranking["feature"].to_list(), ranking["iv"].to_list())
        charts.append(chart | ({} if outcome.options.exact else {"errors": ranking["iv_error"].to_list()}))
        notices = _noise_notices(ranking)
        findings["highest_iv"] = dict(ranking.head(3).select("feature", "iv").rows())
    if results.has("woe"):
        table = own_table(file, decimals(results, "woe"), "woe")
        write_csv(table, outcome.out / "woe.csv")
        charts += bucket_charts(file, table, "woe", "Weight of evidence")
    sensitivities = {_FIGURE: math.sqrt(len(file.features))}
    return common_findings(outcome, file, sensitivities, notices) | findings | {"charts": charts}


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
