"""Brings the two sides of a job together, and lets only so many jobs run at once.

A job takes a place at the node whose name sorts first, then at the other. Places are thus always taken
in one order, and no set of nodes can wait on each other in a circle. The same goes for memory.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from mpcnode.errors import MpcError, PeerLostError, RefusedError
from mpcnode.net.streams import GrpcLink
from mpcnode.node.peers.partners import Partners
from mpcnode.node.peers.session import Pairing, Progress
from mpcnode.proto.peer_pb2 import Ask

_NOTICE_SECONDS = 0.5
_CONNECT_SECONDS = 8  # how long a job that starts alone waits for a connection
_WITHDRAWAL_SECONDS = 15  # how long a failed submission answers for its name
_RESUBMIT_SECONDS = 3  # how long a peer that comes later waits for a mended submission


class Waiter(Protocol):
    def check(self) -> None:
        """Raise if the job has been stopped."""


class Places:
    """First come, first served."""

    def __init__(self, count: int, changed: threading.Condition) -> None:
        self._count = count
        self._changed = changed
        self._queue: list[Waiter] = []

    @contextmanager
    def taken_by(self, waiter: Waiter) -> Iterator[None]:
        try:
            with self._changed:
                self._queue.append(waiter)
            _wait(self._changed, waiter, lambda: waiter in self._queue[: self._count])
            yield
        finally:
            with self._changed:
                self._queue.remove(waiter)
                self._changed.notify_all()


class Rendezvous:
    def __init__(self, name: str, max_jobs: int, partners: Partners, changed: threading.Condition) -> None:
        self._name = name
        self._partners = partners
        self._changed = changed
        self._places = Places(max_jobs, changed)
        self._withdrawn: dict[tuple[str, str], float] = {}

    def meet(
        self, waiter: Waiter, peer: str, ask: Ask, seconds: float, notify: Callable[[], None]
    ) -> Pairing:
        """Wait until the peer has a job to match. `notify` is called once if that takes a while."""
        partner, start = self._partners[peer], time.monotonic()
        partner.redial.set()
        mine: Pairing | None = None
        has_notified, connected_at = False, start
        with self._changed:
            try:
                while not (mine and mine.is_accepted):
                    waiter.check()
                    theirs = next((m for m in partner.asks() if m.ask.name == ask.name), None)
                    if theirs and self._name < peer:
                        theirs.accept(ask.lineup)
                        return theirs
                    if mine and mine.error and not isinstance(mine.error, PeerLostError):
                        raise mine.error
                    now = time.monotonic()
                    if session := partner.session:
                        connected_at = now
                        mine = mine if mine and not mine.error else session.ask(ask)
                    elif not (ask.dataset and mine and not mine.error):  # or its session may resume
                        is_late = bool(ask.dataset) and now - connected_at > _CONNECT_SECONDS
                        self._check_reachable(peer, start, is_late)
                    if now - start > max(seconds, _NOTICE_SECONDS):
                        raise self._never_came(peer, seconds)
                    if not has_notified and now - start > _NOTICE_SECONDS:
                        has_notified = True
                        notify()
                    self._changed.wait(_NOTICE_SECONDS)
                return mine
            finally:
                if mine and not mine.is_accepted:
                    mine.end()

    @contextmanager
    def turn(self, waiter: Waiter, pairing: Pairing, get_ready: Callable[[], None]) -> Iterator[GrpcLink]:
        """Hold a place on both nodes. `get_ready` runs once there is one here, before either clock starts."""
        if self._name > pairing.session.peer.name:
            _wait(self._changed, waiter, lambda: pairing.has_reached(Progress.PEER_READY))
        with self._places.taken_by(waiter):
            get_ready()
            link = pairing.ready()
            _wait(self._changed, waiter, lambda: pairing.has_reached(Progress.PEER_READY))
            yield link

    def book_memory(self, waiter: Waiter, pairing: Pairing, book: Callable[[], None]) -> None:
        """Return once both nodes have. `book` does it here, and may wait."""

        def has_peer_booked() -> bool:
            if pairing.error and not pairing.has_reached(Progress.PEER_BOOKED):
                raise pairing.error
            return pairing.has_reached(Progress.PEER_BOOKED)

        if self._name > pairing.session.peer.name:
            _wait(self._changed, waiter, has_peer_booked)
        book()
        pairing.booked()
        _wait(self._changed, waiter, has_peer_booked)

    def expect(self, peer: str, name: str) -> None:
        """A new submission supersedes one that failed under the same name."""
        with self._changed:
            self._withdrawn.pop((peer, name), None)

    def withdraw(self, peer: str, name: str) -> None:
        """This side's input failed. The peer hears of it only if it waits under that name, now or soon."""
        with self._changed:
            self._withdrawn[peer, name] = time.monotonic()
            self.answer_withdrawals()

    def answer_withdrawals(self) -> None:
        with self._changed:
            now = time.monotonic()
            for (peer, name), failed_at in list(self._withdrawn.items()):
                theirs = next((m for m in self._partners[peer].asks() if m.ask.name == name), None)
                if theirs is None:
                    is_settled = now - failed_at > _WITHDRAWAL_SECONDS
                else:
                    was_waiting = theirs.asked_at <= failed_at
                    if is_settled := was_waiting or now - theirs.asked_at >= _RESUBMIT_SECONDS:
                        theirs.end()
                if is_settled:
                    del self._withdrawn[peer, name]

    def _check_reachable(self, peer: str, since: float, is_late: bool) -> None:
        if not self._partners.is_trusted(peer):
            raise RefusedError(f"This node no longer trusts {peer}.")
        partner, problem = self._partners[peer], self._partners.problem(peer)
        is_fresh = problem is not partner.problem or partner.problem_at > since
        if is_late or (is_fresh and isinstance(problem, RefusedError)):
            raise type(problem)(str(problem))

    def _never_came(self, peer: str, seconds: float) -> MpcError:
        if not self._partners[peer].session:
            return PeerLostError(f"{peer} was not reached in {seconds:g} s. {self._partners.problem(peer)}")
        return PeerLostError(
            f"{peer} did not submit the job within {seconds:g} s. Agree on a time, or give a longer --wait."
        )


def _wait(changed: threading.Condition, waiter: Waiter, is_over: Callable[[], bool]) -> None:
    with changed:
        waiter.check()
        while not is_over():
            changed.wait()
            waiter.check()
