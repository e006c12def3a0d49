"""Steps that turn shared counts into the figures that are shown."""

import operator
from functools import partial, reduce

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import add, any_of, subtract
from mpcnode.compute.convert import widen
from mpcnode.compute.fixed import logarithm
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.opening import open_bits
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.shares import SharedRows
from mpcnode.protocols.buckets import Tally, slabs

Addends = tuple[Bits, Bits]  # from `convert.addends`

_SLAB_ENTRIES = 6_000_000


def count_classes(party: Party, rows: SharedRows) -> Ints:
    """The members with label 1 and with label 0 in each bucket, of shape (2, features, size)."""
    bits = max(1, len(rows).bit_length())
    parts = [rows[part] for part in slabs(len(rows), rows.entries, _SLAB_ENTRIES)]
    lanes = min(party.settings.lanes, len(parts))
    tasks = [parts[lane::lanes] for lane in range(lanes)]
    return reduce(operator.add, run_lanes(party, partial(_count_slabs, bits=bits), tasks))


def _count_slabs(party: Party, parts: list[SharedRows], bits: int) -> Ints:
    return reduce(operator.add, (_count_slab(party, rows, bits) for rows in parts))


def _count_slab(party: Party, rows: SharedRows, bits: int) -> Ints:
    flags = widen(party, np.stack([rows.member, rows.label]), bits)
    tally = Tally(party, rows.buckets, rows.size, bits)
    positives = tally.sums(flags[1])
    return Ints.concatenate([positives[None], (count_members(tally, flags[0]) - positives)[None]])


def count_members(tally: Tally, member: Ints) -> Ints:
    """The members in each bucket. All other rows lie in bucket 0."""
    counts = tally.counts()
    return counts - (1 - member).sum() * np.equal(np.arange(counts.shape[1]), 0)


def log_odds(positives: Addends, negatives: Addends, fraction: int) -> tuple[Bits, Bits, Bits]:
    """A circuit for ln(positives / negatives), and the counts doubled. A lone class adds 0.5 to both."""
    counts = add(*positives), add(*negatives)
    is_one_class = any_of(counts[0]) ^ any_of(counts[1])
    first, second = (Bits.join([is_one_class, count]) for count in counts)
    return subtract(logarithm(first, fraction), logarithm(second, fraction)), first, second


def open_decimals(party: Party, numbers: Bits, digits: int, key: str, to: int | None) -> Array | None:
    """Open what `to_decimal` gave, as floats."""
    opened = open_bits(party, numbers, key, to)
    if opened is None:
        return None
    spare = 64 - numbers.width
    decimals: Array = ((opened.astype(np.int64) << spare) >> spare) / 10**digits
    return decimals
