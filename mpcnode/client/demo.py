"""A job's generated sample: written out, or run as a trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_lowercase
from typing import TYPE_CHECKING

from mpcnode.client.folder import TRIAL_PARTIES, ResultFolder
from mpcnode.client.request import Report, Watcher
from mpcnode.client.trial import Trial
from mpcnode.client.trial_requests import step_files, trial_requests
from mpcnode.errors import InputError
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import Sample, SampleRun
from mpcnode.node.policy.consent import check_roster

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Demo:
    tables: "list[pl.DataFrame]"
    reports: list[Report]
    explanation: list[str]


def run_demo(job: str, out: Path | None, force: bool, watcher: Watcher, parties: int = 2) -> Demo:
    """Without `out`, nothing is kept."""
    load_job(job)
    names = ascii_lowercase[:parties]
    check_roster(job, names, None, True)
    kept = out and ResultFolder(out, force)
    with Trial(job, False, names[2:]) as trial:
        sample = _sample(job)  # while the nodes start
        tables = _write_tables(sample, trial.scratch, names)
        steps, result = sample.steps(job), trial.scratch
        for step in steps:
            files = step_files(step, trial.scratch, result)
            others = {name: trial.scratch / f"{name}.csv" for name in names[2:] if "input" not in step.takes}
            a, b = files.pop("input"), files.pop("peer_input")
            own = {
                name.removeprefix("peer_"): value
                for name, value in step.options.items()
                if name.startswith("peer_")
            }
            requests = trial_requests(
                step.job, a, b, step.options | files, others, dict.fromkeys(others, own)
            )
            if len(steps) > 1:
                watcher.notice(f"Running {step.job}.")
            with kept if kept and step is steps[-1] else ResultFolder(trial.scratch / step.job) as folder:
                reports = trial.run(requests, folder, watcher)
            result = folder.out
        return Demo(
            tables, reports, sample.explain(result) if parties == 2 else _explain_many(result, reports)
        )


def write_sample(job: str, folder: Path) -> list[SampleRun]:
    sample = _sample(job)
    if folder.is_file():
        raise InputError(f"--out names the file {folder}. Give a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    _write_tables(sample, folder, TRIAL_PARTIES)
    return sample.steps(job)


def _sample(job: str) -> Sample:
    if (make := load_job(job).sample) is None:
        raise InputError(f"{job} has no sample tables. See `mpc run {job} --help` for an example.")
    return make()


def _write_tables(sample: Sample, folder: Path, names: Sequence[str]) -> "list[pl.DataFrame]":
    """A contributor's table is like b's, for nine tenths of b's rows."""
    paths = [folder / f"{name}.csv" for name in names]
    if taken := [path for path in paths if path.exists()]:
        raise InputError(f"{taken[0]} exists. Choose another --out.")
    further = (sample.tables[1].sample(fraction=0.9, shuffle=True, seed=n) for n in range(2, len(names)))
    tables = [*sample.tables, *further]
    for path, table in zip(paths, tables, strict=True):
        table.write_csv(path)
    return tables


def _explain_many(out: Path, reports: Sequence[Report]) -> list[str]:
    from mpcnode.sharefile.format import reveal

    contributors = ", ".join(report["party"] for report in reports[2:])
    lines = [
        f"a and b computed. {contributors} sent each of them one sealed share of a table, and ran no node.",
        "Only a and b together could read that. No two parties learned what they alone have in common.",
    ]
    if "buckets.shares" in reports[0]["files"]:
        table = reveal(out / "a", out / "b")
        lines += ["", f"The share files of a and b together (mpc reveal) give {len(table):,} common rows:"]
        rows = [table.columns, *table.head(5).rows()]
        lines += [
            "  ".join(f"{c:>{len(name)}}" for c, name in zip(row, table.columns, strict=True)) for row in rows
        ]
    for report in reports:
        for name in (name for name in report["files"] if name.endswith(".csv")):
            head = (out / report["party"] / name).read_text("utf-8").splitlines()[:4]
            lines += ["", f"{report['party']}'s {name} begins:", *(f"  {line}" for line in head)]
    return lines
