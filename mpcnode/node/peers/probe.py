"""Reaches a peer one step at a time, to name the step that fails. gRPC reports only that one did."""

import http.client
import socket
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from mpcnode.net.tls import HOST_NAME, proxy_login
from mpcnode.node.home.config import split_address
from mpcnode.node.home.identity import Card
from mpcnode.proto.control_pb2 import Check

CERTIFICATE_STEPS = ("peer's certificate", "own certificate")
_TIMEOUT_SECONDS = 5
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def probe(peer: Card, address: str, proxy: str | None, key_path: Path) -> list[Check]:
    """The steps up to the first that fails. Nothing is sent but the certificate, which is public."""
    checks = []
    with ExitStack() as sockets:
        steps = _steps(peer, address, proxy, key_path, sockets)
        try:
            for step, success, failure in steps:
                checks.append(Check(step=step, ok=True, detail=success))
                last_failure = failure
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            cause = ascii(getattr(error, "strerror", None) or str(error))[1:-1][:120]
            checks[-1].ok = False
            checks[-1].detail = last_failure.replace("CAUSE", cause)
    return checks


def _steps(
    peer: Card, address: str, proxy: str | None, key_path: Path, sockets: ExitStack
) -> Iterator[tuple[str, str, str]]:
    """Yields a step's name and what to say if it passes or fails, then tries it."""
    via = urlsplit(proxy or f"//{address}")
    first_hop = f"{via.hostname}:{via.port}"

    yield "resolve", f"{via.hostname} is known.", f"{via.hostname} is not known (CAUSE). Check the address."
    socket.getaddrinfo(via.hostname, via.port)

    yield (
        "connect",
        f"{first_hop} accepts connections.",
        f"Cannot connect to {first_hop} (CAUSE). Check that it runs, and that no firewall is in the way.",
    )
    connection = http.client.HTTPConnection(via.hostname or "", via.port, _TIMEOUT_SECONDS)
    sockets.callback(connection.close)
    connection.connect()

    if proxy:
        yield "proxy", f"It connects to {address}.", f"The proxy does not connect to {address} (CAUSE)."
        connection.close()
        connection.set_tunnel(*split_address(address), proxy_login(proxy))
        connection.connect()

    yield (
        "TLS",
        "The handshake completes.",
        f"{address} does not answer as a node (CAUSE). Check the address, and that nothing inspects its TLS.",
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # the pin is compared next
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.set_alpn_protocols(["h2"])
    context.load_cert_chain(key_path)
    secured = sockets.enter_context(context.wrap_socket(connection.sock, server_hostname=HOST_NAME))

    yield (
        CERTIFICATE_STEPS[0],
        f"It is the one on the card, {peer.fingerprint}.",
        f"The certificate at {address} CAUSE. Ask {peer.name} for their current card, and trust it.",
    )
    if secured.getpeercert(binary_form=True) != ssl.PEM_cert_to_DER_cert(peer.certificate):
        raise OSError(f"is not the trusted certificate of {peer.name}")
    if peer.is_expired:
        raise OSError(f"expired on {peer.expires:%Y-%m-%d}")

    yield (
        CERTIFICATE_STEPS[1],
        f"{peer.name} accepts it.",
        f"{peer.name} refuses this node's certificate as unknown or expired. "
        "They must run `mpcnode trust` on this node's current card.",
    )
    secured.sendall(_HTTP2_PREFACE)
    with suppress(TimeoutError):  # a slow peer has refused nothing
        if not secured.recv(1):
            raise OSError
