"""Whole jobs between two threads, with a record of what each side sent."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest

from mpcnode.compute.party import Settings
from mpcnode.jobs.agreement import options_without_table
from mpcnode.jobs.contributor import contribute, receive_results
from mpcnode.jobs.options import FileOption, split_trial
from mpcnode.jobs.plan import allowed_openings, expected_traffic, plan
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.runner import NodeSetup, run_job
from mpcnode.jobs.spec import Source
from mpcnode.jobs.view import View
from mpcnode.net.memory import run_pair
from mpcnode.shared.schema import Roster

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the public data sets are absent")


@dataclass
class Side:
    out: Path
    report: dict
    frames: dict  # lane number -> the frames that this side sent; for a contributor, its upload by node
    view: View
    received: dict | None = None  # a contributor's results, by node

    @property
    def bytes_against_plan(self):
        """Both nodes' traffic, as a multiple of what --dry-run says."""
        planned = sum(step.bytes for step in expected_traffic(self.view))
        return (self.report["bytes_sent"] + self.report["bytes_received"]) / planned

    @property
    def traffic(self):
        """Equal for two runs only if every message had the same size."""
        sizes = {lane: [len(frame) for frame in frames] for lane, frames in self.frames.items()}
        return sizes, self.report["rounds"]


class _RecordingLink:
    def __init__(self, link):
        self.frames = defaultdict(list)
        self.abort = link.abort
        self._link = link

    def open_lane(self, number):
        transport = self._link.open_lane(number)
        send = transport.send

        def record_and_send(frame):
            self.frames[number].append(frame)
            send(frame)

        transport.send = record_and_send
        return transport


def run_both(job_name, a, b, folder, *, lanes=2, link="near", **options):
    """Run a job as a trial would, on two paths or data frames. Results go to a new child of `folder`."""
    values = dict(zip("ab", split_trial(load_job(job_name).options, options), strict=True))
    return tuple(run_parties_of(job_name, {"a": a, "b": b}, values, folder, lanes, link).values())


def run_all(job_name, tables, folder, *, lanes=2, link="near", own=None, knows_roles=False, **options):
    """Like `run_both`, for tables by party. a and b compute, and need not have one. `own` is by party too."""
    values = {name: options | (own or {}).get(name, {}) for name in ["a", "b", *tables]}
    return run_parties_of(job_name, tables, values, folder, lanes, link, knows_roles)


def run_parties_of(job_name, tables, values, folder, lanes, link, knows_roles=False):
    """Also checks that the job opened exactly what it declared."""
    job, roster = load_job(job_name), Roster.of(tuple(values), "test")
    root = Path(tempfile.mkdtemp(dir=folder))
    inputs = {
        name: prepare_party(job, name, roster.parties, tables.get(name), values[name], folder)
        for name in roster.parties
    }
    owners = {name: prepared.shape for name, (_, prepared) in inputs.items() if prepared}
    with_tables = [node for node in roster.nodes if node in owners] if knows_roles else None
    uploads = {name: contribute(job_name, *inputs[name], roster, with_tables) for name in roster.contributors}
    results = {name: {} for name in roster.contributors}
    for name in roster.parties:
        (root / name).mkdir()

    def side(index, memory_link):
        name, peer = "ab"[index], "ba"[index]
        recorder = _RecordingLink(memory_link)
        setup = NodeSetup(
            name,
            peer,
            lanes=lanes,
            link=link,
            job_name=roster.name,
            uploads={contributor: halves[name] for contributor, halves in uploads.items()},
            deliver=lambda contributor, half: results[contributor].update({name: half}),
        )
        report = run_job(job_name, *inputs[name], recorder, setup, root / name)
        view = View(job, inputs[name][0], roster, owners, name)
        openings = {tuple(opening) for opening in report["openings"]}
        assert view.declared <= openings <= allowed_openings(view, plan(view, Settings()))
        return Side(root / name, report, dict(recorder.frames), view)

    sides = dict(zip("ab", run_pair(side), strict=True))
    for name in roster.contributors:
        report = receive_results(job_name, *inputs[name], roster, name, results[name], root / name)
        sent = {node: [half] for node, half in uploads[name].items()}
        sides[name] = Side(root / name, report | {"rounds": 1}, sent, sides["a"].view, results[name])
    return sides


def prepare_party(job, name, parties, table, values, folder):
    if table is None:
        return options_without_table(job.options, values), None
    scratch = Path(tempfile.mkdtemp(dir=folder))
    path = table
    if isinstance(table, pl.DataFrame):
        path = scratch / f"{name}.csv"
        table.write_csv(path)
    files = {field: Path(values[field]) for field in job.options.marked(FileOption) if field in values}
    parsed = job.options.parse(values | {field: str(file) for field, file in files.items()})
    return parsed, job.prepare(Source(Path(path), Path(path).name, scratch, files, name, parties), parsed)
