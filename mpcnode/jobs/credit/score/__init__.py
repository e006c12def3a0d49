"""score: apply a trained model to the ids that new tables share."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from mpcnode.jobs.credit import ModelOptions, ModelShape
from mpcnode.jobs.deferred import DeferredModule
from mpcnode.jobs.options import Own, PartyName
from mpcnode.jobs.spec import Disclosure, Job, Shape

if TYPE_CHECKING:
    from mpcnode.jobs.credit import sample as _sample
    from mpcnode.jobs.credit.score import run as _run
else:
    _run = DeferredModule("mpcnode.jobs.credit.score.run")
    _sample = DeferredModule("mpcnode.jobs.credit.sample")

SUBTOTALS, SCORES = "subtotals", "scores"


class ScoreOptions(ModelOptions):
    result_to: Annotated[str, PartyName()] = Field(description="The party that gets the scores.")
    unmatched: Annotated[bool, Own()] = Field(False, description="Also list the rows that got no score.")
    reasons: Annotated[int | None, Own()] = Field(
        None,
        ge=0,
        le=10,
        description="Name this many own features that cost a row most; 3 if the model has points.",
    )
    exact: bool = Field(
        False, description="Let model.shares score for a party other than the owner of its training label."
    )


def disclosures(options: ScoreOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    facts = shape.facts(ModelShape)
    common = "which of its ids " + (
        "all other owners hold" if len(facts.owners) > 2 else "the other owner holds"
    )
    if facts.secret:
        risk = "; with --exact, scores of a model without noise can show single rows of its training table"
        return [
            Disclosure(
                SCORES, f"{common} too, and the score of each{risk * options.exact}", options.result_to
            )
        ]
    theirs = "the sum of their parts" if len(facts.owners) > 2 else "that owner's part"
    return [
        Disclosure(SUBTOTALS, f"{common} too, and for each of them {theirs} of the score", options.result_to)
    ]


JOB = Job(
    summary="Score the ids that all sides hold, with a trained model.",
    example="mpc run score --name april --input new.csv --id id --model model.json --result-to bank --out s",
    options=ScoreOptions,
    prepare=_run.prepare,
    disclosures=disclosures,
    assumed_shape=_run.assumed_shape,
    run=_run.score,
    write=_run.write,
    sample=_sample.score_sample,
    tables={"scores.csv": (..., float, float)},
)
