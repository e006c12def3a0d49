"""Blocking keys: a few values a record, of which two records of one entity probably share one. All local.

Each key takes the fields in a public order of its own, and joins parts of them until the record is the only
one of its table with those parts, and they are rare enough. So a rare surname is a key by itself, and the
members of a household get keys that go on to tell them apart. Each side judges from its own table, so nothing
about the columns is exchanged. Where the sides judge differently, that one key finds nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.crypto.aes import Prg
from mpcnode.jobs.fuzzy.probability.columns import MIX, EncodedField, Part, count_sharers
from mpcnode.protocols.candidates import NO_KEY

_MOST_PARTS = 8
_SPARE_BITS = (5, -1.5)  # beyond what identifies a row, for the first key and for the last
_SHARED_FROM = -0.5  # the last keys may be shared by two rows, so that a near copy does not hide a record
_WEAK_BITS = (2, 5)  # a field that tells less is passed over; each key has its own limit in this range
_LONG_WORDS = (3, 5)  # likewise for the mean number of words from which a field is long text
_SNIPPETS_FROM, _SNIPPETS = 3, 3  # once a field's ends have had their turn, snippets stand for it too
_WORD_SHARES = 7
_WORD_BONUS = 4  # words in common go together, so one rare word says more than its frequency


class Keys(NamedTuple):
    values: Array  # (rows, keys), the most telling first
    neighbours: Array  # (rows, keys): a row that each key came close to sharing, or -1


class _Step(NamedTuple):
    field: int
    turn: int  # how many earlier keys began with this field
    weak_below: float
    long_from: float


def blocking_keys(columns: list[EncodedField], count: int, most_rows: int) -> Keys:
    rows_in_all = len(columns[0].hashes)
    words = _Words([column for column in columns if column.mean_words > _LONG_WORDS[0]], rows_in_all)
    values = np.full((count, rows_in_all), NO_KEY, np.uint64)
    neighbours = np.full(values.shape, -1, np.int32)
    most_bits = np.log2(most_rows + 1)
    needs = most_bits + np.linspace(*_SPARE_BITS, count)
    for steps, needed, key, neighbour in zip(
        _orders(len(columns), count), needs, values, neighbours, strict=True
    ):
        rows, bits = np.arange(rows_in_all), np.zeros(rows_in_all, np.float32)
        for field, part in _parts(steps, columns, words):
            hashes, so_far = part.hashes[rows], key[rows]
            is_filled = hashes != NO_KEY
            key[rows] = np.where(is_filled, (so_far ^ so_far >> np.uint64(32)) * MIX + hashes + field, so_far)
            bits += part.bits[rows] * is_filled
            sharers, others = count_sharers(key[rows])
            is_near = (sharers > 1) & (sharers <= 4) & (key[rows] != NO_KEY)
            neighbour[rows[is_near]] = rows[others[is_near]]
            goes_on = (sharers > 1 + (needed < most_bits + _SHARED_FROM)) | (bits < needed)
            rows, bits = rows[goes_on], bits[goes_on]
    return Keys(values.T, neighbours.T)


def _orders(fields: int, count: int) -> Iterator[list[_Step]]:
    """Public orders of the fields, in which every two come first about equally often."""
    dice = Prg(b"mpcnode blocking")
    together = np.zeros((fields, fields), np.int64)
    for _ in range(count):
        noise, weak, long = dice.array((3, fields), np.uint32) / 2**32
        order: list[int] = []
        for _ in range(min(fields, _MOST_PARTS)):
            uses = 4 * together[order[:2]].sum(axis=0) + together.diagonal() + noise / 2
            uses[order] = np.inf
            order.append(int(uses.argmin()))
        weak, long = np.interp(weak, (0, 1), _WEAK_BITS), np.interp(long, (0, 1), _LONG_WORDS)
        yield [_Step(field, int(together[field, field]), weak[field], long[field]) for field in order]
        together[np.ix_(order[:2], order[:2])] += 1


def _parts(steps: list[_Step], columns: list[EncodedField], words: "_Words") -> Iterator[tuple[int, Part]]:
    telling = [step for step in steps if columns[step.field].bits >= step.weak_below] or steps
    for step in telling:
        column = columns[step.field]
        if column.mean_words > step.long_from and step.turn % 4:
            yield 0, words.rarest(step.turn - step.turn // 4 + step.field * 5)
        elif step.turn >= _SNIPPETS_FROM and (step.turn % 2 or len(columns) < 3):
            yield from (
                (step.field, column.snippets(_SNIPPETS * step.turn + more)) for more in range(_SNIPPETS)
            )
        else:
            yield step.field, column.parts[step.turn % len(column.parts)]


class _Words:
    """The words of all long fields together, since two sources put the same word in different ones."""

    def __init__(self, columns: list[EncodedField], rows: int) -> None:
        self._rows = rows
        self._lists = []
        for form in range(2 if columns else 0):
            words = pl.DataFrame(
                {
                    "word": np.concatenate([column.words[form] for column in columns]),
                    "row": np.concatenate([column.word_rows for column in columns]),
                }
            ).filter(pl.col("word") != NO_KEY)
            words = words.group_by("word", "row").len("uses").with_columns(holders=pl.len().over("word"))
            self._lists.append(words.sort("holders", "uses", "word", descending=[True, False, False]))

    def rarest(self, number: int) -> Part:
        """Each record's rarest word among one share of all words."""
        words = self._lists[number // _WORD_SHARES % 2]
        words = words.filter(pl.col("word") // 2**40 % _WORD_SHARES == number % _WORD_SHARES)
        words = words.filter(pl.col("row").is_last_distinct())
        part = Part(np.full(self._rows, NO_KEY, np.uint64), np.zeros(self._rows, np.float32))
        part.hashes[words["row"]] = words["word"]
        part.bits[words["row"]] = np.log2(self._rows / words["holders"].to_numpy()) + _WORD_BONUS
        return part
