"""Runs one node's side of a job over a link: agree with the peer, compute, and report."""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from mpcnode.compute.lanes import run_on_threads
from mpcnode.compute.party import Executor, Host, Party, Settings
from mpcnode.errors import ProtocolError, RefusedError
from mpcnode.jobs.agreement import Proposal, check_agreement, check_owners
from mpcnode.jobs.contributor import results_for
from mpcnode.jobs.options import JobOptions
from mpcnode.jobs.plan import allowed_openings, owners_of, plan
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import Prepared, Shape
from mpcnode.jobs.view import View, all_notices
from mpcnode.limits import MAX_LANES, MAX_PARTIES, MAX_ROWS
from mpcnode.net.channel import Channel, Link
from mpcnode.ot.transfers import Transfers
from mpcnode.shared.parcel import Parcel
from mpcnode.shared.schema import Roster
from mpcnode.shared.session import Session

_FAR_SECONDS = 0.005
_PINGS = 5


@dataclass(frozen=True)
class NodeSetup:
    """Where and how this side runs."""

    name: str
    peer_name: str
    lanes: int = os.cpu_count() or 1
    executor: Executor = run_on_threads
    link: Literal["near", "far"] | None = None  # measured unless given
    show_stage: Callable[[str, float], None] = lambda name, done: None
    max_peer_rows: int = MAX_ROWS
    on_hang_up: Callable[[], None] = lambda: None  # from then on, the job no longer needs the peer
    check_peer: Callable[[Shape | None], None] = lambda shape: None  # may refuse what the peer says it brings
    check_sizes: Callable[[Mapping[str, Shape]], None] = lambda shapes: None  # may refuse all the tables
    job_name: str = ""  # as all parties gave it
    uploads: Mapping[str, bytes] = field(default_factory=dict)  # this node's half from each contributor
    deliver: Callable[[str, bytes], None] = lambda contributor, half: None  # its half of that one's results
    aes_slowness: int = 1

    @property
    def roster(self) -> Roster:
        return Roster.of((self.name, self.peer_name, *self.uploads), self.job_name)


class _Hello(BaseModel):
    claim: Proposal
    uploads: dict[str, Proposal] = Field(max_length=MAX_PARTIES)
    lanes: int = Field(ge=1, le=MAX_LANES)
    is_far: int = Field(ge=0, le=1)  # a digit, so that the message has one length
    aes_slowness: int = Field(ge=1, le=100)


def run_job(
    job_name: str,
    options: JobOptions,
    prepared: Prepared[Any] | None,
    link: Link,
    setup: NodeSetup,
    out: Path,
) -> dict[str, Any]:
    """Write this node's results into `out`, and return the fields of report.json that the job knows.

    `prepared` is None on a node that brings no table. The caller aborts the link if this raises.
    """
    job, roster = load_job(job_name), setup.roster
    index = roster.nodes.index(setup.name)
    halves = {name: Parcel.from_bytes(upload, name) for name, upload in setup.uploads.items()}
    mine = Proposal.of(job_name, options, prepared)
    channel = Channel(link.open_lane(0))
    settings, claims = _agree(channel, mine, halves, options, setup)
    shapes = {name: shape for name in roster.parties if (shape := claims[name].shape) is not None}
    check_owners(job_name, roster, shapes)
    setup.check_sizes(shapes)
    view = View(job, options, roster, shapes, setup.name)
    starts: list[tuple[str, float]] = []

    def show_stage(name: str, done: float) -> None:
        starts.append((name, time.perf_counter()))
        setup.show_stage(name, done)

    @cache
    def hang_up() -> None:
        for name in roster.contributors:  # first, so that nobody can time the writing of results by it
            setup.deliver(name, results_for(name, run))
        channel.exchange(np.zeros(1, np.uint8))
        channel.close()
        setup.on_hang_up()

    steps = plan(view, settings)
    declared = frozenset(
        (key, roster.nodes.index(to)) for key, to in allowed_openings(view, steps) if to in roster.nodes
    )
    party = Party(
        index, channel, Transfers(channel, index), settings, declared, Host(link, setup.executor, show_stage)
    )
    owners = owners_of(roster, shapes, {setup.name: prepared.table if prepared else None}, halves, index)
    session = Session(party, roster, owners, view.declared, steps)
    run = view.run(party.public_key().hex(), session, out, hang_up)
    data = prepared and prepared.data
    findings = job.run(run, data) or {}
    if job.write:
        party.stage("Writing results", 0.98)
        findings |= job.write(view.outcome(run.id, job_name, session.results, out, session.kept), data) or {}
    hang_up()  # neither side keeps a result unless both have come this far

    stages: dict[str, float] = {}
    for (name, start), (_, end) in pairwise([*starts, ("", time.perf_counter())]):
        stages[name] = round(stages.get(name, 0) + end - start, 3)
    openings = {(key, roster.nodes[to]) for key, to in party.openings} | session.released
    return (
        view.report(run.id, job_name, prepared)
        | {
            "peer": setup.peer_name,
            "options": options.model_dump(mode="json") | {"lanes": settings.lanes, "link": settings.link},
            "engine": "+".join(sorted(party.engines_used)) or None,
            "peer_rows": run.shapes[1 - index].rows,
            "bytes_sent": channel.traffic.sent,
            "bytes_received": channel.traffic.received,
            "rounds": channel.traffic.rounds,
            "stages": stages,
            "peer_learned": view.learned(setup.peer_name),
            "openings": sorted(map(list, openings)),
        }
        | findings
        | {"notices": all_notices(prepared, findings)}
    )


def _agree(
    channel: Channel, claim: Proposal, halves: Mapping[str, Parcel], options: JobOptions, setup: NodeSetup
) -> tuple[Settings, dict[str, Proposal]]:
    round_trip = _time_round_trip(channel)
    is_far = round_trip > _FAR_SECONDS if setup.link is None else setup.link == "far"
    uploads = {name: Proposal.read(half.header, name) for name, half in sorted(halves.items())}
    mine = _Hello(
        claim=claim,
        uploads=uploads,
        lanes=min(setup.lanes, MAX_LANES),
        is_far=int(is_far),
        aes_slowness=setup.aes_slowness,
    )
    try:
        theirs = _Hello.model_validate(channel.exchange_json(mine.model_dump(mode="json")))
    except ValidationError as failure:
        where = ".".join(str(part) for part in failure.errors()[0]["loc"])[:80].removeprefix("claim.")
        raise ProtocolError(f"The peer's description of its job is past a limit at {where!r}.") from None

    claims = {setup.name: claim, setup.peer_name: theirs.claim} | uploads
    if theirs.uploads != uploads:
        raise RefusedError(
            f"This node and {setup.peer_name} do not hold the two halves of the same uploads. "
            "Agree on --parties, and run again."
        )
    check_agreement(claims, setup.name, setup.max_peer_rows)
    setup.check_peer(theirs.claim.shape)
    settings = Settings(
        lanes=min(mine.lanes, theirs.lanes),
        engine=options.engine,
        aes_slowness=max(mine.aes_slowness, theirs.aes_slowness),
    )
    return replace(settings, link="far" if is_far or theirs.is_far else "near"), claims


def _time_round_trip(channel: Channel) -> float:
    """The least of several. Any two exchanges in a row take one, however far apart the sides started."""
    times = [time.perf_counter()]
    for _ in range(_PINGS):
        channel.exchange(np.zeros(1, np.uint8))
        times.append(time.perf_counter())
    return min(end - start for start, end in zip(times, times[2:], strict=False))
