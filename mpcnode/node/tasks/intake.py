"""Admits jobs, from this party's analysts and from peers' requests, and lists those under way."""

from collections import deque
from contextlib import suppress

from mpcnode.errors import MpcError, RefusedError
from mpcnode.node.home.config import MAX_JOB_NAME
from mpcnode.node.peers.session import Pairing
from mpcnode.node.policy.offers import Offers
from mpcnode.node.records.audit import audit
from mpcnode.node.records.failures import CancelledError
from mpcnode.node.tasks.journal import Journal
from mpcnode.node.tasks.services import Services
from mpcnode.node.tasks.states import UNMET, State
from mpcnode.node.tasks.task import Task
from mpcnode.proto.control_pb2 import JobRecord

MAX_ACTIVE_JOBS = 256


class Intake:
    def __init__(self, services: Services, offers: Offers) -> None:
        self._services = services
        self._offers = offers
        self._tasks: list[Task] = []
        self._failed: deque[Journal] = deque(maxlen=MAX_ACTIVE_JOBS)  # records omit an input error's text
        self._is_open = True

    def tasks(self) -> list[Task]:
        return list(self._tasks)

    def journal(self, job_id: str) -> Journal | None:
        """Of a job that is under way, or has failed of late."""
        with self._services.changed:
            journals = [*(task.journal for task in self._tasks), *self._failed]
        return next((journal for journal in journals if journal.record.id == job_id), None)

    def admit(self, record: JobRecord, pairing: Pairing | None = None) -> Task:
        with self._services.changed:
            if not self._is_open:
                raise _shutting_down()
            if len(self._tasks) >= MAX_ACTIVE_JOBS:
                raise MpcError(
                    f"The node already has {MAX_ACTIVE_JOBS} jobs. Try again when some have ended."
                )
            self._services.rendezvous.expect(record.peer, record.name)
            self._tasks.append(Task(self._services, record, pairing, self._withdraw, self._remove))
            return self._tasks[-1]

    def answer_request(self, pairing: Pairing) -> None:
        """Start a job against one of this node's offers, or tell the peer why not."""
        peer, ask = pairing.session.peer.name, pairing.ask
        try:
            approved = self._offers.admit(peer, ask)
            record = JobRecord(job=ask.job, name=ask.dataset, peer=peer, kind="offer", submitted_by=peer)
            self.admit(record, pairing).start(approved)
        except MpcError as error:
            self._services.metrics.refusals.inc()
            asked = {"peer": peer, "name": ask.dataset[:MAX_JOB_NAME], "job": ask.job[:MAX_JOB_NAME]}
            with suppress(OSError):
                audit(self._services.home.path, "request refused", **asked, reason=str(error))
            pairing.end(str(error) if isinstance(error, RefusedError) else "It takes no jobs now. Try later.")

    def close(self, stopping: frozenset[State] = UNMET) -> None:
        """Take no new job, and stop those in these states."""
        with self._services.changed:
            self._is_open = False
            for task in self.tasks():
                if task.state in stopping:
                    task.stop(_shutting_down())

    def _remove(self, task: Task) -> None:
        self._tasks.remove(task)
        if task.record.exit_code:
            self._failed.append(task.journal)

    def _withdraw(self, task: Task) -> None:
        """Tell the peer that a submission has failed, unless another under its name is still good."""
        others = [other.record for other in self.tasks() if other is not task and other.state in UNMET]
        if not any((other.peer, other.name) == (task.record.peer, task.record.name) for other in others):
            self._services.rendezvous.withdraw(task.record.peer, task.record.name)


def _shutting_down() -> CancelledError:
    return CancelledError("The node is shutting down. Run the job again once it is back.")
