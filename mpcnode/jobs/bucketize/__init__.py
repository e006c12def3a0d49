"""psi-bucketize: equal-frequency buckets of both parties' features over their hidden intersection."""

from typing import Annotated, Literal

from pydantic import Field

from mpcnode.jobs.options import KeyedOptions, Names, Own
from mpcnode.jobs.spec import Disclosure, Job, Shape, deferred

MAX_SPECIAL = 32  # values of one column


class BucketizeOptions(KeyedOptions):
    features: Annotated[Names | None, Own(first_only=True, explicit=True)] = Field(
        None, description="The columns to bucket, or `all` for every column but the id and the label."
    )
    label: Annotated[str | None, Own(first_only=True)] = Field(
        None, description="A column of 0 and 1 to carry along. At most one side gives it."
    )
    duplicates: Annotated[Literal["first", "last"] | None, Own()] = Field(
        None, description="Which row of a repeated id to keep. Without it, a repeated id is an error."
    )
    buckets: int = Field(10, ge=2, le=256, description="How many buckets a feature gets.")
    ties: Literal["keep", "split"] = Field(
        "keep", description="Keep equal values in one bucket, or split them in file order."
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


def disclosures(options: BucketizeOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    shown = [Disclosure("destinations", "a uniformly random order of the other side's rows", is_noise=True)]
    if options.min_matches:
        shown.append(Disclosure("enough", f"whether at least {options.min_matches:,} ids match"))
    if options.reveal_size:
        shown.append(Disclosure("size", "the number of matching ids"))
    if options.reveal_edges:
        shown.append(Disclosure("edges", "the smallest matched value in each bucket of its own features"))
    return shown


JOB = Job(
    summary="Bucket both sides' features over an intersection that neither learns.",
    example="mpc run psi-bucketize --input a.csv --peer-input b.csv --id id --label bad --out buckets",
    options=BucketizeOptions,
    prepare=deferred(f"{__name__}.features", "prepare"),
    disclosures=disclosures,
    traffic=deferred(f"{__name__}.traffic", "traffic"),
    run=deferred(f"{__name__}.protocol", "run"),
    sample=deferred(f"{__name__}.sample", "sample"),
)
