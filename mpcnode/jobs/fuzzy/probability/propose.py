"""Each receiver row proposes its closest candidate, if that is at least as likely a match as not."""

import math

import numpy as np

from mpcnode.arrays import Array, Rows
from mpcnode.compute.circuits import evaluate, less_than, minimum, subtract
from mpcnode.compute.fixed import saturate
from mpcnode.compute.shares import Bits
from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.fuzzy.candidates import Encoded, closest_candidates
from mpcnode.jobs.fuzzy.plan import LinkagePlan
from mpcnode.jobs.fuzzy.probability.compare import LEVEL_BITS, MapComparer, profiles_of
from mpcnode.jobs.fuzzy.probability.learning import FRACTION, Judged, log_odds
from mpcnode.jobs.fuzzy.probability.model import OwnModel
from mpcnode.jobs.fuzzy.proposals import BEST_RANK, Doubtful, Proposals, Similar
from mpcnode.jobs.fuzzy.records import Entities
from mpcnode.jobs.spec import Run

# A score is shown as log odds from -8 to 8 in quarters, so all clear matches look alike.
_GRADE_BITS, _GRADE_FRACTION = 6, 2
_RANK_BITS = 4
RANK_STEPS = 2**_RANK_BITS - 2 - BEST_RANK  # of 2 in the log odds


def propose(
    run: Run[FuzzyOptions], plan: LinkagePlan, entities: Entities, identities: Rows | None
) -> Similar:
    party, review = run.party, run.options.review
    headings = list(zip(run.shapes[0].columns, run.shapes[1].columns, strict=True))
    model = OwnModel.of(plan, party.index, entities, headings)
    own = Encoded(model.is_active, model.keys if plan.uses_keys else None, profiles_of(model))
    comparer = (
        MapComparer(plan, model, own.profiles) if party.index == plan.receiver else MapComparer(plan, None)
    )
    is_found, _, details, identity = closest_candidates(party, plan, own, identities, comparer)

    party.stage("Learning how matches agree", 0.7)
    levels = [details[start : start + LEVEL_BITS] for start in range(1, details.width, LEVEL_BITS)]
    odds = log_odds(party, plan, model, Judged(is_found, details[0], levels))
    rank, grade = evaluate(party, _rank_and_grade, odds)
    proposals = Proposals(~odds[-1], odds.constant(0, 1), rank, grade, identity)
    is_sure = (
        model.strangers.is_unmistakable(model.maps.is_filled, plan.rows[plan.sender])
        if model.strangers
        else None
    )
    allows_equal = evaluate(
        party, _either, proposals.is_made, Bits.private(party, plan.receiver, is_sure, 1, odds.count)
    )
    if review is None:
        return Similar(proposals, allows_equal)
    least = min(math.ceil(math.log(review / (1 - review)) * 2**_GRADE_FRACTION), 2 ** (_GRADE_BITS - 1) - 1)
    is_below = evaluate(party, less_than, grade, least, signed=True)
    return Similar(proposals, allows_equal, Doubtful(~is_below, levels[: plan.fields]))


def score_of(grades: Array) -> Array:
    """The probability, rounded down to its step."""
    signed = (grades ^ 1 << _GRADE_BITS - 1) - (1 << _GRADE_BITS - 1)
    return np.asarray(np.round(1 / (1 + np.exp(-signed / 2**_GRADE_FRACTION)), 4))


def _either(first: Bits, second: Bits) -> Bits:
    return first | second


def _rank_and_grade(odds: Bits) -> tuple[Bits, Bits]:
    steps = minimum(saturate(odds[FRACTION + 1 :], _RANK_BITS + 1)[:_RANK_BITS], RANK_STEPS)
    rank = subtract(steps.constant(BEST_RANK + RANK_STEPS, _RANK_BITS), steps)
    return rank, saturate(odds[FRACTION - _GRADE_FRACTION :], _GRADE_BITS)
