"""The options and disclosures that the jobs which fit a model have in common."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mpcnode.jobs.credit import SharedBucketOptions
from mpcnode.jobs.options import PartyName
from mpcnode.jobs.spec import Disclosure

QUALITY, NOISY_QUALITY, CURVES = "quality", "noisy quality", "curves"


def _holdout(value: Any) -> float | str:
    text = str(value).strip().lower()
    if text == "split":
        return text
    try:
        fraction = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        fraction = -1
    if not 0 <= fraction <= 0.9:
        raise ValueError("Give a part of the rows from 0% to 90%, such as 30% or 0.3, or the word split")
    return round(fraction, 6)


class TrainingOptions(SharedBucketOptions):
    holdout: Annotated[float | Literal["split"], BeforeValidator(_holdout)] = Field(
        0.0,
        description="Keep a part of the rows, such as 30%, out of training, and report AUC and KS on it. "
        "`split` holds out the rows that psi-bucketize --split marked.",
    )
    baseline: Annotated[str | None, PartyName()] = Field(
        None, description="Also rate a model of this party's features alone, and the others' lift over it."
    )

    @model_validator(mode="after")
    def _check_baseline(self) -> Self:
        if self.baseline and not self.holdout:
            raise ValueError("--baseline compares two models on held-out rows. Add --holdout 30%")
        return self


def holdout_disclosures(options: TrainingOptions, label_owner: str) -> list[Disclosure]:
    shown = []
    if options.holdout:
        quality = options.qualified("AUC and KS on the held-out rows, to three decimals")
        shown.append(Disclosure(QUALITY, quality, label_owner))
    if options.holdout and not options.exact:
        blurred = "whether the held-out rows are so few that noise blurs AUC and KS"
        shown.append(Disclosure(NOISY_QUALITY, blurred, label_owner))
    if options.baseline:
        curves = (
            "both models' ROC curves, how differently they rank the held-out rows, "
            "and the number of those rows in each class to within a quarter"
        )
        shown.append(Disclosure(CURVES, options.qualified(curves), label_owner))
    return shown
