"""The control API of proto/control.proto, for the node's owner and its analysts.

Files arrive and leave as streams. No path that a client names is ever opened.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import grpc

from mpcnode.errors import InputError, MpcError
from mpcnode.jobs.agreement import options_without_table
from mpcnode.jobs.options import FileOption, flag
from mpcnode.jobs.registry import load_job
from mpcnode.limits import MAX_LANES, MAX_ROWS
from mpcnode.net import tls
from mpcnode.node import delivery
from mpcnode.node.home.access import CONTROL_KEY
from mpcnode.node.home.config import MAX_JOB_NAME
from mpcnode.node.home.folder import OWNER
from mpcnode.node.home.identity import certificate_of
from mpcnode.node.home.pins import Pins
from mpcnode.node.policy.consent import check_allowed, check_explicit, check_parties, check_roster
from mpcnode.node.policy.offers import ApprovedJob, read_options
from mpcnode.node.records.audit import audit
from mpcnode.node.records.failures import CancelledError, CutUploadError
from mpcnode.node.tasks.intake import Intake
from mpcnode.node.tasks.journal import failure_event
from mpcnode.node.tasks.services import Services
from mpcnode.node.tasks.states import State
from mpcnode.node.tasks.task import Task
from mpcnode.node.tasks.workspace import copy_name
from mpcnode.node.workers.orders import INPUT
from mpcnode.proto import control_pb2_grpc
from mpcnode.proto.control_pb2 import (
    JobList,
    JobQuery,
    JobRecord,
    NodeStatus,
    RunEvent,
    RunRequest,
    StatusQuery,
    Submission,
)

_WAIT_SECONDS = 3600
_LISTED_JOBS = 50
_SEARCHED_JOBS = 10_000  # under one name, for the newest that has results
_REASON_LENGTH = 400
_DETACH_SECONDS = 5  # for which a client that detaches stays to hear of a bad input


class ControlService(control_pb2_grpc.ControlServicer):
    def __init__(
        self, services: Services, intake: Intake, analysts: Pins, status: Callable[[], NodeStatus]
    ) -> None:
        self._services = services
        self._home = services.home
        self._intake = intake
        self._analysts = analysts
        self._status = status
        self._identity = (self._home.path / CONTROL_KEY).read_bytes()
        self._owner = certificate_of(self._identity).encode()

    def add_to(self, server: grpc.Server, address: str) -> int:
        control_pb2_grpc.add_ControlServicer_to_server(self, server)
        return tls.listen(
            server, address, lambda: (self._identity, [self._owner, *self._analysts.certificates()])
        )

    def Run(self, requests: Iterator[RunRequest], context: grpc.ServicerContext) -> Iterator[RunEvent]:
        caller = self._caller(context)
        submission = next(requests, RunRequest()).submission
        try:
            task = self._intake.admit(self._record(submission, caller))
        except MpcError as error:
            with suppress(OSError):
                audit(
                    self._home.path,
                    "submission refused",
                    submitted_by=caller,
                    reason=str(error)[:_REASON_LENGTH],
                )
            yield failure_event(error)
            return
        try:
            yield RunEvent(accepted=task.record)
            for card in (self._home.card(), self._services.partners.pins.cards().get(task.record.peer)):
                if warning := card and card.expiry_warning():
                    task.journal.notice(warning)
            approved = self._receive(task, submission, requests)
            task.start(
                approved, submission.wait_seconds if submission.HasField("wait_seconds") else _WAIT_SECONDS
            )
        except GeneratorExit:
            task.abandon(CutUploadError())
            raise
        except Exception as error:
            task.abandon(CutUploadError() if isinstance(error, grpc.RpcError) else error)
        if submission.detach:
            task.journal.await_input_check(_DETACH_SECONDS)
            if not task.record.exit_code:
                yield from (event for event in task.journal.events_after(0, 0) if event.notice)
                return
        yield from delivery.follow(task.journal, self._services.results, partial(self._check_call, context))

    def Fetch(self, query: JobQuery, context: grpc.ServicerContext) -> Iterator[RunEvent]:
        caller, results = self._caller(context), self._services.results
        records = self._fetchable(query.key, caller)
        if not records:
            message = f"This node keeps no results for {query.key!r}. `mpc jobs` lists its runs."
            yield failure_event(InputError(message))
            return
        journal = self._intake.journal(records[0].id)
        if journal is None:  # it may have ended since
            records = self._fetchable(query.key, caller) or records
        newest = journal.record if journal else records[0]
        held = next((record for record in (newest, *records[1:]) if results.holds(record.run_id)), None)
        # An input error's text may quote cells, so it is for the submitter alone.
        may_follow = not newest.ended_at or (newest.submitted_by == caller and not held)
        if journal and may_follow:
            yield RunEvent(accepted=newest)
            wait = query.wait_seconds if query.HasField("wait_seconds") else None
            for event in delivery.follow(journal, results, partial(self._check_call, context), wait):
                is_private = event.HasField("failure") and newest.exit_code and newest.submitted_by != caller
                yield delivery.no_results(newest) if is_private else event
                if event.report_json:
                    self._audit_fetch(newest, caller)
        elif held:
            self._audit_fetch(held, caller)
            yield RunEvent(accepted=held)
            yield from delivery.kept(held, newest, results)
        else:
            yield delivery.no_results(newest)

    def Acknowledge(self, query: JobQuery, context: grpc.ServicerContext) -> JobRecord:
        for record in self._fetchable(query.key, self._caller(context)):
            if record.id == query.key and record.run_id:
                self._services.results.note_arrival(record.run_id)
                return record
        context.abort(grpc.StatusCode.NOT_FOUND, "This node holds no results of that job for you.")

    def cancel_orphans(self) -> None:
        """The jobs of an analyst who has been removed."""
        for task in self._intake.tasks():
            by = task.record.submitted_by
            if task.record.kind != "offer" and by != OWNER and by not in self._analysts.cards():
                task.stop(CancelledError(f"The job was cancelled, since the analyst {by} was removed."))

    def ListJobs(self, query: JobQuery, context: grpc.ServicerContext) -> JobList:
        self._caller(context)
        live = {task.record.id: task.record for task in self._intake.tasks()}
        stored = self._services.store.find(query.key, query.limit or _LISTED_JOBS)
        return JobList(jobs=[live.get(record.id, record) for record in stored])

    def Cancel(self, query: JobQuery, context: grpc.ServicerContext) -> JobList:
        caller = self._caller(context)
        tasks = [task for task in self._intake.tasks() if query.key in (task.record.id, task.record.name)]
        tasks = [task for task in tasks if not task.record.ended_at]
        for task in tasks:
            task.stop(CancelledError(f"The job was cancelled by {caller}."))
        return JobList(jobs=[task.record for task in tasks])

    def Status(self, query: StatusQuery, context: grpc.ServicerContext) -> NodeStatus:
        self._caller(context)
        partners = self._services.partners
        partners.refresh()
        cards = partners.pins.cards() if query.check_peers else {}
        with ThreadPoolExecutor() as pool:
            checks = dict(zip(cards, pool.map(partners.check, cards.values()), strict=True))
        status = self._status()
        for peer in status.peers:
            peer.checks.extend(checks.get(peer.name, ()))
        return status

    def _caller(self, context: grpc.ServicerContext) -> str:
        if tls.caller_certificate(context) == self._owner:
            return OWNER
        if analyst := self._analysts.caller(context):
            return analyst.name
        context.abort(grpc.StatusCode.UNAUTHENTICATED, "This node no longer accepts your certificate.")

    def _are_jobs_running(self) -> bool:
        return any(task.record.state == State.RUNNING for task in self._intake.tasks())

    def _check_call(self, context: grpc.ServicerContext) -> None:
        self._caller(context)
        if not context.is_active():
            context.abort(grpc.StatusCode.CANCELLED, "The client has gone.")

    def _fetchable(self, key: str, caller: str) -> list[JobRecord]:
        records = self._services.store.find(key, _SEARCHED_JOBS) if key else []
        return [record for record in records if record.kind == "offer" or record.submitted_by == caller]

    def _audit_fetch(self, record: JobRecord, caller: str) -> None:
        with suppress(OSError):  # fetching is how a full disk is emptied
            audit(self._home.path, "results fetched", run_id=record.run_id, by=caller)

    def _record(self, submission: Submission, caller: str) -> JobRecord:
        load_job(submission.job)
        name = submission.name or submission.peer_dataset
        if not 0 < len(name) <= MAX_JOB_NAME or not name.isprintable():
            raise InputError(
                f"Give --name or --peer-dataset, in at most {MAX_JOB_NAME} printable characters."
            )
        if not submission.wait_seconds >= 0:
            raise InputError("--wait must be 0 seconds or more.")
        if submission.lanes > MAX_LANES:
            raise InputError(f"--lanes must be between 1 and {MAX_LANES}.")
        peer = self._choose_peer(submission)
        kind = "name" if submission.name else "peer-dataset"
        return JobRecord(job=submission.job, name=name, peer=peer, kind=kind, submitted_by=caller)

    def _choose_peer(self, submission: Submission) -> str:
        own_name, parties, partners = self._home.config.name, submission.parties, self._services.partners
        if not parties:
            return partners.choose(submission.peer)
        if submission.peer or not submission.name:
            raise InputError("--parties goes with --name, and replaces --peer.")
        check_roster(submission.job, parties, own_name, not submission.has_no_table)
        if own_name not in parties[:2]:
            raise InputError(
                f"{own_name} is a contributor here. Give --home its own home, which holds its key."
            )
        return partners.choose(parties[1] if parties[0] == own_name else parties[0])

    def _receive(self, task: Task, submission: Submission, requests: Iterator[RunRequest]) -> ApprovedJob:
        """Check the options, then take the files into the job's folder."""
        config = self._home.config
        kind, values = load_job(submission.job).options, read_options(submission.options_json)
        has_table, contributors = not submission.has_no_table, tuple(sorted(submission.parties[2:]))
        options = kind.parse(values) if has_table else options_without_table(kind, values)
        check_parties(options, [config.name, task.record.peer, *contributors])
        for name in contributors:
            if not self._services.partners.is_trusted(name):
                raise InputError(f"This node does not trust {name}. Run `mpcnode trust` on their card.")
        if not self._services.is_trial:
            if has_table:
                check_explicit(options)
            check_allowed(options, config.allow)
        began = time.perf_counter()
        names = {name: getattr(options, name) for name in options.marked(FileOption)}
        names = {name: given for name, given in names.items() if given} | {INPUT: submission.input_name}
        folder = task.workspace.inputs
        files = {name: folder / copy_name(name, str(given)) for name, given in names.items() if has_table}
        task.workspace.create()
        received = 0
        for request in requests:
            task.check()
            if request.is_complete:
                break
            if request.chunk.file not in files:
                raise InputError("The client sent a file that this job does not take.")
            with files[request.chunk.file].open("ab") as file:
                received += file.write(request.chunk.data)
            if received > shutil.disk_usage(folder).free and self._are_jobs_running():
                raise MpcError(
                    f"The input takes over half of the free space on the disk that holds {self._home.path}, "
                    "which other jobs need. Free some space, or run the job again when they have ended."
                )
        else:
            raise CutUploadError()
        for name, path in files.items():
            if not path.exists():
                raise InputError(f"The client sent no file for {flag(name)}.")
        task.seconds += time.perf_counter() - began
        return ApprovedJob(
            submission.job,
            options,
            files,
            submission.input_name,
            submission.executor,
            submission.lanes,
            MAX_ROWS if self._services.is_trial else config.max_peer_rows,
            contributors,
        )
