"""Chooses who runs a job's lanes."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from mpcnode.errors import InputError
from mpcnode.limits import MAX_LANES
from mpcnode.node.execution.ray_executor import check_ray

if TYPE_CHECKING:
    from mpcnode.compute.party import Executor


def check_executor(name: str, ray_address: str | None) -> None:
    if name == "ray":
        check_ray(ray_address)
    elif name != "threads":
        raise InputError(f"The executor {name!r} is not available on this node. Use --executor threads.")


def open_executor(
    name: str, ray_address: str | None, lanes: int | None, check: Callable[[], None]
) -> AbstractContextManager[tuple["Executor", int]]:
    """One job's executor, and the number of lanes that it can run at once."""
    if name == "threads":
        from mpcnode.compute.lanes import run_on_threads  # the node, which only checks, loads no kernels

        return nullcontext((run_on_threads, lanes or default_lanes()))
    from mpcnode.node.execution.ray_executor.cluster import ray_workers  # needs the extra

    return ray_workers(ray_address, lanes or (MAX_LANES if ray_address else default_lanes()), check)


def default_lanes() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
