"""A run as it goes: a bar with the current stage on a terminal, plain lines anywhere else."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from mpc_cli.display import tell
from mpcnode.client.request import Watcher
from mpcnode.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress


class RunDisplay(Watcher):
    def __init__(self, peer_command: Callable[[str], str] | None = None) -> None:
        self._peer_command = peer_command  # from this party's name
        self._bar = _new_bar() if sys.stderr.isatty() else None
        self._stage = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def notice(self, text: str) -> None:
        if self._bar is None:
            tell(text)
        else:
            self._bar.console.out(printable(text), highlight=False)

    def waiting(self, this_party: str, awaited: str) -> None:
        if self._peer_command:
            self.notice(
                f"Waiting for {awaited}. They have to run this, with their own file and column names:"
            )
            self.notice(f"  {self._peer_command(this_party)}")
        else:
            self.notice(f"Waiting for {awaited}.")
        if self._bar is not None:
            self.stage(f"Waiting for {awaited}", 0)

    def stage(self, name: str, done: float) -> None:
        if self._bar is not None:
            self._bar.start()
            self._bar.update(self._bar.task_ids[0], description=printable(name), completed=done)
        elif name != self._stage:
            tell(f"[{done:4.0%}] {name}")
        self._stage = name


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=1)
    return bar
