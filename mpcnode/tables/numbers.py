"""Numbers as people write them, brought to one plain spelling a column at a time."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from mpcnode.tables.strings import EXACT_FLOATS, as_text, normalise

DecimalMark = Literal["point", "comma"]

_MISSING_WORDS = ("na", "n/a", "nan", "null", "?")
_MARKS: dict[DecimalMark, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}  # decimal, thousands
_LOOKALIKES = dict(zip("−–－＋．，０１２３４５６７８９", "---+.,0123456789", strict=True))
_SPACERS = " '’\u00a0\u202f\u2009"


@dataclass(frozen=True)
class Numbers:
    """A column's numbers. Both series are null where a cell holds none."""

    values: pl.Series  # floats
    exact: pl.Series  # plain spellings, or the stored numbers

    def is_large(self) -> pl.Series:
        """Where different integers can share a float."""
        return (self.values.is_finite() & (self.values.abs() >= EXACT_FLOATS)).fill_null(False)

    def sort_keys(self) -> pl.Series:
        """Floats that order and tie exactly as the numbers do."""
        if not self.is_large().any():
            return self.values
        pairs = pl.DataFrame({"value": self.values, "digits": self.large_integers()})
        return pairs.to_struct().rank("dense").cast(pl.Float64).set(self.values.is_null(), None)

    def spellings(self) -> pl.Series:
        """One text for each value, however it was written."""
        text = as_text(self.values)
        if not self.is_large().any():
            return text
        return self.large_integers().cast(pl.String).fill_null(text)

    def large_integers(self) -> pl.Series:
        """The exact values of up to 38 digits that a float may round, and null elsewhere."""
        integers = self.exact.cast(pl.String).cast(pl.Decimal(38, 0), strict=False).cast(pl.Int128)
        return integers.set(~self.is_large(), None)


def from_plain(cells: pl.Series) -> Numbers:
    """From stored numbers, or from text in the spelling of programs: `-1234.5`, `1e+05`, `inf`."""
    values = cells.cast(pl.Float64, strict=False)
    return Numbers(values.fill_nan(None) if values.is_nan().any() else values, cells)


def present(cells: pl.Series) -> pl.Series:
    """Normalised and case-folded cells, with null for every way to say that a value is missing."""
    text = normalise(cells, fold_case=True)
    return text.set(text.is_in(_MISSING_WORDS).fill_null(False), None)


@dataclass(frozen=True)
class Readings:
    """Cells read with a decimal point and with a decimal comma."""

    point: Numbers
    comma: Numbers

    @classmethod
    def of(cls, text: pl.Series) -> "Readings":
        """`text` comes from `present`."""
        text = _without_currency(text.str.replace_many(_LOOKALIKES))
        text = text.str.replace(r"^\((.*)\)$", "-${1}").str.replace(r"^([0-9.,]+)-$", "-${1}")
        text = text.str.replace(r"([0-9])\s?%$", "${1}e-2")
        return cls(_read(text, "point"), _read(text, "comma"))

    def under(self, mark: DecimalMark) -> Numbers:
        return self.point if mark == "point" else self.comma

    def is_number(self) -> pl.Series:
        return self.point.values.is_not_null() | self.comma.values.is_not_null()

    def is_two_way(self) -> pl.Series:
        return (self.point.values != self.comma.values).fill_null(False)

    def evident_mark(self) -> DecimalMark | None:
        """The mark under which more of the cells are numbers."""
        point, comma = self.point.values.count(), self.comma.values.count()
        if point == comma == self.is_number().sum():
            return None
        return "point" if point >= comma else "comma"


def _without_currency(text: pl.Series) -> pl.Series:
    """Amounts compare only if they are all in one currency."""
    if text.str.extract(r"(\p{Sc})").drop_nulls().n_unique() != 1:
        return text
    return text.str.replace(r"^([-+(]?)\p{Sc}\s?|\s?\p{Sc}(\)?)$", "${1}${2}")


def _read(text: pl.Series, mark: DecimalMark) -> Numbers:
    decimal, thousands = _MARKS[mark]
    gap = f"[{thousands}{_SPACERS}]"
    # Groups of three, or the Indian groups of two before the last.
    whole = f"[0-9]*|[1-9][0-9]{{0,2}}({gap}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+{gap}[0-9]{{3}}"
    is_number = text.str.contains(f"^[-+]?(({whole})([{decimal}][0-9]*)?(e[-+]?[0-9]+)?|inf|infinity)$")
    gaps = [thousands, *_SPACERS]
    plain = text.str.replace_many([decimal, *gaps], [".", *[""] * len(gaps)])
    return from_plain(plain.set(~is_number.fill_null(False), None))
