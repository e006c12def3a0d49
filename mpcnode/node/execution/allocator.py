"""Keeps a long-lived node's memory flat. Other C libraries than glibc are left as they are."""

import ctypes
import gc
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_KEPT_BYTES = 256 << 20
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def configure() -> None:
    """One heap, whose freed blocks are used again until `return_free_memory`.

    By default, each of eight heaps a core keeps what the last job's thread freed there, and a frame's or an
    array's pages go back to the system, which must clear them anew for the next.
    """
    # Arrow's own allocator reserves a gigabyte, which `ulimit` counts. It reads this as it is imported.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)
        _glibc.mallopt(_M_MMAP_MAX, 0)
        _glibc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def collect_and_return() -> None:
    gc.collect()
    return_free_memory()


def return_free_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
