"""One connection to a peer, and the jobs being arranged over it. proto/peer.proto gives the signals.

All sessions share one condition, which guards their state and wakes whoever waits on it.
"""

import queue
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum, auto

import grpc

from mpcnode.errors import MpcError, PeerLostError, ProtocolError, RefusedError
from mpcnode.net.streams import GrpcLink
from mpcnode.node.home.identity import Card
from mpcnode.proto.peer_pb2 import Accept, Ask, End, Hello, Holding, Kept, Lineup, Ready, Signal
from mpcnode.text import printable
from mpcnode.version import VERSION

PROTOCOL = 3
MAX_PAIRINGS = 1024
_MAX_SIGNAL_BYTES = 1 << 16


def works_with(version: str) -> bool:
    """The jobs' protocols may change from one minor version to the next."""
    return version.split(".")[:2] == VERSION.split(".")[:2]


class Progress(IntEnum):
    """How far a pairing has come. Each of the peer's signals is allowed at one point only."""

    ASKED = auto()
    ACCEPTED = auto()
    PEER_READY = auto()
    PEER_KEPT = auto()


_ON_SIGNAL: dict[tuple[Progress, str | None], Progress] = {
    (Progress.ASKED, "accept"): Progress.ACCEPTED,
    (Progress.ACCEPTED, "ready"): Progress.PEER_READY,
    (Progress.PEER_READY, "kept"): Progress.PEER_KEPT,
}


@dataclass(eq=False)
class Pairing:
    """The tie between the two sides of one job, from the moment that either side asks for it."""

    session: "PeerSession"
    ticket: str
    ask: Ask
    is_theirs: bool
    asked_at: float = field(default_factory=time.monotonic)
    progress: Progress = Progress.ASKED
    peer_lineup: Lineup = field(default_factory=Lineup)
    peer_holding: Holding = field(default_factory=Holding)
    link: GrpcLink | None = None
    error: MpcError | None = None
    on_error: Callable[[MpcError], None] = lambda error: None

    @property
    def is_accepted(self) -> bool:
        return self.has_reached(Progress.ACCEPTED)

    def has_reached(self, progress: Progress) -> bool:
        return self.progress >= progress

    def accept(self, lineup: Lineup | None = None) -> None:
        self.progress = Progress.ACCEPTED
        self.session.send(Signal(ticket=self.ticket, accept=Accept(lineup=lineup)))

    def say_holding(self, holding: Holding) -> None:
        self.session.send(Signal(ticket=self.ticket, holding=holding))

    def ready(self) -> GrpcLink:
        self.link = GrpcLink(self.ticket, self.session.channel)
        self.session.send(Signal(ticket=self.ticket, ready=Ready()))
        return self.link

    def kept(self) -> None:
        self.session.send(Signal(ticket=self.ticket, kept=Kept()))

    def end(self, refusal: str = "", is_absence: bool = False) -> None:
        """Tell the peer that this side takes no further part."""
        if self.forget():
            self.session.send(Signal(ticket=self.ticket, end=End(refusal=refusal, is_absence=is_absence)))

    def forget(self) -> bool:
        with self.session.changed:
            return self.session.pairings.pop(self.ticket, None) is not None

    def fail(self, error: MpcError) -> None:
        self.forget()
        self.error = error
        self.on_error(error)


class PeerSession:
    def __init__(
        self, peer: Card, own_fingerprint: str, changed: threading.Condition, channel: grpc.Channel | None
    ) -> None:
        """`channel` is None on the side that was dialled."""
        self.peer = peer
        self.own_fingerprint = own_fingerprint
        self.changed = changed
        self.channel = channel
        self.version = ""
        self.pairings: dict[str, Pairing] = {}
        self.is_greeted = False
        self.is_retired = False  # the peer has a newer key, so only running jobs go on
        self.is_closed = False
        self.hang_up: Callable[[], object] = lambda: None
        self._outbox: queue.SimpleQueue[Signal | None] = queue.SimpleQueue()
        self.send(Signal(hello=Hello(protocol=PROTOCOL, version=VERSION)))

    @property
    def takes_jobs(self) -> bool:
        return self.is_greeted and not self.is_retired and not self.is_closed

    def outgoing(self) -> Iterator[Signal]:
        return iter(self._outbox.get, None)

    def send(self, signal: Signal) -> None:
        self._outbox.put(signal)

    def ask(self, ask: Ask) -> Pairing:
        pairing = Pairing(self, secrets.token_hex(16), ask, is_theirs=False)
        self.pairings[pairing.ticket] = pairing
        self.send(Signal(ticket=pairing.ticket, ask=ask))
        return pairing

    def greet(self, signal: Signal) -> None:
        if not re.fullmatch(r"[0-9A-Za-z.+!-]{1,40}", signal.hello.version):
            raise self._nonsense()
        self.version = signal.hello.version
        if signal.hello.protocol != PROTOCOL or not works_with(self.version):
            raise RefusedError(
                f"This node runs mpcnode {VERSION} and {self.peer.name} runs {self.version}, "
                "which cannot work together. Upgrade the older one."
            )
        self.is_greeted = True

    def handle(self, signal: Signal) -> Pairing | None:
        """Apply the peer's signal, and return the pairing if it is a new one."""
        is_flooding = len(self.pairings) > MAX_PAIRINGS or self._outbox.qsize() > 4 * MAX_PAIRINGS
        if is_flooding or signal.ByteSize() > _MAX_SIGNAL_BYTES:
            raise self._nonsense()
        kind, pairing = signal.WhichOneof("kind"), self.pairings.get(signal.ticket)
        self.changed.notify_all()
        if pairing is None:
            # Anything but an Ask may have crossed this side's End.
            if kind != "ask" or not re.fullmatch("[0-9a-f]{32}", signal.ticket):
                return None
            self.pairings[signal.ticket] = Pairing(
                self, signal.ticket, signal.ask, is_theirs=True, peer_lineup=signal.ask.lineup
            )
            return self.pairings[signal.ticket]
        if (pairing.progress, kind) in _ON_SIGNAL and not (kind == "accept" and pairing.is_theirs):
            pairing.progress = _ON_SIGNAL[pairing.progress, kind]
            if kind == "accept":
                pairing.peer_lineup = signal.accept.lineup
        elif kind == "holding" and pairing.is_accepted:
            pairing.peer_holding = signal.holding
        elif kind == "end" and signal.end.is_absence:
            pairing.fail(PeerLostError(f"{self.peer.name} gave up: {printable(signal.end.refusal[:600])}"))
        elif kind == "end":
            refusal = printable(signal.end.refusal[:600])
            what = f"refused the job: {refusal}" if refusal else "withdrew the job. Ask them why."
            pairing.fail(RefusedError(f"{self.peer.name} {what}"))
        else:
            pairing.end()
            pairing.fail(self._nonsense())
        return None

    def close(self, error: MpcError | None = None) -> None:
        """Fail the jobs on this connection. Signals that were sent still go out."""
        with self.changed:
            self.is_closed = True
            self._outbox.put(None)
            for pairing in list(self.pairings.values()):
                lost = f"The connection to {self.peer.name} was lost. Run the job again once it is back."
                pairing.fail(error or PeerLostError(lost))
            self.changed.notify_all()

    def _nonsense(self) -> ProtocolError:
        return ProtocolError(f"{self.peer.name} sent a signal that the protocol does not allow.")
