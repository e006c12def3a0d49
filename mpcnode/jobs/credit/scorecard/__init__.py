"""train-scorecard: a logistic regression on a table of shared buckets."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from mpcnode.jobs.credit import MASKED, BucketFacts, SharedBucketOptions, owner_of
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
    # A dry run may not know the names that the file was made under.
    label = BucketFacts.model_validate(shape.public).label or ""
    label_owner = name if owner_of(label) == shape.public["holder"] else peer
    weights = (
        "the weight of each bucket of its own features, to three decimals, "
        f"with 0 for a bucket of fewer than {options.min_bucket} rows"
    )
    shown = [
        MASKED,
        Disclosure("weight", options.qualified(weights)),
        Disclosure("intercept", options.qualified("the intercept"), label_owner),
    ]
    if options.holdout:
        quality = options.qualified("AUC and KS on the held-out rows, to three decimals")
        shown.append(Disclosure("quality", quality, label_owner))
    if not options.exact:
        shown.append(Disclosure("noisy weights", "whether noise blurs the weights, for lack of matches"))
    if options.holdout and not options.exact:
        blurred = "whether the held-out rows are so few that noise blurs AUC and KS"
        shown.append(Disclosure("noisy quality", blurred, label_owner))
    return shown


def traffic(options: ScorecardOptions, shape: Shape, peer_shape: Shape) -> int:
    size, features = BucketFacts.model_validate(shape.public).size, len(shape.columns)
    held_out = int(shape.rows * options.holdout)
    passes = rows_by_pass(shape.rows - held_out, options.exact)
    a_row = features * (3.3 * size + 14) + 450
    return int(
        sum(passes) * a_row
        + (passes[0] * (size + 40) + len(passes) * size * 4000) * features
        + held_out * (7 * features * size + 500)
        + 18e6
    )


JOB = Job(
    summary="Fit a logistic regression on a shared bucket table; each owner gets its own weights.",
    example="mpc run train-scorecard --name march --input buckets/buckets.shares --holdout 30% --out model",
    options=ScorecardOptions,
    prepare=deferred(f"{__name__}.run", "prepare"),
    disclosures=disclosures,
    traffic=traffic,
    run=deferred(f"{__name__}.run", "run_training"),
    sample=deferred("mpcnode.jobs.credit.sample", "training_sample"),
    tables={"scorecard.csv": (str, int, float)},
    spending=spending,
)
