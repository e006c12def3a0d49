"""An agreed job from one party's place: who is shown what, also in words for reports and --dry-run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpcnode.jobs.options import JobOptions
from mpcnode.jobs.spec import Disclosure, Job, Outcome, Prepared, Run, Shape
from mpcnode.shared.schema import Roster

if TYPE_CHECKING:
    from mpcnode.shared.kept import Kept
    from mpcnode.shared.results import Results
    from mpcnode.shared.session import Session

_NO_TABLE = Shape(rows=0)


@dataclass(frozen=True)
class View:
    job: Job[Any, Any]
    options: JobOptions
    roster: Roster
    owners: Mapping[str, Shape]  # in the roster's order
    name: str

    @cached_property
    def disclosures(self) -> list[Disclosure]:
        shape = self.owners.get(self.name) or next(iter(self.owners.values()))
        return self.job.disclosures(self.options, shape, self.name, self._others(self.name))

    @cached_property
    def declared(self) -> frozenset[tuple[str, str]]:
        """Each disclosure's key, with each party that it is for."""
        return frozenset(
            (d.key, name) for d in self.disclosures if not d.is_public for name in self._recipients(d)
        )

    def learned(self, name: str) -> list[str]:
        """Sentences that say everything that this party is shown."""
        return [
            f"{name} learns the job's options, {self._others(name)}'s row count "
            "and the names of the columns used.",
            *(
                f"{name} learns {d.what}."
                for d in self.disclosures
                if name in self._recipients(d) and not d.is_noise
            ),
        ]

    def run(self, run_id: str, session: Session, out: Path, hang_up: Callable[[], None]) -> Run[Any]:
        nodes = self.roster.nodes
        shapes = self.owners.get(nodes[0], _NO_TABLE), self.owners.get(nodes[1], _NO_TABLE)
        return Run(run_id, session.party, self.options, nodes, shapes, out, hang_up, self.owners, session)

    def outcome(self, run_id: str, job: str, results: Results, out: Path, kept: Kept | None) -> Outcome[Any]:
        return Outcome(run_id, job, self.name, self.options, self.roster, self.owners, results, out, kept)

    def report(self, run_id: str, job: str, prepared: Prepared[Any] | None) -> dict[str, Any]:
        """The fields of report.json that every party has."""
        more_parties = {
            "computing_parties": list(self.roster.nodes),
            "rows_by_party": {name: shape.rows for name, shape in self.owners.items()},
        }
        return {
            "run_id": run_id,
            "job": job,
            "party": self.name,
            "options": self.options.model_dump(mode="json"),
            "rows": prepared.shape.rows if prepared else 0,
            "learned": self.learned(self.name),
        } | (more_parties if self.roster.contributors else {})

    def _recipients(self, disclosure: Disclosure) -> list[str]:
        names = self.roster.nodes if disclosure.is_noise else self.roster.parties
        chosen = (name for name in names if disclosure.to in (None, name))
        return [name for name in chosen if name in self.owners or not disclosure.needs_table]

    def _others(self, name: str) -> str:
        others = [other for other in self.roster.parties if other != name]
        return others[0] if len(others) == 1 else "each other party"


def all_notices(prepared: Prepared[Any] | None, findings: Mapping[str, Any]) -> list[str]:
    """Those about the input, then those that arose in the run."""
    return list(dict.fromkeys([*(prepared.notices if prepared else ()), *findings.get("notices", ())]))
