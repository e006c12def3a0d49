"""A session with a peer, which outlasts cuts, and the jobs arranged over it. See proto/peer.proto.

All sessions share one condition, which guards their state and wakes whoever waits on it.
"""

import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import partial

import grpc

from mpcnode.errors import MpcError, PeerLostError, ProtocolError, RefusedError
from mpcnode.net.lane import Position
from mpcnode.net.streams import GrpcLink
from mpcnode.node.home.identity import Card
from mpcnode.node.peers.outbox import MAX_BACKLOG, Outbox
from mpcnode.proto.peer_pb2 import (
    Accept,
    Ask,
    Booked,
    Bye,
    End,
    Hello,
    Holding,
    Kept,
    Lineup,
    Ready,
    Receipt,
    Signal,
)
from mpcnode.text import printable
from mpcnode.version import VERSION

PROTOCOL = 4
MAX_PAIRINGS = 1024
_MAX_SIGNAL_BYTES = 1 << 16
_SILENCE_SECONDS = 35
_INSTANCE = secrets.token_hex(16)


def works_with(version: str) -> bool:
    """The jobs' protocols may change from one minor version to the next."""
    return version.split(".")[:2] == VERSION.split(".")[:2]


class Progress(IntEnum):
    """How far a pairing has come. Each of the peer's signals is allowed at one point only."""

    ASKED = auto()
    ACCEPTED = auto()
    PEER_READY = auto()
    PEER_BOOKED = auto()
    PEER_KEPT = auto()


_ON_SIGNAL: dict[tuple[Progress, str | None], Progress] = {
    (Progress.ASKED, "accept"): Progress.ACCEPTED,
    (Progress.ACCEPTED, "ready"): Progress.PEER_READY,
    (Progress.PEER_READY, "booked"): Progress.PEER_BOOKED,
    (Progress.PEER_BOOKED, "kept"): Progress.PEER_KEPT,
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
    on_notice: Callable[[str], None] = lambda sentence: None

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
        with self.session.changed:
            self.link = GrpcLink(self.ticket, self.session.channel, partial(self.session.report, self.ticket))
            if self.session.cut_at is not None:
                self.link.note_cut()
        self.session.send(Signal(ticket=self.ticket, ready=Ready()))
        return self.link

    def booked(self) -> None:
        self.session.send(Signal(ticket=self.ticket, booked=Booked()))

    def kept(self) -> None:
        self.session.send(Signal(ticket=self.ticket, kept=Kept()))

    def end(self, refusal: str = "", is_absence: bool = False) -> None:
        """Tell the peer that this side takes no further part."""
        if self.forget():
            self.session.send(Signal(ticket=self.ticket, end=End(refusal=refusal, is_absence=is_absence)))

    def forget(self) -> bool:
        with self.session.changed:
            if self.link:
                self.link.stop_resuming()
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
        self.id = secrets.token_hex(16)
        self.peer = peer
        self.own_fingerprint = own_fingerprint
        self.changed = changed
        self.channel = channel
        self.version = ""
        self.peer_instance = ""
        self.pairings: dict[str, Pairing] = {}
        self.is_greeted = False
        self.is_retired = False  # the peer has a newer key, so only running jobs go on
        self.is_closed = False
        self.cut_at: float | None = None  # while it waits for a new connection
        self.connection = 0  # counts the cuts, so that the reader of an old connection knows to stop
        self.hang_up: Callable[[], object] | None = None  # while there is a connection
        self._outbox = Outbox()
        self._received = 0
        self._heard_at = time.monotonic()
        self._frames_read = 0
        self._silence_seconds = _SILENCE_SECONDS

    @property
    def takes_jobs(self) -> bool:
        return self.is_greeted and not (self.is_retired or self.is_closed) and self.cut_at is None

    def outgoing(self) -> Iterator[Signal]:
        """What to send over a new connection."""
        self._heard_at = time.monotonic()
        receipts = [
            _receipt(ticket, lane, position)
            for ticket, pairing in self.pairings.items()
            for lane, position in (pairing.link.positions() if pairing.link else {}).items()
        ]
        hello = Hello(
            protocol=PROTOCOL,
            version=VERSION,
            instance=_INSTANCE,
            resumes=self.is_greeted,
            signals_received=self._received,
            receipts=receipts,
        )
        return self._outbox.stream(Signal(hello=hello))

    def send(self, signal: Signal) -> None:
        self._outbox.put(signal)

    def report(self, ticket: str, lane: int, position: Position) -> None:
        if position.closed_after is None:
            self._outbox.put_receipt((ticket, lane), _receipt(ticket, lane, position))
        else:
            self.send(_receipt(ticket, lane, position))

    def has_gone_silent(self) -> bool:
        """Neither a signal nor a frame has come for long, though a live peer sends a pulse every 3 s."""
        frames = sum(position.read for link in self._links() for position in link.positions().values())
        if frames != self._frames_read:
            self._frames_read, self._heard_at = frames, time.monotonic()
        if not self.pairings:
            self._silence_seconds = _SILENCE_SECONDS
        if not self.hang_up or time.monotonic() - self._heard_at < self._silence_seconds:
            return False
        if self.cut_at is None:
            self._silence_seconds *= 2  # in case the link is so slow that one frame takes this long
        return True

    def note_cut(self, seconds: float) -> None:
        """The connection has gone. The jobs wait this long for another."""
        self.connection += 1
        self._outbox.cut()
        for link in self._links():
            link.note_cut()
        if self.hang_up:
            self.hang_up()
        self.hang_up = None
        if not (self.is_greeted and seconds):
            self.close()
        elif self.cut_at is None:
            self.cut_at = time.monotonic()
            self._tell_jobs(
                f"The connection to {self.peer.name} was cut. "
                f"The job goes on if it is back within {seconds:g} s."
            )
        self.changed.notify_all()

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
        if self.is_greeted and signal.hello.instance != self.peer_instance:
            raise self.restarted()
        if signal.hello.resumes != self.is_greeted:
            raise self.lost()
        if self.is_greeted:
            self._resume(signal.hello)
        self.is_greeted, self.peer_instance = True, signal.hello.instance

    def handle(self, signal: Signal) -> Pairing | None:
        """Apply the peer's signal, and return the pairing if it is a new one."""
        is_flooding = len(self.pairings) > MAX_PAIRINGS or self._outbox.backlog > MAX_BACKLOG
        if is_flooding or signal.ByteSize() > _MAX_SIGNAL_BYTES:
            raise self._nonsense()
        kind, pairing = signal.WhichOneof("kind"), self.pairings.get(signal.ticket)
        is_passing = kind == "pulse" or (kind == "receipt" and not signal.receipt.HasField("closed_after"))
        self._received += not is_passing
        self._heard_at = time.monotonic()
        if kind == "pulse":
            for link in self._links():
                link.note_pulse()
            return None
        if kind == "receipt":
            self._hear_receipt(signal)
            return None
        if kind == "bye":
            reason = printable(signal.bye.reason[:600])
            self.close(RefusedError(f"{self.peer.name} ended the connection: {reason}") if reason else None)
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

    def close(self, error: MpcError | None = None, reason_for_peer: str = "") -> None:
        """Fail the jobs of this session. Signals that were sent still go out."""
        with self.changed:
            self.is_closed = True
            if self.is_greeted:
                self.send(Signal(bye=Bye(reason=reason_for_peer)))
            self._outbox.close()
            for pairing in list(self.pairings.values()):
                pairing.fail(error or self.lost())
            self.changed.notify_all()

    def lost(self) -> PeerLostError:
        return PeerLostError(
            f"The connection to {self.peer.name} was lost. Run the job again once it is back."
        )

    def restarted(self) -> PeerLostError:
        return PeerLostError(f"{self.peer.name} has restarted, which lost the job. Run it again.")

    def _resume(self, hello: Hello) -> None:
        if not self._outbox.rewind(hello.signals_received):
            raise self.lost()
        for signal in hello.receipts:
            self._hear_receipt(signal)
        if self.channel:
            for link in self._links():
                link.reconnect(self.channel)
        self.cut_at = None
        self._tell_jobs(f"The connection to {self.peer.name} is back.")

    def _hear_receipt(self, signal: Signal) -> None:
        pairing, receipt = self.pairings.get(signal.ticket), signal.receipt
        if pairing and pairing.link:
            closed_after = receipt.closed_after if receipt.HasField("closed_after") else None
            pairing.link.hear(receipt.lane, Position(receipt.read, closed_after))

    def _links(self) -> list[GrpcLink]:
        return [pairing.link for pairing in self.pairings.values() if pairing.link]

    def _tell_jobs(self, sentence: str) -> None:
        for pairing in self.pairings.values():
            pairing.on_notice(sentence)

    def _nonsense(self) -> ProtocolError:
        return ProtocolError(f"{self.peer.name} sent a signal that the protocol does not allow.")


def _receipt(ticket: str, lane: int, position: Position) -> Signal:
    return Signal(
        ticket=ticket, receipt=Receipt(lane=lane, read=position.read, closed_after=position.closed_after)
    )
