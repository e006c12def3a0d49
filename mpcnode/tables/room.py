"""Lets a node stop the reading of a table that its memory would not hold, before it is too late."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# From the rows read so far, and the bytes that they take. It may raise.
RoomCheck = Callable[[int, int], None]

_check: ContextVar[RoomCheck | None] = ContextVar("room", default=None)


@contextmanager
def checking_room(check: RoomCheck) -> Iterator[None]:
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def check_room(rows: int, held_bytes: int) -> None:
    if check := _check.get():
        check(rows, held_bytes)
