"""Holds one job's Ray workers until standard input closes.

This is a process of its own because Ray ends a driver whose cluster is lost, and the node must outlive that.
It reads a `Request` on one line, and answers on one line with the workers' contacts or an error.
"""

import json
import os
import secrets
import shutil
import sys
import threading
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import psutil

from mpcnode.errors import MpcError
from mpcnode.node.execution.system import forbid_core_dumps
from mpcnode.version import VERSION

_SMALLEST_STORE_BYTES = 80 << 20


class Request(NamedTuple):
    address: str | None  # None starts an instance on this machine
    lanes: int  # at most
    certificate: str  # the only one that workers will accept
    folder: str  # a private one, for Ray's sockets and logs


class _Worker:
    def listen(self, certificate: str) -> tuple[str, str]:
        import ray

        from mpcnode.node.execution.ray_executor.worker import Worker

        # Others on a cluster can read Ray's logs and core dumps, and a library's last words may quote a cell.
        forbid_core_dumps()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        self._worker = Worker(ray.util.get_node_ip_address(), certificate)
        return self._worker.address, self._worker.certificate

    def version(self) -> str:
        import mpcnode.version

        return mpcnode.version.VERSION


def start_local(cpus: int, folder: str) -> str:
    """Start an instance that listens on loopback alone and contacts no other host. Return its address."""
    # Ray reads these as it is imported.
    os.environ |= {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: loopback, and no probe for an address
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",  # keeps out this machine's other users
    }
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    import ray
    from ray._private.node import Node

    # Even with the dashboard and usage statistics off, the API server asks cloud metadata addresses where it
    # runs. No setting leaves it out. The other two serve autoscaling and the forwarding of logs.
    for step in ("start_api_server", "start_monitor", "start_log_monitor"):
        if not hasattr(Node, step):
            raise MpcError(f"Ray {ray.__version__} cannot be kept to this machine. Install Ray 2.61.")
        setattr(Node, step, lambda *args, **kwargs: None)
    context = ray.init(
        "local",
        num_cpus=cpus,
        num_gpus=0,
        resources={"TPU": 0},  # a TPU would be looked up at a metadata address
        object_store_memory=_SMALLEST_STORE_BYTES,
        include_dashboard=False,
        log_to_driver=False,
        _temp_dir=os.path.join(folder, "ray"),  # Ray lets every user write to the folder that it is given
        _system_config={"enable_metrics_collection": False},
    )
    return str(context.address_info["gcs_address"])


def exit_with_parent(folder: str) -> NoReturn:
    """A local instance's processes are this one's descendants. A cluster frees a dead driver's workers."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def _join(request: Request) -> None:
    if request.address is None:
        start_local(request.lanes, request.folder)
        return
    import ray

    try:
        ray.init(request.address, log_to_driver=False)
    except ConnectionError as error:
        cause = _gist(error.__cause__ or error)
        raise MpcError(
            f"The node cannot join the Ray cluster at {request.address} ({cause}). "
            "Check ray_address, Ray's token, and that `ray start` has been run on the node's machine too."
        ) from None


def _start_workers(request: Request) -> list[Any]:
    """All or none: a lane waits for the peer's lane of the same number, so none may queue behind another."""
    import ray
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

    count = min(request.lanes, int(ray.cluster_resources().get("CPU", 0)))
    if not count:
        raise MpcError("The Ray cluster has no CPUs. Start its worker machines, and run the job again.")
    group = ray.util.placement_group([{"CPU": 1}] * count, strategy="SPREAD")
    actor = ray.remote(num_cpus=1, max_restarts=0, max_task_retries=0)(_Worker)
    workers = [
        actor.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, number)).remote()
        for number in range(count)
    ]
    if others := set(ray.get([worker.version.remote() for worker in workers])) - {VERSION}:
        raise MpcError(f"A Ray worker has mpcnode {min(others)}. Install {VERSION} on every machine.")
    return workers


def _gist(error: BaseException) -> str:
    """Ray's messages may begin with a traceback and go on with advice."""
    line = str(error).strip().rpartition("\n")[2] or type(error).__name__
    return line.partition(". ")[0][:300].rstrip(".")


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever Ray prints
    request = Request(*json.loads(sys.stdin.readline()))
    watcher = threading.Thread(target=exit_with_parent, args=[request.folder])
    watcher.start()
    answer: dict[str, Any]
    try:
        _join(request)
        import ray

        workers = _start_workers(request)  # they live as long as these handles
        answer = {"workers": ray.get([worker.listen.remote(request.certificate) for worker in workers])}
    except MpcError as error:
        answer = {"error": str(error)}
    except Exception as error:  # this process never sees a cell, so the text is safe to show
        answer = {"error": f"Ray could not start the workers ({_gist(error)}). Check the cluster."}
    with suppress(BrokenPipeError):
        print(json.dumps(answer), file=answers, flush=True)
    watcher.join()


if __name__ == "__main__":
    main()
