"""Print the millions of random OTs a second between two threads. It runs under release 0.2.0 too."""

import time

from mpcnode.net.channel import Channel, Link
from mpcnode.net.memory import run_pair
from mpcnode.ot.transfers import Transfers

_MILLIONS, _CALLS = 10, 20


def side(index: int, link: Link) -> float:
    ot = Transfers(Channel(link.open_lane(0)), index)
    pads = ot.receive_pads if index else ot.send_pads
    pads(_MILLIONS * 10**6, 1)
    start = time.perf_counter()
    for _ in range(_CALLS):
        pads(_MILLIONS * 10**6, 1)
    return _MILLIONS * _CALLS / (time.perf_counter() - start)


if __name__ == "__main__":
    print(min(run_pair(side)))
