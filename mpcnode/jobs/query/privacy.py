"""How much noise each figure of a query gets, and how large a group must look to be shown.

One id moves a figure by at most its rows times the largest term. Each figure gets an equal part of the run's
guarantee. Half of δ pays for the noise, and half for the chance that a group which exists only because of one
id passes the threshold.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

from mpcnode.errors import InputError
from mpcnode.jobs.query.layout import Layout
from mpcnode.jobs.query.plan import Figure
from mpcnode.noise.accounting import DELTA, noise_multiplier

_SENSITIVITY_BITS = 7  # a figure is rounded until one id moves it by less, so that its noise is cheap to draw


class Blur(NamedTuple):
    """A total is rounded to a multiple of 2^shift, and gets noise of `sigma` such steps."""

    shift: int = 0
    sigma: float = 0.0

    @property
    def deviation(self) -> float:
        return self.sigma * 2.0**self.shift


class Privacy(NamedTuple):
    blurs: list[Blur]  # by term
    least_ids: int  # the noisy count of ids that a group needs


def calibrate(layouts: list[Layout]) -> list[Privacy]:
    options = layouts[0].options
    if options.exact:
        return [Privacy([Blur()] * len(layout.terms), options.min_group) for layout in layouts]
    scale = noise_multiplier(options.epsilon, DELTA / 2) * math.sqrt(
        sum(len(layout.terms) for layout in layouts)
    )
    settings = []
    for layout in layouts:
        groups = min(layout.rows_per_id, 2 ** sum(facts.code_width for facts in layout.facts))
        moved = groups if layout.block.only_adds_rows else 2 * groups
        blurs = [_blur(_sensitivity(layout, term, groups), moved, scale) for term in layout.terms]
        deviations = -NormalDist().inv_cdf(DELTA / (2 * moved * len(layouts)))
        # The discrete Gaussian's tail from m on is at most the continuous one's from m - 1.
        alone = layout.rows_per_id if layout.block.is_stacked else 1  # a stack can read one row many times
        steps = -(-alone >> blurs[0].shift) + 1 + math.ceil(blurs[0].sigma * deviations)
        threshold = steps << blurs[0].shift
        settings.append(Privacy(blurs, max(options.min_group, threshold)))
    return settings


def _sensitivity(layout: Layout, term: Figure, groups: int) -> float:
    """Where an id that one party lacks changes rows, and does not just remove them, it takes and gives."""
    changes_rows = not layout.block.only_adds_rows
    if term.kind == "distinct" or term == layout.terms[0]:
        return (
            math.sqrt(groups * (1 + changes_rows))
            if term.kind == "distinct"
            else layout.rows_per_id * math.sqrt(1 + changes_rows)
        )
    low, high = (0, 1) if term.kind == "count" else layout.types.bounds(term.expression)
    if not math.isfinite(largest := max(-low, high) * layout.type_of(term).unit):
        raise InputError(
            "A sum of the query has no bounds, which noise needs. Wrap its value in LEAST and GREATEST."
        )
    return (
        layout.rows_per_id
        * float(largest)
        * (1 if not changes_rows else 2 if low < 0 < high else math.sqrt(2))
    )


def _blur(sensitivity: float, groups: int, scale: float) -> Blur:
    shift = max(0, int(sensitivity / math.sqrt(groups)).bit_length() - _SENSITIVITY_BITS)
    rounded = sensitivity / 2**shift + math.sqrt(groups) if shift else max(1, sensitivity)
    return Blur(shift, math.ceil(1000 * scale * rounded) / 1000)  # rounded, so that all machines agree
