"""Keeps a worker ready for the next job, and has a new machine compile every job's kernels once."""

import threading
import time
from collections.abc import Callable

from mpcnode.errors import MpcError
from mpcnode.jobs.registry import JOBS
from mpcnode.node.home.folder import Home
from mpcnode.node.records.audit import log
from mpcnode.node.records.failures import log_failure
from mpcnode.node.workers.orders import Hooks
from mpcnode.node.workers.pool import Workers

_FIRST_JOBS = ("psi", "psi-bucketize")  # their kernels are most of any other job's
_POLL_SECONDS = 0.2


class Warmer:
    def __init__(
        self, home: Home, workers: Workers, is_busy: Callable[[], bool], say_compiling: Callable[[], None]
    ) -> None:
        """It gives way to real jobs while `is_busy`."""
        self._home, self._workers, self._is_busy, self._say_compiling = home, workers, is_busy, say_compiling
        self._thread: threading.Thread | None = None
        self._is_stopped = False
        self._has_failed = False
        self._has_compiled = False

    @property
    def is_at_work(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def start(self) -> None:
        self._thread = threading.Thread(target=self._warm, name="warming", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._is_stopped = True

    def replace_lost_worker(self) -> None:
        if not self._thread or self.is_at_work:
            return
        if self._workers.all():
            self._has_failed = False
        elif not (self._has_failed or self._is_busy()):
            self.start()

    def _warm(self) -> None:
        config, work = self._home.config, self._home.work_path
        offered = [job for offer in config.offers.values() for job in offer.jobs]
        self._has_compiled = False
        try:
            for job in dict.fromkeys((*_FIRST_JOBS, *offered)) if config.warm else _FIRST_JOBS[:1]:
                self._give_way()
                with self._workers.lent(is_warming=True) as worker:
                    worker.load(Hooks(say_compiling=self._note_compiling), job, work if config.warm else None)
            if self._has_compiled:
                self._compile_all()
            if config.warm:
                log("kernels warm")
        except Exception as error:
            self._has_failed = True  # so each job starts its own worker, and hears why that fails
            if not self._is_stopped:
                log_failure("warming failed", error, reason=str(error) if isinstance(error, MpcError) else "")

    def _compile_all(self) -> None:
        """In a worker that then ends, since the kernels are kept on disk."""
        with self._workers.expendable() as worker:
            for job in JOBS:
                self._give_way()
                worker.load(Hooks(), job, self._home.work_path)

    def _note_compiling(self) -> None:
        self._has_compiled = True
        self._say_compiling()

    def _give_way(self) -> None:
        while self._is_busy():
            time.sleep(_POLL_SECONDS)
