"""What a user should hear about their ids, since they cannot see from a result that ids failed to match."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mpcnode.tables.strings import utf8_bytes
from mpcnode.text import counted, quoted

_SCIENTIFIC = r"^[0-9]([.,][0-9]+)?[eE]\+[0-9]{2}$|^[0-9][.,][0-9]+[eE][0-9]{2}$"
_SPREADSHEET_DIGITS = 15
_KINDS = {
    "digits": "[0-9]",
    "upper-case letters": "[A-Z]",
    "lower-case letters": "[a-z]",
    "non-ASCII characters": r"[^\x00-\x7f]",
    "spaces": r"\s",
    "punctuation": "[[:punct:]]",
    "a leading zero": "^0[0-9]",
}


@dataclass(frozen=True)
class IdFindings:
    """The findings of several batches add up."""

    empty: int = 0
    rounded: int = 0
    first_rounded: tuple[int, str] | None = None  # row and id
    misfits: Counter[str] = field(default_factory=Counter)  # by kind of --id-as

    @classmethod
    def of(
        cls, parts: list[pl.Series], keys: pl.Series, misfits: Counter[str], row_numbers: NDArray[np.int64]
    ) -> "IdFindings":
        findings = cls(keys.null_count(), misfits=misfits)
        for part in parts:
            if len(rounded := _is_rounded(part).arg_true()):
                findings += cls(0, len(rounded), (int(row_numbers[rounded[0]]), part[rounded[0]]))
        return findings

    def __add__(self, other: "IdFindings") -> "IdFindings":
        first = self.first_rounded or other.first_rounded
        return IdFindings(
            self.empty + other.empty, self.rounded + other.rounded, first, self.misfits + other.misfits
        )

    def notices(self, name: str) -> list[str]:
        notices = []
        if self.empty:
            notices.append(
                f"{name}: skipped {counted(self.empty, 'row')} with an empty id, which never matches. "
                "A placeholder such as NULL or nan counts as empty."
            )
        notices += [
            f"{name}: --id-as {kind} does not fit {counted(count, 'id')}, left as typed."
            for kind, count in self.misfits.items()
        ]
        if self.first_rounded:
            row, example = self.first_rounded
            notices.append(
                f"{name}: a spreadsheet seems to have rounded {counted(self.rounded, 'id')}, such as "
                f"{quoted(example)} in row {row}, and these will not match. Export the ids again as text."
            )
        return notices


def _is_rounded(ids: pl.Series) -> pl.Series:
    """Ids such as 1.23457E+15, or many long ones whose last digits have all become zeros."""
    text, is_long = utf8_bytes(ids), ids.str.len_bytes() > _SPREADSHEET_DIGITS
    has_marks = any(mark in text for mark in b"+.,")
    is_rounded = ids.str.contains(_SCIENTIFIC) if has_marks else is_long & False
    cut_off = f"^[1-9][0-9]{{{_SPREADSHEET_DIGITS - 1}}}0+$"
    sample = ids.gather(is_long.arg_true().head(1000))
    zeros = int(sample.str.len_bytes().sum()) - _SPREADSHEET_DIGITS * len(sample)
    if zeros > 1 and sample.str.contains(cut_off).all():  # one zero is there by chance too often
        return is_rounded | (is_long & ids.str.contains(cut_off))
    return is_rounded


def describe_ids(ids: pl.Series) -> str:
    """Lengths and kinds of character, for two analysts to compare. It quotes no id."""
    filled = ids.drop_nulls()
    if filled.is_empty():
        return f"none filled, {len(ids):,} empty"
    lengths = filled.str.len_chars().to_numpy()
    span = f"{lengths.min()}" if lengths.min() == lengths.max() else f"{lengths.min()} to {lengths.max()}"
    counts = {kind: int(filled.str.contains(pattern).sum()) for kind, pattern in _KINDS.items()}
    kinds = ", ".join(
        f"{kind} in {'all' if count == len(filled) else f'{count:,}'}"
        for kind, count in counts.items()
        if count
    )
    repeats = len(filled) - filled.n_unique()
    return f"{span} characters; {kinds}; {ids.null_count():,} empty, {repeats:,} repeated"
