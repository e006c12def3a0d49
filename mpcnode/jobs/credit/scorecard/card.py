"""scorecard.csv: one owner's weights, with what each bucket holds and its points."""

import polars as pl

from mpcnode.arrays import Array
from mpcnode.jobs.credit.points import Points
from mpcnode.jobs.credit.results import names_of_buckets, own_table
from mpcnode.jobs.credit.shares import BucketFile


def card_of(
    file: BucketFile, weights: Array, is_large: Array, intercept: float | None, points: Points | None
) -> pl.DataFrame:
    card = own_table(file, weights, "weight")
    names = {feature: names_of_buckets(file, feature) for feature in file.own_features}
    ranges = pl.Series([names[feature].get(bucket) for feature, bucket, _ in card.rows()], dtype=pl.String)
    is_known = pl.lit(file.edges is not None) | (pl.col("bucket") == file.facts.buckets)
    note = (
        pl.when(pl.lit(ranges).is_null()).then(pl.lit("empty"))
        .when(~pl.lit(pl.Series(is_large, dtype=pl.Boolean))).then(pl.lit("too small"))
        .when(pl.col("weight") == 0).then(pl.lit("neutral"))
    )  # fmt: skip
    card = card.with_columns(range=pl.when(is_known).then(pl.lit(ranges)), note=note)
    if intercept is not None:
        card = card.vstack(
            pl.DataFrame([("intercept", None, intercept, None, None)], card.schema, orient="row")
        )
    if points is None:
        return card.with_columns(points=pl.lit(None, pl.Float64))
    offset = pl.when(pl.col("bucket").is_null()).then(points.at_even_odds).otherwise(0)
    rounded = (offset - points.a_log_odd * pl.col("weight")).round(2)
    return card.with_columns(points=pl.when(rounded != 0).then(rounded).otherwise(0))  # never -0.0
