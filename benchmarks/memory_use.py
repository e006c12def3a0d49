"""What jobs take beside what their node books for them: `python -m benchmarks.memory_use ROWS…`.

Taken is how far a job raises the resident memory of a node and its worker, once its kernels are loaded.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks import works
from benchmarks.nodes import NAMES, Measured, Nodes
from benchmarks.suites import Bench

_FIRST_ROWS = 1000  # a first pass, which loads the kernels
_IDLE_SECONDS = 1.2  # by when a node has returned what the last job freed
_NOTE_BYTES = 1000


def _works(rows: int) -> list[works.Work]:
    return [
        works.psi(rows),
        works.psi(rows, "--count-only", count_only=True),
        works.psi(rows, "wide cells"),
        works.bucketize(rows, 2),
        works.bucketize(rows, 10, "modelling", label="bad", reveal_edges=True),
        works.bucketize(rows, 10, "256 buckets, modelling", label="bad", buckets=256),
        works.avf(rows),
        works.avf(rows, "--output shares", output="shares"),
        works.query(rows),
        works.fuzzy(rows),
        works.fuzzy(rows, "long text", kind="people-long"),
    ]


def _runs(bench: Bench, nodes: Nodes, work: works.Work) -> Iterator[tuple[str, Measured]]:
    def run(job: str, inputs: list[Path], **options: Any) -> Measured:
        time.sleep(_IDLE_SECONDS)
        return nodes.run(job, inputs, options)

    tables = [bench.tables(work) / f"{name}.csv" for name in NAMES]
    if "wide" in work.note:
        for table in tables:
            pl.read_csv(table).with_columns(note=pl.lit("x" * _NOTE_BYTES)).write_csv(
                table.with_stem(f"wide_{table.stem}")
            )
        tables = [table.with_stem(f"wide_{table.stem}") for table in tables]
    yield work.job, (first := run(work.job, tables, **work.options))
    if "modelling" not in work.note:
        return
    shares = [first.out / name / "buckets.shares" for name in NAMES]
    yield "woe-iv", run("woe-iv", shares)
    trainings: dict[str, dict[str, Any]] = {"train-trees": {"trees": 2}, "train-scorecard": {}}
    for job, options in list(trainings.items())[
        : 1 if "buckets" in work.note else 2
    ]:  # which would take long
        yield job, (trained := run(job, shares, **options))
        model, peer_model = (next((trained.out / name).glob("model.*")) for name in NAMES)
        if work.options.get("reveal_edges"):
            given = {"id": "id", "model": model, "peer_model": peer_model}
            yield f"score, after {job}", run("score", tables, result_to="a", **given)
            yield f"evaluate, after {job}", run("evaluate", tables, label="bad", **given)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="+")
    parser.add_argument("--only", default="", help="run only the works whose title holds this text")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="mpc-benchmark-") as scratch:
        bench = Bench(Path(scratch), 1, given.only, 0)
        for work in bench.chosen(_works(_FIRST_ROWS)):
            with bench.nodes() as nodes:
                list(_runs(bench, nodes, work))
                for rows in given.rows:
                    sized = next(w for w in _works(rows) if (w.job, w.note) == (work.job, work.note))
                    for job, run in _runs(bench, nodes, replace(sized, overlap=1)):
                        lines = (nodes.folder / NAMES[0] / "log").read_text().splitlines()
                        booked = json.loads([line for line in lines if "memory booked" in line][-1])
                        figures = {key: booked[key] for key in ("rows", "cells")}
                        figures |= {"booked MB": booked["mb"], "taken MB": run.taken_mb}
                        print(json.dumps({"work": sized.title, "job": job} | figures), flush=True)


if __name__ == "__main__":
    main()
