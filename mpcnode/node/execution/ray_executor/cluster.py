"""One job's workers, from their start to their end."""

import json
import os
import selectors
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, cast

from mpcnode.compute.party import Executor
from mpcnode.errors import MpcError
from mpcnode.net import tls
from mpcnode.net.streams import GrpcLink
from mpcnode.node.execution.ray_executor import driver
from mpcnode.node.execution.ray_executor.relay import Relay
from mpcnode.node.home.identity import certificate_of, new_identity

START_SECONDS = 180  # also frees two jobs that each hold one party's cluster and wait for the other's
_POLL_SECONDS = 0.1
_STOP_SECONDS = 10
_MAX_TEMP_PATH = 24  # Ray's socket paths are some 80 bytes longer, and the limit is 103


@contextmanager
def ray_workers(
    address: str | None, lanes: int, check: Callable[[], None] = lambda: None
) -> Iterator[tuple[Executor, int]]:
    """An executor, and how many lanes it can run at once: `lanes`, or fewer on a small cluster.

    Without an address, the workers are those of a new instance on this machine. `check` is called while
    they start, and raises to give up.
    """
    identity = new_identity("node")
    parent = None if len(tempfile.gettempdir()) <= _MAX_TEMP_PATH else "/tmp"
    with ExitStack() as stack:
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="mpc-", dir=parent, ignore_cleanup_errors=True)
        )
        answers = stack.enter_context(
            _driver(driver.Request(address, lanes, certificate_of(identity), folder))
        )
        links = []
        for worker_address, certificate in _contacts(answers, check):
            links.append(
                GrpcLink("", stack.enter_context(tls.dial(worker_address, identity, certificate.encode())))
            )
            stack.callback(links[-1].abort)
        yield Relay(links), len(links)


@contextmanager
def _driver(request: driver.Request) -> Iterator[IO[str]]:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", driver.__name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        cwd=sys.prefix,  # workers import from here first, so it must not be a place where others can write
        env=_environment(request),
        start_new_session=True,  # Ctrl-C is for the node to handle
    ) as process:
        try:
            print(json.dumps(request), file=process.stdin, flush=True)
            yield cast(IO[str], process.stdout)
        finally:
            cast(IO[str], process.stdin).close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            process.kill()


def _environment(request: driver.Request) -> dict[str, str]:
    """Settings meant for a cluster, such as its Redis or its token, must not reach a local instance."""
    kept = {key: value for key, value in os.environ.items() if request.address or not key.startswith("RAY_")}
    # Under `uv run`, Ray would upload the working folder, and have uv install an environment for each worker.
    return kept | {"RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}


def _contacts(answers: IO[str], check: Callable[[], None]) -> list[tuple[str, str]]:
    """Each worker's address and certificate."""
    deadline = time.monotonic() + START_SECONDS
    with selectors.DefaultSelector() as selector:
        selector.register(answers, selectors.EVENT_READ)
        while not selector.select(_POLL_SECONDS):
            check()
            if time.monotonic() > deadline:
                raise MpcError(
                    f"Ray did not provide the workers within {START_SECONDS} seconds. Run the job again when "
                    "the cluster has free CPUs, or ask for fewer with --lanes."
                )
    line = answers.readline()
    if not line:
        raise MpcError("Ray stopped while it started the workers. Check the cluster, and run the job again.")
    answer = json.loads(line)
    if "error" in answer:
        raise MpcError(answer["error"])
    return cast(list[tuple[str, str]], answer["workers"])
