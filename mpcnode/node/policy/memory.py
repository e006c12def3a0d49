"""Refuses a job that the node's memory would not hold. docs/scaling.md gives the estimate and its source."""

import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mpcnode.errors import InputError
from mpcnode.jobs.spec import Shape
from mpcnode.node.records.failures import OpenRefusalError

_MB = 10**6
_PROC = Path("/proc")
_SPARE_BYTES = 50 * _MB
_COPIES_WHILE_READING = 3  # the cells as typed, and the ids and numbers made from them


@dataclass(frozen=True)
class Appetite:
    """A job's memory on one node, from the rows and cells of all parties together."""

    row: int = 130
    cell: int = 14
    buffers: int = 400 * _MB  # for oblivious transfers and lanes, which stop growing at this size
    buffers_a_row: int = 1000

    def bytes_for(self, rows: float, cells: float) -> float:
        return min(self.buffers, self.buffers_a_row * rows) + self.row * rows + self.cell * cells


_APPETITES = {
    "psi": Appetite(row=20, cell=0, buffers_a_row=400),
    "avf-clean": Appetite(row=100),
    "avf-clean shares": Appetite(row=100, cell=175),
    "fuzzy-intersect": Appetite(row=1850, cell=0, buffers_a_row=2000),
    "woe-iv": Appetite(buffers_a_row=2500),
    "train-scorecard": Appetite(cell=50, buffers=1000 * _MB, buffers_a_row=5000),
    "train-trees": Appetite(cell=50, buffers=1000 * _MB, buffers_a_row=5000),
}


class MemoryBook:
    """What each job under way is expected to need."""

    def __init__(self) -> None:
        self._claims: dict[Claim, float] = {}
        self._capacity = 0
        self._lock = threading.Lock()

    def book(self, claim: "Claim", need: float) -> tuple[float, float] | None:
        """None if it fits. Otherwise the room that is left, and the room on an idle node."""
        free = free_bytes() - _SPARE_BYTES
        with self._lock:
            # While jobs run, part of what they have booked is no longer free.
            self._capacity = max(free, min(self._capacity, free + int(sum(self._claims.values()))))
            room = self._capacity - sum(held for other, held in self._claims.items() if other is not claim)
            if need > room:
                return max(room, 0), self._capacity
            self._claims[claim] = need
            return None

    def release(self, claim: "Claim") -> None:
        with self._lock:
            self._claims.pop(claim, None)

    def largest_if_exhausted(self) -> "Claim | None":
        """The job to stop when an estimate has turned out too low."""
        with self._lock:
            largest = max(self._claims, key=self._claims.__getitem__, default=None)
        return largest if largest and free_bytes() < _SPARE_BYTES else None


class Claim:
    """One job's entry in the book."""

    def __init__(self, book: MemoryBook, job: str) -> None:
        self._book = book
        self._job = job
        self._appetite = _APPETITES.get(job, Appetite())

    def note_output(self, output: object) -> None:
        """The job's --output, if it has one."""
        self._appetite = _APPETITES.get(f"{self._job} {output}", self._appetite)

    def while_reading(self, name: str, rows: int, held_bytes: int) -> None:
        need = max(_COPIES_WHILE_READING * held_bytes, held_bytes + self._appetite.bytes_for(rows, 0))
        if shortage := self._book.book(self, need):
            room, capacity = shortage
            others = " beside its other jobs" if capacity - room > _SPARE_BYTES else ""
            share = room / need / 2  # the partner's table needs room too
            fitting = (
                f"About {_round_down(rows * share):,} of its rows would fit, beside as many of the partner's"
                if rows
                else f"About {_round_down(held_bytes * share / _MB):,} MB of it would fit"
            )
            raise InputError(
                f"{name} is too large for this node, which has {room / _MB:,.0f} MB of memory free{others}. "
                f"{fitting}. Use fewer rows or columns, or give the node more memory."
            )

    def before_running(self, shapes: Mapping[str, Shape]) -> None:
        """The refusal rests on public shapes alone, so the other parties hear it."""
        rows = sum(shape.rows for shape in shapes.values())
        cells = sum(shape.rows * max(len(shape.columns), len(shape.types)) for shape in shapes.values())
        need = self._appetite.bytes_for(rows, cells)
        if shortage := self._book.book(self, need):
            if need <= shortage[1]:
                raise OpenRefusalError("Other jobs hold the memory that this one needs. Run it again later.")
            share = 1.0
            while share * rows >= 1 and self._appetite.bytes_for(share * rows, share * cells) > shortage[1]:
                share *= 0.95
            raise OpenRefusalError(
                f"The node has too little memory for tables of {rows:,} rows in all, which need about "
                f"{need / _MB:,.0f} MB. About {_round_down(share * rows):,} rows in all would fit. "
                "Use fewer rows or columns, or give the node more memory."
            )

    def release(self) -> None:
        self._book.release(self)


def free_bytes() -> int:
    """What this process can still take, within the machine, its container and its own limits."""
    if (_PROC / "self/limits").exists():
        return min(_linux_rooms())
    import psutil

    return int(psutil.virtual_memory().available + psutil.swap_memory().free)


def _linux_rooms() -> Iterator[int]:
    text = "".join((_PROC / name).read_text() for name in ("meminfo", "self/status", "self/limits"))
    sizes = {name: int(count) * 1024 for name, count in re.findall(r"(\w+):\s+(\d+) kB", text)}
    yield sizes["MemAvailable"] + sizes["SwapFree"]
    for limit, used in (("address space", "VmSize"), ("data size", "VmData")):
        if match := re.search(rf"Max {limit}\s+(\d+)", text):
            yield int(match[1]) - sizes[used]
    with suppress(OSError):
        yield from cgroup_room((_PROC / "self/cgroup").read_text(), Path("/sys/fs/cgroup"))


def cgroup_room(memberships: str, root: Path) -> Iterator[int]:
    """Under each limit above this process, in version 2 or 1. The file cache gives way, so it is free."""
    for line in memberships.splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        limit, usage = ("limit_in_bytes", "usage_in_bytes") if controllers else ("max", "current")
        group = Path(path.lstrip("/"))
        for folder in (root / controllers / level for level in (group, *group.parents)):
            with suppress(OSError, ValueError):  # no such level here, or "max"
                most, used = (int((folder / f"memory.{name}").read_text()) for name in (limit, usage))
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                prefix = "total_" if controllers else ""
                yield (
                    most - used + sum(int(counts.get(f"{prefix}{s}_file", 0)) for s in ("active", "inactive"))
                )


def _round_down(count: float) -> int:
    """To two digits."""
    unit = 10 ** max(len(str(int(count))) - 2, 0)
    return max(int(count // unit * unit), 0)
