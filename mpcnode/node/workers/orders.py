"""What a node asks of a worker, and a worker of its node. It travels pickled, on the worker's own pipes."""

import pickle
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import IO, Any, Literal, Protocol

from mpcnode.jobs.options import JobOptions
from mpcnode.jobs.spec import Shape, Spending
from mpcnode.net.channel import Link
from mpcnode.tables.sources import Export

INPUT = "input"
COMPILING = "Compiling kernels for this machine. This happens once, and can take a minute."


@dataclass(frozen=True)
class ReadOrder:
    job: str
    options: JobOptions
    files: Mapping[str, Path | Export]  # INPUT, and the file options by field name
    input_name: str
    scratch: Path
    party: str
    parties: tuple[str, ...] = ()


@dataclass(frozen=True)
class TableFacts:
    """All that the node knows of a table, which stays in the worker."""

    shape: Shape
    spending: Spending | None
    notices: list[str] = field(compare=False)
    seconds: float = field(compare=False)  # that reading it took


@dataclass(frozen=True)
class RunOrder:
    job: str
    options: JobOptions
    party: str
    peer: str
    executor: str
    ray_address: str | None
    lanes: int | None
    distance: Literal["near", "far"] | None
    max_peer_rows: int
    out: Path
    job_name: str = ""  # these two if there are contributors
    uploads: dict[str, bytes] = field(default_factory=dict)


def _nothing(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Hooks:
    """What a step may call in the node. `NodeSetup` explains most. Raising ends the step."""

    check: Callable[[], None] = _nothing
    check_room: Callable[[int, int], None] = _nothing
    check_peer: Callable[[Shape | None], None] = _nothing
    check_sizes: Callable[[Mapping[str, Shape]], None] = _nothing
    deliver: Callable[[str, bytes], None] = _nothing
    on_hang_up: Callable[[], None] = _nothing
    show_stage: Callable[[str, float], None] = _nothing
    say_compiling: Callable[[], None] = _nothing


UNANSWERED = ("show_stage", "say_compiling")  # hooks that the step does not wait for


class Worker(Protocol):
    """It does one step at a time, and holds at most one table."""

    @property
    def pid(self) -> int: ...

    @property
    def is_alive(self) -> bool: ...

    def load(self, hooks: Hooks, job: str, warm_in: Path | None) -> None:
        """Import the job and, given a folder for its sample, load its kernels. Once is enough."""

    def prepare(self, hooks: Hooks, order: ReadOrder) -> TableFacts: ...

    def run(self, hooks: Hooks, order: RunOrder, link: Link) -> dict[str, Any]:
        """On the table that it holds, if any. Returns the fields of report.json that the job knows."""

    def drop_table(self) -> None: ...

    def kill(self) -> None:
        """From any thread. Once it returns, the worker writes no more files."""

    def close(self) -> None:
        """Kill it, and free what the node holds for it."""


class Kind(Enum):
    CALL = auto()  # with a name and arguments; answered by one of the last two
    TELL = auto()  # likewise, but not answered
    RETURN = auto()
    RAISE = auto()  # with a `Failure`


class Line:
    """One end of the two pipes. Nothing from the peer is ever unpickled."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._sending = threading.Lock()

    def send(self, kind: Kind, content: object) -> None:
        with self._sending:
            pickle.dump((kind, content), self._outgoing, pickle.HIGHEST_PROTOCOL)
            self._outgoing.flush()

    def receive(self) -> tuple[Kind, Any]:
        """Raises EOFError once the other process has ended."""
        try:
            kind, content = pickle.load(self._incoming)
        except pickle.UnpicklingError:
            raise EOFError from None
        return kind, content
