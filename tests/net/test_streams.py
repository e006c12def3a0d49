"""Lanes over gRPC, with both ends in this process."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from mpcnode.net import tls
from mpcnode.net.channel import FRAME_BYTES, WINDOW_BYTES, LinkBrokenError
from mpcnode.net.streams import GrpcLink, serve_lanes
from mpcnode.node.home.identity import certificate_of, new_identity


@pytest.fixture
def wire():
    """The listener's link, and the dialler's channel."""
    keys = [new_identity(name) for name in ("listener", "dialler")]
    pins = [certificate_of(key).encode() for key in keys]
    link = GrpcLink("ticket", None)
    server = grpc.server(ThreadPoolExecutor(200), options=tls.SERVER_OPTIONS)
    serve_lanes(server, lambda context, ticket: link if ticket == "ticket" else None)
    port = tls.listen(server, "127.0.0.1:0", lambda: (keys[0], pins[1:]))
    server.start()
    with tls.dial(f"127.0.0.1:{port}", keys[1], pins[0]) as channel:
        yield link, channel
        link.abort()
    server.stop(None).wait()


@pytest.fixture(params=[1, -1], ids=["listener first", "dialler first"])
def links(wire, request):
    dialler = GrpcLink("ticket", wire[1])
    yield (wire[0], dialler)[:: request.param]
    dialler.abort()


def test_both_sides_send_a_whole_window_on_each_lane_before_either_reads(links):
    frames = [bytes([number]) * FRAME_BYTES for number in range(WINDOW_BYTES // FRAME_BYTES)]
    lanes = [link.open_lane(number) for link in links for number in range(2)]
    for lane in lanes:
        for frame in frames:
            lane.send(frame)
    for lane in reversed(lanes):
        assert all(lane.receive() == frame for frame in frames)


def test_frames_sent_before_a_lane_is_closed_arrive(links):
    for number in range(100):
        sender = links[0].open_lane(number)
        sender.send(b"first")
        sender.send(bytes(100_000))
        sender.close()
        receiver = links[1].open_lane(number)
        assert (receiver.receive(), receiver.receive()) == (b"first", bytes(100_000))
        with pytest.raises(LinkBrokenError):
            receiver.receive()
        receiver.close()


def test_abort_wakes_own_calls_and_the_peers_reads(links):
    def flood(lane):
        while True:
            lane.send(bytes(FRAME_BYTES))

    lanes = [[link.open_lane(number) for number in range(2)] for link in links]
    for mine, theirs in zip(*lanes, strict=True):
        mine.send(b"hello")
        assert theirs.receive() == b"hello"
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(side[0].receive) for side in lanes] + [pool.submit(flood, lanes[0][1])]
        links[0].abort()
        try:
            assert all(isinstance(call.exception(20), LinkBrokenError) for call in calls)
        finally:
            links[1].abort()
    with pytest.raises(LinkBrokenError):
        links[0].open_lane(2)


def test_a_stream_cannot_take_over_a_lane_or_join_another_job(wire):
    listener, channel = wire
    dialler = GrpcLink("ticket", channel)
    mine, theirs = listener.open_lane(0), dialler.open_lane(0)
    mine.send(b"one")
    assert theirs.receive() == b"one"
    mine.send(b"two")
    for ticket in ("ticket", "another"):
        with pytest.raises(LinkBrokenError):
            GrpcLink(ticket, channel).open_lane(0).receive()
    assert theirs.receive() == b"two"
    dialler.abort()
