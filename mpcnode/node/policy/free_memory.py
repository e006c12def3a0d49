"""How much memory there is, within the machine, the node's container and a process's own limits."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_PROC = Path("/proc")


def free_bytes() -> int:
    """What the node and its workers together can still take."""
    if not (_PROC / "meminfo").exists():
        return int(psutil.virtual_memory().available + psutil.swap_memory().free)
    sizes = _sizes((_PROC / "meminfo").read_text())
    rooms = [sizes["MemAvailable"] + sizes["SwapFree"]]
    with suppress(OSError):
        rooms += cgroup_room((_PROC / "self/cgroup").read_text(), Path("/sys/fs/cgroup"))
    return min(rooms)


def room_in_process(pid: int) -> float:
    """What `ulimit -v` and `ulimit -d` leave to one process, on Linux."""
    rooms = [math.inf]
    with suppress(OSError, KeyError):
        limits = (_PROC / f"{pid}/limits").read_text()
        for limit, used in (("address space", "VmSize"), ("data size", "VmData")):
            if match := re.search(rf"Max {limit}\s+(\d+)", limits):
                rooms.append(int(match[1]) - _sizes((_PROC / f"{pid}/status").read_text())[used])
    return min(rooms)


def held_bytes(pid: int) -> int:
    """A process's resident memory, less its libraries' code where the system tells that apart."""
    try:
        memory = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0
    return int(memory.rss - getattr(memory, "shared", 0))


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


def _sizes(text: str) -> dict[str, int]:
    return {name: int(count) * 1024 for name, count in re.findall(r"(\w+):\s+(\d+) kB", text)}
