"""Lanes on this party's own Ray cluster.

Ray places and starts the workers, and carries only addresses and certificates. Tasks, results and frames
travel between the node and each worker under mutual TLS, with keys made for one job, so they never reach
Ray's object store and Ray has nothing to run a second time. The node relays the frames to the peer.

    cluster.py   in the node: holds a job's workers, through a driver process
    driver.py    that process: the only one that joins Ray
    relay.py     in the node: runs lanes on the workers
    worker.py    in a worker: runs the lanes that it is sent
"""

import socket
from importlib.util import find_spec

from mpcnode.errors import InputError, MpcError
from mpcnode.node.home.config import split_address

_DIAL_SECONDS = 5


def check_ray(address: str | None) -> None:
    """Fail at once where Ray itself would keep trying for minutes."""
    if not (find_spec("ray") and find_spec("psutil")):
        raise InputError(
            'Ray is not installed on this node. Install mpcnode with its extra, as in pip install ".[ray]", '
            "or use --executor threads."
        )
    if address:
        host, port = split_address(address)
        try:
            socket.create_connection((host.strip("[]"), port), _DIAL_SECONDS).close()
        except OSError:
            raise MpcError(
                f"No Ray cluster answers at {address}. Start it, or correct ray_address in node.toml."
            ) from None
