"""What passes between a contributor and a node, sealed to its one reader and signed by its writer.

An envelope is an ECDSA P-256 signature (r and s, 32 bytes each) and then an HPKE message (RFC 9180: base
mode, P-256, HKDF-SHA256, AES-256-GCM). Both cover its direction, both names and the upload's terms, so it
serves no other job, party or purpose. The signature is on the ciphertext, so a carrier can check it too.
"""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, JsonValue, field_serializer

from mpcnode.limits import MAX_PARTIES
from mpcnode.node.home.config import MAX_JOB_NAME, Name
from mpcnode.node.home.identity import Card, private_key
from mpcnode.shared.schema import Roster

VALID_DAYS = 7

_SUITE = hpke.Suite(hpke.KEM.P256, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_ECDSA = ec.ECDSA(hashes.SHA256())
_SCALAR_BYTES = 32


class Terms(BaseModel):
    """The one run to which a contributor consents."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1] = 1
    version: str = Field(pattern=r"^[0-9A-Za-z.+!-]{1,40}$")
    id: str = Field(pattern="^[0-9a-f]{32}$")  # random; each node accepts it once
    made_at: AwareDatetime
    contributor: Name
    job: Name
    name: str = Field(min_length=1, max_length=MAX_JOB_NAME)
    parties: tuple[Name, ...] = Field(min_length=3, max_length=MAX_PARTIES)  # the two nodes first
    options: dict[str, JsonValue]  # the agreed ones
    with_tables: tuple[Name, ...] | None  # the nodes that it expects to bring a table; None serves every case

    @field_serializer("made_at")
    def _in_one_length(self, made_at: datetime) -> str:
        return made_at.isoformat(timespec="microseconds")

    @property
    def roster(self) -> Roster:
        return Roster.of(self.parties, self.name)

    @property
    def is_expired(self) -> bool:
        return datetime.now(UTC) - self.made_at > timedelta(days=VALID_DAYS)


class BrokenSealError(Exception):
    """The envelope was changed, or was made with another key or for another purpose."""


@dataclass(frozen=True)
class Envelope:
    """Seals and opens what one party sends another about one upload."""

    holds: Literal["upload", "results"]
    terms: Terms
    writer: str
    reader: str

    def seal(self, content: bytes, writer_identity: bytes, reader_card: Card) -> bytes:
        ciphertext = _SUITE.encrypt(content, reader_card.public_key, info=self._context())
        scalars = decode_dss_signature(private_key(writer_identity).sign(self._signed(ciphertext), _ECDSA))
        return b"".join([*(scalar.to_bytes(_SCALAR_BYTES) for scalar in scalars), ciphertext])

    def verify(self, sealed: bytes, writer_card: Card) -> None:
        r, s = (int.from_bytes(sealed[start : start + _SCALAR_BYTES]) for start in (0, _SCALAR_BYTES))
        try:
            writer_card.public_key.verify(
                encode_dss_signature(r, s), self._signed(_ciphertext(sealed)), _ECDSA
            )
        except InvalidSignature:
            raise BrokenSealError from None

    def open(self, sealed: bytes, writer_card: Card, reader_identity: bytes) -> bytes:
        self.verify(sealed, writer_card)
        try:
            return _SUITE.decrypt(_ciphertext(sealed), private_key(reader_identity), info=self._context())
        except InvalidTag:
            raise BrokenSealError from None

    def _context(self) -> bytes:
        facts = [self.holds, self.writer, self.reader, self.terms.model_dump(mode="json")]
        return b"mpcnode envelope 1\n" + hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).digest()

    def _signed(self, ciphertext: bytes | memoryview) -> bytes:
        return self._context() + hashlib.sha256(ciphertext).digest()


def _ciphertext(sealed: bytes) -> memoryview:
    return memoryview(sealed)[2 * _SCALAR_BYTES :]
