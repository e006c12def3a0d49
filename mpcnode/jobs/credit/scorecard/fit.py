"""Penalised logistic regression on shared buckets, by preconditioned conjugate gradients.

It minimises the members' summed log-loss plus a `Penalty`. That loss depends on the labels only through the
positives in each bucket and in all: its gradient is those counts less the summed chances. The fit is given
them with their noise, and reads no label, so its weights are as private as the counts.

A pass takes the gradient, scales it by the Hessian's diagonal, mixes in the last direction (Polak and
Ribière 1969), and moves along the result by one Newton step. That step length makes up for features that
are correlated, for rare labels and for the unknown number of members, and lets directions be coarse.
Newton's step overshoots where a rare label is common in a few buckets, or where a group of rows shares
a bucket in many features. So a direction is cut off at ±1, and a step where it moves scores by more than 4.

Passes read a `Window` of the rows. Between the two stages of passes, a survey of all rows corrects it.

Vectors hold each feature's buckets and then the intercept. Every ring is wide enough for any input.
Reveals: the shape. Cost: see `window`.
"""

from dataclasses import dataclass, replace

import numpy as np

from mpcnode.compute.circuits import add, any_of, evaluate, minimum
from mpcnode.compute.convert import addends, to_bits, to_ints
from mpcnode.compute.fixed import divide, negate_if
from mpcnode.compute.party import Party, Settings
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.figures import log_odds, widened
from mpcnode.jobs.credit.scorecard.centre import centre
from mpcnode.jobs.credit.scorecard.monotone import Monotone
from mpcnode.jobs.credit.scorecard.penalty import Penalty, Strengths
from mpcnode.jobs.credit.scorecard.places import (
    DIAGONAL_FRACTION,
    DIRECTION_FRACTION,
    GRADIENT_FRACTION,
    RATIO_FRACTION,
    SCALE_FRACTION,
    SLOPE_FRACTION,
    SUM_FRACTION,
    WEIGHT_FRACTION,
    WORD,
)
from mpcnode.jobs.credit.scorecard.search import Search
from mpcnode.jobs.credit.scorecard.window import FEWEST_ROWS, Rings, Window, window_length
from mpcnode.protocols.multiply import Factor
from mpcnode.shared.label_counts import Addends, Counts, PreparedSums, SharedRows, count_labels_bytes

# The stronger penalty under noise makes the fit converge sooner.
EXACT_PASSES, NOISY_PASSES = 16, 8
PASSES_BEFORE_SURVEY = 3
_RESCALING_PASSES = (0, 2)  # the Hessian's diagonal is measured in these, and after a survey
_FEW_ROWS_WIDTH = 2  # fewer rows than fill these wires cannot shorten a step, so that no row does it alone


@dataclass(frozen=True)
class Fitted:
    """With WEIGHT_FRACTION places."""

    weights: Ints  # those of small buckets are 0, or under `Monotone` a neighbour's
    base: Ints  # the log-odds of the base rate
    is_large: Bits  # for each bucket


def fit(
    party: Party,
    rows: SharedRows,
    counts: Counts,
    prepared: PreparedSums,
    ranked: int,
    min_bucket: int,
    may_sample: bool,
    is_numeric: Bits | None = None,
) -> Fitted:
    """`counts` has totals, and stands for the labels. A feature's first `ranked` buckets are in order.

    The survey uses up what is `prepared`. The features that `is_numeric` marks are kept monotone.
    """
    party = replace(party, settings=_for_circuits(party.settings, len(rows)))
    passes = NOISY_PASSES if counts.sigma else EXACT_PASSES
    strengths = Strengths.for_noise(counts.sigma)
    rings = Rings.of(rows, passes, counts.sigma, strengths.largest_pull)
    is_large = counts.is_large(party, min_bucket).take(slice(-1))
    penalty = Penalty(party, strengths, is_large, rows.size, ranked)
    search = Search(party, rows.entries + 1, strengths.ridge + strengths.smoothing)
    monotone = (
        None if is_numeric is None else Monotone(party, counts, is_large, is_numeric, rows.size, ranked)
    )
    both = widened(party, Ints.concatenate([counts.positives, counts.sizes]), WORD).reshape(2, -1)
    targets, sizes = _adding_up(both[0], rows.size).narrow(rings.gradient), both[1]
    base_bits = _base_log_odds(party, counts)
    window = Window(party, rows, window_length(len(rows), rows.entries, may_sample), rings, base_bits)
    if window.is_shorter:
        window.match_sizes(sizes, is_large, targets)
    weights = move = sizes * 0  # the intercept less the base

    for number in range(passes):
        party.stage("Training", 0.2 + 0.7 * number / passes)
        is_surveyed = window.is_shorter and number == PASSES_BEFORE_SURVEY
        if is_surveyed:
            window.survey(weights, targets, prepared)
            search.restart()
        is_rescaled = is_surveyed or number in _RESCALING_PASSES
        sums = window.measure(weights, with_diagonal=is_rescaled)
        pull = penalty.gradient(weights.narrow(rings.gradient)) * 2 ** (SUM_FRACTION - WEIGHT_FRACTION)
        gradient = targets - sums[0] - pull
        if is_rescaled:
            search.rescale(sums[1], gradient, is_large)
            if monotone:
                monotone.weigh(sums[1] + (search.stiffness << DIAGONAL_FRACTION), DIAGONAL_FRACTION)
        direction = search.project(gradient, weights, move, monotone) if monotone else search.turn(gradient)
        length = _newton_step(party, direction, search.gradient, window, penalty)
        step = to_ints(party, evaluate(party, _at_most_1, length) if monotone else length, WORD, signed=True)
        move = direction.times(step)
        weights += move
        if number + 1 < passes:
            window.advance(step)

    base = to_ints(party, base_bits, WORD, signed=True)
    weights += base * (np.arange(len(weights)) == rows.entries)
    sizes, fewest = sizes[:-1].reshape(-1, rows.size), counts.fewest_rows(min_bucket)
    centred = centre(party, weights, rings.weight, sizes, is_large.to_flags(), fewest)
    if monotone:  # directions are rounded, so the weights are not quite monotone yet
        nearest = monotone.nearest(to_bits(party, centred.narrow(rings.weight + 1)))
        centred = to_ints(party, nearest, WORD, signed=True)
    ring = rings.score + 2  # centring can double a weight
    return Fitted(centred.narrow(ring), base.narrow(ring), is_large)


def fit_bytes(
    settings: Settings,
    rows: int,
    features: int,
    size: int,
    is_exact: bool,
    may_sample: bool,
    is_monotone: bool,
) -> float:
    """With the counts."""
    length = window_length(rows, features * size, may_sample)
    passes, surveys = EXACT_PASSES if is_exact else NOISY_PASSES, length < rows
    a_pass = length * (features * (3 * size + 4) + 500) + 3e5
    a_survey = rows * (features * (4.3 * size + 30) + 190)
    point_functions = count_labels_bytes(rows + length, features, size)
    if _for_circuits(settings, rows).link == "far":
        a_weight = 75_000 + passes * (12_500 + 1400 * size * is_monotone)
    else:
        a_weight = 35_000 + passes * (1500 + 250 * size * is_monotone)
    a_survey += features * size * (a_weight + 25_000)
    return passes * a_pass + surveys * a_survey + point_functions + features * size * a_weight + 3e6


def _for_circuits(settings: Settings, rows: int) -> Settings:
    """Beside a large table, the small circuits send little, so they are chosen for few rounds."""
    return replace(settings, link="far") if rows > FEWEST_ROWS else settings


def _newton_step(party: Party, direction: Factor, gradient: Ints, window: Window, penalty: Penalty) -> Bits:
    """The slope along a direction, over the curvature."""
    entries = direction.times(Ints.public(party, np.ones(1, np.uint64), WORD))
    held = penalty.gradient(entries) * 2**SCALE_FRACTION + window.pulled(entries)
    dots = direction.times(Ints.concatenate([gradient[None], held[None]])).sum(axis=1)
    slope = dots[:1] * 2 ** (DIAGONAL_FRACTION + DIRECTION_FRACTION - GRADIENT_FRACTION)
    curvature, reach = window.curvature(entries)
    curvature += dots[1:].narrow(curvature.bits) * 2**SLOPE_FRACTION
    by_size = [addends(party, reach[place : place + 1]) for place in range(len(reach))]
    return evaluate(party, _step, addends(party, slope), addends(party, curvature), by_size)


def _adding_up(positives: Ints, size: int) -> Ints:
    """With SUM_FRACTION places, and each feature's buckets moved alike until they add up to the total."""
    gaps = positives[-1:] - positives[:-1].reshape(-1, size).sum(axis=1)
    moves = gaps.map(lambda values: np.pad(np.repeat(values, size), (0, 1)))
    return positives * (1 << SUM_FRACTION) + moves * round((1 << SUM_FRACTION) / size)


def _base_log_odds(party: Party, counts: Counts) -> Bits:
    totals = [addends(party, count[-1:]) for count in (counts.positives, counts.negatives)]
    return evaluate(party, _log_odds_of_totals, totals)


def _log_odds_of_totals(totals: list[Addends]) -> Bits:
    positives, negatives = (count[:-1] & ~count[-1] for count in (add(*total) for total in totals))
    return log_odds(positives, negatives, WEIGHT_FRACTION)[0]


def _at_most_1(length: Bits) -> Bits:
    """From 0 to 1: only between two monotone sets of weights is every point monotone too."""
    return minimum(length & ~length[-1], 1 << RATIO_FRACTION)


def _step(slope: Addends, curvature: Addends, reach: list[Addends]) -> Bits:
    """Below 2 in size, and below half as much for each of 2, 4, 8, … that scores move by."""
    ratio = divide(add(*slope), add(*curvature), RATIO_FRACTION, 1)
    is_free = [~any_of(add(*rows)[_FEW_ROWS_WIDTH:]) for rows in reach[:RATIO_FRACTION]]
    longest = Bits.join([~ratio.constant(0, RATIO_FRACTION + 1 - len(is_free)), *reversed(is_free)])
    size = minimum(negate_if(ratio[-1], ratio)[:-1], longest)
    return negate_if(ratio[-1], size.resize(ratio.width))
