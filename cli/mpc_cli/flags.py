"""Command-line flags, derived from a job's options."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from mpcnode.client.request import JobRequest, TableInput, user_input
from mpcnode.client.trial_requests import step_files
from mpcnode.errors import InputError
from mpcnode.jobs.options import FileOption, JobOptions, Own, PartyName, flag
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import SampleRun


def job_flags(kind: type[JobOptions]) -> list[click.Option]:
    """The job's own flags first, then the inherited ones. The options model checks the values."""
    inherited = [name for name in ("encoding", "decimal", "engine") if name in kind.model_fields]
    names = [name for name in kind.model_fields if name not in inherited] + inherited
    return [_option(name, kind.model_fields[name], _help(kind, name)) for name in names]


def twin_flags(kind: type[JobOptions]) -> list[click.Option]:
    return [
        _option(f"peer_{name}", kind.model_fields[name], f"b's {flag(name)}.") for name in kind.marked(Own)
    ]


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that the user typed, so that the options model fills in the defaults."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in values.items()
        if value not in (None, ())
    }


def party_files(typed: Sequence[str]) -> dict[str, TableInput]:
    """From each `--party NAME=FILE`."""
    files = {}
    for name, _, path in (text.partition("=") for text in typed):
        if not path or name in files:
            raise InputError("Give each contributor once, as in --party c=c.csv.")
        files[name] = user_input(path)
    return files


def party_values(kind: type[JobOptions], typed: Sequence[str]) -> dict[str, dict[str, Any]]:
    """From each `--party-option NAME.OPTION=VALUE`. Repeating one is like repeating its flag."""
    lists: dict[tuple[str, str], list[str]] = {}
    for text in typed:
        if not (match := re.fullmatch(r"([^.=]+)\.([^=]+)=(.*)", text, re.DOTALL)):
            raise InputError(f"--party-option {text!r} is not like c.features=age,income.")
        lists.setdefault((match[1], match[2].replace("-", "_")), []).append(match[3])
    values: dict[str, dict[str, Any]] = {}
    for (party, name), items in lists.items():
        info = kind.model_fields.get(name, FieldInfo())
        if len(items) > 1 and not (_repeats(info) or _takes_commas(info)):
            raise InputError(
                f"--party-option {party}.{name} takes one value, and is given {len(items)} times."
            )
        values.setdefault(party, {})[name] = items if _repeats(info) else ",".join(items)
    return values


def command_for_peer(request: JobRequest, name: str, this_party: str, parties: Sequence[str] = ()) -> str:
    """What another party has to type to join, with capitals for what only it can know."""
    kind, values = type(request.options()), request.values
    words = ["mpc", "run", request.job, "--name", name]
    words += ["--parties", ",".join(parties)] if parties else ["--peer", this_party]
    words += ["--input", "FILE", "--out", "FOLDER"]
    own = kind.marked(Own)
    for field, info in kind.model_fields.items():
        if field in own and not (own[field].explicit or info.is_required()):
            continue
        if field in own and (
            own[field].first_only or field in kind.marked(FileOption) or field not in values
        ):
            words += [flag(field), field.upper()]
        elif field in values:
            words += _words(field, info, values[field])
    return shlex.join(words)


def command_for_step(step: SampleRun, before: SampleRun | None, folder: Path) -> str:
    """A trial run on the sample tables in `folder`, which also receives the result."""
    fields = load_job(step.job).options.model_fields
    words = ["mpc", "run", step.job]
    for name, path in step_files(step, folder, folder / before.job if before else folder).items():
        words += [flag(name), str(path)]
    for name, value in step.options.items():
        words += _words(name, fields[name.removeprefix("peer_")], value)
    return shlex.join([*words, "--out", str(folder / step.job)])


def _words(name: str, info: FieldInfo, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [] if value == info.default else [flag(name if value else f"no_{name}")]
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    items = [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]
    return [word for item in (items if _repeats(info) else [",".join(items)]) for word in (flag(name), item)]


def _option(name: str, info: FieldInfo, help_text: str) -> click.Option:
    types = list(_alternatives(info.annotation))
    if bool in types:
        switch = f"{flag(name)}/{flag('no_' + name)}" if info.default is True else flag(name)
        return click.Option([switch, name], is_flag=True, default=None, help=help_text)
    option = partial(click.Option, [flag(name), name], metavar=_metavar(info, types), help=help_text)
    if _takes_commas(info):
        # `--id x --id y` is `--id x,y`. Keeping the last alone would match on part of the key.
        return option(multiple=True, callback=lambda _, __, parts: ",".join(parts) if parts else None)
    return option(multiple=_repeats(info))


def _takes_commas(info: FieldInfo) -> bool:
    return any(get_origin(kind) is tuple for kind in _alternatives(info.annotation))


def _repeats(info: FieldInfo) -> bool:
    """A tuple is typed with commas. A list or a dict is a flag that may be given several times."""
    return any(get_origin(kind) in (list, dict) for kind in _alternatives(info.annotation))


def _alternatives(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from _alternatives(member)
    elif annotation is not type(None):
        yield annotation


def _metavar(info: FieldInfo, types: list[Any]) -> str:
    for marker, word in ((FileOption, "FILE"), (PartyName, "PARTY")):
        if any(isinstance(item, marker) for item in info.metadata):
            return word
    words = {int: "N", float: "X", tuple: "A,B,…", dict: "NAME=…"}
    return "|".join(
        "|".join(map(str, get_args(kind)))
        if get_origin(kind) is Literal
        else words.get(get_origin(kind) or kind, "TEXT")
        for kind in types
    )


def _help(kind: type[JobOptions], name: str) -> str:
    info = kind.model_fields[name]
    if info.is_required():
        return f"{info.description}  [required]"
    is_worth_showing = isinstance(info.default, str | int | float) and not isinstance(info.default, bool)
    return f"{info.description}  [default: {info.default}]" if is_worth_showing else info.description or ""
