"""The best split of each level of a symmetric tree, on a sample of the rows.

A split's gain is the sum, over the nodes that it makes, of (summed gradients)² / (rows + ridge). Rows stand
in for Hessians, so that one word holds both sums. A left child's sums are its parent's less its sibling's.

Reveals: the shape. Cost: a sum by bucket for each right child; a division and a product for each node,
feature and threshold.
"""

import numpy as np

from mpcnode.arrays import Flags
from mpcnode.compute.circuits import add, add_many, evaluate, maximum, multiply
from mpcnode.compute.convert import addends, mask_ints, to_bits, to_ints, widen
from mpcnode.compute.fixed import divide, saturate
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.figures import reduce_runs
from mpcnode.jobs.credit.trees.forest import index_width
from mpcnode.protocols.buckets import Tally
from mpcnode.shared.label_counts import Addends, SharedRows

_COUNT_WIDTH = 13
SAMPLE_ROWS = 2**_COUNT_WIDTH - 1
GRADIENT_FRACTION = 7
_SUM_WIDTH = _COUNT_WIDTH + GRADIENT_FRACTION + 1
_WORD = _COUNT_WIDTH + _SUM_WIDTH
_COARSE_FRACTION, _COARSE_WIDTH = 3, 15  # of a sum, in a gain
_MEAN_FRACTION = 11
_TALLY_ENTRIES = 4_000_000


class Sample:
    """Holds, for each node of the tree so far, its rows' words and their sums by bucket."""

    def __init__(self, party: Party, rows: SharedRows, missing: int, ridge: Ints) -> None:
        self._party, self._missing, self._size = party, missing, rows.size
        self._members = widen(party, rows.member, _WORD)
        groups = np.array_split(
            rows.buckets, min(len(rows.buckets), -(-len(rows) * rows.entries // _TALLY_ENTRIES))
        )
        self._tallies = [Tally(party, group, rows.size, _WORD) for group in groups]
        features, thresholds = np.indices((len(rows.buckets), rows.size - 1)).reshape(2, -1)
        self._splits = [
            Bits.public(party, features, index_width(len(rows.buckets))),
            Bits.public(party, thresholds, index_width(rows.size)),
        ]
        self._ridge = to_bits(party, ridge.narrow(_COUNT_WIDTH)).tile(len(features))

    def start(self, gradients: Bits) -> None:
        party = self._party
        shifted = to_ints(party, gradients, _SUM_WIDTH, signed=True).values << np.uint64(_COUNT_WIDTH)
        self._words = (self._members + Ints(party.index, shifted, _WORD))[:, None]
        self._sums = self._by_bucket(self._words)

    def descend(self, turns: Flags) -> None:
        right = mask_ints(self._party, turns, self._words)
        sums = self._by_bucket(right)
        self._words = Ints.concatenate([self._words - right, right], axis=1)
        self._sums = Ints.concatenate([self._sums - sums, sums])

    def best_split(self, level: int) -> tuple[Bits, Bits]:
        """The feature and the threshold."""
        party, upto = self._party, self._sums.cumsum(axis=2)
        left = upto[:, :, :-1]
        if level % 2:
            left += self._sums[:, :, self._missing, None] * (np.arange(self._size - 1) < self._missing)
        children = Ints.concatenate([left, upto[:, :, -1:] - left])
        words = tuple(addends(party, children[child]) for child in range(len(children)))
        gains = evaluate(party, _gain, words, self._ridge)
        features, thresholds = self._splits
        best = reduce_runs(party, maximum, Bits.join([features, thresholds, gains]), gains.count)
        return best[: features.width], best[features.width : features.width + thresholds.width]

    def _by_bucket(self, words: Ints) -> Ints:
        """Of shape (nodes, features, size)."""
        nodes = range(words.shape[1])
        return Ints.concatenate(
            [Ints.concatenate([t.sums(words[:, node]) for t in self._tallies])[None] for node in nodes]
        )


def _gain(words: tuple[Addends, ...], ridge: Bits) -> Bits:
    terms = []
    for word in words:
        total = add(*word)
        rows = add(total[:_COUNT_WIDTH], ridge, _COUNT_WIDTH + 2)
        coarse = saturate(total[_COUNT_WIDTH + GRADIENT_FRACTION - _COARSE_FRACTION :], _COARSE_WIDTH)
        size = (coarse ^ coarse[-1])[:-1]
        mean = divide(size.resize(_COARSE_WIDTH), rows, _MEAN_FRACTION - _COARSE_FRACTION, _COARSE_FRACTION)[
            :-1
        ]
        terms.append(multiply(size, mean)[4:])
    return add_many(terms, terms[0].width + index_width(len(terms)))
