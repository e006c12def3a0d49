"""What a job declares. The CLI, the Python API, the peers' agreement and node policy derive from it.

This module imports nothing slow, so that the CLI can read a job's options at once.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StringConstraints

from mpcnode.jobs.options import JobOptions
from mpcnode.limits import MAX_COLUMN_NAME, MAX_COLUMNS, MAX_ROWS

if TYPE_CHECKING:
    import polars as pl

    from mpcnode.compute.party import Party

ColumnTypes = tuple[type | EllipsisType, ...]


class Shape(BaseModel):
    """All that the peer is told about an input."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    rows: int = Field(ge=0, le=MAX_ROWS)
    columns: Annotated[
        tuple[Annotated[str, StringConstraints(max_length=MAX_COLUMN_NAME)], ...],
        Field(max_length=MAX_COLUMNS),
    ] = ()
    public: dict[str, JsonValue] = {}  # such as the label's name; a job validates the peer's before use


@dataclass(frozen=True)
class Disclosure:
    """Something that a job shows. An opening without one is refused at run time."""

    key: str
    what: str  # a noun phrase that reads well after "bank learns"
    to: str | None = None  # a party's name, or None for each side
    is_noise: bool = False  # distributed independently of the data, so nothing is learned from it


@dataclass(frozen=True)
class Spending:
    """What a run takes from a privacy budget."""

    epsilon: float  # infinite under --exact
    # Equal just for runs in which this side draws the same noise; None where that is fresh. The peer is told
    # it, as `Shape.public["fingerprint"]`, and a rerun repeats its figures only if both sides' are as before.
    fingerprint: str | None = None


@dataclass(frozen=True)
class Source:
    """This side's input."""

    path: Path
    name: str  # the user's name for the file, for messages
    scratch: Path  # a private folder that is removed when the job ends
    files: Mapping[str, Path] = field(default_factory=dict)  # by the name of a `FileOption` field


_Data = TypeVar("_Data")
_Options = TypeVar("_Options", bound=JobOptions)


@dataclass
class Prepared(Generic[_Data]):
    """An input that has passed every local check."""

    data: _Data
    shape: Shape
    notices: list[str] = field(default_factory=list)  # for this side's user only
    describe: Callable[[], list[str]] = list  # the lines about the file that --dry-run prints


@dataclass(frozen=True)
class Run(Generic[_Options]):
    """A job that both sides have agreed on. Pairs are indexed by party."""

    id: str
    party: Party
    options: _Options
    names: tuple[str, str]
    shapes: tuple[Shape, Shape]
    out: Path  # an empty private folder for this side's results
    # Ends the conversation early. Both sides call it before work that the other must not be able to time.
    hang_up: Callable[[], None]

    def index_of(self, name: str | None) -> int | None:
        return None if name is None else self.names.index(name)


@dataclass(frozen=True)
class Step:
    """One run on a sample. Its input is the sample's table unless `takes` says otherwise."""

    job: str
    options: dict[str, Any]
    takes: dict[str, str] = field(default_factory=dict)  # "input" or a file option -> the last step's result


@dataclass(frozen=True)
class Sample:
    """Generated tables for `mpc demo`, tests and warming kernels."""

    tables: tuple[pl.DataFrame, pl.DataFrame]
    options: dict[str, Any]  # as for a trial run: see `options.split_trial`
    explain: Callable[[Path], list[str]]  # what to say about the results under OUT/a and OUT/b
    after: tuple[Step, ...] = ()  # the runs that a follow-on job builds on
    takes: dict[str, str] = field(default_factory=dict)  # as in `Step`

    def steps(self, job: str) -> list[Step]:
        return [*self.after, Step(job, self.options, self.takes)]


@dataclass(frozen=True)
class Job(Generic[_Options, _Data]):
    summary: str
    example: str  # a command line for --help
    options: type[_Options]
    # Reads and checks the input without the peer. Every InputError belongs here.
    prepare: Callable[[Source, _Options], Prepared[_Data]]
    # From the options, this side's shape, its name and the peer's name.
    disclosures: Callable[[_Options, Shape, str, str], list[Disclosure]]
    # The bytes to expect in both directions together, from the options and both shapes.
    traffic: Callable[[_Options, Shape, Shape], int]
    # Run by both sides. Writes results into `run.out`, and returns further fields for report.json.
    run: Callable[[Run[_Options], _Data], dict[str, Any]]
    sample: Callable[[], Sample] | None = None
    # The column types of each CSV result that has figures, with ... for the user's own columns.
    tables: Mapping[str, ColumnTypes] = field(default_factory=dict)
    # For jobs whose figures carry noise.
    spending: Callable[[_Options, Prepared[_Data]], Spending] | None = None


def deferred(module: str, function: str) -> Callable[..., Any]:
    """A function whose module, with NumPy and numba behind it, is imported only when it is called."""
    return lambda *arguments: getattr(importlib.import_module(module), function)(*arguments)
