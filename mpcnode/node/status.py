"""What `mpc status` and `mpc peers` show of a home and its connections."""

from mpcnode.node.home.config import MAX_JOB_NAME
from mpcnode.node.home.folder import Home
from mpcnode.node.home.identity import Card
from mpcnode.node.home.pins import Pins
from mpcnode.node.peers.partners import Partners
from mpcnode.proto.control_pb2 import Peer
from mpcnode.text import printable


def warnings(home: Home, peers: Pins, analysts: Pins) -> list[str]:
    cards, config = peers.cards(), home.config
    found = [card.expiry_warning() for card in (home.card(), *cards.values())]
    for name, card in analysts.cards().items():
        mend = f"The node's owner must run `mpcnode remove-analyst {name}`, then `add-analyst {name}`."
        found.append(card.expiry_warning(mend))
    named = {*config.peers, *(peer for offer in config.offers.values() for peer in offer.peers)}
    for name in sorted(named - set(cards)):
        found.append(f"node.toml names {name}, who is not trusted. Check the spelling.")
    return [warning for warning in found if warning]


def peer_status(card: Card, home: Home, partners: Partners) -> Peer:
    partner = partners[card.name]
    session = partner.session
    return Peer(
        name=card.name,
        fingerprint=card.fingerprint,
        expires_at=card.expires.isoformat(),
        address=home.route(card).address,
        connected=bool(session),
        version=session.version if session else "",
        problem="" if session else str(partners.problem(card.name)),
        waiting=[printable(pairing.ask.name[:MAX_JOB_NAME]) for pairing in partner.asks()],
    )
