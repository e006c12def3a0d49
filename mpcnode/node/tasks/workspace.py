"""One job's files in the node's home."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from mpcnode.node.home.folder import Home
from mpcnode.node.records.audit import now
from mpcnode.report.page import render_report
from mpcnode.version import VERSION

REPORT_FORMAT = 1


def write_report(out: Path, fields: dict[str, Any]) -> dict[str, Any]:
    """Add report.json and report.html to a party's results, and return the report."""
    files = sorted(path.name for path in out.iterdir())
    report = {"format": REPORT_FORMAT} | fields | {"version": VERSION, "ended_at": now(), "files": files}
    (out / "report.json").write_text(json.dumps(report, indent=2) + "\n", "utf-8")
    (out / "report.html").write_text(render_report(report), "utf-8")
    for path in out.iterdir():
        path.chmod(0o600)
    return report


def copy_name(option: str, given: str) -> str:
    """For the working copy of a user's file. Only its extension comes from the user."""
    match = re.search(r"(\.[A-Za-z0-9]{1,10}){1,2}\Z", given[-22:])
    return option + (match[0] if match else "")


class Workspace:
    def __init__(self, home: Home, job_id: str) -> None:
        self._path = home.work_path / job_id
        self.inputs, self.scratch, self.out = (self._path / name for name in ("in", "scratch", "out"))

    def create(self) -> None:
        for folder in (self._path, self.inputs, self.scratch, self.out):
            folder.mkdir(mode=0o700, exist_ok=True)

    def finish(self, fields: dict[str, Any]) -> dict[str, Any]:
        """Add the report to the results, and remove everything else."""
        report = write_report(self.out, fields)
        for folder in (self.inputs, self.scratch):
            shutil.rmtree(folder)
        return report

    def remove(self) -> None:
        shutil.rmtree(self._path, ignore_errors=True)
