"""Calls to one's own node. Inputs and results are streamed: the node never opens a path of the client's."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

import grpc

from mpcnode.client.folder import ResultFolder
from mpcnode.client.request import Arrangement, JobRequest, Report, Watcher, open_input
from mpcnode.errors import InputError, MpcError, PeerLostError, RefusedError
from mpcnode.node.home.access import CHUNK_BYTES, dial_control, not_running
from mpcnode.node.policy.consent import check_explicit
from mpcnode.proto import control_pb2 as messages
from mpcnode.proto.control_pb2_grpc import ControlStub

_ERRORS = {kind.exit_code: kind for kind in (InputError, RefusedError, PeerLostError)}
_BAD_REQUEST = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND)


class NodeConnection:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._channel = dial_control(home)
        self._stub = ControlStub(self._channel)
        self._job_id = ""
        self._call: Any = None  # gRPC cancels a call that nothing refers to

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()  # which cancels any job that is still running

    def run(
        self,
        request: JobRequest,
        arrangement: Arrangement,
        write: Callable[[str, bytes], None],
        watcher: Watcher,
        hold: bool = False,
    ) -> Report:
        """With `hold`, the node holds the results until this is closed, so that `keep` can save them."""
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
            hold_results=hold,
            parties=arrangement.parties,
            has_no_table=request.input is None,
        )
        with ExitStack() as stack:
            files = {name: stack.enter_context(open_input(file)) for name, file in request.inputs().items()}
            read_errors: list[OSError] = []
            try:
                self._call = self._stub.Run(_upload(submission, files, read_errors))
                return self._receive(self._call, write, watcher)
            except MpcError:
                if read_errors:
                    raise InputError(f"Reading the input failed: {read_errors[0].strerror}.") from None
                raise

    def keep(self) -> str | None:
        """Have the node keep the results of the last run. Its run id, or None if there are none to keep."""
        with suppress(grpc.RpcError):
            if self._job_id:
                return str(self._stub.Keep(messages.JobQuery(key=self._job_id)).run_id)
        return None

    def fetch(self, key: str, out: Path, force: bool) -> Report:
        with ResultFolder(out, force) as folder:
            return self._receive(self._stub.Fetch(messages.JobQuery(key=key)), folder.append, Watcher())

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

    def _receive(self, events: Any, write: Callable[[str, bytes], None], watcher: Watcher) -> Report:
        with self._explained():
            for event in events:
                match event.WhichOneof("kind"):
                    case "accepted":
                        self._job_id = event.accepted.id
                    case "notice":
                        watcher.notice(event.notice)
                    case "waiting_for":
                        watcher.waiting(self.status().name, event.waiting_for)
                    case "stage":
                        watcher.stage(event.stage.name, event.stage.done)
                    case "chunk" if Path(event.chunk.file).name == event.chunk.file:
                        write(event.chunk.file, event.chunk.data)
                    case "chunk":
                        raise MpcError("The node sent a result whose name is a path.")
                    case "failure":
                        raise _ERRORS.get(event.failure.exit_code, MpcError)(event.failure.message)
                    case "report_json":
                        report: Report = json.loads(event.report_json)
                        return report
        raise MpcError("The node stopped before the job was done. Check its log, and run the job again.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.UNAVAILABLE:
                raise self._no_answer() from None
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
    if request.input:
        check_explicit(request.options())
    folder = ResultFolder(out, force, request.paths())
    with NodeConnection(home) as control:
        for warning in request.warnings():
            watcher.warning(warning)
        try:
            with folder:
                return control.run(request, arrangement, folder.append, watcher, hold=True)
        except (OSError, InputError) as error:
            if not (run_id := control.keep()):
                raise
            mend = f"The node has kept the result: copy it with `mpc fetch {run_id} --out FOLDER`."
            if isinstance(error, InputError):
                raise InputError(f"{error} {mend}") from None
            raise MpcError(f"Cannot write to {out} ({error.strerror}). {mend}") from None


def _upload(
    submission: messages.Submission, files: dict[str, BinaryIO], read_errors: list[OSError]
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
