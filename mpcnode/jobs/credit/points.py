"""The scale of a scorecard's points. More points mean less risk of label 1."""

import math
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator


class Points(NamedTuple):
    score: float
    odds: float  # of label 0 to label 1, at that score
    doubling: float  # the points that double those odds

    @property
    def a_log_odd(self) -> float:
        return self.doubling / math.log(2)

    @property
    def at_even_odds(self) -> float:
        return self.score - self.a_log_odd * math.log(self.odds)


def _three_numbers(given: Any) -> tuple[float, float, float] | None:
    if given is None:
        return None
    try:
        score, odds, doubling = map(float, given.split(",") if isinstance(given, str) else given)
    except (ValueError, TypeError):
        score = odds = doubling = 0
    if not (abs(score) < 1e9 and 0 < odds < 1e9 and 0 < doubling < 1e9):
        raise ValueError("Give a score, the odds at it and the points that double them, such as 600,50,20")
    return score, odds, doubling


Scale = Annotated[tuple[float, float, float] | None, BeforeValidator(_three_numbers)]
