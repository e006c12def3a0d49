"""A trial run: two real node processes on this machine, with throw-away keys."""

import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from mpcnode.client.control import NodeConnection, Report
from mpcnode.client.folder import TRIAL_PARTIES, ResultFolder
from mpcnode.client.request import Arrangement, JobRequest, Watcher
from mpcnode.errors import InputError, MpcError, PeerLostError, RefusedError
from mpcnode.node.home.folder import Home

_SECONDS_FOR_THE_CAUSE = 5


class Trial:
    """Nodes `a` and `b`. They start in the background, and end with this block or with this process."""

    def __init__(self, job: str, warm: bool) -> None:
        """Nodes that are `warm` load their kernels first, so that a report's `seconds` is the job's alone."""
        arguments = ["--trial", job, *(["--warm"] if warm else [])]
        with ExitStack() as stack:
            self._homes = [
                Home.init(Path(stack.enter_context(_temporary_home())), name, listen)
                for name, listen in zip(TRIAL_PARTIES, ("127.0.0.1:0", None), strict=True)
            ]
            self._homes[0].trust(self._homes[1].card_path)
            self._said: set[str] = set()
            self._starting = [stack.enter_context(_NodeProcess(home.path, arguments)) for home in self._homes]
            self.scratch = self._homes[0].path / "scratch"  # goes with a's home, whatever ends the trial
            self.scratch.mkdir()
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(
        self,
        requests: tuple[JobRequest, JobRequest],
        folder: ResultFolder,
        watcher: Watcher,
        executor: str | None = None,
        lanes: int | None = None,
    ) -> tuple[Report, Report]:
        for warning in requests[0].warnings():
            watcher.warning(warning)
        if self._starting:
            watcher.stage("Starting two nodes", 0)
            for node in self._starting:
                for line in node.until_ready():
                    self._say_once(watcher, line)
            self._homes[1].trust(self._homes[0].card_path)  # only now does a's card hold its port
            self._starting = []
        arrangement = Arrangement(name=f"trial-{secrets.token_hex(4)}", executor=executor, lanes=lanes)
        # The controls close first, which ends any call that a thread still waits on.
        with ThreadPoolExecutor(2) as pool, ExitStack() as controls:
            sides = [
                pool.submit(
                    controls.enter_context(NodeConnection(home.path)).run,
                    request,
                    arrangement,
                    partial(folder.append, party=name),
                    _SideWatcher(watcher, partial(self._say_once, watcher), name == TRIAL_PARTIES[0]),
                )
                for name, home, request in zip(TRIAL_PARTIES, self._homes, requests, strict=True)
            ]
            wait(sides, return_when=FIRST_EXCEPTION)
            _raise_the_cause(sides)
            return sides[0].result(), sides[1].result()

    def _say_once(self, watcher: Watcher, notice: str) -> None:
        """Both nodes say that they compile. A notice about an input names its file."""
        if notice not in self._said:
            self._said.add(notice)
            watcher.notice(notice)


def run_trial(
    requests: tuple[JobRequest, JobRequest],
    out: Path,
    force: bool,
    watcher: Watcher,
    executor: str | None,
    lanes: int | None,
) -> tuple[Report, Report]:
    inputs = [path for request in requests for path in request.paths()]
    with ResultFolder(out, force, inputs) as folder, Trial(requests[0].job, warm=True) as trial:
        return trial.run(requests, folder, watcher, executor, lanes)


def _raise_the_cause(sides: list[Future[Report]]) -> None:
    """When one side fails, the other hears only that the job was withdrawn. This user owns both."""
    if not (sides[0].done() and isinstance(sides[0].exception(), InputError)):
        wait(sides, _SECONDS_FOR_THE_CAUSE)
    errors = [
        (name, error)
        for name, side in zip(TRIAL_PARTIES, sides, strict=True)
        if side.done() and (error := side.exception())
    ]
    if not errors:
        return
    name, error = min(errors, key=lambda pair: isinstance(pair[1], RefusedError | PeerLostError))
    if isinstance(error, InputError) and name == TRIAL_PARTIES[1]:
        raise InputError(f"On side b (--peer-input): {error}")
    raise error


class _SideWatcher(Watcher):
    """Passes on both sides' notices, and a's progress."""

    def __init__(self, watcher: Watcher, say: Callable[[str], None], shows_stages: bool) -> None:
        self._watcher, self._say, self._shows_stages = watcher, say, shows_stages

    def notice(self, text: str) -> None:
        self._say(text)

    def waiting(self, this_party: str, peer: str) -> None:
        """The other side is on its way."""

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
            start_new_session=True,  # Ctrl-C reaches this process alone, which then tidies up
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._log, self._process:
            self._process.kill()

    def until_ready(self) -> Iterator[str]:
        """Yields what the node has to say meanwhile."""
        for line in self._process.stdout or ():
            if " is ready" in line:
                return
            yield line.strip()
        self._log.seek(0)
        last_words = self._log.read().strip().rpartition("\n")[2]
        raise MpcError(f"A trial node did not start: {last_words or 'it was killed.'}")
