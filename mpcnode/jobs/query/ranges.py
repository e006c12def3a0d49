"""Interval arithmetic: the range of an expression, from its constants and its columns' ranges alone."""

import math
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from fractions import Fraction
from typing import NamedTuple

from sqlglot import exp

from mpcnode.jobs.query.operators import CHOICES, number_of, plainer, results_of
from mpcnode.jobs.query.syntax import Syntax

End = Fraction | float  # a float is infinite
MICROSECONDS_A_DAY = 86_400_000_000


class Range(NamedTuple):
    low: End
    high: End

    @property
    def is_bounded(self) -> bool:
        return -math.inf < self.low and self.high < math.inf

    def times(self, other: "Range") -> "Range":
        products = [a * b if a and b else Fraction(0) for a in self for b in other]
        return Range(min(products), max(products))


UNBOUNDED = Range(-math.inf, math.inf)
TRUTH = Range(Fraction(0), Fraction(1))


def power_of_four(size: float) -> int:
    """The smallest that is not below it."""
    bits = (max(1, math.ceil(size)) - 1).bit_length()
    return 1 << bits + bits % 2


def days_of(text: str) -> Fraction | None:
    """Dates and times count days since 1970."""
    with suppress(ValueError, TypeError):
        since = datetime.fromisoformat(text) - datetime.combine(date(1970, 1, 1), datetime.min.time())
        return Fraction(since // since.resolution, MICROSECONDS_A_DAY)
    return None


def range_of(node: Syntax, of_column: Callable[[exp.Column], Range], rows_per_id: End = math.inf) -> Range:
    """Where the value lies whenever it is not NULL. An aggregate is taken to cover one id's rows."""

    def of(node: Syntax) -> Range:
        node = node.unnest() if isinstance(node, exp.Paren) else node
        if (value := days_of(node.name) if node.is_string else number_of(node)) is not None:
            return Range(value, value)
        if isinstance(node, exp.Predicate | exp.Connector | exp.Not | exp.Boolean | exp.Placeholder):
            return TRUTH
        if isinstance(node, CHOICES):
            return _of_choice(
                node, [(each, of(each)) for each in results_of(node) if not isinstance(each, exp.Null)]
            )
        match node:
            case exp.Column():
                return of_column(node)
            case exp.Null():
                return Range(Fraction(0), Fraction(0))
            case exp.Add():
                return Range(*(a + b for a, b in zip(of(node.this), of(node.expression), strict=True)))
            case exp.Sub():
                return Range(*(a - b for a, b in zip(of(node.this), of(node.expression)[::-1], strict=True)))
            case exp.Neg():
                return Range(*(-end for end in of(node.this)[::-1]))
            case exp.Mul() if node.this == node.expression:
                return Range(Fraction(0), of(node.this).times(of(node.this)).high)
            case exp.Mul():
                return of(node.this).times(of(node.expression))
            case exp.Div() if divisor := number_of(node.expression):
                return of(node.this).times(Range(1 / divisor, 1 / divisor))
            case exp.Mod() if divisor := number_of(node.expression):
                return Range(-abs(divisor), abs(divisor))
            case exp.Count() | exp.CountIf():
                return Range(Fraction(0), rows_per_id)
            case exp.Sum():
                return of(node.this).times(Range(Fraction(1), rows_per_id))
            case exp.Min() | exp.Max() | exp.Avg() | exp.AnyValue() | exp.First() | exp.Last():
                return of(node.this)
            case exp.Cast() if node.to.is_type("date", "timestamp", "timestampntz") or (
                node.to.is_type(*exp.DataType.NUMERIC_TYPES) and not node.this.is_string
            ):
                return _outwards(of(node.this))
            case exp.Floor() | exp.Ceil() | exp.Round() if (
                number_of(node.args.get("decimals") or exp.Literal.number(0)) or 0
            ) >= 0:
                return _outwards(of(node.this))
        return UNBOUNDED if (simpler := plainer(node)) is None else of(simpler)

    return of(node)


def _of_choice(node: Syntax, results: list[tuple[Syntax, Range]]) -> Range:
    """LEAST and GREATEST skip a NULL, so only a constant is sure to cap them."""
    low = min((each.low for _, each in results), default=Fraction(0))
    high = max((each.high for _, each in results), default=Fraction(0))
    constants = [value for result, _ in results if (value := number_of(result)) is not None]
    if isinstance(node, exp.Least):
        return Range(low, min([high, *constants]))
    return Range(max([low, *constants]), high) if isinstance(node, exp.Greatest) else Range(low, high)


def _outwards(exact: Range) -> Range:
    return Range(
        Fraction(math.floor(exact.low)) if exact.low > -math.inf else exact.low,
        Fraction(math.ceil(exact.high)) if exact.high < math.inf else exact.high,
    )
