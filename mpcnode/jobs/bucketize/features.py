"""An owner's table, checked and sorted before the peer is contacted."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mpcnode.errors import InputError
from mpcnode.jobs.bucketize import BucketizeOptions, Carried
from mpcnode.jobs.bucketize.columns import FeatureColumn, read_column
from mpcnode.jobs.bucketize.edges import CategoryList, FeatureEdges
from mpcnode.jobs.keyed import Keyed
from mpcnode.jobs.spec import Prepared, Shape, Source
from mpcnode.protocols.ranking import Bucketing
from mpcnode.shared.buckets import smallest_rows
from mpcnode.shared.clear import Sorted
from mpcnode.shared.results import Results
from mpcnode.tables.labels import read_classes
from mpcnode.tables.table import Table
from mpcnode.text import listed, quoted


@dataclass(frozen=True)
class Features:
    """What an owner needs to describe its buckets."""

    columns: dict[str, FeatureColumn]
    orders: dict[str, Sorted]

    def categories(self) -> dict[str, list[str]]:
        described = {name: column.described for name, column in self.columns.items()}
        return {name: own.categories for name, own in described.items() if isinstance(own, CategoryList)}

    def edges(self, results: Results) -> dict[str, FeatureEdges]:
        edges = {name: column.described for name, column in self.columns.items()}
        for name, column in self.columns.items():
            if column.ranked is not None:
                rows = smallest_rows(results, name, self.orders[name])
                values = iter(column.ranked.at([row for row in rows if row is not None]))
                found = [None if row is None else next(values) for row in rows]
                edges[name] = column.described.model_copy(
                    update={"edges": found, "usual": column.ranked.usual_range()}
                )
        return edges


def bucketing(options: BucketizeOptions) -> Bucketing:
    return Bucketing(options.buckets, split_ties=options.ties == "split", find_smallest=options.reveal_edges)


def prepare(source: Source, options: BucketizeOptions) -> Prepared[Features]:
    roles = {role: name for role in ("label", "split") if (name := getattr(options, role)) is not None}
    named = () if options.features in (None, ("all",)) else options.features or ()
    keyed = Keyed.read(source, options, [*roles.values(), *named], options.duplicates)
    table, whole = keyed.table, keyed.whole
    ids, carried = table.find(options.id), dict(zip(roles, table.find(list(roles.values())), strict=True))
    names = table.choose(options.features, besides=[*ids, *carried.values()])
    for role, name in carried.items():
        if name in names:
            raise InputError(f"{quoted(name)} is both a feature and the {role}. Leave it out of --features.")
    special = _by_feature(table, names, options.special, "--special")
    bins = _by_feature(table, names, options.bins, "--bins")
    facts = Carried(**carried, special=max(map(len, special.values()), default=0))

    features, width = Features({}, {}), (options.buckets + facts.special).bit_length()
    for name in names:
        column = read_column(table, whole, name, options.buckets, special.get(name, ()), bins.get(name))
        keys = np.zeros(0) if column.ranked is None else column.ranked.sort_keys()
        known = np.pad(
            column.known_buckets, (0, keyed.padded_rows - table.rows), constant_values=options.buckets
        )
        features.orders[name] = Sorted.of(keys, known, bucketing(options), width)
        features.columns[name] = (
            column if options.reveal_edges else FeatureColumn(column.described, np.zeros(0))
        )
    classes = {
        name: keyed.integers(
            read_classes(table, name, role, options.positive if role == "label" else None), 1
        )
        for role, name in carried.items()
    }
    shape = Shape(rows=whole.rows, columns=tuple(names), public=facts.model_dump())
    describe = partial(whole.describe, ids, [*names, *carried.values()], options.id_as)
    return Prepared(
        features, shape, table.notices, describe, keyed.with_columns({**features.orders, **classes})
    )


def _by_feature(
    table: Table, features: list[str], given: dict[str, tuple[str, ...]], flag: str
) -> dict[str, tuple[str, ...]]:
    found = dict(zip(table.find(list(given)), given.values(), strict=True))
    if unused := [name for name in found if name not in features]:
        raise InputError(f"{flag} names {listed(unused)}, which is not a feature. Add it to --features.")
    return found
