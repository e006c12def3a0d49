"""fuzzy-intersect in the clear: the reference for the protocol.

It shares the local encoders with the job, and does in plain NumPy all that the parties do together.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.fuzzy.candidates import distinct_keys
from mpcnode.jobs.fuzzy.cosine import blocking, calibrate, vectors
from mpcnode.jobs.fuzzy.cosine.charset import charset_components, charset_keys
from mpcnode.jobs.fuzzy.normalise import normalise
from mpcnode.jobs.fuzzy.plan import LinkagePlan
from mpcnode.jobs.fuzzy.probability import learning
from mpcnode.jobs.fuzzy.probability.compare import DOUBT_COST, rough_costs
from mpcnode.jobs.fuzzy.probability.maps import CLOSE, DIFFERENT, LEVELS, MISSING, PARTIAL, SLIGHT
from mpcnode.jobs.fuzzy.probability.model import OwnModel
from mpcnode.jobs.fuzzy.probability.propose import RANK_STEPS
from mpcnode.jobs.fuzzy.records import Entities
from mpcnode.protocols.candidates import LABEL_BITS, NO_KEY


class Closest(NamedTuple):
    """For each of the receiver's entities."""

    other: np.ndarray  # or -1
    score: np.ndarray
    rank: np.ndarray
    allows_equal: np.ndarray
    levels: np.ndarray | None = None


def first_hits(keys, count):
    """The first `count` different rows that share a key with each row, or -1."""
    hits = np.full(keys[0].shape, -1)
    for own, theirs, found in zip(keys[0].T, keys[1].T, hits.T, strict=True):
        order = np.argsort(theirs)
        rows = order[np.searchsorted(theirs[order], own).clip(max=len(order) - 1)]
        found[:] = np.where((theirs[rows] == own) & (own != NO_KEY), rows, -1)
    kept = []
    for _ in range(count):
        kept.append(hits[np.arange(len(hits)), (hits >= 0).argmax(axis=1)])
        hits[(hits - kept[-1][:, None]) % 2**LABEL_BITS == 0] = -1
    return np.column_stack(kept)


def candidates(plan, keys, sides):
    is_active = [side.is_usable() for side in sides]
    if not plan.uses_keys:
        return np.where(np.outer(*is_active), np.arange(len(is_active[1])), -1)
    distinct = [distinct_keys(each * active[:, None]) for each, active in zip(keys, is_active, strict=True)]
    return first_hits(distinct, plan.blocking.candidates)


def by_cosine(plan, sides):
    if plan.options.encoder == "charset":
        components = [charset_components(side.fields) for side in sides]
        own, theirs = (vectors.sketch(vectors.dense_vectors(each), np.ones(1)) for each in components)
        keys = [charset_keys(each) for each in components]
    else:
        parts = [(len(side.of_row) + 1) / (sum(plan.rows) + 2) for side in sides]
        total = sum(
            np.floor(calibrate.field_bits(s.fields) * p * 256) for s, p in zip(sides, parts, strict=True)
        )
        bits = np.nan_to_num(np.floor(total / 256 + 0.5)).astype(np.int64)
        bigrams = [vectors.bigram_vectors(side.fields) for side in sides]
        own, theirs = (vectors.sketch(each, bits / 10) for each in bigrams)
        keys = [
            blocking.blocking_keys(s.fields, b, bits, max(plan.rows))
            for s, b in zip(sides, bigrams, strict=True)
        ]
    others = candidates(plan, keys, sides)
    differs = np.unpackbits(own.signs[:, None] ^ theirs.signs[others], axis=2, bitorder="little")
    distances = np.where(others < 0, 9999, (differs * own.sizes[:, None]).sum(axis=2, dtype=int))
    best = distances.min(axis=1)
    return Closest(
        others[np.arange(len(others)), distances.argmin(axis=1)],
        (500 - best) / 500,
        best,
        np.ones(len(best), bool),
    )


def agreement(own, theirs, others):
    """Each field's level, and whether the pair is in doubt."""
    levels, rules = own.maps.levels(np.arange(len(others)), theirs.maps, others), own.people.rules
    tags = [
        (mine[:, None], its[others, None])
        for mine, its in zip(own.people.tags, theirs.people.tags, strict=True)
    ]
    formal, names, decade, birthday = (mine == its for mine, its in tags[:4])
    has_birth_date, has_given_name = (mine & its == 1 for mine, its in tags[4:])
    is_known = levels != MISSING
    levels = np.where(
        is_known & (formal & rules.nicknames | names & rules.swaps), levels.clip(max=CLOSE), levels
    )
    doubts = (
        (rules.doubt_slight & (levels >= SLIGHT) | rules.doubt_different & (levels >= DIFFERENT))
        & has_given_name
        | rules.doubt_partial & (levels >= PARTIAL)
        | has_birth_date & ~decade & ~birthday
    )
    return levels, (doubts & is_known).any(axis=1) & ~(rules.identifier & (levels <= CLOSE)).any(axis=1)


def by_probability(plan, sides, headings):
    own, theirs = (
        OwnModel.of(plan, i, s, headings) for i, s in zip((plan.receiver, plan.sender), sides, strict=True)
    )
    others = candidates(plan, [own.keys, theirs.keys], sides)
    rows, strangers = np.arange(len(others)), own.strangers
    costs = rough_costs(strangers, rows)
    judged = [agreement(own, theirs, column) for column in others.T]
    distances = np.column_stack(
        [
            ((each[..., None] == np.arange(LEVELS)) * costs).sum(axis=(1, 2)) + DOUBT_COST * doubt
            for each, doubt in judged
        ]
    )
    other = others[rows, np.where(others < 0, 10**6, distances).argmin(axis=1)]
    levels, is_doubted = agreement(own, theirs, other)

    hot = levels[..., None] == np.arange(LEVELS)
    counts = [max(np.count_nonzero(side.is_active), 1) for side in (own, theirs)]
    by_class = np.einsum("rfl,rflk->rk", hot, strangers.by_class(rows)) + strangers.log_shares
    log_strangers = by_class.max(axis=1) + np.log(counts[1])
    sample = min(counts[0], learning.SAMPLE)

    def log_odds(rows, tallies, matches, cut=0):
        weight = learning.PRIOR_PAIRS + learning.PRIOR_PER_STRANGER * (sample - matches)
        cells = tallies + weight * strangers.prior / strangers.prior.sum(axis=1, keepdims=True)
        log_matches = np.einsum("rfl,fl->r", hot[rows], np.log(cells / cells.sum(axis=1, keepdims=True)))
        any_match = np.log((matches + 1) / (sample - matches + 1))
        odds = any_match + cut + log_matches - log_strangers[rows]
        cap = max(learning.DOUBT, any_match - learning.DOUBT_MARGIN)
        return np.where(other[rows] < 0, -99, np.where(is_doubted[rows], odds.clip(max=cap), odds))

    tallies, matches = 0, learning.FIRST_SHARE * sample
    for _ in range(learning.passes(len(rows))):
        chances = 1 / (1 + np.exp(-log_odds(rows[:sample], tallies, matches)))
        tallies, matches = np.einsum("r,rfl->fl", chances, hot[:sample]), chances.sum()
    overlap = (matches + 1) / sample * counts[0] / counts[1]
    odds = log_odds(
        rows, tallies, matches, np.clip(2 * np.log(overlap / learning.LOW_OVERLAP), learning.DEEPEST_CUT, 0)
    )
    allows_equal = (odds >= 0) | strangers.is_unmistakable(own.maps.is_filled, plan.rows[plan.sender])
    return Closest(
        other, 1 / (1 + np.exp(-odds)), -np.floor(odds / 2).clip(max=RANK_STEPS), allows_equal, levels
    )


def closest(a, b, **choices):
    """The plan, the receiver's and the sender's entities, and the candidates."""
    plan = LinkagePlan.of(FuzzyOptions.parse(choices), (len(a), len(b)), a.width - 1)
    tables = [table.drop("rec_id") for table in (a, b)]
    sides = [
        Entities.of([normalise(cells)[0] for cells in tables[i]], []) for i in (plan.receiver, plan.sender)
    ]
    if plan.options.by_probability:
        return plan, sides, by_probability(plan, sides, list(zip(*(t.columns for t in tables), strict=True)))
    return plan, sides, by_cosine(plan, sides)


def link(a, b, **choices):
    """{(a's label, b's label): (kind, score)}"""
    plan, sides, best = closest(a, b, **choices)
    least = 0.5 if plan.options.by_probability else plan.options.threshold - 1e-9
    texts = [side.whole_records().to_list() for side in sides]
    holders = {text: other for other, text in enumerate(texts[1]) if text}
    pairs = {
        row: (holders[text], "exact", 1.0)
        for row, text in enumerate(texts[0])
        if text in holders and best.allows_equal[row]
    }
    taken = {other for other, _, _ in pairs.values()}
    for row in np.argsort(best.rank, kind="stable").tolist():
        if row not in pairs and best.score[row] >= least and best.other[row] not in taken:
            taken.add(best.other[row])
            pairs[row] = (best.other[row], "similar", best.score[row])

    labels = [
        dict(
            pl.DataFrame({"entity": side.of_row, "label": (a, b)[i]["rec_id"]})
            .group_by("entity")
            .all()
            .rows()
        )
        for i, side in zip((plan.receiver, plan.sender), sides, strict=True)
    ]
    return {
        (left, right)[:: -1 if plan.receiver else 1]: (kind, score)
        for row, (other, kind, score) in pairs.items()
        for left in labels[0][row]
        for right in labels[1][other]
    }
