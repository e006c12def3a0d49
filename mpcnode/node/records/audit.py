"""The audit log and the node's structured log: one JSON object a line, and never a cell of any table."""

import json
import logging
import os
from datetime import UTC, datetime
from pathlib import Path

FORMAT = 1

_logger = logging.getLogger("mpcnode")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    line = {"time": now(), "level": logging.getLevelName(level).lower(), "event": event} | fields
    _logger.log(level, json.dumps(line))


def audit(home: Path, event: str, **fields: object) -> None:
    """Append to the home's audit.log. Raises if it cannot, so that no job starts unrecorded."""
    log(event, logging.INFO, **fields)
    line = json.dumps({"format": FORMAT, "time": now(), "event": event} | fields) + "\n"
    with open(home / "audit.log", "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(line.encode())
