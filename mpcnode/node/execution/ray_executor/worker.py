"""A Ray worker's side: it serves one job of one node, a lane at a time.

Each lane has two streams. On the first, the node sends the lane and then its tasks one by one, and the
worker answers with the outcome or a `Failure`. The second carries the frames to and from the peer.
"""

import itertools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import grpc
import numpy as np

from mpcnode.net import tls
from mpcnode.net.channel import Channel, Link, Transport
from mpcnode.net.streams import GrpcLink, serve_lanes
from mpcnode.node.home.identity import certificate_of, new_identity
from mpcnode.node.records.failures import Failure

_SERVER_THREADS = 4  # for one lane's streams, and the last lane's while they close


class Worker:
    def __init__(self, host: str, node_certificate: str) -> None:
        identity, link = new_identity("worker"), GrpcLink("", None)
        self._server = grpc.server(ThreadPoolExecutor(_SERVER_THREADS), options=tls.SERVER_OPTIONS)
        serve_lanes(self._server, lambda context, ticket: link)
        host = f"[{host}]" if ":" in host else host
        port = tls.listen(self._server, f"{host}:0", lambda: (identity, [node_certificate.encode()]))
        self.address, self.certificate = f"{host}:{port}", certificate_of(identity)
        self._server.start()
        threading.Thread(target=self._serve, args=[link], name="lane", daemon=True).start()

    def _serve(self, link: Link) -> None:
        try:
            for turn in itertools.count():
                _answer(*open_streams(link, turn))
        except BaseException:  # the node must not be left waiting
            self._server.stop(None)


def open_streams(link: Link, turn: int) -> tuple[Channel, Transport]:
    return Channel(link.open_lane(2 * turn)), link.open_lane(2 * turn + 1)


def send_object(channel: Channel, value: object) -> None:
    pickled = np.frombuffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), np.uint8)
    channel.send(np.array([len(pickled)], np.uint64))
    channel.send(pickled)


def receive_object(channel: Channel) -> Any:
    """Only between a node and its own workers. Nothing from the peer is ever unpickled."""
    return pickle.loads(channel.receive(int(channel.receive(1, np.uint64)[0]), np.uint8).data)


def _answer(orders: Channel, frames: Transport) -> None:
    try:
        lane, count = receive_object(orders)
        outcome = replace(lane, tasks=(receive_object(orders) for _ in range(count)))(frames)
    except BaseException as error:  # polars raises its panics outside Exception
        outcome = Failure.of(error)
    frames.close()
    send_object(orders, outcome)
    orders.close()
