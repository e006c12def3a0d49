"""train-trees: gradient-boosted trees on a table of shared buckets, which stay secret."""

from typing import TYPE_CHECKING

from pydantic import Field

from mpcnode.jobs.credit import MASKED, MAX_DEPTH, MAX_TREES, label_owner
from mpcnode.jobs.credit.training import TrainingOptions, holdout_disclosures
from mpcnode.jobs.deferred import DeferredModule
from mpcnode.jobs.noise_options import spending
from mpcnode.jobs.spec import Disclosure, Job, Shape

if TYPE_CHECKING:
    from mpcnode.jobs.credit import sample as _sample
    from mpcnode.jobs.credit.trees import run as _run
else:
    _run = DeferredModule("mpcnode.jobs.credit.trees.run")
    _sample = DeferredModule("mpcnode.jobs.credit.sample")


class TreesOptions(TrainingOptions):
    trees: int = Field(40, ge=1, le=MAX_TREES, description="How many trees to fit.")
    depth: int = Field(4, ge=1, le=MAX_DEPTH, description="The splits on the way to a leaf.")
    rate: float = Field(
        0.2, ge=0.01, le=1, description="The learning rate: how much of each tree's step is taken."
    )


def disclosures(options: TreesOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    return [MASKED, *holdout_disclosures(options, label_owner(shape, name, peer))]


JOB = Job(
    summary="Fit boosted trees on a shared bucket table; nobody sees a split or a leaf.",
    example="mpc run train-trees --name march --input buckets/buckets.shares --holdout 30% --out model",
    options=TreesOptions,
    prepare=_run.prepare,
    disclosures=disclosures,
    run=_run.train,
    write=_run.write,
    sample=_sample.trees_sample,
    spending=spending,
)
