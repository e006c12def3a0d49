"""Which of the peer's fields and keys goes with each of this side's. It follows from their names alone."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from mpcnode.arrays import Array
from mpcnode.errors import InputError, RefusedError
from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.spec import Run
from mpcnode.tables.header import name_key
from mpcnode.text import counted, listed, printable, quoted


class FieldFacts(BaseModel):
    """What a side's shape says besides the names of its fields."""

    fields_listed: bool = False
    keys: list[list[str]] = []


def pair_fields(run: Run[FuzzyOptions]) -> tuple[Run[FuzzyOptions], list[int]]:
    """The run with both sides' fields in one order, and where this side's now come from."""
    _check_keys(run)
    places = _partners(run)
    if run.options.by_probability:
        weights = given_weights(_reordered(run, places))
        places = [pair for pair, weight in zip(places, weights, strict=True) if weight != 0]
        if len(weights) and not places:
            raise InputError("--weights leaves no field with any weight. Give one a weight above 0.")
    return _reordered(run, places), [pair[run.party.index] for pair in places]


def given_weights(run: Run[FuzzyOptions]) -> Array:
    """NaN for a field that --weights does not name. Either side's name for a field will do."""
    first, second = ([name_key(column) for column in shape.columns] for shape in run.shapes)
    places = {name: place for names in (second, first) for place, name in enumerate(names)}
    given = np.full(len(first), np.nan)
    for name, weight in run.options.weights.items():
        if name_key(name) not in places:
            fields = listed(run.shapes[run.party.index].columns)
            raise InputError(f"--weights names {quoted(name)}, which is no field. Choose from {fields}.")
        given[places[name_key(name)]] = weight
    return given


def _partners(run: Run[FuzzyOptions]) -> list[tuple[int, int]]:
    """Fields of one name pair up. So does a last one on each side, and the rest of two lists in one order."""
    first, second = ([name_key(name) for name in shape.columns] for shape in run.shapes)
    named = [
        (place, second.index(name))
        for place, name in enumerate(first)
        if first.count(name) == second.count(name) == 1
    ]
    rests = [
        [place for place in range(len(names)) if place not in {pair[side] for pair in named}]
        for side, names in enumerate((first, second))
    ]
    is_listed = any(shape.facts(FieldFacts).fields_listed for shape in run.shapes)
    is_in_order = first == second or (is_listed and all(left == right for left, right in named))
    if len(first) == len(second) and (len(rests[0]) <= 1 or is_in_order):
        return sorted([*named, *zip(*rests, strict=True)])

    sides = (run.party.index, 1 - run.party.index)
    own, peer = ([run.shapes[side].columns[place] for place in rests[side]] for side in sides)
    common = [run.shapes[run.party.index].columns[pair[run.party.index]] for pair in named]
    size = min(len(own), len(peer))
    here, there = (printable(",".join([*common, *rest[:size]]) or "none") for rest in (own, peer))
    raise RefusedError(
        f"The fields do not pair up by name. Left over are {listed(own) or 'none'} here, and "
        f"{listed(peer) or 'none'} at the peer. List as many on each side, in matching order, such as "
        f"--fields {here} here and --fields {there} there (in a trial run, --peer-fields). "
        "To compare two columns with one, join them, as in first+last."
    )


def _reordered(run: Run[FuzzyOptions], places: list[tuple[int, int]]) -> Run[FuzzyOptions]:
    first, second = (
        shape.model_copy(update={"columns": tuple(shape.columns[pair[side]] for pair in places)})
        for side, shape in enumerate(run.shapes)
    )
    return replace(run, shapes=(first, second))


def _check_keys(run: Run[FuzzyOptions]) -> None:
    own, peer = (run.shapes[side].facts(FieldFacts).keys for side in (run.party.index, 1 - run.party.index))
    if list(map(len, own)) != list(map(len, peer)):
        here, there = (
            printable(" ".join(f"--key {','.join(rule)}" for rule in rules)) for rules in (own, peer)
        )
        raise RefusedError(
            f"This side has {counted(len(own), 'key')} ({here or 'no --key'}) and the peer {len(peer)} "
            f"({there[:200] or 'no --key'}). Give the same rules, of as many columns, in the same order."
        )
