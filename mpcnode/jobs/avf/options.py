"""The options of avf-clean. Numbers are kept in one exact spelling, so that `0.50` agrees with `.5`."""

import re
from decimal import Context, Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from mpcnode.jobs.options import DECIMAL, Names, Own, TableOptions, by_column

MAX_EDGES = 1000

_RATIO = r"[+-]?[0-9]+/0*[1-9][0-9]*"
_MAX_DIGITS = 100
_Number = Annotated[str, Field(max_length=_MAX_DIGITS)]
_EXACT = Context(prec=_MAX_DIGITS)


def _spell(number: Decimal) -> str:
    number = number.normalize(_EXACT) if number else Decimal(0)
    return format(number, "f" if abs(number.adjusted()) < 20 else "e")


def _spell_threshold(text: str) -> str:
    if re.fullmatch(DECIMAL, text.strip()):
        return _spell(Decimal(text))
    if re.fullmatch(_RATIO, text.strip()):
        ratio = Fraction(text)
        decimal = _spell(_EXACT.divide(ratio.numerator, ratio.denominator))
        return decimal if Fraction(decimal) == ratio else str(ratio)
    raise ValueError(f"{text!r} is not a number. Give a mean count, such as 12, 12.5 or 25/2")


def _spell_drop_lowest(text: str) -> str:
    number = text.strip().removesuffix("%").strip()
    if "%" not in text and re.fullmatch("[0-9]+", number):
        return str(int(number))
    if "%" in text and re.fullmatch(DECIMAL, number) and 0 <= Decimal(number) <= 100:
        return _spell(Decimal(number)) + "%"
    raise ValueError(f"{text!r} is neither a whole number of rows, such as 20, nor 0% to 100%")


class AvfOptions(TableOptions):
    id: Annotated[str | None, Own()] = Field(None, description="A column of row labels, which is not scored.")
    columns: Annotated[Names | None, Own()] = Field(
        None, description="The columns to score; by default, all others."
    )
    threshold: Annotated[_Number, AfterValidator(_spell_threshold)] | None = Field(
        None, description="Keep the rows that score at least this, such as 12.5 or 25/2."
    )
    drop_lowest: Annotated[_Number, AfterValidator(_spell_drop_lowest)] | None = Field(
        None, description="Drop at most this many of the union's lowest rows, such as 20 or 5%."
    )
    output: Literal["rows", "shares"] = Field(
        "rows", description="Tell each side which of its rows go, or leave the cleaned union secret-shared."
    )
    cell_bytes: int = Field(32, ge=1, le=4096, description="The length to which shared cells are padded.")
    scores: Literal["joint", "local"] = Field(
        "joint", description="Count values in both tables, or in each side's own."
    )
    score_column: Annotated[str | None, Own()] = Field(
        None, description="With --scores local: take the scores from this column."
    )
    bins: dict[str, str] = Field(
        {}, description="Compare a numeric column by interval: COL=E1,E2,… or COL=auto. May be repeated."
    )
    max_distinct: int = Field(
        1024, ge=1, le=2**24, description="A public bound on one side's distinct values in a column."
    )

    @field_validator("bins", mode="before")
    @classmethod
    def _spell_bins(cls, given: Any) -> dict[str, str]:
        bins = {
            name: "auto" if ",".join(edges).lower() == "auto" else _spell_edges(name, edges)
            for name, edges in by_column(given, "age=18,40,65 or age=auto").items()
        }
        return dict(sorted(bins.items()))

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.threshold is None) == (self.drop_lowest is None):
            raise ValueError("Give exactly one of --threshold and --drop-lowest")
        if self.score_column is not None and self.scores != "local":
            raise ValueError(
                "--score-column replaces the joint counts, so both sides must give --scores local"
            )
        if self.score_column is not None and self.bins:
            raise ValueError("--bins has no effect on the scores of --score-column. Leave one of them out")
        return self

    @property
    def automatic_bins(self) -> list[str]:
        return [name for name, edges in self.bins.items() if edges == "auto"]

    @property
    def least_score(self) -> Fraction:
        return Fraction(self.threshold or 0)

    def rows_to_drop(self, all_rows: int) -> int:
        """The K of --drop-lowest."""
        text = self.drop_lowest or "0"
        count = Fraction(text[:-1]) * all_rows // 100 if text.endswith("%") else int(text)
        return max(0, min(count, all_rows - 1))


def _spell_edges(column: str, parts: tuple[str, ...]) -> str:
    if len(parts) > MAX_EDGES:
        raise ValueError(f"{column!r} has {len(parts):,} edges. Give at most {MAX_EDGES:,}")
    for part in parts:
        if not re.fullmatch(DECIMAL + "|[+-]?inf", part):
            raise ValueError(
                f"the edge {part!r} of {column!r} is not a number. Write age=18,40,65 or age=auto"
            )
    if any(Decimal(low) >= Decimal(high) for low, high in pairwise(parts)):
        raise ValueError(f"the edges of {column!r} must rise from left to right")
    return ",".join(_spell(Decimal(part)).replace("Infinity", "inf") for part in parts)
