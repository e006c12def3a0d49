"""Calls to one's own node. Inputs and results are streamed: the node never opens a path of the client's."""

import json
import queue
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Self

import grpc

from mpcnode.client.folder import ResultFolder
from mpcnode.client.request import Arrangement, JobRequest, Report, Watcher, open_input
from mpcnode.disk import is_full
from mpcnode.errors import InputError, MpcError, PeerLostError, RefusedError
from mpcnode.net import tls
from mpcnode.node.home.access import CHUNK_BYTES, dial_control, not_running
from mpcnode.node.policy.consent import check_explicit
from mpcnode.proto import control_pb2 as messages
from mpcnode.proto.control_pb2_grpc import ControlStub

_ERRORS = {kind.exit_code: kind for kind in (InputError, RefusedError, PeerLostError)}
_BAD_REQUEST = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND)
_MOST_CUTS = 100
_REDIAL_SECONDS = 10
_REDIAL_PAUSE_SECONDS = 0.5
_BRIEF_CALL_SECONDS = 10


class NoAnswerError(MpcError):
    """The node cannot be reached, or the link to it broke."""


class NodeConnection:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._channel = dial_control(home)
        self._stub = ControlStub(self._channel)
        self.job = messages.JobRecord()  # of the last run or fetch
        self.has_results = False  # they have begun to arrive
        self._can_reread = False  # the input is no pipe
        self._may_resubmit = False  # the job cannot have started, and its input can be read again
        self._heard: set[tuple[str, str]] = set()
        self._call: Any = None  # gRPC cancels a call that nothing refers to

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()

    def run(
        self,
        request: JobRequest,
        arrangement: Arrangement,
        write: Callable[[str, bytes], None],
        watcher: Watcher,
    ) -> Report:
        return _finished(self._submit(request, arrangement, write, watcher, detach=False))

    def detach(self, request: JobRequest, arrangement: Arrangement, watcher: Watcher) -> None:
        self._submit(request, arrangement, lambda name, data: None, watcher, detach=True)

    def fetch(
        self, key: str, write: Callable[[str, bytes], None], watcher: Watcher, wait: float | None = None
    ) -> Report:
        self._call = self._stub.Fetch(messages.JobQuery(key=key, wait_seconds=wait))
        return _finished(self._receive(self._call, write, watcher))

    def deliver(self, begin: Callable[[], Report], folder: ResultFolder, watcher: Watcher) -> Report:
        """Fill the folder through a run or a fetch. The node keeps its copy until this one is safe."""
        try:
            with folder:
                report = self._through_cuts(begin, folder, watcher)
                folder.flush()
        except (OSError, InputError) as error:
            if not self.has_results:
                raise
            mend = f"The node has kept it. {self.how_to_fetch()}"
            if isinstance(error, InputError):
                raise InputError(f"{error} {mend}") from None
            cause = f"{error.strerror}{': its disk is full' if is_full(error) else ''}"
            raise MpcError(f"Cannot write to {folder.out} ({cause}). {mend}") from None
        with suppress(grpc.RpcError):
            self._stub.Acknowledge(messages.JobQuery(key=self.job.id), timeout=_BRIEF_CALL_SECONDS)
        return report

    def how_to_fetch(self) -> str:
        words = ["mpc", "fetch", self.job.id, "--home", str(self._home), "--out", "FOLDER"]
        return f"Get the result with `{shlex.join(words)}`."

    @contextmanager
    def cancelling_on_interrupt(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt as interrupt:
            if self.job.id:
                try:
                    stopped = self._stub.Cancel(
                        messages.JobQuery(key=self.job.id), timeout=_BRIEF_CALL_SECONDS
                    )
                    if not stopped.jobs:
                        interrupt.add_note(
                            f"The job had ended. The node keeps any result. {self.how_to_fetch()}"
                        )
                except grpc.RpcError:
                    interrupt.add_note(
                        f"The node was not reached. Stop the job with `mpc cancel {self.job.id}`."
                    )
            raise

    def _through_cuts(self, begin: Callable[[], Report], folder: ResultFolder, watcher: Watcher) -> Report:
        """If the link breaks, or this machine has slept, take up the same job again."""
        attempt = begin
        for _ in range(_MOST_CUTS):
            try:
                return attempt()
            except NoAnswerError as error:
                if not self.job.id:  # perhaps the node is not running, which is said at once
                    if not (self._may_resubmit and self._redial(0)):
                        raise
                elif not self._redial(_REDIAL_SECONDS):
                    cause = str(error)
                    break
            folder.start_again()
            attempt = (
                begin if self._may_resubmit else partial(self.fetch, self.job.id, folder.append, watcher)
            )
        else:
            cause = "The link to the node keeps breaking."
        if self._may_resubmit:
            raise MpcError(f"{cause} The input had not arrived, so run the job again.")
        raise MpcError(
            f"{cause} If the node runs, the job goes on and its result is kept. {self.how_to_fetch()}"
        )

    def _redial(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while True:
            tls.drop(self._channel)
            with suppress(MpcError, grpc.RpcError):
                self._channel = dial_control(self._home)
                self._stub = ControlStub(self._channel)
                self._stub.ListJobs(messages.JobQuery(limit=1), timeout=_BRIEF_CALL_SECONDS)
                return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(_REDIAL_PAUSE_SECONDS)

    def _submit(
        self,
        request: JobRequest,
        arrangement: Arrangement,
        write: Callable[[str, bytes], None],
        watcher: Watcher,
        detach: bool,
    ) -> Report | None:
        submission = messages.Submission(
            job=request.job,
            options_json=json.dumps(dict(request.values), default=str),
            input_name=request.input_name,
            peer=arrangement.peer,
            name=arrangement.name or None,
            peer_dataset=arrangement.peer_dataset or None,
            wait_seconds=arrangement.wait,
            executor=arrangement.executor,
            lanes=arrangement.lanes,
            detach=detach,
            parties=arrangement.parties,
            has_no_table=request.input is None,
        )
        with ExitStack() as stack:
            files = {name: stack.enter_context(open_input(file)) for name, file in request.inputs().items()}
            read_errors: list[OSError] = []
            is_accepted: queue.SimpleQueue[bool] = queue.SimpleQueue()
            stack.callback(is_accepted.put, False)
            self._may_resubmit = self._can_reread = all(path.is_file() for path in request.paths())

            def may_complete() -> bool:
                if is_completing := is_accepted.get():
                    self._may_resubmit = False
                return is_completing

            try:
                self._call = self._stub.Run(_upload(submission, files, read_errors, may_complete))
                return self._receive(self._call, write, watcher, partial(is_accepted.put, True))
            except MpcError:
                if read_errors:
                    raise InputError(f"Reading the input failed: {read_errors[0].strerror}.") from None
                raise

    def jobs(self, key: str = "", limit: int = 50) -> list[messages.JobRecord]:
        with self._explained():
            return list(self._stub.ListJobs(messages.JobQuery(key=key, limit=limit)).jobs)

    def cancel(self, key: str) -> list[messages.JobRecord]:
        with self._explained():
            return list(self._stub.Cancel(messages.JobQuery(key=key)).jobs)

    def status(self, check_peers: bool = False) -> messages.NodeStatus:
        with self._explained():
            status: messages.NodeStatus = self._stub.Status(messages.StatusQuery(check_peers=check_peers))
        return status

    def _receive(
        self,
        events: Any,
        write: Callable[[str, bytes], None],
        watcher: Watcher,
        on_accepted: Callable[[], None] = lambda: None,
    ) -> Report | None:
        heard_before = set(self._heard)  # a job that is taken up again tells all from its start
        with self._explained():
            for event in events:
                kind = event.WhichOneof("kind")
                if kind in ("notice", "waiting_for"):
                    if (kind, getattr(event, kind)) in heard_before:
                        continue
                    self._heard.add((kind, getattr(event, kind)))
                match kind:
                    case "accepted":
                        self.job = event.accepted
                        on_accepted()
                    case "notice":
                        watcher.notice(event.notice)
                    case "waiting_for":
                        watcher.waiting(self.status().name, event.waiting_for)
                    case "stage":
                        watcher.stage(event.stage.name, event.stage.done)
                    case "chunk" if Path(event.chunk.file).name == event.chunk.file:
                        self.has_results = True
                        write(event.chunk.file, event.chunk.data)
                    case "chunk":
                        raise MpcError("The node sent a result whose name is a path.")
                    case "failure" if event.failure.is_cut_upload and self._can_reread:
                        self._may_resubmit = True
                        raise NoAnswerError(event.failure.message)
                    case "failure":
                        raise _ERRORS.get(event.failure.exit_code, MpcError)(event.failure.message)
                    case "report_json":
                        report: Report = json.loads(event.report_json)
                        return report
        return None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                raise NoAnswerError(str(self._no_answer())) from None
            raise (InputError if error.code() in _BAD_REQUEST else MpcError)(error.details()) from None

    def _no_answer(self) -> MpcError:
        if (self._home / "node.toml").exists():
            return not_running(self._home)
        return MpcError(
            f"The node does not answer, or no longer accepts the analyst's key in {self._home}. "
            "Ask its operator."
        )


def run_on_node(
    home: Path, request: JobRequest, arrangement: Arrangement, out: Path, force: bool, watcher: Watcher
) -> Report:
    """Run this side of a job against a real peer."""
    _check_consent(request, watcher)
    folder = ResultFolder(out, force, request.paths())
    with NodeConnection(home) as node, node.cancelling_on_interrupt():
        return node.deliver(partial(node.run, request, arrangement, folder.append, watcher), folder, watcher)


def detach_on_node(
    home: Path, request: JobRequest, arrangement: Arrangement, watcher: Watcher
) -> tuple[messages.JobRecord, str]:
    """Leave a job with the node. Returns its record, and how to get the result."""
    _check_consent(request, watcher)
    with NodeConnection(home) as node, node.cancelling_on_interrupt():
        node.detach(request, arrangement, watcher)
        return node.jobs(node.job.id, 1)[0], f"The node has the job, as {node.job.id}. {node.how_to_fetch()}"


def fetch_from_node(
    home: Path, key: str, out: Path, force: bool, wait: float | None, watcher: Watcher
) -> Report:
    folder = ResultFolder(out, force)
    with NodeConnection(home) as node:
        try:
            return node.deliver(partial(node.fetch, key, folder.append, watcher, wait), folder, watcher)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("The job and its result stay with the node. `mpc cancel` stops a job.")
            raise


def _check_consent(request: JobRequest, watcher: Watcher) -> None:
    if request.input:
        check_explicit(request.options())
    for warning in request.warnings():
        watcher.warning(warning)


def _finished(report: Report | None) -> Report:
    if report is None:
        raise MpcError("The node stopped before the job was done. Check its log, and run the job again.")
    return report


def _upload(
    submission: messages.Submission,
    files: dict[str, BinaryIO],
    read_errors: list[OSError],
    await_acceptance: Callable[[], bool],
) -> Iterator[messages.RunRequest]:
    yield messages.RunRequest(submission=submission)
    try:
        for name, file in files.items():
            yield messages.RunRequest(chunk=messages.FileChunk(file=name, data=file.read(CHUNK_BYTES)))
            while data := file.read(CHUNK_BYTES):
                yield messages.RunRequest(chunk=messages.FileChunk(file=name, data=data))
    except OSError as error:
        read_errors.append(error)  # gRPC runs this on a thread of its own, and only cancels the call
        raise
    if await_acceptance():  # so that no job starts that this client could not name to cancel it
        yield messages.RunRequest(is_complete=True)
