"""Large sets split by hash into shards that can be intersected one at a time.

Each shard is padded with random items to a size that follows from the public count alone.
Reveals: nothing. Cost: about 2% more items.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from mpcnode.arrays import Array, Blocks, Rows
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.party import Party
from mpcnode.crypto.aes import Aes
from mpcnode.crypto.packing import row_bytes
from mpcnode.crypto.parameters import STATISTICAL_BITS
from mpcnode.errors import MpcError

_OVERFLOW_BITS = STATISTICAL_BITS + 5  # for each party

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Sharding:
    """Public sizes, by party."""

    totals: tuple[int, int]
    count: int

    @classmethod
    def of(cls, totals: tuple[int, int], shard_items: int, unsplit: int) -> "Sharding":
        """Each lane pays to start its VOLEs, so sets of up to `unsplit` items stay whole."""
        return cls(totals, 1 if max(totals) <= unsplit else -(-max(totals) // shard_items))

    def size(self, index: int) -> int:
        """The padded size of each of this party's shards, by Bernstein's inequality."""
        mean = self.totals[index] / self.count
        log_odds = _OVERFLOW_BITS * math.log(2) + math.log(self.count)
        excess = log_odds / 3 + math.sqrt(log_odds**2 / 9 + 2 * log_odds * mean)
        return min(self.totals[index], math.ceil(mean + excess))

    def split(self, key: bytes, items: Blocks) -> list[Array]:
        """The indices of the items in each shard, in rising order."""
        if self.count == 1:
            return [np.arange(len(items), dtype=np.uint32)]
        return group_by(Aes(key).encrypt(items)[:, 0] % np.uint64(self.count), self.count)

    def pad(self, party: Party, rows: Array) -> Array:
        """One shard's items or payloads, filled up with random ones."""
        missing = self.size(party.index) - len(rows)
        if missing < 0:
            raise MpcError("The ids were spread too unevenly, which is very rare. Run the job again.")
        if not missing:
            return np.ascontiguousarray(rows)
        return np.concatenate((rows, party.prg.array((missing, rows.shape[1]), rows.dtype)))


@dataclass(frozen=True)
class Shard:
    """A lane's task. The payload has no columns on the receiver, or if there is none."""

    items: Blocks
    payload: Rows

    @classmethod
    def of(cls, items: Blocks, payload: Rows | None = None, width: int = 0) -> "Shard":
        payload = np.empty((len(items), 0), np.uint8) if payload is None else payload
        if payload.shape != (len(items), row_bytes(width)):
            raise ValueError("the sender needs one payload row of the given width for each item")
        return cls(items, payload)


def group_by(numbers: Array, count: int) -> list[Array]:
    """For each number below `count`, the indices at which it stands, in rising order."""
    numbers = numbers.astype(np.min_scalar_type(count))  # NumPy sorts narrow integers in linear time
    ends = np.cumsum(np.bincount(numbers, minlength=count))
    return np.split(np.argsort(numbers, kind="stable").astype(np.uint32), ends[:-1])


def run_shards(
    party: Party, sharding: Sharding, work: Callable[[Party, Shard], _Result], whole: Shard
) -> tuple[list[Array], list[_Result]]:
    """The indices of each shard's items, and what `work` made of that shard."""
    if len(whole.items) > sharding.totals[party.index]:
        raise ValueError("there are more items than the public size")
    members = sharding.split(party.public_key(), whole.items)
    if sharding.count == 1:
        return members, [work(party, whole)]
    shards = [Shard(whole.items.take(rows, axis=0), whole.payload.take(rows, axis=0)) for rows in members]
    return members, run_lanes(party, work, shards)
