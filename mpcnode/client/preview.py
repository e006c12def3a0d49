"""A dry run: check the file and say what the job would disclose. Nothing is sent."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mpcnode.client.folder import TRIAL_PARTIES
from mpcnode.client.request import Input, JobRequest, open_input
from mpcnode.errors import InputError
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import Prepared, Source
from mpcnode.jobs.view import View
from mpcnode.node.home.access import CONTROL_KEY, find_home
from mpcnode.node.home.folder import Home
from mpcnode.node.policy.consent import check_parties
from mpcnode.shared.schema import Roster
from mpcnode.version import VERSION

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


def preview_trial(requests: tuple[JobRequest, JobRequest]) -> Preview:
    return _preview(TRIAL_PARTIES, requests, [])


def preview_on_node(home: Path | None, request: JobRequest, peer: str | None) -> Preview:
    """Takes the parties' names from the node's home, if there is one."""
    node = Home(find_home(home))
    assumptions = []
    if node.config_path.exists() or (home and not (home / CONTROL_KEY).exists()):
        name, peers = node.config.name, list(node.peers())
        if peer is None and len(peers) > 1:
            raise InputError(f"This node trusts {', '.join(peers)}. Pick one with --peer.")
        named = [party for party in request.named_parties().values() if party != name]
        peer = peer or next(iter(peers + named), "THE-PEER")
    elif named := [party for party in request.named_parties().values() if party != peer]:
        name = named[0]
        assumptions.append(f"There is no node.toml here, so this side is taken to be {name}.")
    else:
        name = "OUR-SIDE"
    peer = peer or "THE-PEER"
    check_parties(request.options(), (name, peer))
    assumptions.append(f"The traffic is worked out as if {peer} brought a table of the same size.")
    return _preview((name, peer), [request], assumptions)


def _preview(names: tuple[str, str], requests: Sequence[JobRequest], assumptions: list[str]) -> Preview:
    mine = requests[0]
    job = load_job(mine.job)
    with tempfile.TemporaryDirectory(prefix="mpc-dry-run-") as scratch:
        prepared = [_prepare(request, Path(tempfile.mkdtemp(dir=scratch))) for request in requests]
        inputs = {
            name: [*(side.describe() or [f"{request.input_name}: {side.shape.rows:,} rows"]), *side.notices]
            for name, request, side in zip(names, requests, prepared, strict=False)
        }
    options = mine.options()
    from mpcnode.jobs.plan import expected_traffic

    roster, shapes = Roster.of(names), dict(zip(names, (prepared[0].shape, prepared[-1].shape), strict=True))
    view = View(job, options, roster, {name: shapes[name] for name in roster.nodes}, names[0])
    steps = expected_traffic(view)
    return Preview(
        job=mine.job,
        purpose=job.summary,
        version=VERSION,
        checked_at=datetime.now(UTC).isoformat(timespec="seconds"),
        options=options.agreed(),
        inputs=inputs,
        learned={name: view.learned(name) for name in names},
        warnings=mine.warnings(),
        security_model=SECURITY_MODEL,
        expected_bytes=round(sum(step.bytes for step in steps)),
        assumptions=assumptions,
    )


def _prepare(request: JobRequest, scratch: Path) -> Prepared[Any]:
    files = {name: _on_disk(file, scratch / name) for name, file in request.files().items()}
    source = Source(_on_disk(request.input, scratch / "input"), request.input_name, scratch, files)
    return load_job(request.job).prepare(source, request.options())


def _on_disk(file: Input, copy: Path) -> Path:
    """A job reads its input more than once, which a pipe does not allow."""
    with open_input(file) as stream:
        if isinstance(file, Path) and file.is_file():
            return file
        with copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
    return copy
