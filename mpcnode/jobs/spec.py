"""What a job declares. The CLI, the Python API, the peers' agreement and node policy derive from it.

This module imports nothing slow, so that the CLI can read a job's options at once.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Annotated, Any, Generic, NoReturn, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StringConstraints, ValidationError

from mpcnode.errors import MpcError, ProtocolError
from mpcnode.jobs.options import JobOptions, KeyedOptions
from mpcnode.limits import MAX_COLUMN_NAME, MAX_COLUMNS, MAX_ROWS
from mpcnode.shared.schema import ColumnType, Roster

if TYPE_CHECKING:
    import polars as pl

    from mpcnode.compute.party import Party
    from mpcnode.shared.clear import ClearTable
    from mpcnode.shared.join import Join
    from mpcnode.shared.kept import Kept
    from mpcnode.shared.results import Results
    from mpcnode.shared.session import Session
    from mpcnode.shared.union import Union

ResultTypes = tuple[type | EllipsisType, ...]
ColumnName = Annotated[str, StringConstraints(max_length=MAX_COLUMN_NAME)]

_Facts = TypeVar("_Facts", bound=BaseModel)


class Shape(BaseModel):
    """All that the peer is told about an input."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    rows: int = Field(ge=0, le=MAX_ROWS)
    columns: tuple[ColumnName, ...] = Field(default=(), max_length=MAX_COLUMNS)
    public: dict[str, JsonValue] = {}  # such as the label's name: read it through `facts`
    types: dict[str, ColumnType] = Field(
        default={}, max_length=3 * MAX_COLUMNS
    )  # of its columns on the table layer

    def facts(self, model: type[_Facts]) -> _Facts:
        """`public` as the job's own type. Another party's is only its claim, so it is checked."""
        try:
            return model.model_validate(self.public)
        except ValidationError:
            raise ProtocolError(
                "Another party described its input wrongly, so the job was stopped."
            ) from None


@dataclass(frozen=True)
class Disclosure:
    """Something that a job shows. An opening without one is refused at run time."""

    key: str
    what: str  # a noun phrase that reads well after "bank learns"
    to: str | None = None  # a party's name, or None for every party
    is_noise: bool = False  # distributed independently of the data, so nothing is learned from it
    needs_table: bool = False  # it is about a party's own table, so a node without one is not shown it
    is_public: bool = False  # it is part of a party's `Shape`, and so is never opened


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
    party: str = ""  # this party's name
    parties: tuple[str, ...] = ()  # everyone's, where they are known for sure

    def read_integers(self, options: KeyedOptions, columns: Sequence[str], bits: int) -> Prepared[None]:
        """The ids, and these columns of whole numbers from 0 to 2^bits - 1, ready for `Run.join`."""
        from mpcnode.jobs.keyed import read_integers

        return read_integers(self, options, columns, bits)


_Data = TypeVar("_Data")
_Options = TypeVar("_Options", bound=JobOptions)


@dataclass
class Prepared(Generic[_Data]):
    """An input that has passed every local check."""

    data: _Data
    shape: Shape
    notices: list[str] = field(default_factory=list)  # for this side's user only
    describe: Callable[[], list[str]] = list  # the lines about the file that --dry-run prints
    table: ClearTable | None = None  # what it brings to the table layer

    def __post_init__(self) -> None:
        if self.table is not None:
            self.shape = self.shape.model_copy(update={"types": self.table.types})


@dataclass(frozen=True)
class Run(Generic[_Options]):
    """A job that all parties have agreed on, as one of the two nodes runs it. Pairs are indexed by node."""

    id: str
    party: Party
    options: _Options
    names: tuple[str, str]
    shapes: tuple[Shape, Shape]  # a node without a table has no rows
    out: Path  # an empty private folder for this side's results
    # Ends the conversation early. Both sides call it before work that the other must not be able to time.
    hang_up: Callable[[], None]
    owners: Mapping[str, Shape]  # of every party with a table: the nodes, then the contributors
    session: Session

    def join(self) -> Join:
        """All tables, over the ids that all of them hold."""
        from mpcnode.shared.join import Join

        return Join.of(self.session)

    def union(self) -> Union:
        """All tables, one below the other."""
        from mpcnode.shared.union import Union

        return Union(self.session)

    def stop(self, error: MpcError) -> NoReturn:
        """End the job for a reason that both nodes have just been shown, so that both give it."""
        with suppress(MpcError):  # wait until the other has it too
            self.party.channel.exchange_json(None)
        raise error

    def index_of(self, name: str | None) -> int | None:
        return None if name is None else self.names.index(name)


@dataclass(frozen=True)
class Outcome(Generic[_Options]):
    """A finished computation, as any party sees it: a node, or a contributor that has fetched its results."""

    id: str
    job: str
    name: str  # this party's
    options: _Options
    roster: Roster
    owners: Mapping[str, Shape]
    results: Results  # all that was released to this party
    out: Path  # an empty private folder
    kept: Kept | None  # a contributor's has the columns, but no rows

    def save_shares(self, file: str, public: Mapping[str, Any], own: Mapping[str, Any]) -> None:
        """Write the table that the job kept in shares."""
        from mpcnode.sharefile.format import ShareTable, write_shares

        if self.kept is None:
            raise MpcError("The job has kept no table to save. This is a bug.")
        nodes, contributors = self.roster.nodes, self.roster.contributors
        table = ShareTable(
            self.id,
            self.job,
            self.name,
            nodes,
            self.kept.members,
            self.kept.stored(),
            dict(public),
            dict(own),
        )
        write_shares(replace(table, contributors=contributors), self.out / file)


@dataclass(frozen=True)
class SampleRun:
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
    after: tuple[SampleRun, ...] = ()  # the runs that a follow-on job builds on
    takes: dict[str, str] = field(default_factory=dict)  # as in `SampleRun`

    def steps(self, job: str) -> list[SampleRun]:
        return [*self.after, SampleRun(job, self.options, self.takes)]


@dataclass(frozen=True)
class Job(Generic[_Options, _Data]):
    summary: str
    example: str  # a command line for --help
    options: type[_Options]
    # Reads and checks the input without the peer. Every InputError belongs here.
    prepare: Callable[[Source, _Options], Prepared[_Data]]
    # From the options, this party's shape, its name, and the peer's name or words for all the others.
    disclosures: Callable[[_Options, Shape, str, str], list[Disclosure]]
    # Run by both nodes; one without a table has no data. It may return further fields for report.json.
    run: Callable[[Run[_Options], _Data], dict[str, Any] | None]
    # Run by every party afterwards, alone. Writes its result files, and may return fields for report.json.
    # A job that has this step takes any number of owners.
    write: Callable[[Outcome[_Options], _Data], dict[str, Any] | None] | None = None
    # The bytes to expect, for a job that does not keep to the table layer, which works them out itself.
    traffic: Callable[[_Options, Shape, Shape], int] | None = None
    sample: Callable[[], Sample] | None = None
    # The column types of each CSV result that has figures, with ... for the user's own columns.
    tables: Mapping[str, ResultTypes] = field(default_factory=dict)
    # For a dry run with one input: the shape to assume for the named party, from this one's.
    assumed_shape: Callable[[_Options, Shape, str], Shape] = lambda options, shape, party: shape
    # For jobs whose figures carry noise.
    spending: Callable[[_Options, Prepared[_Data]], Spending] | None = None
