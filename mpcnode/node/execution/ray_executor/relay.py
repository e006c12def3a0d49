"""The executor: sends each lane to a worker, and passes its frames to and from the peer.

Frames wait only in the bounded windows of the two links, which add up, so `Transport`'s promise holds.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mpcnode.compute.lanes import run_on_threads
from mpcnode.errors import MpcError
from mpcnode.net.channel import Channel, Link, LinkBrokenError, Transport
from mpcnode.net.local import pass_frames
from mpcnode.node.execution.ray_executor.worker import open_streams, receive_object, send_object
from mpcnode.node.records.failures import Failure, OutOfMemoryError


class Relay:
    def __init__(self, links: Sequence[Link]) -> None:
        """Takes one link to each worker."""
        self._links = links
        self._turns = [0] * len(links)

    def __call__(
        self,
        lanes: Sequence[Callable[[Transport], Any]],
        transports: Sequence[Transport],
        abort: Callable[[], None],
    ) -> list[Any]:
        def abort_all() -> None:
            abort()
            for link in self._links:
                link.abort()

        relayed = [partial(self._run, number, lane) for number, lane in enumerate(lanes)]
        return run_on_threads(relayed, transports, abort_all)

    def _run(self, number: int, lane: Any, peer: Transport) -> Any:
        orders, frames = open_streams(self._links[number], self._turns[number])
        self._turns[number] += 1
        # This thread outlasts the lane: it ends when the peer closes its side.
        threading.Thread(target=_pass_to_worker, args=(peer, frames), name="relay", daemon=True).start()
        with ThreadPoolExecutor(1, thread_name_prefix="tasks") as pool, closing(orders):
            sending = pool.submit(_send_lane, lane, orders)
            pass_frames(frames, peer)
            try:
                outcome = receive_object(orders)
            except LinkBrokenError:
                raise MpcError(
                    "A Ray worker was lost, so the job was stopped. Check the cluster's machines and their "
                    "memory, and run the job again."
                ) from None
        sending.result()
        if isinstance(outcome, Failure):
            if outcome.kind is OutOfMemoryError:
                raise MpcError("A Ray worker ran out of memory. Give its machine more, or use fewer lanes.")
            raise outcome.error()
        return outcome


def _send_lane(lane: Any, orders: Channel) -> None:
    """A task may load a spill file as it is pickled, so each goes only when the worker has room for it."""
    with closing(orders), suppress(LinkBrokenError):
        send_object(orders, (replace(lane, tasks=()), len(lane.tasks)))
        for task in lane.tasks:
            send_object(orders, task)


def _pass_to_worker(peer: Transport, frames: Transport) -> None:
    with closing(frames), suppress(MpcError):
        pass_frames(peer, frames)
