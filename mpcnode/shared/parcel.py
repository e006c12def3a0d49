"""What passes between a contributor and one node: a JSON header, and named strings of bytes."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from pydantic import BaseModel, JsonValue, NonNegativeInt, ValidationError

from mpcnode.errors import ProtocolError

_LENGTH_BYTES = 4


class _Contents(BaseModel):
    header: dict[str, JsonValue]
    lengths: dict[str, NonNegativeInt]


@dataclass
class Parcel:
    header: dict[str, JsonValue] = field(default_factory=dict)
    pieces: dict[str, bytes] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        lengths = {name: len(piece) for name, piece in self.pieces.items()}
        contents = _Contents(header=self.header, lengths=lengths).model_dump_json().encode()
        return b"".join([len(contents).to_bytes(_LENGTH_BYTES, "little"), contents, *self.pieces.values()])

    @staticmethod
    def from_bytes(data: bytes, sender: str) -> Parcel:
        start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
        try:
            contents = _Contents.model_validate_json(data[_LENGTH_BYTES:start])
        except ValidationError:
            raise damaged(sender) from None
        bounds = list(accumulate(contents.lengths.values(), initial=start))
        if bounds[-1] != len(data):
            raise damaged(sender)
        pieces = (data[first:end] for first, end in pairwise(bounds))
        return Parcel(contents.header, dict(zip(contents.lengths, pieces, strict=True)))


def damaged(sender: str) -> ProtocolError:
    return ProtocolError(f"What {sender} sent does not fit this job, so it was stopped. Run the job again.")
