"""One job's life on this node: check the input, meet the peer, queue, and run."""

import json
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from mpcnode.disk import flush_to_disk
from mpcnode.errors import MpcError, RefusedError
from mpcnode.jobs.options import PartyName
from mpcnode.jobs.spec import Shape
from mpcnode.net.channel import Link, LinkBrokenError
from mpcnode.node.execution import executors
from mpcnode.node.peers.session import Pairing, Progress
from mpcnode.node.policy.appetite import Extent
from mpcnode.node.policy.budget import OverBudgetError
from mpcnode.node.policy.offers import ApprovedJob
from mpcnode.node.records.failures import (
    AbsenceError,
    CancelledError,
    CutUploadError,
    OpenRefusalError,
    for_users,
)
from mpcnode.node.tasks.journal import Journal
from mpcnode.node.tasks.labour import Labour
from mpcnode.node.tasks.services import Services
from mpcnode.node.tasks.states import TRANSITIONS, UNLISTED, Event, State
from mpcnode.node.tasks.workspace import Workspace
from mpcnode.node.uploads.gathering import Gathering
from mpcnode.node.workers.orders import Hooks, RunOrder, TableFacts
from mpcnode.proto.control_pb2 import JobRecord
from mpcnode.proto.peer_pb2 import Ask, Lineup
from mpcnode.shared.schema import Roster

_GRACE_SECONDS = 1.0  # for frames and signals that travel on separate streams to catch up with each other
_FLUSH_SECONDS = 60.0
_SHORTEST_WAIT_SECONDS = 0.2  # less is the round trip of the signals, which is part of the job


class Task:
    def __init__(
        self,
        services: Services,
        record: JobRecord,
        pairing: Pairing | None,
        on_bad_submission: Callable[["Task"], None],
        on_leave: Callable[["Task"], None],
    ) -> None:
        """`pairing` is the peer's request, for a job against one of this node's offers."""
        self.record = record
        self.state = State.PREPARING
        self.journal = Journal(record, services.home.path, services.store, services.metrics)
        self.workspace = Workspace(services.home, record.id)
        self.labour = Labour(services, self.journal, self.workspace, self.check)
        self.seconds = 0.0
        self._waited_seconds = 0.0  # after its turn had come
        self._services = services
        self._pairing = pairing
        self._on_bad_submission = on_bad_submission
        self._on_leave = on_leave
        self._gathering: Gathering | None = None  # if the job has contributors
        self._error: MpcError | None = None  # why it was stopped

    def start(self, approved: ApprovedJob, wait_seconds: float = 0) -> None:
        threading.Thread(target=self._live, args=(approved, wait_seconds), name="job", daemon=True).start()

    def check(self) -> None:
        if self._error:
            raise self._error

    def stop(self, error: MpcError, event: Event = Event.TOLD_TO_STOP) -> None:
        """End the job from outside. Its worker is killed, unless the step that it is in soon gives up."""
        with self._services.changed:
            if not self._apply(event):
                return
            self._error = error
            if self._pairing:
                self._pairing.end()
                if self._pairing.link:
                    self._pairing.link.abort()
        _later(self._force_end, error)

    def abandon(self, error: BaseException) -> None:
        """End a job that is not running, or no longer."""
        error = self._explain(error)
        record, pairing = self.record, self._pairing
        if isinstance(error, OverBudgetError) and pairing:
            self._apply(Event.FAILED)
            self.journal.refused(error)
        if pairing:
            is_open = isinstance(error, OpenRefusalError | AbsenceError)
            pairing.end(str(error) if is_open else "", isinstance(error, AbsenceError))
        elif (
            record.kind == "name"
            and record.state == State.PREPARING
            and not isinstance(error, CutUploadError)
        ):
            self._on_bad_submission(self)
        self.labour.finish()
        self._end(error)
        if pairing and pairing.link:
            pairing.link.close(2 * _GRACE_SECONDS)
        self.workspace.remove()
        self._leave()

    def _live(self, approved: ApprovedJob, wait_seconds: float) -> None:
        try:
            report = self._run(approved, wait_seconds)
        except BaseException as error:  # polars raises its panics outside Exception
            self.abandon(error)
            traceback.clear_frames(error.__traceback__)  # in a trial, they hold the job's tables
            return
        self._end(report)
        if self._pairing and self._pairing.link:
            if self.record.kind == "offer" and not _is_one_sided(approved):
                self._pairing.kept()
            through_cuts = _FLUSH_SECONDS + self._services.home.config.reconnect_seconds
            self._pairing.link.close(2 * _GRACE_SECONDS, through_cuts)
            self._pairing.forget()
        with suppress(OSError):  # they have usually been fetched by now
            flush_to_disk(self._services.results.folder(self.record.run_id))
        self._leave()

    def _run(self, approved: ApprovedJob, wait_seconds: float) -> dict[str, Any]:
        services, config = self._services, self._services.home.config
        if self._pairing:
            self._watch(self._pairing)
        if approved.contributors:
            self._gathering = self._begin_gathering(approved)
        self.workspace.create()
        executor_name = approved.executor or config.executor
        executors.check_executor(executor_name, config.ray_address)
        table = self._prepare(approved) if approved.has_table else None
        self._advance(Event.INPUT_CHECKED)

        wait_began = time.perf_counter()
        pairing = self._meet(approved, table, wait_seconds)
        self._advance(Event.PEER_MET)
        if self._gathering:
            left, journal = wait_seconds - (time.perf_counter() - wait_began), self.journal
            self._gathering.wait(
                pairing, approved.has_table, left, self.check, journal.say_waiting_for, journal.notice
            )
        self._advance(Event.UPLOADS_ARRIVED)

        with services.rendezvous.turn(self, pairing, partial(self.labour.get_ready, approved)) as link:
            began = time.perf_counter()
            self._advance(Event.PLACES_TAKEN)
            self.journal.audit(
                "job started",
                fingerprint=pairing.session.peer.fingerprint,
                contributors=approved.contributors,
                options=approved.options.agreed(),
                rows=table and table.shape.rows,
                columns=table and table.shape.columns,
            )
            fields = self._compute(approved, pairing, link, executor_name)
        began += self._waited_seconds
        fields |= {
            "name": self.record.name,
            "started_at": self.record.submitted_at,
            "seconds": round(self.seconds + time.perf_counter() - began, 4),
            "waited_seconds": round(began - wait_began, 4),
            "fingerprint": pairing.session.own_fingerprint,
            "peer_fingerprint": pairing.session.peer.fingerprint,
            "executor": executor_name,
        }
        report = self.workspace.finish(fields)
        self.check()
        if self._gathering:
            self._gathering.publish()
        if self.record.kind == "peer-dataset" and not _is_one_sided(approved):
            self._await_kept(pairing)
        self.journal.name_results(report["run_id"])
        services.results.add(self.workspace.out, report["run_id"], until_fetched=self.record.kind != "offer")
        self.workspace.remove()
        return report

    def _compute(
        self, approved: ApprovedJob, pairing: Pairing, link: Link, executor_name: str
    ) -> dict[str, Any]:
        config, gathering = self._services.home.config, self._gathering

        def on_hang_up() -> None:
            self._advance(Event.HUNG_UP)
            if gathering and _is_one_sided(approved):  # or a contributor could time this side's writing
                gathering.publish()

        if executor_name == "ray":
            self.journal.show_stage("Starting Ray workers", 0)
        hooks = Hooks(
            check=self.check,
            check_peer=approved.check_peer,
            check_sizes=partial(self._book_memory, approved, pairing),
            deliver=gathering.deliver if gathering else Hooks().deliver,
            on_hang_up=on_hang_up,
            show_stage=self.journal.show_stage,
            say_compiling=self.journal.say_compiling,
        )
        order = RunOrder(
            approved.job,
            approved.options,
            config.name,
            self.record.peer,
            executor_name,
            config.ray_address,
            approved.lanes or config.lanes,
            # A busy machine must not make a trial's loopback look far, which would change its traffic.
            "near" if self._services.is_trial else config.link,
            approved.max_peer_rows,
            self.workspace.out,
            self.record.name if gathering else "",
            gathering.open_uploads(link, self.labour.memory.before_opening) if gathering else {},
        )
        fields, table = self.labour.run(hooks, order, link), self.labour.table
        for notice in fields["notices"][len(table.notices) if table else 0 :]:  # those about the result
            self.journal.notice(notice)
        return gathering.with_traffic(fields) if gathering else fields

    def _book_memory(self, approved: ApprovedJob, pairing: Pairing, shapes: Mapping[str, Shape]) -> None:
        began, extent = time.perf_counter(), Extent.of(shapes.values(), approved.options.agreed())
        self._services.rendezvous.book_memory(
            self, pairing, partial(self.labour.memory.before_running, extent)
        )
        if (seconds := time.perf_counter() - began) > _SHORTEST_WAIT_SECONDS:
            self._waited_seconds = seconds
        with self._services.changed:
            self.check()
            if self.record.state == State.QUEUED:
                self.journal.enter(State.RUNNING)

    def _begin_gathering(self, approved: ApprovedJob) -> Gathering:
        home, pins, inbox = self._services.home, self._services.partners.pins, self._services.inbox
        return Gathering(home, pins, inbox, self._roster(approved), approved.job, approved.options.agreed())

    def _roster(self, approved: ApprovedJob) -> Roster:
        nodes = self._services.home.config.name, self.record.peer
        return Roster.of((*nodes, *approved.contributors), self.record.name)

    def _await_kept(self, pairing: Pairing) -> None:
        """No analyst watches the other side of an offer, so this one hears if its results were not stored."""
        with self._services.changed:
            self._services.changed.wait_for(
                lambda: pairing.has_reached(Progress.PEER_KEPT) or pairing.error, 10 * _GRACE_SECONDS
            )
            if isinstance(pairing.error, RefusedError) and not pairing.has_reached(Progress.PEER_KEPT):
                raise pairing.error

    def _prepare(self, approved: ApprovedJob) -> TableFacts:
        with self._services.readers.taken_by(self):
            table = self.labour.prepare(approved, self._roster(approved).parties)
        self.seconds += table.seconds
        for notice in table.notices:
            self.journal.notice(notice)
        self.check()
        approved.charge(table.spending)
        return table

    def _meet(self, approved: ApprovedJob, table: TableFacts | None, wait_seconds: float) -> Pairing:
        record = self.record
        if self._pairing:
            with self._services.changed:
                self._pairing.accept()
            return self._pairing
        lineup = Lineup(contributors=approved.contributors, has_no_table=not table)
        ask = Ask(name=record.name, lineup=lineup)
        if record.kind == "peer-dataset" and table:
            ask = Ask(
                dataset=record.name,
                job=approved.job,
                options_json=json.dumps(approved.options.agreed()),
                source_run=str(table.shape.public.get("source_run") or ""),
                rows=table.shape.rows,
                noise_fingerprint=table.spending.fingerprint if table.spending else None,
            )
        with self._services.changed:
            self._pairing = self._services.rendezvous.meet(
                self, record.peer, ask, wait_seconds, self._say_waiting
            )
            self._watch(self._pairing)
        if tuple(self._pairing.peer_lineup.contributors) != approved.contributors:
            raise OpenRefusalError(
                f"{self._services.home.config.name} and {record.peer} name different contributors. "
                "Agree on --parties, and run again."
            )
        return self._pairing

    def _say_waiting(self) -> None:
        partners, peer = self._services.partners, self.record.peer
        if not partners[peer].session and not self._services.is_trial:
            self.journal.notice(str(partners.problem(peer)))
        if self.record.kind == "name":
            for party in (peer, *(self._gathering.not_here() if self._gathering else ())):
                self.journal.say_waiting_for(party)

    def _watch(self, pairing: Pairing) -> None:
        def on_error(error: MpcError) -> None:
            # The peer's last frames may let this side finish, or name the cause itself.
            if pairing.has_reached(Progress.PEER_READY):
                _later(partial(self.stop, event=Event.PEER_LOST), error)
            else:
                self.stop(error, Event.PEER_LOST)

        with self._services.changed:
            pairing.on_error, pairing.on_notice = on_error, self.journal.notice
            if pairing.error:
                on_error(pairing.error)

    def _explain(self, error: BaseException) -> MpcError:
        pairing = self._pairing
        if isinstance(error, LinkBrokenError) and pairing:
            with self._services.changed:
                self._services.changed.wait_for(lambda: self._error or pairing.error, 3 * _GRACE_SECONDS)
            return self._error or pairing.error or error
        return self._error or for_users(error, self.record.id, self._services.home.path)

    def _force_end(self, error: MpcError) -> None:
        self.labour.interrupt()
        self._end(error)

    def _end(self, outcome: MpcError | dict[str, Any]) -> None:
        """Record the error or the report, and tell the client, once."""
        if self._gathering:
            self._gathering.close(outcome if isinstance(outcome, MpcError) else None)
        if not isinstance(outcome, MpcError):
            if self._apply(Event.RESULTS_WRITTEN):
                self.journal.done(outcome)
        elif self._apply(Event.CANCELLED if isinstance(outcome, CancelledError) else Event.FAILED):
            self.workspace.remove()
            self.journal.failed(self.state, outcome)

    def _leave(self) -> None:
        with self._services.changed:
            if self._pairing:
                self._pairing.on_error = lambda error: None
            self._on_leave(self)
            self._services.changed.notify_all()

    def _advance(self, event: Event) -> None:
        """Take the next step on the job's own thread, unless the job has been stopped."""
        with self._services.changed:
            self.check()
            if self._apply(event) and self.state not in UNLISTED:
                self.journal.enter(self.state)

    def _apply(self, event: Event) -> bool:
        """The only place where the state changes. False if the event has come too late."""
        with self._services.changed:
            if event not in TRANSITIONS[self.state]:
                return False
            self.state = TRANSITIONS[self.state][event]
            self._services.changed.notify_all()
            return True


def _is_one_sided(approved: ApprovedJob) -> bool:
    """Then nothing follows the protocol: the time that storing takes would hint at the result's size."""
    return any(getattr(approved.options, name) for name in approved.options.marked(PartyName))


def _later(action: Callable[[MpcError], None], error: MpcError) -> None:
    timer = threading.Timer(_GRACE_SECONDS, action, [error])
    timer.daemon = True
    timer.start()
