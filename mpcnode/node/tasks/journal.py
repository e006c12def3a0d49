"""Tells of one job's progress: to its client, the job records, the audit log and the metrics."""

import json
import queue
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

from mpcnode.errors import InputError, MpcError
from mpcnode.node.execution.warming import COMPILING
from mpcnode.node.records.audit import audit, now
from mpcnode.node.records.metrics import Metrics
from mpcnode.node.records.store import Store
from mpcnode.node.tasks.states import State
from mpcnode.proto.control_pb2 import Failure, JobRecord, RunEvent, Stage

# Stands in the records for an InputError's own text, which may quote a cell.
_FAILED_CHECK = "The input or options failed a check. If the cause is the file, `mpc run --dry-run` names it."
_AUDITED = ("id", "job", "kind", "name", "peer", "submitted_by")


class Journal:
    def __init__(self, record: JobRecord, home: Path, store: Store, metrics: Metrics) -> None:
        self.events: queue.SimpleQueue[RunEvent] = queue.SimpleQueue()  # for the client
        self._record = record
        self._home = home
        self._store = store
        self._metrics = metrics
        self._has_said_compiling = False
        self._awaited: set[str] = set()
        record.id, record.submitted_at = secrets.token_hex(6), now()
        self.enter(State.PREPARING)

    def enter(self, state: State) -> None:
        self._record.state = state
        self._store.save(self._record)

    def notice(self, sentence: str) -> None:
        self.events.put(RunEvent(notice=sentence))

    def say_waiting_for(self, party: str) -> None:
        if party not in self._awaited:
            self._awaited.add(party)
            self.events.put(RunEvent(waiting_for=party))

    def say_compiling(self) -> None:
        if not self._has_said_compiling and self._record.state != State.WAITING:
            self._has_said_compiling = True
            self.notice(COMPILING)

    def show_stage(self, name: str, done: float) -> None:
        self._record.stage = name
        self.events.put(RunEvent(stage=Stage(name=name, done=done)))

    def audit(self, event: str, **fields: object) -> None:
        known = {key: getattr(self._record, key) for key in _AUDITED}
        audit(self._home, event, **known, **{key: value for key, value in fields.items() if value})

    def done(self, report: dict[str, Any]) -> None:
        record = self._record
        record.state, record.stage, record.run_id = State.DONE, "", report["run_id"]
        record.seconds = report["seconds"]
        record.bytes_sent, record.bytes_received = report["bytes_sent"], report["bytes_received"]
        self._end(RunEvent(report_json=json.dumps(report)), report["learned"] + report["peer_learned"])

    def failed(self, state: State, error: MpcError) -> None:
        record, event = self._record, failure_event(error)
        record.state = state
        record.exit_code = error.exit_code
        record.error = _FAILED_CHECK if isinstance(error, InputError) else event.failure.message
        self._end(event, [])

    def refused(self, error: MpcError) -> None:
        """A request that policy refuses leaves no record, and is not one of the day's runs."""
        self._record.ended_at = now()
        self._metrics.refusals.inc()
        with suppress(OSError, MpcError):
            self._store.remove(self._record.id)
            self.audit("request refused", reason=str(error))

    def _end(self, event: RunEvent, learned: list[str]) -> None:
        record = self._record
        record.ended_at = now()
        self._metrics.count(record)
        with suppress(OSError):  # on a full disk, the client must still hear
            self.audit(f"job {record.state}", run_id=record.run_id, reason=record.error, learned=learned)
        with suppress(MpcError):
            self._store.save(record)
        self.events.put(event)


def failure_event(error: MpcError) -> RunEvent:
    message = str(error).encode(errors="replace").decode()  # protobuf refuses lone surrogates
    return RunEvent(failure=Failure(exit_code=error.exit_code, message=message))
