"""The two nodes pass each other the sealed halves that the other must open or hold."""

from collections.abc import Callable, Mapping

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from mpcnode.errors import ProtocolError
from mpcnode.limits import MAX_PARTIES
from mpcnode.net.channel import Channel, Link
from mpcnode.node.uploads.envelope import Terms

MAX_HALF_BYTES = 2**31 - 1  # the most that one HPKE message holds
_LANE = 10**9 - 1  # a job numbers its own lanes from 0


class _Label(BaseModel):
    terms: Terms
    size: int = Field(ge=0, le=MAX_HALF_BYTES)


_LABELS = TypeAdapter(list[_Label])

Half = tuple[Terms, bytes]


class Forwarder:
    def __init__(self, link: Link, speaks_first: bool) -> None:
        self.channel = Channel(link.open_lane(_LANE))
        self._speaks_first = speaks_first

    def swap(self, mine: Mapping[str, Half], check: Callable[[Terms, int], None]) -> dict[str, Half]:
        """The peer's halves, by contributor. `check` may refuse one by its terms and size."""
        labels = [_Label(terms=terms, size=len(sealed)) for terms, sealed in mine.values()]
        try:
            theirs = _LABELS.validate_python(
                self.channel.exchange_json(_LABELS.dump_python(labels, mode="json"))
            )
        except ValidationError:
            raise ProtocolError("The peer forwarded something unreadable, so the job was stopped.") from None
        if len(theirs) > MAX_PARTIES:
            raise ProtocolError("The peer forwarded too many uploads, so the job was stopped.")
        for label in theirs:
            check(label.terms, label.size)
        if self._speaks_first:
            self._send(mine)
        received = {
            label.terms.contributor: (label.terms, self.channel.receive(label.size, np.uint8).tobytes())
            for label in theirs
        }
        if not self._speaks_first:
            self._send(mine)
        return received

    def confirm(self) -> None:
        """Returns only if the peer has come this far too."""
        self.channel.exchange(np.zeros(1, np.uint8))

    def _send(self, halves: Mapping[str, Half]) -> None:
        for _, sealed in halves.values():
            self.channel.send(np.frombuffer(sealed, np.uint8))
