"""The private method: equal records first, then proposals, of which each sender row takes the best.

An automatic threshold is approached from above: a first opening shows only the clear matches, and their
number settles how far the second goes. So nothing below the final threshold is ever shown.
Reveals: the exact pairs; to the receiver, its rows' proposals at or above the threshold; to the sender, the
score of the proposal that each of its rows takes. Under --result-to, the sender is shown none of this, and
the receiver also sees which of its proposals are for rows that the exact pass took.
"""

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.party import Party
from mpcnode.crypto.permutation import invert, random_permutation
from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.fuzzy.blocking import distinct_keys
from mpcnode.jobs.fuzzy.calibrate import raised_threshold
from mpcnode.jobs.fuzzy.encode import Encoding
from mpcnode.jobs.fuzzy.exact import match_equal
from mpcnode.jobs.fuzzy.proposals import (
    Contest,
    Entrants,
    Proposals,
    best_candidates,
    hear_pairs,
    open_proposals,
    tell_pairs,
)
from mpcnode.jobs.fuzzy.records import Links, Records
from mpcnode.jobs.fuzzy.vectors import distance_of, score_of
from mpcnode.ot.products import held


def link_privately(
    party: Party, contest: Contest, records: Records, encoding: Encoding, options: FuzzyOptions
) -> Links:
    """The records are in content order, which breaks all ties."""
    receiver, is_sender = contest.receiver, party.index != contest.receiver
    tell_sender, is_auto, most_pairs = (
        options.result_to is None,
        options.threshold == "auto",
        min(contest.rows),
    )
    # Which side receives follows from the row counts, so these are declared to whoever gets a result.
    for key in ("pointers", "similar"):
        party.record_opening(key, None if tell_sender else receiver)

    numbers = random_permutation(party.prg, contest.rows[party.index]) if is_sender else None
    equal, taken = match_equal(party, receiver, records.texts(), contest.rows, tell_sender, numbers)
    is_active = records.is_usable()
    is_active[equal] = False
    rest = np.arange(len(is_active))
    if tell_sender:
        rest = np.delete(rest, equal)
        contest = Contest(receiver, (contest.rows[0] - len(equal), contest.rows[1] - len(equal)))
        numbers = random_permutation(party.prg, len(rest)) if is_sender else None
    no_more = Links(equal, rest[:0], np.zeros(0), encoding.threshold)
    if 0 in contest.rows:
        return no_more

    is_active = is_active[rest]
    keys = None if encoding.keys is None else distinct_keys(encoding.keys[rest] * is_active[:, None])
    best = best_candidates(party, contest, Entrants(encoding.sketches.take(rest), is_active, numbers, keys))

    def winners_at(threshold: float) -> Proposals | None:
        proposals = open_proposals(party, contest, best, is_active, distance_of(threshold))
        return None if proposals is None else _winners(proposals, taken)

    def threshold_after(distances: Array) -> float:
        clear_pairs = len(equal) + np.count_nonzero(distances <= distance_of(highest))
        return raised_threshold(encoding.threshold, int(clear_pairs), most_pairs) if is_auto else highest

    highest = raised_threshold(encoding.threshold, 0, most_pairs) if is_auto else encoding.threshold
    winners = winners_at(highest)
    if is_auto:
        winners = winners_at(highest if winners is None else threshold_after(winners.distances))

    if winners is not None:
        rows, distances = winners.rows, winners.distances
        if tell_sender:
            tell_pairs(party, contest.rows[1 - receiver], winners.numbers, distances)
    elif tell_sender:
        won, distances = hear_pairs(party, contest, distance_of(encoding.threshold))
        rows = invert(held(numbers))[won]
    else:
        return no_more
    return Links(equal, rest[rows], score_of(distances), threshold_after(distances))


def _winners(proposals: Proposals, taken: Array) -> Proposals:
    """The best proposal for each sender row that is still free, in the order of the opaque numbers."""
    order = np.argsort(proposals.distances, kind="stable")
    order = order[~np.isin(proposals.numbers[order], taken)]
    best = order[np.unique(proposals.numbers[order], return_index=True)[1]]
    return Proposals(proposals.rows[best], proposals.distances[best], proposals.numbers[best])
