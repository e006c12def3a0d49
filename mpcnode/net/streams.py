"""A job's link over gRPC: one two-way stream of raw frames for each lane, and a new one after each cut.

The side that dialled opens the streams. The other may send at once, so a lane costs no round trip.
Frames wait in a bounded buffer on their way out and in gRPC's window on their way in, so neither side's
sending depends on the other's reading. A side may take the other's abort for a cut, so the node also
announces the end of a job.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import grpc

from mpcnode.limits import MAX_LANES
from mpcnode.net.channel import LinkBrokenError, Transport
from mpcnode.net.lane import Lane, Position, Stream

SERVICE = "mpcnode.peer.v1.Peer"
_REFUSALS = (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.RESOURCE_EXHAUSTED)
_MAX_UNCLAIMED = 2 * MAX_LANES  # lanes that a peer may open ahead of this side


class GrpcLink:
    def __init__(
        self, ticket: str, channel: grpc.Channel | None, report: Callable[[int, Position], None] | None = None
    ) -> None:
        """`channel` is None on the side that was dialled, whose streams arrive through `serve_lanes`.

        `report` must bring a lane's number and position to the peer's `hear`. Without it, a cut is final.
        """
        self._ticket = ticket
        self._channel = channel
        self._report = report
        self._epoch = 0
        self._lanes: dict[int, Lane] = {}
        self._lock = threading.RLock()
        self._is_cut = False
        self._is_aborted = False

    def open_lane(self, number: int) -> Transport:
        with self._lock:
            if self._is_aborted:
                raise LinkBrokenError
            lane = self._lane(number)
            lane.is_claimed = True
            if self._channel and not self._is_cut:
                self._dial(number, lane, self._channel)
            return lane

    def positions(self) -> dict[int, Position]:
        """How far this side has read each lane that is still in use."""
        with self._lock:
            return {number: Position(lane.read) for number, lane in self._lanes.items() if not lane.is_closed}

    def hear(self, number: int, position: Position) -> None:
        with self._lock:
            if lane := self._peers_lane(number):
                lane.hear(position)
            else:
                self.abort()

    def note_pulse(self) -> None:
        with self._lock:
            for lane in self._lanes.values():
                lane.note_pulse()

    def note_cut(self) -> None:
        with self._lock:
            self._is_cut = True

    def reconnect(self, channel: grpc.Channel) -> None:
        with self._lock:
            self._channel, self._epoch, self._is_cut = channel, self._epoch + 1, False
            for number, lane in self._lanes.items():
                if self._report and lane.is_claimed and not lane.is_settled:
                    self._dial(number, lane, channel)

    def stop_resuming(self) -> None:
        """The frames that are on their way can still be read."""
        with self._lock:
            self._report = None
            for lane in self._lanes.values():
                lane.stop_resuming()

    def abort(self) -> None:
        with self._lock:
            self._is_aborted, self._report = True, None
            for lane in self._lanes.values():
                lane.abort()

    def close(self, seconds: float, through_cuts: float = 0) -> None:
        """Give the frames that were sent `seconds` to arrive, or longer while cuts are being mended."""
        with self._lock:
            lanes = list(self._lanes.values())
        for lane in lanes:
            lane.close()
        for wait, most in ((Lane.await_settling, through_cuts), (Lane.await_last_stream, seconds)):
            deadline = time.monotonic() + most
            for lane in lanes:
                wait(lane, deadline - time.monotonic())
        self.abort()

    def accept(
        self, number: int, epoch: int, incoming: Iterator[bytes], call: grpc.RpcContext
    ) -> Iterator[bytes] | None:
        """The frames to answer a stream with, or None if the peer had no right to open it."""
        with self._lock:
            lane, stream = None if self._channel else self._peers_lane(number), Stream(epoch)
            return lane.outgoing(stream) if lane and lane.attach(stream, incoming, call) else None

    def _lane(self, number: int) -> Lane:
        if number not in self._lanes:
            self._lanes[number] = Lane(partial(self._report, number) if self._report else None)
        return self._lanes[number]

    def _peers_lane(self, number: int) -> Lane | None:
        is_too_many = (
            number not in self._lanes
            and sum(not lane.is_claimed for lane in self._lanes.values()) >= _MAX_UNCLAIMED
        )
        return None if self._is_aborted or is_too_many else self._lane(number)

    def _dial(self, number: int, lane: Lane, channel: grpc.Channel) -> None:
        stream = Stream(self._epoch)
        metadata = (("ticket", self._ticket), ("lane", str(number)), ("epoch", str(stream.epoch)))
        try:
            method: grpc.StreamStreamMultiCallable[bytes, bytes] = channel.stream_stream(f"/{SERVICE}/Lane")
            call = method(lane.outgoing(stream), metadata=metadata)
        except ValueError:  # the channel has been closed
            if not self._report:
                raise LinkBrokenError from None
            return
        if not lane.attach(stream, call, call):
            call.cancel()
        call.add_callback(lambda: self._check_refusal(lane, stream, call.code()))

    def _check_refusal(self, lane: Lane, stream: Stream, code: grpc.StatusCode) -> None:
        """No new connection would mend these. A peer that has read all of a lane may have forgotten it."""
        is_current = stream.epoch == self._epoch and not self._is_cut
        if self._report and is_current and code in _REFUSALS and not lane.is_closed:
            self.abort()


def serve_lanes(server: grpc.Server, find: Callable[[grpc.ServicerContext, str], GrpcLink | None]) -> None:
    """`find` returns the link that this caller holds under a ticket."""

    def lane(incoming: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        metadata = {key: str(value) for key, value in context.invocation_metadata()}
        if link := find(context, metadata.get("ticket", "")):
            with suppress(KeyError, ValueError):
                number, epoch = int(metadata["lane"][:10]), int(metadata["epoch"][:10])
                if frames := link.accept(number, epoch, incoming, context):
                    return frames
        context.abort(grpc.StatusCode.NOT_FOUND, "No job awaits this lane.")

    handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.stream_stream_rpc_method_handler(lane)
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, {"Lane": handler})])
