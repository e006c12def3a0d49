"""A node's workers. Each serves one job at a time, and stays warm for the next."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from mpcnode.node.workers.orders import Worker

_START_SECONDS = 1.0  # a table that was read faster than this is read again, rather than a worker started
_SPARE_SECONDS = 60  # for which a second idle worker is kept
_POLL_SECONDS = 0.1


class Lease:
    """One job's hold on a worker."""

    def __init__(self, is_warming: bool = False) -> None:
        self.worker: Worker | None = None
        self.is_warming = is_warming  # then a job waits for this worker, and starts no other
        self.read_seconds: float | None = None  # set while the job only waits, with its table in the worker


class Workers:
    def __init__(self, start: Callable[[], Worker], max_waiting: int) -> None:
        """At most `max_waiting` workers are kept for the tables of waiting jobs."""
        self._start = start
        self._max_waiting = max_waiting
        self._idle: dict[Worker, float] = {}  # since when; the last is the warmest
        self._leases: list[Lease] = []
        self._expendable: list[Worker] = []
        self._changed = threading.Condition()

    def all(self) -> list[Worker]:
        with self._changed:
            held = [lease.worker for lease in self._leases if lease.worker]
            return [worker for worker in (*self._idle, *held, *self._expendable) if worker.is_alive]

    def take(self, lease: Lease, check: Callable[[], None], may_start: Callable[[], bool]) -> Worker:
        """While it waits, `check` may raise. `may_start` says whether there is room for a new worker."""
        self.give_back(lease)
        while True:
            check()
            has_room = None if self._idle else may_start()  # asking may end an idle worker
            with self._changed:
                self.retire_spares()
                worker = self._idle.popitem()[0] if self._idle else self._take_over(has_room is not False)
                if not worker and has_room and not any(other.is_warming for other in self._leases):
                    worker = self._start()
                if worker:
                    lease.worker = worker
                    self._leases.append(lease)
                    return worker
                self._changed.wait(_POLL_SECONDS)

    def give_back(self, lease: Lease) -> None:
        with self._changed:
            if worker := self._end(lease):
                self._idle[worker] = time.monotonic()
                self._changed.notify_all()

    @contextmanager
    def lent(self, is_warming: bool = False) -> Iterator[Worker]:
        """For the node's own use."""
        lease = Lease(is_warming)
        try:
            yield self.take(lease, lambda: None, lambda: True)
        finally:
            self.give_back(lease)

    @contextmanager
    def expendable(self) -> Iterator[Worker]:
        """A new worker that serves no job, and is the first to be killed if memory is short."""
        with closing(self._start()) as worker:
            try:
                self._expendable.append(worker)
                yield worker
            finally:
                self._expendable.remove(worker)

    def park(self, lease: Lease, read_seconds: float) -> None:
        """From now until `resume`, another job may take the worker."""
        with self._changed:
            lease.read_seconds = read_seconds
            self._changed.notify_all()

    def resume(self, lease: Lease) -> Worker | None:
        """The worker, if it still holds the job's table."""
        with self._changed:
            lease.read_seconds = None
            return lease.worker if lease.worker and lease.worker.is_alive else None

    def kill(self, lease: Lease) -> None:
        with self._changed:  # or the worker could have gone to another job
            if lease.worker:
                lease.worker.kill()

    def free_memory(self) -> bool:
        """End an idle worker, or else that of a job that only waits. False if there is none."""
        with self._changed:
            for worker in [worker for worker in self._expendable if worker.is_alive]:
                worker.kill()
                return not worker.is_alive
            if len(self._idle) < (1 if self._leases else 2):
                if not (parked := self._parked()):
                    return False
                self.give_back(parked[0])
            worker = next(iter(self._idle))
            del self._idle[worker]
            worker.close()
            return True

    def retire_spares(self) -> None:
        with self._changed:
            for worker, since in list(self._idle.items()):
                is_spare = len(self._idle) > 1 and time.monotonic() - since > _SPARE_SECONDS
                if is_spare or not worker.is_alive:
                    del self._idle[worker]
                    worker.close()

    def _parked(self) -> list[Lease]:
        """Those whose tables are the quickest to read again come first."""
        parked = [lease for lease in self._leases if lease.read_seconds is not None]
        return sorted(parked, key=lambda lease: lease.read_seconds or 0)

    def _take_over(self, has_room: bool) -> Worker | None:
        parked = self._parked()
        for lease in parked:
            is_quick = (lease.read_seconds or 0) < _START_SECONDS
            is_living = lease.worker and lease.worker.is_alive
            if is_living and (is_quick or len(parked) >= self._max_waiting or not has_room):
                return self._end(lease)
        return None

    def _end(self, lease: Lease) -> Worker | None:
        worker, lease.worker, lease.read_seconds = lease.worker, None, None
        if worker:
            self._leases.remove(lease)
            worker.drop_table()
        return worker
