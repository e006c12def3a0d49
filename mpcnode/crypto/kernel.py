"""The one way in which loops are compiled.

numba's cache notices changes to a kernel's own file only. So a kernel uses nothing from other files but
the intrinsics and constants of `_SHARED_FILES`. A digest of all these is part of its name in the cache.
"""

import hashlib
import inspect
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SHARED_FILES = ("aes_rounds.py", "kernel.py", "parameters.py", "prefetch.py", "simd.py")


def kernel(function: _Function) -> _Function:
    """Compile a serial loop that releases the GIL, and keep the machine code on disk."""
    function.__qualname__ += f"_{_digest(inspect.getfile(function))}"
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = _CheckedCache(function)
    return cast(_Function, compiled)


@cache
def _digest(own_file: str) -> str:
    paths = [Path(own_file), *map(Path(__file__).with_name, _SHARED_FILES)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


class _CheckedCache(FunctionCache):  # type: ignore[misc]
    """numba writes its index and then the code, without a lock, and runs whatever the index points to.

    Two processes that compile at once, as a trial's nodes do, can leave it pointing to code for other types.
    """

    def load_overload(self, types: Any, context: Any) -> Any:
        try:
            found = super().load_overload(types, context)
        except (OSError, EOFError, pickle.UnpicklingError):  # such as a file that a power cut left empty
            with suppress(OSError):
                self.flush()
            return None
        return found if found and found.signature.args == tuple(types) else None

    def save_overload(self, types: Any, compiled: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # the kernel runs all the same
            super().save_overload(types, compiled)
