"""The `charset` encoder, for short account names and numbers. It cannot tell anagrams apart."""

from itertools import combinations

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.jobs.fuzzy.normalise import code_points

_LETTERS = 26
_DIGITS = 10
_GROUPS = 6
_LONGEST = 127
COMPONENTS = _LETTERS + _DIGITS + 3


def charset_components(records: pl.DataFrame) -> Array:
    """Distinct letters, which letters occur, the digit part's length, which digits occur, distinct digits.

    A record's fields count as one text. Letters of other scripts share the places of the Latin ones.
    """
    text = code_points(records).astype(np.int64)
    rows = np.cumsum(text == ord("\n")) // records.width
    is_digit = (text >= ord("0")) & (text <= ord("9"))
    is_letter = text > ord("9")
    letters = np.zeros((records.height, _LETTERS), np.int8)
    letters[rows[is_letter], (text[is_letter] - ord("a")) % _LETTERS] = 1
    digits = np.zeros((records.height, _DIGITS), np.int8)
    digits[rows[is_digit], text[is_digit] - ord("0")] = 1
    length = np.minimum(np.bincount(rows[is_digit], minlength=records.height), _LONGEST)
    return np.column_stack([letters.sum(axis=1), letters, length, digits, digits.sum(axis=1)]).astype(np.int8)


def charset_keys(components: Array) -> Array:
    """Blocking keys. Records that differ in at most two of the characters that occur share one."""
    occurs = np.delete(components, [0, _LETTERS + 1, COMPONENTS - 1], axis=1).astype(np.uint64)
    places = np.arange(_LETTERS + _DIGITS, dtype=np.uint64)
    masks = [~np.isin(places % _GROUPS, hidden) for hidden in [(), *combinations(range(_GROUPS), 2)]]
    return np.asarray(occurs @ (np.array(masks, np.uint64) << places).T + np.uint64(1))
