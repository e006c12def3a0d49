"""gRPC connections under mutual TLS, where each side trusts exactly the certificates that it has pinned."""

import base64
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

import grpc

from mpcnode.errors import MpcError

# gRPC's own resolver misses names that only the system's knows, as on a VPN. Read when gRPC first dials.
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")

# Every certificate carries this host name. Identity comes from the pin, so addresses are free to change.
HOST_NAME = "mpcnode"

_MAX_MESSAGE_BYTES = 4 << 20
_WINDOW_BYTES = 8 << 20  # fills 1.6 Gbit/s at a round trip of 40 ms

_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
    # A fixed window is full from the first byte, and bounds what a peer can make this side hold.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", _WINDOW_BYTES),
    ("grpc.http2.max_frame_size", _MAX_MESSAGE_BYTES),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 25_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    # A compressed message could unpack past the size limit.
    ("grpc.compression_enabled_algorithms_bitset", 1),
]

# A ping waits behind the data in a slow proxy: a full window takes a minute at 1 Mbit/s.
PING_SECONDS = 120
# Between nodes it waits behind a window for each lane, so their sessions watch for silence themselves.
PEER_PING_SECONDS = 3600


def _options(ping_seconds: int) -> list[tuple[str, Any]]:
    timeouts = ("grpc.http2.ping_timeout_ms", "grpc.http2.settings_timeout")
    return [*_OPTIONS, *((name, 1000 * ping_seconds) for name in timeouts)]


def dial(
    address: str, identity: bytes, pinned: bytes, proxy: str | None = None, ping_seconds: int = PING_SECONDS
) -> grpc.Channel:
    """`identity` is a key and its certificate in PEM. Proxy variables in the environment are ignored."""
    options = [
        *_options(ping_seconds),
        ("grpc.ssl_target_name_override", HOST_NAME),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_retries", 0),
        ("grpc.service_config_disable_resolution", 1),
        ("grpc.enable_http_proxy", 0),
    ]
    if proxy:
        # Not as a URL: gRPC bypasses a proxy whose URL it dislikes, and logs that URL.
        options += [("grpc.http_connect_server", address), ("grpc.default_authority", HOST_NAME)]
        options += [("grpc.http_connect_headers", ":".join(header)) for header in proxy_login(proxy).items()]
        address = urlsplit(proxy).netloc.rpartition("@")[2]
    credentials = grpc.ssl_channel_credentials(pinned, identity, identity)
    return grpc.secure_channel(f"dns:///{address}", credentials, options)


def proxy_login(proxy: str) -> dict[str, str]:
    """The header for the user and password in a proxy's URL, if it has them."""
    url = urlsplit(proxy)
    login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
    return {"Proxy-Authorization": f"Basic {login}"} if url.username else {}


def drop(channel: grpc.Channel) -> None:
    """Close it without waiting: on a dead link, gRPC first waits for its last write to time out."""
    threading.Thread(target=channel.close, name="closing", daemon=True).start()


SERVER_OPTIONS = [*_options(PING_SECONDS), ("grpc.so_reuseport", 0)]
PEER_SERVER_OPTIONS = [*_options(PEER_PING_SECONDS), ("grpc.so_reuseport", 0)]


def listen(server: grpc.Server, address: str, current: Callable[[], tuple[bytes, Sequence[bytes]]]) -> int:
    """Return the port. `current` gives the identity and the pinned certificates for each new connection."""

    def configuration() -> grpc.ServerCertificateConfiguration:
        identity, pinned = current()
        # gRPC needs at least one root. With no one to trust, the server's own stands in.
        return grpc.ssl_server_certificate_configuration([(identity, identity)], b"".join(pinned) or identity)

    credentials = grpc.dynamic_ssl_server_credentials(
        configuration(), configuration, require_client_authentication=True
    )
    try:
        return server.add_secure_port(address, credentials)
    except RuntimeError:
        raise MpcError(
            f"Cannot listen on {address}: the port is taken, or the address is not this machine's. "
            "Stop what uses it, or change the address in node.toml."
        ) from None


def caller_certificate(context: grpc.ServicerContext) -> bytes:
    certificates: Any = context.auth_context().get("x509_pem_cert", [b""])
    return bytes(certificates[0])
