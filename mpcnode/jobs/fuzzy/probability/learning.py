"""Each pair's odds of being a match, with how matches agree and how many there are learnt in secret.

This is the model of Fellegi and Sunter (1969), fitted by expectation maximisation on a sample of the pairs.
The receiver brings how strangers agree. The prior for matches counts for more the fewer of them there are, so
that tables with nobody in common cannot learn their look-alikes as matches.
Reveals: the shapes, and the masked values of `Tally`. No count, weight or pattern is opened.
Cost: about 500 OTs and 1,000 bytes a pair for eight fields, and up to eight passes over the sample.
"""

import math
from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import add, evaluate, maximum, minimum, mux, one_hot
from mpcnode.compute.convert import addends, is_negative, mask_ints, to_bits, to_ints
from mpcnode.compute.fixed import logarithm, round_off, sigmoid
from mpcnode.compute.lanes import run_lanes
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.fuzzy.plan import LinkagePlan
from mpcnode.jobs.fuzzy.probability.maps import LEVELS
from mpcnode.jobs.fuzzy.probability.model import OwnModel
from mpcnode.jobs.fuzzy.probability.strangers import CLASSES, LOG_RANGE, PRIOR_PARTS, Strangers
from mpcnode.protocols.buckets import Lookup, Tally
from mpcnode.protocols.hamming import weighted_ones
from mpcnode.protocols.multiply import Factor

FRACTION = 3  # binary places of a logarithm
SAMPLE = 4096
FIRST_SHARE = 1 / 4  # of the rows, that the first pass takes to have a match
PRIOR_PAIRS, PRIOR_PER_STRANGER = 10, 1 / 8
# A pair in doubt gets at most these log odds, or those of having any match less the margin.
DOUBT, DOUBT_MARGIN = -2, 3
# Where fewer of the smaller table's rows have a match, the odds are cut by the square of the shortfall: a
# false match is a disclosure, and the model's rare errors are then much of what is found.
LOW_OVERLAP, DEEPEST_CUT = 1 / 2, -5

_ONE = 1 << FRACTION
_CHANCE_BITS = 8
_LOG_FRACTION = 6
_COUNT_BITS = 32  # holds SAMPLE rows in the finest units
_CELLS_A_TASK = 1 << 18


class Judged(NamedTuple):
    """Each receiver row's closest candidate."""

    is_found: Bits
    is_doubted: Bits
    levels: list[Bits]


class _Learnt(NamedTuple):
    log_chances: Ints  # (fields, LEVELS + 1), of each level among matches; 0 for a missing field
    log_odds: Ints  # that a row has a match
    log_matches: Ints  # in the sample


def log_odds(party: Party, plan: LinkagePlan, model: OwnModel, judged: Judged) -> Bits:
    """Signed, with FRACTION places; very low where there is no candidate."""
    count, bits = plan.rows[plan.receiver], _odds_bits(plan.maps)
    active = int(np.count_nonzero(model.is_active))
    is_receiver = party.index == plan.receiver
    levels = np.stack([level.to_values().astype(np.uint8) for level in judged.levels])
    step = _CELLS_A_TASK // plan.maps
    batches = [slice(start, min(start + step, count)) for start in range(0, count, step)]
    tasks = [(plan.receiver, model.strangers, batch, levels[:, batch]) for batch in batches]
    strangers = Ints.concatenate(run_lanes(party, _log_strangers, tasks))
    own_log = _fixed(math.log(max(active, 1)))
    strangers += Ints(party.index, np.array([0 if is_receiver else own_log]), bits)

    size = min(count, SAMPLE)
    in_sample = min(active, size) * is_receiver  # empty rows come last, and only the receiver knows them
    flags = Bits.join([judged.is_found, judged.is_doubted])
    learnt = _learn(
        party, model.strangers, levels[:, :size], flags.take(slice(size)), strangers[:size], in_sample
    )

    scale = own_log - _fixed(math.log(max(in_sample, 1) * LOW_OVERLAP)) if is_receiver else -own_log
    overlap = to_bits(party, (learnt.log_matches + Ints(party.index, np.array([scale]), bits)) * 2)
    cut = to_ints(party, evaluate(party, _cut, overlap), bits)
    matches = Ints.concatenate([_log_matches(party, learnt, levels[:, batch]) for batch in batches])
    total = addends(party, matches + learnt.log_odds + cut - strangers)
    return evaluate(party, _capped, *total, flags, _cap(party, learnt).repeat(count))


def passes(count: int) -> int:
    """A tiny table leaves the prior nearly as it is, and so needs few."""
    return min(max(count.bit_length() - 3, 2), 8)


def learning_bytes(count: int, fields: int) -> int:
    """About the traffic."""
    bits = _odds_bits(fields)
    a_pass = min(count, SAMPLE) * (450 + 28 * fields) + (fields * (LEVELS + 1) + 2) * 18_000
    return count * (fields * LEVELS * (CLASSES + 3) * bits // 8 + 220) + passes(count) * a_pass


def _odds_bits(fields: int) -> int:
    return ((60 + (LOG_RANGE[1] - LOG_RANGE[0]) * fields) * _ONE).bit_length() + 1


def _fixed(value: float) -> int:
    return round(value * _ONE)


def _log_strangers(party: Party, task: tuple[int, Strangers | None, slice, Array]) -> Ints:
    """The log chance that a row agrees so with a stranger, by the class that makes it likeliest."""
    receiver, strangers, batch, levels = task
    fields, count = levels.shape
    bits, weights, shares = _odds_bits(fields), None, np.zeros(CLASSES)
    if strangers:
        weights, shares = strangers.by_class(np.arange(batch.start, batch.stop)), strangers.log_shares
        weights = np.rint(weights * _ONE).astype(np.int16)
    hot = evaluate(party, one_hot, Bits.from_values(party, levels.T.reshape(-1), 3), LEVELS)
    sums = weighted_ones(party, receiver, hot.to_matrix().reshape(count, -1), weights, bits, CLASSES)
    sums += Ints(party.index, np.rint(shares * _ONE).astype(np.int64), bits)
    while sums.shape[1] > 1:  # a knock-out tournament
        first, second = sums[:, ::2].reshape(-1), sums[:, 1::2].reshape(-1)
        is_second = is_negative(party, first - second).to_flags()
        sums = (first + mask_ints(party, is_second, second - first)).reshape(count, -1)
    return sums[:, 0]


def _log_matches(party: Party, learnt: _Learnt, levels: Array) -> Ints:
    return Lookup(party, levels, LEVELS + 1).sums(learnt.log_chances, levels.shape[1])


def _learn(
    party: Party, own: Strangers | None, levels: Array, flags: Bits, strangers: Ints, in_sample: int
) -> _Learnt:
    """Counts are of matches, in units of 2^-_CHANCE_BITS."""
    fields, size = levels.shape
    lookup, tally = Lookup(party, levels, LEVELS + 1), Tally(party, levels, LEVELS + 1, _COUNT_BITS)

    def private(values: Array) -> Ints:
        return Ints(party.index, values.astype(np.int64), _COUNT_BITS)

    prior = private(own.prior if own else np.zeros((fields, LEVELS)))
    rows = private(np.array([in_sample << _CHANCE_BITS]))
    counts, matches = (
        private(np.zeros((fields, LEVELS))),
        private(np.array([FIRST_SHARE * in_sample * 2**_CHANCE_BITS])),
    )
    for _ in range(passes(size)):
        learnt = _estimate(party, counts, matches, rows - matches, prior, strangers.bits)
        total = addends(party, lookup.sums(learnt.log_chances, size) + learnt.log_odds - strangers)
        chances = evaluate(party, _chance, *total, flags, _cap(party, learnt).repeat(size))
        weights = to_ints(party, chances, _COUNT_BITS)
        counts, matches = tally.sums(weights)[:, :LEVELS], weights.sum()
    return _estimate(party, counts, matches, rows - matches, prior, strangers.bits)


def _estimate(party: Party, counts: Ints, matches: Ints, others: Ints, prior: Ints, bits: int) -> _Learnt:
    one, per = 1 << _CHANCE_BITS, round(1 / PRIOR_PER_STRANGER)
    prior_weight = Factor(party, to_bits(party, others + PRIOR_PAIRS * per * one), signed=False)
    cells = counts * (per * PRIOR_PARTS) + prior_weight.times(prior[:, :, None])[:, :, 0]
    amounts = Ints.concatenate([cells.reshape(-1), cells.sum(axis=1), matches + one, others + one])
    logs = to_ints(party, evaluate(party, _logarithm, *addends(party, amounts)), bits)
    fields = len(counts)
    log_chances = logs[: fields * LEVELS].reshape(fields, LEVELS) - logs[fields * LEVELS : -2, None]
    with_missing = log_chances.map(lambda values: np.pad(values, ((0, 0), (0, 1))))
    return _Learnt(with_missing, logs[-2:-1] - logs[-1:], logs[-2:-1] - _fixed(math.log(one)))


def _cap(party: Party, learnt: _Learnt) -> Bits:
    return evaluate(party, _doubted_odds, *addends(party, learnt.log_odds - _fixed(DOUBT_MARGIN)))


def _doubted_odds(first: Bits, second: Bits) -> Bits:
    return maximum(add(first, second), _fixed(DOUBT), signed=True)


def _cut(value: Bits) -> Bits:
    return maximum(value[-1] & value, _fixed(DEEPEST_CUT), signed=True)


def _logarithm(first: Bits, second: Bits) -> Bits:
    return round_off(logarithm(add(first, second), _LOG_FRACTION), _LOG_FRACTION - FRACTION)


def _capped(first: Bits, second: Bits, flags: Bits, cap: Bits) -> Bits:
    is_found, is_doubted = flags
    odds = add(first, second)
    lowest = odds.constant(1 << odds.width - 1, odds.width)
    return mux(is_found, mux(is_doubted, minimum(odds, cap, signed=True), odds), lowest)


def _chance(first: Bits, second: Bits, flags: Bits, cap: Bits) -> Bits:
    odds = _capped(first, second, flags, cap)
    return sigmoid(Bits.join([odds.constant(0, 1), odds]), FRACTION + 1)[-_CHANCE_BITS:]
