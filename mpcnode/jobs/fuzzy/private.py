"""The private method: exact rules in order, then equal and similar records, and one opening at the end.

Every step runs on all rows, whatever the earlier ones found, so the traffic follows from the plan alone.
"""

import numpy as np

from mpcnode.arrays import Rows
from mpcnode.compute.circuits import evaluate
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.errors import ProtocolError
from mpcnode.jobs.fuzzy import LINKS, MATCHES, ORDERS, POINTERS, REVIEW, FuzzyOptions
from mpcnode.jobs.fuzzy.cosine import propose as cosine
from mpcnode.jobs.fuzzy.delivery import Pairs, draw_identities, open_links, open_pairs
from mpcnode.jobs.fuzzy.plan import LinkagePlan
from mpcnode.jobs.fuzzy.probability import propose as probability
from mpcnode.jobs.fuzzy.proposals import add_matches, equal_or_similar, exact_proposals
from mpcnode.jobs.fuzzy.records import Entities
from mpcnode.jobs.fuzzy.results import MatchedEntities, Review, Shown
from mpcnode.jobs.spec import Run
from mpcnode.protocols.buckets import MASKED


def link_privately(run: Run[FuzzyOptions], plan: LinkagePlan, entities: Entities) -> Shown:
    party, options, to = run.party, run.options, run.index_of(run.options.result_to)
    _record_openings(party, options, to)
    if 0 in plan.rows:
        return _nothing(party, plan, to)

    identities = draw_identities(party, plan)
    matches = similar = None
    for key in entities.keys:
        party.stage("Matching keys", 0.02)
        proposals = exact_proposals(party, plan, key, identities)
        matches = proposals if matches is None else add_matches(party, plan, matches, proposals)
    if plan.fields:
        party.stage("Encoding records", 0.05)
        similar = (probability if options.by_probability else cosine).propose(run, plan, entities, identities)
        party.stage("Matching equal records", 0.8)
        equal = exact_proposals(party, plan, entities.whole_records(), identities)
        party.stage("Making matches one to one", 0.82)
        matches = add_matches(party, plan, matches, equal_or_similar(party, equal, similar))
    if matches is None:
        raise ValueError("there is neither a key nor a field")
    weights = similar.weights if similar else None

    if options.output == "ids":
        return Shown(links=open_links(party, plan, matches, identities), weights=weights)
    figures = [matches.is_exact, evaluate(party, _and_not, matches.grade, matches.is_exact)]
    pairs = open_pairs(party, plan, matches.is_made, matches.identity, figures, MATCHES, to)
    review = None
    if similar and similar.review:
        is_shown = evaluate(party, _and_not, similar.review.is_worth_it, matches.is_made)
        figures = [similar.proposals.grade, *similar.review.levels]
        if listed := open_pairs(party, plan, is_shown, similar.proposals.identity, figures, REVIEW, to):
            review = Review(
                listed.entities, probability.score_of(listed.figures[:, 0]), listed.figures[:, 1:]
            )
    return Shown(pairs and _matches(pairs, options), review, weights=weights)


def _record_openings(party: Party, options: FuzzyOptions, to: int | None) -> None:
    """Which side is shown the noise follows from the row counts, so it is declared for both."""
    for key in (POINTERS, ORDERS, MASKED, *[LINKS] * (options.output == "ids")):
        party.record_opening(key, None)
    if options.output == "matches":
        for key in (MATCHES, *[REVIEW] * (options.review is not None)):
            party.record_opening(key, to)
    if options.measures_weights:
        party.record_opening("weights", None)


def _nothing(party: Party, plan: LinkagePlan, to: int | None) -> Shown:
    if plan.options.output == "ids":
        links: Rows = party.prg.array((plan.rows[party.index], plan.link_bytes), np.uint8)
        return Shown(links=links)
    none = np.zeros(0, np.int64)
    review = None if plan.options.review is None else Review(none, none / 1, none.reshape(0, plan.fields))
    return Shown(MatchedEntities(none, none > 0, none / 1), review) if to in (None, party.index) else Shown()


def _matches(pairs: Pairs, options: FuzzyOptions) -> MatchedEntities:
    if len(np.unique(pairs.entities)) < len(pairs.entities):
        raise ProtocolError("The peer's shares match a row twice, so the job was stopped.")
    is_exact, grades = pairs.figures[:, 0] == 1, pairs.figures[:, 1]
    scores = (probability if options.by_probability else cosine).score_of(grades)
    return MatchedEntities(pairs.entities, is_exact, np.where(is_exact, 1.0, scores))


def _and_not(kept: Bits, unless: Bits) -> Bits:
    return kept & ~unless
