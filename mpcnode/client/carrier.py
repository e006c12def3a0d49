"""A contributor's calls to its carrier: the one node of a job that it reaches."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import grpc

from mpcnode.errors import MpcError, PeerLostError, RefusedError
from mpcnode.net import tls
from mpcnode.node.home.access import CHUNK_BYTES
from mpcnode.node.home.folder import Home
from mpcnode.node.home.identity import Card
from mpcnode.node.peers.probe import CERTIFICATE_STEPS, probe
from mpcnode.node.uploads.envelope import Terms
from mpcnode.node.uploads.forwarding import MAX_HALF_BYTES
from mpcnode.proto.uploads_pb2 import Manifest, Standing, TablesQuery, UploadPiece, UploadQuery
from mpcnode.proto.uploads_pb2_grpc import UploadsStub
from mpcnode.shared.schema import Roster

_ANSWER_SECONDS = 15  # beyond the time for which a call asks the node to wait


class UploadGoneError(RefusedError):
    """The carrier no longer holds the upload."""


class Carrier:
    def __init__(self, home: Home, card: Card) -> None:
        self.name = card.name
        self._home, self._card, self._route = home, card, home.route(card)
        if not self._route.address:
            raise PeerLostError(f"The card of {card.name} has no address.")
        self._address = self._route.address
        identity = home.key_path.read_bytes()
        self._channel = tls.dial(self._address, identity, card.certificate.encode(), self._route.proxy)
        self._stub = UploadsStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()

    def find_tables(self, roster: Roster, seconds: float) -> tuple[str, ...] | None:
        """The nodes that bring a table, if the two meet within this time."""
        query = TablesQuery(name=roster.name, parties=roster.parties, wait_seconds=seconds)
        with self._explained():
            tables = self._stub.FindTables(query, timeout=seconds + _ANSWER_SECONDS)
        return tuple(node for node in roster.nodes if node in tables.nodes) if tables.is_known else None

    def upload(self, terms: Terms, halves: Mapping[str, bytes]) -> list[str]:
        """Returns the ids of the unused uploads that this one replaces."""

        def pieces() -> Iterator[UploadPiece]:
            ordered = [halves[node] for node in terms.roster.nodes]
            yield UploadPiece(manifest=Manifest(terms_json=terms.model_dump_json(), sizes=map(len, ordered)))
            for half in ordered:
                for start in range(0, len(half), CHUNK_BYTES):
                    yield UploadPiece(data=half[start : start + CHUNK_BYTES])

        with self._explained():
            return list(self._stub.Upload(pieces()).replaced)

    def watch(self, upload_id: str, seconds: float) -> Standing:
        query = UploadQuery(id=upload_id, wait_seconds=seconds)
        with self._explained():
            standing: Standing = self._stub.Watch(query, timeout=seconds + _ANSWER_SECONDS)
        return standing

    def download(self, terms: Terms) -> dict[str, bytes]:
        """Each node's sealed half of the results."""
        halves = {node: bytearray() for node in terms.roster.nodes}
        with self._explained():
            for piece in self._stub.Download(UploadQuery(id=terms.id)):
                if piece.node not in halves or len(halves[piece.node]) > MAX_HALF_BYTES:
                    raise MpcError(f"{self.name} sent results that the protocol does not allow.")
                halves[piece.node] += piece.data
        return {node: bytes(half) for node, half in halves.items()}

    def remove(self, upload_id: str) -> None:
        with self._explained():
            self._stub.Remove(UploadQuery(id=upload_id), timeout=_ANSWER_SECONDS)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            match error.code():
                case grpc.StatusCode.FAILED_PRECONDITION:
                    raise RefusedError(f"{self.name} refused: {(error.details() or '')[:600]}") from None
                case grpc.StatusCode.NOT_FOUND:
                    raise UploadGoneError((error.details() or "")[:600]) from None
                case grpc.StatusCode.UNIMPLEMENTED:
                    raise RefusedError(f"{self.name} takes no uploads. It must upgrade mpcnode.") from None
            raise self._why_unreachable() from None

    def _why_unreachable(self) -> MpcError:
        last = probe(self._card, self._address, self._route.proxy, self._home.key_path)[-1]
        if last.ok:
            return PeerLostError(f"The connection to {self.name} was lost.")
        return (RefusedError if last.step in CERTIFICATE_STEPS else PeerLostError)(last.detail)
