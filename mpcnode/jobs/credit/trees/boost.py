"""Gradient boosting of the log-loss (Friedman 2001), with nothing opened.

A tree's splits are chosen on a sample of the rows, and its leaves take a Newton step on a larger one. Both
are public windows of the table, which `fill` has made at least half members, however few there are.

Reveals: the shape. Cost, a tree: see `splits`; a sigmoid and a `Tally` for each row of the larger window.
"""

import math
from dataclasses import replace

import numpy as np

from mpcnode.arrays import Flags
from mpcnode.compute.circuits import add, evaluate, multiply
from mpcnode.compute.convert import addends, is_zero, mask_rows, to_ints, widen
from mpcnode.compute.fixed import CHANCE_FRACTION, divide, round_off, saturate, sigmoid, sigmoid_slope
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.figures import log_odds
from mpcnode.jobs.credit.trees import TreesOptions
from mpcnode.jobs.credit.trees.forest import (
    LEAF_FRACTION,
    LEAF_WIDTH,
    Forest,
    Router,
    Tree,
    leaf_values,
    score_width,
)
from mpcnode.jobs.credit.trees.splits import SAMPLE_ROWS, NodeRows, thresholds_tried
from mpcnode.protocols.buckets import Tally
from mpcnode.shared.label_counts import Addends, SharedRows

_LEAF_ROWS = 2**15 - 1
_TREES_A_SAMPLE = 3
_LONGEST_STRIDE = 2**14  # from one window to the next
_FRACTION = 12  # of gradients and Hessians
_SUM_WIDTH = _FRACTION + _LEAF_ROWS.bit_length() + 2
_RATE_FRACTION = 12
_STEP_PLACES = 3  # of the sigmoid's table
# What holds small nodes back: rows added to each side of a split, and Hessian added to a leaf.
_SPLIT_RIDGE, _LEAF_RIDGE = 128, 4
_SHORTEST_PERIOD = 256


def boost(party: Party, rows: SharedRows, missing: int, options: TreesOptions) -> Forest:
    rows, is_copied = fill(party, rows)
    rows = rows[: _rows_used(options.trees)]
    base, router = _base_log_odds(party, rows), Router(party, rows.buckets, rows.size, missing)
    scores = to_ints(party, base, score_width(options.trees), signed=True) * np.ones(len(rows), np.uint64)
    sampled, leaf_ridge = (
        min(len(rows), SAMPLE_ROWS),
        _copies(is_copied, min(len(rows), _LEAF_ROWS)) * _LEAF_RIDGE,
    )
    window, stride = min(len(rows), _LEAF_ROWS), _stride(len(rows), options.trees)
    trees: list[Tree] = []
    for number in range(options.trees):
        party.stage("Training", 0.9 * number / options.trees)
        move, is_moving = number // _TREES_A_SAMPLE, number % _TREES_A_SAMPLE == 0
        if number and is_moving:  # the rows behind the window are not read again
            rows, scores = rows[stride:], scores[stride:]
            router.drop(stride)
        if not number or (is_moving and window > sampled):
            places = (np.arange(sampled) + move * sampled) % window
            sample = NodeRows(party, rows[places], missing, _copies(is_copied, sampled) * _SPLIT_RIDGE)
        flags = (Bits.from_flags(party, each[:window]) for each in (rows.member, rows.label))
        gradients, hessians = evaluate(party, _derivatives, addends(party, scores[:window]), *flags)

        sample.start(gradients.take(places), _FRACTION)
        splits, leaves = [], np.zeros(len(rows), np.uint8)
        for level in range(options.depth):
            splits.append(sample.best_split(number, level))
            turns = router.turns(*splits[-1], level)
            leaves |= turns << level
            if level + 1 < options.depth:
                sample.descend(turns[places])

        tally = Tally(party, leaves[None, :window], 2**options.depth, _SUM_WIDTH)
        slope = tally.sums(to_ints(party, gradients, _SUM_WIDTH, signed=True))
        curvature = (
            tally.sums(to_ints(party, hessians, _SUM_WIDTH)) + leaf_ridge.narrow(_SUM_WIDTH) * 2**_FRACTION
        )
        values = evaluate(party, _newton_step, addends(party, slope), addends(party, curvature), options.rate)
        features, thresholds = zip(*splits, strict=True)
        trees.append(Tree(Bits.concatenate(features), Bits.concatenate(thresholds), values))
        if number + 1 < options.trees:
            scores += leaf_values(party, values, leaves, scores.bits)
    return Forest(base, trees)


def _rows_used(trees: int) -> int:
    """The windows of so many trees reach no further, so the rest of a longer table need not be scored."""
    return (trees - 1) // _TREES_A_SAMPLE * _LONGEST_STRIDE + _LEAF_ROWS


def mean_rows_scored(rows: int, trees: int) -> int:
    return (min(rows, _rows_used(trees)) + min(rows, _LEAF_ROWS)) // 2


def boosting_bytes(rows: int, features: int, size: int, depth: int) -> float:
    """Of one tree, besides `tree_bytes`."""
    leaves = 1 << depth
    sample = min(rows, SAMPLE_ROWS) * features * (size * (rows > SAMPLE_ROWS) / _TREES_A_SAMPLE + leaves * 4)
    gains = [
        (2 << level) * features * len(thresholds_tried(size, 0)) * 300 for level in range(depth)
    ]  # ANDs; few are garbled
    choosing = sum(ands * (32 if ands < 100_000 else 1.1) for ands in gains)
    return sample + choosing + min(rows, _LEAF_ROWS) * (170 + leaves) + 3e5


def fill(party: Party, rows: SharedRows) -> tuple[SharedRows, Ints]:
    """Repeat the top of the table over its padding, with the shortest period 256·2^j that holds all members.

    Then mix the rows, in a public order. Also returns, for each j, whether such a period would do.
    """
    cells = np.column_stack([rows.member, rows.label, rows.buckets.T]).astype(rows.buckets.dtype, order="C")
    cells = np.pad(cells, ((0, max(0, _SHORTEST_PERIOD + 1 - len(cells))), (0, 0)))
    periods = [_SHORTEST_PERIOD << j for j in range(((len(cells) - 1) // _SHORTEST_PERIOD).bit_length())]
    members = widen(party, (cells[:, 0] & 1).astype(np.uint8), len(cells).bit_length())
    is_copied: Flags = is_zero(
        party, Ints.concatenate([members[period:].sum() for period in periods])
    ).to_flags()
    for period, flag in zip(periods, is_copied[:, None], strict=True):
        padding = cells[period : 2 * period]
        top = cells[: len(padding)].view(np.uint8).reshape(1, -1)
        padding ^= mask_rows(party, flag, top, 8 * top.size).view(cells.dtype).reshape(padding.shape)
    stride = next(s for s in range(len(cells) * 618 // 1000, len(cells)) if math.gcd(s, 2 * len(cells)) == 1)
    mixed = cells[np.arange(len(cells)) * stride % len(cells)].T.copy()
    member, label = mixed[:2].astype(np.uint8) & 1
    return replace(rows, member=member, label=label, buckets=mixed[2:]), widen(party, is_copied, 64)


def _copies(is_copied: Ints, window: int) -> Ints:
    """About how often a window holds each of its members: the ridges must grow alike."""
    return (is_copied * ((window + 1) // (2 * _SHORTEST_PERIOD) >> np.arange(len(is_copied)))).sum() + 1


def _stride(rows: int, trees: int) -> int:
    """The window passes over the table once."""
    return max(0, rows - _LEAF_ROWS) // max(1, (trees - 1) // _TREES_A_SAMPLE) // 8 * 8


def _base_log_odds(party: Party, rows: SharedRows) -> Bits:
    totals = widen(party, np.stack([rows.label, rows.member ^ rows.label]), len(rows).bit_length()).sum(
        axis=1
    )
    return evaluate(party, _log_odds_of, addends(party, totals[:1]), addends(party, totals[1:]))


def _log_odds_of(positives: Addends, negatives: Addends) -> Bits:
    return saturate(log_odds(add(*positives), add(*negatives), LEAF_FRACTION)[0], LEAF_WIDTH + 2)


def _derivatives(score: Addends, member: Bits, label: Bits) -> tuple[Bits, Bits]:
    """label - chance, where flipping bits stands in for negation; and chance·(1 - chance)."""
    total = add(*score)
    chance = sigmoid(total, LEAF_FRACTION, _STEP_PLACES)[CHANCE_FRACTION - _FRACTION :]
    return Bits.join([~chance, ~label]) & member, sigmoid_slope(
        total, LEAF_FRACTION, _FRACTION, _STEP_PLACES
    ) & member


def _newton_step(slope: Addends, curvature: Addends, rate: float) -> Bits:
    step = divide(add(*slope), add(*curvature), LEAF_FRACTION, LEAF_WIDTH - LEAF_FRACTION - 1)
    return saturate(
        round_off(multiply(step, round(rate * 2**_RATE_FRACTION), signed=True), _RATE_FRACTION), LEAF_WIDTH
    )
