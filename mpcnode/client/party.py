"""One party's commands against real partners: through its own node, or as a contributor, which needs none."""

from pathlib import Path
from typing import TYPE_CHECKING

from mpcnode.client.contribution import contributions
from mpcnode.client.control import NodeConnection, detach_on_node, fetch_from_node, run_on_node
from mpcnode.client.folder import ResultFolder
from mpcnode.client.request import Arrangement, JobRequest, Report, Watcher
from mpcnode.errors import InputError
from mpcnode.node.home.folder import Home
from mpcnode.node.peers.probe import probe
from mpcnode.node.policy.consent import check_roster
from mpcnode.proto.control_pb2 import JobRecord, NodeStatus, Peer
from mpcnode.shared.schema import Roster

if TYPE_CHECKING:
    from mpcnode.client.contribution import Contribution
    from mpcnode.client.contributor import Contributor


def run(
    home: Path, request: JobRequest, arrangement: Arrangement, out: Path, force: bool, watcher: Watcher
) -> Report:
    roster = _roster_if_contributor(home, request, arrangement)
    if roster is None:
        return run_on_node(home, request, arrangement, out, force, watcher)
    folder = ResultFolder(out, force, request.paths())
    with _contributor(home, watcher) as contributor:
        contributor.check_consent(request, roster)
        contributor.upload(request, roster)
        watcher.notice(f"The upload has arrived, so you may hang up. {contributor.how_to_fetch()}")
        return contributor.fetch(folder, arrangement.wait)


def detach(
    home: Path, request: JobRequest, arrangement: Arrangement, watcher: Watcher
) -> tuple[JobRecord, str]:
    """A run without the wait. Returns its record, and a sentence on how to get the result."""
    roster = _roster_if_contributor(home, request, arrangement)
    if roster is None:
        return detach_on_node(home, request, arrangement, watcher)
    with _contributor(home, watcher) as contributor:
        contributor.check_consent(request, roster)
        contributor.upload(request, roster)
        record = _record(contributions(home, roster.name)[0], "uploaded")
        return record, f"The upload has arrived. {contributor.how_to_fetch()}"


def fetch(home: Path, key: str, out: Path, force: bool, wait: float | None, watcher: Watcher) -> Report:
    if key and (found := contributions(home, key)):
        folder = ResultFolder(out, force)
        with _contributor(home, watcher, found[0]) as contributor:
            return contributor.fetch(folder, wait)
    if _only_contributes(home):
        raise InputError(
            f"No upload of this home awaits results under {key!r}. `mpc jobs` lists those that do."
        )
    return fetch_from_node(home, key, out, force, wait, watcher)


def cancel(home: Path, key: str) -> list[JobRecord]:
    if key and (found := contributions(home, key)):
        with _contributor(home, Watcher(), found[0]) as contributor:
            contributor.withdraw()
        return [_record(found[0], "cancelled")]
    if _only_contributes(home):
        return []
    with NodeConnection(home) as connection:
        return connection.cancel(key)


def jobs(home: Path, key: str, limit: int) -> list[JobRecord]:
    """Newest first, with the uploads whose results have not been fetched."""
    records = [_record(contribution, "uploaded") for contribution in contributions(home, key)]
    if not _only_contributes(home):
        with NodeConnection(home) as connection:
            records += connection.jobs(key, limit)
    return sorted(records, key=lambda record: record.submitted_at, reverse=True)[: limit or None]


def peers(home: Path, check: bool) -> NodeStatus:
    """A contributor's home has no node to ask, so the steps of reaching its partners are tried from here."""
    own = Home(home)
    if (home / "jobs.sqlite").exists() or not own.config_path.exists() or own.config.listen:
        with NodeConnection(home) as connection:
            return connection.status(check)
    status = NodeStatus(warnings=["No node has run in this home, which suits a contributor only."])
    for card in own.peers().values():
        route = own.route(card)
        checks = probe(card, route.address, route.proxy, own.key_path) if check and route.address else []
        expires_at = card.expires.isoformat()
        status.peers.append(
            Peer(
                name=card.name,
                fingerprint=card.fingerprint,
                expires_at=expires_at,
                address=route.address,
                checks=checks,
            )
        )
    return status


def _roster_if_contributor(home: Path, request: JobRequest, arrangement: Arrangement) -> Roster | None:
    parties, own = arrangement.parties, Home(home)
    name = own.config.name if parties and own.config_path.exists() else None
    if parties:
        check_roster(request.job, parties, name, request.input is not None)
    return Roster.of(parties, arrangement.name or "") if name in parties[2:] else None


def _only_contributes(home: Path) -> bool:
    """Whether this home has uploaded, and never served a node."""
    return (home / "contributions").is_dir() and not (home / "jobs.sqlite").exists()


def _contributor(home: Path, watcher: Watcher, earlier: "Contribution | None" = None) -> "Contributor":
    from mpcnode.client.contributor import Contributor  # with NumPy and numba behind it

    return Contributor(home, watcher, earlier)


def _record(contribution: "Contribution", state: str) -> JobRecord:
    terms = contribution.terms
    return JobRecord(
        id=terms.id,
        job=terms.job,
        name=terms.name,
        peer=contribution.carrier,
        kind="upload",
        state=state,
        submitted_at=terms.made_at.isoformat(timespec="milliseconds"),
        bytes_sent=contribution.upload_bytes,
    )
