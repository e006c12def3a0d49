"""A dry run: check the file and say what the job would disclose. Nothing is sent."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mpcnode.client.request import JobRequest, TableInput, collusion_warning, open_input
from mpcnode.errors import InputError, ProtocolError
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import Prepared, Shape, Source
from mpcnode.jobs.view import View
from mpcnode.node.home.access import CONTROL_KEY, find_home
from mpcnode.node.home.folder import Home
from mpcnode.node.policy.consent import check_parties, check_roster
from mpcnode.shared.schema import Roster
from mpcnode.version import VERSION

_OWN_NAME, _PEER_NAME = "OUR-SIDE", "THE-PEER"  # where the real ones are not known

SECURITY_MODEL = [
    "The two parties compute with each other alone. No third party, dealer or shared service takes part, "
    "and the link between them is encrypted and authenticated with certificates that they have exchanged.",
    "The protection holds against a party that runs the software unchanged and then studies all that it has "
    "seen (the semi-honest model), with 128-bit keys and 40-bit statistical security.",
    "It does not hold against a party that alters the software: such a party could falsify the result or "
    "learn more. Work only with a partner who is bound, by contract for instance, not to do so.",
    "Beyond what is listed above, the messages show a party nothing; even their sizes follow from that list. "
    "Their timing is not hidden.",
    "A result can itself say something about a person, and a party can test for a person by choosing its "
    "input. Results and shares of personal data remain personal data.",
    "The software has had no outside audit.",
]

CONTRIBUTORS_MODEL = (
    "{0} and {1} compute. Each other party sends each of them one sealed share of its table. A group of "
    "parties that lacks {0} or {1} learns only what is listed above for its members. {0} and {1} together "
    "can read every upload. All links are encrypted, and authenticated with exchanged certificates."
)


@dataclass(frozen=True)
class Preview:
    """What a job would do, in sentences that can be filed."""

    job: str
    purpose: str
    version: str
    checked_at: str
    options: dict[str, Any]  # those that both sides must give alike
    inputs: dict[str, list[str]]  # by party
    learned: dict[str, list[str]]  # by party
    warnings: list[str]
    security_model: list[str]
    expected_bytes: int  # both directions together
    assumptions: list[str]
    steps: list[tuple[str, int]]  # the plan, with the bytes that each step takes between the nodes
    upload_bytes: dict[str, int]  # by contributor, where its table is at hand
    roles: dict[str, str]  # by party


def preview_trial(requests: Sequence[JobRequest]) -> Preview:
    return _preview(tuple(request.party for request in requests), {r.party: r for r in requests}, [])


def preview_on_node(
    home: Path | None, request: JobRequest, peer: str | None, parties: tuple[str, ...] = ()
) -> Preview:
    """Takes this party's name from its home, if there is one."""
    node = Home(find_home(home))
    has_home = node.config_path.exists() or (home and not (home / CONTROL_KEY).exists())
    assumptions = []
    if parties:
        name = node.config.name if has_home else parties[0]
        if not has_home:
            assumptions.append(f"There is no node.toml here, so this side is taken to be {name}.")
    elif has_home:
        name, peers = node.config.name, list(node.peers())
        if peer is None and len(peers) > 1:
            raise InputError(f"This node trusts {', '.join(peers)}. Pick one with --peer.")
        named = [party for party in request.named_parties().values() if party != name]
        peer = peer or next(iter(peers + named), None)
    elif named := [party for party in request.named_parties().values() if party != peer]:
        name = named[0]
        assumptions.append(f"There is no node.toml here, so this side is taken to be {name}.")
    else:
        name = _OWN_NAME
    if parties:
        check_roster(request.job, parties, name, request.input is not None)
    parties = parties or (name, peer or _PEER_NAME)
    check_parties(request.options(), parties)
    others = " and ".join(party for party in parties if party != name)
    assumptions.append(
        f"The traffic is worked out as if {others} brought a table of the same size."
        if request.input
        else "The plan and its traffic depend on the others' tables, so their dry runs show them."
    )
    return _preview(parties, {name: request}, assumptions)


def _preview(parties: tuple[str, ...], requests: Mapping[str, JobRequest], assumptions: list[str]) -> Preview:
    from mpcnode.jobs.contributor import contribute
    from mpcnode.jobs.plan import expected_traffic

    name, mine = next(iter(requests.items()))
    job, roster, options = load_job(mine.job), Roster.of(parties), mine.options()
    owners = [party for party in roster.parties if party not in requests or requests[party].input]
    certain = () if {_OWN_NAME, _PEER_NAME} & {*parties} else roster.parties
    with_tables = [node for node in roster.nodes if node in owners]
    inputs, shapes, upload_bytes = {party: ["No table: it only computes."] for party in requests}, {}, {}
    with tempfile.TemporaryDirectory(prefix="mpc-dry-run-") as scratch:
        for party, request in requests.items():
            if request.input:
                prepared = _prepare(
                    request, request.input, Path(tempfile.mkdtemp(dir=scratch)), party, certain
                )
                lines = prepared.describe() or [f"{request.input_name}: {prepared.shape.rows:,} rows"]
                inputs[party], shapes[party] = [*lines, *prepared.notices], prepared.shape
                if party in roster.contributors:
                    halves = contribute(mine.job, request.options(), prepared, roster, with_tables)
                    upload_bytes[party] = sum(map(len, halves.values()))
    if own := shapes.get(name):
        shapes = {party: shapes.get(party) or job.assumed_shape(options, own, party) for party in owners}
    view = View(job, options, roster, {party: shapes.get(party, Shape(rows=0)) for party in owners}, name)
    try:
        learned = {party: view.learned(party) for party in parties}
    except ProtocolError:  # the job words them from an input, and none is at hand
        if shapes:
            raise
        learned = {}
        assumptions.append("What each party learns depends on the others' inputs, so their dry runs show it.")
    steps = [(step.name, round(step.bytes)) for step in expected_traffic(view)] if shapes else []
    model = [CONTRIBUTORS_MODEL.format(*roster.nodes), *SECURITY_MODEL[1:]]
    return Preview(
        job=mine.job,
        purpose=job.summary,
        version=VERSION,
        checked_at=datetime.now(UTC).isoformat(timespec="seconds"),
        options=options.agreed(),
        inputs=inputs,
        learned=learned,
        warnings=mine.warnings() + [collusion_warning(roster, party) for party in upload_bytes],
        security_model=model if roster.contributors else SECURITY_MODEL,
        expected_bytes=sum(count for _, count in steps),
        assumptions=assumptions,
        steps=steps,
        upload_bytes=upload_bytes,
        roles={party: "computes" if party in roster.nodes else "contributes" for party in parties},
    )


def _prepare(
    request: JobRequest, table: TableInput, scratch: Path, party: str, parties: tuple[str, ...]
) -> Prepared[Any]:
    files = {name: _on_disk(file, scratch / name) for name, file in request.files().items()}
    source = Source(_on_disk(table, scratch / "input"), request.input_name, scratch, files, party, parties)
    return load_job(request.job).prepare(source, request.options())


def _on_disk(file: TableInput, copy: Path) -> Path:
    """A job reads its input more than once, which a pipe does not allow."""
    with open_input(file) as stream:
        if isinstance(file, Path) and file.is_file():
            return file
        with copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
    return copy
