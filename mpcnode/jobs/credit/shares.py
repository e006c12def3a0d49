"""buckets.shares as an input: the checks on one file, and on all parties' files together."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from mpcnode.arrays import Flags
from mpcnode.errors import InputError, RefusedError
from mpcnode.jobs.bucketize.edges import Edges
from mpcnode.jobs.credit import BucketFacts, BucketShape, SharedBucketOptions, column_of
from mpcnode.jobs.credit.origin import check_origin
from mpcnode.jobs.run_noise import fingerprint
from mpcnode.jobs.spec import Prepared, Run, Shape, Source
from mpcnode.shared.label_counts import SharedRows
from mpcnode.shared.labelled import LabelledTable, owner_of
from mpcnode.sharefile.format import NumberShares, read_shares
from mpcnode.tables.header import find_column
from mpcnode.text import counted, listed, printable, quoted

_KINDS = TypeAdapter(dict[str, str])
_OWN_FACTS = {"holder", "fingerprint", "has_edges"}


@dataclass(frozen=True)
class BucketFile:
    """A contributor's has no rows."""

    name: str
    facts: BucketShape
    rows: SharedRows
    features: list[str]  # as PARTY.COLUMN
    label: str
    edges: Edges | None  # if the buckets were made with --reveal-edges, and this party brought a table
    kinds: dict[str, str]  # of this party's own columns, where the file says
    split: Flags | None  # shares of the marks of psi-bucketize --split
    noise_key: bytes | None = field(repr=False)
    notices: list[str] = field(default_factory=list)

    @property
    def own_features(self) -> list[str]:
        return [feature for feature in self.features if owner_of(feature) == self.facts.holder]


def prepare(job: str, source: Source, options: SharedBucketOptions) -> Prepared[BucketFile]:
    table, name = read_shares(source.path, source.name), printable(source.name)
    wrong_kind = InputError(f"{name} does not hold shared buckets. Use buckets.shares from psi-bucketize.")
    try:
        stored = BucketFacts.model_validate(table.public)
        edges = Edges.model_validate(table.own) if table.own.keys() - {"kinds"} else None
        kinds = _KINDS.validate_python(table.own.get("kinds", {}))
    except ValidationError:
        raise wrong_kind from None
    if stored.label is None:
        raise InputError(
            f"{name} has no label. Run psi-bucketize again, with --label on the side that has one."
        )
    columns = {column.name: column.values for column in table.columns if isinstance(column, NumberShares)}
    if stored.label not in columns or not set(map(owner_of, columns)) <= {
        *table.parties,
        *table.contributors,
    }:
        raise wrong_kind
    label = (columns.pop(stored.label) & 1).astype(np.uint8)
    split = (columns.pop(stored.split) & 1).astype(np.uint8) if stored.split in columns else None
    own = [column_of(feature) for feature in columns if owner_of(feature) == table.party]
    if edges and (edges.buckets, list(edges.features)) != (stored.buckets, own):
        raise wrong_kind
    kinds |= {column: feature.kind for column, feature in edges.features.items()} if edges else {}

    features = _choose(name, list(columns), options.use)
    rows = SharedRows(table.member, label, np.stack([columns[f] for f in features]), stored.size)
    facts = BucketShape(
        **stored.model_dump(),
        source_run=table.run_id,
        holder=table.party,
        nodes=table.parties,
        contributors=table.contributors,
        has_edges=edges is not None,
        fingerprint=fingerprint(job, options, table.noise_key),
    )
    lines = [
        f"{name}: the shares of {quoted(table.party)}, {counted(table.rows, 'row')}, counting any padding"
        if table.party in table.parties
        else f"{name}: the record of {quoted(table.party)}, a contributor, which uploads only its consent",
        f"label {quoted(stored.label)}; {facts.buckets} buckets of {listed(features)}",
    ]
    shape = Shape(rows=table.rows, columns=tuple(features), public=facts.model_dump(mode="json"))
    file = BucketFile(name, facts, rows, features, stored.label, edges, kinds, split, table.noise_key)
    return Prepared(file, shape, file.notices, lambda: lines)


def _choose(name: str, features: list[str], use: tuple[str, ...] | None) -> list[str]:
    if not features:
        raise InputError(f"{name} has a label but no feature. Run psi-bucketize again, with --features.")
    if use is None or use == ("all",):
        return features
    chosen = {feature for wanted in use for feature in _named(name, features, wanted)}
    return [feature for feature in features if feature in chosen]


def _named(name: str, features: list[str], wanted: str) -> list[str]:
    if column_of(wanted) != "*" or wanted in features:
        return [find_column(name, features, wanted)]
    if theirs := [f for f in features if owner_of(f).casefold() == owner_of(wanted).casefold()]:
        return theirs
    owners = listed(sorted(set(map(owner_of, features))))
    raise InputError(f"{name} has no feature of {quoted(owner_of(wanted))}, only those of {owners}.")


def open_table(run: Run[Any], file: BucketFile | None) -> LabelledTable:
    """The table that the nodes' files hold, once everyone who formed it has consented."""
    if not run.session.is_dry:
        _check_files(run)
    shape = max(run.owners.values(), key=lambda shape: shape.rows)
    size = shape.facts(BucketShape).size
    return LabelledTable(run.session, shape.rows, shape.columns, size, file.rows if file else None)


def _check_files(run: Run[Any]) -> None:
    roster = run.session.roster
    facts = {name: shape.facts(BucketShape) for name, shape in run.owners.items()}
    check_origin(run, facts, "shares", "psi-bucketize")
    first = next(iter(facts.values()))
    if (set(first.nodes), {*first.nodes, *first.contributors}) != (set(roster.nodes), set(facts)):
        raise RefusedError(
            "Each party that made these buckets must take part, with its buckets.shares, and no other. "
            f"Run with --parties {printable(','.join([*first.nodes, *first.contributors]))}."
        )
    described = [
        (run.owners[name].columns, each.model_dump(exclude=_OWN_FACTS)) for name, each in facts.items()
    ]
    if any(other != described[0] for other in described) or run.shapes[0].rows != run.shapes[1].rows:
        raise RefusedError("The share files describe different tables. Use them as psi-bucketize wrote them.")
