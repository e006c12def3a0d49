"""What one column of a table says about its own values. All local."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.crypto.kernel import kernel
from mpcnode.jobs.fuzzy.normalise import code_points
from mpcnode.protocols.candidates import NO_KEY

MIX = np.uint64(0x9E3779B97F4A7C15)
_PARTS = _WHOLE, _HEAD, _TAIL = range(3)
_STEM = 6


class Part(NamedTuple):
    """Each cell as a whole, or one of its ends or words."""

    hashes: Array  # NO_KEY where the cell is empty
    bits: Array  # how unlikely another row is to have the same

    @classmethod
    def of(cls, hashes: Array) -> "Part":
        return cls(hashes, -np.log2(_chances(hashes), dtype=np.float32))


@dataclass(frozen=True)
class EncodedField:
    parts: list[Part]
    bits: float  # how unlikely two cells are to be equal
    mean_words: float
    words: Array  # (2, words): hashes of each word, and of its first letters
    word_rows: Array
    text: Array  # code points, with a line end after each cell

    @property
    def hashes(self) -> Array:
        return self.parts[_WHOLE].hashes

    @property
    def cell_bits(self) -> Array:
        return self.parts[_WHOLE].bits

    def snippets(self, number: int) -> Part:
        """A few letters from each cell, chosen by a min-hash, so that similar cells tend to give the same."""
        hashes = np.full(len(self.hashes), NO_KEY, np.uint64)
        _least_snippets(self.text, number, hashes)
        return Part.of(hashes)

    @classmethod
    def of(cls, column: pl.Series) -> "EncodedField":
        text = code_points(column.to_frame())
        hashes, words, word_rows = _hash_column(text, len(column))
        parts = [Part.of(part) for part in hashes]
        filled = hashes[_WHOLE] != NO_KEY
        if not filled.any():
            return cls(parts, 0, 0, words, word_rows, text)
        bits = -np.log2(np.mean(2.0 ** -parts[_WHOLE].bits[filled]))
        return cls(parts, bits, 1 + (len(word_rows) - len(column)) / filled.sum(), words, word_rows, text)


def hashes_of(column: pl.Series) -> Array:
    """The same on any machine, and NO_KEY for an empty cell."""
    return np.asarray(_hash_column(code_points(column.to_frame()), len(column))[0][_WHOLE])


def _hash_column(text: Array, rows: int) -> tuple[Array, Array, Array]:
    count = np.count_nonzero(text <= ord(" "))
    hashes = np.full((len(_PARTS), rows), NO_KEY, np.uint64)
    words, word_rows = np.zeros((2, count), np.uint64), np.zeros(count, np.int64)
    _hash_parts(text, np.empty(len(text), np.uint32), hashes, words, word_rows)
    return hashes, words, word_rows


def _chances(hashes: Array) -> Array:
    """For each value, the chance that a further row has it. One seen once gets Good and Turing's estimate."""
    sharers = count_sharers(hashes)[0]
    unseen = min((np.count_nonzero(sharers == 2) + 0.1) / (np.count_nonzero(sharers == 1) + 1), 1)
    return np.asarray((sharers - 1 + unseen) / (np.count_nonzero(hashes != NO_KEY) + 1)).clip(max=1)


def count_sharers(hashes: Array) -> tuple[Array, Array]:
    """How many rows have each row's hash, and one of the others."""
    sharers, others = np.zeros((2, len(hashes)), np.int32)
    _count(hashes, np.full(2 << len(hashes).bit_length(), -1, np.int32), sharers, others)
    return sharers, others


@kernel
def _count(hashes: Array, table: Array, sharers: Array, others: Array) -> None:
    for row in range(len(hashes)):
        slot = np.int64(hashes[row] * MIX >> np.uint64(32)) & len(table) - 1
        while table[slot] >= 0 and hashes[table[slot]] != hashes[row]:
            slot = slot + 1 & len(table) - 1
        if table[slot] < 0:
            table[slot] = row
        first = table[slot]
        sharers[first] += 1
        others[row], others[first] = first, row
    for row in range(len(hashes)):
        if not sharers[row]:
            sharers[row] = sharers[others[row]]


@kernel
def _least_snippets(text: Array, number: int, hashes: Array) -> None:
    """Of three characters, counting the ends of the cell."""
    row, window, length = 0, np.uint64(0), 0
    for point in text:
        if point == ord(" "):
            continue
        window = window << np.uint64(22) >> np.uint64(1) | np.uint64(point)
        length += 1
        if length > 1:
            mixed = (window + np.uint64(number) * MIX) * MIX
            hashes[row] = max(hashes[row], (mixed ^ mixed >> np.uint64(32)) * MIX)
        if point == ord("\n"):
            row, window, length = row + 1, np.uint64(0), 0


@kernel
def _hash_parts(text: Array, letters: Array, parts: Array, words: Array, word_rows: Array) -> None:
    row = word = length = word_start = 0
    for point in text:
        if point > ord(" "):
            letters[length] = point
            length += 1
            for form in range(2 if length - word_start <= _STEM else 1):
                words[form, word] = (words[form, word] ^ np.uint64(point)) * MIX
            continue
        word_rows[word], word_start = row, length
        word += 1
        if point != ord(" "):
            end = 3 if length < 6 else 4 if length < 13 else 8 if length < 24 else 14
            for part in range(len(parts)):
                first = max(length - end, 0) if part == _TAIL else 0
                for at in range(first, min(length, end) if part == _HEAD else length):
                    parts[part, row] = (parts[part, row] ^ np.uint64(letters[at])) * MIX
            row += 1
            length = word_start = 0
