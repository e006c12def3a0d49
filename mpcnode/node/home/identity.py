"""Keys, self-signed certificates, and the public cards that carry them to a partner."""

import base64
import secrets
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Literal, Self, cast

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from pydantic import ValidationError, model_validator

from mpcnode.errors import InputError
from mpcnode.net.tls import HOST_NAME
from mpcnode.node.home.config import Address, Name, Section, first_problem

VALID_DAYS = 730
WARNING_DAYS = 60
_MAX_CARD_BYTES = 1 << 16
_ROTATE = "Its owner must run `mpcnode rotate` and hand out the new card."
_PEM = serialization.Encoding.PEM
_ENDORSEMENT = b"mpcnode: my next certificate is\n"


def new_identity(name: str, days: float = VALID_DAYS) -> bytes:
    """A P-256 key and its certificate, in PEM. The certificate can vouch for no other."""
    key = ec.generate_private_key(ec.SECP256R1())
    # TLS looks pins up by subject, so no two certificates share one.
    subject = x509.Name(
        [
            x509.NameAttribute(NameOID.COMMON_NAME, name),
            x509.NameAttribute(NameOID.SERIAL_NUMBER, secrets.token_hex(8)),
        ]
    )
    now = datetime.now(UTC)
    uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))  # for clocks that run behind
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST_NAME)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(_PEM)


def certificate_of(pem: bytes) -> str:
    """The first certificate alone, in the one spelling in which certificates are compared."""
    return x509.load_pem_x509_certificate(pem).public_bytes(_PEM).decode()


def private_key(identity: bytes) -> ec.EllipticCurvePrivateKey:
    return cast(ec.EllipticCurvePrivateKey, serialization.load_pem_private_key(identity, None))


def endorse(identity: bytes, successor: str) -> str:
    key = private_key(identity)
    return base64.b64encode(key.sign(_ENDORSEMENT + successor.encode(), ec.ECDSA(hashes.SHA256()))).decode()


class Card(Section):
    format: Literal[1] = 1
    name: Name
    address: Address | None = None
    certificate: str
    endorsement: str | None = None  # the previous key's signature on this certificate

    @model_validator(mode="after")
    def _check_certificate(self) -> Self:
        try:
            key = self._parsed.public_key()
            self._parsed.verify_directly_issued_by(self._parsed)
            names = [part.value for part in self._parsed.subject.get_attributes_for_oid(NameOID.COMMON_NAME)]
            is_authority = self._parsed.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
        except (
            ValueError,
            InvalidSignature,
            UnsupportedAlgorithm,
            x509.InvalidVersion,
            x509.ExtensionNotFound,
            x509.DuplicateExtension,
        ):
            raise ValueError("its certificate is damaged") from None
        is_p256 = isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1)
        if is_authority or not is_p256 or self.certificate != certificate_of(self.certificate.encode()):
            raise ValueError("its certificate is not one self-signed P-256 certificate for a single node")
        if names != [self.name]:
            raise ValueError("its name is not the one in its certificate")
        return self

    @cached_property
    def _parsed(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.certificate.encode())

    @property
    def public_key(self) -> ec.EllipticCurvePublicKey:
        return cast(ec.EllipticCurvePublicKey, self._parsed.public_key())

    @property
    def fingerprint(self) -> str:
        return "sha256:" + self._parsed.fingerprint(hashes.SHA256()).hex()

    @property
    def expires(self) -> datetime:
        return self._parsed.not_valid_after_utc

    @property
    def is_expired(self) -> bool:
        return self.expires < datetime.now(UTC)

    def expiry_warning(self, mend: str = _ROTATE) -> str | None:
        if self.expires - datetime.now(UTC) > timedelta(days=WARNING_DAYS):
            return None
        return (
            f"The certificate of {self.name} {'expired' if self.is_expired else 'expires'} on "
            f"{self.expires:%Y-%m-%d}. {mend}"
        )

    def succeeds(self, previous: "Card") -> bool:
        """Whether this card holds the same certificate, or one that the previous key has signed."""
        if self.certificate == previous.certificate:
            return True
        key = previous.public_key
        try:
            signature = base64.b64decode(self.endorsement or "")
            key.verify(signature, _ENDORSEMENT + self.certificate.encode(), ec.ECDSA(hashes.SHA256()))
        except (ValueError, InvalidSignature):
            return False
        return True

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=2, exclude_none=True).encode() + b"\n"


def read_card(path: Path) -> Card:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return Card.model_validate_json(file.read(_MAX_CARD_BYTES))
    except OSError as error:
        raise InputError(f"The card {path} cannot be read: {error.strerror}.") from None
    except ValidationError as failure:
        raise InputError(
            f"{path} is not a card that this version reads ({first_problem(failure)}). "
            "Ask the partner for the NAME.card file in their node's home."
        ) from None
