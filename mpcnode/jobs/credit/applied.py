"""A model of either kind on an owner's new table, on its way into a join."""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.convert import to_bits
from mpcnode.crypto.packing import rows_to_values
from mpcnode.errors import InputError
from mpcnode.jobs.credit import ModelOptions, ModelShape, SecretFacts, column_of
from mpcnode.jobs.credit.model import Model, read_model
from mpcnode.jobs.credit.secret import SecretModel, read_secret, scoring_bytes
from mpcnode.jobs.credit.trees.forest import index_width
from mpcnode.jobs.keyed import Keyed
from mpcnode.jobs.spec import Shape, Source
from mpcnode.shared.clear import Integers
from mpcnode.shared.labelled import owner_of
from mpcnode.shared.table import Column, SharedTable
from mpcnode.text import printable

_PARQUET = b"PAR1"


@dataclass(frozen=True)
class Applied:
    keyed: Keyed
    model: Model  # of a secret model, just the edges
    secret: SecretModel | None
    nodes: tuple[str, ...]  # which hold a secret model's shares
    buckets: dict[str, Array]  # by column
    source_runs: dict[str, str]  # by job

    @staticmethod
    def read(source: Source, options: ModelOptions, label: str | None = None) -> "Applied":
        path, secret, nodes, job = source.files["model"], None, tuple[str, ...](), "train-scorecard"
        if _is_share_file(source):
            secret, model, table = read_secret(path, options.model)
            nodes, job = table.parties, table.job
        else:
            model = read_model(path, options.model)
        if model is None:
            raise InputError(
                f"{printable(options.model)} holds no edges, so it cannot be applied to new rows. "
                "Run psi-bucketize with --reveal-edges, and train again."
            )
        keyed = Keyed.read(source, options, [label] if label else [], options.duplicates)
        return Applied(
            keyed,
            model,
            secret,
            nodes,
            model.buckets_of(keyed.table),
            model.source_runs | {job: model.run_id},
        )

    @property
    def subtotals(self) -> Array:
        totals: Array = self.model.terms(self.buckets, self.keyed.table.rows).sum(axis=0)
        return totals + self.model.intercept_units

    def shape(self, label: str | None = None) -> Shape:
        model = self.model
        facts = ModelShape(
            source_run=model.run_id,
            holder=model.party,
            owners=tuple(model.owners),
            label_owner=model.label_owner,
            label=label,
            nodes=self.nodes,
            secret=self.secret.facts if self.secret else None,
        )
        return Shape(
            rows=self.keyed.whole.rows, columns=tuple(model.features), public=facts.model_dump(mode="json")
        )

    def bucket_columns(self) -> dict[str, Integers]:
        """What a secret model needs of this table."""
        if self.secret is None:
            return {}
        width = index_width(self.secret.facts.size)
        return {f"bucket {name}": self.keyed.integers(values, width) for name, values in self.buckets.items()}

    def describe(self, options: ModelOptions) -> list[str]:
        table = self.keyed.table
        return table.describe(options.id, table.find(list(self.model.features)), options.id_as)


def secret_scores(table: SharedTable, facts: SecretFacts, applied: Applied | None) -> Column:
    """Signed log-odds with `fraction_of` places, from all owners' `bucket_columns`. Padding gets one too."""
    session = table.session
    if not session.begin("Applying the model", scoring_bytes(facts, table.rows)) or not (
        applied and applied.secret
    ):
        return Column.blank(32)
    names = (f"{owner_of(feature)}.bucket {column_of(feature)}" for feature in facts.features)
    buckets = np.stack([rows_to_values(table.columns[name].shares).astype(np.uint16) for name in names])
    return Column.of(to_bits(session.party, applied.secret.scores(session.party, buckets)))


def _is_share_file(source: Source) -> bool:
    path = source.files["model"]
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_PARQUET)) == _PARQUET
