"""A trial run: two real node processes on this machine, and any contributors, with throw-away keys."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from mpcnode.client.control import NoAnswerError, NodeConnection
from mpcnode.client.folder import TRIAL_PARTIES, ResultFolder
from mpcnode.client.request import Arrangement, JobRequest, Report, Watcher
from mpcnode.errors import InputError, MpcError, PeerLostError, RefusedError
from mpcnode.node.home.folder import Home
from mpcnode.node.records.failures import death_error
from mpcnode.shared.schema import Roster

if TYPE_CHECKING:
    from mpcnode.client.contributor import Contributor

_SECONDS_FOR_THE_CAUSE = 5


class Trial:
    """Nodes `a` and `b`. They start in the background, and end with this block or with this process."""

    def __init__(self, job: str, warm: bool, contributors: Sequence[str] = ()) -> None:
        """Nodes that are `warm` load their kernels first, so that a report's `seconds` is the job's alone."""
        arguments = ["--trial", job, *(["--warm"] if warm else [])]
        with ExitStack() as stack:
            # b listens: its half of an upload is the large one, which then need not be forwarded.
            a, b = (
                Home.init(Path(stack.enter_context(_temporary_home())), name, listen)
                for name, listen in zip(TRIAL_PARTIES, (None, "127.0.0.1:0"), strict=True)
            )
            others = [Home.init(a.path / "contributors" / name, name) for name in contributors]
            self._homes = {home.config.name: home for home in (a, b, *others)}
            b.trust(a.card_path)
            for other in others:
                for truster, trusted in ((a, other), (b, other), (other, a)):
                    truster.trust(trusted.card_path)
            self._said: set[str] = set()
            self._nodes = [stack.enter_context(_NodeProcess(home.path, arguments)) for home in (a, b)]
            self._has_started = False
            self.scratch = a.path / "scratch"  # goes with a's home, whatever ends the trial
            self.scratch.mkdir()
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(
        self,
        requests: Sequence[JobRequest],
        folder: ResultFolder,
        watcher: Watcher,
        executor: str | None = None,
        lanes: int | None = None,
    ) -> list[Report]:
        for warning in requests[0].warnings():
            watcher.warning(warning)
        if not self._has_started:
            self._await_nodes(watcher, requests)
        name, parties = f"trial-{secrets.token_hex(4)}", tuple(request.party for request in requests)
        arrangement = Arrangement(name, executor=executor, lanes=lanes, parties=parties)
        with_tables = tuple(request.party for request in requests[:2] if request.input)
        # The connections close first, which ends any call that a thread still waits on.
        with ThreadPoolExecutor(len(requests)) as pool, ExitStack() as connections:
            sides = {}
            for request in requests:
                home, write = self._homes[request.party].path, partial(folder.append, party=request.party)
                side = _SideWatcher(watcher, partial(self._say_once, watcher), request is requests[0])
                if request.party in TRIAL_PARTIES:
                    connection = connections.enter_context(NodeConnection(home))
                    work = partial(connection.run, request, arrangement, write, side)
                else:
                    from mpcnode.client.contributor import Contributor

                    contributor = connections.enter_context(Contributor(home, side))
                    work = partial(
                        _contribute, contributor, request, Roster.of(parties, name), with_tables, write
                    )
                sides[request.party] = pool.submit(work)
            wait(sides.values(), return_when=FIRST_EXCEPTION)
            for node, name in zip(self._nodes, TRIAL_PARTIES, strict=True):
                if sides[name].done() and isinstance(sides[name].exception(), NoAnswerError):
                    node.raise_if_dead()
            _raise_the_cause(sides)
            return [side.result() for side in sides.values()]

    def _await_nodes(self, watcher: Watcher, requests: Sequence[JobRequest]) -> None:
        watcher.stage("Starting two nodes", 0)
        if len(requests) > len(TRIAL_PARTIES):
            from mpcnode.node.execution.warming import import_job

            import_job(requests[0].job)  # for the contributors, which run in this process
        for node in self._nodes:
            for line in node.until_ready():
                self._say_once(watcher, line)
        listener = self._homes[TRIAL_PARTIES[1]]  # only now does its card hold its port
        for home in self._homes.values():
            if home is not listener:
                home.trust(listener.card_path)
        self._has_started = True

    def _say_once(self, watcher: Watcher, notice: str) -> None:
        """Both nodes say that they compile. A notice about an input names its file."""
        if notice not in self._said:
            self._said.add(notice)
            watcher.notice(notice)


def run_trial(
    requests: Sequence[JobRequest],
    out: Path,
    force: bool,
    watcher: Watcher,
    executor: str | None,
    lanes: int | None,
) -> list[Report]:
    inputs = [path for request in requests for path in request.paths()]
    contributors = [request.party for request in requests[len(TRIAL_PARTIES) :]]
    with ResultFolder(out, force, inputs) as folder, Trial(requests[0].job, True, contributors) as trial:
        return trial.run(requests, folder, watcher, executor, lanes)


def _contribute(
    contributor: "Contributor",
    request: JobRequest,
    roster: Roster,
    with_tables: tuple[str, ...],
    write: Callable[[str, bytes], None],
) -> Report:
    contributor.upload(request, roster, with_tables)
    return contributor.receive(write, None)


def _raise_the_cause(sides: dict[str, Future[Report]]) -> None:
    """When one side fails, the others hear only that the job was withdrawn. This user owns all."""
    bad_inputs = [
        name for name, side in sides.items() if side.done() and isinstance(side.exception(), InputError)
    ]
    if not {*bad_inputs} - {TRIAL_PARTIES[1]}:
        wait([sides[name] for name in TRIAL_PARTIES], _SECONDS_FOR_THE_CAUSE)
    errors = [(name, error) for name, side in sides.items() if side.done() and (error := side.exception())]
    if not errors:
        return
    name, error = min(errors, key=lambda pair: isinstance(pair[1], RefusedError | PeerLostError))
    if isinstance(error, InputError) and name != TRIAL_PARTIES[0]:
        raise InputError(
            f"On side {name} ({'--peer-input' if name in TRIAL_PARTIES else '--party'}): {error}"
        )
    raise error


class _SideWatcher(Watcher):
    """Passes on every side's notices, and a's progress."""

    def __init__(self, watcher: Watcher, say: Callable[[str], None], shows_stages: bool) -> None:
        self._watcher, self._say, self._shows_stages = watcher, say, shows_stages

    def notice(self, text: str) -> None:
        self._say(text)

    def warning(self, text: str) -> None:
        """The trial gives the job's warnings once, and its one user cannot collude."""

    def waiting(self, this_party: str, awaited: str) -> None:
        """The other sides are on their way."""

    def stage(self, name: str, done: float) -> None:
        if self._shows_stages:
            self._watcher.stage(name, done)


def _temporary_home() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="mpc-trial-", ignore_cleanup_errors=True)


class _NodeProcess:
    """A node that removes its home and exits when its standard input closes, as it does if we are killed."""

    def __init__(self, home: Path, arguments: list[str]) -> None:
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115 (closed on exit)
        self._process = subprocess.Popen(
            # -P: a numpy.py in the user's folder must not be imported.
            [sys.executable, "-P", "-m", "mpcnode.node", home, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            # So that Python spawns. A fork, as on macOS, runs gRPC's fork handlers, which can crash.
            close_fds=False,  # only descriptors marked as inheritable pass
            env=os.environ | {"GRPC_ENABLE_FORK_SUPPORT": "0"},
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._log, self._process:
            self._process.kill()

    def raise_if_dead(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            status = self._process.wait(_SECONDS_FOR_THE_CAUSE)
            self._log.seek(0)
            raise death_error(status, self._log.read())

    def until_ready(self) -> Iterator[str]:
        """Yields what the node has to say meanwhile."""
        for line in self._process.stdout or ():
            if " is ready" in line:
                return
            yield line.strip()
        self._log.seek(0)
        log = self._log.read()
        if "Missing required CPU features" in log:
            raise RuntimeWarning(log[log.rindex("Missing required CPU features") :])
        last_words = log.strip().rpartition("\n")[2]
        raise MpcError(f"A trial node did not start: {last_words or 'it was killed.'}")
