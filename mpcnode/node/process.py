"""A node as a process: its log, its signals and its exit."""

import faulthandler
import gc
import logging
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NoReturn

from mpcnode.errors import MpcError
from mpcnode.node.execution import allocator
from mpcnode.node.execution.system import forbid_core_dumps, leave_out_scipy
from mpcnode.node.records.audit import log
from mpcnode.node.server import Node
from mpcnode.node.tasks.states import State
from mpcnode.node.workers.orders import COMPILING, Hooks, Worker

_WARM_SECONDS = 10  # after this long, the node says that it is ready and goes on warming
_REPEAT_SECONDS = 60
_POLL_SECONDS = 0.05
_UNKNOWN_KEY = "The other side's certificate is unknown: its card is not trusted here."


def serve(home: Path) -> NoReturn:
    """Run a node until SIGTERM or Ctrl-C, then let its running jobs end. A second signal cancels them."""
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, frame: signals.append(number))
    if hasattr(signal, "SIGHUP"):  # often sent to ask for a reload, which needs no signal here
        signal.signal(signal.SIGHUP, lambda number, frame: None)
    node = _start(home)
    config = node.home.config
    node.warmer.start()
    deadline = time.monotonic() + _WARM_SECONDS
    while node.warmer.is_at_work and not signals and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    _say_ready(node)
    while not signals:
        time.sleep(4 * _POLL_SECONDS)

    log("draining", jobs=len(node.tasks()))
    node.drain()
    deadline = time.monotonic() + config.drain_seconds
    while not all(task.state in (State.FAILED, State.CANCELLED) for task in node.tasks()):
        if len(signals) > 1 or time.monotonic() > deadline:
            break
        time.sleep(_POLL_SECONDS)
    node.stop()
    os._exit(0)  # nothing is left to save, and no thread need be waited for


def serve_trial(home: Path, job: str, warm: bool) -> NoReturn:
    """Run a throw-away node for one job, until standard input closes. Its home goes with it."""

    def exit_with_parent() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        shutil.rmtree(home, ignore_errors=True)
        os._exit(0)

    if not home.resolve().is_relative_to(Path(tempfile.gettempdir()).resolve()):
        raise MpcError(f"A trial removes its home, so {home} must be in the folder for temporary files.")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    if hasattr(os, "setsid"):
        with suppress(PermissionError):
            os.setsid()  # or a closed terminal would end it before it has removed its home
    watcher = threading.Thread(target=exit_with_parent, daemon=True)
    try:
        leave_out_scipy()
        from mpcnode.node.workers.steps import Steps

        steps = Steps()
        node = _start(home, lambda: steps)
        watcher.start()  # only now, or starting could put back files that it has removed
        hooks = Hooks(say_compiling=cache(lambda: print(COMPILING, flush=True)))  # says it once
        steps.load(hooks, job, node.home.work_path if warm else None)
        _say_ready(node)
        watcher.join()
    finally:
        shutil.rmtree(home, ignore_errors=True)
    os._exit(0)


def _start(home: Path, trial_worker: Callable[[], Worker] | None = None) -> Node:
    os.umask(0o077)
    forbid_core_dumps()
    allocator.configure()
    node = Node(home, trial_worker)
    _start_log(node)
    try:
        node.start()
    except OSError as error:
        raise MpcError(f"The node cannot use {error.filename or home}: {error.strerror}.") from None
    return node


def _say_ready(node: Node) -> None:
    gc.freeze()  # or each full collection would pause the lanes to visit every module
    where = f"listening on {node.listen}" if node.listen else "dialling out only"
    metrics = f", metrics on port {node.metrics_port}" if node.metrics_port else ""
    print(f"{node.home.config.name} is ready, {where}{metrics}", flush=True)


def _start_log(node: Node) -> None:
    """Log to standard error, and take over what gRPC's core writes there.

    The core is alone in knowing why it refused a certificate.
    """
    os.environ.pop("GRPC_VERBOSITY", None)  # which can silence the core
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    faulthandler.enable(sys.stderr)
    logger = logging.getLogger("mpcnode")
    logger.addHandler(logging.StreamHandler(sys.stderr))
    logger.setLevel(logging.INFO)
    reading, writing = os.pipe()
    os.dup2(writing, 2)
    os.close(writing)
    threading.Thread(target=_relay_native_log, args=(node, reading), daemon=True).start()


def _relay_native_log(node: Node, descriptor: int) -> None:
    last_seen: dict[str, float] = {}
    with open(descriptor, errors="replace") as lines:
        for line in lines:
            if "Handshake failed" in line:
                reason = _handshake_failure(line)
                if reason == _UNKNOWN_KEY:
                    node.inbox.note_unknown_key()
                # A refused node keeps trying, and anyone can knock on an open port.
                if time.monotonic() - last_seen.get(reason, float("-inf")) > _REPEAT_SECONDS:
                    last_seen[reason] = time.monotonic()
                    with suppress(OSError):
                        node.audit("connection refused", reason=reason)
            elif ".cc:" in line and "Authorization" not in line:  # others may quote cells, or a proxy's login
                log("grpc", logging.INFO, message=line.partition("] ")[2].strip()[:500])


def _handshake_failure(line: str) -> str:
    if "expired" in line:
        return "The other side's certificate has expired."
    if "not yet valid" in line:
        return "The other side's certificate is not yet valid. Check both clocks."
    if "CERTIFICATE_VERIFY_FAILED" in line:
        return _UNKNOWN_KEY
    return "The other side did not complete mutual TLS."
