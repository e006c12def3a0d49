"""The folder that receives a result: whole or not at all, and readable by its owner only."""

import json
import os
import secrets
import shutil
import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import filelock

from mpcnode.disk import flush_to_disk
from mpcnode.errors import InputError

REPORT = "report.json"
REPORT_PAGE = "report.html"
TRIAL_PARTIES = ("a", "b")
_STAGING = ".mpc-partial-"


class ResultFolder:
    """Files created inside the `with` block move to `out` if it ends without an error.

    Every refusal that can be foreseen comes before the block. Only an earlier result is ever deleted.
    """

    def __init__(self, out: Path, force: bool = False, inputs: Sequence[Path] = ()) -> None:
        self.out, self._force, self._inputs = out, force, inputs
        _check_replaceable(out, force, inputs)
        # Staging on the same file system lets files arrive by renaming, even if `out` is a mount point.
        nearest = next(folder for folder in (out.resolve(), *out.resolve().parents) if folder.exists())
        try:
            os.rmdir(tempfile.mkdtemp(prefix=_STAGING, dir=nearest))
        except OSError as error:
            raise InputError(f"Cannot write in {nearest} ({error.strerror}). Choose another --out.") from None
        for folder in {nearest, out.resolve().parent}:
            _remove_abandoned(folder)
        # Made only once results arrive, so that a killed client seldom leaves anything. No other user has
        # seen the name, so none can put a folder of their own there first.
        self._staging = nearest / f"{_STAGING}{secrets.token_hex(16)}"
        self._in_use = _lock_of(self._staging)
        self._making = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def append(self, name: str, data: bytes, party: str = "") -> None:
        folder = self._staging / "new" / party
        with self._making:
            if not self._in_use.is_locked:
                self._staging.mkdir(0o700, exist_ok=True)
                self._in_use.acquire()
            for level in (self._staging / "new", folder):
                level.mkdir(0o700, exist_ok=True)
        with open(folder / name, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(data)

    def start_again(self) -> None:
        shutil.rmtree(self._staging / "new", ignore_errors=True)

    def flush(self) -> None:
        """Call it if another copy is to be deleted next."""
        flush_to_disk(self._staging / "new")

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self._publish()
        finally:
            self._in_use.release()
            shutil.rmtree(self._staging, ignore_errors=True)

    def _publish(self) -> None:
        if self.out.exists():
            _check_replaceable(self.out, self._force, self._inputs)  # another run may have ended meanwhile
            _swap_files(self._staging, self.out)
        else:
            self.out.resolve().parent.mkdir(parents=True, exist_ok=True)
            (self._staging / "new").rename(self.out.resolve())


def _lock_of(staging: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(staging / "lock", timeout=0, mode=0o600, thread_local=False)


def _remove_abandoned(folder: Path) -> None:
    """What killed clients have left here. The system frees a lock when its holder dies."""
    for new in list(folder.glob(f"{_STAGING}*/new")):
        with suppress(OSError):
            if not new.parent.is_symlink():
                with _lock_of(new.parent):
                    pass
                shutil.rmtree(new.parent)


def _check_replaceable(out: Path, force: bool, inputs: Sequence[Path]) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"--out names the file {out}. Give a new or empty folder.")
    earlier = _earlier_result(out)
    if not earlier and (out / REPORT).exists():
        raise InputError(f"{out / REPORT} is in the way and is not a result of mpc. Choose another --out.")
    if not earlier and not force and any(not entry.name.startswith(_STAGING) for entry in out.iterdir()):
        raise InputError(
            f"{out} holds files that are not a result of mpc. Give --out a new or empty folder, "
            "or write beside them with --force."
        )
    if earlier and not force:
        raise InputError(f"{out} holds an earlier result. Choose another --out, or replace it with --force.")
    for path in inputs:
        if any(path.resolve() == file.resolve() for file in earlier):
            raise InputError(f"Replacing the result in {out} would delete {path}. Choose another --out.")


def _earlier_result(out: Path) -> list[Path]:
    """The reports in `out`, then their pages and the files that they list."""
    found, folders = [], [out, *(out / party for party in TRIAL_PARTIES)]
    for folder in folders:
        try:
            report = json.loads((folder / REPORT).read_bytes())
            names = {*report["files"], REPORT_PAGE} if report["run_id"] else set()
            if folder != out and report["party"] != folder.name:
                continue  # no half of a trial, but another run's result in a folder of that name
            if folder == out / TRIAL_PARTIES[0]:
                contributors = {*report.get("rows_by_party", ())} - {*TRIAL_PARTIES}
                folders += [entry for entry in out.iterdir() if entry.name in contributors]
        except (OSError, ValueError, TypeError, KeyError):
            continue
        found += [file for file in folder.iterdir() if file.name in names | {REPORT} and file.is_file()]
    return sorted(found, key=lambda file: file.name != REPORT)


def _swap_files(staging: Path, out: Path) -> None:
    """Take the earlier result out and move the new one in, reports last; undo it all on a failure."""
    new = staging / "new"
    earlier = _earlier_result(out)
    arriving = sorted((file for file in new.rglob("*") if file.is_file()), key=lambda f: f.name == REPORT)
    moves = [(file, staging / f"earlier-{number}") for number, file in enumerate(earlier)]
    moves += [(file, out / file.relative_to(new)) for file in arriving]
    with ExitStack() as undo:
        for source, target in moves:
            if os.path.lexists(target):
                raise InputError(f"{target} is in the way and is not a result of mpc. Choose another --out.")
            target.parent.mkdir(0o700, exist_ok=True)
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
    for folder in {file.parent for file in earlier} - {out}:
        if not any(folder.iterdir()):
            folder.rmdir()
