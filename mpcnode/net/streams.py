"""A job's link over gRPC: one two-way stream of raw frames for each lane.

The side that dialled opens the streams. The other may send at once, so a lane costs no round trip.
Frames wait in a bounded pipe on their way out and in gRPC's window on their way in, so neither side's
sending depends on the other's reading. A side that only sends may not see the other's abort until it next
reads, so the node also announces the end of a job.
"""

import threading
import time
from collections.abc import Callable, Iterator

import grpc

from mpcnode.errors import MpcError, PeerLostError
from mpcnode.limits import MAX_LANES
from mpcnode.net.channel import Transport
from mpcnode.net.pipe import Pipe

SERVICE = "mpcnode.peer.v1.Peer"
_MAX_UNCLAIMED = 2 * MAX_LANES  # streams that a peer may open ahead of this side


class LinkBrokenError(PeerLostError):
    """A lane ended early. The node may know a better reason."""

    def __init__(self) -> None:
        super().__init__("The connection to the peer broke. Run the job again.")


class _StreamLane:
    def __init__(self) -> None:
        self.is_claimed = False
        self.is_attached = False
        self.finished = threading.Event()
        self._outgoing = Pipe()
        self._incoming: Iterator[bytes] = iter(())
        self._cancel: Callable[[], object] = lambda: None
        self._can_receive = threading.Event()

    def send(self, frame: bytes) -> None:
        self._outgoing.put(frame)

    def receive(self) -> bytes:
        self._can_receive.wait()
        try:
            return next(self._incoming)
        except (StopIteration, grpc.RpcError):
            raise LinkBrokenError from None

    def close(self) -> None:
        self._outgoing.end(LinkBrokenError())

    def frames(self) -> Iterator[bytes]:
        try:
            while True:
                yield self._outgoing.get()
        except MpcError:
            return

    def attach(self, incoming: Iterator[bytes], call: grpc.RpcContext) -> None:
        self.is_attached = True
        self._incoming, self._cancel = incoming, call.cancel
        self._can_receive.set()
        if not call.add_callback(self._finish):
            self._finish()

    def abort(self) -> None:
        self._cancel()
        self._incoming, self._cancel = iter(()), lambda: None
        self._can_receive.set()
        self._finish()

    def _finish(self) -> None:
        self.close()
        self.finished.set()


class GrpcLink:
    def __init__(self, ticket: str, channel: grpc.Channel | None) -> None:
        """`channel` is None on the side that was dialled, whose streams arrive through `serve_lanes`."""
        self._ticket = ticket
        self._channel = channel
        self._lanes: dict[int, _StreamLane] = {}
        self._lock = threading.Lock()
        self._is_aborted = False

    def open_lane(self, number: int) -> Transport:
        with self._lock:
            if self._is_aborted:
                raise LinkBrokenError
            lane = self._lanes.setdefault(number, _StreamLane())
            lane.is_claimed = True
            if self._channel:
                metadata = (("ticket", self._ticket), ("lane", str(number)))
                try:
                    method: grpc.StreamStreamMultiCallable[bytes, bytes]
                    method = self._channel.stream_stream(f"/{SERVICE}/Lane")
                    call = method(lane.frames(), metadata=metadata)
                except ValueError:  # the channel has been closed
                    raise LinkBrokenError from None
                lane.attach(call, call)
            return lane

    def abort(self) -> None:
        with self._lock:
            self._is_aborted = True
            for lane in self._lanes.values():
                lane.abort()

    def close(self, seconds: float) -> None:
        """Give the frames that were sent this long to arrive, then let go of every stream."""
        deadline = time.monotonic() + seconds
        with self._lock:
            lanes = list(self._lanes.values())
        for lane in lanes:
            lane.close()
        for lane in lanes:
            lane.finished.wait(deadline - time.monotonic())
        self.abort()

    def accept(self, number: int, incoming: Iterator[bytes], call: grpc.RpcContext) -> Iterator[bytes] | None:
        """The frames to answer a stream with, or None if the peer had no right to open it."""
        with self._lock:
            unclaimed = sum(not lane.is_claimed for lane in self._lanes.values())
            if self._is_aborted or self._channel or unclaimed >= _MAX_UNCLAIMED:
                return None
            lane = self._lanes.setdefault(number, _StreamLane())
            if lane.is_attached:
                return None
            lane.attach(incoming, call)
            return lane.frames()


def serve_lanes(server: grpc.Server, find: Callable[[grpc.ServicerContext, str], GrpcLink | None]) -> None:
    """`find` returns the link that this caller holds under a ticket."""

    def lane(incoming: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        metadata = {key: str(value) for key, value in context.invocation_metadata()}
        link, number = find(context, metadata.get("ticket", "")), metadata.get("lane", "")
        is_number = number.isdecimal() and len(number) < 10
        frames = link.accept(int(number), incoming, context) if link and is_number else None
        if frames is None:
            context.abort(grpc.StatusCode.NOT_FOUND, "No job awaits this lane.")
        return frames

    handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_stream_rpc_method_handler(lane)
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, {"Lane": handler})])
