"""What jobs on buckets report: each owner's table with a figure for each bucket, charts, and notices."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.jobs.bucketize.edges import bucket_names
from mpcnode.jobs.credit import column_of
from mpcnode.jobs.credit.shares import BucketFile
from mpcnode.jobs.run_noise import public_noise_report
from mpcnode.jobs.spec import Outcome
from mpcnode.shared.results import Results

DIGITS = 3
_MOST_CHARTS = 60
_LEGEND = ["label 1 is more likely", "label 1 is less likely"]


def common_findings(
    outcome: Outcome[Any], file: BucketFile, sensitivities: Mapping[str, float], notices: list[str]
) -> dict[str, Any]:
    """The fields of report.json that every job on buckets has. `notices` are those that arose in the run."""
    noise = public_noise_report(outcome, sensitivities)
    if noise and not noise["repeats"]:
        notices = [
            *notices,
            "Share files of version 1 hold no seed, so every run on them draws fresh noise and spends ε "
            "again. Run psi-bucketize again to get figures that repeat.",
        ]
    return {
        "source_runs": {"psi-bucketize": file.facts.source_run},
        "rows_are_padded": True,
        "noise": noise,
        "notices": file.notices + notices,
    }


def decimals(results: Results, key: str, digits: int = DIGITS, part: str = "") -> Array:
    """What `release_decimals` gave, as floats."""
    return results.values(key, part, signed=True) / 10.0**digits


def own_table(file: BucketFile, figures: Array, key: str) -> pl.DataFrame:
    """What `release_to_owners` gave, with the columns feature, bucket and `key`."""
    own, size = file.own_features, file.facts.size
    return pl.DataFrame(
        {
            "feature": pl.Series(own, dtype=pl.String).gather(np.arange(len(own)).repeat(size)),
            "bucket": np.tile(np.arange(size), len(own)),
            key: figures,
        }
    )


def names_of_buckets(file: BucketFile, feature: str) -> dict[int, str]:
    edges = file.edges.features[column_of(feature)] if file.edges else None
    return bucket_names(edges, file.facts.buckets, file.facts.special)


def bars(title: str, labels: list[str], values: list[float]) -> dict[str, Any]:
    return {"title": title, "kind": "bars", "labels": labels, "values": values, "marker": None}


def bucket_charts(file: BucketFile, table: pl.DataFrame, key: str, title: str) -> list[dict[str, Any]]:
    """A chart for each feature of a table from `own_table`."""
    charts = []
    for rows in table.head(_MOST_CHARTS * file.facts.size).iter_slices(file.facts.size):
        feature = rows["feature"][0]
        names = names_of_buckets(file, feature)
        chart = bars(f"{title}: {feature}", list(names.values()), rows[key].gather(list(names)).to_list())
        charts.append(chart | {"group": title, "legend": _LEGEND[:: -1 if key == "points" else 1]})
    return charts
