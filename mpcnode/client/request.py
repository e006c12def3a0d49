"""What a user asks for, and the checks that need neither a node nor a look inside the file."""

import io
import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from mpcnode.client.folder import TRIAL_PARTIES
from mpcnode.errors import InputError
from mpcnode.jobs.options import FileOption, JobOptions, Leaky, PartyName, flag, split_trial
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import Step
from mpcnode.limits import MAX_LANES
from mpcnode.node.policy.consent import check_parties


@dataclass(frozen=True)
class MemoryFile:
    """A table that streams to the node from memory."""

    name: str
    content: bytes


Input = Path | MemoryFile


@dataclass(frozen=True)
class JobRequest:
    """One side of a job."""

    job: str
    input: Input
    values: Mapping[str, Any]  # the options that the user gave

    @property
    def input_name(self) -> str:
        """What messages call the input. With its folder, the two files of a trial can be told apart."""
        name = str(self.input) if isinstance(self.input, Path) else self.input.name
        return name.encode(errors="replace").decode()

    def options(self) -> JobOptions:
        options: JobOptions = load_job(self.job).options.parse(self.values)
        return options

    def files(self) -> dict[str, Path]:
        """The further files that options name, by option."""
        marked = load_job(self.job).options.marked(FileOption)
        return {name: user_path(self.values[name]) for name in marked if name in self.values}

    def paths(self) -> list[Path]:
        return [file for file in (self.input, *self.files().values()) if isinstance(file, Path)]

    def warnings(self) -> list[str]:
        options = self.options()
        return [
            leak.warning
            for name, leak in options.marked(Leaky).items()
            if getattr(options, name) == leak.value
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

    def __post_init__(self) -> None:
        if bool(self.name) == bool(self.peer_dataset):
            raise InputError("Give one of --name and --peer-dataset.")
        if self.lanes is not None and not 1 <= self.lanes <= MAX_LANES:
            raise InputError(f"--lanes must be between 1 and {MAX_LANES}.")


def trial_requests(job: str, a: Input, b: Input, values: Mapping[str, Any]) -> tuple[JobRequest, JobRequest]:
    """Both sides of a trial run, from options in which `peer_x` is b's own value for `x`."""
    kind = load_job(job).options
    first, second = split_trial(kind, values)
    for name in first.keys() - second.keys():
        if name in kind.model_fields and kind.model_fields[name].is_required():
            raise InputError(f"{flag(name)} is a's alone. Give b's with {flag(f'peer_{name}')}.")
    requests = JobRequest(job, a, first), JobRequest(job, b, second)
    for request in requests:
        check_parties(request.options(), TRIAL_PARTIES)
        for file in (request.input, *request.files().values()):
            if isinstance(file, Path) and not file.is_fifo():
                open_input(file).close()
    return requests


def step_files(step: Step, tables: Path, last_result: Path) -> dict[str, Path]:
    """A sample's trial run takes these files, by option: "input", "peer_input" and so on."""
    files = {}
    for prefix, party in zip(("", "peer_"), TRIAL_PARTIES, strict=True):
        files[f"{prefix}input"] = tables / f"{party}.csv"
        files |= {prefix + name: last_result / party / result for name, result in step.takes.items()}
    return files


def user_path(path: str | os.PathLike[str]) -> Path:
    """Unlike `Path.expanduser`, this takes "~old.csv" for the name of a file."""
    return Path(os.path.expanduser(path))


def open_input(file: Input) -> BinaryIO:
    if isinstance(file, MemoryFile):
        return io.BytesIO(file.content)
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

    def waiting(self, this_party: str, peer: str) -> None:
        logging.getLogger("mpcnode").warning(
            "Waiting for %s to submit the same job under the same name.", peer
        )

    def stage(self, name: str, done: float) -> None:
        logging.getLogger("mpcnode").info("%s", name)
