"""An owner's table, checked and sorted before the peer is contacted."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mpcnode.arrays import Array, Flags
from mpcnode.errors import InputError
from mpcnode.jobs.bucketize import BucketizeOptions
from mpcnode.jobs.spec import Prepared, Shape, Source
from mpcnode.tables.reader import read_table
from mpcnode.tables.table import Table
from mpcnode.text import quoted


@dataclass(frozen=True)
class Feature:
    """A row is either ranked by its value, or has a bucket that its owner knows: missing, text or padding."""

    order: Array  # the ranked rows by rising value, then the others
    ranked: int
    starts: Flags  # in that order, whether a row's value differs from the one before
    known_buckets: Array  # of the rows that are not ranked, in that order
    run_values: Array | None = None  # the distinct values, if edges are wanted
    categories: list[str] | None = None


@dataclass(frozen=True)
class OwnTable:
    keys: pl.Series  # null where a row matches nothing
    features: list[Feature]
    label: Flags | None


def prepare(source: Source, options: BucketizeOptions) -> Prepared[OwnTable]:
    labels = () if options.label is None else (options.label,)
    named = () if options.features in (None, ("all",)) else options.features or ()
    whole = read_table(
        source.path,
        source.name,
        options.encoding,
        expect=options.id + labels + named,
        decimal=options.decimal,
    )
    table, keys = whole.distinct(options.id, options.ignore_case, options.duplicates, options.id_as)
    ids, label = table.find(options.id), next(iter(table.find(labels)), None)
    columns = table.choose(options.features, besides=[*ids, *table.find(labels)])
    if label in columns:
        raise InputError(f"{quoted(label)} is both a feature and the label. Leave it out of --features.")

    # Rows dropped as duplicates come back as padding, so that the peer cannot tell that there were any.
    size = max(whole.rows, 1)
    own = OwnTable(
        keys.extend_constant(None, size - len(keys)),
        [_feature(table, whole, column, size, options) for column in columns],
        None if label is None else _label(table, label, size),
    )
    shape = Shape(rows=whole.rows, columns=tuple(columns), public={"label": label})
    used = [*columns, *table.find(labels)]
    return Prepared(own, shape, table.notices, lambda: whole.describe(ids, used, options.id_as))


def _feature(table: Table, whole: Table, column: str, size: int, options: BucketizeOptions) -> Feature:
    known = np.full(size, options.buckets, np.uint16)
    starts = np.ones(size, np.uint8)
    keys = table.sort_keys(column)
    if keys is None:
        counts = whole.text(column).drop_nulls().alias("value").value_counts()
        categories = counts.sort("count", "value", descending=[True, False])["value"]
        places = np.minimum(np.arange(len(categories)), options.buckets - 1)
        buckets = table.text(column).replace_strict(categories, places, default=options.buckets)
        known[: table.rows] = buckets.to_numpy()
        is_mostly_last = 2 * (known == options.buckets - 1).sum() > (known < options.buckets).sum()
        if len(categories) > options.buckets and is_mostly_last:
            table.notices.append(
                f"{table.name}: column {quoted(column)} is text with {len(categories):,} different values, "
                "so most rows share its last bucket. To bucket it by size or date, give it as numbers."
            )
        return Feature(np.arange(size, dtype=np.uint32), 0, starts, known, categories=categories.to_list())

    is_ranked = np.zeros(size, bool)
    is_ranked[: table.rows] = ~np.isnan(keys)
    rows = np.flatnonzero(is_ranked)
    rows = rows[np.argsort(keys[rows], stable=options.ties == "split")]
    values = keys[rows]
    starts[1 : len(rows)] = values[1:] != values[:-1]
    order = np.concatenate((rows, np.flatnonzero(~is_ranked))).astype(np.uint32)
    numbers = table.numbers(column) if options.reveal_edges else None
    run_values = None if numbers is None else numbers[rows[starts[: len(rows)] == 1]]
    return Feature(order, len(rows), starts, known[len(rows) :].copy(), run_values)


def _label(table: Table, column: str, size: int) -> Flags:
    values = table.numbers(column)
    if values is None:
        values = table.text(column).cast(pl.Float64, strict=False).to_numpy()
    if len(wrong := np.flatnonzero(~np.isin(values, (0, 1)))):
        row = int(wrong[0])
        cell = table.text(column)[row]
        raise InputError(
            f"{table.name}, row {table.row_number(row)}: the label {quoted(column)} is "
            f"{'empty' if cell is None else quoted(cell)}. Make every label 0 or 1."
        )
    label = np.zeros(size, np.uint8)
    label[: table.rows] = values
    return label
