"""This checkout and release 0.2.0, each through its own `mpc`, on two warm nodes of a trial."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.nodes import MPC, NAMES, Measured
from mpcnode.jobs.options import flag

_CLONE = Path(__file__).resolve().parents[1]
_RELEASED = f"git+{_CLONE.as_uri()}@25e5825"


@dataclass(frozen=True)
class Release:
    mpc: Sequence[str | Path]
    python: Sequence[str | Path]

    def run(self, job: str, inputs: Sequence[Path], options: dict[str, Any], scratch: Path) -> Measured:
        out = Path(tempfile.mkdtemp(dir=scratch)) / "out"
        given = {"input": inputs[0], "peer_input": inputs[1], "out": out} | options
        flags = [flag(key) if value is True else f"{flag(key)}={value}" for key, value in given.items()]
        subprocess.run([*self.mpc, "run", job, *flags], check=True, capture_output=True, cwd=scratch)
        reports = [json.loads((out / party / "report.json").read_text()) for party in NAMES]
        return Measured(reports, out, wall=0, peak_mb=0, taken_mb=0)

    def hashed_ots(self, scratch: Path) -> float:
        """Millions a second."""
        script = Path(__file__).with_name("hashed_ots.py")
        return float(subprocess.check_output([*self.python, "-P", script], cwd=scratch))


# The release must not import this checkout in place of itself.
_UV = ["env", "-u", "PYTHONPATH", MPC.with_name("uv"), "tool", "run", "-q", "--from", _RELEASED]
PREVIOUS = Release([*_UV, "mpc"], [*_UV, "python"])
CURRENT = Release([MPC], [sys.executable])
