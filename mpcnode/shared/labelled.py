"""A share file's buckets and label as a table, whose figures come from noisy counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from mpcnode.compute.circuits import evaluate
from mpcnode.compute.fixed import to_decimal
from mpcnode.compute.shares import Bits
from mpcnode.noise.release import Noise
from mpcnode.protocols.buckets import MASKED
from mpcnode.shared.label_counts import Counts, SharedRows, count_labels, count_labels_bytes
from mpcnode.shared.session import Session

_Result = TypeVar("_Result")


def owner_of(feature: str) -> str:
    """Of a name PARTY.COLUMN. A party's name has no dot."""
    return feature.partition(".")[0]


def release_bits(
    session: Session, key: str, bits: Bits | None, to: str | None = None, part: str = ""
) -> None:
    """`Session.release` for numbers, of which a dry run has none."""
    if bits is not None:
        session.release(key, bits.to_rows(), bits.width, to, part)


def release_decimals(
    session: Session, key: str, figures: Bits | None, fraction: int, digits: int, to: str | None = None
) -> None:
    """Round in secret first, since further digits would help to work out the counts."""
    if figures is not None:
        release_bits(session, key, evaluate(session.party, to_decimal, figures, fraction, digits), to)


@dataclass(frozen=True)
class LabelledTable:
    """In a dry run it has no shares, and each operation returns None."""

    session: Session
    rows: int  # padding included
    features: Sequence[str]  # as PARTY.COLUMN
    size: int  # the buckets of a feature
    shares: SharedRows | None

    @property
    def buckets(self) -> int:
        """Of all features."""
        return len(self.features) * self.size

    def count_labels(self, noise: Noise, figure: str) -> Counts | None:
        """The rows and the positives in each bucket, with the noise of `figure`."""
        traffic = count_labels_bytes(self.rows, len(self.features), self.size, noise)
        if not self.session.begin("Counting labels by bucket", traffic, noise=MASKED) or self.shares is None:
            return None
        return count_labels(self.session.party, self.shares, noise, figure)

    def compute(
        self, name: str, a_bucket: float, work: Callable[..., _Result], *inputs: object
    ) -> _Result | None:
        """A step `work(party, *inputs)` on figures by bucket, which sends about `a_bucket` bytes for each."""
        return (
            work(self.session.party, *inputs) if self.session.begin(name, self.buckets * a_bucket) else None
        )

    def flags_by_feature(self, column: str) -> Bits:
        """From a column of one bit that every party brings, with a cell for each of its own features."""
        party, flags = self.session.party, np.zeros(len(self.features), np.uint8)
        for owner in self.session.owners:
            if places := [n for n, feature in enumerate(self.features) if owner_of(feature) == owner.name]:
                flags[places] = owner.input(party, column).rows("cells", len(places), 1)[:, 0]
        return Bits.from_flags(party, flags)

    def release_to_owners(self, key: str, by_bucket: Bits | None, part: str = "") -> None:
        """Show each party the figures of its own features' buckets."""
        if by_bucket is None:
            return
        owners = np.repeat([owner_of(feature) for feature in self.features], self.size)
        for name in self.session.roster.parties:
            release_bits(self.session, key, by_bucket.take(np.flatnonzero(owners == name)), name, part)
