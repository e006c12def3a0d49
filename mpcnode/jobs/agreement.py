"""What each party says of its job before anything is computed, and the check that all say the same."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel, Field, JsonValue, ValidationError

from mpcnode.errors import InputError, RefusedError
from mpcnode.jobs.options import JobOptions, KeyedOptions, Own, flag
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import Prepared, Shape
from mpcnode.limits import MAX_COLUMNS
from mpcnode.shared.parcel import damaged
from mpcnode.shared.schema import Roster
from mpcnode.text import counted, printable


class Proposal(BaseModel):
    job: str
    options: dict[str, JsonValue]
    shape: Shape | None  # None from a node that brings no table
    key_parts: int = Field(ge=0, le=MAX_COLUMNS)
    nonce: str = Field("", max_length=32)  # of an upload: it tells the two halves of one from any other

    @staticmethod
    def of(job: str, options: JobOptions, prepared: Prepared[Any] | None, nonce: str = "") -> Proposal:
        key_parts = len(options.id) if prepared and isinstance(options, KeyedOptions) else 0
        shape = prepared.shape if prepared else None
        return Proposal(job=job, options=options.agreed(), shape=shape, key_parts=key_parts, nonce=nonce)

    @staticmethod
    def read(header: Mapping[str, JsonValue], contributor: str) -> Proposal:
        try:
            claim = Proposal.model_validate(header)
        except ValidationError:
            raise damaged(contributor) from None
        if claim.shape is None:
            raise damaged(contributor)
        return claim


def options_without_table(kind: type[JobOptions], values: Mapping[str, Any]) -> JobOptions:
    """For a node that only computes. It need not give the options that describe a table, such as --id."""
    unneeded = {name: "none" for name in kind.marked(Own) if kind.model_fields[name].is_required()}
    return kind.parse(unneeded | dict(values))


def check_takes_more_owners(job: str) -> None:
    if load_job(job).write is None:
        raise InputError(f"{job} takes exactly two parties, each with a table.")


def check_owners(job: str, roster: Roster, owners: Collection[str]) -> None:
    if tuple(owners) != roster.nodes:
        check_takes_more_owners(job)
    if len(owners) < 2:
        raise RefusedError("Fewer than two parties bring a table. Give --input on at least two.")


def check_agreement(claims: Mapping[str, Proposal], own_name: str, most_rows: int) -> None:
    mine = claims[own_name]
    first_name = next((name for name, claim in claims.items() if claim.shape), own_name)
    first_parts, at_first = (
        claims[first_name].key_parts,
        "here" if first_name == own_name else f"at {first_name}",
    )
    for name, theirs in claims.items():
        if theirs.job != mine.job:
            raise RefusedError(f"This side runs {mine.job} but {name} runs {_show(theirs.job)}.")
        for option, value in mine.options.items():
            if theirs.options.get(option) != value:
                raise RefusedError(
                    f"The two sides disagree on {flag(option)}: {_show(value)} here, "
                    f"{_show(theirs.options.get(option))} at {name}. Agree on one value and run again."
                )
        if theirs.shape and theirs.key_parts != first_parts:
            raise RefusedError(
                f"--id names {counted(first_parts, 'column')} {at_first} and {theirs.key_parts} at {name}, "
                "so no id could match. Give the same parts of the key, in the same order, on both sides."
            )
        if name != own_name and theirs.shape and theirs.shape.rows > most_rows:
            raise RefusedError(
                f"{name} brings more than the {most_rows:,} rows that this side allows. "
                "The node's owner can raise max_peer_rows in node.toml."
            )


def _show(value: JsonValue) -> str:
    return "not given" if value is None else printable(json.dumps(value, ensure_ascii=False)[:200])
