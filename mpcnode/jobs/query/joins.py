"""Plans FROM and WHERE: the relations, their keys, and the joins that IN and EXISTS stand for."""

from __future__ import annotations

from sqlglot import exp

from mpcnode.jobs.query import syntax
from mpcnode.jobs.query.plan import Relation
from mpcnode.jobs.query.scope import Scope
from mpcnode.jobs.query.syntax import Syntax, conjuncts, identity_of, outside_subqueries, unsupported


def add_relations(scope: Scope, select: exp.Select) -> list[list[Syntax]]:
    """Returns the conditions of each join."""
    sources, joins = syntax.sources_of(select), select.args.get("joins") or []
    if not sources:
        raise unsupported(select, "reads no table.")
    if len(joins) == 1 and joins[0].side == "RIGHT":
        sources.reverse()
    for source, clause in zip(sources, [exp.Join(), *joins], strict=True):
        is_supported = clause.side in ("", "LEFT") or (clause.side == "RIGHT" and len(joins) == 1)
        if not is_supported or clause.kind not in ("", "INNER", "OUTER") or clause.method:
            raise unsupported(clause, "is not supported. Use an inner or left join on equal keys.")
        if not syntax.owners_of(source) or (len(syntax.owners_of(source)) > 1 and joins):
            raise unsupported(source, "must be one party's table or subquery, to be joined.")
        source = source.copy()
        if not source.alias:
            source.set(
                "alias",
                exp.TableAlias(this=exp.to_identifier(source.name or f"_{len(scope.block.relations)}")),
            )
        if source.alias.lower() in (relation.alias for relation in scope.block.relations):
            raise unsupported(source.alias, "names two tables. Give one another alias.")
        scope.block.relations.append(
            Relation(len(scope.block.relations), source, "left" if clause.side else "inner")
        )
    conditions = []
    for relation, clause in zip(scope.block.relations[1:], joins, strict=True):
        conditions.append([each.copy() for each in conjuncts(clause.args.get("on"))])
        for name in clause.args.get("using") or ():
            other = scope.merged.setdefault(name.name.lower(), scope.block.relations[0])
            conditions[-1].append(
                exp.column(name.name, other.alias).eq(exp.column(name.name, relation.alias))
            )
    return conditions


def join(scope: Scope, relation: Relation, on: list[Syntax], where: list[Syntax]) -> list[Syntax]:
    """Take the keys from ON, or else from WHERE. Returns the conditions that are left for WHERE."""
    if not _take_keys(scope, relation, on) and (
        relation.role == "left" or not _take_keys(scope, relation, where)
    ):
        raise unsupported(
            relation.source,
            "must be joined on equal keys. To match on either of two keys, or on similar ones, "
            "get link ids from fuzzy-intersect first.",
        )
    if relation.role == "inner":
        return where + on
    scope.block.only_adds_rows = False
    relation.filters += [each for each in on if scope.homes(each) == {relation}]
    relation.conditions += [scope.above_leaves(each) for each in on if scope.homes(each) != {relation}]
    return where


def require(scope: Scope, condition: Syntax) -> None:
    homes = scope.homes(condition) or {scope.block.relations[0]}
    if len(homes) == 1 and (home := homes.pop()).role == "inner":
        home.filters.append(condition)
    else:
        scope.block.conditions.append(scope.above_leaves(condition))


def with_semi_joins(scope: Scope, node: Syntax, is_required: bool = False) -> Syntax:
    """Turn each IN or EXISTS that reads another party's rows into a relation, and a flag for its keys."""
    top = exp.paren(node)
    for test in [part for part in outside_subqueries(top) if isinstance(part, exp.In | exp.Exists)]:
        query = test.this if isinstance(test, exp.Exists) else test.args.get("query")
        if query is None or not (
            flag := _semi_join(scope, test, query.unnest(), is_required and test is top.this)
        ):
            continue
        test.replace(flag)
    return top.this  # type: ignore[no-any-return]


def _take_keys(scope: Scope, relation: Relation, conditions: list[Syntax]) -> bool:
    pairs: dict[Relation, list[tuple[Syntax, Syntax, Syntax]]] = {}
    for equality in (each for each in conditions if isinstance(each, exp.EQ)):
        for mine, theirs in ((equality.this, equality.expression), (equality.expression, equality.this)):
            homes = scope.homes(theirs)
            if (
                scope.homes(mine) == {relation}
                and len(homes) == 1
                and min(r.number for r in homes) < relation.number
            ):
                pairs.setdefault(homes.pop(), []).append((mine, theirs, equality))
    for other, found in pairs.items():
        found.sort(key=lambda pair: identity_of(pair[1]))
        _link(scope, relation, [pair[0] for pair in found], other, [pair[1] for pair in found])
        conditions[:] = [each for each in conditions if not any(each is pair[2] for pair in found)]
        if other.role == "left":  # a row that it did not match has no key
            conditions += [pair[1].copy().is_(exp.null()).not_() for pair in found]
        return True
    return False


def _link(
    scope: Scope, relation: Relation, keys: list[Syntax], other: Relation, other_keys: list[Syntax]
) -> None:
    known = {tuple(map(identity_of, each)): number for number, each in other.keys.items()}
    number = known.get(tuple(map(identity_of, other_keys)), len(scope.block.key_numbers))
    relation.keys[number], other.keys[number] = (
        [key.copy() for key in keys],
        [key.copy() for key in other_keys],
    )


def _semi_join(scope: Scope, test: Syntax, query: Syntax, is_required: bool) -> Syntax | None:
    alias = exp.to_identifier(f"_{len(scope.block.relations)}")
    relation = Relation(
        len(scope.block.relations), exp.Subquery(this=query.copy(), alias=exp.TableAlias(this=alias)), "semi"
    )
    if len(syntax.owners_of(query)) > 1:
        raise unsupported(query, "must read one party's table only.")
    misfits: list[Syntax] = []
    if isinstance(test, exp.In):
        outer_keys = test.this.expressions if isinstance(test.this, exp.Tuple) else [test.this]
    else:
        outer_keys, misfits = _decorrelate(scope, relation)
    homes = set().union(*map(scope.homes, outer_keys))
    is_local = all(home.owner == relation.owner for home in homes)
    if misfits and not (is_local and relation.owner in (r.owner for r in scope.block.relations)):
        raise unsupported(
            misfits[0],
            "cannot stand inside EXISTS, which takes equal keys and its own table's filters. Use a join.",
        )
    if is_local:
        return None
    if len(homes) > 1 or (len(outer_keys) > 1 and isinstance(test, exp.In) and not is_required):
        raise unsupported(
            test, "must test keys of one table; and only one key, unless it stands alone in WHERE."
        )
    names = [exp.to_identifier(f"key{place}") for place in range(len(outer_keys))]
    relation.source.args["alias"].set("columns", names)
    keys: list[Syntax] = [exp.column(name, alias) for name in names]
    _link(scope, relation, keys, homes.pop(), outer_keys)
    scope.block.relations.append(relation)
    scope.block.only_adds_rows &= is_required

    lacks_key = exp.or_(*(key.copy().is_(exp.null()) for key in outer_keys))
    is_found = exp.and_(exp.Placeholder(this=str(relation.number)), lacks_key.not_())
    if is_required or isinstance(test, exp.Exists):
        return exp.paren(is_found)
    if scope.is_exact:  # otherwise one row with an empty key would decide the fate of all others
        counting = exp.select().from_(relation.source.copy())
        rows, filled = (
            counting.select(exp.Count(this=what)).subquery() for what in (exp.Star(), keys[0].copy())
        )
        has_rows, has_nulls = (
            exp.Placeholder(this=str(relation.number), kind=relation.leaf(e, "compared").name)
            for e in (rows > 0, rows > filled)
        )
        lacks_key = exp.and_(has_rows, exp.or_(lacks_key, has_nulls))
    return exp.case().when(is_found, exp.true()).when(lacks_key, exp.null()).else_(exp.false())


def _decorrelate(scope: Scope, relation: Relation) -> tuple[list[Syntax], list[Syntax]]:
    """Make the subquery of EXISTS select its own side of each equality with the outer query.

    Returns the outer sides, and the parts that would lose their meaning in the new subquery.
    """
    select = relation.source.this
    if (
        not isinstance(select, exp.Select)
        or len(syntax.sources_of(select)) != 1
        or syntax.is_aggregating(select)
    ):
        return [], []
    limit = select.args.get("limit")
    if (
        isinstance(limit, exp.Limit)
        and limit.expression.is_int
        and limit.expression.to_py() > 0
        and not limit.args.get("limit_options")
    ):
        select.set("limit", None)  # one row is all that EXISTS asks for
    select.set("distinct", None)
    select.set("order", None)
    misfits = [
        part
        for name, part in select.args.items()
        if name not in ("from_", "where") and isinstance(part, exp.Expr)
    ]
    inner, own, keys = Relation(-1, syntax.sources_of(select)[0], "inner"), [], []
    for condition in conjuncts(select.args.pop("where", None)):
        scope.qualify(condition, [inner, *(r for r in scope.block.relations if r.alias != inner.alias)])
        sides = [condition.this, condition.expression] if isinstance(condition, exp.EQ) else [condition]
        tables = [{column.table == inner.alias for column in side.find_all(exp.Column)} for side in sides]
        if tables in ([{True}, {False}], [{False}, {True}]):
            keys.append(sides if tables[0] == {True} else sides[::-1])
        elif all(False not in each for each in tables):
            own.append(condition)
        else:
            misfits.append(condition)
    relation.source.set("this", select.select(*(mine for mine, _ in keys), append=False).where(*own))
    return [theirs for _, theirs in keys], misfits
