"""Finished results in the home, one folder a run, from the end of their job until they are fetched."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from mpcnode.node.home.folder import Home
from mpcnode.node.records.audit import audit

_UNTIL_FETCHED = ".until-fetched"  # an empty file; results without it, such as an offer's, stay after a fetch


class KeptResults:
    def __init__(self, home: Home) -> None:
        self._home = home

    def add(self, folder: Path, run_id: str, until_fetched: bool) -> None:
        if until_fetched:
            (folder / _UNTIL_FETCHED).touch(0o600)
        self._home.results_path.mkdir(mode=0o700, exist_ok=True)
        folder.rename(self.folder(run_id))

    def folder(self, run_id: str) -> Path:
        return self._home.results_path / run_id

    def holds(self, run_id: str) -> bool:
        return bool(run_id) and self.folder(run_id).is_dir()

    def files(self, run_id: str) -> list[Path]:
        return sorted(path for path in self.folder(run_id).iterdir() if path.name != _UNTIL_FETCHED)

    def note_arrival(self, run_id: str) -> None:
        if (self.folder(run_id) / _UNTIL_FETCHED).exists():
            self._remove(run_id)

    def remove_expired(self) -> None:
        if (days := self._home.config.keep_results_days) is None:
            return
        for report in list(self._home.results_path.glob("*/report.json")):
            with suppress(FileNotFoundError):
                if time.time() - report.stat().st_mtime > days * 86_400:
                    self._remove(report.parent.name)
                    audit(self._home.path, "results expired", run_id=report.parent.name)

    def _remove(self, run_id: str) -> None:
        """Moved first, so that no fetch finds half a result."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder(run_id).rename(self._home.work_path / run_id), ignore_errors=True)
