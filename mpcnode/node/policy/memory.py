"""Shares the node's memory among its jobs: one waits for its share, or is refused if that can never come."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mpcnode.errors import InputError, MpcError
from mpcnode.node.execution.system import offer_to_oom_killer
from mpcnode.node.policy.appetite import Appetite, Extent
from mpcnode.node.policy.free_memory import free_bytes, held_bytes, room_in_process
from mpcnode.node.records.audit import log
from mpcnode.node.records.failures import OpenRefusalError
from mpcnode.node.workers.pool import Lease, Workers

_MB = 10**6
_SPARE_BYTES = 50 * _MB
_TRIFLE_BYTES = 40 * _MB  # which is within the spare, and so not worth a look at the system
_WORN_BYTES = 100 * _MB
_WORKER_BYTES = 250 * _MB  # its libraries and one job's kernels
_COPIES_WHILE_READING = 3  # the cells as typed, and the ids and numbers made from them
_COPIES_WHILE_OPENING = 4  # of an upload: sealed and opened in the node, and whole and in parts in the worker
_LEAST_CELL_BYTES, _USUAL_BUCKETS = 16, 16  # for advice, while the shapes are unknown
_HELD_BY_OTHERS = "Other jobs hold the memory that this one needs. Run it again later."
_POLL_SECONDS = 0.2
_FASTEST_GROWTH = 4000 * _MB  # a second
_WATCH_SECONDS = 0.01, 0.5  # at least, and at most


@dataclass(frozen=True)
class Shortage:
    room: float  # beside the other jobs
    capacity: float  # on an idle node


class MemoryBook:
    """What each job under way is expected to need, beside what its worker has taken so far."""

    def __init__(self, workers: Workers, max_mb: int | None) -> None:
        self.lock = threading.RLock()
        self.claims: set[Claim] = set()
        self._workers = workers
        self._reserved = 0
        self._max_bytes = max_mb and max_mb * _MB

    def shortage(self, claim: "Claim", now: float, in_the_end: float = 0) -> Shortage | None:
        """None if `now` fits beside the other jobs, and `in_the_end` without them. Idle workers give way."""
        if max(now, in_the_end) < _TRIFLE_BYTES:
            return None
        with self.lock:
            while True:
                others = [(other.booked, other.used()) for other in self.claims if other is not claim]
                free = self._free() - _SPARE_BYTES + claim.used()
                promised = self._reserved + sum(max(booked - used, 0) for booked, used in others)
                room = min(free - promised, claim.ceiling)
                if max(now, in_the_end) <= room:
                    return None
                pids = {worker.pid for worker in self._workers.all()} - {claim.pid}
                capacity = min(free + sum(map(held_bytes, pids)), claim.ceiling)
                if now <= room and in_the_end <= capacity:
                    return None
                if max(now, in_the_end) > capacity or not self._workers.free_memory():
                    return Shortage(max(room, 0), max(capacity, 0))

    @contextmanager
    def reserved(self, need: int) -> Iterator[bool]:
        """For work in the node's own process. False if that does not fit beside the jobs."""
        claim = Claim(self, Lease(), lambda seconds: None)
        claim.ceiling = room_in_process(os.getpid())
        with self.lock:
            fits = not self.shortage(claim, need)
            self._reserved += need * fits
        try:
            yield fits
        finally:
            with self.lock:
                self._reserved -= need * fits

    def is_busy_beside(self, claim: "Claim") -> bool:
        """Whether another job is reading or computing, and so will end without waiting for this one."""
        with self.lock:
            return any(other.is_busy for other in self.claims if other is not claim)

    def watch(self) -> tuple["Claim | None", float]:
        """The job to stop because estimates have turned out too low, and the seconds until the next look."""
        with self.lock:
            excess = {claim: claim.used() - claim.booked for claim in self.claims if claim.is_busy}
            for claim, over in excess.items():
                claim.mark_for_oom_killer(over > _SPARE_BYTES)
            free = self._free() - _SPARE_BYTES
            if free < 0 and excess and not self._workers.free_memory():
                return max(excess, key=excess.__getitem__), _WATCH_SECONDS[0]
            return None, min(max(free / _FASTEST_GROWTH, _WATCH_SECONDS[0]), _WATCH_SECONDS[1])

    def _free(self) -> float:
        if not self._max_bytes:
            return free_bytes()
        pids = {os.getpid(), *(worker.pid for worker in self._workers.all())}
        return min(free_bytes(), self._max_bytes - sum(map(held_bytes, pids)))


class Claim:
    """One job's entry in the book."""

    def __init__(self, book: MemoryBook, lease: Lease, wait: Callable[[float], None]) -> None:
        """`wait` sleeps for so many seconds, and raises if the job has been stopped."""
        self.appetite = Appetite()
        self.booked = 0.0
        self.ceiling = math.inf  # under its worker's own limits
        self.is_busy = False
        self._book = book
        self._lease = lease
        self._wait = wait
        self._held_before = 0
        self._table_bytes = 0  # what reading took, which shapes do not show for wide cells
        self._is_marked: bool | None = None

    @property
    def pid(self) -> int | None:
        worker = self._lease.worker
        return worker.pid if worker else None

    def used(self) -> int:
        return max(held_bytes(pid) - self._held_before, 0) if (pid := self.pid) else 0

    def has_room_for_worker(self) -> bool:
        """On an otherwise idle node, it is always worth a try."""
        return not (self._book.is_busy_beside(self) and self._book.shortage(self, _WORKER_BYTES))

    def begin(self, pid: int, is_loading: bool) -> None:
        """Count what this worker takes from now on."""
        with self._book.lock:
            self._held_before, self.ceiling = held_bytes(pid), room_in_process(pid)
            self.booked, self.is_busy, self._is_marked = _WORKER_BYTES * is_loading, True, None
            self._book.claims.add(self)

    def while_reading(self, name: str, rows: int, held: int) -> None:
        """Only the reading itself waits for other jobs, so a table that can never fit is soon refused."""
        self._table_bytes = reading = _COPIES_WHILE_READING * held
        need = max(reading, held + self.appetite.bytes_for(Extent(rows)))
        if shortage := self._await(reading, need):
            room = shortage.capacity if need > shortage.capacity else shortage.room
            others = " beside its other jobs" if need <= shortage.capacity else ""
            both = Extent(2 * rows, 2 * held / _LEAST_CELL_BYTES, _USUAL_BUCKETS)  # with the partner's table
            share = _share_that_fits(room, lambda s: max(s * reading, self.appetite.bytes_for(both.part(s))))
            fitting = (
                f"About {_round_down(rows * share):,} of its rows would fit, beside as many of the partner's"
                if rows
                else f"About {_round_down(held * share / _MB):,} MB of it would fit"
            )
            raise InputError(
                f"{name} is too large for this node, which has {room / _MB:,.0f} MB of memory free{others}. "
                f"{fitting}. Use fewer rows or columns, or give the node more memory."
            )

    def before_opening(self, upload_bytes: int) -> None:
        """Nothing is booked, since the peer's side of the job may be waiting likewise."""
        need = _COPIES_WHILE_OPENING * upload_bytes
        if shortage := self._await(need, need):
            if need <= shortage.capacity:
                raise MpcError(_HELD_BY_OTHERS)
            raise OpenRefusalError(
                f"The node has too little memory for uploads of {upload_bytes / _MB:,.0f} MB. About "
                f"{_round_down(shortage.capacity / _COPIES_WHILE_OPENING / _MB):,} MB would fit. "
                "Use fewer rows or columns, or give the node more memory."
            )
        self.rest()

    def before_running(self, extent: Extent) -> None:
        """A refusal that rests on public shapes alone is one that the other parties hear."""
        rows, need = extent.rows, self.appetite.bytes_for(extent)
        if shortage := self._await(max(need, self._table_bytes), need):
            if need <= shortage.capacity:
                raise MpcError(_HELD_BY_OTHERS)
            share = _share_that_fits(shortage.capacity, lambda s: self.appetite.bytes_for(extent.part(s)))
            raise OpenRefusalError(
                f"The node has too little memory for tables of {rows:,} rows in all, which need about "
                f"{need / _MB:,.0f} MB. About {_round_down(share * rows):,} rows in all would fit. "
                "Use fewer rows or columns, or give the node more memory."
            )
        log("memory booked", rows=rows, cells=extent.cells, mb=round(need / _MB))

    def has_worn_its_worker(self) -> bool:
        """Under `ulimit`, much of what a job has freed stays counted against the next."""
        return bool(
            self.ceiling < math.inf
            and (pid := self.pid)
            and room_in_process(pid) < self.ceiling - _WORN_BYTES
        )

    def rest(self) -> None:
        """The job waits for others, and takes no more than it has."""
        with self._book.lock:
            self.booked, self.is_busy = 0, False

    def release(self) -> None:
        with self._book.lock:
            self._book.claims.discard(self)

    def mark_for_oom_killer(self, is_first: bool) -> None:
        if is_first != self._is_marked and (pid := self.pid) and pid != os.getpid():
            self._is_marked = is_first
            offer_to_oom_killer(pid, is_first)

    def _await(self, now: float, in_the_end: float) -> Shortage | None:
        """Book what is needed now, after waiting for other jobs to end if that would help."""
        while True:
            with self._book.lock:
                shortage = self._book.shortage(self, now, in_the_end)
                is_hopeless = shortage and max(now, in_the_end) > shortage.capacity
                if not shortage or is_hopeless or not self._book.is_busy_beside(self):
                    # A refused job is busy too: the others wait for it to free what it holds.
                    self.booked, self.is_busy = 0 if shortage else now, True
                    return shortage
                self.rest()
            self._wait(_POLL_SECONDS)


def _share_that_fits(room: float, need_of: Callable[[float], float]) -> float:
    """With a twentieth to spare, since the room varies."""
    shares = (0.95**step for step in range(400))
    return next((share for share in shares if need_of(share) <= 0.95 * room), 0)


def _round_down(count: float) -> int:
    """To two digits."""
    unit = 10 ** max(len(str(int(count))) - 2, 0)
    return max(int(count // unit * unit), 0)
