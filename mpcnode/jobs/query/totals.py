"""Each group's exact totals, in secret."""

from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

import numpy as np
from sqlglot import exp

from mpcnode.arrays import Array
from mpcnode.compute.circuits import any_of, evaluate, multiply
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.packing import row_bytes
from mpcnode.crypto.parameters import STATISTICAL_BITS
from mpcnode.jobs.query.facts import name_bytes
from mpcnode.jobs.query.joined import JoinedRows, input_of, joined_rows, owner_of, term_for
from mpcnode.jobs.query.layout import Layout, Pass, column_name, total_width
from mpcnode.jobs.query.plan import Figure, Relation
from mpcnode.jobs.query.prepare import RelationColumn
from mpcnode.jobs.query.values import Types, Value
from mpcnode.protocols.align import DESTINATIONS
from mpcnode.protocols.buckets import MASKED
from mpcnode.protocols.fetch import ID_BITS, fetch_bytes
from mpcnode.protocols.grouping import (
    Groups,
    Limbs,
    OwnGroups,
    dense_sums,
    dense_sums_bytes,
    sorted_groups,
    sorted_groups_bytes,
)
from mpcnode.protocols.orders import Order, permutation_bytes
from mpcnode.protocols.radix import radix_sort_bytes
from mpcnode.shared.session import Session

GROUP_BYTES = 700  # about what a figure of one group costs to blur and open


@dataclass
class JoinedTotals:
    """A group's key is its relations' numbers, the first relation's lowest."""

    session: Session
    layout: Layout

    @property
    def most_groups(self) -> int:
        grid = 2 ** sum(self._widths)
        return grid if self.is_dense else min(grid, self.layout.joined_rows)

    @cached_property
    def is_dense(self) -> bool:
        layout = self.layout
        spare = max(0, 2 ** sum(self._widths) - layout.joined_rows) * len(layout.terms) * GROUP_BYTES
        return set(layout.totals) == {"sum"} and self._dense_bytes + spare <= self._sorting_bytes

    def compute(self) -> Groups | None:
        """None in a dry run."""
        session, layout = self.session, self.layout
        tables = " and ".join(relation.alias for relation in layout.block.relations)
        is_live = session.begin(f"Joining {tables} in secret, and filtering", self._joining_bytes)
        passes = joined_rows(session, layout) if is_live else []
        if self.is_dense:
            is_live = session.begin(
                "Adding up by group in secret", self._dense_bytes, noise=MASKED if self._tallies else None
            )
            return self._dense(passes) if is_live else None
        is_live = session.begin("Sorting by group in secret", self._sorting_bytes, noise=DESTINATIONS)
        return self._sorted(passes) if is_live else None

    def _dense(self, passes: list[JoinedRows]) -> Groups:
        party, limbs = self.session.party, self._limbs
        sums = reduce(add, (self._dense_pass(rows) for rows in passes))
        keys = Bits.public(party, np.arange(self.most_groups), sum(self._widths))
        return Groups(keys.constant(1, 1), keys, limbs.totals(party, sums))

    def _dense_pass(self, rows: JoinedRows) -> Ints:
        own, spine = self._own_groups(rows), rows.spine.number
        secret = Bits.join(
            [code[:0] if own and number == spine else code for number, code in enumerate(rows.codes)]
        )
        sums = dense_sums(self.session.party, self._limbs, rows.terms, secret, own)
        below = 2 ** sum(self._widths[:spine])
        return sums.map(lambda s: s.reshape(*s.shape[:2], -1, below).swapaxes(1, 2).reshape(len(s), -1))

    def _sorted(self, passes: list[JoinedRows]) -> Groups:
        party, widths = self.session.party, self._widths
        own = self._own_groups(passes[0]) if len(passes) == 1 else None
        last = passes[0].spine.number if own else len(widths) - 1
        numbers = [number for number in range(len(widths)) if number != last] + [last]
        rows = Bits.concatenate(
            [Bits.join([*(each.codes[n] for n in numbers), *each.terms]) for each in passes]
        )
        if own:  # its holder sorts by its own part for the price of one permutation
            order = None if own.numbers is None else np.argsort(own.numbers, kind="stable")
            rows = Order.held_by(own.holder, order).apply_to_bits(party, rows)
        keys, *terms = rows.parted([sum(widths), *(term.width for term in passes[0].terms)])
        groups = sorted_groups(
            party,
            keys,
            keys.width - (widths[last] if own else 0),
            terms,
            self.layout.totals,
            self.most_groups,
        )
        codes = dict(zip(numbers, groups.keys.parted([widths[number] for number in numbers]), strict=True))
        return groups._replace(keys=Bits.join([codes[number] for number in range(len(widths))]))

    def _own_groups(self, rows: JoinedRows) -> OwnGroups | None:
        owner, width = owner_of(self.session, rows.spine), self._widths[rows.spine.number]
        if owner.node is None or not width:
            return None
        column = owner.clear and owner.clear.columns[column_name(self.layout.number, rows.spine)]
        numbers: Array | None = None
        if isinstance(column, RelationColumn):
            numbers = column.codes.repeat(rows.terms[0].count // len(column.codes))
        return OwnGroups(owner.node, 2**width, numbers)

    def _known_width(self, each: Pass) -> int:
        return self._widths[each.spine.number] * self.layout.is_node(each.spine)

    @property
    def _tallies(self) -> bool:
        return any(self._known_width(each) < sum(self._widths) for each in self.layout.passes)

    @property
    def _widths(self) -> list[int]:
        return [facts.code_width for facts in self.layout.facts]

    @cached_property
    def _limbs(self) -> Limbs:
        layout = self.layout
        widths = (
            layout.width_of(term)
            for term, kind in zip(layout.terms, layout.totals, strict=True)
            if kind == "sum"
        )
        return Limbs(tuple(widths), layout.joined_rows)

    @property
    def _joining_bytes(self) -> float:
        layout, total = self.layout, 0.0
        for each in layout.passes:
            rows = layout.rows[each.spine.number]
            for other in (relation for relation in layout.block.relations if relation is not each.spine):
                is_flag = other.role == "semi" or other is each.absent
                width = (
                    1 if is_flag else layout.facts[other.number].cell_width * layout.copies(other, each.spine)
                )
                is_direct = (
                    layout.is_node(other) and layout.is_node(each.spine) and other.owner != each.spine.owner
                )
                is_direct &= not (other is each.absent and other.conditions)
                total += fetch_bytes(rows, layout.rows[other.number], width, is_direct)
            gates = sum(facts.cell_width for facts in layout.facts) + sum(map(layout.width_of, layout.terms))
            total += rows * layout.fan_out(each) * gates * self.session.and_bytes / 2
        return total

    @cached_property
    def _dense_bytes(self) -> float:
        layout = self.layout
        return sum(
            dense_sums_bytes(
                self._limbs,
                layout.rows[each.spine.number] * layout.fan_out(each),
                2 ** (sum(self._widths) - known),
                2**known,
            )
            for each in layout.passes
            for known in [self._known_width(each)]
        )

    @cached_property
    def _sorting_bytes(self) -> float:
        layout, keys = self.layout, sum(self._widths)
        known = self._known_width(layout.passes[0]) if len(layout.passes) == 1 else 0
        width = keys + sum(map(layout.width_of, layout.terms))
        presorting = permutation_bytes(layout.joined_rows, width) if known else 0
        return presorting + sorted_groups_bytes(self._limbs, layout.joined_rows, width, keys - known)


@dataclass
class StackedTotals:
    """Each owner has added up its own rows. Groups of one name meet by its hash; their key is the name."""

    session: Session
    layout: Layout

    @property
    def most_groups(self) -> int:
        return sum(2**facts.code_width for facts in self.layout.facts)

    @property
    def is_dense(self) -> bool:
        return len(self.layout.facts) == 1

    def compute(self) -> Groups | None:
        session, layout = self.session, self.layout
        key_width = (STATISTICAL_BITS + 2 * self.most_groups.bit_length()) * bool(layout.block.groups)
        name_width = 8 * name_bytes(len(layout.block.groups))
        traffic = (
            0
            if self.is_dense
            else radix_sort_bytes(
                self.most_groups, name_width + key_width + 64 * len(layout.terms), key_width + 1
            )
        )
        if not session.begin(
            "Adding up the parties' own totals in secret",
            traffic,
            noise=None if self.is_dense else DESTINATIONS,
        ):
            return None
        by_relation = [self._own_totals(relation, name_width) for relation in layout.block.relations]
        hashes, names, *terms = (Bits.concatenate(column) for column in zip(*by_relation, strict=True))
        if self.is_dense:
            return Groups(names.constant(1, 1), names, terms)
        groups = sorted_groups(
            session.party,
            hashes[:key_width],
            key_width,
            [*terms, names],
            [*layout.totals, "same"],
            self.most_groups,
        )
        return Groups(groups.is_group, groups.totals[-1], groups.totals[:-1])

    def _own_totals(self, relation: Relation, name_width: int) -> list[Bits]:
        layout, party = self.layout, self.session.party
        facts, parts = layout.facts[relation.number], input_of(self.session, layout, relation)
        count, own_types = 2**facts.code_width, Types(lambda column: facts.leaves[int(column.name)])

        def total(term: Figure) -> Bits:
            place = [*map(layout.term_of, layout.block.figures)].index(term)
            column = None if term.kind == "count" else term.expression.find(exp.Column)
            leaf = None if column is None else own_types.leaf(column)
            return parts.bits(
                f"total {place}", count, 8 * row_bytes(total_width(term, leaf, layout.rows[relation.number]))
            )

        columns = [parts.bits("keys", count, ID_BITS), parts.bits("names", count, name_width)]
        for term in layout.terms:
            factor = (
                1 if term.kind == "count" else layout.type_of(term).unit // own_types.of(term.expression).unit
            )
            rows = total(Figure("count", term.expression)) if term.kind in ("min", "max") else None
            columns.append(
                _in_common_unit(
                    party,
                    term,
                    total(term),
                    rows,
                    factor,
                    layout.width_of(term) + max(layout.rows).bit_length() + 1,
                )
            )
        return columns


def _in_common_unit(
    party: Party, term: Figure, total: Bits, rows: Bits | None, factor: int, width: int
) -> Bits:
    def circuit(total: Bits, rows: Bits | None) -> Bits:
        scaled = multiply(total, factor, signed=True).resize(width, signed=True)
        return scaled if rows is None else term_for(term, Value(scaled, ~any_of(rows)), total.constant(1, 1))

    return evaluate(party, circuit, total, rows)
