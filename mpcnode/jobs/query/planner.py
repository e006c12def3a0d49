"""From the text of a query to its plan."""

from __future__ import annotations

from sqlglot import exp

from mpcnode.errors import InputError
from mpcnode.jobs.query import syntax
from mpcnode.jobs.query.aggregates import add_outputs
from mpcnode.jobs.query.joins import add_relations, join, require, with_semi_joins
from mpcnode.jobs.query.plan import Block, Plan, Relation
from mpcnode.jobs.query.scope import Columns, Scope
from mpcnode.jobs.query.syntax import conjuncts, unsupported


def make_plan(sql: str, columns: Columns, exact: bool) -> Plan:
    selects, query = syntax.selects_of(syntax.parse(sql))
    if len({len(select.selects) for select in selects}) > 1:
        raise InputError("The SELECTs of a UNION ALL must have equally many columns.")
    plan = Plan([], query, [each.copy() for each in selects[0].selects], {})
    plan.blocks = [_plan_block(Scope(columns, plan.claimed, exact), select) for select in selects]
    return plan


def _plan_block(scope: Scope, select: exp.Select) -> Block:
    if not syntax.is_aggregating(select) or any(each.is_star for each in select.selects):
        raise unsupported(select, "would open single rows. Select counts, sums or means, by group.")
    clauses = {
        "expressions",
        "from_",
        "joins",
        "where",
        "group",
        "having",
        "order",
        "limit",
        "offset",
        "distinct",
    }
    if others := [value for name, value in select.args.items() if value and name not in clauses]:
        raise unsupported(
            others[0][0] if isinstance(others[0], list) else others[0], "is not supported here."
        )
    joins = add_relations(scope, select)
    for part in [part for conditions in joins for part in conditions] + [
        v for n, v in select.args.items() if n == "where" and v
    ]:
        scope.qualify(part, scope.block.relations)
    where = conjuncts(select.args.get("where"))
    for relation, conditions in zip(scope.block.relations[1:], joins, strict=True):
        where = join(scope, relation, conditions, where)
    for condition in where:
        require(scope, with_semi_joins(scope, condition, is_required=True))
    add_outputs(scope, select)
    if len(scope.block.relations) == 1:
        _stack(scope)
    return scope.block


def _stack(scope: Scope) -> None:
    """Without a join, each branch of a UNION ALL across parties is a relation of its own."""
    whole, scope.block.is_stacked = scope.block.relations[0], True
    if len(syntax.owners_of(whole.source)) == 1:
        return
    branches = syntax.branches_of(whole.source.this)
    if any(len(syntax.owners_of(branch)) != 1 for branch in branches):
        raise unsupported(whole.source, "must be a UNION ALL of SELECTs that each read one party's table.")
    names = [exp.to_identifier(name, quoted=True) for name in syntax.outputs_of(whole.source)]
    if syntax.has_star(whole.source):
        names = []
    scope.block.relations = [
        Relation(
            number,
            exp.Subquery(
                this=branch.copy(),
                alias=exp.TableAlias(this=exp.to_identifier(whole.alias), columns=names),
            ),
            "inner",
            filters=whole.filters,
            leaves=whole.leaves,
            groups=whole.groups,
        )
        for number, branch in enumerate(branches)
    ]
    scope.block.groups = [(scope.block.relations[0], place) for _, place in scope.block.groups]
