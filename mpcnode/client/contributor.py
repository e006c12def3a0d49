"""A contributor's run: seal and upload its table, wait, and open and combine its results."""

import json
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from mpcnode.client.carrier import Carrier, UploadGoneError
from mpcnode.client.contribution import Contribution, ContributionFolder
from mpcnode.client.folder import ResultFolder
from mpcnode.client.request import JobRequest, Report, Watcher, collusion_warning
from mpcnode.errors import InputError, MpcError, PeerLostError, ProtocolError, RefusedError
from mpcnode.jobs.contributor import contribute, receive_results
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import Prepared
from mpcnode.jobs.view import View
from mpcnode.node.home.access import CHUNK_BYTES
from mpcnode.node.home.folder import Home
from mpcnode.node.home.identity import Card, certificate_of
from mpcnode.node.policy.consent import check_allowed, check_explicit, check_parties
from mpcnode.node.records.audit import audit
from mpcnode.node.tasks.workspace import write_report
from mpcnode.node.uploads.envelope import BrokenSealError, Envelope, Terms
from mpcnode.node.uploads.forwarding import MAX_HALF_BYTES
from mpcnode.node.uploads.inbox import Stage
from mpcnode.proto.uploads_pb2 import Standing
from mpcnode.shared.schema import Roster
from mpcnode.version import VERSION

WAIT_SECONDS = 3600
_POLL_SECONDS = 1.0
_RECONNECT_SECONDS = 20
# An upload is smaller once the nodes have met, which is worth a short wait for a large table.
_ROWS_WORTH_A_SECOND = 50_000
_MOST_PATIENCE_SECONDS = 4


class Contributor:
    """One upload of one home, from its making or from an earlier run."""

    def __init__(self, home: Path, watcher: Watcher, earlier: Contribution | None = None) -> None:
        self._home = Home(home)
        self._name = self._home.config.name
        self._watcher = watcher
        self._stack = ExitStack()
        self._prepared: Prepared[Any] | None = None
        self._home.check_private()
        if earlier:
            self._contribution = earlier
            self._folder = ContributionFolder(home, earlier.terms.id)
            self._carrier = self._stack.enter_context(Carrier(self._home, self._card(earlier.carrier)))
            self._stack.callback(self._folder.tidy)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def check_consent(self, request: JobRequest, roster: Roster) -> None:
        """What a node checks of its analysts' jobs."""
        options = request.options()
        check_parties(options, roster.parties)
        check_explicit(options)
        check_allowed(options, self._home.config.allow)

    def upload(self, request: JobRequest, roster: Roster, with_tables: tuple[str, ...] | None = None) -> None:
        """`with_tables` names the nodes that bring a table, if the caller knows them."""
        cards = {node: self._card(node) for node in roster.nodes}
        self._folder = ContributionFolder.create(self._home)
        self._stack.callback(self._folder.tidy)
        try:
            replaced = self._upload(request, roster, cards, with_tables)
        except BaseException:
            self._folder.remove()
            raise
        for upload_id in filter(str.isalnum, replaced):
            ContributionFolder(self._home.path, upload_id).remove()

    def receive(self, write: Callable[[str, bytes], None], seconds: float | None) -> Report:
        """Wait for the job, and pass on the results. Call `finish` once they are safe."""
        began = time.perf_counter()
        with self._keeping_the_upload():
            self._await_results(WAIT_SECONDS if seconds is None else seconds)
            waited = time.perf_counter() - began
            self._watcher.stage("Writing results", 0.98)
            sealed = self._carrier.download(self._contribution.terms)
        out = self._folder.scratch()
        fields = self._write_results(self._open(sealed), out)
        made = self._contribution
        stages = {"Uploading": made.upload_seconds, "Writing results": time.perf_counter() - began - waited}
        own_card = Card(name=self._name, certificate=certificate_of(self._folder.key_path.read_bytes()))
        fields |= {
            "name": made.terms.name,
            "started_at": made.terms.made_at.isoformat(timespec="milliseconds"),
            "seconds": round(sum(stages.values()), 4),
            "waited_seconds": round(waited, 4),
            "stages": {stage: round(spent, 3) for stage, spent in stages.items()},
            "bytes_sent": made.upload_bytes,
            "bytes_received": sum(map(len, sealed.values())),
            "rounds": 1,
            "fingerprint": own_card.fingerprint,
            "peer_fingerprint": made.cards[made.carrier].fingerprint,
        }
        report = write_report(out, fields)
        for path in sorted(out.iterdir()):
            with path.open("rb") as file:
                write(path.name, file.read(CHUNK_BYTES))
                while data := file.read(CHUNK_BYTES):
                    write(path.name, data)
        self._audit("results received", run_id=report["run_id"], learned=report["learned"])
        return report

    def fetch(self, folder: ResultFolder, seconds: float | None) -> Report:
        try:
            with folder:
                report = self.receive(folder.append, seconds)
                folder.flush()
        except OSError as error:
            raise MpcError(f"Cannot write the result ({error.strerror}). {self.how_to_fetch()}") from None
        self.finish()
        return report

    def finish(self) -> None:
        """Let go of the copies here and on the carrier."""
        self._folder.remove()
        with suppress(MpcError):
            self._carrier.remove(self._folder.id)

    def withdraw(self) -> None:
        if self._has_results():
            raise InputError(f"The job is done, so the upload cannot be withdrawn. {self.how_to_fetch()}")
        with suppress(UploadGoneError):
            self._carrier.remove(self._folder.id)
        self._audit("upload withdrawn")
        self._folder.remove()

    def how_to_fetch(self) -> str:
        name, home = self._contribution.terms.name, str(self._home.path)
        return (
            f"Get the result with `{shlex.join(['mpc', 'fetch', name, '--home', home, '--out', 'FOLDER'])}`."
        )

    def _upload(
        self, request: JobRequest, roster: Roster, cards: dict[str, Card], with_tables: tuple[str, ...] | None
    ) -> list[str]:
        began, options, folder = time.perf_counter(), request.options(), self._folder
        self._watcher.stage("Reading the input", 0)
        copies = folder.copy_files(request)
        self._prepared = prepared = folder.prepare(
            request.job, options, request.input_name, copies, self._name, roster
        )
        for notice in prepared.notices:
            self._watcher.notice(notice)
        for warning in (*request.warnings(), collusion_warning(roster, self._name)):
            self._watcher.warning(warning)
        patience = min(prepared.shape.rows / _ROWS_WORTH_A_SECOND, _MOST_PATIENCE_SECONDS)
        found = self._reach(roster, cards, patience if with_tables is None else 0)
        terms = Terms(
            version=VERSION,
            id=folder.id,
            made_at=datetime.now(UTC),
            contributor=self._name,
            job=request.job,
            name=roster.name,
            parties=roster.parties,
            options=options.agreed(),
            with_tables=found if with_tables is None else with_tables,
        )
        self._watcher.stage(f"Uploading to {self._carrier.name}", 0.1)
        sealed = self._seal(
            terms, contribute(request.job, options, prepared, roster, terms.with_tables), cards
        )
        self._contribution = Contribution(
            terms=terms,
            carrier=self._carrier.name,
            cards=cards,
            values=json.loads(json.dumps(dict(request.values), default=str)),
            input_name=request.input_name,
            files=copies,
            upload_bytes=sum(map(len, sealed.values())),
            upload_seconds=time.perf_counter() - began,
        )
        folder.save(self._contribution)
        self._audit(
            "upload sent",
            parties=terms.parties,
            fingerprints={node: card.fingerprint for node, card in cards.items()},
            options=terms.options,
            rows=prepared.shape.rows,
            columns=prepared.shape.columns,
        )
        return self._carrier.upload(terms, sealed)

    def _card(self, node: str) -> Card:
        card = self._home.peers().get(node)
        if card is None:
            raise InputError(f"{self._name} does not trust {node}. Run `mpcnode trust` on both nodes' cards.")
        if card.is_expired:
            raise RefusedError(card.expiry_warning())
        return card

    def _reach(self, roster: Roster, cards: dict[str, Card], patience: float) -> tuple[str, ...] | None:
        """Choose the carrier. The second node's half is the large one, which then need not be forwarded."""
        listening = [cards[node] for node in reversed(roster.nodes) if self._home.route(cards[node]).address]
        if not listening:
            raise InputError(
                f"Neither {' nor '.join(roster.nodes)} has an address on its card. One must listen."
            )
        problems = []
        for card in listening:
            self._carrier = self._stack.enter_context(Carrier(self._home, card))
            try:
                return self._carrier.find_tables(roster, patience)
            except PeerLostError as error:
                problems.append(f"{card.name} was not reached. {error}")
        raise PeerLostError(" ".join(problems))

    def _seal(self, terms: Terms, halves: Mapping[str, bytes], cards: Mapping[str, Card]) -> dict[str, bytes]:
        if (size := max(map(len, halves.values()))) >= MAX_HALF_BYTES:
            raise InputError(
                f"The upload would be {size / 1e9:.1f} GB, past 2 GB. Use fewer rows or columns."
            )
        identity = self._folder.key_path.read_bytes()
        return {
            node: Envelope("upload", terms, self._name, node).seal(half, identity, cards[node])
            for node, half in halves.items()
        }

    def _await_results(self, seconds: float) -> None:
        deadline, announced = time.monotonic() + seconds, set[str]()
        while (standing := self._watch(deadline)).stage != Stage.DONE:
            if standing.failure:
                raise self._failure(standing)
            if standing.stage == Stage.USED:
                self._watcher.stage("The nodes are computing", 0.3)
            elif time.monotonic() > deadline:
                awaited = " and ".join(standing.awaited) or "a place on the nodes"
                raise PeerLostError(f"After {seconds:g} s, the job still waits for {awaited}.")
            for party in standing.awaited:
                if party not in announced:
                    announced.add(party)
                    self._watcher.waiting(self._name, party)

    def _watch(self, deadline: float) -> Standing:
        """Rides out a cut link, or a restart of the carrier."""
        give_up = min(deadline, time.monotonic() + _RECONNECT_SECONDS)
        while True:
            try:
                return self._carrier.watch(self._folder.id, _POLL_SECONDS)
            except PeerLostError:
                if time.monotonic() > give_up:
                    raise
                time.sleep(_POLL_SECONDS)

    def _has_results(self) -> bool:
        with suppress(UploadGoneError):
            return self._carrier.watch(self._folder.id, 0).stage == Stage.DONE
        return False

    def _failure(self, standing: Standing) -> MpcError:
        reason = standing.failure[:1000]
        self._audit("job failed", reason=reason)
        if standing.stage == Stage.USED:
            self.finish()
        return (PeerLostError if standing.exit_code == PeerLostError.exit_code else RefusedError)(reason)

    @contextmanager
    def _keeping_the_upload(self) -> Iterator[None]:
        """Says what has become of the upload, when waiting ends without results."""
        stands = f"The upload stands, until `mpc cancel` withdraws it. {self.how_to_fetch()}"
        try:
            yield
        except UploadGoneError:
            self._folder.remove()
            raise
        except (RefusedError, PeerLostError) as error:
            spent = "The upload is spent, so every party must run the job again."
            raise type(error)(f"{error} {stands if self._folder.path.exists() else spent}") from None
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(stands)
            raise

    def _open(self, sealed: Mapping[str, bytes]) -> dict[str, bytes]:
        made, identity = self._contribution, self._folder.key_path.read_bytes()
        try:
            return {
                node: Envelope("results", made.terms, node, self._name).open(half, made.cards[node], identity)
                for node, half in sealed.items()
            }
        except BrokenSealError:
            raise ProtocolError(
                f"The results that {made.carrier} holds are damaged or forged. Run the job again."
            ) from None

    def _write_results(self, halves: Mapping[str, bytes], out: Path) -> Report:
        made, options = self._contribution, self._contribution.options()
        job, roster = made.terms.job, made.terms.roster
        prepared = self._prepared or self._folder.prepare(
            job, options, made.input_name, made.files, self._name, roster
        )
        fields = receive_results(job, options, prepared, roster, self._name, halves, out)
        for notice in fields["notices"][len(prepared.notices) if self._prepared else 0 :]:
            self._watcher.notice(notice)
        rows = fields["rows_by_party"]
        view = View(load_job(job), options, roster, dict.fromkeys(rows, prepared.shape), self._name)
        peer = made.carrier
        return fields | {"peer": peer, "peer_rows": rows.get(peer, 0), "peer_learned": view.learned(peer)}

    def _audit(self, event: str, **fields: object) -> None:
        terms = self._contribution.terms
        known = {
            "upload": terms.id,
            "job": terms.job,
            "name": terms.name,
            "carrier": self._contribution.carrier,
        }
        audit(self._home.path, event, **known, **fields)
