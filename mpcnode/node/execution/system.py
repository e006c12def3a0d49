"""What differs between operating systems when a process of the node starts."""

from contextlib import suppress


def forbid_core_dumps() -> None:
    """A core dump would hold keys and tables. Windows has no such limit."""
    with suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
