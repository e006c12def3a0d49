"""One side of a running computation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from mpcnode.crypto.aes import Prg
from mpcnode.errors import MpcError
from mpcnode.net.channel import Channel, Link, Transport
from mpcnode.ot.transfers import Transfers

OWNERS = (0, 1)
EngineChoice = Literal["auto", "yao", "gmw"]
Opening = tuple[str, int]  # a disclosure's key, and the party that is shown it


@dataclass(frozen=True)
class Settings:
    """Public values that both sides have agreed on. Traffic may depend on them."""

    lanes: int = 1
    link: Literal["near", "far"] = "near"
    engine: EngineChoice = "auto"
    aes_slowness: int = 1  # how many times longer the slower node takes for AES than a CPU with VAES


class Executor(Protocol):
    """Runs lanes side by side. After one fails, it calls `abort` and raises that lane's error."""

    def __call__(
        self,
        lanes: Sequence[Callable[[Transport], Any]],
        transports: Sequence[Transport],
        abort: Callable[[], None],
    ) -> list[Any]: ...


@dataclass
class Host:
    """What the node lends to a job. Lanes have none."""

    link: Link
    executor: Executor
    show_stage: Callable[[str, float], None] = lambda name, done: None
    lanes_opened: int = 1


@dataclass
class Party:
    index: int
    channel: Channel
    ot: Transfers
    settings: Settings
    declared: frozenset[Opening] | None  # None, outside a job, allows any opening
    host: Host | None = None
    prg: Prg = field(default_factory=Prg)
    openings: set[Opening] = field(default_factory=set)
    engines_used: set[str] = field(default_factory=set)

    def public_key(self) -> bytes:
        """A fresh 16-byte key that both sides know and neither chose. Only the first costs a round."""
        return self.ot.coin.key()

    def record_opening(self, key: str, to: int | None) -> None:
        """Both sides call this before anything is shown to party `to`, or to both if that is None."""
        openings = {(key, index) for index in OWNERS if to in (None, index)}
        if self.declared is not None and not openings <= self.declared:
            raise MpcError(f"The job tried to open {key!r}, which it has not declared. This is a bug.")
        self.openings |= openings

    def stage(self, name: str, done: float) -> None:
        """Tell the user that a stage starts, with about the fraction `done` of the job behind it."""
        if self.host:
            self.host.show_stage(name, done)
