"""Failures of the disk, in words that name it."""

import errno
import os
import re
from pathlib import Path


def disk_error(error: BaseException) -> OSError | None:
    """The system's error, if this is one. polars gives it only as text."""
    if isinstance(error, OSError) and error.strerror:
        return error
    from_polars = isinstance(error, OSError) or type(error).__module__.startswith("polars")
    if from_polars and (match := re.search(r"\(os error (\d{1,5})\)", str(error))):
        return OSError(int(match[1]), os.strerror(int(match[1])))
    return None


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def flush_to_disk(folder: Path) -> None:
    """So that the files under `folder` outlast a power cut."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("r+b") as file:
                os.fsync(file.fileno())
