"""One task's dealings with the workers and the memory book."""

import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from mpcnode.errors import MpcError
from mpcnode.net.channel import Link
from mpcnode.node.policy.appetite import appetite_of
from mpcnode.node.policy.memory import Claim
from mpcnode.node.policy.offers import ApprovedJob
from mpcnode.node.tasks.journal import Journal
from mpcnode.node.tasks.services import Services
from mpcnode.node.tasks.workspace import Workspace
from mpcnode.node.workers.orders import Hooks, ReadOrder, RunOrder, TableFacts, Worker
from mpcnode.node.workers.pool import Lease


class Labour:
    def __init__(
        self, services: Services, journal: Journal, workspace: Workspace, check: Callable[[], None]
    ) -> None:
        """`check` raises once the job has been stopped."""
        self._services, self._journal, self._workspace, self._check = services, journal, workspace, check
        self._lease = Lease()
        self._hooks = Hooks(check=check, say_compiling=journal.say_compiling)
        self._order: ReadOrder | None = None
        self.memory = Claim(services.memory, self._lease, self._wait_for_memory)
        self.table: TableFacts | None = None
        self.waited_seconds = 0.0  # for memory

    def prepare(self, approved: ApprovedJob, parties: tuple[str, ...]) -> TableFacts:
        """Read and check the table. While the job then waits, its worker may go to another."""
        name = self._services.home.config.name
        self._order = approved.read_order(self._workspace.scratch, name, parties)
        self.table = self._read(self._take_worker(approved), self._order)
        self._services.workers.park(self._lease, self.table.seconds)
        self.memory.rest()
        return self.table

    def get_ready(self, approved: ApprovedJob) -> None:
        """Have a worker with the job's table in it."""
        if self._services.workers.resume(self._lease):
            return
        worker = self._take_worker(approved)
        if self._order:
            shutil.rmtree(self._order.scratch)
            self._workspace.create()
            # The peer has been told of the table as it was, and a budget may have been charged for it.
            if self._read(worker, self._order) != self.table:
                raise MpcError("The input changed while the job waited. Run the job again.")
        self.memory.rest()

    def run(self, hooks: Hooks, order: RunOrder, link: Link) -> dict[str, Any]:
        try:
            if not (worker := self._lease.worker):
                raise MpcError("The job has no worker. This is a bug.")
            return worker.run(hooks, order, link)
        finally:
            self.finish()

    def interrupt(self) -> None:
        """From any thread."""
        self._services.workers.kill(self._lease)

    def finish(self) -> None:
        if self.memory.has_worn_its_worker():
            self.interrupt()
        self._services.workers.give_back(self._lease)
        self.memory.release()  # only now, when a job that waits can have the worker's memory too

    def _take_worker(self, approved: ApprovedJob) -> Worker:
        services = self._services
        self.memory.release()
        self.memory.appetite = appetite_of(approved.job, approved.options.agreed())
        worker = services.workers.take(self._lease, self._check, self.memory.has_room_for_worker)
        self._check()  # a job that was stopped just now has had no worker to kill
        self.memory.begin(worker.pid, is_loading=True)
        is_warm = services.home.config.warm and not services.is_trial
        worker.load(self._hooks, approved.job, self._workspace.scratch if is_warm else None)
        self.memory.begin(worker.pid, is_loading=False)
        return worker

    def _read(self, worker: Worker, order: ReadOrder) -> TableFacts:
        hooks = replace(self._hooks, check_room=partial(self._check_room, order.input_name))
        waited = self.waited_seconds
        table = worker.prepare(hooks, order)
        return replace(table, seconds=table.seconds - (self.waited_seconds - waited))

    def _check_room(self, name: str, rows: int, held_bytes: int) -> None:
        self._check()
        self.memory.while_reading(name, rows, held_bytes)

    def _wait_for_memory(self, seconds: float) -> None:
        self._journal.say_waiting_for_memory()
        began = time.perf_counter()
        with self._services.changed:
            self._services.changed.wait(seconds)
        self.waited_seconds += time.perf_counter() - began
        self._check()
