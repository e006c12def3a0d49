"""One job's life on this node: check the input, meet the peer, queue, and run."""

import json
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from mpcnode.errors import MpcError, RefusedError
from mpcnode.jobs.options import PartyName
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.runner import Seat, run_job
from mpcnode.jobs.spec import Prepared
from mpcnode.net.streams import LinkBrokenError
from mpcnode.node import engine, warming
from mpcnode.node.audit import now
from mpcnode.node.failures import for_users
from mpcnode.node.home import Home
from mpcnode.node.journal import Journal
from mpcnode.node.metrics import Metrics
from mpcnode.node.partners import Partners
from mpcnode.node.policy import Order
from mpcnode.node.rendezvous import Places, Rendezvous
from mpcnode.node.session import Meeting
from mpcnode.node.store import Store
from mpcnode.node.workspace import Workspace
from mpcnode.proto.control_pb2 import JobRecord, RunEvent
from mpcnode.proto.peer_pb2 import Ask
from mpcnode.version import VERSION

REPORT_FORMAT = 1
_GRACE_SECONDS = 1.0  # for frames and signals that travel on separate streams to catch up with each other
_FLUSH_SECONDS = 60.0


@dataclass
class Services:
    """What the jobs of one node share."""

    home: Home
    store: Store
    metrics: Metrics
    changed: threading.Condition
    partners: Partners
    rendezvous: Rendezvous
    readers: Places  # bounds how many inputs are read at once
    is_trial: bool
    tasks: list["Task"] = field(default_factory=list)


class Task:
    def __init__(self, services: Services, record: JobRecord, meeting: Meeting | None = None) -> None:
        """`meeting` is the peer's request, for a job against one of this node's offers."""
        self.record = record
        self.journal = Journal(record, services.home.path, services.store, services.metrics)
        self.workspace = Workspace(services.home, record.id)
        self.seconds = 0.0
        self._services = services
        self._meeting = meeting
        self._error: MpcError | None = None
        self._needs_peer = True
        self._has_ended = False
        services.tasks.append(self)

    @property
    def has_met(self) -> bool:
        return bool(self._meeting and self._meeting.is_accepted)

    @property
    def has_failed(self) -> bool:
        """Its thread may still be inside a long step, but nobody waits for that."""
        return bool(self.record.exit_code)

    def start(self, order: Order, wait_seconds: float = 0) -> None:
        threading.Thread(target=self._live, args=(order, wait_seconds), name="job", daemon=True).start()

    def check(self) -> None:
        if self._error:
            raise self._error

    def stop(self, error: MpcError) -> None:
        """End the job from outside. The client is told promptly, even while a long step is under way."""
        with self._services.changed:
            if self._error or self._has_ended:
                return
            self._error = error
            self._services.changed.notify_all()
            if self._meeting:
                self._meeting.end()
                if self._meeting.link:
                    self._meeting.link.abort()
        _later(self._end, error)

    def abandon(self, error: BaseException) -> None:
        """End a job that is not running, or no longer."""
        error = self._explain(error)
        record, meeting = self.record, self._meeting
        if meeting:
            meeting.end()
        elif record.kind == "name" and record.state == "preparing" and not self._has_namesake():
            self._services.rendezvous.withdraw(record.peer, record.name)
        self._end(error)
        if meeting and meeting.link:
            meeting.link.close(2 * _GRACE_SECONDS)
        self.workspace.remove()
        self._leave()

    def _live(self, order: Order, wait_seconds: float) -> None:
        try:
            report = self._run(order, wait_seconds)
        except BaseException as error:  # polars raises its panics outside Exception
            self.abandon(error)
            traceback.clear_frames(error.__traceback__)  # they hold the job's tables
            return
        self._end(report)
        if self._meeting and self._meeting.link:
            if self.record.kind == "offer" and not _is_one_sided(order):
                self._meeting.kept()
            self._meeting.link.close(_FLUSH_SECONDS)
            self._meeting.forget()
        self._leave()

    def _run(self, order: Order, wait_seconds: float) -> dict[str, Any]:
        services, config = self._services, self._services.home.config
        if self._meeting:
            self._watch(self._meeting)
        warming.import_job(order.job)
        executor_name = order.executor or config.executor
        engine.check_executor(executor_name, config.ray_address)
        prepared = self._prepare(order)
        wait_began = time.perf_counter()
        meeting = self._meet(order, prepared, wait_seconds)
        self._enter("queued")
        with services.rendezvous.turn(self, meeting) as link:
            began = time.perf_counter()
            self._enter("running")
            self.journal.audit(
                "job started",
                fingerprint=meeting.session.peer.fingerprint,
                options=order.options.agreed(),
                rows=prepared.shape.rows,
                columns=prepared.shape.columns,
            )
            if executor_name == "ray":
                self.journal.show_stage("Starting Ray workers", 0)
            # A busy machine must not make a trial's loopback look far, which would change its traffic.
            distance = "near" if services.is_trial else config.link
            most = order.lanes or config.lanes
            with engine.open_executor(executor_name, config.ray_address, most, self.check) as (run, lanes):
                seat = Seat(
                    config.name,
                    self.record.peer,
                    lanes,
                    run,
                    distance,
                    self.journal.show_stage,
                    order.max_peer_rows,
                    self._let_peer_go,
                )
                report = run_job(order.job, order.options, prepared, link, seat, self.workspace.out)
        for notice in report["notices"][len(prepared.notices) :]:  # those about the result
            self.journal.notice(notice)
        report = {"format": REPORT_FORMAT} | report
        report |= {
            "version": VERSION,
            "name": self.record.name,
            "started_at": self.record.submitted_at,
            "ended_at": now(),
            "seconds": round(self.seconds + time.perf_counter() - began, 4),
            "waited_seconds": round(began - wait_began, 4),
            "fingerprint": meeting.session.own_fingerprint,
            "peer_fingerprint": meeting.session.peer.fingerprint,
            "executor": executor_name,
            "files": sorted(path.name for path in self.workspace.out.iterdir()),
        }
        self.workspace.finish(report)
        self.check()
        if self.record.kind == "offer":
            self.workspace.keep(report["run_id"])
        elif self.record.kind == "peer-dataset" and not _is_one_sided(order):
            self._await_kept(meeting)
        return report

    def _await_kept(self, meeting: Meeting) -> None:
        """No analyst watches the other side of an offer, so this one hears if its results were not stored."""
        with self._services.changed:
            self._services.changed.wait_for(
                lambda: meeting.has_peer_kept or meeting.error, 10 * _GRACE_SECONDS
            )
            if isinstance(meeting.error, RefusedError) and not meeting.has_peer_kept:
                raise meeting.error

    def _prepare(self, order: Order) -> Prepared[Any]:
        with self._services.readers.taken_by(self):
            began = time.perf_counter()
            self.workspace.create()
            prepared = load_job(order.job).prepare(order.source(self.workspace.scratch), order.options)
            self.seconds += time.perf_counter() - began
        for notice in prepared.notices:
            self.journal.notice(notice)
        self.check()
        return replace(prepared, describe=list)  # which would keep the file's cells in memory

    def _meet(self, order: Order, prepared: Prepared[Any], wait_seconds: float) -> Meeting:
        record = self.record
        if self._meeting:
            with self._services.changed:
                self._meeting.accept()
            return self._meeting
        ask = Ask(name=record.name)
        if record.kind == "peer-dataset":
            ask = Ask(
                dataset=record.name,
                job=order.job,
                options_json=json.dumps(order.options.agreed()),
                source_run=str(prepared.shape.public.get("source_run") or ""),
                rows=prepared.shape.rows,
            )
        self._enter("waiting")
        with self._services.changed:
            self._meeting = self._services.rendezvous.meet(
                self, record.peer, ask, wait_seconds, self._say_waiting
            )
            self._watch(self._meeting)
        return self._meeting

    def _say_waiting(self) -> None:
        partners, peer = self._services.partners, self.record.peer
        if not partners[peer].session and not self._services.is_trial:
            self.journal.notice(str(partners.problem(peer)))
        if self.record.kind == "name":
            self.journal.events.put(RunEvent(waiting_for=peer))

    def _watch(self, meeting: Meeting) -> None:
        def on_error(error: MpcError) -> None:
            # The peer's last frames may let this side finish, or name the cause itself.
            if meeting.is_peer_ready:
                _later(self._lose_peer, error)
            else:
                self.stop(error)

        with self._services.changed:
            meeting.on_error = on_error
            if meeting.error:
                on_error(meeting.error)

    def _lose_peer(self, error: MpcError) -> None:
        if self._needs_peer:
            self.stop(error)

    def _let_peer_go(self) -> None:
        """Under --result-to, the peer is done, and may be gone, while this side still writes its result."""
        self._needs_peer = False

    def _explain(self, error: BaseException) -> MpcError:
        meeting = self._meeting
        if isinstance(error, LinkBrokenError) and meeting:
            with self._services.changed:
                self._services.changed.wait_for(lambda: self._error or meeting.error, 3 * _GRACE_SECONDS)
            return self._error or meeting.error or error
        return self._error or for_users(error, self.record.id)

    def _end(self, outcome: MpcError | dict[str, Any]) -> None:
        """Record the error or the report, and tell the client, once."""
        with self._services.changed:
            if self._has_ended:
                return
            self._has_ended = True
        if isinstance(outcome, MpcError):
            self.workspace.remove()
            self.journal.failed(outcome)
        else:
            self.journal.done(outcome)

    def _leave(self) -> None:
        with self._services.changed:
            if self._meeting:
                self._meeting.on_error = lambda error: None
            self._services.tasks.remove(self)
            self._services.changed.notify_all()

    def _has_namesake(self) -> bool:
        others = [task.record for task in self._services.tasks if task is not self and not task.has_met]
        return any((other.peer, other.name) == (self.record.peer, self.record.name) for other in others)

    def _enter(self, state: str) -> None:
        with self._services.changed:
            self.check()
            self.journal.enter(state)


def _is_one_sided(order: Order) -> bool:
    """Then nothing follows the protocol: the time that storing takes would hint at the result's size."""
    return any(getattr(order.options, name) for name in order.options.marked(PartyName))


def _later(action: Callable[[MpcError], None], error: MpcError) -> None:
    timer = threading.Timer(_GRACE_SECONDS, action, [error])
    timer.daemon = True
    timer.start()
