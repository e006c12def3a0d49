"""Each receiver row proposes a sender row, and each sender row takes its best proposal, all in secret.

Reveals: nothing but the random orders of `first_in_group`. A proposal that loses is never opened.
"""

from typing import NamedTuple

import polars as pl

from mpcnode.arrays import Array, Rows
from mpcnode.compute.circuits import evaluate, mux
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.jobs.fuzzy.plan import LinkagePlan
from mpcnode.protocols.candidates import look_up
from mpcnode.protocols.groups import first_in_group
from mpcnode.shared.ids import id_blocks

BEST_RANK = 2  # those below are for earlier and exact matches, and the highest is for rows without a proposal


class Proposals(NamedTuple):
    """One for each of the receiver's rows. The other wires mean nothing where none is made."""

    is_made: Bits
    is_exact: Bits
    rank: Bits  # among similar proposals for one sender row, the lowest wins; see BEST_RANK
    grade: Bits  # the score of a similar one, in the steps in which it is shown
    identity: Bits


class Doubtful(NamedTuple):
    is_worth_it: Bits  # whether the row's closest candidate reaches --review
    levels: list[Bits]  # by field


class Similar(NamedTuple):
    """What a way of scoring yields."""

    proposals: Proposals
    allows_equal: Bits  # whether an equal record, if there is one, is to be proposed instead
    review: Doubtful | None = None
    weights: Array | None = None  # of the fields, if they were agreed on


def exact_proposals(party: Party, plan: LinkagePlan, values: pl.Series, identities: Rows | None) -> Proposals:
    """Rows with equal values, which are distinct on each side or null. So these are one to one already."""
    found = look_up(party, plan.receiver, id_blocks(party, values), plan.rows, identities, plan.identity_bits)
    return Proposals(found[0], found[0], found.constant(0, 2), found.constant(0, 1), found[1:])


def equal_or_similar(party: Party, equal: Proposals, similar: Similar) -> Proposals:
    return evaluate(
        party, _first_made, evaluate(party, _only, similar.allows_equal, equal), similar.proposals
    )


def add_matches(
    party: Party, plan: LinkagePlan, matches: Proposals | None, proposals: Proposals
) -> Proposals:
    """The matches so far, and the proposals that win among the rows that these leave free on both sides."""
    is_new = proposals.is_made.constant(1, 1)
    if matches is not None:
        is_new, proposals = ~matches.is_made, evaluate(party, _first_made, matches, proposals)
    ranks = evaluate(party, _precedence, is_new, proposals)
    is_first = first_in_group(party, proposals.identity[-plan.number_bits :], ranks)
    return evaluate(party, _only, Bits.from_flags(party, is_first), proposals)


def _first_made(preferred: Proposals, other: Proposals) -> Proposals:
    return Proposals(*(mux(preferred.is_made, *parts) for parts in zip(preferred, other, strict=True)))


def _precedence(is_new: Bits, proposals: Proposals) -> Bits:
    """Earlier matches come first, then exact proposals, then similar ones by rank, then rows without any."""
    none = proposals.rank.constant(-1, proposals.rank.width)
    return is_new & mux(proposals.is_made, mux(proposals.is_exact, 1, proposals.rank), none)


def _only(is_kept: Bits, proposals: Proposals) -> Proposals:
    return proposals._replace(is_made=is_kept & proposals.is_made, is_exact=is_kept & proposals.is_exact)
