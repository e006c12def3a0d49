"""Keeps a long-lived node's memory flat. Other C libraries than glibc are left as they are."""

import ctypes
import platform

_M_ARENA_MAX = -8
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def share_one_heap() -> None:
    """By default, each of eight heaps a core keeps what the last job's thread freed there."""
    if _glibc:
        _glibc.mallopt(_M_ARENA_MAX, 1)


def return_free_memory() -> None:
    if _glibc:
        _glibc.malloc_trim(0)
