"""The Python API: the jobs of `mpc run`, on paths or data frames.

A job's options are keywords: `--min-matches 100` is `min_matches=100`, and `--id x,y` is `id=["x", "y"]`.
An input that is a database's address takes its query as `input_sql`.
"""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy as np
import polars as pl

from mpcnode.client import party
from mpcnode.client.control import NodeConnection
from mpcnode.client.folder import REPORT, REPORT_PAGE
from mpcnode.client.frames import Schema, arrow_to_file, is_arrow, read_result, to_file, to_polars
from mpcnode.client.preview import Preview, preview_on_node
from mpcnode.client.request import (
    Arrangement,
    JobRequest,
    Report,
    TableInput,
    Watcher,
    party_names,
    user_input,
    user_path,
)
from mpcnode.client.trial import run_trial
from mpcnode.client.trial_requests import trial_requests
from mpcnode.errors import InputError
from mpcnode.jobs.registry import load_job
from mpcnode.node.home.access import find_home
from mpcnode.proto.control_pb2 import JobRecord, NodeStatus

if TYPE_CHECKING:
    import pandas as pd

PathLike: TypeAlias = str | os.PathLike[str]
TableLike: TypeAlias = "PathLike | pl.DataFrame | pl.LazyFrame | pd.DataFrame | ArrowStream"
Parties: TypeAlias = str | Iterable[str]  # the two that compute, then the contributors
Executor: TypeAlias = Literal["threads", "ray"]

_COLUMN_TYPES = {kind.__name__: kind for kind in (int, float, bool, date, datetime)}


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


@dataclass(frozen=True)
class Result:
    """One side's result. If the run had no `out`, its files last as long as this object."""

    folder: Path
    report: Report = field(repr=False)
    _input_schema: Schema = field(repr=False)  # empty unless the input was a data frame
    _keep_alive: object = field(repr=False)

    def table(self, name: str | None = None) -> pl.DataFrame:
        """A CSV result, such as "clean" or "clean.csv". The name can be left out if there is only one."""
        tables = [Path(file).stem for file in self.report["files"] if file.endswith(".csv")]
        matching = [table for table in tables if name in (None, table, f"{table}.csv")]
        if len(matching) != 1:
            raise InputError(
                f"Name one of this result's tables: {', '.join(tables)}."
                if tables
                else f"This result holds no table, only {', '.join(self._files())}."
            )
        file = f"{matching[0]}.csv"
        columns = load_job(self.report["job"]).tables.get(file, (...,))
        if named := self.report.get("column_types", {}).get(file):
            columns = tuple(_COLUMN_TYPES.get(kind, str) for kind in named)
        table = read_result(self.folder / file, self._input_schema, columns)
        return table.cast(dict.fromkeys(self.report.get("figure_columns", ()), pl.Float64))

    def path(self, name: str) -> Path:
        """A result file, such as "buckets.shares" as the input of a follow-on job."""
        if name not in self._files():
            raise InputError(f"This result holds no {name}, only {', '.join(self._files())}.")
        return self.folder / name

    def _files(self) -> list[str]:
        return [*self.report["files"], REPORT, REPORT_PAGE]


class Client:
    """Your own running node. `home` is its home or an analyst's folder, with the default of `mpc`."""

    def __init__(self, home: PathLike | None = None) -> None:
        self._given_home = None if home is None else user_path(home).absolute()
        self.home = find_home(self._given_home)
        self._schemas: dict[str, Schema] = {}  # of the frames given to `submit`

    def run(
        self,
        job: str,
        input: TableLike | None = None,
        *,
        name: str | None = None,
        peer_dataset: str | None = None,
        peer: str | None = None,
        parties: Parties | None = None,
        out: PathLike | None = None,
        force: bool = False,
        wait: float | None = None,
        executor: Executor | None = None,
        lanes: int | None = None,
        **options: Any,
    ) -> Result:
        """Run this side of a job, under a `name` that the peer submits too or against its `peer_dataset`."""
        arrangement = Arrangement(name, peer_dataset, peer, wait, executor, lanes, party_names(parties))
        request, schema = _request(job, input, options, arrangement.parties)
        folder, keep_alive = _destination(out)
        report = party.run(self.home, request, arrangement, folder, force, Watcher())
        return Result(folder, report, schema, keep_alive)

    def submit(
        self,
        job: str,
        input: TableLike | None = None,
        *,
        name: str | None = None,
        peer_dataset: str | None = None,
        peer: str | None = None,
        parties: Parties | None = None,
        wait: float | None = None,
        executor: Executor | None = None,
        lanes: int | None = None,
        **options: Any,
    ) -> JobRecord:
        """Like `run`, but returns once the input has arrived. `fetch` gets the result, by id or name."""
        arrangement = Arrangement(name, peer_dataset, peer, wait, executor, lanes, party_names(parties))
        request, schema = _request(job, input, options, arrangement.parties)
        record, _ = party.detach(self.home, request, arrangement, Watcher())
        self._schemas |= {record.id: schema, record.name: schema}
        return record

    def dry_run(
        self,
        job: str,
        input: TableLike | None = None,
        *,
        peer: str | None = None,
        parties: Parties | None = None,
        **options: Any,
    ) -> Preview:
        """Check the input and say what each side would learn. Sends nothing, and needs no running node."""
        names = party_names(parties)
        return preview_on_node(self._given_home, _request(job, input, options, names)[0], peer, names)

    def fetch(
        self, key: str, *, out: PathLike | None = None, force: bool = False, wait: float | None = None
    ) -> Result:
        """Wait for a job, by its id, run id or name, and get its result."""
        folder, keep_alive = _destination(out)
        report = party.fetch(self.home, key, folder, force, wait, Watcher())
        return Result(folder, report, self._schemas.get(key, {}), keep_alive)

    def jobs(self, key: str = "", *, limit: int = 50) -> list[JobRecord]:
        """Newest first. A `key` is a job's id, run id or name."""
        return party.jobs(self.home, key, limit)

    def cancel(self, key: str) -> list[JobRecord]:
        return party.cancel(self.home, key)

    def status(self, *, check_peers: bool = False) -> NodeStatus:
        with NodeConnection(self.home) as control:
            return control.status(check_peers)


def trial(
    job: str,
    input: TableLike | None = None,
    peer_input: TableLike | None = None,
    *,
    parties: Mapping[str, TableLike] | None = None,
    party_options: Mapping[str, Mapping[str, Any]] | None = None,
    out: PathLike | None = None,
    force: bool = False,
    executor: Executor | None = None,
    lanes: int | None = None,
    **options: Any,
) -> tuple[Result, ...]:
    """Run every side on this machine, on throw-away nodes `a` and `b`. `peer_id` is b's `id`.

    `parties` has the contributors' tables, and `party_options` their own options, both by name.
    Returns the results of a, of b, and of each contributor.
    """

    def read(name: str, table: TableLike) -> TableInput:
        file, schemas[name] = _as_input(table, queries.get(name), f"{name}'s data frame")
        return file

    schemas: dict[str, Schema] = {}
    queries = {"a": options.pop("input_sql", None), "b": options.pop("peer_input_sql", None)}
    a, b = (None if table is None else read(name, table) for name, table in (("a", input), ("b", peer_input)))
    contributors = {name: read(name, table) for name, table in (parties or {}).items()}
    own = {name: _given(values) for name, values in (party_options or {}).items()}
    requests = trial_requests(job, a, b, _given(options), contributors, own)
    folder, keep_alive = _destination(out)
    reports = run_trial(requests, folder, force, Watcher(), executor, lanes)
    return tuple(Result(folder / r["party"], r, schemas.get(r["party"], {}), keep_alive) for r in reports)


def reveal(first: Result | PathLike, second: Result | PathLike) -> pl.DataFrame:
    """The table that both parties' shares of one run hide: from results, result folders or share files."""
    from mpcnode.sharefile.format import reveal as combine

    return combine(
        *(side.folder if isinstance(side, Result) else user_path(side) for side in (first, second))
    )


def _request(
    job: str, table: TableLike | None, options: Mapping[str, Any], parties: tuple[str, ...]
) -> tuple[JobRequest, Schema]:
    if table is None and not parties:
        raise InputError("Give an input. Only a computing party of three or more `parties` may bring none.")
    options = dict(options)
    sql = options.pop("input_sql", None)
    file, schema = (None, {}) if table is None else _as_input(table, sql)
    return JobRequest(job, file, load_job(job).options.with_files_read(_given(options))), schema


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _plain(value) for name, value in options.items() if value is not None}


def _plain(value: Any) -> Any:
    """An option as JSON can carry it: `frame.columns` of pandas, for instance, becomes a list."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return value.item()
    return [*map(_plain, value)] if isinstance(value, Iterable) and not isinstance(value, str) else value


def _as_input(table: TableLike, sql: str | None, name: str = "the data frame") -> tuple[TableInput, Schema]:
    if isinstance(table, str | os.PathLike):
        source = user_input(table, sql)
        return source.absolute() if isinstance(source, Path) else source, {}
    if sql:
        raise InputError("`input_sql` goes with a database's address, not with a data frame.")
    if is_arrow(table):
        return arrow_to_file(table, name)
    frame = to_polars(table)
    return to_file(frame, name), frame.schema


def _destination(out: PathLike | None) -> tuple[Path, object]:
    if out is not None:
        return user_path(out).absolute(), None
    folder = _TemporaryFolder()
    return folder.path, folder


class _TemporaryFolder:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="mpc-result-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
