"""Credit modelling on the shared buckets of psi-bucketize: rating features, training, and applying models."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, field_validator

from mpcnode.jobs.bucketize import MAX_SPECIAL
from mpcnode.jobs.noise_options import NoiseOptions
from mpcnode.jobs.options import FileOption, KeyedOptions, Names, Own
from mpcnode.jobs.spec import ColumnName, Disclosure, Shape
from mpcnode.limits import MAX_COLUMNS, MAX_PARTIES

MAX_TREES, MAX_DEPTH = 1000, 6

MASKED = Disclosure("masked values", "numbers that are hidden under fresh random masks", is_noise=True)


class SharedBucketOptions(NoiseOptions):
    """For jobs that read buckets.shares."""

    use: Annotated[
        Names | None, Field(description="The features, as PARTY.COLUMN or PARTY.*; all by default.")
    ] = None

    @field_validator("use")
    @classmethod
    def _sort_names(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """Their order means nothing, so the two sides need not agree on it."""
        return names and tuple(sorted(names))


class ModelOptions(KeyedOptions):
    """For jobs that apply a model to new tables."""

    model: Annotated[str, BeforeValidator(str), Own(first_only=True), FileOption()] = Field(
        description="This side's model.json or model.shares."
    )
    duplicates: Annotated[Literal["first", "last"] | None, Own()] = Field(
        None, description="Which row of a repeated id to use. Without it, a repeated id is an error."
    )


class BucketFacts(BaseModel):
    """The `public` of buckets.shares."""

    buckets: int = Field(ge=2, le=256)
    label: str | None = None
    special: int = Field(0, ge=0, le=MAX_SPECIAL)  # the most that any column has
    split: str | None = None  # a 0/1 column that is no feature

    @property
    def size(self) -> int:
        """The buckets of a feature: the ranked ones, one for missing values, and the special ones."""
        return self.buckets + 1 + self.special


_Parties = Annotated[tuple[ColumnName, ...], Field(max_length=MAX_PARTIES)]


class Provenance(BaseModel):
    """Which run wrote an input, and for whom."""

    source_run: ColumnName
    holder: ColumnName


class BucketShape(BucketFacts, Provenance):
    """What the others are told of a party's buckets.shares."""

    nodes: _Parties = ()
    contributors: _Parties = ()
    has_edges: bool = False
    fingerprint: str | None = None


class SecretFacts(BaseModel):
    """The `public` of model.shares."""

    features: tuple[ColumnName, ...] = Field(min_length=1, max_length=MAX_COLUMNS)
    buckets: int = Field(ge=2, le=256)
    size: int = Field(ge=3, le=257 + MAX_SPECIAL)
    trees: int = Field(ge=0, le=MAX_TREES)  # 0 for a scorecard
    depth: int = Field(ge=0, le=MAX_DEPTH)


class ModelShape(Provenance):
    """What the others are told of a party's part of a model."""

    owners: _Parties = ()  # none for a model of 0.2.0, which has two
    label_owner: ColumnName | None = None  # in training
    label: ColumnName | None = None  # the column that this party now brings
    nodes: _Parties = ()  # which hold the shares of a secret model
    secret: SecretFacts | None = None

    @property
    def has_label(self) -> bool:
        return self.label is not None


def label_owner(shape: Shape, name: str, peer: str) -> str:
    """For disclosures. A dry run of two may not know the names that the file was made under."""
    facts = shape.facts(BucketShape)
    owner = (facts.label or "").partition(".")[0]
    return name if owner == facts.holder else owner if facts.contributors else peer


def column_of(feature: str) -> str:
    return feature.partition(".")[2]
