"""What is said and logged of an error. The text of one that is not meant for users may quote a cell."""

import logging
import traceback
from pathlib import Path

from mpcnode.disk import disk_error, is_full
from mpcnode.errors import MpcError, PeerLostError, RefusedError
from mpcnode.node.records.audit import log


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


def for_users(error: BaseException, job_id: str, home: Path) -> MpcError:
    if isinstance(error, MpcError):
        return error
    if isinstance(error, MemoryError):
        return MpcError("The node ran out of memory. Give it more, or run fewer jobs at once.")
    if cause := disk_error(error):
        mend = "is full. Free some space, and run the job again" if is_full(cause) else "needs a check"
        return MpcError(
            f"The node cannot use its working files: {cause.strerror}. The disk that holds {home} {mend}."
        )
    log_failure("job crashed", error, id=job_id)
    return MpcError(f"The job failed with an unexpected {type(error).__name__}. The node's log says where.")


def log_failure(event: str, error: BaseException, **fields: object) -> None:
    log(event, logging.ERROR, error=type(error).__name__, where=where_raised(error), **fields)


def where_raised(error: BaseException) -> list[str]:
    frames = traceback.extract_tb(error.__traceback__)
    return [f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}" for frame in frames]
