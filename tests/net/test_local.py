"""Lanes between the processes of one machine."""

import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mpcnode.net import local
from mpcnode.net.channel import WINDOW_BYTES, Channel, LinkBrokenError
from mpcnode.net.memory import run_pair


@pytest.fixture(params=["linux", "darwin"], autouse=True)
def system(request, monkeypatch):
    if request.param == "linux" != local.sys.platform:
        pytest.skip("needs abstract sockets")
    monkeypatch.setattr(local.sys, "platform", request.param)


def test_a_spliced_lane_holds_a_window_and_delivers_its_last_frames():
    def side(index, link):
        sending = []
        transport = local.invite(lambda it: sending.append(local.splice(local.join(it), link.open_lane(0))))
        channel = Channel(transport)
        channel.send(np.full(WINDOW_BYTES - 2**20, index, np.uint8))
        theirs = channel.receive(WINDOW_BYTES - 2**20, np.uint8)
        if index:
            channel.send(np.arange(3))
        else:
            assert channel.receive(3, np.int64).tolist() == [0, 1, 2]
            with pytest.raises(LinkBrokenError):
                channel.receive(1, np.uint8)
        channel.close()
        sending[0].join()
        return set(np.unique(theirs))

    assert run_pair(side) == ({1}, {0})


def test_a_stranger_who_connects_first_gets_nothing():
    ends = []

    def deliver(invitation):
        ends.append(socket.socket(invitation.family))
        ends[0].connect(invitation.address)
        ends[0].sendall(bytes(len(invitation.token)))
        ends.append(local.join(invitation))

    transport = local.invite(deliver)
    transport.send(b"frame")
    assert ends[1].receive() == b"frame" and ends[0].recv(1) == b""
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(transport.receive)
        transport.close()
        assert isinstance(reading.exception(10), LinkBrokenError)
    for end in ends:
        end.close()
