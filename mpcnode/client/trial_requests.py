"""Every party's side of a trial, from the one set of options that its user gives."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mpcnode.client.folder import TRIAL_PARTIES
from mpcnode.client.request import JobRequest, TableInput, open_input
from mpcnode.errors import InputError
from mpcnode.jobs.options import JobOptions, Own, flag, split_trial
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import SampleRun
from mpcnode.node.policy.consent import check_parties, check_roster


def trial_requests(
    job: str,
    a: TableInput | None,
    b: TableInput | None,
    values: Mapping[str, Any],
    contributors: Mapping[str, TableInput] | None = None,
    own_values: Mapping[str, Mapping[str, Any]] | None = None,
) -> tuple[JobRequest, ...]:
    """a's, b's, then the contributors'.

    In `values`, `peer_x` is b's own value for `x`. A contributor's own values are under its name.
    """
    kind, own_values = load_job(job).options, own_values or {}
    contributors = {**_earlier_contributors(a, b), **(contributors or {})}
    names = (*TRIAL_PARTIES, *contributors)
    if taken := [name for name in contributors if name.lower() in TRIAL_PARTIES]:
        raise InputError(f"In a trial, a and b compute. Give --party another name than {taken[0]}.")
    check_roster(job, names, None, True)
    if sum(table is not None for table in (a, b)) + len(contributors) < 2:
        raise InputError("A trial needs at least two tables, from --input, --peer-input and --party.")
    if strangers := sorted(own_values.keys() - contributors.keys()):
        raise InputError(f"--party-option names {strangers[0]!r}, which no --party does.")

    first, second = split_trial(kind, kind.with_files_read(values))
    _, common = split_trial(kind, first)
    if a is None and (name := min(first.keys() - common.keys(), default=None)):
        raise InputError(
            f"{flag(name)} is a's alone, and a has no table. Use --party-option NAME.{flag(name)[2:]}=…."
        )
    requests = [JobRequest(job, a, first, TRIAL_PARTIES[0]), JobRequest(job, b, second, TRIAL_PARTIES[1])]
    for name, table in contributors.items():
        own = own_values.get(name, {})
        _check_own(kind, own)
        requests.append(JobRequest(job, table, common | _files_beside(requests, name) | dict(own), name))
    for request in requests:
        _check_complete(request, first)
        check_parties(request.options(), names)
        for file in request.paths():
            if not file.is_fifo():
                open_input(file).close()
    return tuple(requests)


def step_files(step: SampleRun, tables: Path, last_result: Path) -> dict[str, Path]:
    """A sample's trial run takes these files, by option: "input", "peer_input" and so on."""
    files = {}
    for prefix, party in zip(("", "peer_"), TRIAL_PARTIES, strict=True):
        files[f"{prefix}input"] = tables / f"{party}.csv"
        files |= {prefix + name: last_result / party / result for name, result in step.takes.items()}
    return files


def _check_own(kind: type[JobOptions], values: Mapping[str, Any]) -> None:
    own = kind.marked(Own)
    if name := min(values.keys() - own.keys(), default=None):
        choices = ", ".join(flag(option)[2:] for option in own)
        raise InputError(
            f"--party-option cannot set {flag(name)[2:]!r}. A party's own options are: {choices}."
        )


def _check_complete(request: JobRequest, first: Mapping[str, Any]) -> None:
    fields = load_job(request.job).options.model_fields
    for name in first.keys() - request.values.keys() if request.input else ():
        if name in fields and fields[name].is_required():
            party, own = request.party, f"--party-option {request.party}.{flag(name)[2:]}=…"
            mend = flag(f"peer_{name}") if party == TRIAL_PARTIES[1] else own
            raise InputError(f"{flag(name)} is a's alone. Give {party}'s with {mend}.")


def _earlier_contributors(a: TableInput | None, b: TableInput | None) -> dict[str, TableInput]:
    """The other owners of a share file from an earlier trial, whose files lie beside a's."""
    if not (isinstance(a, Path) and a.suffix == ".shares" and a.is_file() and b):
        return {}
    beside = {
        path.parent.name: path
        for path in a.absolute().parent.parent.glob("*/*.shares")
        if path.name == a.name
    }
    if not beside.keys() - {*TRIAL_PARTIES}:
        return {}
    from mpcnode.sharefile.format import read_shares

    return {name: beside[name] for name in read_shares(a).contributors if name in beside}


def _files_beside(requests: list[JobRequest], contributor: str) -> dict[str, str]:
    """Where a gives OUT/a/model.json, a contributor c gives OUT/c/model.json."""
    found = {}
    for request in requests[: len(TRIAL_PARTIES)]:
        for option, path in request.files().items():
            sibling = path.absolute().parent.parent / contributor / path.name
            if path.absolute().parent.name == request.party and sibling.is_file():
                found[option] = str(sibling)
    return found
