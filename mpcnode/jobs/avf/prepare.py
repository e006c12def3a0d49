"""Reads one side's table, and makes every check that needs no peer."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.errors import InputError
from mpcnode.jobs.avf import Roles
from mpcnode.jobs.avf.options import AvfOptions
from mpcnode.jobs.spec import Prepared, Shape, Source
from mpcnode.shared.clear import Categories, ClearColumn, ClearTable, Floats, Text
from mpcnode.shared.frequencies import own_frequencies
from mpcnode.shared.intervals import NumberColumn
from mpcnode.tables.header import name_key
from mpcnode.tables.ordered import Ordered, as_number
from mpcnode.tables.reader import read_table
from mpcnode.tables.table import Table
from mpcnode.text import listed, quoted

SCORE = "avf"  # the scores' column in clean.shares
ID, OWN_SCORE = "id", "own score"  # on the table layer

_MANY_ROWS = 50  # in fewer, a column may well be all distinct by chance


@dataclass(frozen=True)
class Scored:
    table: Table
    clear: ClearTable
    columns: int  # how many are counted
    given_scores: Array | None


def counted_as(name: str) -> str:
    """A column's name on the table layer, which all owners spell alike."""
    return f"values of {name_key(name)}"


def text_of(name: str) -> str:
    return f"text of {name_key(name)}"


def given_edges(spelled: str) -> list[int | float]:
    return [] if spelled == "auto" else [as_number(Decimal(edge)) for edge in spelled.split(",")]


def prepare(source: Source, options: AvfOptions) -> Prepared[Scored]:
    unscored = [name for name in (options.id, options.score_column) if name is not None]
    table = read_table(
        source.path, source.name, options.encoding, expect=[*unscored, *options.bins], decimal=options.decimal
    )
    unscored = table.find(unscored)
    id_column = unscored[0] if options.id is not None else None
    score_column = unscored[-1] if options.score_column is not None else None
    is_shared = options.output == "shares"
    names = _choose_columns(table, options, unscored) if is_shared or score_column is None else []

    given = None if score_column is None else _read_scores(table, score_column)
    columns = _read_columns(table, names, options) if given is None else {}
    if options.scores == "local" and not options.automatic_bins:  # another owner may bring scores as floats
        own_scores = own_frequencies(ClearTable(columns), {}) / len(names) if given is None else given
        columns[OWN_SCORE] = Floats(own_scores)
    if is_shared:
        shared = ({} if id_column is None else {ID: id_column}) | {text_of(name): name for name in names}
        _check_shared_cells(table, list(shared.values()), options.cell_bytes)
        columns |= {key: Text(table.cells[name], options.cell_bytes) for key, name in shared.items()}
    roles = Roles(id=id_column if is_shared else None, score_column=score_column)
    shape = Shape(rows=table.rows, columns=tuple(names), public=roles.model_dump())
    own = Scored(table, ClearTable(columns), len(names), given)
    described = names if score_column is None else [*names, score_column]
    ids = [] if id_column is None else [id_column]
    return Prepared(own, shape, table.notices, lambda: table.describe(ids, described), own.clear)


def _choose_columns(table: Table, options: AvfOptions, unscored: list[str]) -> list[str]:
    names = sorted(table.choose(options.columns, unscored), key=name_key)
    if both := [name for name in names if name in unscored]:
        raise InputError(f"{listed(both)} is given as --id or --score-column. Leave it out of --columns.")
    if not names and options.score_column is None:
        raise InputError(f"{table.name} has no column to score. It needs at least one besides the id.")
    keys = [name_key(name) for name in names]
    if alike := [name for name, key in zip(names, keys, strict=True) if keys.count(key) > 1]:
        raise InputError(
            f"{table.name} has columns whose names differ only in case or spacing: {listed(alike)}. "
            "Columns are matched with the peer's by name, so rename one."
        )
    return names


def _read_columns(table: Table, names: list[str], options: AvfOptions) -> dict[str, ClearColumn]:
    bins = dict(zip(table.find(list(options.bins)), map(given_edges, options.bins.values()), strict=True))
    if unused := [name for name in bins if name not in names]:
        raise InputError(f"--bins names {listed(unused)}, which is not scored. Add it to --columns.")

    def read(name: str) -> ClearColumn:
        if name not in bins:
            return _categories(table, name, options)
        numbers, edges = NumberColumn(_numbers(table, name, "--bins")), bins[name]
        most = len(edges) + 2 if options.scores == "joint" else 0  # missing values have an interval too
        return Categories.of(pl.Series(numbers.intervals(edges)).cast(str), None, most) if edges else numbers

    return {counted_as(name): read(name) for name in names}


def _categories(table: Table, name: str, options: AvfOptions) -> Categories:
    column = Categories.of(*table.canonical(name), options.max_distinct if options.scores == "joint" else 0)
    distinct, where = len(column.values), f"Column {quoted(name)} of {table.name}"
    is_past_bound = distinct > column.most_values > 0
    is_named = name_key(name) in map(name_key, options.columns or ())
    if distinct == table.rows >= _MANY_ROWS and (is_past_bound or not is_named):
        limit = f", past --max-distinct {options.max_distinct}" if is_past_bound else ""
        choose = "leave it out with --columns" if is_past_bound else "list the columns to score in --columns"
        raise InputError(
            f"{where} is all distinct values ({distinct:,}{limit}), so none is rarer than another. "
            f"Give it as --id, group its numbers with --bins, or {choose}."
        )
    if is_past_bound:
        raise InputError(
            f"{where} has {distinct:,} distinct values, past --max-distinct {options.max_distinct}. "
            "Group its numbers with --bins, leave it out with --columns, or agree on a higher bound."
        )
    table.notice_look_alikes(name, column.values)
    return column


def _numbers(table: Table, name: str, flag: str) -> Ordered:
    numbers = table.ordered_numbers(name)
    if numbers is None:
        raise InputError(
            f"Column {quoted(name)} of {table.name} holds text. Give {flag} a column of numbers."
        )
    return numbers


def _read_scores(table: Table, name: str) -> Array:
    scores = _numbers(table, name, "--score-column").values.to_numpy()
    if len(missing := np.flatnonzero(np.isnan(scores))):
        raise InputError(
            f"{table.name}, row {table.row_number(missing[0])}, column {quoted(name)}: the score is missing. "
            "Give every row a score."
        )
    return scores


def _check_shared_cells(table: Table, names: list[str], cell_bytes: int) -> None:
    for name in names:
        if name_key(name) == SCORE:
            raise InputError(
                f"{table.name} has a column {quoted(name)}, and clean.shares uses that name for the scores. "
                "Rename it, or leave it out with --columns."
            )
        lengths = table.cells[name].str.len_bytes().fill_null(0).to_numpy()
        if len(too_long := np.flatnonzero(lengths > cell_bytes)):
            raise InputError(
                f"{table.name}, row {table.row_number(too_long[0])}, column {quoted(name)}: "
                f"the cell is longer than --cell-bytes {cell_bytes}. "
                f"Shorten it, or agree on a bound of at least {lengths.max()}."
            )
