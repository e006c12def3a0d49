"""What a query may not do under noise, or when it is a partner's own."""

from collections.abc import Collection

from sqlglot import exp

from mpcnode.errors import InputError
from mpcnode.jobs.query import QueryOptions, syntax
from mpcnode.jobs.query.lineage import base_columns, in_base_columns, is_row_by_row
from mpcnode.jobs.query.operators import ACROSS
from mpcnode.jobs.query.plan import Plan, Relation
from mpcnode.jobs.query.syntax import FromItem, Syntax, identity_of, unsupported
from mpcnode.tables.header import name_key

MAX_PARTNERS_NODES = 500

_MIXES_IDS = "makes a value depend on several ids' rows, so it needs --exact."
_ACROSS_ROWS = (exp.Window, exp.Limit, exp.Offset, exp.Fetch, exp.TableSample, exp.Pivot, exp.Lateral)
_GENERATORS = (exp.Explode, exp.Unnest, exp.GenerateSeries, exp.Values)
_PARTNERS = (
    *ACROSS,
    exp.Column,
    exp.Identifier,
    exp.Literal,
    exp.Null,
    exp.Boolean,
    exp.Paren,
    exp.Between,
    exp.In,
)


def check_one_id_at_a_time(plan: Plan) -> None:
    """Noise hides an id only if that id's rows decide nothing about any other's."""
    for block in plan.blocks:
        if len(block.key_numbers) > 1:
            raise InputError(
                "The query joins on several different keys, so no one id bounds a row. It needs --exact."
            )
        for relation in block.relations:
            for expression in expressions_of(relation):
                if found := expression.find(exp.Query, *_ACROSS_ROWS, *_GENERATORS):
                    raise unsupported(found, _MIXES_IDS)
            keys = [
                in_base_columns(key, [relation.source]) for each in relation.keys.values() for key in each
            ]
            if not all(map(is_row_by_row, keys)):
                raise unsupported(relation.source, _MIXES_IDS)
            _check_subqueries(relation, list(map(identity_of, keys)))


def check_partners_query(plan: Plan, party: str, options: QueryOptions, columns: Collection[str]) -> None:
    """Keep a partner's own query to simple operators, and each of the offered `columns` to its listed use."""
    if sum(1 for _ in plan.query.walk()) > MAX_PARTNERS_NODES:
        raise InputError(
            f"A query against an offer may have at most {MAX_PARTNERS_NODES} parts. Simplify it."
        )
    for block in plan.blocks:
        if found := block.outer.find(exp.Window, exp.Anonymous, exp.Repeat, exp.Pad, *_GENERATORS):
            raise unsupported(found, "is not allowed in a query against an offer.")
        for relation in block.relations:
            if relation.owner == party:
                _check_offered_relation(relation, options, columns)


def expressions_of(relation: Relation) -> list[Syntax]:
    keys = [key for each in relation.keys.values() for key in each]
    return [*keys, *relation.filters, *relation.groups, *(leaf.expression for leaf in relation.leaves)]


def _check_subqueries(relation: Relation, keys: list[str]) -> None:
    source = relation.source
    if found := source.find(*_ACROSS_ROWS, *_GENERATORS):
        raise unsupported(found, _MIXES_IDS)
    for query in source.find_all(exp.Query):
        is_table = query is source or isinstance(query.parent, exp.From | exp.Join | exp.Subquery | exp.Union)
        is_merging = query.args.get("distinct") or isinstance(query, exp.Except | exp.Intersect)
        picks_a_row = isinstance(distinct := query.args.get("distinct"), exp.Distinct) and distinct.args.get(
            "on"
        )
        if not is_table or picks_a_row or (not keys and (is_merging or syntax.is_aggregating(query))):
            raise unsupported(query, _MIXES_IDS)
        for join in query.args.get("joins") or ():
            sources = syntax.sources_of(query)
            pairs = [
                (exp.column(n.name, sources[0].alias_or_name), exp.column(n.name, join.this.alias_or_name))
                for n in join.args.get("using") or ()
            ]
            pairs += [
                (each.this, each.expression)
                for each in syntax.conjuncts(join.args.get("on"))
                if isinstance(each, exp.EQ)
            ]
            tied = [
                {identity_of(in_base_columns(side, sources)) for side in pair}
                for pair in pairs
                if sum(
                    join.this.alias_or_name.lower() in (c.table.lower() for c in side.find_all(exp.Column))
                    for side in pair
                )
                == 1
            ]
            if not keys or not all({key} in tied for key in keys):
                raise unsupported(join, f"is not on the key. It {_MIXES_IDS}")


def _check_offered_relation(relation: Relation, options: QueryOptions, columns: Collection[str]) -> None:
    select = relation.source.unnest()
    inner_sources, outputs, inner_tests = [], [], []
    if not isinstance(select, exp.Table):
        clauses = {name for name, value in select.args.items() if value}
        inner_sources = syntax.sources_of(select)
        if (
            not isinstance(select, exp.Select)
            or not clauses <= {"expressions", "from_", "where", "distinct"}
            or not isinstance(inner_sources[0], exp.Table)
            or (relation.keys and relation.role != "semi")
        ):
            raise unsupported(relation.source, "is not allowed against an offer. Join the table itself.")
        outputs, inner_tests = select.expressions, syntax.conjuncts(select.args.get("where"))
    for expression in [*outputs, *inner_tests, *expressions_of(relation)]:
        _check_operators(expression.unalias())
    # The engine would take any other name for an alias, and so for whatever that stands for.
    for column in (column for part in [*outputs, *inner_tests] for column in part.find_all(exp.Column)):
        if column.name.lower() not in columns:
            raise unsupported(column, "is not a column that the offer lets be used in this way.")

    groups, summed = _keys_of(options.may_group), _keys_of(options.may_aggregate)
    keys = [key for each in relation.keys.values() for key in each]
    for nodes, allowed, use in (
        (keys, _keys_of(options.may_join), "joined on"),
        (relation.groups, groups, "grouped by"),
    ):
        for node in nodes:
            column = in_base_columns(node, [relation.source])
            if not isinstance(column, exp.Column) or name_key(column.name) not in allowed:
                raise unsupported(node, f"is not a column that the offer lets be {use}.")
    usable = groups | summed
    computed = [each for output in outputs if not isinstance(each := output.unalias().unnest(), exp.Column)]
    for expression in [*computed, *inner_tests]:
        _check_columns(expression, inner_sources, usable, usable)
    for test in relation.filters:
        _check_columns(test, [relation.source], usable, usable)
    for leaf in relation.leaves:
        _check_columns(leaf.expression, [relation.source], summed if leaf.use == "value" else usable, usable)


def _check_operators(expression: Syntax) -> None:
    def is_date(node: Syntax) -> bool:
        return isinstance(node, exp.Cast) and node.this.is_string and node.to.is_type("date")

    for node in expression.walk(prune=is_date):
        if not isinstance(node, _PARTNERS) and not is_date(node):
            raise unsupported(node, "is not allowed in a query against an offer.")


def _check_columns(node: Syntax, sources: list[FromItem], as_values: set[str], in_tests: set[str]) -> None:
    """A key may only be asked whether it is there: comparing it would single out a row."""
    for column in node.find_all(exp.Column):
        allowed = in_tests if column.find_ancestor(exp.Predicate) else as_values
        own = in_base_columns(column, sources)
        asks_if_null = (
            isinstance(own, exp.Column)
            and isinstance(column.parent, exp.Is)
            and isinstance(column.parent.expression, exp.Null)
        )
        if not is_row_by_row(own) or not (asks_if_null or set(map(name_key, base_columns(own))) <= allowed):
            raise unsupported(column, "is not a column that the offer lets be used in this way.")


def _keys_of(names: Collection[str] | None) -> set[str]:
    return set(map(name_key, names or ()))
