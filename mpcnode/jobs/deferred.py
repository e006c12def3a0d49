"""Keeps NumPy and numba out of `mpc --help`, while mypy still checks a job's steps against each other.

if TYPE_CHECKING:
    from mpcnode.jobs.psi import job as _job
else:
    _job = DeferredModule("mpcnode.jobs.psi.job")
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class DeferredModule:
    """Stands for a module, which is imported when one of its functions is first called."""

    _name: str

    def __getattr__(self, function: str) -> Callable[..., Any]:
        return lambda *arguments: getattr(importlib.import_module(self._name), function)(*arguments)
