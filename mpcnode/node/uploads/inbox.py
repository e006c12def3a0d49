"""The uploads that contributors have left with this node, and then their results. All outlast a restart.

uploads/ID/upload.json     the terms, and how far the upload has come
uploads/ID/NODE.upload     a sealed half for each node, until a job has used them
uploads/ID/NODE.results    each node's sealed half of the results, until the contributor has them
uploads/spent/ID           empty: this id is never accepted again
"""

import logging
import shutil
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from mpcnode.errors import MpcError
from mpcnode.node.home.folder import Home, write_whole
from mpcnode.node.records.audit import audit, log
from mpcnode.node.records.failures import OpenRefusalError
from mpcnode.node.uploads.envelope import Terms
from mpcnode.shared.schema import Roster

MAX_HELD = 32  # unused uploads of one contributor
_RECORD = "upload.json"


class Stage(StrEnum):
    HELD = auto()
    USED = auto()
    DONE = auto()


class StoredUpload(BaseModel):
    format: Literal[1] = 1
    terms: Terms
    stage: Stage = Stage.HELD
    failure: str = ""  # of the last job under its name
    exit_code: int = 0
    is_disputed: bool = False  # it has stopped a job that had other terms, and stops no second one


@dataclass(eq=False)
class Posting:
    """What a task shows the contributors of its job."""

    roster: Roster
    with_tables: tuple[str, ...] | None = None  # known once the nodes have met
    held_by_peer: Collection[str] = ()
    refusals: dict[str, str] = field(default_factory=dict)  # why a contributor's upload was turned away


class Inbox:
    def __init__(self, home: Home, changed: threading.Condition) -> None:
        self.changed = changed
        self.postings: list[Posting] = []
        self._home = home
        self._path = home.path / "uploads"
        self._uploads: dict[str, StoredUpload] = {}
        self._refusals: dict[str, tuple[str, str]] = {}  # by contributor: the job's name if known, and why
        for path in self._path.glob(f"*/{_RECORD}"):
            try:
                self._uploads[path.parent.name] = upload = StoredUpload.model_validate_json(path.read_bytes())
            except ValidationError:
                log("upload ignored", logging.WARNING, reason=f"{path} is damaged, or of a later version.")
                continue
            if upload.stage is Stage.USED and not upload.failure:
                self.fail(upload, MpcError(f"{home.config.name} stopped before the job ended."))

    def get(self, upload_id: str) -> StoredUpload | None:
        return self._uploads.get(upload_id)

    def held(self, name: str) -> list[StoredUpload]:
        """The unused uploads under a job's name."""
        with self.changed:
            return [u for u in self._uploads.values() if u.stage is Stage.HELD and u.terms.name == name]

    def post(self, posting: Posting) -> None:
        with self.changed:
            self.postings.append(posting)
            self._show_refusals(posting)

    def note_refusal(self, contributor: str, name: str, reason: str) -> None:
        """A job that waits for this contributor, now or later, says why it goes on waiting."""
        with self.changed:
            self._refusals[contributor] = name, reason
            for posting in self.postings:
                self._show_refusals(posting)
            if not name:  # it cannot be told which later job that would concern
                del self._refusals[contributor]
            self.changed.notify_all()

    def note_unknown_key(self) -> None:
        """TLS does not tell whose it was."""
        own_name = self._home.config.name
        with self.changed:
            for posting in self.postings:
                for name in posting.roster.contributors:
                    posting.refusals.setdefault(
                        name,
                        f"{own_name} has turned away a key that it does not trust. If that was {name}, "
                        f"both nodes must trust the current card of {name}.",
                    )
            self.changed.notify_all()

    def _show_refusals(self, posting: Posting) -> None:
        for contributor, (name, reason) in self._refusals.items():
            if contributor in posting.roster.contributors and name in ("", posting.roster.name):
                posting.refusals[contributor] = reason

    def file(self, upload: StoredUpload, node: str, kind: Literal["upload", "results"]) -> Path:
        return self._path / upload.terms.id / f"{node}.{kind}"

    def is_spent(self, upload_id: str) -> bool:
        return (self._path / "spent" / upload_id).exists()

    def check_new(self, terms: Terms) -> None:
        with self.changed:
            if terms.id in self._uploads or self.is_spent(terms.id):
                raise replayed(terms)
            own = [u for u in self._uploads.values() if u.terms.contributor == terms.contributor]
            if sum(u.stage is Stage.HELD and u.terms.name != terms.name for u in own) >= MAX_HELD:
                raise OpenRefusalError(
                    f"{terms.contributor} already has {MAX_HELD} unused uploads here. "
                    "It can withdraw one with `mpc cancel`."
                )

    def add(self, terms: Terms, folder: Path) -> list[str]:
        """Take a folder with both halves. Returns the ids of the uploads that this one replaces."""
        upload = StoredUpload(terms=terms)
        write_whole(folder / _RECORD, upload.model_dump_json().encode())
        with self.changed:
            self.check_new(terms)
            earlier = [u for u in self.held(terms.name) if u.terms.contributor == terms.contributor]
            self.audit("upload received", terms, parties=terms.parties, options=terms.options)
            self._path.mkdir(mode=0o700, exist_ok=True)
            folder.rename(self._path / terms.id)
            self._uploads[terms.id] = upload
            self._refusals.pop(terms.contributor, None)
            for other in earlier:
                self.remove(other, "upload replaced")
            self.changed.notify_all()
        return [other.terms.id for other in earlier]

    def spend(self, uploads: Collection[Terms]) -> None:
        """All of a job's uploads or none, wherever they were left. From now on, no other job gets them."""
        with self.changed:
            for terms in uploads:
                if self.is_spent(terms.id):
                    raise replayed(terms)
            for terms in uploads:
                write_whole(self._path / "spent" / terms.id, b"")
                if upload := self.get(terms.id):
                    self.update(upload, stage=Stage.USED, failure="")
                    for node in terms.roster.nodes:
                        self.file(upload, node, "upload").unlink(missing_ok=True)

    def store_results(self, upload: StoredUpload, halves: Mapping[str, bytes]) -> None:
        for node, sealed in halves.items():
            write_whole(self.file(upload, node, "results"), sealed)

    def fail(self, upload: StoredUpload, error: MpcError) -> None:
        self.update(upload, failure=str(error), exit_code=error.exit_code)

    def update(self, upload: StoredUpload, **fields: object) -> None:
        with self.changed:
            for name, value in fields.items():
                setattr(upload, name, value)
            self.changed.notify_all()
            if upload.terms.id in self._uploads:
                write_whole(self._path / upload.terms.id / _RECORD, upload.model_dump_json().encode())

    def remove(self, upload: StoredUpload, event: str) -> None:
        with self.changed:
            write_whole(self._path / "spent" / upload.terms.id, b"")
            self._uploads.pop(upload.terms.id, None)
            shutil.rmtree(self._path / upload.terms.id, ignore_errors=True)
            self.changed.notify_all()
        self.audit(event, upload.terms)

    def remove_expired(self) -> None:
        """Results stay until their owner has them."""
        with self.changed:
            for upload in list(self._uploads.values()):
                if upload.terms.is_expired and (upload.stage is Stage.HELD or upload.failure):
                    self.remove(upload, "upload expired")

    def audit(self, event: str, terms: Terms, **fields: object) -> None:
        known = {"upload": terms.id, "contributor": terms.contributor, "job": terms.job, "name": terms.name}
        audit(self._home.path, event, **known, **fields)


def replayed(terms: Terms) -> OpenRefusalError:
    return OpenRefusalError(
        f"The upload of {terms.contributor} has been sent before, and each serves only once. "
        f"{terms.contributor} must run its command again."
    )


def damaged(contributor: str, node: str) -> OpenRefusalError:
    return OpenRefusalError(
        f"The upload of {contributor} is damaged, or was not made with the keys that {node} expects. "
        f"Check that all trust the current cards; {contributor} must then run its command again."
    )
