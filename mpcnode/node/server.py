"""A node: its two ports, its jobs and its housekeeping. `process.serve` runs one as a service."""

import logging
import shutil
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from mpcnode.limits import MAX_LANES
from mpcnode.net import tls
from mpcnode.node.control import ControlService
from mpcnode.node.execution import allocator
from mpcnode.node.home.access import CONTROL_CONTACT
from mpcnode.node.home.config import split_address
from mpcnode.node.home.folder import Home
from mpcnode.node.home.pins import Pins
from mpcnode.node.peers.partners import Partners
from mpcnode.node.peers.rendezvous import Places, Rendezvous
from mpcnode.node.policy.memory import MemoryBook
from mpcnode.node.policy.offers import Offers
from mpcnode.node.records.audit import audit, log
from mpcnode.node.records.failures import OutOfMemoryError, log_failure
from mpcnode.node.records.metrics import Metrics
from mpcnode.node.records.results import KeptResults
from mpcnode.node.records.store import Store
from mpcnode.node.status import peer_status, warnings
from mpcnode.node.tasks.intake import MAX_ACTIVE_JOBS, Intake
from mpcnode.node.tasks.services import Services
from mpcnode.node.tasks.states import State
from mpcnode.node.tasks.task import Task
from mpcnode.node.uploads.inbox import Inbox
from mpcnode.node.uploads.service import UploadService
from mpcnode.node.workers.orders import Worker
from mpcnode.node.workers.pool import Workers
from mpcnode.node.workers.process import WorkerProcess
from mpcnode.node.workers.warmer import Warmer
from mpcnode.proto.control_pb2 import NodeStatus
from mpcnode.version import VERSION

_TICK_SECONDS = 0.5
_WARNING_SECONDS = 86_400
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


class Node:
    def __init__(self, path: Path, trial_worker: Callable[[], Worker] | None = None) -> None:
        """A trial has one job and one user, so it starts sooner by being its own worker."""
        self.home = Home(path)
        self.trial = trial_worker is not None
        self.listen = ""
        self.metrics_port = 0
        self._config = self.home.config
        self._is_draining = False
        self._workers = Workers(trial_worker or WorkerProcess, self._config.max_jobs)
        self.warmer = Warmer(self.home, self._workers, self._is_busy, self._say_compiling)
        self._changed = threading.Condition()
        self._stopped = threading.Event()
        self._health = health.HealthServicer()
        self._servers: list[grpc.Server] = []
        self.analysts = Pins(self.home.analysts_path)
        self.partners = Partners(
            self.home, self._changed, lambda pairing: self._intake.answer_request(pairing)
        )

    def start(self) -> None:
        home, config, changed = self.home, self._config, self._changed
        home.check_private()
        self.store = Store(home.path / "jobs.sqlite")
        self.inbox = inbox = Inbox(home, changed)
        memory = MemoryBook(self._workers, config.max_memory_mb)
        port = None
        if config.listen:
            server = self._new_server(config.max_jobs * (2 * MAX_LANES + 1) + 256, tls.PEER_SERVER_OPTIONS)
            UploadService(home, self.partners.pins, inbox, memory).add_to(server)
            port = self.partners.add_to(server, config.listen)
            self.listen = f"{split_address(config.listen)[0]}:{port}"
        home.write_card(port)
        shutil.rmtree(home.work_path, ignore_errors=True)
        home.work_path.mkdir(mode=0o700)

        self._offers = offers = Offers(home, self.store)
        metrics = Metrics(self.status)
        rendezvous = Rendezvous(config.name, config.max_jobs, self.partners, changed)
        readers = Places(config.max_jobs, changed)
        self._services = Services(
            home,
            self.store,
            KeptResults(home),
            metrics,
            changed,
            self.partners,
            rendezvous,
            inbox,
            self._workers,
            memory,
            readers,
            self.trial,
        )
        self._intake = Intake(self._services, offers)
        self._control = control = ControlService(self._services, self._intake, self.analysts, self.status)
        control_port = control.add_to(
            self._new_server(MAX_ACTIVE_JOBS + 64, tls.SERVER_OPTIONS), config.control
        )
        offers.validate(self._workers)
        if config.metrics:
            self.metrics_port = metrics.serve(config.metrics)

        for server in self._servers:
            server.start()
        host = split_address(config.control)[0]
        home.write_contact(home.path, f"{_LOOPBACK.get(host, host)}:{control_port}")
        self.audit("node started", version=VERSION, listen=self.listen, offers=list(config.offers))
        threading.Thread(target=self._keep_house, name="housekeeping", daemon=True).start()
        threading.Thread(target=self._watch_memory, name="memory", daemon=True).start()

    def drain(self) -> None:
        """Take no new job, and end those that have not met their peer."""
        self._is_draining = True
        self._health.enter_graceful_shutdown()
        self._intake.close()

    def stop(self) -> None:
        """Cancel the jobs that remain, and close the ports once clients have their results."""
        self.drain()
        self._intake.close(stopping=frozenset(State))
        with self._changed:
            self._changed.wait_for(lambda: not self.tasks(), 3)
        self._stopped.set()
        self.warmer.stop()
        for worker in self._workers.all():
            worker.kill()
        self.partners.stop()
        (self.home.path / CONTROL_CONTACT).unlink(missing_ok=True)
        *peer_server, control_server = self._servers
        for done in [*(server.stop(1) for server in peer_server), control_server.stop(30)]:
            done.wait()
        shutil.rmtree(self.home.work_path, ignore_errors=True)
        with suppress(OSError):
            self.audit("node stopped")
        self.store.close()

    def tasks(self) -> list[Task]:
        return self._intake.tasks()

    def audit(self, event: str, **fields: object) -> None:
        audit(self.home.path, event, **fields)

    def status(self) -> NodeStatus:
        own = self.home.card()
        with self._changed:
            peers = [
                peer_status(card, self.home, self.partners) for card in self.partners.pins.cards().values()
            ]
        return NodeStatus(
            name=own.name,
            version=VERSION,
            fingerprint=own.fingerprint,
            expires_at=own.expires.isoformat(),
            listen=self.listen,
            state="draining" if self._is_draining else "warming" if self.warmer.is_at_work else "ready",
            active_jobs=sum(not task.record.ended_at for task in self.tasks()),
            max_jobs=self._config.max_jobs,
            offers=self.home.config.offers,
            warnings=[*warnings(self.home, self.partners.pins, self.analysts), *self._offers.problems],
            peers=peers,
        )

    def _say_compiling(self) -> None:
        for task in self.tasks():
            task.journal.say_compiling()

    def _new_server(self, calls: int, options: list[tuple[str, Any]]) -> grpc.Server:
        server = grpc.server(ThreadPoolExecutor(calls), options=options, maximum_concurrent_rpcs=calls)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        self._servers.append(server)
        return server

    def _is_busy(self) -> bool:
        return self._is_draining or any(task.record.state != State.WAITING for task in self.tasks())

    def _watch_memory(self) -> None:
        seconds = 0.0
        while not self._stopped.wait(seconds):
            try:
                culprit, seconds = self._services.memory.watch()
                for task in self.tasks():
                    if task.labour.memory is culprit:
                        log("out of memory", logging.WARNING, id=task.record.id)
                        task.stop(OutOfMemoryError())
                        task.labour.interrupt()
                        task.labour.memory.rest()
            except Exception as error:
                log_failure("housekeeping failed", error)
                seconds = _TICK_SECONDS

    def _keep_house(self) -> None:
        warned_at = float("-inf")
        while True:
            try:
                self._workers.retire_spares()
                self.warmer.replace_lost_worker()
                self.partners.refresh()
                self._offers.reload()
                self._services.rendezvous.answer_withdrawals()
                self._control.cancel_orphans()
                self.store.catch_up()
                self._services.inbox.remove_expired()
                self._services.results.remove_expired()
                if not self.tasks():
                    allocator.return_free_memory()
                if time.monotonic() - warned_at > _WARNING_SECONDS:
                    warned_at = time.monotonic()
                    for warning in self.status().warnings:
                        log("warning", logging.WARNING, reason=warning)
            except Exception as error:
                log_failure("housekeeping failed", error)
            if self._stopped.wait(_TICK_SECONDS):
                return
