"""A job on a Ray cluster of two network namespaces: `python -m benchmarks.ray_hosts`, as root.

The namespaces reach only each other. Both nodes and Ray's head run in the first, and the lanes in the second.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from mpcnode import Client, reveal
from tests.support.nodes import served_pair

_ADDRESSES = ("10.77.0.1", "10.77.0.2")
_HEAD = f"{_ADDRESSES[0]}:6379"
_ROWS = 40_000


def main() -> None:
    hosts = [f"mpc-{secrets.token_hex(3)}" for _ in _ADDRESSES]
    os.environ |= {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # so that no process probes for its address
    }
    with ExitStack() as stack:
        for host in hosts:
            _ip("netns", "add", host)
            stack.callback(_ip, "netns", "delete", host)
        _ip("-n", hosts[0], "link", "add", "wire", "type", "veth", "peer", "wire", "netns", hosts[1])
        for host, address in zip(hosts, _ADDRESSES, strict=True):
            _ip("-n", host, "address", "add", f"{address}/24", "dev", "wire")
            for device in ("lo", "wire"):
                _ip("-n", host, "link", "set", device, "up")
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        machines = []
        for host, role in zip(hosts, ("head", "worker"), strict=True):
            # With process ids of its own, a host ends with its first process.
            command = ["ip", "netns", "exec", host, "unshare", "--pid", "--kill-child", "--mount-proc"]
            command += [sys.executable, "-m", __spec__.name, role, folder]
            machine = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            stack.enter_context(machine)
            stack.callback(machine.kill)
            if not any(line == "started\n" for line in machine.stdout or ()):
                raise RuntimeError(f"Ray's {role} did not start.")
            machines.append(machine)
        figures = json.loads(machines[0].communicate("go\n")[0].splitlines()[-1])
        (wire,) = json.loads(_ip("-n", hosts[1], "-json", "-stats", "link", "show", "wire"))
        print(
            json.dumps(figures | {"between the hosts": sum(way["bytes"] for way in wire["stats64"].values())})
        )


def _ip(*words: str) -> str:
    return subprocess.run(["ip", *words], check=True, stdout=subprocess.PIPE, text=True).stdout


def _be_host(role: str, folder: str) -> None:
    from ray._private import ray_constants, services
    from ray._private.node import Node
    from ray.scripts.scripts import start

    address = _ADDRESSES[role == "worker"]
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.get_node_ip_address = lambda *_: address
    for step in ("start_api_server", "start_monitor", "start_log_monitor"):  # as in a local instance
        setattr(Node, step, lambda *args, **kwargs: None)
    flags = ["--node-ip-address", address, "--num-gpus=0", '--resources={"TPU": 0}', "--disable-usage-stats"]
    flags += ["--object-store-memory=80000000"]
    head = ["--head", "--port=6379", "--num-cpus=0", "--include-dashboard=false", f"--temp-dir={folder}/ray"]
    start.main(
        [*flags, *(head if role == "head" else ["--address", _HEAD, "--num-cpus=2"])], standalone_mode=False
    )
    print("started", flush=True)
    if sys.stdin.readline():
        print(json.dumps(_run_job(Path(folder))))


def _run_job(folder: Path) -> dict[str, object]:
    table = pl.select(id=pl.int_range(_ROWS), x=pl.int_range(_ROWS))
    settings = f'lanes = 2\nexecutor = "ray"\nray_address = "{_HEAD}"'
    with served_pair(folder, "lanes = 2", settings) as nodes, ThreadPoolExecutor(2) as pool:
        sides = [
            pool.submit(Client(node.path).run, "psi-bucketize", table, name="ray", id="id", features="all")
            for node in nodes
        ]
        results = [side.result() for side in sides]
    opened = reveal(*results)
    if (
        len(opened) != _ROWS
        or not opened["bank.x"].equals(opened["shop.x"])
        or opened["bank.x"].n_unique() < 10
    ):
        raise RuntimeError("The result is wrong.")
    report = results[1].report
    return {"executor": report["executor"], "payload": report["bytes_sent"] + report["bytes_received"]}


if __name__ == "__main__":
    _be_host(*sys.argv[1:]) if sys.argv[1:] else main()
