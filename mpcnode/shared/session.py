"""One node's side of a run on the table layer: its plan, and `release`, through which every result leaves."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from mpcnode.arrays import Rows
from mpcnode.compute.lanes import run_in_turn, run_lanes
from mpcnode.compute.opening import open_rows
from mpcnode.compute.party import Party
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.packing import clear_above
from mpcnode.errors import MpcError
from mpcnode.protocols.orders import OT_BITS
from mpcnode.shared.clear import Cells
from mpcnode.shared.kept import Kept
from mpcnode.shared.owner import Owner
from mpcnode.shared.results import Results
from mpcnode.shared.schema import Roster

LANE_ROWS = 30_000  # below this, starting lanes takes longer than they save

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


class Step(NamedTuple):
    name: str  # as the user is told it
    bytes: float  # in both directions together
    needs_ots: bool = True  # the first such step pays to start them
    noise: str | None = None  # the key under which it opens, to the nodes, values that no data affects


@dataclass
class Session:
    """A job runs twice. A dry run has no peer and no data: each operation only adds its step to the plan."""

    party: Party
    roster: Roster
    owners: list[Owner]  # the nodes that bring a table, then the contributors
    declared: Collection[tuple[str, str]]  # each disclosure's key, with each party that it is for
    plan: list[Step] | None = None  # None in the dry run that makes it
    steps: list[Step] = field(default_factory=list)  # those begun so far
    results: Results = field(default_factory=Results)  # this node's
    for_contributors: dict[str, Results] = field(default_factory=dict)  # this node's shares of theirs
    released: set[tuple[str, str]] = field(default_factory=set)
    kept: Kept | None = None

    @property
    def is_dry(self) -> bool:
        return self.plan is None

    def begin(self, name: str, traffic: float, needs_ots: bool = True, noise: str | None = None) -> bool:
        """Start a step. Returns whether to carry it out."""
        if self.plan is not None:
            total = sum(step.bytes for step in self.plan)
            self.party.stage(name, min(0.97, sum(step.bytes for step in self.steps) / max(1, total)))
        self.steps.append(Step(name, traffic, needs_ots and traffic > 0, noise))
        return not self.is_dry

    @property
    def and_bytes(self) -> float:
        """About the traffic of one AND in a wide, shallow circuit."""
        return 32 if self.party.settings.engine == "yao" else (2 * OT_BITS + 2.5) / 8

    @property
    def uses_lanes(self) -> bool:
        return max(owner.rows for owner in self.owners) >= LANE_ROWS

    def spread(self, work: Callable[[Party, _Task], _Result], tasks: Sequence[_Task]) -> list[_Result]:
        return (run_lanes if self.uses_lanes else run_in_turn)(self.party, work, tasks)

    def release(self, key: str, shares: Rows, width: int, to: str | None = None, part: str = "") -> None:
        """Show a shared value to party `to`, or to all that the disclosure `key` is declared for.

        It lands in that party's `Results`. A contributor gets both nodes' shares, under a new mask that the
        nodes share, since shares that come out of a permutation are not fresh.
        """
        names = self._recipients(key, to)
        nodes = [index for index, name in enumerate(self.roster.nodes) if name in names]
        if self.is_dry:
            self.results.add(key, part, Cells(np.zeros((1, shares.shape[1]), np.uint8), width))
            return
        if nodes:
            opened = open_rows(self.party, shares, width, key, None if len(nodes) > 1 else nodes[0])
            if opened is not None:
                self.results.add(key, part, Cells(opened, width))
        for name in names:
            if name in self.roster.contributors:
                masked = shares ^ Prg(self.party.public_key()).array(shares.shape, np.uint8)
                self._outbox(name).add(key, part, Cells(clear_above(masked, width), width))

    def pass_on(self, key: str, rows: Rows, width: int, part: str = "") -> None:
        """Record what a protocol has already opened to both nodes, and let party 1 tell the contributors."""
        self.results.add(key, part, Cells(rows, width))
        for name in self._recipients(key, None):
            if name in self.roster.contributors and self.party.index == 1:
                self._outbox(name).add(key, part, Cells(rows, width))

    def _recipients(self, key: str, to: str | None) -> list[str]:
        names = [name for name in self.roster.parties if (key, name) in self.declared and to in (None, name)]
        if not names:
            raise MpcError(f"The job tried to open {key!r}, which it has not declared. This is a bug.")
        self.released |= {(key, name) for name in names}
        return names

    def _outbox(self, contributor: str) -> Results:
        return self.for_contributors.setdefault(contributor, Results())
