"""How a block is computed, once the owners' public facts are known. Every party works out the same."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sqlglot import exp

from mpcnode.errors import InputError, ProtocolError, RefusedError
from mpcnode.jobs.query import QueryOptions
from mpcnode.jobs.query.facts import Facts, LeafFacts, RelationFacts, ValueType
from mpcnode.jobs.query.local import padded_rows
from mpcnode.jobs.query.plan import Block, Figure, Plan, Relation
from mpcnode.jobs.query.planner import make_plan
from mpcnode.jobs.query.values import Types, common_type
from mpcnode.jobs.spec import Shape
from mpcnode.protocols.grouping import Total
from mpcnode.shared.schema import Roster
from mpcnode.text import listed

_COUNT = ValueType(kind="number")
_ASSUMED_LEAF = LeafFacts(kind="null", low=0, high=4**10)
_ASSUMED_CODE_WIDTH = 4


class Pass(NamedTuple):
    """The rows of one relation, the spine, each with the cells that it fetches from the others."""

    spine: Relation
    absent: Relation | None = None  # in this pass go the rows that this left-joined relation does not match


def column_name(block: int, relation: Relation) -> str:
    return f"{block}.{relation.number}"


def total_width(figure: Figure, leaf: LeafFacts | None, rows: int) -> int:
    """Of one owner's own total, where there is no join."""
    each = 0 if leaf is None else (leaf.width + 1) * (2 if isinstance(figure.expression, exp.Mul) else 1)
    return each + rows.bit_length() + 1


def lay_out(
    options: QueryOptions, roster: Roster, owners: Mapping[str, Shape], may_assume: bool = False
) -> tuple[Plan, list[Layout]]:
    """A dry run `may_assume` the facts of tables that it has not seen."""
    told = {name.lower(): (shape.rows, shape.facts(Facts)) for name, shape in owners.items()}
    is_assumed = any(facts.party != name for name, (_, facts) in told.items())
    if is_assumed and not may_assume:
        raise ProtocolError("A party described another's table, so the job was stopped.")
    told = {facts.party: (rows, facts) for rows, facts in told.values()}
    plan = make_plan(
        options.sql or "", {name: facts.claimed for name, (_, facts) in told.items()}, options.exact
    )
    if any(facts.digest != plan.digest for _, facts in told.values()):
        raise RefusedError("The parties read the query differently. Write every column as TABLE.COLUMN.")
    layouts = []
    for number, block in enumerate(plan.blocks):
        if not is_assumed and (missing := sorted({r.owner for r in block.relations} - told.keys())):
            raise RefusedError(
                f"The query reads {listed(missing)}, but no party of that name brings a table."
            )
        any_rows = next(iter(told.values()))[0]
        facts = [
            _checked(told[r.owner][1], number, r) if r.owner in told else _assumed(r) for r in block.relations
        ]
        rows = [padded_rows(r, told.get(r.owner, (any_rows,))[0]) for r in block.relations]
        if any(
            1 << each.code_width > max(2 * count + 2, 1 << _ASSUMED_CODE_WIDTH)
            for each, count in zip(facts, rows, strict=True)
        ):
            raise ProtocolError("A party claims more groups than rows, so the job was stopped.")
        layouts.append(
            Layout(number, block, facts, rows, options, {name.lower() for name in roster.contributors})
        )
    return plan, layouts


@dataclass
class Layout:
    number: int
    block: Block
    facts: list[RelationFacts]  # by relation, like `rows`
    rows: list[int]
    options: QueryOptions
    contributors: set[str]

    @cached_property
    def types(self) -> Types:
        return Types(
            self._stacked_leaf
            if self.block.is_stacked
            else lambda c: self.facts[int(c.table)].leaves[int(c.name)]
        )

    @cached_property
    def passes(self) -> list[Pass]:
        """The spine is the one relation whose keys may repeat freely."""
        relations, keys = self.block.relations, self.block.key_numbers

        def fit_beside(spine: Relation) -> bool:
            others = [(r, self.facts[r.number].repeats) for r in relations if r is not spine]
            repeats = [kind for _, kind in others if kind != "never"]
            allowed = [[]] if spine.role == "left" else [[], ["within bound"]]
            return (
                spine.keys.keys() == keys and all(len(r.keys) == 1 for r, _ in others) and repeats in allowed
            )

        def preference(r: Relation) -> tuple[int, ...]:
            facts = self.facts[r.number]
            return (
                r.role == "inner",
                facts.repeats != "never",
                self.is_node(r),
                facts.code_width,
                facts.cell_width,
            )

        spines = [
            r
            for r in relations
            if r.role != "semi" and fit_beside(r) and (r.role == "inner" or len(keys) == 1)
        ]
        if not spines:
            repeating = [r.alias for r in relations if self.facts[r.number].repeats != "never"]
            if len(repeating) > 1 or len(keys) == 1:
                raise InputError(
                    f"Keys repeat in {listed(repeating)}. They may repeat freely in one table, and up to "
                    f"--max-per-key {self.options.max_per_key} times in one more. Raise that, or aggregate "
                    "one table first."
                )
            raise InputError(
                "With several different keys, one table must hold them all, and the others' must be unique."
            )
        spine = max(spines, key=preference)
        return [Pass(spine)] if spine.role == "inner" else [Pass(spine), Pass(relations[0], absent=spine)]

    def is_node(self, relation: Relation) -> bool:
        return relation.owner not in self.contributors

    def copies(self, relation: Relation, spine: Relation) -> int:
        """How many rows of a relation each row of the spine fetches."""
        is_repeated = relation is not spine and self.facts[relation.number].repeats != "never"
        return self.options.max_per_key if is_repeated else 1

    def splits_unmatched(self, relation: Relation, each: Pass) -> bool:
        """Whether a left join's unmatched case is a row of its own, so that each has one group an id."""
        has_groups = (
            self.facts[relation.number].code_width and self.facts[each.spine.number].repeats != "never"
        )
        is_fetched = relation.role == "left" and relation not in each
        return is_fetched and bool(has_groups or self.copies(relation, each.spine) > 1)

    def fan_out(self, each: Pass) -> int:
        """How many joined rows, real or not, a row of the spine gives."""
        fetched = (r for r in self.block.relations if r not in each)
        return math.prod(self.copies(r, each.spine) + self.splits_unmatched(r, each) for r in fetched)

    @property
    def joined_rows(self) -> int:
        return sum(self.rows[each.spine.number] * self.fan_out(each) for each in self.passes)

    @cached_property
    def terms(self) -> list[Figure]:
        """What each row adds to its group, with equal figures taken once. The first counts ids."""
        return list(dict.fromkeys(map(self.term_of, self.block.figures)))

    def term_of(self, figure: Figure) -> Figure:
        is_count = figure.kind == "any" or (figure.kind == "distinct" and not self._ids_repeat)
        return Figure("count", figure.expression) if is_count else figure

    @property
    def totals(self) -> list[Total]:
        return ["min" if t.kind == "min" else "max" if t.kind == "max" else "sum" for t in self.terms]

    def type_of(self, term: Figure) -> ValueType:
        if term.kind in ("distinct", "count", "any"):
            return _COUNT
        type = self.types.of(term.expression)
        if type.kind == "text" or (type.kind == "date" and term.kind == "sum"):
            raise InputError(
                f"The query aggregates {type.kind}. Give SUM and AVG numbers, and MIN and MAX numbers or "
                "dates."
            )
        return type

    def width_of(self, term: Figure) -> int:
        return (
            1 if term.kind in ("distinct", "count") else self.types.width(term.expression, self.type_of(term))
        )

    def group_type(self, relation: Relation, place: int) -> ValueType:
        known = self.facts if self.block.is_stacked else [self.facts[relation.number]]
        return common_type([facts.groups[place] for facts in known])

    @property
    def rows_per_id(self) -> int:
        """The most joined rows that one id has under noise. Without a join, one row of a file is an id."""
        relations = self.block.relations
        if self.block.is_stacked:
            tables = [r.owner for r in relations for _ in r.source.find_all(exp.Table)]
            return max(map(tables.count, tables))
        spine = self.passes[0].spine
        others = (
            min(self.copies(r, spine), self.facts[r.number].rows_per_id) for r in relations if r is not spine
        )
        return self.facts[spine.number].rows_per_id * math.prod(others)

    @property
    def _ids_repeat(self) -> bool:
        if len(self.block.key_numbers) != 1:  # there is no one id, so each row counts as one
            return False
        return (
            any(facts.repeats != "never" for facts in self.facts)
            if self.options.exact
            else self.rows_per_id > 1
        )

    def _stacked_leaf(self, column: exp.Column) -> LeafFacts:
        leaves = [facts.leaves[int(column.name)] for facts in self.facts]
        type = common_type(list(leaves))
        low, high = (
            pick(leaf.bounds[end] for leaf in leaves) * type.unit for end, pick in enumerate((min, max))
        )
        return LeafFacts.model_construct(
            kind=type.kind,
            unit=type.unit,
            low=None if low == -math.inf else int(low),
            high=None if high == math.inf else int(high),
        )


def _checked(facts: Facts, block: int, relation: Relation) -> RelationFacts:
    found = facts.relations.get(column_name(block, relation))
    if found is None or (len(found.leaves), len(found.groups)) != (
        len(relation.leaves),
        len(relation.groups),
    ):
        raise ProtocolError("A party described its part of the query wrongly, so the job was stopped.")
    return found


def _assumed(relation: Relation) -> RelationFacts:
    return RelationFacts(
        leaves=[_ASSUMED_LEAF] * len(relation.leaves),
        groups=[_ASSUMED_LEAF] * len(relation.groups),
        code_width=_ASSUMED_CODE_WIDTH * bool(relation.groups),
        repeats="never",
        rows_per_id=1,
    )
