"""evaluate: rate a trained model on new tables, without showing a match or a score."""

from typing import TYPE_CHECKING, Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from mpcnode.jobs.credit import MASKED, ModelOptions, ModelShape
from mpcnode.jobs.deferred import DeferredModule
from mpcnode.jobs.noise_options import NoiseOptions, spending
from mpcnode.jobs.options import Own, PartyName
from mpcnode.jobs.spec import Disclosure, Job, Shape

if TYPE_CHECKING:
    from mpcnode.jobs.credit import sample as _sample
    from mpcnode.jobs.credit.evaluate import bands as _bands
    from mpcnode.jobs.credit.evaluate import run as _run
else:
    _bands = DeferredModule("mpcnode.jobs.credit.evaluate.bands")
    _run = DeferredModule("mpcnode.jobs.credit.evaluate.run")
    _sample = DeferredModule("mpcnode.jobs.credit.sample")

QUALITY, BANDS = "quality", "bands"


class EvaluateOptions(ModelOptions, NoiseOptions):
    label: Annotated[str | None, Own(first_only=True)] = Field(
        None, description="The column of outcomes: 0/1, true/false or yes/no. Exactly one side gives it."
    )
    positive: Annotated[
        str | None,
        BeforeValidator(lambda value: str(value) if isinstance(value, bool) else value),
        Own(first_only=True),
    ] = Field(None, description="Which of the label's two values counts as 1.")
    result_to: Annotated[str | None, PartyName()] = Field(
        None, description="Among three or more owners: the label's, if the model was trained on another's."
    )

    @model_validator(mode="after")
    def _check_positive(self) -> Self:
        if self.positive is not None and self.label is None:
            raise ValueError("--positive is for the side that gives --label")
        return self


def receiver(options: EvaluateOptions, shape: Shape, name: str, peer: str) -> str:
    """The label's owner, as far as one input and the options tell."""
    facts = shape.facts(ModelShape)
    if " " not in peer:  # it is a name, so there are just two parties
        return name if facts.has_label else peer
    if len(facts.owners) == 2:
        return next((owner for owner in facts.owners if (owner == facts.holder) == facts.has_label), name)
    return options.result_to or facts.label_owner or name


def disclosures(options: EvaluateOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    to = receiver(options, shape, name, peer)
    bands = "the common ids and the positives in each score band, and so about how many ids match"
    return [
        MASKED,
        Disclosure(QUALITY, options.qualified("AUC and KS on the common ids, to three decimals"), to),
        Disclosure(BANDS, options.qualified(f"the number of {bands}"), to),
    ]


JOB = Job(
    summary="Rate a trained model on new tables; nobody sees a match or a score.",
    example="mpc run evaluate --name june --input later.csv --id id --label bad --model model.json --out t",
    options=EvaluateOptions,
    prepare=_run.prepare,
    disclosures=disclosures,
    run=_run.rate_model,
    write=_bands.write,
    sample=_sample.evaluate_sample,
    tables={"bands.csv": (float, float, int, int, float)},
    spending=spending,
)
