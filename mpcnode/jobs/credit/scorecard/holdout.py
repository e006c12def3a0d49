"""The rows that are kept out of training, and their scores.

Reveals: the shape. Cost: a look-up for each held-out row.
"""

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Ints
from mpcnode.jobs.credit.scorecard.fit import SLAB_ENTRIES
from mpcnode.protocols.buckets import Lookup, slabs
from mpcnode.shared.label_counts import SharedRows


def is_held_out(rows: int, fraction: float) -> Array:
    """Evenly spaced rows, so that the members are split in this proportion however few they are.

    Members come first, in an order that has nothing to do with their data, so these are a random sample.
    """
    return np.diff(np.arange(rows + 1) * round(fraction * 10**6) // 10**6) > 0


def score_rows(party: Party, rows: SharedRows, weights: Ints) -> Ints:
    """`weights` ends with the intercept."""
    table = weights[:-1].reshape(-1, rows.size)
    sums = [
        Lookup(party, rows.buckets[:, part], rows.size).sums(table, part.stop - part.start)
        for part in slabs(len(rows), rows.entries, SLAB_ENTRIES)
    ]
    return Ints.concatenate(sums) + weights[-1:]
