"""Keeps a session open to each trusted peer, whichever side can dial."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace

import grpc

from mpcnode.errors import InputError, MpcError, PeerLostError, RefusedError
from mpcnode.net import tls
from mpcnode.net.streams import GrpcLink, serve_lanes
from mpcnode.node.home.folder import Home
from mpcnode.node.home.identity import Card, certificate_of
from mpcnode.node.home.pins import Pins
from mpcnode.node.peers.probe import CERTIFICATE_STEPS, probe
from mpcnode.node.peers.session import Pairing, PeerSession
from mpcnode.node.records.audit import log
from mpcnode.proto import peer_pb2_grpc
from mpcnode.proto.control_pb2 import Check
from mpcnode.proto.peer_pb2 import Signal

MAX_SESSIONS = 16  # of one peer, so that it cannot take up the threads that all peers share
_FIRST_RETRY_SECONDS = 0.05
_LAST_RETRY_SECONDS = 3.0


@dataclass
class Partner:
    """What is known of one peer."""

    sessions: list[PeerSession] = field(default_factory=list)
    problem: MpcError | None = None
    problem_at: float = 0.0
    redial: threading.Event = field(default_factory=threading.Event)
    dialler: threading.Thread | None = None

    @property
    def session(self) -> PeerSession | None:
        """The one for new jobs. An older one may be dead without this side knowing yet."""
        return next((session for session in reversed(self.sessions) if session.takes_jobs), None)

    def asks(self) -> list[Pairing]:
        """The jobs for which the peer waits under a name, oldest first."""
        pairings = (m for s in self.sessions if s.takes_jobs for m in s.pairings.values())
        return [m for m in pairings if m.is_theirs and m.ask.name and not m.is_accepted]


class Partners:
    def __init__(
        self, home: Home, changed: threading.Condition, on_request: Callable[[Pairing], None]
    ) -> None:
        """`on_request` is called, under `changed`, when a peer asks for a data set."""
        self.pins = Pins(home.peers_path)
        self._home = home
        self._changed = changed
        self._on_request = on_request
        self._partners: dict[str, Partner] = {}
        self._cards: dict[str, Card] = {}
        self._is_stopped = False

    def __getitem__(self, name: str) -> Partner:
        return self._partners.setdefault(name, Partner())

    def add_to(self, server: grpc.Server, address: str) -> int:
        peer_pb2_grpc.add_PeerServicer_to_server(SimpleNamespace(Session=self._answer), server)
        serve_lanes(server, self._find_link)
        return tls.listen(
            server, address, lambda: (self._home.key_path.read_bytes(), self.pins.certificates())
        )

    def choose(self, name: str) -> str:
        """The peer that a submission means."""
        self.refresh()
        names = list(self._cards)
        if not names:
            raise InputError("This node trusts no peer yet. Run `mpcnode trust` on the partner's card.")
        if name in names or (not name and len(names) == 1):
            return name or names[0]
        cause = f"This node does not trust {name!r}" if name else "This node has several peers"
        raise InputError(f"{cause}. Give --peer with one of: {', '.join(names)}.")

    def is_trusted(self, name: str) -> bool:
        return name in self._cards

    def refresh(self) -> None:
        """Bring the connections in line with the cards in the home."""
        with self._changed:
            previous, self._cards = self._cards, self.pins.cards()
            for name, partner in list(self._partners.items()):
                for session in list(partner.sessions):
                    self._review(session, self._cards.get(name))
            for name, card in self._cards.items():
                partner = self[name]
                if card != previous.get(name):
                    partner.redial.set()
                if self._home.route(card).address and not partner.dialler:
                    partner.dialler = threading.Thread(target=self._keep_dialling, args=(name,), daemon=True)
                    partner.dialler.start()

    def problem(self, name: str) -> MpcError:
        """Why there is no session."""
        card = self._cards.get(name)
        if card and card.is_expired:
            return RefusedError(card.expiry_warning())
        if problem := self[name].problem:
            return problem
        if card and (address := self._home.route(card).address):
            return PeerLostError(f"{name} does not answer at {address}. Run `mpc peers --check`.")
        if not self._home.config.listen:
            return PeerLostError(f"Neither this node nor {name} listens. One of them must set `listen`.")
        return PeerLostError(f"{name} has not connected. Ask them to run `mpc peers --check`.")

    def check(self, card: Card) -> list[Check]:
        route, partner = self._home.route(card), self[card.name]
        checks = probe(card, route.address, route.proxy, self._home.key_path) if route.address else []
        if all(check.ok for check in checks):
            partner.redial.set()
            with self._changed:
                session = self._changed.wait_for(lambda: partner.session, _LAST_RETRY_SECONDS + 1)
            detail = f"Connected to version {session.version}." if session else str(self.problem(card.name))
            checks.append(Check(step="session", ok=bool(session), detail=detail))
        return checks

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            for partner in list(self._partners.values()):
                partner.redial.set()
                for session in partner.sessions:
                    session.close()

    def _answer(self, signals: Iterator[Signal], context: grpc.ServicerContext) -> Iterator[Signal]:
        card = self.pins.caller(context)
        if card is None:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "This certificate is not trusted.")
        session = self._new_session(card, self._home.key_path.read_bytes(), None)
        session.hang_up = context.cancel
        with self._changed:
            if len(self[card.name].sessions) >= MAX_SESSIONS:
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "You have too many sessions open.")
            self[card.name].sessions.append(session)
        threading.Thread(target=self._converse, args=(session, signals), daemon=True).start()
        return session.outgoing()

    def _review(self, session: PeerSession, card: Card | None) -> None:
        """Only a rotation lets the jobs under an earlier key go on."""
        if not card or session.peer.is_expired or not (session.is_retired or card.succeeds(session.peer)):
            session.close(RefusedError(f"This node no longer trusts the certificate of {session.peer.name}."))
            session.hang_up()
        elif card.certificate != session.peer.certificate:
            session.is_retired = True
        if session.is_retired and not any(pairing.is_accepted for pairing in session.pairings.values()):
            session.close()
            session.hang_up()

    def _find_link(self, context: grpc.ServicerContext, ticket: str) -> GrpcLink | None:
        certificate = tls.caller_certificate(context).decode()
        with self._changed:
            sessions = [session for partner in list(self._partners.values()) for session in partner.sessions]
            pairings = (s.pairings.get(ticket) for s in sessions if s.peer.certificate == certificate)
            return next((pairing.link for pairing in pairings if pairing), None)

    def _new_session(self, card: Card, identity: bytes, channel: grpc.Channel | None) -> PeerSession:
        own = Card(name=self._home.config.name, certificate=certificate_of(identity))
        return PeerSession(card, own.fingerprint, self._changed, channel)

    def _keep_dialling(self, name: str) -> None:
        partner, pause = self[name], _FIRST_RETRY_SECONDS
        while not self._is_stopped:
            partner.redial.clear()
            card = self._cards.get(name)
            if card and not partner.session:
                started = time.monotonic()
                try:
                    self._dial(card)
                except (OSError, ValueError):
                    self._note_problem(
                        name, PeerLostError(f"{self._home.key_path} is unreadable. Restore it.")
                    )
                if time.monotonic() - started > _LAST_RETRY_SECONDS:
                    pause = _FIRST_RETRY_SECONDS
            is_urged = partner.redial.wait(pause)
            pause = _FIRST_RETRY_SECONDS if is_urged else min(2 * pause, _LAST_RETRY_SECONDS)

    def _dial(self, card: Card) -> None:
        route, identity = self._home.route(card), self._home.key_path.read_bytes()
        if not route.address:
            return
        with tls.dial(route.address, identity, card.certificate.encode(), route.proxy) as channel:
            session = self._new_session(card, identity, channel)
            call = peer_pb2_grpc.PeerStub(channel).Session(session.outgoing())
            session.hang_up = call.cancel
            with self._changed:
                self[card.name].sessions.append(session)
            self._converse(session, call)
        if not session.version and not self._is_stopped:
            last = probe(card, route.address, route.proxy, self._home.key_path)[-1]
            if not last.ok:
                kind = RefusedError if last.step in CERTIFICATE_STEPS else PeerLostError
                self._note_problem(card.name, kind(last.detail))

    def _converse(self, session: PeerSession, signals: Iterator[Signal]) -> None:
        """Read the peer's signals until the connection ends.

        The caller has listed the session, so that `untrust` reaches it even before its Hello.
        """
        name, error = session.peer.name, None
        partner = self[name]
        try:
            session.greet(next(signals))
            with self._changed:
                partner.problem = None
                self._changed.notify_all()
            log("peer connected", peer=name, version=session.version, fingerprint=session.peer.fingerprint)
            for signal in signals:
                with self._changed:
                    if session.is_closed:
                        break
                    pairing = session.handle(signal)
                    if pairing and not pairing.ask.name and session.takes_jobs:
                        self._on_request(pairing)
        except (grpc.RpcError, StopIteration):
            pass
        except MpcError as failure:
            error = failure
            self._note_problem(name, failure)
        finally:
            with self._changed:
                partner.sessions.remove(session)
                if session.is_greeted:
                    log("peer disconnected", peer=name)
                session.close(error)
        if error and session.channel:
            # Let this side's Hello arrive, so that the peer too can name both versions.
            time.sleep(0.5)

    def _note_problem(self, name: str, problem: MpcError) -> None:
        with self._changed:
            partner = self[name]
            if str(problem) != str(partner.problem):
                event = "peer refused" if isinstance(problem, RefusedError) else "peer unreachable"
                log(event, logging.WARNING, peer=name, reason=str(problem))
            partner.problem, partner.problem_at = problem, time.monotonic()
            self._changed.notify_all()
