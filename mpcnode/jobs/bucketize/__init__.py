"""psi-bucketize: equal-frequency buckets of both parties' features over their hidden intersection."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from mpcnode.jobs.deferred import DeferredModule
from mpcnode.jobs.options import KeyedOptions, Names, Own, by_column
from mpcnode.jobs.spec import ColumnName, Disclosure, Job, Shape

if TYPE_CHECKING:
    from mpcnode.jobs.bucketize import features as _features
    from mpcnode.jobs.bucketize import job as _job
    from mpcnode.jobs.bucketize import sample as _sample
else:
    _features = DeferredModule("mpcnode.jobs.bucketize.features")
    _job = DeferredModule("mpcnode.jobs.bucketize.job")
    _sample = DeferredModule("mpcnode.jobs.bucketize.sample")

MAX_SPECIAL = 32  # values of one column

ENOUGH = "enough"
SIZE = "size"

_ByColumn = dict[str, tuple[str, ...]]


def _as_typed(value: object) -> object:
    return str(value) if isinstance(value, bool) else value


class BucketizeOptions(KeyedOptions):
    features: Annotated[Names | None, Own(first_only=True, explicit=True)] = Field(
        None, description="The columns to bucket, or `all` for every column but the id and the label."
    )
    label: Annotated[str | None, Own(first_only=True)] = Field(
        None, description="A column of 0/1, true/false or yes/no to carry along. At most one side gives it."
    )
    positive: Annotated[str | None, BeforeValidator(_as_typed), Own(first_only=True)] = Field(
        None, description="Which of the label's two values counts as 1."
    )
    split: Annotated[str | None, Own(first_only=True)] = Field(
        None, description="With --label: a column that is 1 for the rows to hold out in training."
    )
    special: Annotated[
        _ByColumn, BeforeValidator(partial(by_column, example="income=-999,-888")), Own(first_only=True)
    ] = Field({}, description="COL=V,…: give each of these values a bucket of its own. May be repeated.")
    bins: Annotated[
        _ByColumn,
        BeforeValidator(partial(by_column, example="age=18,40,65 or age=values")),
        Own(first_only=True),
    ] = Field(
        {}, description="COL=E1,E2,… for these edges, or COL=values for a bucket a value. May be repeated."
    )
    duplicates: Annotated[Literal["first", "last"] | None, Own()] = Field(
        None, description="Which row of a repeated id to keep. Without it, a repeated id is an error."
    )
    buckets: int = Field(10, ge=2, le=256, description="How many buckets a feature gets.")
    ties: Literal["keep", "split"] = Field(
        "keep", description="Keep equal values in one bucket, or split them at random."
    )
    reveal_size: bool = Field(
        False, description="Show both sides the number of matches, and drop the padding."
    )
    reveal_edges: bool = Field(
        False, description="Show each owner the smallest matched value in each bucket of its features."
    )
    min_matches: int | None = Field(
        None, ge=1, description="Stop if fewer ids match. Both sides learn whether that is so."
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for name in ("positive", "split"):
            if getattr(self, name) is not None and self.label is None:
                raise ValueError(f"--{name} is for the side that gives --label")
        for column, values in self.special.items():
            if len(set(values)) < len(values) or len(values) > MAX_SPECIAL:
                raise ValueError(f"--special takes at most {MAX_SPECIAL} values for {column!r}, each once")
        for column, edges in self.bins.items():
            if len(edges) >= self.buckets:
                raise ValueError(
                    f"--bins cuts {column!r} into {len(edges) + 1} buckets, and --buckets is {self.buckets}. "
                    "Give fewer edges, or agree on more buckets"
                )
        return self


class Carried(BaseModel):
    """What the others are told of a table besides its features' names."""

    label: ColumnName | None = None
    split: ColumnName | None = None
    special: int = Field(0, ge=0, le=MAX_SPECIAL)  # the largest number of them in one column


def disclosures(options: BucketizeOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    special = "the largest number of --special values in one column"
    shown = [Disclosure("special", special, is_public=True)]
    if options.min_matches:
        shown.append(Disclosure(ENOUGH, f"whether at least {options.min_matches:,} ids match"))
    if options.reveal_size:
        shown.append(Disclosure(SIZE, "the number of matching ids"))
    if options.reveal_edges:
        what = "the smallest matched value in each bucket of its own features"
        shown.append(Disclosure("edges", what, needs_table=True))
    return shown


def assumed_shape(options: BucketizeOptions, shape: Shape, party: str) -> Shape:
    """The same features, but only one party has a label."""
    types = {name: kind for name, kind in shape.types.items() if name in shape.columns}
    public = Carried(special=shape.facts(Carried).special).model_dump()
    return shape.model_copy(update={"types": types, "public": public})


JOB = Job(
    summary="Bucket both sides' features over an intersection that neither learns.",
    example="mpc run psi-bucketize --input a.csv --peer-input b.csv --id id --label bad --out buckets",
    options=BucketizeOptions,
    prepare=_features.prepare,
    disclosures=disclosures,
    assumed_shape=assumed_shape,
    run=_job.bucketize,
    write=_job.write,
    sample=_sample.sample,
)
