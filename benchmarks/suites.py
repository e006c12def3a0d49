"""The suites. Each yields the rows of one table."""

import json
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks import works
from benchmarks.checks import CHECKS
from benchmarks.nodes import FAR_BITS_A_SECOND, MPC, NAMES, Measured, Nodes, served
from benchmarks.releases import CURRENT, PREVIOUS
from benchmarks.works import Work

Row = dict[str, Any]

_PEERS = Path(__file__).resolve().with_name("peers")
_REPEAT_BELOW_SECONDS = 8
_REPEATS = 3
_CLI_BELOW_SECONDS = 30  # longer works run through the Python API alone


@dataclass(frozen=True)
class Bench:
    scratch: Path
    seed: int
    only: str
    rows: int

    def chosen(self, candidates: list[Work]) -> list[Work]:
        return [work for work in candidates if self.only in work.title]

    def nodes(self, far: bool = False) -> AbstractContextManager[Nodes]:
        return served(Path(tempfile.mkdtemp(dir=self.scratch)), far)

    def tables(self, work: Work) -> Path:
        kind, _, variant = work.kind.partition("-")
        flags = ["--rows", work.rows, "--peer-rows", work.peer_rows or work.rows, "--columns", work.columns]
        flags += ["--parties", work.owners, "--overlap", work.overlap]
        flags += ["--label"] if work.is_labelled else []
        folder = self.scratch / "_".join(map(str, (work.kind, *flags)))
        if not folder.exists():
            arguments = map(str, (kind, folder, *flags, "--seed", self.seed))
            subprocess.run([sys.executable, "-m", "benchmarks.tables", *arguments], check=True)
            for path in _inputs(folder) if variant == "long" else ():
                table = pl.read_csv(path, infer_schema=False)
                words = pl.concat_str(pl.exclude("rec_id"), separator=" ", ignore_nulls=True)
                long_text = pl.concat_str(
                    words, words.str.reverse(), words, words.str.reverse(), separator=" "
                )
                table.with_columns(notes=long_text).write_csv(path)
        return folder

    def peer(self, command: str, tables: Path) -> dict[str, Any]:
        """A peer's figures. uv gives each script an environment of its own."""
        script, *flags = (part.format(truth=tables / "truth.csv") for part in shlex.split(command))
        arguments = [MPC.with_name("uv"), "run", "-q", _PEERS / script, *_inputs(tables), *flags]
        printed = subprocess.run(arguments, check=True, stdout=subprocess.PIPE, cwd=self.scratch).stdout
        return json.loads(printed.splitlines()[-1])

    def measure(
        self, nodes: Nodes, work: Work, cli: bool = False, once: bool = False
    ) -> tuple[Measured, Row]:
        """The median run, checked, and its figures."""
        tables = self.tables(work)
        runs = [nodes.run(work.job, _inputs(tables), work.options, cli)]
        if not once and runs[0].seconds < _REPEAT_BELOW_SECONDS:
            runs += [nodes.run(work.job, _inputs(tables), work.options, cli) for _ in range(_REPEATS - 1)]
        run = _median(runs)
        quality = CHECKS[work.job](tables, work.options, run)
        for finished in runs:
            shutil.rmtree(finished.out)
        return run, {"work": work.title} | run.figures() | quality


def _median(runs: list[Measured]) -> Measured:
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def _inputs(tables: Path) -> list[Path]:
    return sorted(tables.glob("?.csv"))


def peers(bench: Bench) -> Iterator[Row]:
    """Each job and its peer in turn, on the same tables."""
    for work, peer, command in works.SIDE_BY_SIDE:
        if not bench.chosen([work]):
            continue
        with bench.nodes() as nodes:
            run, row = bench.measure(nodes, work)
        theirs = bench.peer(command, bench.tables(work))
        seconds = theirs.get("call_seconds", theirs["seconds"])
        yield row | {
            "peer": peer,
            "peer seconds": round(seconds, 1),
            "peer MB": round(theirs["bytes"] / 1e6, 1),
            "peer F1": theirs["result"].get("f1"),
            "times faster": round(seconds / run.seconds, 1),
        }


def _each_on_new_nodes(bench: Bench, candidates: list[Work]) -> Iterator[Row]:
    for work in bench.chosen(candidates):
        with bench.nodes() as nodes:
            yield bench.measure(nodes, work)[1]


def bucketize(bench: Bench) -> Iterator[Row]:
    """The main job at full width."""
    return _each_on_new_nodes(bench, works.MAIN_JOB)


def owners(bench: Bench) -> Iterator[Row]:
    """The main job with two, three and four tables."""
    return _each_on_new_nodes(bench, works.OWNERS)


def queries(bench: Bench) -> Iterator[Row]:
    """A join, a filter and 200 groups."""
    return _each_on_new_nodes(bench, works.QUERIES)


def large(bench: Bench) -> Iterator[Row]:
    """Tens of millions of rows."""
    return _each_on_new_nodes(bench, works.LARGE)


def rates(bench: Bench) -> Iterator[Row]:
    """OT and garbling between two nodes, on one thread each."""
    with bench.nodes() as nodes:
        inputs = _inputs(bench.tables(works.psi(10)))
        runs = [nodes.run("rates", inputs, {"engine": "yao"}).reports[0]["rates"] for _ in range(_REPEATS)]
    for name in runs[0]:
        yield {"work": name, "millions a second": statistics.median(run[name] for run in runs)}


def far(bench: Bench) -> Iterator[Row]:
    """Through a relay of 100 Mbit/s each way and 40 ms a round trip."""
    with bench.nodes() as near_nodes, bench.nodes(far=True) as far_nodes:
        for work in bench.chosen(works.FAR):
            near = bench.measure(near_nodes, work, once=True)[0]
            run, row = bench.measure(far_nodes, work, once=True)
            allowed = 1.3 * 8 * run.bytes / FAR_BITS_A_SECOND + near.seconds + 10
            yield row | {"on loopback": round(near.seconds, 2), "budget": round(allowed, 1)}


def modes(bench: Bench) -> Iterator[Row]:
    """Every job and mode at --rows, with the analyst's wait through the Python API and the CLI."""
    with bench.nodes() as nodes:
        for work in bench.chosen(works.modes(bench.rows)):
            run, row = bench.measure(nodes, work, once=bench.rows > 10_000)
            row["API wait"] = round(run.wall, 2)
            if run.seconds < _CLI_BELOW_SECONDS:
                row["CLI wait"] = round(bench.measure(nodes, work, cli=True, once=True)[0].wall, 2)
            yield row


def modelling(bench: Bench) -> Iterator[Row]:
    """From buckets to scores at --rows. The tests check these jobs' results."""
    work = works.bucketize(bench.rows, 10, label="bad", reveal_edges=True)
    inputs = _inputs(bench.tables(work))
    with bench.nodes() as nodes:
        plain = nodes.run(work.job, inputs, work.options | {"reveal_edges": False})
        buckets = nodes.run(work.job, inputs, work.options)
        shares = [buckets.out / name / "buckets.shares" for name in NAMES]
        woe, scorecard = (nodes.run(job, shares, {}) for job in ("woe-iv", "train-scorecard"))
        model, peer_model = (scorecard.out / name / "model.json" for name in NAMES)
        score = nodes.run(
            "score", inputs, {"id": "id", "result_to": "a", "model": model, "peer_model": peer_model}
        )
    runs = {work.title: plain, "with --reveal-edges": buckets, "woe-iv": woe, "train-scorecard": scorecard}
    for title, run in (runs | {"score": score}).items():
        yield {"work": title} | run.figures()


def trees(bench: Bench) -> Iterator[Row]:
    """One more tree on 100,000 matched rows, beside SecureBoost."""
    work = replace(works.bucketize(100_000, 10, label="bad"), overlap=1)
    tables = bench.tables(work)
    with bench.nodes() as nodes:
        buckets = nodes.run(work.job, _inputs(tables), work.options)
        shares = [buckets.out / name / "buckets.shares" for name in NAMES]
        few, many = (nodes.run("train-trees", shares, {"trees": count}) for count in (1, 6))
    seconds = (many.seconds - few.seconds) / 5
    theirs = bench.peer("sf_trees.py --method sgb --goss --trees 3 --holdout 0.001", tables)
    yield {
        "work": "a tree of depth 4",
        "seconds": round(seconds, 2),
        "MB": round((many.bytes - few.bytes) / 5e6, 1),
        "peer seconds": theirs["seconds_per_tree"],
        "peer MB": round(theirs["bytes_per_tree"] / 1e6, 1),
        "times faster": round(theirs["seconds_per_tree"] / seconds, 1),
    }


def previous(bench: Bench) -> Iterator[Row]:
    """Every job that release 0.2.0 has, at --rows, and that release in turn. It needs a git clone."""
    releases = {"": CURRENT, " in 0.2.0": PREVIOUS}

    def compare(work: Work, inputs: dict[str, list[Path]], options: dict[str, Row]) -> dict[str, Measured]:
        runs: dict[str, list[Measured]] = {name: [] for name in releases}
        while len(runs[""]) < (_REPEATS if all(r.seconds < _REPEAT_BELOW_SECONDS for r in runs[""]) else 1):
            for name, release in releases.items():
                runs[name].append(release.run(work.job, inputs[name], options[name], bench.scratch))
        return {name: _median(each) for name, each in runs.items()}

    def row(work: Work, runs: dict[str, Measured]) -> Row:
        figures = {
            key + name: run.figures()[key]
            for key in ("seconds", "MB", "rounds")
            for name, run in runs.items()
        }
        return {"work": work.title} | figures

    made: dict[str, dict[str, Measured]] = {}
    for work in bench.chosen(works.in_both_releases(bench.rows)):
        inputs = dict.fromkeys(releases, _inputs(bench.tables(work)))
        options = dict.fromkeys(releases, work.options)
        if work.job in ("woe-iv", "train-scorecard"):
            inputs = {
                name: sorted(run.out.glob("?/buckets.shares")) for name, run in made["psi-bucketize"].items()
            }
        if work.job == "score":
            for name, run in made["train-scorecard"].items():
                models = zip(("model", "peer_model"), sorted(run.out.glob("?/model.json")), strict=True)
                options[name] = work.options | dict(models)
        made[work.job] = compare(work, inputs, options)
        yield row(work, made[work.job])
    if not bench.only:
        rates = {
            f"millions a second{name}": each.hashed_ots(bench.scratch) for name, each in releases.items()
        }
        yield {"work": "hashed OTs"} | {name: round(rate) for name, rate in rates.items()}


def start(bench: Bench) -> Iterator[Row]:
    """Whole commands, with compiled kernels on disk."""
    for command in ("--help", "demo"):
        times = []
        for _ in range(_REPEATS):
            started = time.perf_counter()
            subprocess.run([MPC, command], check=True, capture_output=True, cwd=bench.scratch)
            times.append(time.perf_counter() - started)
        yield {"work": f"mpc {command}", "seconds": round(statistics.median(times), 2)}


SUITES = {
    suite.__name__: suite
    for suite in (
        peers,
        bucketize,
        owners,
        queries,
        rates,
        far,
        modes,
        modelling,
        trees,
        previous,
        start,
        large,
    )
}
