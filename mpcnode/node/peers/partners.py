"""Keeps a session open to each trusted peer, whichever side can dial, and resumes it after a cut."""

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
_FAREWELL_SECONDS = 0.5  # for a Bye or a Hello to arrive before the connection is dropped
_FINAL_REFUSALS = 3  # in a row, since a connection that is reset can look like one
_NO_SESSION_EXPECTED = (
    "It has no address and has not connected, which is normal for a contributor. "
    "If it serves a node, ask them to run `mpc peers --check`."
)


@dataclass
class Partner:
    """What is known of one peer."""

    sessions: list[PeerSession] = field(default_factory=list)
    problem: MpcError | None = None
    problem_at: float = 0.0
    answers: int = 0  # connections that it has taken
    refusals: int = 0  # of the latest attempts to connect
    redial: threading.Event = field(default_factory=threading.Event)
    dialler: threading.Thread | None = None

    @property
    def session(self) -> PeerSession | None:
        """The one for new jobs. An older one may be dead without this side knowing yet."""
        return next((session for session in reversed(self.sessions) if session.takes_jobs), None)

    @property
    def cut_session(self) -> PeerSession | None:
        """The one that this side has dialled, and must dial again."""
        return next(
            (s for s in self.sessions if s.channel and s.cut_at is not None and not s.is_closed), None
        )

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
        if (
            not route.address
            and not partner.session
            and not card.is_expired
            and self._only_contributes(card.name)
        ):
            return [Check(step="card", ok=True, detail=_NO_SESSION_EXPECTED)]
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

    def _only_contributes(self, name: str) -> bool:
        """As far as this node can tell: a card does not say whether its holder serves a node."""
        config, partner = self._home.config, self[name]
        is_named = name in config.peers or any(name in offer.peers for offer in config.offers.values())
        has_a_node = any(other.session for other in list(self._partners.values()))  # to compute with
        return has_a_node and not (is_named or partner.answers or partner.problem)

    def _answer(self, signals: Iterator[Signal], context: grpc.ServicerContext) -> Iterator[Signal]:
        card = self.pins.caller(context)
        if card is None:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "This certificate is not trusted.")
        session_id = str(dict(context.invocation_metadata()).get("session", ""))
        fresh = self._new_session(card, self._home.key_path.read_bytes(), None)
        with self._changed:
            sessions = self[card.name].sessions
            session = next((s for s in sessions if s.id == session_id and _may_resume(s, fresh)), fresh)
            if session is not fresh:
                session.note_cut(self._home.config.reconnect_seconds)  # which this side may not have seen
            elif sum(bool(other.hang_up) for other in sessions) >= MAX_SESSIONS:
                context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "You have too many sessions open.")
            else:
                session.id = session_id or session.id
                sessions.append(session)
            session.hang_up, arguments = context.cancel, (session, session.connection, signals)
            threading.Thread(target=self._converse, args=arguments, daemon=True).start()
            return session.outgoing()

    def _review(self, session: PeerSession, card: Card | None) -> None:
        """Only a rotation lets the jobs under an earlier key go on."""
        name, patience = session.peer.name, self._home.config.reconnect_seconds
        if not card or not (session.is_retired or card.succeeds(session.peer)):
            self._end(session, RefusedError(f"This node no longer trusts the certificate of {name}."))
        elif session.peer.is_expired:
            self._end(session, RefusedError(reason := session.peer.expiry_warning()), reason or "")
        elif card.certificate != session.peer.certificate:
            session.is_retired = True
        if session.is_retired and not any(pairing.is_accepted for pairing in session.pairings.values()):
            self._end(session, None)
        if session.has_gone_silent():
            log("peer silent", logging.WARNING, peer=name)
            session.note_cut(patience)
        if session.cut_at is not None and time.monotonic() - session.cut_at > patience:
            lost = f"The connection to {name} was lost, and not back in {patience:g} s. Run the job again."
            self._end(session, PeerLostError(lost))
        if session.is_closed and not session.hang_up:
            self[name].sessions.remove(session)

    def _end(self, session: PeerSession, error: MpcError | None, reason_for_peer: str = "") -> None:
        if not session.is_closed:
            session.close(error, reason_for_peer)
            if session.hang_up:
                timer = threading.Timer(_FAREWELL_SECONDS, session.hang_up)
                timer.daemon = True
                timer.start()

    def _supersede(self, session: PeerSession) -> None:
        """A new session shows which of the older ones the peer no longer has."""
        for other in self[session.peer.name].sessions:
            if other is not session and other.is_greeted:
                if other.peer_instance != session.peer_instance and other.pairings:
                    self._end(other, other.restarted())
                elif other.cut_at is not None and not (other.channel or session.channel):
                    self._end(other, None)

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
            if card and (partner.cut_session or not partner.session):
                started, answers = time.monotonic(), partner.answers
                try:
                    self._dial(card)
                except (OSError, ValueError):
                    self._note_problem(
                        name, PeerLostError(f"{self._home.key_path} is unreadable. Restore it.")
                    )
                if time.monotonic() - started > _LAST_RETRY_SECONDS or partner.answers > answers:
                    pause = _FIRST_RETRY_SECONDS
            is_urged = partner.redial.wait(pause)
            pause = _FIRST_RETRY_SECONDS if is_urged else min(2 * pause, _LAST_RETRY_SECONDS)

    def _dial(self, card: Card) -> None:
        route, identity = self._home.route(card), self._home.key_path.read_bytes()
        if not route.address:
            return
        partner = self[card.name]
        channel = tls.dial(
            route.address, identity, card.certificate.encode(), route.proxy, tls.PEER_PING_SECONDS
        )
        try:
            session = fresh = self._new_session(card, identity, channel)
            with self._changed:
                if (cut := partner.cut_session) and _may_resume(cut, fresh):
                    session, cut.channel = cut, channel
                else:
                    partner.sessions.append(fresh)
                    if cut:
                        self._end(cut, None)
                call = peer_pb2_grpc.PeerStub(channel).Session(
                    session.outgoing(), metadata=(("session", session.id),)
                )
                session.hang_up = call.cancel
            has_answered = self._converse(session, session.connection, call)
        finally:
            tls.drop(channel)
        if not has_answered and not self._is_stopped:
            last = probe(card, route.address, route.proxy, self._home.key_path)[-1]
            is_refusal = not last.ok and last.step in CERTIFICATE_STEPS
            partner.refusals = partner.refusals + 1 if is_refusal else 0
            if is_refusal and session is not fresh and partner.refusals < _FINAL_REFUSALS:
                return
            if is_refusal:
                self._end(session, PeerLostError(f"The connection to {card.name} was lost. {last.detail}"))
            if not last.ok:
                self._note_problem(card.name, (RefusedError if is_refusal else PeerLostError)(last.detail))

    def _converse(self, session: PeerSession, connection: int, signals: Iterator[Signal]) -> bool:
        """Read the peer's signals until the connection ends. False if none came.

        The caller has listed the session, so that `untrust` reaches it even before its Hello.
        """
        name, has_answered = session.peer.name, False
        partner = self[name]
        try:
            for signal in signals:
                with self._changed:
                    if session.is_closed or session.connection != connection:
                        break
                    if not has_answered:
                        has_answered = True
                        self._greet(session, signal)
                    elif (pairing := session.handle(signal)) and not pairing.ask.name and session.takes_jobs:
                        self._on_request(pairing)
        except grpc.RpcError:
            pass
        except MpcError as failure:
            session.close(failure)
            if not isinstance(failure, PeerLostError):
                self._note_problem(name, failure)
        finally:
            if session.is_closed:
                time.sleep(_FAREWELL_SECONDS)
            with self._changed:
                if session.connection == connection:
                    if has_answered and session.is_greeted:
                        log("peer disconnected", peer=name)
                    session.note_cut(self._home.config.reconnect_seconds)
                    if session.is_closed and session in partner.sessions:
                        partner.sessions.remove(session)
        return has_answered

    def _greet(self, session: PeerSession, signal: Signal) -> None:
        is_new, partner = not session.is_greeted, self[session.peer.name]
        session.greet(signal)
        if is_new:
            self._supersede(session)
        partner.problem, partner.refusals, partner.answers = None, 0, partner.answers + 1
        self._changed.notify_all()
        event, peer = "peer connected" if is_new else "peer reconnected", session.peer
        log(event, peer=peer.name, version=session.version, fingerprint=peer.fingerprint)

    def _note_problem(self, name: str, problem: MpcError) -> None:
        with self._changed:
            partner = self[name]
            if str(problem) != str(partner.problem):
                event = "peer refused" if isinstance(problem, RefusedError) else "peer unreachable"
                log(event, logging.WARNING, peer=name, reason=str(problem))
            partner.problem, partner.problem_at = problem, time.monotonic()
            self._changed.notify_all()


def _may_resume(session: PeerSession, fresh: PeerSession) -> bool:
    """Only between the same two certificates, and in the same direction."""
    ends = [(s.peer.certificate, s.own_fingerprint, s.channel is None) for s in (session, fresh)]
    return session.is_greeted and not session.is_closed and ends[0] == ends[1]
