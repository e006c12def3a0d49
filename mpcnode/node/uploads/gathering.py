"""One task's dealings with its contributors: await their uploads, open them, and return their results.

A contributor leaves both halves with either node, its *carrier*. The carrier forwards the other node's half,
and later holds both halves of the results. No upload is spent until both nodes have accepted all of them.
"""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import Any

from mpcnode.errors import MpcError, PeerLostError, ProtocolError, RefusedError
from mpcnode.jobs.options import flag
from mpcnode.net.channel import Link
from mpcnode.node.home.folder import Home
from mpcnode.node.home.identity import Card
from mpcnode.node.home.pins import Pins
from mpcnode.node.peers.session import Pairing
from mpcnode.node.records.failures import AbsenceError, OpenRefusalError
from mpcnode.node.uploads.envelope import BrokenSealError, Envelope, Terms
from mpcnode.node.uploads.forwarding import Forwarder, Half
from mpcnode.node.uploads.inbox import Inbox, Posting, Stage, StoredUpload, damaged, replayed
from mpcnode.node.uploads.service import check_acceptable
from mpcnode.proto.peer_pb2 import Holding
from mpcnode.shared.schema import Roster
from mpcnode.text import printable

_NOTICE_SECONDS = 0.5


class Gathering:
    def __init__(
        self, home: Home, pins: Pins, inbox: Inbox, roster: Roster, job: str, options: dict[str, Any]
    ) -> None:
        """`options` are the agreed ones. Call `close` when the task ends."""
        self._home, self._pins, self._inbox = home, pins, inbox
        self._roster, self._job, self._options = roster, job, options
        self._name = home.config.name
        self._peer = roster.nodes[1 - roster.nodes.index(self._name)]
        self._posting = Posting(roster)
        self._identity = home.key_path.read_bytes()
        self._used: dict[str, tuple[Terms, Card]] = {}  # by contributor
        self._carried: dict[str, StoredUpload] = {}
        self._results: dict[str, bytes] = {}
        self._has_stored_results = False
        with inbox.changed:
            for upload in self._candidates():
                if upload.failure and not upload.is_disputed:
                    inbox.update(upload, failure="")  # that was an earlier job's
            inbox.post(self._posting)

    def not_here(self) -> list[str]:
        present = {upload.terms.contributor for upload in self._candidates()}
        return [name for name in self._roster.contributors if name not in present]

    def wait(
        self,
        pairing: Pairing,
        has_table: bool,
        seconds: float,
        check: Callable[[], None],
        announce: Callable[[str], None],
        tell: Callable[[str], None],
    ) -> None:
        """Until each contributor has left an upload with either node. `announce` names one that has not."""
        tables = {self._name: has_table, self._peer: not pairing.peer_lineup.has_no_table}
        start, sent, told = time.monotonic(), None, set[str]()
        with self._inbox.changed:
            self._posting.with_tables = tuple(node for node in self._roster.nodes if tables[node])
            self._inbox.changed.notify_all()
            while True:
                check()
                mine = Holding(contributors=self._held_here(), refusals=self._posting.refusals)
                if mine != sent:
                    pairing.say_holding(sent := mine)
                self._posting.held_by_peer = theirs = pairing.peer_holding.contributors
                missing = [
                    name for name in self._roster.contributors if name not in (*mine.contributors, *theirs)
                ]
                if not missing:
                    return
                refusals = {**pairing.peer_holding.refusals, **mine.refusals}
                reasons = [printable(refusals[name][:600]) for name in missing if name in refusals]
                for reason in sorted({*reasons} - told):
                    tell(f"An upload was refused, so this job goes on waiting. {reason}")
                told |= {*reasons}
                waited = time.monotonic() - start
                if waited > max(seconds, _NOTICE_SECONDS):
                    advice = " ".join(reasons) or "Agree on a time, or give a longer --wait."
                    raise AbsenceError(f"No upload of {' or '.join(missing)} came in time. {advice}")
                for name in missing if waited > _NOTICE_SECONDS else ():
                    announce(name)
                self._inbox.changed.wait(_NOTICE_SECONDS)

    def open_uploads(self, link: Link, check_room: Callable[[int], None]) -> dict[str, bytes]:
        """This node's half from each contributor, in the clear. `check_room` may refuse their size."""
        self._forwarder = Forwarder(link, self._name == self._roster.nodes[0])
        sizes: list[int] = []

        def check_forwarded(terms: Terms, size: int) -> None:
            check_acceptable(terms, size, self._home)
            if objection := self._objection(terms):
                raise OpenRefusalError(objection)
            sizes.append(size)
            check_room(sum(sizes))

        with self._inbox.changed, suppress(FileNotFoundError):
            files = product(self._held_here().values(), self._roster.nodes)
            sizes += (self._inbox.file(upload, node, "upload").stat().st_size for upload, node in files)
        check_room(sum(sizes))
        with self._inbox.changed:  # so that none is replaced meanwhile
            held = self._held_here()
            own, others = (
                {name: self._read(upload, node) for name, upload in held.items()}
                for node in (self._name, self._peer)
            )
        forwarded = self._forwarder.swap(others, check_forwarded)
        opened = {}
        for name in self._roster.contributors:
            found = [halves[name] for halves in (own, forwarded) if name in halves]
            if not found:
                raise OpenRefusalError(f"{name} has withdrawn its upload. Ask them why.")
            terms, sealed = max(found, key=lambda half: (half[0].made_at, half[0].id))
            opened[name] = self._open(terms, sealed)
            if name in held and held[name].terms == terms:
                self._carried[name] = held[name]
            elif name in held:
                self._inbox.remove(held[name], "upload replaced")
        self._forwarder.confirm()
        self._inbox.spend([terms for terms, _ in self._used.values()])
        for name, (terms, card) in self._used.items():
            carrier = self._name if name in self._carried else self._peer
            self._inbox.audit("upload used", terms, fingerprint=card.fingerprint, carrier=carrier)
        return opened

    def deliver(self, contributor: str, half: bytes) -> None:
        """Once all are here, each node's half of a contributor's results goes to its carrier."""
        terms, card = self._used[contributor]
        envelope = Envelope("results", terms, self._name, contributor)
        self._results[contributor] = envelope.seal(half, self._identity, card)
        if len(self._results) < len(self._used):
            return
        others = {
            name: (self._used[name][0], self._results[name])
            for name in self._used.keys() - self._carried.keys()
        }
        theirs = self._forwarder.swap(others, lambda terms, size: None)
        if theirs.keys() != self._carried.keys():
            raise ProtocolError("The peer did not forward the contributors' results, so the job was stopped.")
        for name, upload in self._carried.items():
            self._inbox.store_results(upload, {self._name: self._results[name], self._peer: theirs[name][1]})
        self._forwarder.confirm()
        self._forwarder.channel.close()
        self._has_stored_results = True

    def publish(self) -> None:
        """Let the contributors fetch their results."""
        for upload in self._carried.values() if self._has_stored_results else ():
            self._inbox.update(upload, stage=Stage.DONE)

    def with_traffic(self, report: dict[str, Any]) -> dict[str, Any]:
        """What was forwarded counts as traffic between the nodes."""
        traffic = self._forwarder.channel.traffic
        return report | {
            "bytes_sent": report["bytes_sent"] + traffic.sent,
            "bytes_received": report["bytes_received"] + traffic.received,
            "rounds": report["rounds"] + traffic.rounds,
            "forwarded_bytes": traffic.sent + traffic.received,
            "contributor_fingerprints": {name: card.fingerprint for name, (_, card) in self._used.items()},
        }

    def close(self, error: MpcError | None) -> None:
        """Tell the contributors whose uploads are here if the job has failed."""
        with self._inbox.changed:
            if self._posting not in self._inbox.postings:
                return
            self._inbox.postings.remove(self._posting)
            uploads = [upload for upload in self._carried.values() if upload.stage is Stage.USED]
            if not any(posting.roster.name == self._roster.name for posting in self._inbox.postings):
                uploads += self._candidates()
            if error:
                for upload in uploads:
                    with suppress(OSError):
                        self._inbox.fail(upload, self._for_contributors(error))

    def _candidates(self) -> list[StoredUpload]:
        return [
            u for u in self._inbox.held(self._roster.name) if u.terms.contributor in self._roster.contributors
        ]

    def _held_here(self) -> dict[str, StoredUpload]:
        fitting = {}
        for upload in self._candidates():
            name = upload.terms.contributor
            if (objection := self._objection(upload.terms)) is None:
                fitting[name] = upload
            elif upload.is_disputed:
                self._posting.refusals[name] = objection
            else:
                self._inbox.update(upload, is_disputed=True)
                self._inbox.audit("upload refused", upload.terms, reason=objection)
                raise OpenRefusalError(objection)
        for upload in fitting.values():
            if upload.is_disputed:
                self._inbox.update(upload, is_disputed=False, failure="")
        return fitting

    def _objection(self, terms: Terms) -> str | None:
        """Why this job is not the one to which the contributor has consented."""
        expected: dict[str, tuple[Any, Any]] = {
            "the job": (self._job, terms.job),
            "--name": (self._roster.name, terms.name),
            "--parties": (self._roster.parties, terms.roster.parties),
            **{
                flag(name): (self._options.get(name), terms.options.get(name))
                for name in self._options | terms.options
            },
        }
        if terms.with_tables is not None:
            expected["which nodes bring a table"] = self._posting.with_tables, terms.with_tables
        for what, (ours, theirs) in expected.items():
            if ours != theirs:
                return (
                    f"{self._name} and {terms.contributor} disagree on {printable(what[:80])}: "
                    f"{_shown(ours)} at {self._name}, {_shown(theirs)} in the upload. "
                    "Agree on one value and run again."
                )
        return None

    def _read(self, upload: StoredUpload, node: str) -> Half:
        try:
            return upload.terms, self._inbox.file(upload, node, "upload").read_bytes()
        except FileNotFoundError:
            raise damaged(upload.terms.contributor, self._name) from None

    def _open(self, terms: Terms, sealed: bytes) -> bytes:
        name, card = terms.contributor, self._pins.cards().get(terms.contributor)
        if card is None or card.is_expired:
            refusal = OpenRefusalError(
                f"{self._name} does not trust {name}. It must trust their current card."
            )
        elif self._inbox.is_spent(terms.id):
            refusal = replayed(terms)
        else:
            self._used[name] = terms, card
            with suppress(BrokenSealError):
                return Envelope("upload", terms, name, self._name).open(sealed, card, self._identity)
            refusal = damaged(name, self._name)
        self._inbox.audit("upload refused", terms, reason=str(refusal))
        raise refusal

    def _for_contributors(self, error: MpcError) -> MpcError:
        for kind in (RefusedError, PeerLostError):  # the text of any other may rest on this node's table
            if isinstance(error, kind):
                return kind(f"The job failed on {self._name}, which says: {error}")
        return RefusedError(f"{self._name} withdrew the job. Ask them why.")


def _shown(value: Any) -> str:
    return "not given" if value is None else printable(json.dumps(value, ensure_ascii=False)[:200])
