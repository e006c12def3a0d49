"""The service of proto/uploads.proto. A contributor can reach only its own uploads and results."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import grpc
from pydantic import ValidationError

from mpcnode.errors import RefusedError
from mpcnode.node.home.access import CHUNK_BYTES
from mpcnode.node.home.folder import Home, write_whole
from mpcnode.node.home.identity import Card
from mpcnode.node.home.pins import Pins
from mpcnode.node.peers.session import works_with
from mpcnode.node.policy.memory import MemoryBook
from mpcnode.node.records.audit import audit
from mpcnode.node.records.failures import OpenRefusalError
from mpcnode.node.uploads.envelope import VALID_DAYS, BrokenSealError, Envelope, Terms
from mpcnode.node.uploads.inbox import Inbox, Stage, StoredUpload, damaged
from mpcnode.proto import uploads_pb2_grpc
from mpcnode.proto.uploads_pb2 import (
    Manifest,
    Receipt,
    ResultsPiece,
    Standing,
    Tables,
    TablesQuery,
    UploadPiece,
    UploadQuery,
)
from mpcnode.version import VERSION

_MOST_SECONDS = 5  # that a call waits, so that contributors cannot hold on to the node's threads
_COPIES_WHILE_CHECKING = 3
_MAX_TERMS_BYTES = 1 << 18


class UploadService(uploads_pb2_grpc.UploadsServicer):
    def __init__(self, home: Home, pins: Pins, inbox: Inbox, memory: MemoryBook) -> None:
        self._memory = memory
        self._home = home
        self._name = home.config.name
        self._pins = pins
        self._inbox = inbox

    def add_to(self, server: grpc.Server) -> None:
        uploads_pb2_grpc.add_UploadsServicer_to_server(self, server)

    def FindTables(self, query: TablesQuery, context: grpc.ServicerContext) -> Tables:
        caller, wanted = self._caller(context).name, (query.name, tuple(query.parties))

        def find() -> Tables | None:
            for posting in self._inbox.postings:
                is_meant = (posting.roster.name, posting.roster.parties) == wanted
                if is_meant and caller in posting.roster.contributors and posting.with_tables is not None:
                    return Tables(is_known=True, nodes=posting.with_tables)
            return None

        with self._inbox.changed:
            return self._inbox.changed.wait_for(find, min(_MOST_SECONDS, query.wait_seconds)) or Tables()

    def Upload(self, pieces: Iterator[UploadPiece], context: grpc.ServicerContext) -> Receipt:
        caller, manifest = self._caller(context), next(pieces, UploadPiece()).manifest
        terms = None
        try:
            terms = self._read_terms(manifest, caller)
            with (
                self._admitted(terms, manifest),
                tempfile.TemporaryDirectory(dir=self._home.work_path) as temporary,
            ):
                folder = Path(temporary) / "upload"
                for node, size in zip(terms.roster.nodes, manifest.sizes, strict=True):
                    sealed = _take(pieces, size)
                    Envelope("upload", terms, caller.name, node).verify(sealed, caller)
                    write_whole(folder / f"{node}.upload", sealed)
                return Receipt(replaced=self._inbox.add(terms, folder))
        except BrokenSealError:
            reason = str(damaged(caller.name, self._name))
        except RefusedError as error:
            reason = str(error)
        except OSError as error:
            reason = f"{self._name} cannot store the upload of {caller.name}: {error.strerror}."
        self._note_refusal(caller.name, terms, reason)
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, reason)

    def Watch(self, query: UploadQuery, context: grpc.ServicerContext) -> Standing:
        upload = self._own_upload(query, context)
        with self._inbox.changed:
            self._inbox.changed.wait_for(
                lambda: upload.stage is Stage.DONE or upload.failure or not self._inbox.get(query.id),
                min(_MOST_SECONDS, query.wait_seconds),
            )
            return self._standing(upload)

    def Download(self, query: UploadQuery, context: grpc.ServicerContext) -> Iterator[ResultsPiece]:
        upload = self._own_upload(query, context)
        if upload.stage is not Stage.DONE:
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, "The job has no results yet.")
        self._inbox.audit("results sent", upload.terms)
        for node in upload.terms.roster.nodes:
            with self._inbox.file(upload, node, "results").open("rb") as file:
                while data := file.read(CHUNK_BYTES):
                    yield ResultsPiece(node=node, data=data)

    def Remove(self, query: UploadQuery, context: grpc.ServicerContext) -> Standing:
        with self._inbox.changed:
            upload = self._own_upload(query, context)
            if upload.stage is Stage.USED and not upload.failure:
                context.abort(grpc.StatusCode.FAILED_PRECONDITION, "The job has begun, so the upload stands.")
            self._inbox.remove(upload, "upload withdrawn" if upload.stage is Stage.HELD else "upload removed")
            return self._standing(upload)

    def _caller(self, context: grpc.ServicerContext) -> Card:
        if card := self._pins.caller(context):
            return card
        context.abort(grpc.StatusCode.FAILED_PRECONDITION, f"{self._name} no longer trusts your certificate.")

    def _own_upload(self, query: UploadQuery, context: grpc.ServicerContext) -> StoredUpload:
        caller, upload = self._caller(context), self._inbox.get(query.id)
        if upload and upload.terms.contributor == caller.name:
            return upload
        context.abort(
            grpc.StatusCode.NOT_FOUND,
            f"{self._name} no longer holds this upload: it was replaced, withdrawn, or unused for "
            f"{VALID_DAYS} days. Run the job again.",
        )

    def _read_terms(self, manifest: Manifest, caller: Card) -> Terms:
        with suppress(ValidationError):
            terms = Terms.model_validate_json(manifest.terms_json[:_MAX_TERMS_BYTES])
            is_callers = terms.contributor == caller.name and caller.name in terms.roster.contributors
            if is_callers and self._name in terms.roster.nodes and len(manifest.sizes) == 2:
                return terms
        raise damaged(caller.name, self._name)

    @contextmanager
    def _admitted(self, terms: Terms, manifest: Manifest) -> Iterator[None]:
        check_acceptable(terms, max(manifest.sizes), self._home)
        self._inbox.check_new(terms)
        with self._memory.reserved(_COPIES_WHILE_CHECKING * max(manifest.sizes)) as fits:
            if not fits:
                raise OpenRefusalError(
                    f"{self._name} has too little memory free for the upload of {terms.contributor}. "
                    "Use fewer rows or columns, or try again when it runs fewer jobs."
                )
            yield

    def _note_refusal(self, contributor: str, terms: Terms | None, reason: str) -> None:
        name = terms.name if terms else ""
        with suppress(OSError):
            audit(self._home.path, "upload refused", contributor=contributor, name=name, reason=reason)
        self._inbox.note_refusal(contributor, name, reason)

    def _standing(self, upload: StoredUpload) -> Standing:
        roster = upload.terms.roster
        present = {other.terms.contributor for other in self._inbox.held(roster.name)}
        for posting in self._inbox.postings:
            if posting.roster == roster:
                present |= {self._name} if posting.with_tables is None else {*roster.nodes}
                present |= {*posting.held_by_peer}
        awaited = [name for name in roster.parties if name not in present and upload.stage is Stage.HELD]
        return Standing(
            stage=upload.stage, failure=upload.failure, exit_code=upload.exit_code, awaited=awaited
        )


def check_acceptable(terms: Terms, size: int, home: Home) -> None:
    """What a node asks of any half, whether it comes from the contributor or through the other node."""
    who, config = terms.contributor, home.config
    if not works_with(terms.version):
        raise OpenRefusalError(
            f"{config.name} runs mpcnode {VERSION} and {who} runs {terms.version}, which cannot work "
            "together. Upgrade the older one."
        )
    if terms.is_expired:
        raise OpenRefusalError(
            f"The upload of {who} is over {VALID_DAYS} days old. Check the clocks; "
            f"{who} must run its command again."
        )
    if size > config.max_upload_mb * 10**6:
        raise OpenRefusalError(
            f"The upload of {who} has a half of {size / 1e6:,.1f} MB, and {config.name} takes at most "
            f"{config.max_upload_mb:,} MB (max_upload_mb in its node.toml). Use fewer rows or columns."
        )


def _take(pieces: Iterator[UploadPiece], size: int) -> bytes:
    parts, taken = [], 0
    while taken < size and (data := next(pieces, UploadPiece()).data):
        parts.append(data)
        taken += len(data)
    if taken != size:
        raise BrokenSealError
    return b"".join(parts)
