"""A node's home: its keys, its settings, and whom it trusts. A running node sees trust changes at once."""

import json
import os
import socket
import stat
import sys
import tempfile
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from mpcnode.errors import InputError
from mpcnode.node.home.access import CONTROL_CONTACT, CONTROL_KEY
from mpcnode.node.home.config import (
    ANY_HOST,
    Config,
    PeerRoute,
    check_name,
    first_problem,
    read_config,
    render_config,
    split_address,
)
from mpcnode.node.home.identity import Card, certificate_of, endorse, new_identity, read_card
from mpcnode.node.records.audit import audit

OWNER = "owner"
_CONTROL_DAYS = 36_500  # the owner's key never leaves the home


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config_path = path / "node.toml"
        self.key_path = path / "identity.pem"
        self.peers_path = path / "peers"
        self.analysts_path = path / "analysts"
        self.results_path = path / "results"
        self.work_path = path / "mpcnode-work"  # emptied at each start, so not a name that a user picks

    @classmethod
    def init(cls, path: Path, name: str, listen: str | None = None, advertise: str | None = None) -> "Home":
        """Make a home. An existing key is never replaced, and an existing node.toml is kept."""
        home = cls(path)
        try:
            config = Config(name=name, listen=listen, advertise=advertise)
        except ValidationError as failure:
            raise InputError(f"Check {first_problem(failure)}.") from None
        if advertise and not listen:
            raise InputError("--advertise needs --listen: a node that only dials out has no address.")
        if home.key_path.exists():
            raise InputError(f"{path} already holds a node's key. Use another --home, or `mpcnode rotate`.")
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not home.config_path.exists():
            write_whole(home.config_path, render_config(config).encode())
        kept = read_config(home.config_path)
        if any(value not in (None, getattr(kept, key)) for key, value in config if key in _INIT_SETTINGS):
            raise InputError(f"{home.config_path} gives another name or address. Make the two agree.")
        write_whole(path / CONTROL_KEY, new_identity(OWNER, _CONTROL_DAYS))
        write_whole(home.key_path, new_identity(name))
        home.write_card()
        return home

    @cached_property
    def config(self) -> Config:
        return read_config(self.config_path)

    def check_private(self) -> None:
        """Whoever reads a key is this node, and whoever writes to the home decides whom it trusts."""
        if sys.platform == "win32":  # whose access lists do not show in a file's mode
            return
        keys = (self.key_path, self.path / CONTROL_KEY)
        for path in (*keys, self.path, self.config_path, self.peers_path, self.analysts_path):
            forbidden = stat.S_IWOTH | (stat.S_IROTH if path in keys else 0)
            if path.exists() and path.stat().st_mode & forbidden:
                raise InputError(f"{path} is open to every user of this machine. Run `chmod o-rwx` on it.")

    @property
    def card_path(self) -> Path:
        return self.path / f"{self.config.name}.card"

    def card(self) -> Card:
        return self._stored_card() or self.write_card()

    def write_card(self, port: int | None = None, endorsement: str | None = None) -> Card:
        """Bring the card in line with the key and node.toml. `port` is the one that the node has bound."""
        address = self.config.listen and (self.config.advertise or _dialable(self.config.listen, port))
        try:
            certificate = certificate_of(self.key_path.read_bytes())
            if (stored := self._stored_card()) and stored.certificate == certificate:
                endorsement = stored.endorsement
            card = Card(
                name=self.config.name, address=address, certificate=certificate, endorsement=endorsement
            )
        except (OSError, ValueError):
            raise InputError(
                f"{self.key_path} is not a readable key of {self.config.name}. "
                "Restore it and the name in node.toml, or make a new home with `mpcnode init`."
            ) from None
        write_whole(self.card_path, card.to_bytes(), 0o644)
        return card

    def rotate(self) -> Card:
        """Replace the key. Open connections go on; each partner must trust the new card for new ones."""
        self.write_card()
        identity = new_identity(self.config.name)
        endorsement = endorse(self.key_path.read_bytes(), certificate_of(identity))
        write_whole(self.key_path, identity)
        card = self.write_card(endorsement=endorsement)
        audit(self.path, "rotated", fingerprint=card.fingerprint)
        return card

    def route(self, card: Card) -> PeerRoute:
        route = self.config.peers.get(card.name, PeerRoute())
        return PeerRoute(address=route.address or card.address, proxy=route.proxy)

    def peers(self) -> dict[str, Card]:
        return {card.name: card for card in map(read_card, sorted(self.peers_path.glob("*.card")))}

    def trust(self, card_path: Path, fingerprint: str | None = None) -> Card:
        """Trust a partner's card, which may bring a known partner's new address or rotated key."""
        card = read_card(card_path)
        if fingerprint is not None and _digits(fingerprint) != _digits(card.fingerprint):
            raise InputError(
                f"{card_path} has another fingerprint, {card.fingerprint}. Ask for the card again."
            )
        if card.name.casefold() == self.config.name.casefold():
            raise InputError(f"{card_path} bears this node's own name. Give the partner's card.")
        if card.is_expired:
            raise InputError(card.expiry_warning())
        stored = self.peers_path / f"{card.name}.card"
        for other in self.peers_path.glob("*.card"):
            if other.stem != card.name and other.stem.casefold() == card.name.casefold():
                raise InputError(
                    f"{card.name} could be taken for the trusted {other.stem}. Ask for another name."
                )
        if stored.exists() and not card.succeeds(read_card(stored)):
            raise InputError(
                f"{card.name} is already trusted with another key, which has not signed this one. Confirm "
                f"{card.fingerprint} with them, run `mpcnode untrust {card.name}`, and trust the card again."
            )
        write_whole(stored, card.to_bytes())
        audit(self.path, "trusted", peer=card.name, fingerprint=card.fingerprint)
        return card

    def untrust(self, name: str) -> None:
        """That peer's running jobs end. Those of other peers go on."""
        self._remove(self.peers_path, name, "a trusted peer")
        audit(self.path, "untrusted", peer=name)

    def add_analyst(self, name: str, folder: Path, address: str | None = None) -> Card:
        """Make a folder that an analyst on another host gives as --home. `address` is what they dial."""
        try:
            identity = new_identity(check_name(name))
            address = address or _dialable(self.config.control)
            port = split_address(address)[1]
        except ValueError as error:
            raise InputError(f"Check the analyst's name and address: {error}.") from None
        if not port:
            raise InputError('Analysts need a fixed port. Set one in node.toml: control = "0.0.0.0:7402".')
        stored = self.analysts_path / f"{name}.card"
        if name == OWNER or stored.exists():
            raise InputError(f"The name {name} is taken. Remove that analyst, or choose another name.")
        if (folder / CONTROL_KEY).exists():
            raise InputError(f"{folder} already holds a key. Choose a new folder.")
        card = Card(name=name, certificate=certificate_of(identity))
        write_whole(folder / CONTROL_KEY, identity)
        self.write_contact(folder, address)
        write_whole(stored, card.to_bytes())
        audit(self.path, "analyst added", analyst=name, fingerprint=card.fingerprint)
        return card

    def remove_analyst(self, name: str) -> None:
        self._remove(self.analysts_path, name, "an analyst of this node")
        audit(self.path, "analyst removed", analyst=name)

    def write_contact(self, folder: Path, address: str) -> None:
        certificate = certificate_of((self.path / CONTROL_KEY).read_bytes())
        contact = {"format": 1, "address": address, "certificate": certificate}
        write_whole(folder / CONTROL_CONTACT, json.dumps(contact, indent=2).encode())

    def _stored_card(self) -> Card | None:
        """None if the card has been moved or damaged, in which case the key gives a new one."""
        try:
            return read_card(self.card_path)
        except InputError:
            return None

    def _remove(self, folder: Path, name: str, role: str) -> None:
        known = {path.stem: path for path in sorted(folder.glob("*.card"))}
        if name not in known:
            raise InputError(f"{name!r} is not {role}. {self.config.name} has: {', '.join(known) or 'none'}.")
        known[name].unlink()


_INIT_SETTINGS = ("name", "listen", "advertise")


def _digits(fingerprint: str) -> str:
    return "".join(fingerprint.lower().split()).removeprefix("sha256:").replace(":", "")


def _dialable(address: str, bound_port: int | None = None) -> str:
    host, port = split_address(address)
    return f"{socket.gethostname() if host in ANY_HOST else host}:{bound_port or port}"


def write_whole(path: Path, content: bytes, mode: int = 0o600) -> None:
    """A reader sees the old file or the new one, never a part."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        os.chmod(name, mode)
        os.replace(name, path)
    finally:
        Path(name).unlink(missing_ok=True)
