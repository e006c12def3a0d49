"""Random base OTs on P-256 (Asharov, Lindell, Schneider, Zohner 2013).

For each OT the receiver sends two public keys, and knows the private key of the chosen one only: the other
is sampled obliviously. One key of the sender's serves all OTs, whose hashed shared secrets are the outputs.
Reveals: nothing, under the computational Diffie-Hellman assumption with SHA-256 as a random oracle.
Cost: 66 bytes an OT, with two key agreements for the sender and one for the receiver; two messages.
"""

import hashlib
import os

import numpy as np
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from mpcnode.arrays import Flags, Rows
from mpcnode.errors import ProtocolError
from mpcnode.net.channel import Channel

_CURVE = ec.SECP256R1()
_POINT_BYTES = 33


def send_base(channel: Channel, count: int) -> tuple[Rows, Rows]:
    """Two random 16-byte keys for each OT."""
    private = ec.generate_private_key(_CURVE)
    mine = _encode(private.public_key())
    channel.send(np.frombuffer(mine, np.uint8))
    pairs = channel.receive((count, 2, _POINT_BYTES), np.uint8)
    keys = np.empty((2, count, 16), np.uint8)
    for index, choice in np.ndindex(count, 2):
        theirs = pairs[index, choice].tobytes()
        keys[choice, index] = _derive(index, mine, theirs, private.exchange(ec.ECDH(), _decode(theirs)))
    return keys[0], keys[1]


def receive_base(channel: Channel, choices: Flags) -> Rows:
    """The chosen key of each OT."""
    privates = [ec.generate_private_key(_CURVE) for _ in choices]
    real = [_encode(private.public_key()) for private in privates]
    pairs = np.empty((len(choices), 2, _POINT_BYTES), np.uint8)
    for index, choice in enumerate(choices):
        pairs[index, choice] = np.frombuffer(real[index], np.uint8)
        pairs[index, 1 - choice] = np.frombuffer(_point_without_key(), np.uint8)
    channel.send(pairs)
    theirs = channel.receive(_POINT_BYTES, np.uint8).tobytes()
    point = _decode(theirs)
    return np.array(
        [
            _derive(index, theirs, real[index], private.exchange(ec.ECDH(), point))
            for index, private in enumerate(privates)
        ]
    )


def _point_without_key() -> bytes:
    """A uniform point: a uniform x that lies on the curve, with a random sign."""
    while True:
        draw = os.urandom(_POINT_BYTES)
        encoded = bytes([2 | draw[0] & 1]) + draw[1:]
        try:
            ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, encoded)
        except ValueError:
            continue
        return encoded


def _encode(point: ec.EllipticCurvePublicKey) -> bytes:
    return point.public_bytes(Encoding.X962, PublicFormat.CompressedPoint)


def _decode(encoded: bytes) -> ec.EllipticCurvePublicKey:
    try:
        return ec.EllipticCurvePublicKey.from_encoded_point(_CURVE, encoded)
    except ValueError:
        raise ProtocolError("The peer sent a key that is not on the curve, so the job was stopped.") from None


def _derive(index: int, sender_key: bytes, receiver_key: bytes, shared: bytes) -> Rows:
    digest = hashlib.sha256(index.to_bytes(4, "little") + sender_key + receiver_key + shared).digest()
    return np.frombuffer(digest[:16], np.uint8)
