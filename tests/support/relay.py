"""A TCP relay on loopback, which can also act as an HTTP CONNECT proxy for its one target."""

import socket
import struct
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target, login=None, remembers=True):
        """With `login`, the value of Proxy-Authorization to demand, it speaks CONNECT."""
        self.target, self._login = target, login
        self.seen, self.carried, self._remembers = bytearray(), 0, remembers
        self.is_down = False  # then it takes no connection
        self.cut_after = []  # it cuts once it has carried each of these many bytes
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Reset every connection."""
        for connection in self._sockets:
            with suppress(OSError):
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()
        for connection in self._sockets:
            connection.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=(self._listener.accept()[0],), daemon=True).start()

    def _join(self, near):
        with suppress(OSError), near:
            if self.is_down:
                return
            if self._login:
                with near.makefile("rb") as reader:
                    request = b"".join(iter(lambda: reader.readline().strip(), b"")).decode()
                if not request.startswith(f"CONNECT {self.target} ") or self._login not in request:
                    near.sendall(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")
                    return
                near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            host, port = self.target.split(":")
            far = socket.create_connection((host, int(port)))
            for each in (near, far):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets += [near, far]
            threading.Thread(target=self._copy, args=(far, near), daemon=True).start()
            with far:
                self._copy(near, far)

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self.carried += len(data)
                self.seen += data if self._remembers else b""
                sink.sendall(data)
                with suppress(IndexError):
                    if self.carried > self.cut_after[0]:
                        self.cut_after.pop(0)
                        self.cut()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
