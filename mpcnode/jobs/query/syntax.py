"""From the text of a query to its aggregating SELECTs, each with only tables and their joins below it."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TypeVar

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from mpcnode.errors import InputError
from mpcnode.text import printable, quoted

Syntax = exp.Expr
FromItem = exp.Expr  # a table or a subquery in FROM

MAX_NODES = 5000  # once CTEs and aliases are written out
MAX_DEPTH = 100
_DIALECT = "duckdb"
_PARTS_OF_AN_ITEM = {"this", "alias", "db", "catalog", "with_"}
_ROW_GENERATORS = (exp.GenerateSeries, exp.Unnest)

_Node = TypeVar("_Node", bound=exp.Expr)

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # its warnings quote a partner's text


def unsupported(clause: Syntax | str, mend: str) -> InputError:
    return InputError(f"{quoted(clause if isinstance(clause, str) else text_of(clause), 120)} {mend}")


def text_of(node: Syntax) -> str:
    return node.sql(_DIALECT, comments=False, unsupported_level=ErrorLevel.IGNORE)


def identity_of(node: Syntax) -> str:
    """Equal for expressions that differ only in the case or quoting of names, or in outer brackets."""
    return normalize_identifiers(node.unnest().copy(), _DIALECT).sql(_DIALECT, identify=True)


def spelled(sql: str) -> str:
    return text_of(parse(sql))


def parse(sql: str) -> Syntax:
    try:
        statements = [
            statement
            for statement in sqlglot.parse(sql, _DIALECT)
            if not isinstance(statement, exp.Semicolon | None)
        ]
    except (SqlglotError, RecursionError) as error:
        where = next(iter(getattr(error, "errors", ())), None)
        near = f" near {quoted(str(where['highlight']))} in line {where['line']}" if where else ""
        raise InputError(
            f"The query cannot be read{near}. Check its syntax, and keep its nesting shallow."
        ) from None
    if len(statements) != 1 or not isinstance(query := statements[0], exp.Query):
        raise InputError("Give exactly one SELECT statement.")
    return _within_limits(query)


def selects_of(query: Syntax) -> tuple[list[exp.Select], Syntax]:
    """The SELECTs that a query's result is the UNION ALL of, and the query with its CTEs written out."""
    # The rules for noise and for offers look for clauses on SELECTs, so none may stand anywhere else.
    for item in query.find_all(exp.Table, exp.Subquery):
        clauses = {name for name, value in item.args.items() if value} - _PARTS_OF_AN_ITEM
        if clauses or (isinstance(item, exp.Subquery) and not isinstance(item.this, exp.Query)):
            raise unsupported(
                item, "is not supported. Inside brackets, write a whole SELECT with all its clauses."
            )
    query = _without_ctes(query.copy(), {}).unnest()
    for table in query.find_all(exp.Table):
        if table.db or not isinstance(table.this, (exp.Identifier, *_ROW_GENERATORS)):
            raise unsupported(table, "is no party's table. A query can read nothing else.")
    return [_flattened(_with_plain_references(select)) for select in branches_of(query)], query


def branches_of(query: Syntax) -> list[exp.Select]:
    if isinstance(query := query.unnest(), exp.Select):
        return [query]
    is_inner = query.parent is not None and isinstance(query.parent, exp.Subquery | exp.Union)
    if not isinstance(query, exp.Union) or query.args.get("distinct") or query.args.get("by_name"):
        raise unsupported(query, "is not supported across parties. Combine SELECTs with UNION ALL.")
    if is_inner and (query.args.get("limit") or query.args.get("offset")):
        raise unsupported(query, "limits rows of several parties. Leave out the inner LIMIT.")
    return branches_of(query.this) + branches_of(query.expression)


def owners_of(node: Syntax) -> set[str]:
    return {
        table.name.lower() for table in node.find_all(exp.Table) if isinstance(table.this, exp.Identifier)
    }


def sources_of(select: Syntax) -> list[FromItem]:
    first = [select.args["from_"].this] if select.args.get("from_") else []
    return first + [join.this for join in select.args.get("joins") or ()]


def conjuncts(condition: Syntax | None) -> list[Syntax]:
    if condition is None:
        return []
    if isinstance(condition, exp.Where | exp.Having | exp.Paren):
        return conjuncts(condition.this)
    return (
        conjuncts(condition.this) + conjuncts(condition.expression)
        if isinstance(condition, exp.And)
        else [condition]
    )


def outside_subqueries(node: Syntax) -> Iterator[Syntax]:
    """`node` and all below it, down to and including the top of each subquery."""
    return node.walk(prune=lambda part: part is not node and isinstance(part, exp.Query))


def is_aggregate(node: Syntax) -> bool:
    is_call = isinstance(node, exp.AggFunc) or (
        isinstance(node, exp.Anonymous) and node.name.lower() == "mean"
    )
    return is_call and not (isinstance(node.parent, exp.Window) and node.arg_key == "this")


def is_aggregating(select: Syntax) -> bool:
    return bool(select.args.get("group")) or any(map(is_aggregate, outside_subqueries(select)))


def outputs_of(source: FromItem) -> dict[str, int]:
    """The place of each column that a subquery names."""
    if not isinstance(query := source.unnest(), exp.Query):
        return {}
    names = [each.alias_or_name for each in query.selects]
    renamed = source.alias_column_names
    names = [name.lower() for name in [*renamed, *names[len(renamed) :]]]
    if repeated := [name for name, count in Counter(names).items() if count > 1 and name not in ("", "*")]:
        raise unsupported(repeated[0], "names two columns of one subquery. Give one another alias.")
    return {name: place for place, name in enumerate(names) if name != "*"}


def has_star(source: FromItem) -> bool:
    """Whether it also has columns that only its owner can list."""
    return not isinstance(query := source.unnest(), exp.Query) or any(each.is_star for each in query.selects)


def substituted(node: _Node, replacements: Mapping[str, Syntax], table: str = "") -> _Node:
    """Write out the columns of these names, where they are bare or of this table."""
    node = node.copy()
    for column in [part for part in outside_subqueries(node) if isinstance(part, exp.Column)]:
        if column.table.lower() in ("", table.lower()) and (new := replacements.get(column.name.lower())):
            new = new.copy() if isinstance(new, exp.Column | exp.Func) else exp.paren(new)
            node = new if column is node else (column.replace(new), node)[1]  # type: ignore[assignment]
    return _within_limits(node)


def _within_limits(node: _Node) -> _Node:
    depths = {id(node.parent): 0}
    for count, part in enumerate(node.walk()):
        depths[id(part)] = depths[id(part.parent)] + 1
        if count > MAX_NODES or depths[id(part)] > MAX_DEPTH:
            raise InputError(f"The query has over {MAX_NODES:,} parts or {MAX_DEPTH} levels. Simplify it.")
    return node


def _without_ctes(node: Syntax, named: Mapping[str, exp.CTE]) -> Syntax:
    if isinstance(node, exp.Table) and not node.db and (cte := named.get(node.name.lower())):
        alias = cte.args["alias"].copy()
        alias.set("this", exp.to_identifier(node.alias_or_name))
        return exp.Subquery(this=cte.this.copy(), alias=alias)
    if clause := node.args.pop("with_", None):
        if clause.args.get("recursive"):
            raise unsupported("WITH RECURSIVE", "is not supported.")
        for cte in clause.expressions:
            cte.set("this", _within_limits(_without_ctes(cte.this, named)))
            named = {**named, cte.alias.lower(): cte}
    for child in list(node.iter_expressions()):
        if (new := _without_ctes(child, named)) is not child:
            child.replace(new)
            _within_limits(node)
    return node


def _with_plain_references(select: exp.Select) -> exp.Select:
    """Write out the places, aliases and ALL that GROUP BY, HAVING and ORDER BY refer to."""
    select = select.copy()
    outputs = [each.unalias() for each in select.selects]
    aliases = {each.alias.lower(): each.unalias() for each in select.selects if each.alias}
    # Where an alias is also a column that it is made of, grouping and aggregates mean the column.
    unshadowed = {
        n: e for n, e in aliases.items() if n not in (c.name.lower() for c in e.find_all(exp.Column))
    }

    def plain(node: Syntax, names: Mapping[str, Syntax]) -> Syntax:
        if not (isinstance(node, exp.Literal) and node.is_int):
            return substituted(node, names if isinstance(node, exp.Column) else unshadowed)
        if not 1 <= int(node.name) <= len(outputs):
            raise unsupported(node, "is not the place of a selected column.")
        return outputs[int(node.name) - 1].copy()

    keys = [each for each in outputs if each.find(exp.Column) and not any(map(is_aggregate, each.walk()))]
    group = select.args.get("group")
    if (
        (distinct := select.args.get("distinct"))
        and not distinct.args.get("on")
        and not is_aggregating(select)
    ):
        select.set("group", exp.Group(expressions=[key.copy() for key in keys]))
    elif group:
        if group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
            raise unsupported(group, "is not supported. Combine a SELECT for each level with UNION ALL.")
        named = keys if group.args.get("all") else [plain(each, unshadowed) for each in group.expressions]
        select.set("group", exp.Group(expressions=[each.copy() for each in named]))
    if having := select.args.get("having"):
        select.set("having", substituted(having, unshadowed))
    if (order := select.args.get("order")) and not any(each.is_star for each in outputs):
        first = order.expressions[0]
        if isinstance(first.this, exp.Var):  # ALL
            order.set("expressions", [exp.Ordered(**{**first.args, "this": each.copy()}) for each in outputs])
        for ordered in order.expressions:
            ordered.set("this", plain(ordered.this, aliases))
    return select


def _flattened(select: exp.Select) -> exp.Select:
    """Merge a SELECT with the subquery that it reads, for as long as that one spans parties or aggregates."""
    sources = sources_of(select)
    inner = sources[0].unnest() if sources else None
    is_wrapper = len(sources) == 1 and not is_aggregating(select)
    if not isinstance(inner, exp.Select) or (len(owners_of(inner)) < 2 and not is_wrapper):
        return select
    inner = _flattened(_with_plain_references(inner))
    if (
        inner.args.get("limit")
        or inner.args.get("offset")
        or inner.find(exp.Window)
        or inner.args.get("distinct")
    ):
        raise unsupported(sources[0], "cannot have LIMIT, DISTINCT or a window. Move it to the outer SELECT.")
    if is_aggregating(inner) and not is_wrapper:
        raise unsupported(
            sources[0], "aggregates several parties' rows, so it cannot be joined or aggregated again."
        )

    alias, columns = (
        sources[0].alias,
        {n: inner.selects[at].unalias() for n, at in outputs_of(sources[0]).items()},
    )
    merged = select.copy()
    merged.set("from_", None)
    if any(each.is_star for each in select.selects):
        merged.set("expressions", [exp.column(name, quoted=True) for name in columns])
    merged.set(
        "expressions", [exp.alias_(e, e.name) if isinstance(e, exp.Column) else e for e in merged.selects]
    )
    merged = substituted(merged, columns, alias)
    for column in outside_subqueries(merged):  # what is left came through a star
        if isinstance(column, exp.Column) and column.table.lower() == alias.lower() not in _aliases(inner):
            column.set("table", None)
    merged.set("from_", inner.args.get("from_"))
    merged.set("joins", [*(inner.args.get("joins") or ()), *(merged.args.get("joins") or ())])
    outer_conditions = conjuncts(merged.args.pop("where", None))
    merged = merged.where(*conjuncts(inner.args.get("where")))
    if not is_aggregating(inner):
        return merged.where(*outer_conditions)
    merged.set("group", inner.args.get("group"))
    return merged.having(*conjuncts(inner.args.get("having")), *outer_conditions)


def _aliases(select: Syntax) -> set[str]:
    return {source.alias_or_name.lower() for source in sources_of(select)}


def describe_error(error: Exception) -> str:
    return printable(str(error).partition("\n")[0][:300]).rstrip(".!")
