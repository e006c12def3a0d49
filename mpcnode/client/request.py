"""What a user asks for, and the checks that need neither a node nor a look inside the file."""

import io
import logging
import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

from mpcnode.errors import InputError
from mpcnode.jobs.agreement import options_without_table
from mpcnode.jobs.options import FileOption, JobOptions, Leaky, PartyName
from mpcnode.jobs.registry import load_job
from mpcnode.limits import MAX_LANES
from mpcnode.node.home.config import MAX_JOB_NAME
from mpcnode.shared.schema import Roster
from mpcnode.tables.sources import Export, ParquetFolder, locate_input


@dataclass(frozen=True)
class MemoryFile:
    """A table that streams to the node from memory."""

    name: str
    content: bytes


TableInput = Path | MemoryFile | Export
Report = dict[str, Any]


@dataclass(frozen=True)
class JobRequest:
    """One side of a job."""

    job: str
    input: TableInput | None  # None for a node that only computes
    values: Mapping[str, Any]  # the options that the user gave
    party: str = ""  # in a trial

    @property
    def input_name(self) -> str:
        """What messages call the input. With its folder, the two files of a trial can be told apart."""
        if self.input is None:
            return ""
        name = str(self.input) if isinstance(self.input, Path) else self.input.name
        return name.encode(errors="replace").decode()

    def options(self) -> JobOptions:
        kind: type[JobOptions] = load_job(self.job).options
        return kind.parse(self.values) if self.input else options_without_table(kind, self.values)

    def files(self) -> dict[str, Path]:
        """The further files that options name, by option."""
        marked = load_job(self.job).options.marked(FileOption)
        return {name: user_path(self.values[name]) for name in marked if name in self.values}

    def inputs(self) -> dict[str, TableInput]:
        """All that the job reads: "input", and the further files."""
        return {"input": self.input, **self.files()} if self.input else {}

    def paths(self) -> list[Path]:
        return [file for file in self.inputs().values() if isinstance(file, Path)]

    def warnings(self) -> list[str]:
        options = self.options()
        return [
            leak.warning
            for name, leak in options.marked(Leaky).items()
            if leak.applies_to(getattr(options, name))
        ]

    def named_parties(self) -> dict[str, str]:
        options = self.options()
        return {name: party for name in options.marked(PartyName) if (party := getattr(options, name))}


@dataclass(frozen=True)
class Arrangement:
    """How a job finds its peer: by a name that both submit, or by a data set that the peer offers."""

    name: str | None = None
    peer_dataset: str | None = None
    peer: str | None = None
    wait: float | None = None
    executor: str | None = None
    lanes: int | None = None
    parties: tuple[str, ...] = ()  # instead of `peer`: the two that compute, then any contributors

    def __post_init__(self) -> None:
        if bool(self.name) == bool(self.peer_dataset):
            raise InputError("Give one of --name and --peer-dataset.")
        if self.parties and (self.peer or self.peer_dataset):
            raise InputError(
                "--parties goes with --name, and replaces --peer. An offer serves two parties only."
            )
        if self.name and not (len(self.name) <= MAX_JOB_NAME and self.name.isprintable()):
            raise InputError(f"Give --name in at most {MAX_JOB_NAME} printable characters.")
        if self.lanes is not None and not 1 <= self.lanes <= MAX_LANES:
            raise InputError(f"--lanes must be between 1 and {MAX_LANES}.")


def party_names(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """From a list, or from names with commas."""
    return tuple(name.strip() for name in (given.split(",") if isinstance(given, str) else given or ()))


def collusion_warning(roster: Roster, contributor: str) -> str:
    first, second = roster.nodes
    return (
        f"{first} and {second} together can read the upload of {contributor}; neither can alone. "
        "Take part only if you trust these two not to collude."
    )


def user_path(path: str | os.PathLike[str]) -> Path:
    """Unlike `Path.expanduser`, this takes "~old.csv" for the name of a file."""
    return Path(os.path.expanduser(path))


def user_input(given: str | os.PathLike[str], sql: str | None = None) -> TableInput:
    """A file, a folder of Parquet parts, or with `sql` a database."""
    source = locate_input(os.path.expanduser(given), sql)
    if isinstance(source, ParquetFolder):
        source.parts()  # refuses any other folder at once
    return source


def open_input(file: TableInput) -> BinaryIO:
    if isinstance(file, MemoryFile):
        return io.BytesIO(file.content)
    if not isinstance(file, Path):
        with ExitStack() as on_failure:
            copy = on_failure.enter_context(
                tempfile.TemporaryFile()
            )  # has no name, so nothing is left behind
            file.write_parquet(copy)
            copy.seek(0)
            on_failure.pop_all()
        return cast(BinaryIO, copy)
    try:
        return file.open("rb")
    except OSError as error:
        raise InputError(f"Cannot read {file} ({error.strerror}). Check the path.") from None


class Watcher:
    """Hears how a run is going. This one logs; the command line draws."""

    def notice(self, text: str) -> None:
        logging.getLogger("mpcnode").warning("%s", text)

    def warning(self, text: str) -> None:
        self.notice(f"Warning: {text}")

    def waiting(self, this_party: str, awaited: str) -> None:
        logging.getLogger("mpcnode").warning(
            "Waiting for %s to submit the same job under the same name.", awaited
        )

    def stage(self, name: str, done: float) -> None:
        logging.getLogger("mpcnode").info("%s", name)
