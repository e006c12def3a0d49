"""What every training job checks of its share file, and each owner's own part of the model."""

from typing import Any

import numpy as np
from pydantic import ValidationError

from mpcnode.arrays import Array
from mpcnode.errors import InputError, ProtocolError
from mpcnode.jobs.bucketize.edges import CategoryList, Edges
from mpcnode.jobs.credit import BucketShape, column_of, holdout, shares
from mpcnode.jobs.credit.model import VERSION, Model
from mpcnode.jobs.credit.points import Scale
from mpcnode.jobs.credit.shares import BucketFile
from mpcnode.jobs.credit.training import TrainingOptions
from mpcnode.jobs.spec import Outcome, Prepared, Source
from mpcnode.shared.labelled import owner_of

MAX_FEATURES, MAX_ROWS = 300, 10_000_000  # so that a scorecard's curvature fits a word


def prepare_training(job: str, source: Source, options: TrainingOptions) -> Prepared[BucketFile]:
    prepared = shares.prepare(job, source, options)
    file = prepared.data
    if len(file.features) > MAX_FEATURES:
        raise InputError(
            f"A model takes at most {MAX_FEATURES} features, not {len(file.features):,}. "
            "Pick some with --use."
        )
    if len(file.rows) > MAX_ROWS:
        raise InputError(
            f"A model takes at most {MAX_ROWS:,} rows, and {file.name} has {len(file.rows):,}. "
            "Run psi-bucketize on a sample."
        )
    holdout.check_options(file, options)
    if file.edges is None and file.own_features:
        prepared.notices.append(
            f"{file.name} was made without --reveal-edges, so the jobs score and evaluate will not be able "
            "to apply this model to new rows."
        )
    elif file.edges and _shows_no_match(file.edges):
        raise InputError(
            f"The edges in {file.name} show that no id matched, or that no matched row has a value. Check "
            "that both sides write their ids in one format (case, leading zeros, prefixes; see --id-as), "
            "and run psi-bucketize again."
        )
    return prepared


def own_part(
    outcome: Outcome[Any], file: BucketFile, weights: Array | None, intercept: float, points: Scale
) -> Model | None:
    """None if the edges are not known. The part of a secret model has no weights."""
    if file.edges is None:
        return None
    columns = [column_of(feature) for feature in file.own_features]
    by_feature = (
        np.zeros((len(columns), file.facts.size)) if weights is None else weights.reshape(-1, file.facts.size)
    )
    part = {
        "format": VERSION,
        "run_id": outcome.id,
        "source_runs": {"psi-bucketize": file.facts.source_run},
        "party": outcome.name,
        "owners": [name for name, shape in outcome.owners.items() if shape.facts(BucketShape).has_edges],
        "label_owner": owner_of(file.label),
        "buckets": file.edges.buckets,
        "intercept": intercept,
        "points": points,
        "features": {
            column: file.edges.features[column].model_dump() | {"weights": own}
            for column, own in zip(columns, by_feature.tolist(), strict=True)
        },
    }
    try:
        return Model.model_validate(part)
    except ValidationError:
        raise ProtocolError("The peer's share of a weight is out of range, so the job was stopped.") from None


def _shows_no_match(edges: Edges) -> bool:
    ranked = [feature for feature in edges.features.values() if not isinstance(feature, CategoryList)]
    return bool(ranked) and all(edge is None for feature in ranked for edge in feature.edges)
