"""An owner's table, checked and sorted before the peer is contacted."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mpcnode.arrays import Array, Flags
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.permutation import random_permutation, starting_with
from mpcnode.errors import InputError, ProtocolError
from mpcnode.jobs.bucketize import BucketizeOptions
from mpcnode.jobs.bucketize.columns import Column, read_column
from mpcnode.jobs.bucketize.edges import Categories, FeatureEdges
from mpcnode.jobs.spec import Prepared, Shape, Source
from mpcnode.tables.labels import read_classes
from mpcnode.tables.reader import read_table
from mpcnode.tables.table import Table
from mpcnode.text import listed, quoted


@dataclass(frozen=True)
class Feature:
    """A row is either ranked by its value, or has a bucket that its owner knows; padding is missing."""

    order: Array  # the ranked rows by rising value, then the others
    ranked: int
    starts: Flags  # in that order, whether a row's value differs from the one before
    known_buckets: Array  # of the rows that are not ranked, in that order


@dataclass(frozen=True)
class OwnTable:
    keys: pl.Series  # null where a row matches nothing
    features: list[Feature]
    carried: list[Flags]  # the label and the split column, where they are given
    columns: dict[str, Column]  # by feature

    def categories(self) -> dict[str, list[str]]:
        described = {name: column.described for name, column in self.columns.items()}
        return {name: own.categories for name, own in described.items() if isinstance(own, Categories)}

    def edges(self, first_runs: list[list[int | None]]) -> dict[str, FeatureEdges]:
        """`first_runs` has, by feature and bucket, which run of equal values holds the first member."""
        found = zip(self.columns.items(), self.features, first_runs, strict=True)
        return {name: _with_edges(column, feature, runs) for (name, column), feature, runs in found}


def prepare(source: Source, options: BucketizeOptions) -> Prepared[OwnTable]:
    roles = {role: name for role in ("label", "split") if (name := getattr(options, role)) is not None}
    named = () if options.features in (None, ("all",)) else options.features or ()
    whole = read_table(
        source.path,
        source.name,
        options.encoding,
        expect=[*options.id, *roles.values(), *named],
        decimal=options.decimal,
    )
    table, keys = whole.distinct(options.id, options.ignore_case, options.duplicates, options.id_as)
    ids, carried = table.find(options.id), dict(zip(roles, table.find(list(roles.values())), strict=True))
    names = table.choose(options.features, besides=[*ids, *carried.values()])
    for role, name in carried.items():
        if name in names:
            raise InputError(f"{quoted(name)} is both a feature and the {role}. Leave it out of --features.")
    special = _by_feature(table, names, options.special, "--special")
    bins = _by_feature(table, names, options.bins, "--bins")

    # Rows dropped as duplicates come back as padding, so that the peer cannot tell that there were any.
    size = max(whole.rows, 1)
    features, columns = [], {}
    for name in names:
        column = read_column(table, whole, name, options.buckets, special.get(name, ()), bins.get(name))
        features.append(_feature(column, size, options))
        columns[name] = column if options.reveal_edges else Column(column.described, np.zeros(0))
    classes = [
        read_classes(table, name, role, options.positive if role == "label" else None)
        for role, name in carried.items()
    ]
    padding = size - table.rows
    own = OwnTable(
        keys.extend_constant(None, padding),
        features,
        [np.pad(flags, (0, padding)) for flags in classes],
        columns,
    )
    most_special = max(map(len, special.values()), default=0)
    shape = Shape(
        rows=whole.rows,
        columns=tuple(names),
        public={"label": carried.get("label"), "split": carried.get("split"), "special": most_special},
    )
    used = [*names, *carried.values()]
    return Prepared(own, shape, table.notices, lambda: whole.describe(ids, used, options.id_as))


def _by_feature(
    table: Table, features: list[str], given: dict[str, tuple[str, ...]], flag: str
) -> dict[str, tuple[str, ...]]:
    found = dict(zip(table.find(list(given)), given.values(), strict=True))
    if unused := [name for name in found if name not in features]:
        raise InputError(f"{flag} names {listed(unused)}, which is not a feature. Add it to --features.")
    return found


def _feature(column: Column, size: int, options: BucketizeOptions) -> Feature:
    known = np.full(size, options.buckets, np.uint16)
    known[: len(column.known_buckets)] = column.known_buckets
    keys = np.zeros(0) if column.ranked is None else column.ranked.sort_keys()
    rows = np.flatnonzero(~np.isnan(keys))
    if options.ties == "split":  # a file's order may follow the label
        rows = rows[random_permutation(Prg(), len(rows))]
    rows = rows[np.argsort(keys[rows], stable=options.ties == "split")]
    values = keys[rows]
    starts = np.ones(size, np.uint8)
    starts[1 : len(rows)] = values[1:] != values[:-1]
    order = starting_with(rows, size).astype(np.uint32)
    return Feature(order, len(rows), starts, known[order[len(rows) :]])


def _with_edges(column: Column, feature: Feature, runs: list[int | None]) -> FeatureEdges:
    if column.ranked is None:
        return column.described
    first_rows = feature.order[np.flatnonzero(feature.starts[: feature.ranked])]
    found = [run for run in runs if run is not None]
    if any(run >= len(first_rows) for run in found):
        raise ProtocolError("The peer's shares of the edges are inconsistent, so the job was stopped.")
    values = dict(zip(found, column.ranked.at(first_rows[found]), strict=True))
    edges = [None if run is None else values[run] for run in runs]
    return column.described.model_copy(update={"edges": edges, "usual": column.ranked.usual_range()})
