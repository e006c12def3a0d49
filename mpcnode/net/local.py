"""Lanes between two processes of one machine, each over a socket of its own."""

import hmac
import secrets
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, NamedTuple

from mpcnode.errors import MpcError
from mpcnode.net.channel import FRAME_BYTES, LinkBrokenError, Transport

_LENGTH_BYTES = 4
_JOINED_BYTES = 1 << 16  # up to here, copying a frame costs less than waking its reader twice
_TOKEN_BYTES = 32
_TOKEN_SECONDS = 1


class Invitation(NamedTuple):
    """To a socket that listens for a moment. The token keeps out the machine's other users."""

    family: int
    address: Any
    token: bytes


class SocketTransport:
    """It holds little by itself: the lane that it is joined to keeps the promise of `Transport`."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        connection.settimeout(None)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, FRAME_BYTES)
        if connection.family == socket.AF_INET:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, frame: bytes) -> None:
        length = len(frame).to_bytes(_LENGTH_BYTES, "little")
        try:
            for part in (length + frame,) if len(frame) <= _JOINED_BYTES else (length, frame):
                self._socket.sendall(part)
        except OSError:
            raise LinkBrokenError from None

    def receive(self) -> bytes:
        return self._read(int.from_bytes(self._read(_LENGTH_BYTES), "little"))

    def stop_sending(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # which wakes a thread that reads
        self._socket.close()

    def _read(self, size: int) -> bytes:
        data = b""
        with suppress(OSError):
            while len(data) < size and (more := self._socket.recv(size - len(data), socket.MSG_WAITALL)):
                data += more
        if len(data) < size:
            raise LinkBrokenError
        return data


def invite(deliver: Callable[[Invitation], None]) -> SocketTransport:
    """`deliver` returns once the other process has called `join`."""
    # Linux gives a socket without a name an abstract one, which leaves no file.
    family, address = (socket.AF_UNIX, "") if sys.platform == "linux" else (socket.AF_INET, ("127.0.0.1", 0))
    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen()
        token = secrets.token_bytes(_TOKEN_BYTES)
        deliver(Invitation(family, listener.getsockname(), token))
        while True:
            connection = listener.accept()[0]
            connection.settimeout(_TOKEN_SECONDS)
            with suppress(OSError):
                if hmac.compare_digest(connection.recv(_TOKEN_BYTES), token):
                    return SocketTransport(connection)
            connection.close()


def join(invitation: Invitation) -> SocketTransport:
    connection = socket.socket(invitation.family)
    try:
        connection.settimeout(_TOKEN_SECONDS)
        connection.connect(invitation.address)
        connection.sendall(invitation.token)
        return SocketTransport(connection)
    except OSError:
        connection.close()
        raise LinkBrokenError from None


def pass_frames(source: Transport, sink: Transport) -> None:
    """Until `source` ends. An error of `sink` is raised."""
    while True:
        try:
            frame = source.receive()
        except MpcError:
            return
        sink.send(frame)


def splice(local: SocketTransport, lane: Transport) -> threading.Thread:
    """Pass frames both ways. The thread that is returned ends once all that `local` sent is in the lane."""

    def inwards() -> None:
        with suppress(MpcError):
            pass_frames(lane, local)
        local.stop_sending()
        outward.join()
        local.close()

    def outwards() -> None:
        with closing(lane):
            while True:
                with suppress(MpcError):  # the sender hears of a broken lane when it next reads
                    return pass_frames(local, lane)

    outward = threading.Thread(target=outwards, name="relay", daemon=True)
    outward.start()
    threading.Thread(target=inwards, name="relay", daemon=True).start()
    return outward
