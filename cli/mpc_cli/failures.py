"""The one place where a failure becomes a sentence and an exit status."""

import os
import signal
import sys

import click

from mpcnode.disk import disk_error, is_full
from mpcnode.errors import MpcError


def run_command(command: click.Command) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a job is tidied up as on Ctrl-C
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda number, frame: sys.exit(128 + number))  # the job goes on
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(command.main(standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except SystemExit:
        raise
    except BaseException as error:  # polars panics are not Exceptions
        if os.environ.get("MPCNODE_DEBUG"):
            raise
        from mpc_cli.display import tell

        tell(f"Error: {explain(error)}")
        sys.exit(error.exit_code if isinstance(error, MpcError) else 1)


def explain(error: BaseException) -> str:
    match disk_error(error) or error:
        case MpcError():
            return str(error)
        case click.Abort() | KeyboardInterrupt():
            notes = getattr(error.__cause__ or error, "__notes__", None)
            cancelled = "Any job under way is cancelled, and no part of its result is kept."
            return f"Interrupted. {notes[0] if notes else cancelled}"
        case OSError() as full if is_full(full):
            disk = f"The disk that holds {full.filename}" if full.filename else "The disk"
            return f"{disk} is full. Free some space, and run the command again."
        case OSError(strerror=str(cause), filename=file):
            return f"{cause}{f': {file}' if file else ''}. Mend that, and try again."
        case RuntimeWarning() if "CPU features" in str(error):
            return 'This processor lacks AVX2, which polars expects. Run: pip install "polars[rtcompat]"'
        case MemoryError():
            return "This machine ran out of memory. Use fewer rows or columns, or a larger machine."
    return (
        f"An unexpected {type(error).__name__} ({str(error)[:200]}). "
        "Run again with MPCNODE_DEBUG=1, and report the output."
    )
