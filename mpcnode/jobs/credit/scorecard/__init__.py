"""train-scorecard: a logistic regression on a table of shared buckets."""

from typing import TYPE_CHECKING

from pydantic import Field

from mpcnode.jobs.credit import MASKED, label_owner
from mpcnode.jobs.credit.points import Scale
from mpcnode.jobs.credit.training import TrainingOptions, holdout_disclosures
from mpcnode.jobs.deferred import DeferredModule
from mpcnode.jobs.noise_options import spending
from mpcnode.jobs.spec import Disclosure, Job, Shape

if TYPE_CHECKING:
    from mpcnode.jobs.credit import sample as _sample
    from mpcnode.jobs.credit.scorecard import run as _run
else:
    _run = DeferredModule("mpcnode.jobs.credit.scorecard.run")
    _sample = DeferredModule("mpcnode.jobs.credit.sample")


class ScorecardOptions(TrainingOptions):
    min_bucket: int = Field(
        50, ge=0, lt=2**31, description="A bucket with fewer rows gets no weight of its own."
    )
    monotone: bool = Field(False, description="Keep each numeric feature's weights rising, or falling.")
    points: Scale = Field(
        None,
        description="Add points: a score, the odds at it, and the points to double them, as in 600,50,20.",
    )
    secret: bool = Field(False, description="Train without noise, and leave the weights in model.shares.")


def disclosures(options: ScorecardOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    labels_owner = label_owner(shape, name, peer)
    rating = holdout_disclosures(options, labels_owner)
    if options.secret:
        return [MASKED, *rating]
    weights = (
        "the weight of each bucket of its own features, to three decimals, "
        f"and whether the bucket has fewer than {options.min_bucket} rows"
    )
    shown = [
        MASKED,
        Disclosure("weight", options.qualified(weights)),
        Disclosure("intercept", options.qualified("the intercept"), labels_owner),
    ]
    if not options.exact:
        shown.append(Disclosure("noisy weights", "whether noise blurs the weights, for lack of matches"))
    return shown + rating


JOB = Job(
    summary="Fit a logistic regression on a shared bucket table; each owner gets its own weights.",
    example="mpc run train-scorecard --name march --input buckets/buckets.shares --holdout 30% --out model",
    options=ScorecardOptions,
    prepare=_run.prepare,
    disclosures=disclosures,
    run=_run.train,
    write=_run.write,
    sample=_sample.training_sample,
    tables={"scorecard.csv": (str, int, float, str, str, float)},
    spending=spending,
)
