"""What one table says about field weights and the threshold. All of it is local, and about linear."""

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.jobs.fuzzy.cosine.vectors import FARTHEST, Sketches

MOST_BITS = 20  # beyond this, errors in a field matter more than chance agreements on it
_PRIOR_PAIRS = 64  # a tiny table says little, so its fields weigh about the same
_SAMPLE_ROWS = 20_000
_SAMPLE_PAIRS = 10**8
_BLOCK_PAIRS = 1 << 22

LOWEST_THRESHOLD = 0.4
THRESHOLD_STEPS = 50
_THRESHOLDS = np.arange(LOWEST_THRESHOLD, 0.905, 0.01)
# What a threshold is assumed to miss of the true pairs: 1% at 0.5, 13% at 0.7, 56% at 0.9.
_MISSED = ((_THRESHOLDS - 0.25) / 0.75) ** 4
_PRIOR_SCORES = np.linspace(0.3, 0.65, 20)  # stand in for the look-alikes that a tiny table lacks


def field_bits(records: pl.DataFrame) -> Array:
    """How unlikely a chance agreement on each field is, in bits; NaN for an empty column.

    Fields that tend to agree together, as the parts of an address do, share their bits between them.
    """
    codes = records.select(pl.all().replace("", None).rank("dense").fill_null(0)).to_numpy(order="c")
    bits = np.zeros(records.width)
    together = np.eye(records.width)
    for field, column in enumerate(codes.T):
        counts = np.bincount(column)[1:].astype(float)
        filled = counts.sum()
        agreeing = (counts * (counts - 1)).sum() / 2
        bits[field] = min(MOST_BITS, np.log2((filled * (filled - 1) / 2 + _PRIOR_PAIRS) / (agreeing + 1)))

        order = np.argsort(column, kind="stable")
        pairs = np.flatnonzero((np.diff(column[order]) == 0) & (column[order[1:]] > 0))
        # A few agreeing pairs are more likely duplicates than a sign that fields go together.
        trust = len(pairs) / max(len(pairs), filled / 4, 1)
        pairs = _spread(pairs, _SAMPLE_ROWS)
        first, second = codes[order[pairs]], codes[order[pairs + 1]]
        together[field] = trust * ((first == second) & (first > 0)).sum(axis=0) / max(len(pairs), 1)
        together[field, field] = 1
    return np.where(codes.any(axis=0), bits**2 / (together @ bits), np.nan)


def _best_scores(sketches: Sketches) -> Array:
    """For a sample of the rows, the score of the best other row."""
    count = max(len(sketches.signs), 1)
    sample = _spread(np.arange(len(sketches.signs)), max(_SAMPLE_PAIRS // count, 500))
    probes = sketches.take(sample).projections().astype(np.float32)
    best = np.full(len(sample), -FARTHEST, np.float32)
    step = _BLOCK_PAIRS // max(len(sample), 1)
    for start in range(0, len(sketches.signs), step):
        others = np.sign(sketches.take(slice(start, start + step)).projections()).astype(np.float32)
        products = probes @ others.T
        products[sample[:, None] == start + np.arange(len(others))] = -FARTHEST
        best = np.maximum(best, products.max(axis=1))
    return best / FARTHEST


def own_threshold(sketches: Sketches) -> float:
    """The threshold with the fewest expected errors, given how alike different records get.

    A few duplicates in the table hardly move it, since their scores spread as those of true pairs do.
    """
    scores = np.sort(np.concatenate([_best_scores(sketches), _PRIOR_SCORES]))
    false_matches = 1 - np.searchsorted(scores, _THRESHOLDS) / len(scores)
    return float(_THRESHOLDS[np.argmin(false_matches + _MISSED)])


def _spread(items: Array, most: int) -> Array:
    return items[:: len(items) // most + 1]
