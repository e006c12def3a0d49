"""score: apply the two halves of a scorecard to the ids that two new tables share."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from mpcnode.jobs.credit import ModelShape
from mpcnode.jobs.options import FileOption, KeyedOptions, Own, PartyName
from mpcnode.jobs.spec import Disclosure, Job, Shape, deferred

SUBTOTALS = "subtotals"


class ScoreOptions(KeyedOptions):
    model: Annotated[str, BeforeValidator(str), Own(first_only=True), FileOption()] = Field(
        description="This side's model.json from train-scorecard."
    )
    result_to: Annotated[str, PartyName()] = Field(description="The party that gets the scores.")
    duplicates: Annotated[Literal["first", "last"] | None, Own()] = Field(
        None, description="Which row of a repeated id to score. Without it, a repeated id is an error."
    )


def disclosures(options: ScoreOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    if len(shape.facts(ModelShape).owners) > 2:
        what = "which of its ids all other owners hold too, and for each the sum of their parts of the score"
    else:
        what = (
            "which of its ids the other owner holds too, and for each of them that owner's part of the score"
        )
    return [Disclosure(SUBTOTALS, what, options.result_to)]


JOB = Job(
    summary="Score the ids that both sides hold, with the two halves of a trained scorecard.",
    example="mpc run score --name april --input new.csv --id id --model model.json --result-to bank --out s",
    options=ScoreOptions,
    prepare=deferred(f"{__name__}.run", "prepare"),
    disclosures=disclosures,
    run=deferred(f"{__name__}.run", "score"),
    write=deferred(f"{__name__}.run", "write"),
    sample=deferred("mpcnode.jobs.credit.sample", "score_sample"),
    tables={"scores.csv": (..., float, float)},
)
