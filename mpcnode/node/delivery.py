"""Tells a client how its job goes, and then streams the results."""

import json
import time
from collections.abc import Callable, Iterator

from mpcnode.errors import InputError, MpcError, PeerLostError
from mpcnode.node.home.access import CHUNK_BYTES
from mpcnode.node.records.results import KeptResults
from mpcnode.node.tasks.journal import Journal, failure_event
from mpcnode.node.tasks.states import State
from mpcnode.proto.control_pb2 import Failure, FileChunk, JobRecord, RunEvent

_RECHECK_SECONDS = 0.5


def follow(
    journal: Journal, results: KeptResults, check: Callable[[], object], wait_seconds: float | None = None
) -> Iterator[RunEvent]:
    """All of a job's events, from the first. `check` raises once the client may no longer hear them."""
    record, began, heard = journal.record, time.monotonic(), 0
    while True:
        events = journal.events_after(heard, _RECHECK_SECONDS)
        check()
        heard += len(events)
        for event in events:
            yield from download(record, results) if event.report_json else [event]
            if event.report_json or event.HasField("failure"):
                return
        is_late = wait_seconds is not None and time.monotonic() - began > wait_seconds
        if is_late and record.state in (State.WAITING, State.QUEUED):
            message = (
                f"After {wait_seconds:g} s, the job is still {record.state}. It goes on: fetch it later."
            )
            yield failure_event(PeerLostError(message))
            return


def kept(record: JobRecord, newest: JobRecord, results: KeptResults) -> Iterator[RunEvent]:
    """The results of a job that ended earlier, with all that its client would have been told."""
    report = json.loads((results.folder(record.run_id) / "report.json").read_bytes())
    yield RunEvent(notice=f"This is the result of run {record.run_id}, which ended at {_minute(record)}.")
    if newest is not record:
        fate = "was fetched already" if newest.state == State.DONE else f"has no result: {newest.error}"
        yield RunEvent(notice=f"Warning: a newer run, which ended at {_minute(newest)}, {fate}")
    for notice in report.get("notices", ()):
        yield RunEvent(notice=notice)
    yield from download(record, results)


def download(record: JobRecord, results: KeptResults) -> Iterator[RunEvent]:
    try:
        report = (results.folder(record.run_id) / "report.json").read_text("utf-8")
        for path in results.files(record.run_id):
            with path.open("rb") as file:
                yield RunEvent(chunk=FileChunk(file=path.name, data=file.read(CHUNK_BYTES)))
                while data := file.read(CHUNK_BYTES):
                    yield RunEvent(chunk=FileChunk(file=path.name, data=data))
        results.folder(record.run_id).stat()  # or it went while it was being listed
    except FileNotFoundError:
        yield no_results(record)
    except OSError as error:
        yield failure_event(MpcError(f"The node cannot read the results: {error.strerror}. Check its disk."))
    else:
        yield RunEvent(report_json=report)


def no_results(record: JobRecord) -> RunEvent:
    if record.exit_code:
        return RunEvent(failure=Failure(exit_code=record.exit_code, message=record.error))
    return failure_event(
        InputError(
            f"This node keeps no results of run {record.run_id}, which ended at {_minute(record)}: "
            "they were fetched, or removed."
        )
    )


def _minute(record: JobRecord) -> str:
    return f"{record.ended_at[:16].replace('T', ' ')} UTC"
