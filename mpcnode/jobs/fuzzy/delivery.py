"""The only openings of the private method that say anything: the pairs, or each row's link id."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array, Rows
from mpcnode.compute.circuits import evaluate, mux
from mpcnode.compute.opening import open_rows
from mpcnode.compute.party import OWNERS, Party
from mpcnode.compute.shares import Bits
from mpcnode.crypto.packing import values_to_rows
from mpcnode.errors import ProtocolError
from mpcnode.jobs.fuzzy import LINKS
from mpcnode.jobs.fuzzy.plan import LinkagePlan
from mpcnode.jobs.fuzzy.proposals import Proposals
from mpcnode.ot.products import held
from mpcnode.protocols.permute import shuffle


class Pairs(NamedTuple):
    """In a random order that both sides share."""

    entities: Array  # this side's
    figures: Array  # (pairs, figures)


def draw_identities(party: Party, plan: LinkagePlan) -> Rows | None:
    """The sender's: for each row a random link id, if those are wanted, and its number."""
    if party.index != plan.sender:
        return None
    count = plan.rows[plan.sender]
    links = party.prg.array((count, plan.link_bytes), np.uint8)
    return np.hstack([links, values_to_rows(np.arange(count), plan.number_bits)])


def open_pairs(
    party: Party,
    plan: LinkagePlan,
    is_shown: Bits,
    identity: Bits,
    figures: list[Bits],
    key: str,
    to: int | None,
) -> Pairs | None:
    """The receiver's rows are shuffled, and all but those shown are zeroed. Each side sees its own half."""
    count = plan.rows[plan.receiver]
    rows = Bits.public(party, np.arange(count, dtype=np.uint64), count.bit_length())
    halves = {plan.receiver: rows, plan.sender: identity[-plan.number_bits :]}
    table = evaluate(party, _zeroed_unless, is_shown, Bits.join([halves[0], halves[1], *figures]))
    table = Bits.from_rows(party, shuffle(party, table.to_rows(), table.width), table.width)
    is_shown, *parts = _split(table, [1, halves[0].width, halves[1].width, *(part.width for part in figures)])

    pairs = None
    for side in OWNERS if to is None else (to,):
        shown = [is_shown, parts[side], *parts[2:]]
        view = Bits.join(shown)
        if (opened := open_rows(party, view.to_rows(), view.width, key, side)) is not None:
            plain = Bits.from_rows(party, opened[opened[:, 0] & 1 == 1], view.width)
            _, entities, *values = (
                part.to_values() for part in _split(plain, [part.width for part in shown])
            )
            pairs = Pairs(entities.astype(np.int64), np.column_stack(values).astype(np.int64))
    if pairs is not None and (pairs.entities >= plan.rows[party.index]).any():
        raise ProtocolError("The peer's share of a pair is out of range, so the job was stopped.")
    return pairs


def open_links(party: Party, plan: LinkagePlan, matches: Proposals, identities: Rows | None) -> Rows:
    """The sender's own ids; and to the receiver, for each row, its match's id or a jointly random one.

    Matches are one to one, so the receiver sees independent, uniformly random strings either way.
    """
    width = 8 * plan.link_bytes
    fillers = Bits.from_rows(
        party, party.prg.array((matches.is_made.count, plan.link_bytes), np.uint8), width
    )
    links = evaluate(party, mux, matches.is_made, matches.identity[:width], fillers)
    opened = open_rows(party, links.to_rows(), width, LINKS, plan.receiver)
    return held(identities)[:, : plan.link_bytes] if opened is None else opened


def _split(bits: Bits, widths: list[int]) -> list[Bits]:
    return [bits[start:end] for start, end in pairwise(accumulate([0, *widths]))]


def _zeroed_unless(is_shown: Bits, row: Bits) -> Bits:
    return Bits.join([is_shown, is_shown & row])
