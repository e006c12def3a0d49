"""Typed arrays to and from the peer, counted.

The receiver always names the size that it expects, so nothing is allocated on a peer's word.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from mpcnode.arrays import Array
from mpcnode.crypto.aes import as_bytes
from mpcnode.errors import PeerLostError, ProtocolError

FRAME_BYTES = 1 << 20
HEADER_BYTES = 4
WINDOW_BYTES = 16 * FRAME_BYTES
_EXCHANGE_LEAD = 8  # frames sent ahead of those read, which stays inside the window
_MAX_JSON_BYTES = 1 << 24


class LinkBrokenError(PeerLostError):
    """A lane ended early. The node may know a better reason."""

    def __init__(self) -> None:
        super().__init__("The connection to the peer broke. Run the job again.")


class Transport(Protocol):
    """An ordered, two-way stream of frames that holds at least `WINDOW_BYTES` unread before it blocks.

    When the peer is lost or the job is cancelled, blocked and later calls raise an `MpcError`.
    """

    def send(self, frame: bytes) -> None: ...

    def receive(self) -> bytes: ...

    def close(self) -> None:
        """End this lane. Frames that were sent still arrive."""


class Link(Protocol):
    """One job's connection to the peer. Both sides open the same lane numbers, each once."""

    def open_lane(self, number: int) -> Transport: ...

    def abort(self) -> None:
        """Make every call on every lane raise, on both sides."""


@dataclass
class Traffic:
    sent: int = 0
    received: int = 0
    rounds: int = 0  # times that this side waited for the peer after sending


class Channel:
    """Only one side may send more than `WINDOW_BYTES` before it reads; otherwise use `exchange`."""

    def __init__(self, transport: Transport) -> None:
        self.traffic = Traffic()
        self._transport = transport
        self._frames_sent = 0
        self._frames_received = 0
        self._has_spoken = False

    def send(self, array: Array) -> None:
        self._has_spoken = True
        for frame in _frames(np.ascontiguousarray(array)):
            self._send_frame(frame)

    def receive(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
        self.traffic.rounds += self._has_spoken
        self._has_spoken = False
        array = np.empty(shape, dtype)
        for frame in _frames(array):
            self._receive_frame(frame)
        return array

    def exchange(self, array: Array) -> Array:
        """Send an array, and return the peer's array of the same shape and type."""
        self.traffic.rounds += 1
        self._has_spoken = False
        theirs = np.empty(array.shape, array.dtype)
        outgoing, incoming = list(_frames(np.ascontiguousarray(array))), list(_frames(theirs))
        for step in range(len(outgoing) + _EXCHANGE_LEAD):
            if step < len(outgoing):
                self._send_frame(outgoing[step])
            if step >= _EXCHANGE_LEAD:
                self._receive_frame(incoming[step - _EXCHANGE_LEAD])
        return theirs

    def exchange_json(self, value: Any) -> Any:
        """Swap small public values. Their length is visible, and the caller validates the peer's."""
        text = np.frombuffer(json.dumps(value).encode(), np.uint8)
        self.send(np.array([len(text)], np.uint32))
        self.send(text)
        length = int(self.receive(1, np.uint32)[0])
        if length > _MAX_JSON_BYTES:
            raise ProtocolError("The peer announced an oversized message, so the job was stopped.")
        try:
            return json.loads(self.receive(length, np.uint8).tobytes())
        except (ValueError, RecursionError):
            raise ProtocolError("The peer sent an unreadable message, so the job was stopped.") from None

    def close(self) -> None:
        self._transport.close()

    def _send_frame(self, payload: memoryview) -> None:
        self._transport.send(b"".join((_header(self._frames_sent), payload)))
        self._frames_sent += 1
        self.traffic.sent += len(payload)

    def _receive_frame(self, payload: memoryview) -> None:
        frame = memoryview(self._transport.receive())
        if frame[:HEADER_BYTES] != _header(self._frames_received):
            raise ProtocolError("The peer repeated or skipped a message, so the job was stopped.")
        if len(frame) != HEADER_BYTES + len(payload):
            raise ProtocolError("The peer sent a message of the wrong size, so the job was stopped.")
        payload[:] = frame[HEADER_BYTES:]
        self._frames_received += 1
        self.traffic.received += len(payload)


def _header(sequence: int) -> bytes:
    return (sequence % 2**32).to_bytes(HEADER_BYTES, "little")


def _frames(array: Array) -> Iterator[memoryview]:
    memory = as_bytes(array.reshape(-1))
    return (memory[start : start + FRAME_BYTES] for start in range(0, len(memory), FRAME_BYTES))
