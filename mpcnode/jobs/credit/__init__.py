"""Credit modelling on the shared buckets of psi-bucketize: woe-iv, train-scorecard and score."""

from typing import Annotated

from pydantic import BaseModel, Field, field_validator

from mpcnode.jobs.bucketize import MAX_SPECIAL
from mpcnode.jobs.noise_options import NoiseOptions
from mpcnode.jobs.options import Names
from mpcnode.jobs.spec import ColumnName, Disclosure, Shape
from mpcnode.limits import MAX_PARTIES

MASKED = Disclosure("masked values", "numbers that are hidden under fresh random masks", is_noise=True)


class SharedBucketOptions(NoiseOptions):
    """For jobs that read buckets.shares."""

    use: Annotated[
        Names | None, Field(description="The features, as PARTY.COLUMN or PARTY.*; all by default.")
    ] = None
    min_bucket: int = Field(
        50, ge=0, lt=2**31, description="A bucket with fewer rows shows 0 in place of its own figure."
    )

    @field_validator("use")
    @classmethod
    def _sort_names(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """Their order means nothing, so the two sides need not agree on it."""
        return names and tuple(sorted(names))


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


class Origin(BaseModel):
    """Which run wrote an input, and for whom."""

    source_run: ColumnName
    holder: ColumnName


class BucketShape(BucketFacts, Origin):
    """What the others are told of a party's buckets.shares."""

    nodes: _Parties = ()
    contributors: _Parties = ()
    has_edges: bool = False
    fingerprint: str | None = None


class ModelShape(Origin):
    """What the others are told of a party's part of a model."""

    owners: _Parties = ()  # none for a model of 0.2.0, which has two


def label_owner(shape: Shape, name: str, peer: str) -> str:
    """For disclosures. A dry run of two may not know the names that the file was made under."""
    facts = shape.facts(BucketShape)
    owner = (facts.label or "").partition(".")[0]
    return name if owner == facts.holder else owner if facts.contributors else peer


def column_of(feature: str) -> str:
    return feature.partition(".")[2]
