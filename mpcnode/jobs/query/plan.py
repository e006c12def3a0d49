"""A query, split between the parties. All derive the same plan from the text; none runs another's code.

A *relation* is one party's table or subquery in FROM. A *leaf* is a largest piece of an expression that one
relation can work out alone. What is left, above the leaves, is computed in secret. A *figure* is a total by
group from which the aggregates are made, and a *block* is one aggregating SELECT.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sqlglot import exp

from mpcnode.jobs.query import syntax
from mpcnode.jobs.query.syntax import FromItem, Syntax, identity_of

Use = Literal["value", "compared"]  # whether a leaf is added up, and so needs bounds
FigureKind = Literal["distinct", "count", "any", "sum", "min", "max"]


class Leaf(NamedTuple):
    expression: Syntax
    use: Use


@dataclass(eq=False)
class Relation:
    number: int
    source: FromItem
    role: Literal["inner", "left", "semi"]  # the first is inner; a semi-join only asks whether a key is there
    keys: dict[int, list[Syntax]] = field(
        default_factory=dict
    )  # by a number that keys joined to each other share
    filters: list[Syntax] = field(default_factory=list)  # what a row must pass to take part at all
    conditions: list[Syntax] = field(default_factory=list)  # of a left join, above the leaves
    leaves: list[Leaf] = field(default_factory=list)
    groups: list[Syntax] = field(default_factory=list)

    @property
    def alias(self) -> str:
        return self.source.alias_or_name.lower()

    @property
    def owner(self) -> str:
        return min(syntax.owners_of(self.source), default="")

    def leaf(self, expression: Syntax, use: Use) -> Syntax:
        """What stands for an expression above the leaves."""
        known = [(identity_of(leaf.expression), leaf.use) for leaf in self.leaves]
        if (identity_of(expression), use) not in known:
            known.append((identity_of(expression), use))
            self.leaves.append(Leaf(expression.copy(), use))
        return exp.column(str(known.index((identity_of(expression), use))), str(self.number))


class Figure(NamedTuple):
    kind: FigureKind
    expression: Syntax  # above the leaves; rows where it is NULL do not count


class Call(NamedTuple):
    """An aggregate, with the figures that it is made of."""

    kind: str
    figures: dict[str, Figure]


EVERY_ROW = exp.true()
IDS = Figure("distinct", EVERY_ROW)


@dataclass
class Block:
    relations: list[Relation] = field(default_factory=list)
    is_stacked: bool = False  # its relations lie one below the other, with no join, and have the same leaves
    conditions: list[Syntax] = field(default_factory=list)  # of WHERE, above the leaves
    groups: list[tuple[Relation, int]] = field(default_factory=list)  # each is a place in a relation's groups
    calls: list[Call] = field(default_factory=list)
    outer: exp.Select = field(default_factory=exp.Select)  # reads the opened columns g0, g1, … and a0, a1, …
    only_adds_rows: bool = True  # an id that one party lacks takes its rows away, and changes no others

    @property
    def opened(self) -> list[Figure]:
        return list(dict.fromkeys(figure for call in self.calls for figure in call.figures.values()))

    @property
    def figures(self) -> list[Figure]:
        """Ids are always counted, to tell which groups are large enough."""
        return list(dict.fromkeys([IDS, *self.opened]))

    @property
    def key_numbers(self) -> set[int]:
        return {number for relation in self.relations for number in relation.keys}


@dataclass
class Plan:
    blocks: list[Block]
    query: Syntax  # with its CTEs written out
    names: list[Syntax]  # the first SELECT's columns, as typed
    claimed: dict[str, set[str]]  # by party: the columns without a table that were taken to be its own

    @property
    def digest(self) -> str:
        parts = [
            (r.owner, [list(map(identity_of, nodes)) for nodes in (*r.keys.values(), r.filters, r.groups)])
            for block in self.blocks
            for r in block.relations
        ]
        leaves = [identity_of(leaf.expression) for b in self.blocks for r in b.relations for leaf in r.leaves]
        return hashlib.sha256(repr((parts, leaves)).encode()).hexdigest()[:32]
