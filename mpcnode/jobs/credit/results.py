"""Tables with a figure for each bucket, which only a feature's owner gets, and their charts."""

from typing import Any

import numpy as np
import polars as pl

from mpcnode.compute.circuits import evaluate
from mpcnode.compute.fixed import to_decimal
from mpcnode.compute.party import OWNERS
from mpcnode.compute.shares import Bits
from mpcnode.jobs.bucketize.edges import bucket_names
from mpcnode.jobs.credit import column_of
from mpcnode.jobs.credit.figures import open_decimals
from mpcnode.jobs.credit.shares import BucketFile
from mpcnode.jobs.spec import Run

DIGITS = 3
_MOST_CHARTS = 60


def open_own_table(run: Run[Any], file: BucketFile, figures: Bits, fraction: int, key: str) -> pl.DataFrame:
    """Show each owner its features' figures, rounded. The columns are feature, bucket and `key`."""
    party, size = run.party, file.rows.size
    decimals = evaluate(party, to_decimal, figures, fraction, DIGITS)
    places = [file.places_of(name) for name in run.names]
    opened = [
        open_decimals(
            party, decimals.take((places[to][:, None] * size + np.arange(size)).ravel()), DIGITS, key, to
        )
        for to in OWNERS
    ]
    own = places[party.index]
    return pl.DataFrame(
        {
            "feature": pl.Series(file.features).gather(own.repeat(size)),
            "bucket": np.tile(np.arange(size), len(own)),
            key: opened[party.index],
        }
    )


def bars(title: str, labels: list[str], values: list[float]) -> dict[str, Any]:
    return {"title": title, "kind": "bars", "labels": labels, "values": values, "marker": None}


def bucket_charts(file: BucketFile, table: pl.DataFrame, key: str, title: str) -> list[dict[str, Any]]:
    """A chart for each feature of a table from `open_own_table`."""
    charts = []
    for rows in table.head(_MOST_CHARTS * file.rows.size).iter_slices(file.rows.size):
        feature = rows["feature"][0]
        edges = file.edges.features[column_of(feature)] if file.edges else None
        names = bucket_names(edges, file.rows.size - 1)
        charts.append(
            bars(f"{title}: {feature}", list(names.values()), rows[key].gather(list(names)).to_list())
        )
    return charts
