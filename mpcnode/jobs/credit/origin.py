"""The check that a follow-on job's inputs are the results of one earlier run."""

from collections.abc import Mapping
from typing import Any

from mpcnode.errors import InputError, RefusedError
from mpcnode.jobs.credit import ModelShape, Provenance
from mpcnode.jobs.spec import Run
from mpcnode.text import listed, quoted


def check_origin(run: Run[Any], origins: Mapping[str, Provenance], what: str, job: str) -> None:
    """Refuse inputs unless one run of `job` gave each to the party that now brings it."""
    me = run.names[run.party.index]
    if me in origins and origins[me].holder != me:
        raise InputError(
            f"The file holds the {what} of {quoted(origins[me].holder)}, but this party is {quoted(me)}. "
            f"Use the file that {job} wrote for this party."
        )
    first = me if me in origins else next(iter(origins))
    for name, origin in origins.items():
        if origin.holder != name:
            raise RefusedError(
                f"{name} gave the {what} of {quoted(origin.holder)}, not its own. "
                f"It must use the file that {job} wrote for it."
            )
        if origin.source_run != origins[first].source_run:
            raise RefusedError(
                f"The files come from different runs of {job}: {quoted(origins[first].source_run)} "
                f"{'here' if first == me else f'at {first}'}, {quoted(origin.source_run)} at {name}. "
                "Use the results of one run."
            )


def check_models(run: Run[Any], receiver: str) -> ModelShape:
    """Refuse unless just the owners of one model take part, each with its own part. Returns the first's."""
    models = {name: shape.facts(ModelShape) for name, shape in run.owners.items()}
    first = next(iter(models.values()))
    if run.session.is_dry:
        return first
    check_origin(run, models, "model half" if len(models) == 2 else "model part", "training")
    own = {"holder", "label"}
    if any(model.model_dump(exclude=own) != first.model_dump(exclude=own) for model in models.values()):
        raise RefusedError("The files describe different models. Use them as the training job wrote them.")
    if missing := sorted(set(first.owners) - set(models)):
        raise RefusedError(
            f"The model also has a part that belongs to {listed(missing)}, without which every score "
            "would be wrong. Each owner must bring a table: name them all in --parties."
        )
    if first.secret and not set(first.nodes) == set(run.names) <= set(models):
        raise RefusedError(
            f"The shares of this model lie with {listed(list(first.nodes))}. They must be the two computing "
            "parties, and each must bring a table."
        )
    if first.secret and receiver != first.label_owner and not run.options.exact:
        raise RefusedError(
            f"This model was fitted without noise to the labels of {quoted(str(first.label_owner))}, so its "
            "results go to that party alone, unless all give --exact."
        )
    return first
