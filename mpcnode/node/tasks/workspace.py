"""One job's files in the node's home."""

import json
import shutil
from typing import Any

from mpcnode.node.home.folder import Home
from mpcnode.report.page import render_report


class Workspace:
    def __init__(self, home: Home, job_id: str) -> None:
        self._home = home
        self._path = home.work_path / job_id
        self.inputs, self.scratch, self.out = (self._path / name for name in ("in", "scratch", "out"))

    def create(self) -> None:
        for folder in (self._path, self.inputs, self.scratch, self.out):
            folder.mkdir(mode=0o700, exist_ok=True)

    def finish(self, report: dict[str, Any]) -> None:
        """Add the report to the results, and remove everything else."""
        (self.out / "report.json").write_text(json.dumps(report, indent=2) + "\n", "utf-8")
        (self.out / "report.html").write_text(render_report(report), "utf-8")
        for path in self.out.iterdir():
            path.chmod(0o600)
        for folder in (self.inputs, self.scratch):
            shutil.rmtree(folder)

    def keep(self, run_id: str) -> None:
        """Move the results to where `mpc fetch` finds them."""
        self._home.results_path.mkdir(mode=0o700, exist_ok=True)
        self.out.rename(self._home.results_path / run_id)
        self.remove()

    def remove(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)
