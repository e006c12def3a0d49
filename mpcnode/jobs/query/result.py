"""From the opened groups to result.csv and errors.csv. The rest of the query runs here, in the clear."""

import json
import math
from datetime import date, datetime, timedelta
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

import duckdb
import numpy as np
import polars as pl
from sqlglot import exp

from mpcnode.errors import ProtocolError
from mpcnode.jobs.query import GROUPS, QueryOptions, syntax
from mpcnode.jobs.query.engine import Engine, sandbox
from mpcnode.jobs.query.facts import ValueType
from mpcnode.jobs.query.layout import Layout, lay_out
from mpcnode.jobs.query.plan import Block, Call, Figure, Plan
from mpcnode.jobs.query.privacy import Privacy, calibrate
from mpcnode.jobs.query.report import findings
from mpcnode.jobs.query.syntax import text_of, unsupported
from mpcnode.jobs.spec import Outcome
from mpcnode.shared.results import Results
from mpcnode.tables.writer import write_csv

_EXACT = Context(prec=200)
_DECIMAL_DIGITS = 38
_Totals = dict[Figure, Fraction]


def write(outcome: Outcome[QueryOptions], _: None) -> dict[str, Any]:
    if outcome.options.result_to not in (None, outcome.name):
        return {}
    plan, layouts = lay_out(outcome.options, outcome.roster, outcome.owners)
    settings, names = calibrate(layouts), _output_names(plan)
    with sandbox() as engine:
        selects = [
            _select_opened(engine, outcome.results, *each) for each in zip(layouts, settings, strict=True)
        ]
        found = engine.sql(text_of(_combined(plan, selects))).pl()
    values, deviations = (found.get_columns()[part::2] for part in (0, 1))
    result = pl.DataFrame([_narrowed(column).alias(name) for column, name in zip(values, names, strict=True)])
    is_figure = [
        any(_aggregates_in(b.outer.selects[place]) for b in plan.blocks) for place in range(len(names))
    ]
    errors = pl.DataFrame(
        [
            error.round_sig_figs(3).alias(c.name) if flag else c
            for c, error, flag in zip(result, deviations, is_figure, strict=True)
        ]
    )
    write_csv(result, outcome.out / "result.csv", foreign=names)
    write_csv(errors, outcome.out / "errors.csv", foreign=names)
    return findings(outcome.options, result, errors, is_figure, max(each.least_ids for each in settings))


def check_outer_query(plan: Plan) -> None:
    """Find a misspelt function or a wrong ORDER BY before any budget is spent on the query."""
    with sandbox() as engine:
        selects = []
        for block in plan.blocks:
            columns = [f"NULL AS {name}" for name in _opened_names(block)]
            selects.append(block.outer.from_(f"(SELECT {', '.join(columns) or 1})"))
        engine.sql(text_of(_combined(plan, [_with_errors(select, []) for select in selects])))
    _output_names(plan)


def _opened_names(block: Block) -> list[str]:
    return [f"g{place}" for place in range(len(block.groups))] + [
        f"a{place}" for place in range(len(block.calls))
    ]


def _select_opened(engine: Engine, results: Results, layout: Layout, privacy: Privacy) -> exp.Select:
    """The error of a column is how far one deviation of each noisy total moves it, added in squares."""
    block, prefix = layout.block, f"{layout.number} "
    appearing = np.flatnonzero(results.values(GROUPS, prefix + "appears"))
    blurs = dict(zip(layout.terms, privacy.blurs, strict=True))
    totals: list[_Totals] = [{} for _ in appearing]
    for place, figure in enumerate(block.opened):
        step = Fraction(2 ** blurs[layout.term_of(figure)].shift, layout.type_of(figure).unit)
        for row, number in zip(
            totals, results.whole_numbers(GROUPS, f"{prefix}figure {place}", appearing), strict=True
        ):
            row[figure] = number * step

    names = _group_names(results, layout, results.whole_numbers(GROUPS, prefix + "keys", appearing))
    columns = [
        pl.Series(f"g{place}", [row[place] for row in names], pl.String) for place in range(len(block.groups))
    ]
    types = [layout.group_type(*group) for group in block.groups]
    moved_terms = [term for term, blur in blurs.items() if blur.sigma]
    for place, call in enumerate(block.calls):
        type = _type_of_call(layout, call)
        columns.append(
            pl.Series(f"a{place}", [_as_text(_aggregate(call, row), type) for row in totals], pl.String)
        )
        types.append(
            type if type.kind != "number" or _fit_decimals(columns[-1], type) else ValueType(kind="double")
        )
        for number, term in enumerate(moved_terms):
            change = Fraction(blurs[term].deviation) / layout.type_of(term).unit
            moved = (
                {f: total + change * (layout.term_of(f) == term) for f, total in row.items()}
                for row in totals
            )
            columns.append(
                pl.Series(
                    f"a{place}_{number}",
                    [_as_text(_aggregate(call, row), _DOUBLE) for row in moved],
                    pl.String,
                )
            )
            types.append(_DOUBLE)
    table = f"opened{layout.number}"
    engine.register(
        table, pl.DataFrame([*columns, pl.Series("place", range(len(appearing)), pl.Int64)]).to_arrow()
    )
    typed = [
        f"CAST({c.name} AS {_sql_type(type)}) AS {c.name}" for c, type in zip(columns, types, strict=True)
    ]
    select = _with_errors(
        block.outer.from_(f"(SELECT {', '.join([*typed, 'place'])} FROM {table})"),
        list(range(len(moved_terms))),
    )
    # Groups that ORDER BY leaves open must not follow the secret numbers, which differ from run to run.
    is_ordered = not block.groups or select.args.get("distinct")
    return select if is_ordered else select.order_by(*(f"g{place}" for place in range(len(block.groups))))


def _with_errors(select: exp.Select, moves: list[int]) -> exp.Select:
    columns: list[exp.Expr | str] = []
    for place, each in enumerate(each.unalias() for each in select.selects):
        names = _aggregates_in(each)
        squares = [
            f"POW(TRY_CAST({text_of(moved)} AS DOUBLE) - TRY_CAST({text_of(each)} AS DOUBLE), 2)"
            for move in moves
            if names
            and (moved := syntax.substituted(each, {name: exp.column(f"{name}_{move}") for name in names}))
        ]
        columns += [exp.alias_(each, f"c{place}"), f"SQRT({' + '.join(squares) or 0}) AS e{place}"]
    return select.select(*columns, append=False, dialect="duckdb")


def _combined(plan: Plan, selects: list[exp.Select]) -> exp.Expr:
    if len(selects) == 1:
        return selects[0]
    union = exp.union(*(select.subquery() for select in selects), distinct=False)
    places = {each.alias_or_name.lower(): place for place, each in enumerate(plan.names)}
    for name in ("order", "limit", "offset"):
        union.set(name, plan.query.args[name].copy() if plan.query.args.get(name) else None)
    for ordered in union.args["order"].expressions if union.args.get("order") else ():
        place = int(ordered.this.name) - 1 if ordered.this.is_int else places.get(ordered.this.name.lower())
        if place is None and not isinstance(ordered.this, exp.Var):
            raise unsupported(ordered, "must be the name or place of a selected column, after a UNION ALL.")
        ordered.set("this", ordered.this if place is None else exp.column(f"c{place}"))
    return union


def _aggregates_in(node: exp.Expr) -> set[str]:
    return {column.name for column in node.find_all(exp.Column) if column.name.startswith("a")}


def _output_names(plan: Plan) -> list[str]:
    """As DuckDB names them, with a number after a name that repeats."""
    names: list[str] = []
    for each in plan.names:
        name = first = (
            each.alias_or_name
            if isinstance(each, exp.Alias | exp.Column)
            else duckdb.SQLExpression(text_of(each)).get_name()
        )
        for number in range(1, len(names) + 1):
            name = f"{first}_{number}" if name in names else name
        names.append(name)
    return names


def _group_names(results: Results, layout: Layout, keys: list[int]) -> list[list[str | None]]:
    def parsed(data: bytes, count: int) -> list[str | None]:
        try:
            name = json.loads(data.rstrip(b"\0"))
        except ValueError:
            name = None
        if (
            not isinstance(name, list)
            or len(name) != count
            or not all(isinstance(part, str | None) for part in name)
        ):
            raise ProtocolError("The name of a group is unreadable, so the job was stopped.")
        return name

    groups = layout.block.groups
    if layout.block.is_stacked:
        return [
            parsed(key.to_bytes(key.bit_length() // 8 + 1, "little"), len(groups)) if groups else []
            for key in keys
        ]
    by_relation = {}
    for relation in {relation for relation, _ in groups}:
        first, width = (
            sum(f.code_width for f in layout.facts[: relation.number]),
            layout.facts[relation.number].code_width,
        )
        names = results.rows(GROUPS, f"{layout.number} names {relation.number}")
        by_relation[relation] = [
            parsed(names[key >> first & 2**width - 1].tobytes(), len(relation.groups)) for key in keys
        ]
    return [[by_relation[relation][row][place] for relation, place in groups] for row in range(len(keys))]


def _aggregate(call: Call, row: _Totals) -> Fraction | float | None:
    parts = {role: row[figure] for role, figure in call.figures.items()}
    if call.kind == "count":
        return max(Fraction(0), parts["count"])
    if "count" not in parts:
        return parts["value"] if parts.get("any", 1) else None
    count, total = parts["count"], parts["value"]
    if call.kind == "avg":
        return total / count if count > 0 else None
    if count <= 1:
        return None
    variance = max(Fraction(0), (parts["squares"] - total * total / count) / (count - 1))
    return math.sqrt(variance) if call.kind == "stddev" else variance


_DOUBLE = ValueType(kind="double")


def _type_of_call(layout: Layout, call: Call) -> ValueType:
    if call.kind in ("avg", "variance", "stddev"):
        return _DOUBLE
    type = layout.type_of(next(iter(call.figures.values())))
    return (
        ValueType(kind="number")
        if type.kind == "null" or (type.kind, call.kind) == ("boolean", "sum")
        else type
    )


def _as_text(value: Fraction | float | None, type: ValueType) -> str | None:
    if value is None or isinstance(value, float) or type.kind == "double":
        return None if value is None else repr(float(value))
    if type.kind == "date":
        moment = datetime(1970, 1, 1) + timedelta(microseconds=int(value * 86_400_000_000))
        return date.isoformat(moment) if type.unit == 1 else moment.isoformat()
    return format(_EXACT.divide(Decimal(value.numerator), Decimal(value.denominator)), "f")


def _fit_decimals(texts: pl.Series, type: ValueType) -> bool:
    whole_digits = texts.str.extract("([0-9]+)").str.len_bytes()
    return not (whole_digits + len(str(type.unit)) > _DECIMAL_DIGITS).any()


def _sql_type(type: ValueType) -> str:
    if type.kind == "number":
        return "HUGEINT" if type.unit == 1 else f"DECIMAL({_DECIMAL_DIGITS}, {len(str(type.unit)) - 1})"
    date_or_time = "DATE" if type.unit == 1 else "TIMESTAMP"
    return {"double": "DOUBLE", "boolean": "BOOLEAN", "date": date_or_time}.get(type.kind, "VARCHAR")


def _narrowed(column: pl.Series) -> pl.Series:
    """The engine's 128-bit integers arrive as decimals."""
    if isinstance(column.dtype, pl.Decimal) and not column.dtype.scale:
        narrow = column.cast(pl.Int64, strict=False)
        return narrow if narrow.null_count() == column.null_count() else column
    return column
