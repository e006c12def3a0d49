"""Random base OTs on P-256 (Asharov, Lindell, Schneider, Zohner 2013).

For each OT the receiver sends two public keys, and knows the private key of the chosen one only: the other
is sampled obliviously. One key of the sender's serves all OTs, whose hashed shared secrets are the outputs.
Reveals: nothing, under the computational Diffie-Hellman assumption with SHA-256 as a random oracle.
Cost: 130 bytes an OT, with two key agreements for the sender and one for the receiver; one round trip.
"""

import hashlib
import os
from contextlib import suppress

import numpy as np
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from mpcnode.arrays import Flags, Rows
from mpcnode.errors import ProtocolError
from mpcnode.net.channel import Channel

_CURVE = ec.SECP256R1()
_POINT_BYTES = 65  # uncompressed, which spares the peer a square root
_PARTS = 4  # the sender works on one while the receiver makes the next


def send_base(channel: Channel, count: int) -> tuple[Rows, Rows]:
    """Two random 16-byte keys for each OT."""
    private = ec.generate_private_key(_CURVE)
    mine = _encode(private.public_key())
    channel.send(np.frombuffer(mine, np.uint8))
    keys = np.empty((2, count, 16), np.uint8)
    for part in np.array_split(np.arange(count), _PARTS):
        for index, pair in zip(
            part.tolist(), channel.receive((len(part), 2, _POINT_BYTES), np.uint8), strict=True
        ):
            for choice, theirs in enumerate(map(bytes, pair)):
                keys[choice, index] = _derive(
                    index, mine, theirs, private.exchange(ec.ECDH(), _decode(theirs))
                )
    return keys[0], keys[1]


def receive_base(channel: Channel, choices: Flags) -> Rows:
    """The chosen key of each OT."""
    own = []
    for part in np.array_split(choices, _PARTS):
        pairs = np.empty((len(part), 2, _POINT_BYTES), np.uint8)
        for pair, choice in zip(pairs, part, strict=True):
            private = ec.generate_private_key(_CURVE)
            own.append((private, _encode(private.public_key())))
            pair[choice] = np.frombuffer(own[-1][1], np.uint8)
            pair[1 - choice] = np.frombuffer(_encode(_point_without_key()), np.uint8)
        channel.send(pairs)
    theirs = channel.receive(_POINT_BYTES, np.uint8).tobytes()
    point = _decode(theirs)
    return np.array(
        [
            _derive(index, theirs, real, private.exchange(ec.ECDH(), point))
            for index, (private, real) in enumerate(own)
        ]
    )


def _point_without_key() -> ec.EllipticCurvePublicKey:
    """A uniform point: a uniform x that lies on the curve, with a random sign."""
    while True:
        draw = os.urandom(33)
        with suppress(ValueError):
            return ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, bytes([2 | draw[0] & 1]) + draw[1:])


def _encode(point: ec.EllipticCurvePublicKey) -> bytes:
    return point.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


def _decode(encoded: bytes) -> ec.EllipticCurvePublicKey:
    try:
        return ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, encoded)
    except ValueError:
        raise ProtocolError("The peer sent a key that is not on the curve, so the job was stopped.") from None


def _derive(index: int, sender_key: bytes, receiver_key: bytes, shared: bytes) -> Rows:
    digest = hashlib.sha256(index.to_bytes(4, "little") + sender_key + receiver_key + shared).digest()
    return np.frombuffer(digest[:16], np.uint8)
