"""Offers: what this node lets a peer's request do."""

import json
import logging
import math
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mpcnode.errors import InputError, MpcError, RefusedError
from mpcnode.jobs.noise_options import FINGERPRINT, NoiseOptions
from mpcnode.jobs.options import FileFor, FileOption, JobOptions, Own, flag
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import Shape, Spending
from mpcnode.limits import MAX_ROWS
from mpcnode.node.home.config import Offer, OfferedJob, read_config
from mpcnode.node.home.folder import Home
from mpcnode.node.policy.budget import Ledger
from mpcnode.node.policy.consent import check_allowed, check_explicit, check_parties
from mpcnode.node.records.audit import audit, log
from mpcnode.node.records.failures import for_users
from mpcnode.node.records.store import Store
from mpcnode.node.workers.orders import INPUT, Hooks, ReadOrder
from mpcnode.node.workers.pool import Workers
from mpcnode.proto.peer_pb2 import Ask
from mpcnode.tables.sources import Export, locate_input


@dataclass(frozen=True)
class ApprovedJob:
    """A job that this side has consented to."""

    job: str
    options: JobOptions
    files: Mapping[str, Path | Export]  # INPUT, and the file options by field name; none if it only computes
    input_name: str
    executor: str = ""
    lanes: int = 0
    max_peer_rows: int = MAX_ROWS
    contributors: tuple[str, ...] = ()  # in the order of their names
    charge: Callable[[Spending | None], None] = lambda spending: None  # to an offer's privacy budget
    check_peer: Callable[[Shape | None], None] = lambda shape: None

    @property
    def has_table(self) -> bool:
        return INPUT in self.files

    def read_order(self, scratch: Path, party: str, parties: tuple[str, ...] = ()) -> ReadOrder:
        return ReadOrder(self.job, self.options, self.files, self.input_name, scratch, party, parties)


def read_options(text: str) -> dict[str, Any]:
    try:
        values = json.loads(text or "{}")
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise InputError("The job's options are not a JSON object.")
    return values


class Offers:
    def __init__(self, home: Home, store: Store) -> None:
        self._home = home
        self._store = store
        self._ledger = Ledger(home)
        self._text_read = b""
        self._reloading = threading.Lock()
        self.problems: list[str] = []  # why the last change to node.toml is not, or not wholly, in force

    def validate(self, workers: Workers) -> None:
        """Check each offer's options, and read its input as a job would."""
        for name, offer in self._home.config.offers.items():
            for approved, where in self._validate_offer(name, offer):
                self._validate_input(approved, where, workers)

    def reload(self) -> None:
        """Take the offers as node.toml has them now. One that has become wrong stays as it was."""
        with self._reloading:
            try:
                text = self._home.config_path.read_bytes()
            except OSError:  # as while an editor replaces it
                return
            if text == self._text_read and not self.problems:
                return
            before = self._home.config
            offers, problems = self._read_offers(before.offers)
            self._home.config = before.model_copy(update={"offers": offers})
            for problem in {*problems} - {*self.problems}:
                log("offers not reloaded", logging.WARNING, reason=problem)
            self._text_read, self.problems = text, problems
            if offers != before.offers:
                with suppress(OSError):
                    audit(self._home.path, "offers reloaded", offers=list(offers))

    def _read_offers(self, before: dict[str, Offer]) -> tuple[dict[str, Offer], list[str]]:
        try:
            wanted = read_config(self._home.config_path).offers
        except InputError as error:
            return before, [f"{error} The offers stay as they were."]
        offers, problems = {name: before[name] for name in wanted if name in before}, []
        for name, offer in wanted.items():
            try:
                if offer != before.get(name):
                    self._validate_offer(name, offer)
                    offers[name] = offer
            except InputError as error:
                problems.append(f"{error} The change is not in force.")
        return offers, problems

    def _validate_offer(self, name: str, offer: Offer) -> list[tuple[ApprovedJob, str]]:
        """Returns the jobs whose input is at hand, each with how an error about it begins."""
        jobs = []
        for job, terms in offer.jobs.items():
            where = f"{self._home.config_path}: the offer {name} is wrong for {job}"
            try:
                approved = self._validate_terms(offer, job, self._with_files_read(job, terms))
            except InputError as error:
                raise InputError(f"{where}. {error}") from None
            if not terms.from_run:
                jobs.append((approved, where))
        return jobs

    def admit(self, peer: str, ask: Ask) -> ApprovedJob:
        """The job for a peer's request. The text of a RefusedError goes to that peer."""
        self.reload()
        offer = self._home.config.offers.get(ask.dataset)
        if offer is None or peer not in offer.peers:
            raise RefusedError("It offers you no data set of that name.")
        terms = offer.jobs.get(ask.job)
        if terms is None:
            raise RefusedError(f"It offers {ask.dataset} only for {', '.join(offer.jobs)}.")
        terms = self._with_files_read(ask.job, terms)
        try:
            options = self._agree(ask.job, terms, read_options(ask.options_json))
            check_parties(options, [self._home.config.name, peer])
        except InputError as error:
            raise RefusedError(f"The options are not valid for this offer. {error}") from None
        try:
            files = self._files(offer, terms, options)
        except InputError:
            raise RefusedError("Its data cannot be read at present.") from None
        if terms.from_run:
            folder = self._earlier_results(peer, ask)
            files |= {name: folder / result for name, result in terms.from_run.items()}
        if ask.rows > offer.max_peer_rows:
            raise RefusedError(f"Its offer takes inputs of at most {offer.max_peer_rows:,} rows.")
        if self._store.runs_in_last_day(ask.dataset) >= offer.runs_per_day:
            raise RefusedError(f"Its daily limit of {offer.runs_per_day} for {ask.dataset} has been reached.")
        if isinstance(options, NoiseOptions) and not options.exact and not ask.noise_fingerprint:
            # It cannot be a free rerun. A refusal after the data is read would make probing it free.
            self._ledger.check(ask.dataset, peer, options.epsilon)
        charge = partial(self._charge, peer, ask)
        return ApprovedJob(
            ask.job,
            options,
            files,
            files[INPUT].name,
            max_peer_rows=offer.max_peer_rows,
            charge=charge,
            check_peer=partial(_check_fingerprint, ask),
        )

    def _charge(self, peer: str, ask: Ask, spending: Spending | None) -> None:
        """Only the input tells whether a run repeats an earlier one, so this follows `admit`."""
        if spending is None or math.isinf(spending.epsilon):  # by offering --exact, the owner waives ε
            return
        fingerprints = spending.fingerprint, ask.noise_fingerprint
        rerun_key = json.dumps(fingerprints) if all(fingerprints) else None
        self._ledger.charge(ask.dataset, peer, ask.job, spending.epsilon, rerun_key)

    def _with_files_read(self, job: str, terms: OfferedJob) -> OfferedJob:
        """Such as `sql_file`, which stands for `sql`. Only node.toml, never a peer, names these files."""
        kind, values = load_job(job).options, terms.model_dump()
        paths = {
            name: str(self._home.path / str(values[name])) for name in kind.marked(FileFor) if name in values
        }
        return OfferedJob.model_validate(kind.with_files_read(values | paths))

    def _agree(self, job: str, terms: OfferedJob, theirs: dict[str, Any]) -> JobOptions:
        left = load_job(job).options.left_to_peer((terms.model_extra or {}) | terms.one_of)
        free = {name: theirs[name] for name in left if name in theirs}
        picked, needs = {}, {}
        for name, choices in terms.one_of.items():
            fits = (c for c in choices if _parse(job, terms, {name: c}).agreed()[name] == theirs.get(name))
            picked[name] = next(fits, None)
            if picked[name] is None:
                picked[name], needs[name] = choices[0], " or ".join(map(_as_typed, choices))
        options = _parse(job, terms, picked, free)
        for name, value in options.agreed().items():
            if theirs.get(name) != value:
                needs.setdefault(name, _as_typed(value))
        if needs:
            listed = ", and ".join(f"{flag(name)} to be {value}" for name, value in needs.items())
            raise RefusedError(f"Its offer needs {listed}.")
        return options

    def _earlier_results(self, peer: str, ask: Ask) -> Path:
        for record in self._store.find(ask.source_run, 100) if ask.source_run else ():
            wanted = (ask.source_run, "offer", ask.dataset, peer)
            if (record.run_id, record.kind, record.name, record.peer) == wanted:
                return self._home.results_path / record.run_id
        raise RefusedError(f"Your input does not come from an earlier run of yours against {ask.dataset}.")

    def _files(self, offer: Offer, terms: OfferedJob, options: JobOptions) -> dict[str, Path | Export]:
        names = {name: getattr(options, name) for name in options.marked(FileOption)}
        sql = terms.input_sql or (None if terms.input else offer.input_sql)
        table = locate_input(terms.input or offer.input, sql, self._home.path)
        return {name: self._home.path / path for name, path in names.items() if path} | {INPUT: table}

    def _validate_terms(self, offer: Offer, job: str, terms: OfferedJob) -> ApprovedJob:
        kind, config = load_job(job).options, self._home.config
        if unknown := set(terms.from_run) - {INPUT, *kind.marked(FileOption)}:
            raise InputError(f"from_run names {min(unknown)}, which is not one of the job's files.")
        if unknown := set(terms.one_of) & {*kind.marked(Own), *(terms.model_extra or {})}:
            raise InputError(f"one_of names {min(unknown)}, which is not the peer's to choose.")
        for choice in [{}, *({name: c} for name, choices in terms.one_of.items() for c in choices)]:
            options = _parse(job, terms, choice)
            check_explicit(options)
            check_allowed(options, config.allow)
            check_parties(options, [config.name, *offer.peers])
        files = self._files(offer, terms, options)
        for name, path in files.items():
            if name not in terms.from_run and isinstance(path, Path) and not path.is_file():
                raise InputError(f"There is no file {path}.")
        return ApprovedJob(job, options, files, files[INPUT].name)

    def _validate_input(self, approved: ApprovedJob, where: str, workers: Workers) -> None:
        with tempfile.TemporaryDirectory(dir=self._home.work_path) as scratch, workers.lent() as worker:
            try:
                worker.load(Hooks(), approved.job, None)
                worker.prepare(Hooks(), approved.read_order(Path(scratch), self._home.config.name))
            except InputError as error:
                # The message may quote cells, and a node's standard error is usually a log.
                command = f"mpc run {approved.job} --dry-run"
                hint = f"To see why, run `{command}` on {approved.input_name} with its options."
                raise InputError(f"{where}. {error if sys.stderr.isatty() else hint}") from None
            except Exception as error:
                raise MpcError(f"{where}. {for_users(error, '', self._home.path)}") from None


def _check_fingerprint(ask: Ask, shape: Shape | None) -> None:
    """Or a partner could ask for a free rerun, and then draw fresh noise."""
    if ask.noise_fingerprint and ask.noise_fingerprint != (shape and shape.public.get(FINGERPRINT)):
        raise RefusedError("The peer's input is not the one for which its budget was charged.")


def _as_typed(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key}={item}" for key, item in value.items()]
    if value is None or isinstance(value, bool) or value == []:
        return "given" if value else "left out"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _parse(
    job: str, terms: OfferedJob, picked: dict[str, Any], free: dict[str, Any] | None = None
) -> JobOptions:
    files = {name: result for name, result in terms.from_run.items() if name != INPUT}
    firsts = {name: choices[0] for name, choices in terms.one_of.items()}
    kind: type[JobOptions] = load_job(job).options
    return kind.parse((free or {}) | (terms.model_extra or {}) | files | firsts | picked)
