"""One party's part of a query, up to the point where it needs the others."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl
from sqlglot import exp

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.packing import row_bytes
from mpcnode.crypto.permutation import invert, random_permutation
from mpcnode.crypto.words import words_to_rows
from mpcnode.errors import InputError
from mpcnode.jobs.query import QueryOptions, rules, syntax
from mpcnode.jobs.query.engine import add_table, sandbox, typed_columns
from mpcnode.jobs.query.facts import Facts, LeafFacts, RelationFacts
from mpcnode.jobs.query.layout import column_name, total_width
from mpcnode.jobs.query.lineage import base_columns, in_base_columns
from mpcnode.jobs.query.local import LocalRows, OwnTable, hash_texts
from mpcnode.jobs.query.plan import IDS, Block, Figure, Plan, Relation
from mpcnode.jobs.query.planner import make_plan
from mpcnode.jobs.query.result import check_outer_query
from mpcnode.jobs.query.syntax import text_of, unsupported
from mpcnode.jobs.spec import Prepared, Shape, Source
from mpcnode.protocols.fetch import ID_BITS
from mpcnode.shared.clear import Cells, ClearTable, Parts, Permutation
from mpcnode.shared.schema import ColumnType
from mpcnode.tables.header import name_key
from mpcnode.tables.reader import read_table
from mpcnode.tables.table import Table
from mpcnode.text import counted, listed, printable, quoted

_Leaves = list[tuple[LeafFacts, Array, Array]]


@dataclass(frozen=True)
class RelationColumn:
    """A relation as the table layer carries it."""

    own_parts: Parts
    codes: Array  # each row's group number, in the order of its parts

    @property
    def type(self) -> ColumnType:
        return ColumnType(kind="relation", width=0)

    def parts(self) -> Parts:
        return self.own_parts


def prepare(source: Source, options: QueryOptions) -> Prepared[None]:
    table = read_table(source.path, source.name, options.encoding, decimal=options.decimal)
    visible = table.columns if options.listed_columns is None else table.find(options.listed_columns)
    if options.sql is None:  # an offer, which is checked before any partner asks
        typed_columns(table, visible, table.find(options.may_join or ()), options)
        return Prepared(None, Shape(rows=table.rows))
    spellings = {name.lower(): name for name in visible}
    party = _own_name(source, options.sql, spellings)
    plan = make_plan(options.sql, {party: spellings}, options.exact)
    if not options.exact:
        rules.check_one_id_at_a_time(plan)
    if options.listed_columns is not None:
        rules.check_partners_query(plan, party, options, spellings)
    check_outer_query(plan)

    mine = [(n, block, r) for n, block in enumerate(plan.blocks) for r in block.relations if r.owner == party]
    if options.may_join and not options.exact and any(block.is_stacked for _, block, _ in mine):
        _check_a_row_is_an_id(table, options)
    frame = _read_columns(table, spellings, plan, [relation for *_, relation in mine], options)
    own = OwnTable(table.name, party, frame.rename(str.lower), options, table.notices)
    columns, facts, lines = {}, {}, []
    with sandbox() as engine:
        add_table(engine, party, frame)
        for number, block, relation in mine:
            name = column_name(number, relation)
            facts[name], columns[name] = _work_out(LocalRows(engine, own, relation), own, block, relation)
            lines += _describe(relation, facts[name])
    public = Facts(
        party=party, claimed=sorted(plan.claimed.get(party, ())), digest=plan.digest, relations=facts
    )
    used = [name for name in frame.columns if name in visible]
    shape = Shape(rows=table.rows, columns=tuple(used), public=public.model_dump())
    return Prepared(None, shape, table.notices, lambda: table.describe((), used) + lines, ClearTable(columns))


def _check_a_row_is_an_id(table: Table, options: QueryOptions) -> None:
    """Without a join, noise covers one row. A partner must not get less than the offer promises for an id."""
    keys = table.find(options.may_join or ())
    if any(ids.drop_nulls().is_duplicated().any() for ids in typed_columns(table, keys, keys, options)):
        raise InputError(
            "An id has several rows in this table, so a query against the offer must join on it."
        )


def _own_name(source: Source, sql: str, columns: Collection[str]) -> str:
    query = syntax.selects_of(syntax.parse(sql))[1]
    tables, parties = syntax.owners_of(query), [name.lower() for name in source.parties]
    if parties and (strangers := sorted(tables - set(parties))):
        raise InputError(
            f"The query reads {listed(strangers)}. Each table has its party's name: {listed(parties)}."
        )
    if parties or source.party.lower() in tables:
        return source.party.lower()
    # A dry run without a node does not know this party's name.
    used = {
        t.name.lower(): {c.name.lower() for c in query.find_all(exp.Column) if c.table == t.alias_or_name}
        for t in query.find_all(exp.Table)
    }
    return min(sorted(used), key=lambda name: len(used[name] - set(columns)), default="")


def _read_columns(
    table: Table, spellings: dict[str, str], plan: Plan, relations: list[Relation], options: QueryOptions
) -> pl.DataFrame:
    parts = [part for r in relations for part in (r.source, *rules.expressions_of(r))]
    named = {identifier.name.lower() for part in parts for identifier in part.find_all(exp.Identifier)}
    keys = {
        name
        for relation in relations
        for each in relation.keys.values()
        for key in each
        for name in base_columns(in_base_columns(key, [relation.source]))
    }
    if options.listed_columns is None:
        in_query = {name_key(column.name) for column in plan.query.find_all(exp.Column)}
        if unused := [name for name in options.bounds if name_key(name.rpartition(".")[2]) not in in_query]:
            raise InputError(f"--bounds names {listed(unused)}, which the query does not use.")
    used = [spelled for name, spelled in spellings.items() if name in named]
    return typed_columns(table, used, [spellings[name] for name in keys & spellings.keys()], options)


def _work_out(
    rows: LocalRows, own: OwnTable, block: Block, relation: Relation
) -> tuple[RelationFacts, RelationColumn]:
    options = own.options
    types, code_width, codes, names = rows.groups()
    most_rows = 1 if options.exact else options.max_rows_per_id or own.most_rows_of_an_id(rows.base_keys)
    leaves = [rows.leaf(leaf, most_rows) for leaf in relation.leaves]
    for figure in (
        figure for call in block.calls for figure in call.figures.values() if figure.kind == "sum"
    ):
        if (
            not options.exact
            and isinstance(term := figure.expression, exp.Column)
            and (block.is_stacked or int(term.table) == relation.number)
            and not leaves[int(term.name)][0].bounds.is_bounded
        ):
            raise unsupported(
                relation.leaves[int(term.name)].expression,
                "has no bounds, which noise needs. Wrap it in LEAST and GREATEST.",
            )
    facts = RelationFacts(
        leaves=[leaf[0] for leaf in leaves],
        groups=types,
        code_width=code_width,
        repeats="never",
        rows_per_id=1,
    )
    if block.is_stacked:
        return facts, RelationColumn(_partial_totals(rows, block, leaves, codes[:-1], names, options), codes)

    padding = rows.most - rows.count
    codes = np.insert(codes, rows.count, np.zeros(padding, codes.dtype))
    (number, ids), *other_keys = sorted(rows.ids.items())
    order, starts = _sorted(ids, codes[:-1])
    run_starts = np.maximum.accumulate(np.arange(rows.most) * starts)
    longest = 1 if relation.role == "semi" else int((np.arange(rows.most) - run_starts).max()) + 1
    facts.repeats = (
        "never" if longest == 1 else "within bound" if longest <= options.max_per_key else "freely"
    )
    facts.rows_per_id = 1 if longest == 1 else most_rows

    takes_part = np.pad(rows.passes, (0, padding))[order]
    if not options.exact and longest > 1:
        before = np.cumsum(takes_part) - takes_part
        if excess := int((is_extra := takes_part & (before - before[run_starts] >= most_rows)).sum()):
            own.notices.append(
                f"{own.name}: left out {counted(excess, 'row')} past the {most_rows:,} that one id may have."
            )
            takes_part &= ~is_extra
    with_null_row = np.append(order, rows.most)
    codes = codes[with_null_row]
    same_group = ~starts & (codes[:-1] == np.roll(codes[:-1], 1))
    parts: dict[str, Cells | Permutation] = {
        "flags": _cells(np.append(takes_part + 2 * ~starts + 4 * same_group, 0), 3),
        "any": _cells(np.bincount(run_starts, takes_part, rows.most) > 0, 1),
        "codes": _cells(codes, code_width),
        "names": Cells(names, 8 * names.shape[1]),
    } | _key_parts(number, ids[order], starts)
    from_file = np.minimum(with_null_row, rows.count)
    for place, (leaf, is_null, values) in enumerate(leaves):
        parts |= {
            f"null {place}": _cells(is_null[from_file], 1),
            f"value {place}": _cells(values[from_file], leaf.width),
        }
    for number, ids in other_keys:
        by_key, starts = _sorted(ids, np.zeros(len(ids), np.uint8))
        parts |= _key_parts(number, ids[by_key], starts) | {
            f"order {number}": Permutation(invert(by_key)[order])
        }
    return facts, RelationColumn(parts, codes[:-1])


def _sorted(ids: Blocks, codes: Array) -> tuple[Array, Array]:
    """The order by id and then by group, and where each id starts in it."""
    order = np.argsort(ids[:, 1])
    if (np.diff(ids[order, 1]) == 0).any():  # sorting by all takes much longer
        # Which of an id's rows come first, and so are kept, must not depend on other ids.
        lots = random_permutation(Prg(), len(ids))
        keys = pl.DataFrame({"high": ids[:, 1], "low": ids[:, 0], "code": codes, "lot": lots})
        order = keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy().astype(np.int64)
    ordered = ids.take(order, axis=0)
    return order, np.insert((ordered[1:] != ordered[:-1]).any(axis=1), 0, True)


def _key_parts(number: int, ids: Blocks, starts: Array) -> dict[str, Cells | Permutation]:
    return {f"ids {number}": _cells(ids, ID_BITS), f"starts {number}": _cells(starts, 1)}


def _cells(values: Array, width: int) -> Cells:
    return Cells(words_to_rows(values.astype(np.uint64).reshape(len(values), -1), width), width)


def _partial_totals(
    rows: LocalRows, block: Block, leaves: _Leaves, codes: Array, names: Array, options: QueryOptions
) -> Parts:
    """Without a join, each owner adds up its own rows in the clear."""
    texts = (
        pl.Series(names.view(f"S{names.shape[1]}")[:, 0], dtype=pl.Binary)
        .cast(pl.String)
        .str.strip_chars_end("\0")
    )
    parts = {
        "names": Cells(names, 8 * names.shape[1]),
        "keys": _cells(hash_texts(options.sql or "", texts.replace("", None)), ID_BITS),
    }
    for place, figure in enumerate(block.figures):
        is_counted, values, facts = _clear_terms(figure, leaves, rows.passes)
        totals = np.zeros(len(names), object)
        if figure.kind in ("min", "max"):
            totals[codes[is_counted]] = values[is_counted]
        {"min": np.minimum, "max": np.maximum}.get(figure.kind, np.add).at(
            totals, codes[is_counted], values[is_counted]
        )
        size = row_bytes(total_width(figure, facts, rows.most))
        data = b"".join(int(total).to_bytes(size, "little", signed=True) for total in totals)
        parts[f"total {place}"] = Cells(np.frombuffer(data, np.uint8).reshape(-1, size), 8 * size)
    return parts


def _clear_terms(figure: Figure, leaves: _Leaves, passes: Array) -> tuple[Array, Array, LeafFacts | None]:
    ones = np.ones(len(passes), object)
    if (column := figure.expression.find(exp.Column)) is None:
        return passes, ones, None
    facts, is_null, values = leaves[int(column.name)]
    is_counted = passes & (values[:-1] == 1 if isinstance(figure.expression, exp.Case) else ~is_null[:-1])
    if figure.kind in (IDS.kind, "count", "any"):
        return is_counted, ones, None
    if facts.kind == "text":
        raise InputError(
            "The query adds up or compares a column of text. Give SUM, AVG, MIN and MAX numbers or dates."
        )
    return (
        is_counted,
        values[:-1].astype(object) ** (2 if isinstance(figure.expression, exp.Mul) else 1),
        facts,
    )


def _describe(relation: Relation, facts: RelationFacts) -> list[str]:
    lines = [f"here, in the clear: reads {printable(text_of(relation.source))}"]
    lines += [f"  filters on {printable(text_of(each))}" for each in relation.filters]
    for each in relation.keys.values():
        lines.append(f"  hashes the key {listed([*map(text_of, each)])}, which repeats {facts.repeats}")
    if relation.groups:
        lines.append(
            f"  numbers its groups of {listed([*map(text_of, relation.groups)])}: at most "
            f"{2**facts.code_width:,}"
        )
    for leaf, known in zip(relation.leaves, facts.leaves, strict=True):
        span = (
            f", from {float(known.bounds.low):,g} to {float(known.bounds.high):,g}"
            if known.kind in ("number", "double")
            else ""
        )
        lines.append(f"  works out {quoted(text_of(leaf.expression), 200)}: {known.kind}{span}")
    return lines
