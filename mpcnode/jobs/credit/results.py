"""What jobs on buckets report: each owner's table with a figure for each bucket, charts, and notices."""

from typing import Any

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.compute.circuits import evaluate
from mpcnode.compute.fixed import to_decimal
from mpcnode.compute.shares import Bits
from mpcnode.jobs.bucketize.edges import bucket_names
from mpcnode.jobs.credit import column_of
from mpcnode.jobs.credit.figures import open_decimals
from mpcnode.jobs.credit.shares import BucketFile
from mpcnode.jobs.run_noise import noise_report
from mpcnode.jobs.spec import Run
from mpcnode.noise.release import Noise

DIGITS = 3
_MOST_CHARTS = 60


def common_findings(run: Run[Any], file: BucketFile, noise: Noise, notices: list[str]) -> dict[str, Any]:
    """The fields of report.json that every job on buckets has. `notices` are those that arose in the run."""
    if noise.multiplier and not noise.repeats:
        notices = [
            *notices,
            "Share files of version 1 hold no seed, so every run on them draws fresh noise and spends ε "
            "again. Run psi-bucketize again to get figures that repeat.",
        ]
    return {
        "source_runs": {"psi-bucketize": file.run_id},
        "rows_are_padded": True,
        "noise": noise_report(run.options, noise),
        "notices": file.notices + notices,
    }


def open_to_owners(run: Run[Any], file: BucketFile, figures: Bits, fraction: int, key: str) -> Array:
    """Show each owner the figures of its own features' buckets, rounded. Returns this side's."""
    party, size = run.party, file.rows.size
    decimals = evaluate(party, to_decimal, figures, fraction, DIGITS)
    own = np.empty(0)
    for owner in run.names:
        theirs = decimals.take((file.places_of(owner)[:, None] * size + np.arange(size)).ravel())
        if (opened := open_decimals(party, theirs, DIGITS, key, run.index_of(owner))) is not None:
            own = opened
    return own


def own_table(file: BucketFile, figures: Array, key: str) -> pl.DataFrame:
    """What `open_to_owners` gave, with the columns feature, bucket and `key`."""
    own, size = file.places_of(file.holder), file.rows.size
    return pl.DataFrame(
        {
            "feature": pl.Series(file.features).gather(own.repeat(size)),
            "bucket": np.tile(np.arange(size), len(own)),
            key: figures,
        }
    )


def bars(title: str, labels: list[str], values: list[float]) -> dict[str, Any]:
    return {"title": title, "kind": "bars", "labels": labels, "values": values, "marker": None}


def bucket_charts(file: BucketFile, table: pl.DataFrame, key: str, title: str) -> list[dict[str, Any]]:
    """A chart for each feature of a table from `own_table`."""
    charts = []
    for rows in table.head(_MOST_CHARTS * file.rows.size).iter_slices(file.rows.size):
        feature = rows["feature"][0]
        edges = file.edges.features[column_of(feature)] if file.edges else None
        names = bucket_names(edges, file.facts.buckets, file.facts.special)
        charts.append(
            bars(f"{title}: {feature}", list(names.values()), rows[key].gather(list(names)).to_list())
        )
    return charts
