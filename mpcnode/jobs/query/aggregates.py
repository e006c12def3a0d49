"""Plans SELECT and GROUP BY: the groups, and the figures that each aggregate is made of."""

from __future__ import annotations

from sqlglot import exp

from mpcnode.jobs.query import syntax
from mpcnode.jobs.query.joins import with_semi_joins
from mpcnode.jobs.query.operators import is_constant
from mpcnode.jobs.query.plan import EVERY_ROW, Call, Figure
from mpcnode.jobs.query.scope import Scope
from mpcnode.jobs.query.syntax import Syntax, conjuncts, identity_of, unsupported

_CALLS: dict[type, str] = {
    exp.Count: "count",
    exp.Sum: "sum",
    exp.Avg: "avg",
    exp.Anonymous: "avg",
    exp.Variance: "variance",
    exp.Stddev: "stddev",
    exp.StddevSamp: "stddev",
    exp.Min: "min",
    exp.Max: "max",
}


def add_outputs(scope: Scope, select: exp.Select) -> None:
    block, outer = scope.block, select.copy()
    grouping = outer.args.pop("group", None) or exp.Group()
    for name in ("from_", "joins", "where"):
        outer.set(name, None)
    scope.qualify(outer, scope.block.relations)
    scope.qualify(grouping, scope.block.relations)
    groups = list({identity_of(each): each for each in grouping.expressions}.values())
    for group in groups:
        homes = scope.homes(group) or {scope.block.relations[0]}
        if len(homes) > 1 or group.find(exp.Query):
            raise unsupported(group, "must be of one table's columns, to be grouped by.")
        home = homes.pop()
        if (
            any(
                identity_of(group) == identity_of(key)
                for keys in home.keys.values()
                for key in keys
                if len(keys) == 1
            )
            and len(block.key_numbers) == 1
        ):
            raise unsupported(group, "is the key of the join, so grouping by it would open single ids.")
        block.groups.append((home, len(home.groups)))
        home.groups.append(group)
    places, calls = {identity_of(group): place for place, group in enumerate(groups)}, dict[str, int]()

    def opened(node: Syntax) -> Syntax:
        if isinstance(node, exp.Condition) and identity_of(node) in places:
            return exp.column(f"g{places[identity_of(node)]}")
        if syntax.is_aggregate(node.this if isinstance(node, exp.Filter) else node):
            if calls.setdefault(identity_of(node), len(calls)) == len(block.calls):
                block.calls.append(_call(scope, node.copy()))
            return exp.column(f"a{calls[identity_of(node)]}")
        if isinstance(node, exp.Column) or (isinstance(node, exp.Query) and node.parent):
            raise unsupported(node, "would open single rows. Group by it, or put it in an aggregate.")
        return node

    block.outer = outer.transform(opened).assert_is(exp.Select)
    block.outer = block.outer.where(*conjuncts(block.outer.args.pop("having", None)))


def _call(scope: Scope, node: Syntax) -> Call:
    condition = None
    if isinstance(node, exp.Filter):
        node, condition = node.this, node.expression.this
    if isinstance(node, exp.CountIf):
        node, condition = exp.Count(), exp.and_(node.this, condition)
    argument = node.expressions[0] if isinstance(node, exp.Anonymous) and node.expressions else node.this
    kind, is_distinct = _CALLS.get(type(node)), isinstance(argument, exp.Distinct)
    if kind is None or (kind in ("min", "max") and not scope.is_exact) or (is_distinct and kind != "count"):
        mend = (
            "shows one row's value, so it needs --exact." if kind in ("min", "max") else "is not supported."
        )
        raise unsupported(node, f"{mend} Use COUNT, SUM, AVG, VAR_SAMP or STDDEV.")
    if isinstance(argument, exp.Distinct):
        argument = argument.expressions[0] if len(argument.expressions) == 1 else argument
        if not _is_key(scope, argument):
            raise unsupported(node, "must count the key of the join.")
        if isinstance(argument, exp.Column) and scope.block.only_adds_rows:
            argument = None  # every row has a key, so this is the count of ids that is made anyway
    if argument is None or isinstance(argument, exp.Star):
        argument = EVERY_ROW
    if condition is not None:
        argument = exp.case().when(condition, argument)
    argument = with_semi_joins(scope, argument)
    is_filled = (
        EVERY_ROW
        if argument == EVERY_ROW
        else exp.case().when(scope.above_leaves(argument.is_(exp.null()).not_()), EVERY_ROW)
    )
    if kind == "count":
        return Call(kind, {"count": Figure("distinct" if is_distinct else "count", is_filled)})
    value = scope.above_leaves(argument, "value")
    value = scope.block.relations[0].leaf(value, "value") if is_constant(value) else value
    figures = {"value": Figure("min" if kind == "min" else "max" if kind == "max" else "sum", value)}
    if kind in ("avg", "variance", "stddev"):
        figures["count"] = Figure("count", value)
    elif scope.is_exact:
        figures["any"] = Figure("any", value)
    if kind in ("variance", "stddev"):
        figures["squares"] = Figure("sum", exp.Mul(this=value.copy(), expression=value.copy()))
    return Call(kind, figures)


def _is_key(scope: Scope, node: Syntax) -> bool:
    """Whether it is the join's one key wherever it is not NULL."""
    if isinstance(node, exp.Case | exp.If):
        results = [each.args["true"] for each in node.args.get("ifs", [node])]
        results += [node.args.get("default") or node.args.get("false") or exp.null()]
        return all(isinstance(each, exp.Null) or _is_key(scope, each) for each in results)
    keys = (each for relation in scope.block.relations for each in relation.keys.values())
    return len(scope.block.key_numbers) == 1 and [identity_of(node)] in (
        [*map(identity_of, each)] for each in keys
    )
