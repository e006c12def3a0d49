"""Cuckoo hashing with three distinct bins an item and no stash.

The table's size follows the empirical fit in the cryptoTools library: e·n bins fail with probability
2^-(240e - 256 - log2 n). The fit overlooks four items that draw the same three bins, which is the likeliest
failure, so that is bounded apart. The fit of Demmler et al. 2018 asks for 1.5n bins. A union bound over
Hall's condition shows that these fewer suffice, and the tests work it out for the smallest tables. Insertion
is by local search (Khosla 2013), which finds a placement whenever one exists.
"""

import math

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.kernel import kernel
from mpcnode.errors import MpcError

CHOICES = 3
_FEWEST_ITEMS = 1024  # the fit does not hold for smaller tables
_DRAW_BITS = 42
_MOST_BINS = 2**22  # so that a draw times the bin count fits a word


def bin_count(items: int, security_bits: float) -> int:
    """Bins in which `items` fit but for a chance of 2^-security_bits."""
    items = max(items, _FEWEST_ITEMS)
    by_fit = items * (256 + security_bits + math.log2(items)) / 240
    # Four items share their bins with a chance of about 9·items^4 / bins^9. Allow that half of the risk.
    by_crowding = (9 * items**4 * 2 ** (security_bits + 1)) ** (1 / 9)
    return math.ceil(max(by_fit, by_crowding))


def candidate_bins(hashes: Blocks, bins: int) -> Array:
    """The three bins of each item, shape (3, items), from its uniformly random hash."""
    if not CHOICES <= bins <= _MOST_BINS:
        raise ValueError("the number of bins is out of range")
    candidates = np.empty((CHOICES, len(hashes)), np.uint32)
    _draw(hashes, bins, candidates)
    return candidates


def place(candidates: Array, bins: int) -> Array:
    """Which of its candidates (0 to 2) each item takes, so that no two share a bin."""
    choices = np.empty(candidates.shape[1], np.uint8)
    if not _insert(candidates, np.zeros(bins, np.uint32), np.empty(bins, np.uint32), choices):
        # Asking the peer for new hashes would tell it something about the items.
        raise MpcError("The ids did not fit their hash table, which is very rare. Run the job again.")
    return choices


@kernel
def _draw(hashes: Blocks, bins: int, candidates: Array) -> None:
    bits, rest = np.uint64(_DRAW_BITS), np.uint64(64 - _DRAW_BITS)
    for item in range(len(hashes)):
        low, high = hashes[item, 0], hashes[item, 1]
        spare = (low << bits >> rest) ^ (high << bits >> bits >> np.uint64(2))
        first = (low >> rest) * np.uint64(bins) >> bits
        second = (high >> rest) * np.uint64(bins - 1) >> bits
        third = spare * np.uint64(bins - 2) >> bits
        second += np.uint64(second >= first)
        third += np.uint64(third >= min(first, second))
        third += np.uint64(third >= max(first, second))
        candidates[0, item], candidates[1, item], candidates[2, item] = first, second, third


@kernel
def _insert(candidates: Array, distances: Array, tenants: Array, choices: Array) -> bool:
    # distances[bin] is a lower bound on the evictions that it takes to free the bin; 0 is empty.
    for newcomer in range(len(choices)):
        item = np.uint32(newcomer)
        while True:
            first = distances[candidates[0, item]]
            second = distances[candidates[1, item]]
            third = distances[candidates[2, item]]
            nearest = min(first, second, third)
            if nearest > len(choices):
                return False
            choice = (first != nearest) * (1 + (second != nearest))
            home = candidates[np.uint64(choice), item]
            distances[home] = max(min(first, second), min(max(first, second), third)) + 1
            choices[item] = choice
            item, tenants[home] = tenants[home], item
            if not nearest:
                break
    return True
