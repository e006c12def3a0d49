"""What differs between operating systems when a process of the node starts."""

import ctypes
import signal
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_WORST_OOM_SCORE = 1000
_WORKER_OOM_SCORE = 300  # above the node's: as if it held this many thousandths of the memory more


def forbid_core_dumps() -> None:
    """A core dump would hold keys and tables. Windows has no such limit."""
    with suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def end_with_parent() -> None:
    """On Linux, even inside a library that never returns to Python."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))


def offer_to_oom_killer(pid: int, is_first: bool) -> None:
    """When memory runs out, Linux then kills this process before the node, or before any other."""
    with suppress(OSError):
        score = int(Path("/proc/self/oom_score_adj").read_text()) + _WORKER_OOM_SCORE
        Path(f"/proc/{pid}/oom_score_adj").write_text(
            str(_WORST_OOM_SCORE if is_first else min(score, _WORST_OOM_SCORE))
        )


def leave_out_scipy() -> None:
    """Where SciPy is installed, numba loads its BLAS, which no kernel uses. This sets the whole process."""
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]
