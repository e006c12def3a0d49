"""What is said and logged of an error. The text of one that is not meant for users may quote a cell."""

import logging
import os
import re
import signal
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mpcnode.disk import disk_error, is_full
from mpcnode.errors import MpcError, PeerLostError, RefusedError
from mpcnode.node.records.audit import log

_OUT_OF_MEMORY = re.compile(
    r"memory alloc|bad_alloc|out of memory|cannot allocate|MemoryError", re.IGNORECASE
)


class CancelledError(MpcError):
    """The job was stopped on this side, on purpose."""


class CutUploadError(CancelledError):
    """The client will probably submit again, so a peer that waits is not told."""

    def __init__(self) -> None:
        super().__init__("The client went away before its input had arrived. Run the job again.")


class OpenRefusalError(RefusedError):
    """Its text rests on no table, so the other parties are told it."""


class AbsenceError(PeerLostError):
    """A contributor never came. The other parties are told which."""


class OutOfMemoryError(MpcError):
    def __init__(self, cause: str = "The job ran out of memory, and was stopped.") -> None:
        super().__init__(f"{cause} Use fewer rows or columns, or give the node more memory.")


class CrashError(Exception):
    """Stands for another process's error that was not meant for users."""

    def __init__(self, kind: str, where: list[str]) -> None:
        self.kind, self.where = kind, where


@dataclass(frozen=True)
class Failure:
    """An error on its way to another process. Of one not meant for users, only the kind and place travel."""

    kind: type[MpcError] | str
    message: str
    where: list[str]
    errno: int | None = None

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if isinstance(error, MemoryError):
            error = OutOfMemoryError()
        if isinstance(error, MpcError):
            return cls(type(error), str(error), [])
        cause = disk_error(error)
        return cls(_kind(error), "", _where_raised(error), cause.errno if cause else None)

    def error(self) -> Exception:
        if not isinstance(self.kind, str):
            return self.kind.__new__(self.kind, self.message)  # not every __init__ takes a message
        return (
            OSError(self.errno, os.strerror(self.errno)) if self.errno else CrashError(self.kind, self.where)
        )


def for_users(error: BaseException, job_id: str, home: Path) -> MpcError:
    if isinstance(error, MpcError):
        return error
    if isinstance(error, MemoryError):
        return OutOfMemoryError()
    if cause := disk_error(error):
        mend = "is full. Free some space, and run the job again" if is_full(cause) else "needs a check"
        return MpcError(
            f"The node cannot use its working files: {cause.strerror}. The disk that holds {home} {mend}."
        )
    log_failure("job crashed", error, id=job_id)
    return MpcError(f"The job failed with an unexpected {_kind(error)}. The node's log says where.")


def death_error(status: int, last_words: str) -> MpcError:
    """For a job whose process has ended, from its exit status and its standard error."""
    if _OUT_OF_MEMORY.search(last_words):
        return OutOfMemoryError()
    if sys.platform != "win32" and status == -signal.SIGKILL:
        return OutOfMemoryError("The job's process was killed, as the system does when memory runs out.")
    if "Missing required CPU features" in last_words:
        return MpcError('The node\'s processor lacks AVX2. Run `pip install "polars[rtcompat]"` there.')
    how = (status < 0 and signal.strsignal(-status)) or f"status {status}"
    return MpcError(
        f"The job's process crashed ({how}). If it does so again, save the input in another format."
    )


def log_failure(event: str, error: BaseException, **fields: object) -> None:
    log(event, logging.ERROR, error=_kind(error), where=_where_raised(error), **fields)


def place_of(file: str, line: object) -> str:
    return f"{'/'.join(Path(file).parts[-2:])}:{line}"


def _kind(error: BaseException) -> str:
    return error.kind if isinstance(error, CrashError) else type(error).__name__


def _where_raised(error: BaseException) -> list[str]:
    places = [place_of(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    return places + error.where if isinstance(error, CrashError) else places
