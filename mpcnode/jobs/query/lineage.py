"""What a relation's expressions are made of, in terms of its owner's own columns."""

from sqlglot import exp

from mpcnode.jobs.query import syntax
from mpcnode.jobs.query.syntax import FromItem, Syntax

UNKNOWN = "unknown"


def in_base_columns(expression: Syntax, sources: list[FromItem]) -> Syntax:
    """Write out subqueries' columns. One with several origins becomes their COALESCE."""

    def expand(node: Syntax) -> Syntax:
        if isinstance(node, exp.Query):
            return exp.Anonymous(this=UNKNOWN)
        if not isinstance(node, exp.Column):
            return node
        name, table = node.name.lower(), node.table.lower()
        named = [source for source in sources if table in ("", source.alias_or_name.lower())]
        origins = [origin for source in named for origin in _origins(name, source)]
        if len(origins) != 1:
            return (
                exp.Coalesce(this=origins[0], expressions=origins[1:])
                if origins
                else exp.Anonymous(this=UNKNOWN)
            )
        return origins[0]

    return (
        expression.unalias().unnest().transform(expand)
        if not isinstance(expression, exp.Query)
        else expand(expression)
    )


def base_columns(expression: Syntax) -> list[str]:
    return list(dict.fromkeys(column.name.lower() for column in expression.find_all(exp.Column)))


def is_row_by_row(expression: Syntax) -> bool:
    """Whether it is a function of one row's cells."""
    return not any(
        isinstance(part, exp.AggFunc | exp.Window | exp.Explode | exp.Rand | exp.Uuid) or part.name == UNKNOWN
        for part in expression.walk()
        if isinstance(part, exp.Func | exp.Window)
    )


def _origins(name: str, source: FromItem) -> list[Syntax]:
    if (
        isinstance(source, exp.Table)
        and isinstance(source.this, exp.Identifier)
        and not source.alias_column_names
    ):
        return [exp.column(name, quoted=True)]
    query, place = source.unnest(), syntax.outputs_of(source).get(name)
    if not isinstance(query, exp.Query) or (place is None and not syntax.has_star(source)):
        return []
    selects = [
        part
        for part in query.walk(prune=lambda part: isinstance(part, exp.Select))
        if isinstance(part, exp.Select)
    ]
    if any(
        any(star.args.values())
        for select in selects
        for each in select.selects
        if isinstance(star := each, exp.Star)
    ):
        return [exp.Anonymous(this=UNKNOWN)]  # REPLACE or RENAME
    picked = [
        exp.column(name, quoted=True)
        if place is None
        else select.selects[min(place, len(select.selects) - 1)]
        for select in selects
    ]
    return [
        in_base_columns(each, syntax.sources_of(select)) for each, select in zip(picked, selects, strict=True)
    ]
