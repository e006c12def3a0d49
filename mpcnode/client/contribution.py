"""What a contributor's home keeps of an upload until it has its results, which name rows only by place.

contributions/ID/contribution.json    the record below
contributions/ID/identity.pem         the key to which the results are sealed, in case the home's is rotated
contributions/ID/input.csv, …         copies of the job's files
"""

import secrets
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, JsonValue, ValidationError

from mpcnode.client.request import JobRequest, open_input
from mpcnode.jobs.options import JobOptions
from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import Prepared, Source
from mpcnode.node.home.folder import Home, write_whole
from mpcnode.node.home.identity import Card
from mpcnode.node.tasks.workspace import copy_name
from mpcnode.node.uploads.envelope import Terms
from mpcnode.shared.schema import Roster

_FOLDER = "contributions"
_RECORD = "contribution.json"
_INPUT = "input"
_ABANDONED_SECONDS = 86_400


class Contribution(BaseModel):
    format: Literal[1] = 1
    terms: Terms
    carrier: str
    cards: dict[str, Card]  # of the nodes, as they were when their halves were sealed
    values: dict[str, JsonValue]  # all options, as given
    input_name: str
    files: dict[str, str]  # the copies, by option
    upload_bytes: int
    upload_seconds: float

    def options(self) -> JobOptions:
        options: JobOptions = load_job(self.terms.job).options.parse(self.values)
        return options


class ContributionFolder:
    def __init__(self, home: Path, upload_id: str) -> None:
        self.id = upload_id
        self.path = home / _FOLDER / upload_id
        self.key_path = self.path / "identity.pem"

    @classmethod
    def create(cls, home: Home) -> "ContributionFolder":
        folder = cls(home.path, secrets.token_hex(16))
        folder.path.parent.mkdir(mode=0o700, exist_ok=True)
        for (
            other
        ) in folder.path.parent.iterdir():  # a client that was killed before its upload left no record
            with suppress(FileNotFoundError):
                if (
                    not (other / _RECORD).exists()
                    and time.time() - other.stat().st_mtime > _ABANDONED_SECONDS
                ):
                    shutil.rmtree(other, ignore_errors=True)
        write_whole(folder.key_path, home.key_path.read_bytes())
        return folder

    def copy_files(self, request: JobRequest) -> dict[str, str]:
        copies = {}
        for option, file in request.inputs().items():
            copies[option] = copy_name(option, file.name)
            (self.path / copies[option]).touch(mode=0o600)
            with open_input(file) as source, (self.path / copies[option]).open("wb") as copy:
                shutil.copyfileobj(source, copy)
        return copies

    def prepare(
        self,
        job: str,
        options: JobOptions,
        input_name: str,
        copies: dict[str, str],
        party: str,
        roster: Roster,
    ) -> Prepared[Any]:
        files = {option: self.path / name for option, name in copies.items()}
        source = Source(files.pop(_INPUT), input_name, self.scratch(), files, party, roster.parties)
        return load_job(job).prepare(source, options)

    def scratch(self) -> Path:
        """A new private folder, which lasts until `tidy`."""
        (self.path / "scratch").mkdir(mode=0o700, exist_ok=True)
        return Path(tempfile.mkdtemp(dir=self.path / "scratch"))

    def save(self, contribution: Contribution) -> None:
        write_whole(self.path / _RECORD, contribution.model_dump_json(indent=2).encode())

    def tidy(self) -> None:
        shutil.rmtree(self.path / "scratch", ignore_errors=True)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)


def contributions(home: Path, key: str = "") -> list[Contribution]:
    """Newest first, by the job's name or the upload's id. An empty key finds all."""
    found = []
    for path in (home / _FOLDER).glob(f"*/{_RECORD}"):
        with suppress(FileNotFoundError, ValidationError):
            found.append(Contribution.model_validate_json(path.read_bytes()))
    matching = [each for each in found if key in ("", each.terms.name, each.terms.id)]
    return sorted(matching, key=lambda each: each.terms.made_at, reverse=True)
