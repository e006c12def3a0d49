"""One lane of a job: frames in both directions, over a gRPC stream that can be replaced after a cut.

A frame is kept until the peer reports that it has read it, and a new stream sends the same bytes again.
Nothing is ever computed twice, so no mask is reused. Each stream opens with the number of its first frame.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import grpc

from mpcnode.net.channel import FRAME_BYTES, WINDOW_BYTES, LinkBrokenError

_FRAME_OVERHEAD = 64  # so that a flood of tiny frames fills the buffer too
_RECEIPT_BYTES = 2 * FRAME_BYTES
BUFFER_BYTES = WINDOW_BYTES + 2 * _RECEIPT_BYTES
_NUMBER_BYTES = 8


@dataclass(frozen=True)
class Position:
    """How far one side of a lane has come."""

    read: int
    closed_after: int | None = None  # the frames that it sent, once it will neither send nor read more


@dataclass(eq=False)
class Stream:
    epoch: int  # rises with each new connection
    incoming: Iterator[bytes] = field(default_factory=lambda: iter(()))
    cancel: Callable[[], object] = lambda: None
    next_number: int | None = None
    is_drained: bool = False  # nothing more can be read
    pulses_since: int = 0  # signs that the connection has outlived the stream
    is_over: bool = False  # nothing more can be sent


class Lane:
    def __init__(self, report: Callable[[Position], None] | None) -> None:
        """`report` reaches the peer's `hear` by another way. Without it, a cut ends the lane."""
        self.is_claimed = False
        self._report = report
        self._changed = threading.Condition()
        self._stream: Stream | None = None
        self._frames: deque[bytes] = deque()
        self._first = 0  # the number of the first of them
        self._held = 0
        self._read = 0
        self._unreported = 0
        self._is_closed = False
        self._peer_closed_after: int | None = None
        self._is_aborted = False

    def send(self, frame: bytes) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._held < BUFFER_BYTES or not self._can_send())
            if not self._can_send():
                raise LinkBrokenError
            self._frames.append(frame)
            self._held += len(frame) + _FRAME_OVERHEAD
            self._changed.notify_all()

    def receive(self) -> bytes:
        while True:
            stream = self._readable_stream()
            try:
                message = next(stream.incoming)
            except (StopIteration, grpc.RpcError):
                stream.is_drained = True
                continue
            if stream.next_number is None:
                stream.next_number = int.from_bytes(message[:_NUMBER_BYTES], "little")
                if len(message) != _NUMBER_BYTES or stream.next_number > self._read:
                    raise LinkBrokenError
                continue
            stream.next_number += 1
            if stream.next_number > self._read:  # or it came before the cut
                self._note_read(len(message))
                return message

    def close(self) -> None:
        with self._changed:
            was_closed, self._is_closed = self._is_closed, True
            position, report = Position(self._read, self._first + len(self._frames)), self._report
            self._changed.notify_all()
        if report and not was_closed:
            report(position)

    @property
    def read(self) -> int:
        return self._read

    @property
    def is_closed(self) -> bool:
        return self._is_closed

    @property
    def is_settled(self) -> bool:
        """Neither side needs anything more of the other."""
        return self._is_closed and self._peer_closed_after is not None

    def hear(self, position: Position) -> None:
        with self._changed:
            if position.closed_after is not None:
                self._peer_closed_after = position.closed_after
            self._drop_before(position.read if position.closed_after is None else 2**63)
            self._changed.notify_all()

    def outgoing(self, stream: Stream) -> Iterator[bytes]:
        number = self._first
        yield number.to_bytes(_NUMBER_BYTES, "little")
        while True:
            with self._changed:
                while not (stream.is_over or self._is_closed) and number >= self._first + len(self._frames):
                    self._changed.wait()
                if stream.is_over or number >= self._first + len(self._frames):
                    return
                # The peer may have read it from the last stream meanwhile, and then skips whatever comes.
                frame = self._frames[number - self._first] if number >= self._first else b""
                number += 1
                if not self._report:
                    self._drop_before(number)
                    self._changed.notify_all()
            yield frame

    def attach(self, stream: Stream, incoming: Iterator[bytes], call: grpc.RpcContext) -> bool:
        """False unless the stream is of a later connection than the one that it replaces."""
        with self._changed:
            earlier = self._stream
            if self._is_aborted or (earlier and not (self._report and earlier.epoch < stream.epoch)):
                return False
            stream.incoming, stream.cancel, self._stream = incoming, call.cancel, stream
            self._changed.notify_all()
        if earlier:
            self._cancel(earlier)
        if not call.add_callback(lambda: self._note_over(stream)):
            self._note_over(stream)
        return True

    def note_pulse(self) -> None:
        """A stream that has ended by itself, as for an oversized frame, gets no successor."""
        stream = self._stream
        if stream and stream.is_drained:
            stream.pulses_since += 1
            if stream.pulses_since > 1 and not self._is_closed and self._peer_closed_after is None:
                self.abort()

    def stop_resuming(self) -> None:
        with self._changed:
            self._report = None
            self._changed.notify_all()

    def await_settling(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.is_settled or not self._report, seconds)

    def await_last_stream(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.is_settled or self._is_aborted or self._has_ended(), seconds)

    def abort(self) -> None:
        with self._changed:
            stream, self._stream, self._report, self._is_aborted = self._stream, None, None, True
            self._drop_before(2**63)
            self._changed.notify_all()
        if stream:
            self._cancel(stream)

    def _can_send(self) -> bool:
        return not (
            self._is_closed or self._is_aborted or self._peer_closed_after is not None or self._has_ended()
        )

    def _has_ended(self) -> bool:
        return not self._report and self._stream is not None and self._stream.is_over

    def _readable_stream(self) -> Stream:
        with self._changed:
            while not (self._is_aborted or self._read == self._peer_closed_after):
                stream = self._stream
                if stream and not stream.is_drained:
                    return stream
                if self._is_closed or (stream and not self._report):
                    break
                self._changed.wait()
        raise LinkBrokenError

    def _note_read(self, size: int) -> None:
        self._read += 1
        self._unreported += size + _FRAME_OVERHEAD
        if self._unreported >= _RECEIPT_BYTES and (report := self._report):
            self._unreported = 0
            report(Position(self._read))

    def _drop_before(self, number: int) -> None:
        while self._frames and self._first < number:
            self._held -= len(self._frames.popleft()) + _FRAME_OVERHEAD
            self._first += 1

    def _cancel(self, stream: Stream) -> None:
        stream.cancel()
        stream.incoming, stream.cancel = iter(()), lambda: None
        self._note_over(stream)

    def _note_over(self, stream: Stream) -> None:
        with self._changed:
            stream.is_over = True
            self._changed.notify_all()
