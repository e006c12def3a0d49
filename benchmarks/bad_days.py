"""Jobs on a bad day: `python -m benchmarks.bad_days resets|faults`. Each raises unless all is well.

resets   psi-bucketize through a link that is reset at random, and once stays down
faults   many small jobs, whose clients or workers are killed, whose links are cut and whose disks fill
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

from mpcnode import Client, MpcError, reveal
from tests.support.nodes import ServedNode, free_address, introduce, serving, until
from tests.support.relay import Relay

_BUCKETS = 16
_MPC = (sys.executable, "-c", "from mpc_cli.mpc import main; main()")
FAULTS = (
    "kill",
    "kill in download",
    "peer link",
    "client link",
    "client disk",
    "node disk",
    "worker",
    "none",
)


@contextmanager
def relayed_pair(folder: Path) -> Iterator[tuple[ServedNode, ServedNode, Relay]]:
    bank = ServedNode(folder, "bank", True, f'link = "near"\ncontrol = "{free_address()}"')
    with Relay(bank.address, remembers=False) as relay:
        route = f'link = "near"\n[peers.bank]\naddress = "{relay.address}"'
        shop = ServedNode(folder, "shop", settings=route)
        introduce(bank, shop)
        with serving(bank, shop):
            yield bank, shop, relay


def resets(folder: Path, rows: int, count: int, outage_seconds: float) -> dict[str, Any]:
    chance = np.random.default_rng(1)
    tables = [
        pl.DataFrame(
            {"id": chance.permutation(rows) + start, **{c: chance.permutation(rows) for c in columns}}
        )
        for start, columns in ((0, "pq"), (rows // 2, "xy"))
    ]
    common = tables[0].join(tables[1], on="id").drop("id")
    upto = pl.all().rank().cast(pl.Int64)
    first, last = (upto - 1) * _BUCKETS // len(common), upto * _BUCKETS // len(common)
    expected = common.select((first + last.clip(upper_bound=_BUCKETS - 1)) // 2).sort(pl.all()).rows()

    with relayed_pair(folder) as (bank, shop, relay), ThreadPoolExecutor(2) as pool:

        def run(name: str) -> dict[str, Any]:
            given: dict[str, Any] = {"name": name, "id": "id", "features": "all", "buckets": _BUCKETS}
            sides = [
                pool.submit(Client(node.path).run, "psi-bucketize", table, **given)
                for node, table in zip((bank, shop), tables, strict=True)
            ]
            results = [side.result() for side in sides]
            opened = reveal(*results).select("bank.p", "bank.q", "shop.x", "shop.y")
            _require(opened.sort(pl.all()).rows() == expected, "The result differs from the plaintext one.")
            report = results[0].report
            return {"seconds": report["seconds"], "payload": report["bytes_sent"] + report["bytes_received"]}

        whole = run("whole")
        start = relay.carried
        relay.cut_after = sorted(start + chance.integers(whole["payload"], size=count + 1))

        def go_down_once() -> None:
            until(lambda: len(relay.cut_after) <= count // 2, 3600)
            relay.is_down = True
            relay.cut()
            time.sleep(outage_seconds)
            relay.is_down = False

        threading.Thread(target=go_down_once, daemon=True).start()
        cut = run("cut")
        _require(cut["payload"] == whole["payload"] and not relay.cut_after, "The payloads differ.")
        reconnections = shop.log().count("peer reconnected")
        return {"whole": whole, "cut": cut, "reconnections": reconnections, "carried": relay.carried - start}


def faults(folder: Path, jobs: int) -> dict[str, Any]:
    """The bank's analyst uses the command, through a relay of its own. Its results are about 3 MB."""
    chance, outs, outcomes = random.Random(1), folder / "outs", Counter[str]()
    table = pl.select(id=pl.int_range(600), note=pl.lit("x" * 10_000))
    table.write_csv(folder / "bank.csv")
    theirs = pl.select(id=pl.int_range(300, 900))
    outs.mkdir()
    with (
        relayed_pair(folder) as (bank, shop, peer_link),
        Relay(bank.home.config.control, remembers=False) as link,
    ):
        bank.home.add_analyst("ann", folder / "ann", link.address)
        analyst, partner = Client(folder / "ann"), Client(shop.path)

        def limit_files(size: int) -> None:
            for process in bank.processes():
                with suppress(psutil.NoSuchProcess):
                    process.rlimit(psutil.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        def run(name: str, fault: str) -> str:
            out = outs / name
            if fault == "peer link":
                peer_link.cut_after = [peer_link.carried + chance.randrange(20_000)]
            if fault == "client link":
                link.cut_after = [link.carried + chance.randrange(9 * 10**6)]
            words = ["run", "psi", "--name", name, "--id", "id", "--input", folder / "bank.csv", "--out", out]
            limit = ("sh", "-c", 'ulimit -f 1000 && exec "$@"', "sh") if fault == "client disk" else ()
            command = [*limit, *_MPC, *words, "--home", analyst.home]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as client:
                until(lambda: bank.jobs(name) or client.poll() is not None)
                if fault == "node disk":  # no file of the node can grow, its records included
                    time.sleep(chance.uniform(0, 0.2))
                    limit_files(chance.choice([0, 10**6]))
                partner.submit("psi", theirs, name=name, id="id", wait=5)
                if fault in ("kill", "worker"):
                    time.sleep(chance.uniform(0, 0.2))
                for worker in bank.processes()[1:] if fault == "worker" else ():
                    worker.kill()
                while (
                    fault == "kill in download" and client.poll() is None and not any(outs.glob(".*/new/*"))
                ):
                    time.sleep(0.001)
                if fault.startswith("kill"):
                    client.kill()
            until(lambda: all(job.ended_at for job in bank.jobs(name)))
            limit_files(resource.RLIM_INFINITY)
            link.cut_after, peer_link.cut_after = [], []
            if not any(job.state == "done" for job in bank.jobs(name)):
                _require(fault in ("kill", "node disk", "worker"), f"{name} failed under {fault}.")
                partner.cancel(name)
                with suppress(MpcError):
                    partner.fetch(name)
                return "stopped before its end"
            _require(len(partner.fetch(name).table()) == 300, f"The partner's result of {name} is wrong.")
            has_arrived = out.exists()
            if not has_arrived or any(bank.home.results_path.iterdir()):  # a kill can come between the two
                analyst.fetch(name, out=out, force=True)
            found = pl.read_csv(out / "intersection.csv").sort("id")
            _require(found.equals(table[300:]), f"The result of {name} is wrong.")
            return "arrived" if has_arrived else "fetched later"

        def usage() -> list[tuple[int, int, int]]:
            time.sleep(1)
            return [
                (sum(p.num_threads() for p in processes), sum(p.num_fds() for p in processes), len(processes))
                for processes in (bank.processes(), shop.processes())
            ]

        run("first", "none")
        before = usage()
        for number in range(jobs):
            fault = FAULTS[number] if number < len(FAULTS) else chance.choice(FAULTS)
            outcomes[f"{fault}: {run(f'job{number}', fault)}"] += 1
        run("last", "none")
        after = usage()
        strays = [*outs.glob(".*")]
        for home in (bank.home, shop.home):
            strays += [*home.work_path.iterdir(), *home.results_path.iterdir()]
        _require(not strays, f"Files were left behind: {strays}")
        for then, now in zip(before, after, strict=True):
            _require(max(np.subtract(now, then) - (8, 2, 0)) <= 0, f"{before} grew to {after}.")
    return {"outcomes": dict(sorted(outcomes.items())), "threads, descriptors and processes": [before, after]}


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise RuntimeError(otherwise)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("day", choices=["resets", "faults"])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--jobs", type=int, default=200)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        figures = resets(folder, given.rows, 20, 60) if given.day == "resets" else faults(folder, given.jobs)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
