"""A contributor's side of a job: split its table for the two nodes, and later combine its results.

The bytes here are in the clear. Whoever carries them must seal each half to the one party that it is for.
"""

import secrets
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from mpcnode.errors import ProtocolError
from mpcnode.jobs.agreement import Proposal, check_takes_more_owners
from mpcnode.jobs.options import JobOptions
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import Prepared, Run, Shape
from mpcnode.jobs.view import View, all_notices
from mpcnode.shared.clear import ClearTable
from mpcnode.shared.dictionaries import contributed_parts
from mpcnode.shared.kept import Kept
from mpcnode.shared.parcel import Parcel, damaged
from mpcnode.shared.results import Results
from mpcnode.shared.schema import ColumnType, Roster
from mpcnode.shared.upload import split


class _Summary(BaseModel):
    """What both nodes tell a contributor of the run."""

    run_id: str = Field(pattern="^[0-9a-f]{32}$")
    owners: dict[str, Shape]
    kept: dict[str, ColumnType] | None  # the columns of the table that stays in shares


def contribute(
    job: str,
    options: JobOptions,
    prepared: Prepared[Any],
    roster: Roster,
    with_tables: Collection[str] | None = None,
) -> dict[str, bytes]:
    """Each node's half of the upload, by its name. It is new each time, and must be used only once.

    `with_tables` names the nodes that bring a table. Without it, the upload is larger, to serve every case.
    """
    check_takes_more_owners(job)
    table = prepared.table or ClearTable()
    halves = split(table, contributed_parts(table, roster), roster, with_tables)
    header = Proposal.of(job, options, prepared, secrets.token_hex(16)).model_dump(mode="json")
    return {
        node: Parcel(header, half.pieces).to_bytes() for node, half in zip(roster.nodes, halves, strict=True)
    }


def results_for(contributor: str, run: Run[Any]) -> bytes:
    """One node's half of a contributor's results."""
    kept = run.session.kept
    summary = _Summary(run_id=run.id, owners=dict(run.owners), kept=kept and kept.types)
    parcel = run.session.for_contributors.get(contributor, Results()).to_parcel()
    return Parcel(parcel.header | summary.model_dump(mode="json"), parcel.pieces).to_bytes()


def receive_results(
    job: str,
    options: JobOptions,
    prepared: Prepared[Any],
    roster: Roster,
    name: str,
    halves: Mapping[str, bytes],
    out: Path,
) -> dict[str, Any]:
    """Write a contributor's results into `out`, and return the fields of report.json that the job knows.

    `halves` come from both nodes, by name. `prepared` may be made anew, from the input that was uploaded.
    """
    parcels = {node: Parcel.from_bytes(halves[node], node) for node in roster.nodes}
    try:
        summary, second = (_Summary.model_validate(parcel.header) for parcel in parcels.values())
    except ValidationError:
        raise damaged(" or ".join(roster.nodes)) from None
    if summary != second or summary.owners.get(name) != prepared.shape:
        raise ProtocolError("These results are not those of this upload. Run the job again.")
    view = View(load_job(job), options, roster, summary.owners, name)
    kept = None if summary.kept is None else Kept.without_rows(summary.kept)
    outcome = view.outcome(summary.run_id, job, Results.from_parcels(parcels), out, kept)
    findings = (view.job.write and view.job.write(outcome, prepared.data)) or {}
    return (
        view.report(summary.run_id, job, prepared) | findings | {"notices": all_notices(prepared, findings)}
    )
