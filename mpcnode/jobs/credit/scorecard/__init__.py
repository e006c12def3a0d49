"""train-scorecard: a logistic regression on a table of shared buckets."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from mpcnode.jobs.credit import MASKED, SharedBucketOptions, label_owner
from mpcnode.jobs.noise_options import spending
from mpcnode.jobs.spec import Disclosure, Job, Shape, deferred

_FULL_PASSES = 5
_FURTHER_PASSES = [80_000 * 8**number // 10**number for number in range(11)]  # the most rows of each
_FURTHER_NOISY_PASSES = [32_000] * 2  # the stronger penalty makes the fit converge sooner


def rows_by_pass(rows: int, is_exact: bool) -> list[int]:
    """How many rows, from the top, each pass reads.

    The fewer the members, the more passes the fit needs; but members come first, so those passes are short.
    """
    further = _FURTHER_PASSES if is_exact else _FURTHER_NOISY_PASSES
    return [rows] * _FULL_PASSES + [min(rows, most) for most in further]


def _fraction(value: Any) -> float:
    text = str(value).strip()
    try:
        fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        fraction = -1
    if not 0 <= fraction <= 0.9:
        raise ValueError("Give a part of the rows from 0% to 90%, such as 30% or 0.3")
    return round(fraction, 6)


class ScorecardOptions(SharedBucketOptions):
    holdout: Annotated[float, BeforeValidator(_fraction)] = Field(
        0,
        description="Keep this part of the rows, such as 30%, out of training, and report AUC and KS on it.",
    )


def disclosures(options: ScorecardOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    labels_owner = label_owner(shape, name, peer)
    weights = (
        "the weight of each bucket of its own features, to three decimals, "
        f"with 0 for a bucket of fewer than {options.min_bucket} rows"
    )
    shown = [
        MASKED,
        Disclosure("weight", options.qualified(weights)),
        Disclosure("intercept", options.qualified("the intercept"), labels_owner),
    ]
    if options.holdout:
        quality = options.qualified("AUC and KS on the held-out rows, to three decimals")
        shown.append(Disclosure("quality", quality, labels_owner))
    if not options.exact:
        shown.append(Disclosure("noisy weights", "whether noise blurs the weights, for lack of matches"))
    if options.holdout and not options.exact:
        blurred = "whether the held-out rows are so few that noise blurs AUC and KS"
        shown.append(Disclosure("noisy quality", blurred, labels_owner))
    return shown


JOB = Job(
    summary="Fit a logistic regression on a shared bucket table; each owner gets its own weights.",
    example="mpc run train-scorecard --name march --input buckets/buckets.shares --holdout 30% --out model",
    options=ScorecardOptions,
    prepare=deferred(f"{__name__}.run", "prepare"),
    disclosures=disclosures,
    run=deferred(f"{__name__}.run", "train"),
    write=deferred(f"{__name__}.run", "write"),
    sample=deferred("mpcnode.jobs.credit.sample", "training_sample"),
    tables={"scorecard.csv": (str, int, float)},
    spending=spending,
)
