"""Two served, warm nodes on loopback, and jobs run on them through the Python API or the CLI."""

import json
import operator
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.relay import slow_link
from mpcnode import Client
from mpcnode.jobs import registry
from mpcnode.jobs.options import flag, split_trial
from mpcnode.node.home.folder import Home

NAMES = ("a", "b")
CONTRIBUTORS = tuple("cdefgh")
MPC = Path(sys.executable).with_name("mpc")
FAR_BITS_A_SECOND = 100e6
FAR_ROUND_TRIP = 0.04

registry.JOBS["rates"] = "benchmarks.rates"


@dataclass(frozen=True)
class Measured:
    reports: list[dict[str, Any]]
    out: Path
    wall: float  # as the analyst waits: start-up of the client, upload and download included
    peak_mb: int  # of the larger node, with its workers
    taken_mb: int  # the most by which a node's peak exceeds what it held before

    @property
    def seconds(self) -> float:
        return float(max(report["seconds"] for report in self.reports))

    @property
    def bytes(self) -> int:
        """Between the nodes, and the contributors' uploads and results."""
        results = sum(report["bytes_received"] for report in self.reports[len(NAMES) :])
        return int(sum(report["bytes_sent"] for report in self.reports) + results)

    def figures(self) -> dict[str, Any]:
        return {
            "seconds": round(self.seconds, 2),
            "MB": round(self.bytes / 1e6, 1),
            "rounds": max(report["rounds"] for report in self.reports),
            "peak MB": self.peak_mb,
        }


@dataclass(frozen=True)
class Nodes:
    folder: Path
    process_ids: list[int]

    def run(self, job: str, inputs: Sequence[Path], options: dict[str, Any], cli: bool = False) -> Measured:
        """Inputs past the second are contributors', which take b's options."""
        name = secrets.token_hex(4)
        out = self.folder / name
        out.mkdir()
        names = (NAMES + CONTRIBUTORS)[: len(inputs)]
        parties = {"parties": ",".join(names)}
        first, second = split_trial(registry.load_job(job).options, options)
        own_options = [values | parties for values in (first, *[second] * (len(names) - 1))]

        def side(index: int) -> None:
            home, result = self.folder / names[index], out / names[index]
            if not cli:
                Client(home).run(job, inputs[index], name=name, out=result, **own_options[index])
                return
            given = {"home": home, "name": name, "input": inputs[index], "out": result} | own_options[index]
            flags = [flag(key) if value is True else f"{flag(key)}={value}" for key, value in given.items()]
            subprocess.run([MPC, "run", job, *flags], check=True, capture_output=True)

        for process in (member for node in self.process_ids for member in _with_workers(node)):
            Path(f"/proc/{process}/clear_refs").write_text("5")  # resets the peak
        before = [_peak_mb(node) for node in self.process_ids]
        start = time.perf_counter()
        with ThreadPoolExecutor(len(names)) as pool:
            list(pool.map(side, range(len(names))))
        wall = time.perf_counter() - start
        reports = [json.loads((out / party / "report.json").read_text()) for party in names]
        peaks = [_peak_mb(node) for node in self.process_ids]
        return Measured(reports, out, wall, max(peaks), max(map(operator.sub, peaks, before)))


@contextmanager
def served(folder: Path, far: bool = False) -> Iterator[Nodes]:
    with ExitStack() as stack:
        a, b = Home.init(folder / "a", "a", "127.0.0.1:0"), Home.init(folder / "b", "b")
        a.trust(b.card_path)
        first = stack.enter_context(_node(a))
        b.trust(a.card_path)
        if far:
            port = int(str(a.card().address).rpartition(":")[2])
            relay = stack.enter_context(slow_link(port, FAR_BITS_A_SECOND, FAR_ROUND_TRIP))
            with b.config_path.open("a") as config:
                config.write(f'[peers.a]\naddress = "127.0.0.1:{relay}"\n')
        second = stack.enter_context(_node(b))
        for name in CONTRIBUTORS:
            contributor = Home.init(folder / name, name)
            for node in (a, b):
                node.trust(contributor.card_path)
                contributor.trust(node.card_path)
        while any(Client(home.path).status().state != "ready" for home in (a, b)):
            time.sleep(0.2)
        yield Nodes(folder, [first, second])


@contextmanager
def _node(home: Home) -> Iterator[int]:
    with home.config_path.open("r+") as config:
        settings = config.read()
        config.seek(0)
        config.write(f'allow = ["open-vectors"]\n{settings}')
    command = [sys.executable, "-m", __name__, str(home.path)]
    with (
        (home.path / "log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            if not any(b"ready" in line for line in process.stdout or ()):
                raise RuntimeError((home.path / "log").read_text())
            yield process.pid
        finally:
            process.kill()


def _with_workers(node: int) -> list[int]:
    return [node, *(child.pid for child in psutil.Process(node).children(recursive=True))]


def _peak_mb(node: int) -> int:
    """The sum of the processes' peaks, so a library that several have loaded counts for each."""
    statuses = (Path(f"/proc/{process}/status").read_text() for process in _with_workers(node))
    return round(sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) * 1024 / 1e6)


if __name__ == "__main__":
    from mpcnode.node.__main__ import main

    main()
