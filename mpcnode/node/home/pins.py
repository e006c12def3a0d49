"""The cards in a folder of the home, as they are right now."""

import logging
import threading
from contextlib import suppress
from pathlib import Path

import grpc

from mpcnode.errors import InputError
from mpcnode.net.tls import caller_certificate
from mpcnode.node.home.identity import Card, read_card
from mpcnode.node.records.audit import log


class Pins:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: dict[Path, bytes] = {}
        self._cards: dict[str, Card] = {}
        self._lock = threading.Lock()

    def cards(self) -> dict[str, Card]:
        """By name. A damaged card shuts out only its own holder."""
        with self._lock:
            files = {}
            for path in sorted(self._folder.glob("*.card")):
                with suppress(OSError):
                    files[path] = path.read_bytes()
            if files != self._files:
                self._files, self._cards = files, {}
                for path in files:
                    try:
                        self._cards[path.stem] = _filed_card(path)
                    except InputError as error:
                        log("card ignored", logging.WARNING, reason=str(error))
            return self._cards

    def certificates(self) -> list[bytes]:
        return [card.certificate.encode() for card in self.cards().values()]

    def caller(self, context: grpc.ServicerContext) -> Card | None:
        """TLS has checked the caller's key, but perhaps long ago, so the pin is checked for each call."""
        certificate = caller_certificate(context).decode()
        cards = self.cards().values()
        return next((card for card in cards if card.certificate == certificate and not card.is_expired), None)


def _filed_card(path: Path) -> Card:
    """A copy under another file name would keep its holder trusted after `untrust`."""
    card = read_card(path)
    if card.name != path.stem:
        raise InputError(f"{path} is a card of {card.name} under another name. Remove it.")
    return card
