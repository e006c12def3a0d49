"""buckets.shares as an input: the checks on one file, and on the pair."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from mpcnode.arrays import Array, Flags
from mpcnode.errors import InputError, RefusedError
from mpcnode.jobs.bucketize.edges import Edges
from mpcnode.jobs.credit import BucketFacts, SharedBucketOptions, column_of, owner_of
from mpcnode.jobs.noise_options import FINGERPRINT
from mpcnode.jobs.run_noise import fingerprint
from mpcnode.jobs.spec import Prepared, Run, Shape, Source
from mpcnode.sharefile.format import NumberShares, read_shares
from mpcnode.tables.header import find_column
from mpcnode.text import counted, listed, printable, quoted


@dataclass(frozen=True)
class SharedRows:
    """This party's XOR shares. A row that is not a member is all zero."""

    member: Flags
    label: Flags
    buckets: Array  # (features, rows)
    size: int  # the buckets of a feature

    def __len__(self) -> int:
        return len(self.member)

    def __getitem__(self, rows: slice | Array) -> "SharedRows":
        return replace(self, member=self.member[rows], label=self.label[rows], buckets=self.buckets[:, rows])

    @property
    def entries(self) -> int:
        """The buckets of all features."""
        return len(self.buckets) * self.size


@dataclass(frozen=True)
class BucketFile:
    name: str
    run_id: str  # of psi-bucketize
    holder: str
    facts: BucketFacts
    rows: SharedRows
    features: list[str]  # as PARTY.COLUMN
    label: str
    edges: Edges | None  # if the buckets were made with --reveal-edges
    noise_key: bytes | None = field(repr=False)
    notices: list[str] = field(default_factory=list)

    def places_of(self, owner: str) -> Array:
        return np.flatnonzero([owner_of(feature) == owner for feature in self.features])


def prepare(job: str, source: Source, options: SharedBucketOptions) -> Prepared[BucketFile]:
    table, name = read_shares(source.path, source.name), printable(source.name)
    wrong_kind = InputError(f"{name} does not hold shared buckets. Use buckets.shares from psi-bucketize.")
    try:
        facts = BucketFacts.model_validate(table.public)
        edges = Edges.model_validate(table.own) if table.own else None
    except ValidationError:
        raise wrong_kind from None
    if facts.label is None:
        raise InputError(
            f"{name} has no label. Run psi-bucketize again, with --label on the side that has one."
        )
    columns = {column.name: column.values for column in table.columns if isinstance(column, NumberShares)}
    if facts.label not in columns or not set(map(owner_of, columns)) <= set(table.parties):
        raise wrong_kind
    label = (columns.pop(facts.label) & 1).astype(np.uint8)
    if facts.split is not None:
        columns.pop(facts.split, None)
    own = [column_of(feature) for feature in columns if owner_of(feature) == table.party]
    if edges and (edges.buckets, list(edges.features)) != (facts.buckets, own):
        raise wrong_kind

    features = _choose(name, list(columns), options.use)
    rows = SharedRows(table.member, label, np.stack([columns[f] for f in features]), facts.size)
    public = {"source_run": table.run_id, "holder": table.party} | facts.model_dump()
    public[FINGERPRINT] = fingerprint(job, options, table.noise_key)
    lines = [
        f"{name}: the shares of {quoted(table.party)}, {counted(table.rows, 'row')}, counting any padding",
        f"label {quoted(facts.label)}; {facts.buckets} buckets of {listed(features)}",
    ]
    shape = Shape(rows=table.rows, columns=tuple(features), public=public)
    file = BucketFile(
        name, table.run_id, table.party, facts, rows, features, facts.label, edges, table.noise_key
    )
    return Prepared(file, shape, file.notices, lambda: lines)


def _choose(name: str, features: list[str], use: tuple[str, ...] | None) -> list[str]:
    if not features:
        raise InputError(f"{name} has a label but no feature. Run psi-bucketize again, with --features.")
    if use is None or use == ("all",):
        return features
    chosen = {find_column(name, features, wanted) for wanted in use}
    return [feature for feature in features if feature in chosen]


def check_pair(run: Run[Any], file: BucketFile) -> None:
    """Refuse two files that are not the two sides of one table."""
    check_origin(run, file.name, "shares", "psi-bucketize")
    mine, theirs = (shape.model_dump(exclude={"public": {"holder", FINGERPRINT}}) for shape in run.shapes)
    if mine != theirs or not set(map(owner_of, [*file.features, file.label])) <= set(run.names):
        raise RefusedError(
            "The two share files describe different tables. Use them as psi-bucketize wrote them."
        )


def check_origin(run: Run[Any], file_name: str, what: str, job: str) -> None:
    """Refuse inputs unless one run of `job` gave each to the party that now brings it."""
    index = run.party.index
    (me, mine), (peer, theirs) = ((run.names[i], run.shapes[i].public) for i in (index, 1 - index))
    if mine["holder"] != me:
        raise InputError(
            f"{file_name} holds the {what} of {quoted(str(mine['holder']))}, but this party is {quoted(me)}. "
            f"Use the file that {job} wrote for this party."
        )
    if theirs.get("holder") != peer:
        raise RefusedError(
            f"{peer} gave the {what} of {quoted(str(theirs.get('holder')))}, not its own. "
            f"It must use the file that {job} wrote for it."
        )
    if mine["source_run"] != theirs.get("source_run"):
        raise RefusedError(
            f"The two files come from different runs of {job}: {quoted(str(mine['source_run']))} here, "
            f"{quoted(str(theirs.get('source_run')))} at {peer}. Use the two results of one run."
        )
