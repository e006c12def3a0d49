"""What being able to resume costs when nothing is cut: `python -m benchmarks.resuming_cost`.

Two pairs of nodes take turns at psi-bucketize. One pair keeps no frames and sends no receipts.
"""

import json
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from mpcnode import Client
from tests.support.nodes import ServedNode, introduce, serving

_ROWS = 200_000
_RUNS = 11


def main() -> None:
    table = pl.select(
        **{name: pl.int_range(_ROWS).shuffle(seed) for seed, name in enumerate(("id", "x", "y"))}
    )
    with ExitStack() as stack:
        folder, pool = Path(stack.enter_context(tempfile.TemporaryDirectory())), ThreadPoolExecutor(2)
        pairs = {}
        for kind in ("resuming", "plain"):
            (folder / kind).mkdir()
            pairs[kind] = nodes = [ServedNode(folder / kind, n, n == "a", 'link = "near"') for n in "ab"]
            for node in nodes if kind == "plain" else ():
                node.launcher = __spec__.name
            introduce(*nodes)
            stack.enter_context(serving(*nodes))

        def side(node: ServedNode) -> tuple[float, float]:
            before = _cpu_seconds(node)
            result = Client(node.path).run("psi-bucketize", table, name="cost", id="id", features="all")
            return result.report["seconds"], _cpu_seconds(node) - before

        runs: dict[str, list[tuple[float, float]]] = {kind: [] for kind in pairs}
        for _ in range(1 + _RUNS):  # the first loads the kernels
            for kind, nodes in pairs.items():
                seconds, cpu_seconds = zip(*pool.map(side, nodes), strict=True)
                runs[kind].append((max(seconds), sum(cpu_seconds)))
    for kind, figures in runs.items():
        seconds, cpu_seconds = (statistics.median(column) for column in zip(*figures[1:], strict=True))
        print(json.dumps({"nodes": kind, "seconds": round(seconds, 3), "CPU seconds": round(cpu_seconds, 2)}))


def _cpu_seconds(node: ServedNode) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in node.processes())


def _serve_without_resuming() -> None:
    from mpcnode.net.streams import GrpcLink
    from mpcnode.node.__main__ import main
    from mpcnode.node.peers import session

    session.GrpcLink = lambda ticket, channel, report: GrpcLink(ticket, channel)
    main()


if __name__ == "__main__":
    _serve_without_resuming() if sys.argv[1:] else main()
