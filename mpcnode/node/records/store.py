"""Job records in SQLite. They hold no cell of any table."""

import sqlite3
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mpcnode.errors import MpcError
from mpcnode.node.records.audit import now
from mpcnode.proto.control_pb2 import JobRecord

FORMAT = 1

_SCHEMA = f"""
CREATE TABLE jobs (
    id TEXT PRIMARY KEY, run_id TEXT, job TEXT, name TEXT, peer TEXT, kind TEXT, submitted_by TEXT,
    state TEXT, stage TEXT, submitted_at TEXT, ended_at TEXT, exit_code INTEGER, error TEXT,
    seconds REAL, bytes_sent INTEGER, bytes_received INTEGER
);
CREATE INDEX jobs_by_time ON jobs (submitted_at);
PRAGMA user_version = {FORMAT};
"""
_COLUMNS = [field.name for field in JobRecord.DESCRIPTOR.fields]


class Store:
    """Holds the file's lock for as long as it is open, so that a home serves one node at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._unsaved: dict[str, JobRecord] = {}
        path.touch(mode=0o600)
        self._database = sqlite3.connect(path, timeout=0, check_same_thread=False, isolation_level=None)
        self._database.row_factory = sqlite3.Row
        try:
            self._open(path)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise MpcError(f"A node is already running in {path.parent}. Stop it first.") from None
            raise MpcError(f"{path} cannot be opened: {error}. Restore it, or move it aside.") from None

    def save(self, record: JobRecord) -> None:
        places = ", ".join("?" for _ in _COLUMNS)
        values = [getattr(record, column) for column in _COLUMNS]
        self._query(f"REPLACE INTO jobs ({', '.join(_COLUMNS)}) VALUES ({places})", *values)

    def save_when_possible(self, record: JobRecord) -> None:
        """On a full disk, the record waits in memory for `catch_up`."""
        with self._lock:
            self._unsaved[record.id] = record
            self.catch_up()

    def catch_up(self) -> None:
        with self._lock, suppress(MpcError):
            for record in list(self._unsaved.values()):
                self.save(record)
                del self._unsaved[record.id]

    def remove(self, job_id: str) -> None:
        self._query("DELETE FROM jobs WHERE id = ?", job_id)

    def find(self, key: str, limit: int) -> list[JobRecord]:
        """Newest first, by id, run id or name. An empty key finds every job."""
        query = "SELECT * FROM jobs WHERE ? IN ('', id, run_id, name) ORDER BY submitted_at DESC LIMIT ?"
        return [self._unsaved.get(row["id"]) or JobRecord(**row) for row in self._query(query, key, limit)]

    def runs_in_last_day(self, offer: str) -> int:
        """Failed runs count too, as a peer may stop a job once it has seen its result."""
        since = (datetime.now(UTC) - timedelta(days=1)).isoformat(timespec="milliseconds")
        query = "SELECT count(*) FROM jobs WHERE submitted_at > ? AND kind = 'offer' AND name = ?"
        return int(self._query(query, since, offer)[0][0])

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _open(self, path: Path) -> None:
        self._database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
        version = self._database.execute("PRAGMA user_version").fetchone()[0]
        if version not in (0, FORMAT):
            raise MpcError(
                f"{path} is in format {version}, and this version reads {FORMAT}. Upgrade mpcnode."
            )
        self._database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        if version == 0:
            self._database.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
        self._database.execute(
            "UPDATE jobs SET state = 'failed', exit_code = 1, error = ?, ended_at = ? WHERE ended_at = ''",
            ("The node stopped before the job ended.", now()),
        )

    def _query(self, query: str, *values: object) -> list[sqlite3.Row]:
        try:
            with self._lock:
                return self._database.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise MpcError(
                f"The node cannot keep its job records: {error}. "
                f"Check the disk that holds {self._path.parent}."
            ) from None
