"""Blocking keys: a few values a record, of which two records of one entity probably share one.

Most keys join whole fields, or their first or last characters, that are nearly unique together. The rest
are bands of min-hashes, which survive errors in every field. Keys never leave their owner.
"""

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.kernel import kernel
from mpcnode.jobs.fuzzy.cosine.vectors import Vectors, min_hashes
from mpcnode.jobs.fuzzy.normalise import code_points
from mpcnode.protocols.candidates import NO_KEY

KEYS = 16
CANDIDATES = 3  # of a row's hits, this many are compared

_FIELD_KEYS = 14
_UNUSED, _WHOLE, _HEAD, _TAIL = range(4)
_END_LENGTH = 4
_END_SHARE, _END_BITS = 0.8, 10  # what a field's end is taken to tell: a share of the field, up to a limit
# Equally likely fates of a field in a hard pair, by the part that stays right: no error, a typo, or a change.
_FATES = np.array([_WHOLE] * 6 + [_HEAD, _TAIL] * 3 + [_UNUSED] * 4)
_TRIALS = 4096
_RECIPES_TRIED = 1500
_BITS_PER_DRAW = 4.5


def blocking_keys(records: pl.DataFrame, vectors: Vectors, bits: Array, most_rows: int) -> Array:
    """(rows, KEYS) keys, the most telling first.

    `bits` says how unlikely a chance agreement on each field is. It and `most_rows` are public.
    """
    needed = most_rows.bit_length()
    recipes = _choose_recipes(bits, needed)
    keys = np.ones((records.height, KEYS), np.uint64)
    text = code_points(records)
    _hash_parts(text, np.append(0, np.flatnonzero(text == ord("\n")) + 1), recipes, NO_KEY, keys)

    bands = KEYS - len(recipes)
    lengths = [int(needed / _BITS_PER_DRAW + 2.4 - 2 * band / bands) for band in range(bands)]
    draws = iter(min_hashes(vectors, bits, sum(lengths)).T)
    for column, length in zip(keys.T[len(recipes) :], lengths, strict=True):
        for _ in range(length):
            column[:] = column * np.uint64(0x9E3779B97F4A7C15) + next(draws).astype(np.uint64)
    return keys


def _choose_recipes(bits: Array, needed: int) -> Array:
    """Which part of each field goes into each key, chosen greedily to survive the most simulated errors.

    Both sides must get the same answer on any machine, hence the fixed seed and the integer arithmetic.
    """
    dice = Prg(b"mpcnode blocking")
    worth = np.zeros((len(bits), 4), np.int64)  # in hundredths of a bit
    worth[:, _WHOLE] = 100 * bits
    worth[:, _HEAD] = worth[:, _TAIL] = np.minimum(round(100 * _END_SHARE) * bits, 100 * _END_BITS)
    recipes = _minimal_recipes(dice, worth, 100 * needed)

    fates = _FATES[dice.array((len(bits), _TRIALS), np.uint8) % len(_FATES)]
    is_intact = [(fates == _WHOLE) | (fates == part) | (part == _UNUSED) for part in range(4)]
    intact = np.packbits(np.stack(is_intact, axis=1), axis=2).view(np.uint64)
    survives = np.bitwise_and.reduce(intact[np.arange(len(bits)), recipes], axis=1)
    found_once, found_twice = np.zeros((2, survives.shape[1]), np.uint64)
    chosen = []
    for _ in range(min(_FIELD_KEYS, len(recipes))):
        gains = 8 * np.bitwise_count(survives & ~found_once).sum(axis=1, dtype=np.int64)
        gains += np.bitwise_count(survives & ~found_twice).sum(axis=1, dtype=np.int64)
        best = int(gains.argmax())
        if not gains[best]:
            break
        chosen.append(best)
        found_twice |= found_once & survives[best]
        found_once |= survives[best]
        survives[best] = 0
    return np.ascontiguousarray(recipes[sorted(chosen)])


def _minimal_recipes(dice: Prg, worth: Array, needed: int) -> Array:
    """Random recipes that are worth enough and have no part to spare, the worthiest first."""
    shape = (_RECIPES_TRIED, len(worth))
    fields = np.arange(len(worth))
    recipes = (1 + dice.array(shape, np.uint32) % 3).astype(np.int64)
    trials = np.arange(_RECIPES_TRIED)
    for field in np.argsort(dice.array(shape), axis=1, kind="stable").T:
        parts = worth[fields, recipes]
        is_spare = parts.sum(axis=1) - parts[trials, field] >= needed
        recipes[trials[is_spare], field[is_spare]] = _UNUSED
    recipes = np.unique(recipes, axis=0)
    totals = worth[fields, recipes].sum(axis=1)
    return np.asarray(recipes[np.argsort(-totals, kind="stable")[: np.count_nonzero(totals >= needed)]])


@kernel
def _hash_parts(text: Array, starts: Array, recipes: Array, no_key: int, keys: Array) -> None:
    fields = recipes.shape[1]
    for row in range(len(keys)):
        for key in range(len(recipes)):
            state = np.uint64(1)
            for field in range(fields):
                part = recipes[key, field]
                if part == _UNUSED:
                    continue
                start, end = starts[row * fields + field], starts[row * fields + field + 1] - 1
                if start == end:
                    state = np.uint64(no_key)
                    break
                if part == _HEAD:
                    end = min(end, start + _END_LENGTH)
                elif part == _TAIL:
                    start = max(start, end - _END_LENGTH)
                for at in range(start, end):
                    if text[at] != ord(" "):
                        state = (state ^ np.uint64(text[at])) * np.uint64(0x9E3779B97F4A7C15)
                state ^= state >> np.uint64(32)
            keys[row, key] = state
