"""A job's steps, in the process that holds its table. That is a worker or, in a trial, the node itself."""

import gc
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from mpcnode.crypto.cpu import aes_slowness
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.runner import NodeSetup, run_job
from mpcnode.jobs.spec import Prepared, Source
from mpcnode.net.channel import Link
from mpcnode.node.execution import allocator, executors, warming
from mpcnode.node.workers.orders import INPUT, Hooks, ReadOrder, RunOrder, TableFacts
from mpcnode.tables.room import checking_room
from mpcnode.tables.sources import Export

_TIDY_SECONDS = 2  # of processor time: a job that took less has freed little


class Steps:
    """A `Worker` in this very process, which therefore cannot be killed."""

    is_alive = True

    def __init__(self) -> None:
        self.pid = os.getpid()
        self._prepared: Prepared[Any] | None = None
        self._loaded: set[str] = set()
        self._hooks = Hooks()
        self._tidied_at = 0.0
        warming.on_compile(lambda: self._hooks.say_compiling())

    def load(self, hooks: Hooks, job: str, warm_in: Path | None) -> None:
        self._hooks = hooks
        if job not in self._loaded:
            warming.import_job(job)
            if warm_in:
                warming.warm_job(job, warm_in)
                if not self._loaded:
                    warming.warm_circuits()
                    warming.warm_large_codes()
            if warm_in or self._loaded:
                allocator.collect_and_return()
            gc.freeze()  # or each full collection would pause a job to visit numba's many objects
            self._loaded.add(job)

    def prepare(self, hooks: Hooks, order: ReadOrder) -> TableFacts:
        self._hooks, job, began = hooks, load_job(order.job), time.perf_counter()
        with checking_room(hooks.check_room):
            for path in order.files.values():
                if isinstance(path, Path) and path.suffix == ".shares" and path.is_file():  # read whole
                    hooks.check_room(0, path.stat().st_size)
            files = {
                name: _as_file(file, order.scratch / f"{name}.parquet") for name, file in order.files.items()
            }
            path = files.pop(INPUT)
            source = Source(path, order.input_name, order.scratch, files, order.party, order.parties)
            prepared = job.prepare(source, order.options)
        self._prepared = replace(prepared, describe=list)  # which would keep the file's cells in memory
        spending = job.spending(order.options, prepared) if job.spending else None
        return TableFacts(prepared.shape, spending, prepared.notices, time.perf_counter() - began)

    def run(self, hooks: Hooks, order: RunOrder, link: Link) -> dict[str, Any]:
        self._hooks = hooks
        opened = executors.open_executor(order.executor, order.ray_address, order.lanes, hooks.check)
        with opened as (executor, lanes):
            setup = NodeSetup(
                order.party,
                order.peer,
                lanes,
                executor,
                order.distance,
                hooks.show_stage,
                order.max_peer_rows,
                hooks.on_hang_up,
                hooks.check_peer,
                hooks.check_sizes,
                order.job_name,
                order.uploads,
                hooks.deliver,
                aes_slowness(),
            )
            return run_job(order.job, order.options, self._prepared, link, setup, order.out)

    def drop_table(self) -> None:
        self._prepared, self._hooks = None, Hooks()
        gc.collect()  # the job's OT streams, whose memory the next can then use
        if time.process_time() - self._tidied_at > _TIDY_SECONDS:  # or the next job sees less room
            allocator.return_free_memory()
        self._tidied_at = time.process_time()

    def kill(self) -> None:
        pass

    def close(self) -> None:
        self.drop_table()


def _as_file(source: Path | Export, copy: Path) -> Path:
    if isinstance(source, Path):
        return source
    with copy.open("wb") as file:
        source.write_parquet(file)
    return copy
