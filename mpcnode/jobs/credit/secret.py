"""model.shares: a model that stays in shares, and its scores. docs/formats.md has the format.

It is a share file. A scorecard has a row for each bucket, and a forest one for each tree.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from mpcnode.arrays import Array
from mpcnode.compute.circuits import evaluate
from mpcnode.compute.convert import to_bits, to_ints
from mpcnode.compute.fixed import saturate
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.errors import InputError, MpcError
from mpcnode.jobs.credit import SecretFacts, column_of
from mpcnode.jobs.credit.model import Model
from mpcnode.jobs.credit.points import Scale
from mpcnode.jobs.credit.scorecard.places import WEIGHT_FRACTION
from mpcnode.jobs.credit.scorecard.window import score_rows
from mpcnode.jobs.credit.shares import BucketFile
from mpcnode.jobs.credit.trainable import own_part
from mpcnode.jobs.credit.trees.forest import LEAF_FRACTION, LEAF_WIDTH, Forest, Tree, index_width, tree_bytes
from mpcnode.jobs.spec import Outcome
from mpcnode.shared.kept import Kept
from mpcnode.shared.labelled import owner_of
from mpcnode.shared.schema import ColumnType
from mpcnode.shared.session import Session
from mpcnode.sharefile.format import NumberShares, ShareTable, read_shares, write_shares
from mpcnode.text import printable

FILE = "model.shares"
VERSION = 1
INTERCEPT = "intercept"  # a column; it is 0 in all rows but the first
_KEPT_FRACTION = 13  # of a scorecard's weights
_WEIGHT_WIDTH = _KEPT_FRACTION + 8
_LANE_ROWS = 1 << 15


@dataclass(frozen=True)
class SecretModel:
    facts: SecretFacts
    columns: Mapping[str, Array]  # this party's XOR shares; a contributor's have no rows

    def scores(self, party: Party, buckets: Array) -> Ints:
        """The log-odds, with `fraction_of` places, for shared buckets of shape (features, rows)."""
        parts = np.array_split(buckets, max(1, -(-buckets.shape[1] // _LANE_ROWS)), axis=1)
        return Ints.concatenate(run_lanes(party, partial(_score_part, self), parts))


def fraction_of(facts: SecretFacts) -> int:
    return LEAF_FRACTION if facts.trees else _KEPT_FRACTION


def scoring_bytes(facts: SecretFacts, rows: int) -> float:
    if facts.trees:
        return facts.trees * tree_bytes(rows, len(facts.features), facts.size, facts.depth)
    return rows * 7 * len(facts.features) * facts.size


def keep_scorecard(session: Session, features: Sequence[str], weights: Ints) -> None:
    shortened = to_bits(session.party, weights)[WEIGHT_FRACTION - _KEPT_FRACTION :]
    bits = evaluate(session.party, saturate, shortened, _WEIGHT_WIDTH).to_values()
    by_feature = bits[:-1].reshape(len(features), -1)
    columns = dict(zip(features, by_feature, strict=True))
    _keep(
        session,
        columns | {INTERCEPT: np.pad(bits[-1:], (0, by_feature.shape[1] - 1))},
        _scorecard_layout(features),
    )


def keep_forest(session: Session, forest: Forest, features: int, size: int) -> None:
    layout = _forest_layout(features, size, forest.trees[0].features.count)
    rows = [np.concatenate([part.to_values() for part in tree]) for tree in forest.trees]
    intercept = np.pad(forest.base.to_values(), (0, len(rows) - 1))
    _keep(session, dict(zip(layout, [*np.transpose(rows), intercept], strict=True)), layout)


def write_secret(
    outcome: Outcome[Any], file: BucketFile, trees: int = 0, depth: int = 0, points: Scale = None
) -> None:
    if outcome.kept is None:
        raise MpcError("The job has kept no model to save. This is a bug.")
    facts = SecretFacts(
        features=tuple(file.features),
        buckets=file.facts.buckets,
        size=file.facts.size,
        trees=trees,
        depth=depth,
    )
    part, roster = own_part(outcome, file, None, 0, points), outcome.roster
    columns = [
        replace(c, is_signed=c.divisor > 1) for c in outcome.kept.stored() if isinstance(c, NumberShares)
    ]
    public = {"model_format": VERSION} | facts.model_dump(mode="json")
    own = json.loads(part.model_dump_json()) if part else {}
    table = ShareTable(
        outcome.id, outcome.job, outcome.name, roster.nodes, outcome.kept.members, columns, public, own
    )
    write_shares(replace(table, contributors=roster.contributors), outcome.out / FILE)


def read_secret(path: Path, name: str) -> tuple[SecretModel, Model | None, ShareTable]:
    """Also gives this owner's edges, as a model without weights, if they are known."""
    table, name = read_shares(path, name), printable(name)
    if isinstance(version := table.public.get("model_format"), int) and version > VERSION:
        raise InputError(
            f"{name} is in version {version} of the secret model format, and this mpcnode reads only up to "
            f"version {VERSION}. Upgrade mpcnode."
        )
    no_model = InputError(
        f"{name} does not hold a model. Use model.json or model.shares from a training job."
    )
    try:
        facts = SecretFacts.model_validate(table.public)
        part = Model.model_validate_json(json.dumps(table.own)) if table.own else None
    except ValidationError:
        raise no_model from None
    columns = {c.name: c for c in table.columns if isinstance(c, NumberShares)}
    layout = (
        _forest_layout(len(facts.features), facts.size, facts.depth)
        if facts.trees
        else _scorecard_layout(facts.features)
    )
    rows = (facts.trees or facts.size) if table.party in table.parties else 0
    own = [column_of(feature) for feature in facts.features if owner_of(feature) == table.party]
    is_whole = {n: (c.bits, c.divisor) for n, c in columns.items()} == layout and table.rows == rows
    if not is_whole or (part and list(part.features) != own):
        raise no_model
    return SecretModel(facts, {name: column.values for name, column in columns.items()}), part, table


def _scorecard_layout(features: Sequence[str]) -> dict[str, tuple[int, int]]:
    """Each column's bits and divisor."""
    return dict.fromkeys([*features, INTERCEPT], (_WEIGHT_WIDTH, 2**_KEPT_FRACTION))


def _forest_layout(features: int, size: int, depth: int) -> dict[str, tuple[int, int]]:
    return (
        {f"feature {level}": (index_width(features), 1) for level in range(depth)}
        | {f"threshold {level}": (index_width(size), 1) for level in range(depth)}
        | {f"leaf {leaf}": (LEAF_WIDTH, 2**LEAF_FRACTION) for leaf in range(2**depth)}
        | {INTERCEPT: (LEAF_WIDTH + 2, 2**LEAF_FRACTION)}
    )


def _keep(session: Session, columns: Mapping[str, Array], layout: Mapping[str, tuple[int, int]]) -> None:
    party = session.party
    kept = {
        name: (
            ColumnType(kind="integer", width=bits, divisor=divisor),
            Bits.from_values(party, columns[name], bits).to_rows(),
        )
        for name, (bits, divisor) in layout.items()
    }
    session.kept = Kept(np.full(len(columns[INTERCEPT]), party.index, np.uint8), kept)


def _score_part(model: SecretModel, party: Party, buckets: Array) -> Ints:
    facts, columns = model.facts, model.columns
    if not facts.trees:
        weights = np.concatenate([*(columns[feature] for feature in facts.features), columns[INTERCEPT][:1]])
        ring = _WEIGHT_WIDTH + len(facts.features).bit_length()
        return score_rows(
            party, buckets, to_ints(party, Bits.from_values(party, weights, _WEIGHT_WIDTH), ring, True)
        )

    def part(tree: int, kind: str, count: int, width: int) -> Bits:
        return Bits.from_values(party, np.array([columns[f"{kind} {n}"][tree] for n in range(count)]), width)

    trees = [
        Tree(
            part(tree, "feature", facts.depth, index_width(len(facts.features))),
            part(tree, "threshold", facts.depth, index_width(facts.size)),
            part(tree, "leaf", 2**facts.depth, LEAF_WIDTH),
        )
        for tree in range(facts.trees)
    ]
    forest = Forest(Bits.from_values(party, columns[INTERCEPT][:1], LEAF_WIDTH + 2), trees)
    return forest.scores(party, buckets, facts.size, facts.buckets)
