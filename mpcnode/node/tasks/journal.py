"""Tells of one job's progress: to its client, the job records, the audit log and the metrics."""

import secrets
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from mpcnode.errors import InputError, MpcError
from mpcnode.node.records.audit import audit, now
from mpcnode.node.records.failures import CutUploadError
from mpcnode.node.records.metrics import Metrics
from mpcnode.node.records.store import Store
from mpcnode.node.tasks.states import State
from mpcnode.node.workers.orders import COMPILING
from mpcnode.proto.control_pb2 import Failure, JobRecord, RunEvent, Stage

# Stands in the records for an InputError's own text, which may quote a cell.
_FAILED_CHECK = "The input or options failed a check. If the cause is the file, `mpc run --dry-run` names it."
_AUDITED = ("id", "job", "kind", "name", "peer", "submitted_by")


class Journal:
    def __init__(self, record: JobRecord, home: Path, store: Store, metrics: Metrics) -> None:
        self._events: list[RunEvent] = []  # for its clients, which may come at any time
        self._changed = threading.Condition()
        self.record = record
        self._home = home
        self._store = store
        self._metrics = metrics
        self._has_said_compiling = False
        self._has_said_memory = False
        self._awaited: set[str] = set()
        record.id, record.submitted_at = secrets.token_hex(6), now()
        self.enter(State.PREPARING)

    def events_after(self, count: int, seconds: float) -> list[RunEvent]:
        with self._changed:
            self._changed.wait_for(lambda: len(self._events) > count, seconds)
            return self._events[count:]

    def await_input_check(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.record.state != State.PREPARING, seconds)

    def enter(self, state: State) -> None:
        with self._changed:
            self.record.state = state
            self._changed.notify_all()
        self._store.save(self.record)

    def name_results(self, run_id: str) -> None:
        """Before they are kept, so that a node that is killed next still finds them."""
        self.record.run_id = run_id
        self._store.save_when_possible(self.record)

    def notice(self, sentence: str) -> None:
        self._tell(RunEvent(notice=sentence))

    def say_waiting_for(self, party: str) -> None:
        if party not in self._awaited:
            self._awaited.add(party)
            self._tell(RunEvent(waiting_for=party))

    def say_waiting_for_memory(self) -> None:
        if self.record.state == State.RUNNING:
            self.enter(State.QUEUED)
        if not self._has_said_memory:
            self._has_said_memory = True
            self.notice("Other jobs hold the memory that this one needs, so it waits for them.")

    def say_compiling(self) -> None:
        if not self._has_said_compiling and self.record.state != State.WAITING:
            self._has_said_compiling = True
            self.notice(COMPILING)

    def show_stage(self, name: str, done: float) -> None:
        self.record.stage = name
        self._tell(RunEvent(stage=Stage(name=name, done=done)))

    def audit(self, event: str, **fields: object) -> None:
        known = {key: getattr(self.record, key) for key in _AUDITED}
        audit(self._home, event, **known, **{key: value for key, value in fields.items() if value})

    def done(self, report: dict[str, Any]) -> None:
        record = self.record
        record.state, record.stage, record.run_id = State.DONE, "", report["run_id"]
        record.seconds = report["seconds"]
        record.bytes_sent, record.bytes_received = report["bytes_sent"], report["bytes_received"]
        self._end(RunEvent(report_json="{}"), report["learned"] + report["peer_learned"])

    def failed(self, state: State, error: MpcError) -> None:
        record, event = self.record, failure_event(error)
        record.state = state
        record.exit_code = error.exit_code
        record.error = _FAILED_CHECK if isinstance(error, InputError) else event.failure.message
        self._end(event, [])

    def refused(self, error: MpcError) -> None:
        """A request that policy refuses leaves no record, and is not one of the day's runs."""
        self.record.ended_at = now()
        self._metrics.refusals.inc()
        with suppress(OSError, MpcError):
            self._store.remove(self.record.id)
            self.audit("request refused", reason=str(error))

    def _end(self, event: RunEvent, learned: list[str]) -> None:
        record = self.record
        record.ended_at = now()
        self._metrics.count(record)
        with suppress(OSError):  # on a full disk, the client must still hear
            self.audit(f"job {record.state}", run_id=record.run_id, reason=record.error, learned=learned)
        self._store.save_when_possible(record)
        self._tell(event)

    def _tell(self, event: RunEvent) -> None:
        with self._changed:
            self._events.append(event)
            self._changed.notify_all()


def failure_event(error: MpcError) -> RunEvent:
    message = str(error).encode(errors="replace").decode()  # protobuf refuses lone surrogates
    return RunEvent(
        failure=Failure(
            exit_code=error.exit_code, message=message, is_cut_upload=isinstance(error, CutUploadError)
        )
    )
