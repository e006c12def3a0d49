"""How a client finds and dials its node's control API. Imports little, so that commands start at once.

A node's home and an analyst's folder both hold the same two files: a key with its certificate, and the
control API's address with the certificate to expect there.
"""

import json
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from mpcnode.errors import InputError, MpcError

if TYPE_CHECKING:
    import grpc

CONTROL_KEY = "control.pem"
CONTROL_CONTACT = "control.json"
CHUNK_BYTES = 1 << 20


def find_home(given: str | Path | None = None) -> Path:
    return Path(
        given or os.environ.get("MPCNODE_HOME") or platformdirs.user_config_dir("mpcnode")
    ).expanduser()


def not_running(home: Path) -> MpcError:
    command = shlex.join(["mpcnode", "serve", "--home", str(home)])
    return MpcError(f"The node of {home} does not answer. Start it with `{command}`.")


def dial_control(home: Path) -> "grpc.Channel":
    """A channel for `ControlStub`. If a call on it fails as UNAVAILABLE, raise `not_running(home)`."""
    from mpcnode.net.tls import dial

    try:
        identity = (home / CONTROL_KEY).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{home} is not a node's home. Name one with --home, or make one with `mpcnode init`."
        ) from None
    except PermissionError:
        raise MpcError(
            f"Only the owner of {home} may use its node. Ask them for an analyst's folder."
        ) from None
    try:
        contact = json.loads((home / CONTROL_CONTACT).read_bytes())
        return dial(contact["address"], identity, contact["certificate"].encode())
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise not_running(home) from None
