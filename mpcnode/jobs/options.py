"""Job options, declared once as pydantic fields. Field `min_matches` is the flag `--min-matches`.

Both sides must give the same value for a field unless it is marked `Own`.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from mpcnode.errors import InputError

DECIMAL = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?"  # a number in an option


@dataclass(frozen=True)
class Own:
    """Each side's own choice, which is never sent. In a trial run it has a `--peer-…` twin."""

    first_only: bool = False  # in a trial run, it does not carry over to b
    explicit: bool = False  # must be given against a real peer, if only as `all`


@dataclass(frozen=True)
class FileOption:
    """Names a further local file, which the client streams to the node. Goes with `Own`."""


@dataclass(frozen=True)
class FileFor:
    """Names a text file that holds the value of another option. Only the user's own client reads it."""

    option: str


@dataclass(frozen=True)
class PartyName:
    """Names one of the two parties."""


@dataclass(frozen=True)
class Leaky:
    """A value that a serving node refuses unless its node.toml allows it."""

    value: str
    warning: str  # shown before the job runs
    is_any_value: bool = False  # the option is leaky whenever it is given, and `value` is its name in `allow`

    def applies_to(self, given: Any) -> bool:
        return given is not None if self.is_any_value else bool(given == self.value)


def _split_commas(value: Any) -> Any:
    """A name that holds a comma goes in quotation marks. A data frame's may be a number."""
    if not isinstance(value, str | int):
        return value
    parts = re.findall(r',\s*(?:"([^"]*)"\s*(?=,|$)|([^,]*))', f",{value}")
    return tuple((in_quotes or bare).strip() for in_quotes, bare in parts)


def by_column(given: Any, example: str) -> dict[str, tuple[str, ...]]:
    """An option typed as `COL=A,B,…` once for each column, or given as a mapping."""
    if isinstance(given, Mapping):
        items = list(given.items())
    else:
        texts = given if isinstance(given, list | tuple) else [given]
        items = [str(text).rpartition("=")[::2] for text in texts]
    columns: dict[str, tuple[str, ...]] = {}
    for column, values in items:
        name = str(column).strip()
        if not name:
            raise ValueError(f"{values!r} names no column. Write it as {example}")
        if name in columns:
            raise ValueError(f"{name!r} is given twice. Put all its values in one list")
        is_list = isinstance(values, list | tuple)
        columns[name] = (
            tuple(str(value).strip() for value in values) if is_list else _split_commas(str(values))
        )
        if not (columns[name] and all(columns[name])):
            raise ValueError(f"{name!r} has an empty value. Write it as {example}")
    return columns


def _spell_id_rules(given: Any) -> list[str]:
    """One `KIND` or `COL=KIND` an item. In `COL=KIND,KIND`, both kinds are that column's."""
    if isinstance(given, Mapping):
        given = [f"{column}={kind}" for column, kinds in by_column(given, "email").items() for kind in kinds]
    rules = []
    for text in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        column = ""
        for part in _split_commas(str(text)):
            named, _, kind = (piece.strip() for piece in part.rpartition("="))
            column = named or column
            if kind.lower() != "none":
                rules.append(f"{column}={_id_kind(kind)}" if column else _id_kind(kind))
    return rules


def _id_kind(text: str) -> str:
    kind, _, region = text.lower().partition(":")
    if kind == "phone":
        from phonenumbers import SUPPORTED_REGIONS

        if region.upper() not in SUPPORTED_REGIONS:
            raise ValueError(
                f"{text!r} needs the ISO code of the country of numbers without +, as in phone:US or phone:GB"
            )
        return f"phone:{region.upper()}"
    if region or kind not in ("email", "number", "sha256"):
        raise ValueError(f"{text!r} is no kind of id. Give email, phone:REGION, number, sha256 or none")
    return kind


Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas), Field(min_length=1)]
OwnColumn = Annotated[str | None, Own(first_only=True), Field(description="A column of this side's table.")]
ResultTo = Annotated[str | None, PartyName(), Field(description="Give the result to this party only.")]
IdAs = Annotated[
    list[str],
    BeforeValidator(_spell_id_rules),
    Own(),
    Field(
        description="Rewrite ids for matching only: [COL=]KIND,… of email, phone:REGION, number and sha256."
    ),
]

_Marker = TypeVar("_Marker")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


class JobOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    engine: Literal["auto", "yao", "gmw"] = Field(
        "auto", description="Who evaluates Boolean circuits; the result is the same."
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as failure:
            raise InputError(cls._explain(failure.errors()[0])) from None

    @classmethod
    def _explain(cls, error: Mapping[str, Any]) -> str:
        cause: str = error["msg"].removeprefix("Value error, ").rstrip(".") + "."
        if not error["loc"]:
            return cause
        name = str(error["loc"][0])
        if error["type"] == "missing":
            return f"{flag(name)} is missing. {cls.model_fields[name].description}"
        if error["type"] == "extra_forbidden":
            return f"This job has no option {flag(name)}. It takes {', '.join(map(flag, cls.model_fields))}."
        # To a user, "Input" is the table.
        return f"{flag(name)}{cause.removeprefix('Input') if cause.startswith('Input ') else f': {cause}'}"

    @classmethod
    def marked(cls, kind: type[_Marker]) -> dict[str, _Marker]:
        """The fields that carry a marker of this kind."""
        return {
            name: marker
            for name, info in cls.model_fields.items()
            for marker in info.metadata
            if isinstance(marker, kind)
        }

    @classmethod
    def with_files_read(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Replace each `FileFor` option with the option that it stands for."""
        values = dict(values)
        for name, marker in cls.marked(FileFor).items():
            if (path := values.pop(name, None)) is None:
                continue
            if marker.option in values:
                raise InputError(f"Give one of {flag(marker.option)} and {flag(name)}.")
            try:
                values[marker.option] = Path(os.path.expanduser(path)).read_text("utf-8-sig")
            except (OSError, UnicodeError) as error:
                raise InputError(f"Cannot read {path} as UTF-8 text ({error}). Check the file.") from None
        return values

    @classmethod
    def left_to_peer(cls, fixed: Mapping[str, Any]) -> set[str]:
        """The agreed options that a partner may choose freely, under an offer that fixes these."""
        return {"engine"}  # it changes neither the result nor what is revealed

    def agreed(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=set(self.marked(Own)))


class TableOptions(JobOptions):
    """For jobs that read a user's table."""

    encoding: Annotated[str | None, Own()] = Field(None, description="The text encoding, if not UTF-8.")
    decimal: Annotated[Literal["point", "comma"] | None, Own()] = Field(
        None, description="The decimal mark, for numbers such as 1,234 that can be read two ways."
    )


class KeyedOptions(TableOptions):
    """For jobs that match rows by id."""

    id: Annotated[Names, Own()] = Field(description="The id column, or several that form a key.")
    id_as: IdAs = []
    ignore_case: bool = Field(False, description="Compare ids after case folding.")


def split_trial(kind: type[JobOptions], values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options of a and of b in a trial run, where `peer_x` is b's value for the own option `x`."""
    own = kind.marked(Own)
    twins = {f"peer_{name}": name for name in own}
    first = {name: value for name, value in values.items() if name not in twins}
    second = {name: value for name, value in first.items() if not (name in own and own[name].first_only)}
    return first, second | {twins[name]: value for name, value in values.items() if name in twins}
