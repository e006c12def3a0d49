"""A job's plan: its steps and their traffic, from a dry run on the public shapes alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from mpcnode.compute.party import Party, Settings
from mpcnode.errors import MpcError
from mpcnode.jobs.spec import Shape
from mpcnode.jobs.view import View
from mpcnode.net.channel import Channel
from mpcnode.ot.transfers import Transfers
from mpcnode.shared.clear import ClearTable
from mpcnode.shared.owner import Owner
from mpcnode.shared.parcel import Parcel
from mpcnode.shared.schema import Roster
from mpcnode.shared.session import Session, Step
from mpcnode.shared.upload import Upload

_START = Step("Starting oblivious transfers", 1_100_000)


def plan(view: View, settings: Settings) -> list[Step]:
    """Empty for a job that goes past the table layer."""
    if view.job.traffic:
        return []
    channel = Channel(_NoPeer())
    party = Party(0, channel, Transfers(channel, 0), settings, frozenset())
    session = Session(party, view.roster, owners_of(view.roster, view.owners, {}, {}, 0), view.declared)
    view.job.run(view.run("", session, Path(), lambda: None), None)
    return session.steps


def allowed_openings(view: View, steps: list[Step]) -> frozenset[tuple[str, str]]:
    """What the job declares, and the noise that the table layer declares for its own steps."""
    return view.declared | {(step.noise, node) for step in steps if step.noise for node in view.roster.nodes}


def expected_traffic(view: View) -> list[Step]:
    """What the two nodes send each other, for --dry-run."""
    if view.job.traffic:
        shapes = sorted(view.owners.items(), key=lambda named: named[0] != view.name)
        return [Step("Computing", view.job.traffic(view.options, shapes[0][1], shapes[1][1]))]
    steps = plan(view, Settings(engine=view.options.engine))
    return [_START, *steps] if any(step.needs_ots for step in steps) else steps


def owners_of(
    roster: Roster,
    shapes: Mapping[str, Shape],
    tables: Mapping[str, ClearTable | None],
    halves: Mapping[str, Parcel],
    index: int,
) -> list[Owner]:
    """As node `index` sees them, which holds these tables and these halves of uploads."""
    return [
        Owner(
            name,
            shape.rows,
            shape.types,
            roster.nodes.index(name) if name in roster.nodes else None,
            tables.get(name),
            Upload(name, halves[name], index) if name in halves else None,
        )
        for name, shape in shapes.items()
    ]


class _NoPeer:
    def send(self, frame: bytes) -> NoReturn:
        self.receive()

    def receive(self) -> NoReturn:
        raise MpcError("A job that goes past the table layer must state its `traffic`. This is a bug.")

    def close(self) -> None:
        pass
