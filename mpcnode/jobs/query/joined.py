"""The rows of a join, in secret: which of them pass, the group of each, and what it adds to each figure."""

import operator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from mpcnode.compute.circuits import equal, evaluate, mux
from mpcnode.compute.shares import Bits
from mpcnode.jobs.query.facts import FLAGS, RelationFacts
from mpcnode.jobs.query.layout import Layout, Pass, column_name
from mpcnode.jobs.query.plan import Figure, Relation
from mpcnode.jobs.query.values import Row, Value
from mpcnode.protocols.fetch import ID_BITS, SortedIds, fetch
from mpcnode.protocols.scan import any_in_run
from mpcnode.shared.owner import Input, Owner
from mpcnode.shared.session import Session

_TAKES_PART, _SAME_ID, _SAME_GROUP = range(FLAGS)


class JoinedRows(NamedTuple):
    """Each row of the spine gives `fan_out` of them in turn. One that does not pass adds nothing."""

    spine: Relation
    codes: list[Bits]  # by relation
    terms: list[Bits]


def owner_of(session: Session, relation: Relation) -> Owner:
    return next(owner for owner in session.owners if owner.name.lower() == relation.owner)


def input_of(session: Session, layout: Layout, relation: Relation) -> Input:
    return owner_of(session, relation).input(session.party, column_name(layout.number, relation))


def joined_rows(session: Session, layout: Layout) -> list[JoinedRows]:
    party, relations = session.party, layout.block.relations
    sides = [_Side(session, layout, relation) for relation in relations]
    results, is_matched = [], None
    for each in layout.passes:
        spine = sides[each.spine.number]
        cells = [_fetched(spine, side, each, is_matched) for side in sides]
        null_rows = [
            side.null_row.tile(spine.count) if side.relation.role != "inner" else None for side in sides
        ]
        slots, is_matched = evaluate(party, _join, layout, each, cells, null_rows)
        if distinct := [place for place, term in enumerate(layout.terms) if term.kind == "distinct"]:
            flags = Bits.join([terms[place] for _, terms in slots for place in distinct])
            if layout.facts[each.spine.number].repeats != "never":
                flags = any_in_run(party, ~spine.cells[_SAME_GROUP], flags)
            firsts = iter(
                evaluate(party, _first_of_each_group, flags, [Bits.join(codes) for codes, _ in slots])
            )
            for _, terms in slots:
                for place in distinct:
                    terms[place] = next(firsts)
        codes, terms = (
            [_in_turn(column) for column in zip(*part, strict=True)] for part in zip(*slots, strict=True)
        )
        results.append(JoinedRows(each.spine, codes, terms))
    return results


class _Side:
    """A relation's private inputs."""

    def __init__(self, session: Session, layout: Layout, relation: Relation) -> None:
        self.relation, self.layout, self.party = relation, layout, session.party
        self.input, self.count = input_of(session, layout, relation), layout.rows[relation.number]
        facts = layout.facts[relation.number]
        widths = {"flags": FLAGS, "codes": facts.code_width}
        for place, leaf in enumerate(facts.leaves):
            widths |= {f"null {place}": 1, f"value {place}": leaf.width}
        cells = Bits.join(
            [self.input.bits(part, self.count + 1, width) for part, width in widths.items() if width]
        )
        self.cells, self.null_row = cells.take(slice(-1)), cells.take(slice(-1, None))

    def ids(self, key: int) -> SortedIds:
        may_repeat = self.layout.facts[self.relation.number].repeats != "never" or key != min(
            self.relation.keys
        )
        return SortedIds(
            self.input.rows(f"ids {key}", self.count, ID_BITS),
            self.input.bits(f"starts {key}", self.count, 1),
            may_repeat,
        )


def _fetched(spine: _Side, side: _Side, each: Pass, is_matched: Bits | None) -> Bits:
    """At the spine's rows: whether the id was found, and the cells of each of its rows there."""
    if side is spine:
        return spine.cells
    party, key = spine.party, min(side.relation.keys)
    if side.relation.role == "semi":
        cells = side.cells[:0]
    elif side.relation is each.absent and is_matched is not None:
        # An owner knows which of its ids have a row that passes, unless ON also reads the other table.
        cells = (
            any_in_run(party, ~side.cells[_SAME_ID], is_matched)
            if side.relation.conditions
            else side.input.bits("any", side.count, 1)
        )
    else:
        later = (
            np.minimum(np.arange(side.count) + step, side.count)
            for step in range(1, side.layout.copies(side.relation, each.spine))
        )
        cells = Bits.join([side.cells, *map(Bits.concatenate([side.cells, side.null_row]).take, later)])
    found = fetch(party, spine.ids(key), side.ids(key), cells)
    if key == min(spine.relation.keys):
        return found
    return spine.input.order(f"order {key}", spine.count).apply_to_bits(party, found)


@dataclass(frozen=True)
class _Partial:
    """A joined row, as far as the relations so far go."""

    passes: Bits
    cells: dict[int, Bits]

    def extended(self, relation: Relation, cells: Bits, passes: Bits | int = 1) -> "_Partial":
        return _Partial(self.passes & passes, self.cells | {relation.number: cells})


def _join(
    layout: Layout, each: Pass, fetched: list[Bits], null_rows: list[Bits]
) -> tuple[list[tuple[list[Bits], list[Bits]]], Bits]:
    """The circuit for one row of the spine. It also says whether a left join's ON accepts that row."""
    relations, own = layout.block.relations, fetched[each.spine.number]
    found = {r.number: fetched[r.number][0] for r in relations if r.role == "semi"}

    def row_of(partial: _Partial) -> Row:
        leaves = {number: _leaves(layout.facts[number], cells) for number, cells in partial.cells.items()}
        return Row(layout.types, layout.options.sql or "", leaves, found, own.constant(0, 1))

    rows, is_matched = [_Partial(own[_TAKES_PART], {})], own[_TAKES_PART]
    for relation in relations:
        cells, null_row = fetched[relation.number], null_rows[relation.number]
        if relation is each.spine:
            rows = [row.extended(relation, own) for row in rows]
            accepted = [row_of(row).holds(relation.conditions) for row in rows]
            rows = [replace(row, passes=row.passes & flag) for row, flag in zip(rows, accepted, strict=True)]
            is_matched &= accepted[0]
        elif relation is each.absent or relation.role == "semi":
            rows = [
                row.extended(relation, null_row, ~(cells[0] & cells[1]) if relation is each.absent else 1)
                for row in rows
            ]
        else:
            width = layout.facts[relation.number].cell_width
            copies = [cells[start : start + width] for start in range(1, cells.width, width)]
            is_there = accumulate((copy[_SAME_ID] for copy in copies[1:]), operator.and_, initial=cells[0])
            candidates = [
                (copy, flag & copy[_TAKES_PART]) for copy, flag in zip(copies, is_there, strict=True)
            ]
            grown = []
            for row in rows:
                matches = [
                    (copy, flag & row_of(row.extended(relation, copy)).holds(relation.conditions))
                    for copy, flag in candidates
                ]
                if relation.role == "left" and not layout.splits_unmatched(relation, each):
                    grown.append(row.extended(relation, mux(matches[0][1], matches[0][0], null_row)))
                    continue
                grown += [row.extended(relation, copy, flag) for copy, flag in matches]
                if relation.role == "left":
                    grown.append(
                        row.extended(relation, null_row, ~reduce(operator.or_, (flag for _, flag in matches)))
                    )
            rows = grown

    slots = []
    for partial in rows:
        values = row_of(partial)
        passes = partial.passes & values.holds(layout.block.conditions)
        codes = [
            partial.cells[r.number][FLAGS : FLAGS + layout.facts[r.number].code_width] for r in relations
        ]
        slots.append(
            (codes, [term_for(term, values.value(term.expression), passes) for term in layout.terms])
        )
    return slots, is_matched


def term_for(term: Figure, value: Value, passes: Bits) -> Bits:
    """A row that does not count adds 0, or what can be no minimum or maximum."""
    counts, top = passes & ~value.is_null, 1 << value.bits.width - 1
    if term.kind in ("distinct", "count"):
        return counts
    return mux(
        counts,
        value.bits,
        value.bits.constant({"min": top - 1, "max": top}.get(term.kind, 0), value.bits.width),
    )


def _leaves(facts: RelationFacts, cells: Bits) -> list[Value]:
    bounds = pairwise(accumulate((1 + leaf.width for leaf in facts.leaves), initial=FLAGS + facts.code_width))
    return [
        Value(
            cells[start + 1 : end].resize(leaf.width + (not leaf.is_signed and leaf.kind != "text")),
            cells[start],
        )
        for leaf, (start, end) in zip(facts.leaves, bounds, strict=True)
    ]


def _first_of_each_group(flags: Bits, codes: list[Bits]) -> list[Bits]:
    """Of one id's joined rows, let only the first in each group count. `flags` has some wires for each."""
    each = flags.width // len(codes)
    by_slot = [flags[start : start + each] for start in range(0, flags.width, each)]
    firsts = []
    for slot, (code, own) in enumerate(zip(codes, by_slot, strict=True)):
        earlier = (by_slot[other] & equal(code, codes[other]) for other in range(slot))
        firsts += list(own & ~reduce(operator.or_, earlier, own.constant(0, each)))
    return firsts


def _in_turn(slots: tuple[Bits, ...]) -> Bits:
    if len(slots) == 1:
        return slots[0]
    return Bits.concatenate(slots).take(
        np.arange(len(slots) * slots[0].count).reshape(len(slots), -1).T.ravel()
    )
