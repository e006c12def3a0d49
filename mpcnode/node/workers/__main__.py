"""A worker. It answers the calls on its standard input, and ends when that closes or its node ends."""

import faulthandler
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NoReturn

from mpcnode.errors import MpcError
from mpcnode.jobs.registry import JOBS
from mpcnode.net import local
from mpcnode.net.channel import Transport
from mpcnode.node.execution import allocator, system
from mpcnode.node.records.failures import Failure
from mpcnode.node.workers.orders import UNANSWERED, Hooks, Kind, Line, RunOrder
from mpcnode.tables.spill import forbid_spilling
from mpcnode.version import VERSION

_IDLE_SECONDS = 0.5  # after which freed memory goes back to the system


class _Node:
    """The node, as its worker sees it."""

    def __init__(self, line: Line) -> None:
        self.line = line
        self.calls: SimpleQueue[tuple[Kind, Any]] = SimpleQueue()
        self._answers: SimpleQueue[tuple[Kind, Any]] = SimpleQueue()
        self._calling = threading.Lock()
        threading.Thread(target=self._listen, name="listening", daemon=True).start()

    def call(self, name: str, *arguments: object) -> None:
        if name in UNANSWERED:
            self.line.send(Kind.TELL, (name, arguments))
            return
        with self._calling:
            self.line.send(Kind.CALL, (name, arguments))
            kind, failure = self._answers.get()
        if kind is Kind.RAISE:
            raise failure.error()

    def _listen(self) -> NoReturn:
        try:
            while True:
                self._sort(*self.line.receive())
        except MemoryError:
            os.write(2, b"out of memory\n")
        finally:
            os._exit(1)

    def _sort(self, kind: Kind, content: object) -> None:
        (self.calls if kind in (Kind.CALL, Kind.TELL) else self._answers).put((kind, content))


class _LinkThroughNode:
    def __init__(self, node: _Node) -> None:
        self._node = node
        self._transports: list[Transport] = []

    def open_lane(self, number: int) -> Transport:
        transport = local.invite(partial(self._node.call, "open_lane", number))
        self._transports.append(transport)
        return transport

    def abort(self) -> None:
        self._node.call("abort")
        self.close()

    def close(self) -> None:
        for transport in self._transports:
            transport.close()


def _greet(version: str, jobs: dict[str, str]) -> None:
    if version != VERSION:
        raise MpcError(
            f"The node runs mpcnode {version}, but {VERSION} has been installed. Restart the node."
        )
    JOBS.update(jobs)


def _answer(node: _Node, methods: dict[str, Callable[..., object]], kind: Kind, call: Any) -> None:
    name, arguments = call
    try:
        answer = Kind.RETURN, methods[name](*arguments)
    except BaseException as error:  # polars raises its panics outside Exception
        answer = Kind.RAISE, Failure.of(error)
    if kind is Kind.CALL:
        node.line.send(*answer)


def main() -> NoReturn:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):  # sent to a whole group or service, they are for the node
        with suppress(AttributeError):
            signal.signal(getattr(signal, name), lambda number, frame: None)
    system.end_with_parent()
    system.leave_out_scipy()
    allocator.configure()
    forbid_spilling()
    faulthandler.enable(all_threads=False)
    node = _Node(Line(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")))
    os.dup2(
        os.open(os.devnull, os.O_RDONLY), 0
    )  # on Windows, loading a library waits for a read of it to end
    os.dup2(2, 1)  # whatever a library prints
    from mpcnode.node.workers.steps import Steps  # only now, since it imports polars

    steps, hooks = Steps(), Hooks(*(partial(node.call, hook.name) for hook in fields(Hooks)))

    def run(order: RunOrder) -> dict[str, Any]:
        link = _LinkThroughNode(node)
        try:
            return steps.run(hooks, order, link)
        finally:
            link.close()

    methods: dict[str, Callable[..., object]] = {
        "greet": _greet,
        "load": partial(steps.load, hooks),
        "prepare": partial(steps.prepare, hooks),
        "run": run,
        "drop_table": steps.drop_table,
    }
    patience = None
    while True:
        try:
            _answer(node, methods, *node.calls.get(timeout=patience))
            patience = _IDLE_SECONDS
        except Empty:
            allocator.collect_and_return()
            patience = None


if __name__ == "__main__":
    main()
