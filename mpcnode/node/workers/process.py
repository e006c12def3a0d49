"""A worker process, as its node sees it."""

import logging
import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, cast

from mpcnode.errors import MpcError
from mpcnode.jobs.registry import JOBS
from mpcnode.net import local
from mpcnode.net.channel import Link
from mpcnode.node.execution import system
from mpcnode.node.records.audit import log
from mpcnode.node.records.failures import Failure, OutOfMemoryError, death_error, place_of
from mpcnode.node.workers.orders import Hooks, Kind, Line, ReadOrder, RunOrder, TableFacts
from mpcnode.version import VERSION

_LAST_WORDS_BYTES = 1 << 14
_EXIT_SECONDS = 5
_FLUSH_SECONDS = 1
_FRAME = re.compile(r'^  File "([^"\n]+\.py)", line (\d+)', re.MULTILINE)

# Linux ends a worker with the thread that started it, so that thread lasts as long as the node.
_starter = ThreadPoolExecutor(1, thread_name_prefix="starting")


class WorkerProcess:
    def __init__(self) -> None:
        try:
            self._process = _starter.submit(_start).result()
        except OSError as error:
            raise MpcError(f"The node cannot start a process for the job: {error.strerror}.") from None
        self.pid = self._process.pid
        self._pipes = cast(list[IO[bytes]], [self._process.stdout, self._process.stdin])
        self._line = Line(*self._pipes)
        self._is_greeted = False
        self._was_killed = False
        self._last_words = b""  # which may quote a cell, so they are neither shown nor logged
        self._listener = threading.Thread(target=self._keep_last_words, name="last words", daemon=True)
        self._listener.start()
        system.offer_to_oom_killer(self.pid, is_first=False)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def load(self, hooks: Hooks, job: str, warm_in: Path | None) -> None:
        if not self._is_greeted:
            self._call({}, "greet", VERSION, JOBS)
            self._is_greeted = True
        self._call(vars(hooks), "load", job, warm_in)

    def prepare(self, hooks: Hooks, order: ReadOrder) -> TableFacts:
        return cast(TableFacts, self._call(vars(hooks), "prepare", order))

    def run(self, hooks: Hooks, order: RunOrder, link: Link) -> dict[str, Any]:
        sending: list[threading.Thread] = []

        def open_lane(number: int, invitation: local.Invitation) -> None:
            lane = link.open_lane(number)
            sending[:] = [
                *filter(threading.Thread.is_alive, sending),
                local.splice(local.join(invitation), lane),
            ]

        try:
            self._send(Kind.CALL, ("run", (order,)))
            order.uploads.clear()  # which the worker now holds
            fields = self._await(vars(hooks) | {"open_lane": open_lane, "abort": link.abort})
            return cast(dict[str, Any], fields)
        finally:  # its last frames must be on their way before the link is closed
            deadline = time.monotonic() + _FLUSH_SECONDS
            for thread in sending:
                thread.join(deadline - time.monotonic())

    def drop_table(self) -> None:
        self._send(Kind.TELL, ("drop_table", ()))

    def kill(self) -> None:
        self._was_killed = True
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):  # as on a disk that hangs
            self._process.wait(_EXIT_SECONDS)

    def close(self) -> None:
        self.kill()
        for pipe in self._pipes:
            with suppress(OSError):
                pipe.close()

    def _call(self, hooks: Mapping[str, Callable[..., None]], name: str, *arguments: object) -> object:
        self._send(Kind.CALL, (name, arguments))
        return self._await(hooks)

    def _send(self, kind: Kind, content: object) -> None:
        with suppress(OSError):  # it has died, as the next read shows
            self._line.send(kind, content)

    def _await(self, hooks: Mapping[str, Callable[..., None]]) -> object:
        """The result of a step. Meanwhile, run the hooks that it calls."""
        try:
            kind, content = self._line.receive()
            while kind in (Kind.CALL, Kind.TELL):
                answer = _run_hook(hooks[content[0]], content[1])
                if kind is Kind.CALL:
                    self._send(*answer)
                kind, content = self._line.receive()
        except (EOFError, OSError):
            raise self._cause_of_death() from None
        except BaseException:  # it is in the middle of a step
            self.kill()
            raise
        if kind is Kind.RETURN:
            return content
        error: BaseException = content.error()
        if not isinstance(error, MpcError) or isinstance(error, OutOfMemoryError):
            self.kill()  # a library may have been left in any state
        raise error

    def _cause_of_death(self) -> MpcError:
        if self._was_killed:
            return MpcError("The node has stopped the job.")
        self._listener.join(_EXIT_SECONDS)
        self.kill()
        status, words = self._process.returncode or 0, self._last_words.decode(errors="replace")
        where = [place_of(*frame) for frame in _FRAME.findall(words) if os.path.isfile(frame[0])]
        log("worker died", logging.ERROR, status=status, where=where)
        return death_error(status, words)

    def _keep_last_words(self) -> None:
        with cast(IO[bytes], self._process.stderr) as pipe:
            while words := os.read(pipe.fileno(), _LAST_WORDS_BYTES):
                self._last_words = (self._last_words + words)[-_LAST_WORDS_BYTES:]


def _run_hook(hook: Callable[..., None], arguments: tuple[object, ...]) -> tuple[Kind, Failure | None]:
    try:
        hook(*arguments)
    except Exception as error:
        return Kind.RAISE, Failure.of(error)
    return Kind.RETURN, None


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "mpcnode.node.workers"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # So that Python spawns. A fork, as on macOS, runs gRPC's fork handlers, which can crash.
        close_fds=False,  # only descriptors marked as inheritable pass
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
