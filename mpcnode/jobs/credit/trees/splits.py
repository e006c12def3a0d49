"""The best split of each level of a symmetric tree, on a sample of the rows.

A split's gain is the sum, over the nodes that it makes, of (summed gradients)² / (rows + ridge). Rows stand
in for Hessians, so that one word holds both sums. A left child's sums are its parent's less its sibling's.

Reveals: the shape. Cost: a sum by bucket for each right child; two logarithms and a power for each node,
feature and threshold.
"""

import math

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.compute.circuits import add, add_many, any_of, evaluate, look_up, maximum, mux, subtract
from mpcnode.compute.convert import addends, mask_ints, to_bits, to_ints, widen
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.figures import reduce_runs
from mpcnode.jobs.credit.trees.forest import index_width
from mpcnode.protocols.buckets import Tally
from mpcnode.shared.label_counts import Addends, SharedRows

SAMPLE_ROWS = 2**13 - 1
GRADIENT_FRACTION = 6
# A word has 32 bits. Gradients of one sign add up to about a quarter of the rows at most, and half would fit.
_COUNT_WIDTH = SAMPLE_ROWS.bit_length()
_SUM_WIDTH = _COUNT_WIDTH + GRADIENT_FRACTION
_WORD = _COUNT_WIDTH + _SUM_WIDTH
_SUM_FRACTION = 3  # in a gain
_PLACES = 5  # of a logarithm: a gain is then right to about 3%, far within its sampling error
_LOGARITHMS = [round(math.log2(1 + step / 2**_PLACES) * 2**_PLACES) for step in range(2**_PLACES)]
_POWERS = [round(2 ** (_PLACES + step / 2**_PLACES)) for step in range(2**_PLACES)]
_FEW_BUCKETS = 13
_TALLY_ENTRIES = 4_000_000


def thresholds_tried(size: int, turn: int) -> Array:
    """Of many buckets, neighbouring thresholds differ little, so odd and even ones take turns."""
    return np.arange(size - 1) if size <= _FEW_BUCKETS else np.arange(turn % 2, size - 1, 2)


class NodeRows:
    """Holds, for each node of the tree so far, its rows' words and their sums by bucket."""

    def __init__(self, party: Party, rows: SharedRows, missing: int, ridge: Ints) -> None:
        self._party, self._missing, self._size = party, missing, rows.size
        self._members = widen(party, rows.member, _WORD)
        groups = np.array_split(
            rows.buckets, min(len(rows.buckets), -(-len(rows) * rows.entries // _TALLY_ENTRIES))
        )
        self._tallies = [Tally(party, group, rows.size, _WORD) for group in groups]
        self._ridge = to_bits(party, ridge.narrow(_COUNT_WIDTH))

    def start(self, gradients: Bits, fraction: int) -> None:
        """Begin a tree. Gradients are dithered: many equal ones, rounded alike, would look like a signal."""
        party, places = self._party, fraction - GRADIENT_FRACTION
        dither = Bits.public(party, np.arange(gradients.count) * 37, places)
        rounded = evaluate(party, _dithered, gradients, dither)
        shifted = to_ints(party, rounded, _SUM_WIDTH, signed=True).values << np.uint64(_COUNT_WIDTH)
        self._words = (self._members + Ints(party.index, shifted, _WORD))[:, None]
        self._sums = self._by_bucket(self._words)

    def descend(self, turns: Flags) -> None:
        right = mask_ints(self._party, turns, self._words)
        sums = self._by_bucket(right)
        self._words = Ints.concatenate([self._words - right, right], axis=1)
        self._sums = Ints.concatenate([self._sums - sums, sums])

    def best_split(self, tree: int, level: int) -> tuple[Bits, Bits]:
        """The feature and the threshold."""
        party, upto = self._party, self._sums.cumsum(axis=2)
        tried, count = thresholds_tried(self._size, tree + level // 2), upto.shape[1]
        left = upto[:, :, tried]
        if level % 2:
            left += self._sums[:, :, self._missing, None] * (tried < self._missing)
        children = Ints.concatenate([left, upto[:, :, -1:] - left])
        words = tuple(addends(party, children[child]) for child in range(len(children)))
        gains = evaluate(party, _gain, words, self._ridge.tile(count * len(tried)))
        features = Bits.public(party, np.arange(count).repeat(len(tried)), index_width(count))
        thresholds = Bits.public(party, np.tile(tried, count), index_width(self._size))
        best = reduce_runs(party, maximum, Bits.join([features, thresholds, gains]), gains.count)
        return best[: features.width], best[features.width : features.width + thresholds.width]

    def _by_bucket(self, words: Ints) -> Ints:
        """Of shape (nodes, features, size)."""
        return Ints.concatenate(
            [tally.several_sums(words.map(np.transpose)) for tally in self._tallies], axis=1
        )


def _dithered(gradient: Bits, dither: Bits) -> Bits:
    return add(gradient.resize(gradient.width + 1, signed=True), dither)[dither.width :]


def _gain(words: tuple[Addends, ...], ridge: Bits) -> Bits:
    terms = []
    for word in words:
        total = add(*word)
        size = (total[_COUNT_WIDTH + GRADIENT_FRACTION - _SUM_FRACTION :] ^ total[-1])[:-1]
        squared = Bits.join([size.constant(0, 1), _log2(size)])
        exponent = subtract(
            squared, _log2(add(total[:_COUNT_WIDTH], ridge, _COUNT_WIDTH + 1)), squared.width + 1
        )
        terms.append(_exp2(add(exponent, 4 << _PLACES)))
    return add_many(terms, terms[0].width + index_width(len(terms)))


def _log2(x: Bits) -> Bits:
    """Of up to 16 wires, with _PLACES places."""
    x, whole = x.resize(16), list[Bits]()
    for shift in 8, 4, 2, 1:
        is_high = any_of(x[-shift:])
        x = mux(is_high, x, x << shift)
        whole.insert(0, is_high)
    return Bits.join([look_up(x[-1 - _PLACES : -1], _LOGARITHMS, _PLACES), *whole])


def _exp2(exponent: Bits) -> Bits:
    """A whole number; 0 for a negative exponent. A term is below its node's rows, so below 2^24 here."""
    x = (look_up(exponent[:_PLACES], _POWERS, _PLACES + 1) & ~exponent[-1]).resize(_PLACES + 24)
    for level, wire in enumerate(exponent[_PLACES:-1]):
        x = mux(wire, x << (1 << level), x)
    return x[_PLACES:]
