"""The signals for one session, numbered, so that a new connection can go on where the last one was cut."""

import threading
from collections import deque
from collections.abc import Hashable, Iterator

from mpcnode.proto.peer_pb2 import Pulse, Signal

MAX_BACKLOG = 4096
_PULSE_SECONDS = 3


class Outbox:
    def __init__(self) -> None:
        self._signals: deque[Signal] = deque(maxlen=2 * MAX_BACKLOG)
        self._count = 0
        self._next: int | None = 0  # None until the peer has said how many it has
        self._receipts: dict[Hashable, Signal] = {}  # not numbered: a later one says all that an earlier did
        self._connection = 0
        self._is_closed = False
        self._changed = threading.Condition()

    @property
    def backlog(self) -> int:
        return self._count - (self._count if self._next is None else self._next)

    def put(self, signal: Signal) -> None:
        with self._changed:
            if not self._is_closed:
                self._signals.append(signal)
                self._count += 1
                self._changed.notify_all()

    def put_receipt(self, lane: Hashable, signal: Signal) -> None:
        with self._changed:
            self._receipts[lane] = signal
            self._changed.notify_all()

    def stream(self, hello: Signal) -> Iterator[Signal]:
        return self._stream(hello, self._connection)

    def cut(self) -> None:
        """End the current stream. The next waits for `rewind`."""
        with self._changed:
            self._connection, self._next = self._connection + 1, None
            self._changed.notify_all()

    def rewind(self, received: int) -> bool:
        """False if the signals after these are no longer here."""
        with self._changed:
            if not self._count - len(self._signals) <= received <= self._count:
                return False
            self._next = received
            self._changed.notify_all()
            return True

    def close(self) -> None:
        """The signals that were put still go out."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _stream(self, hello: Signal, connection: int) -> Iterator[Signal]:
        yield hello
        while signal := self._take(connection):
            yield signal

    def _take(self, connection: int) -> Signal | None:
        with self._changed:
            self._changed.wait_for(
                lambda: self.backlog or self._receipts or self._is_closed or self._connection != connection,
                _PULSE_SECONDS,
            )
            if self._connection != connection or self.backlog > len(self._signals):
                return None
            if self._next is not None and self.backlog:
                self._next += 1
                return self._signals[self._next - 1 - self._count]
            if self._receipts:
                return self._receipts.pop(next(iter(self._receipts)))
            return None if self._is_closed else Signal(pulse=Pulse())
