"""A user's table as records to link."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.errors import InputError
from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.fuzzy.normalise import LONG_WORDS, normalise, read_serial_dates
from mpcnode.jobs.fuzzy.pairing import FieldFacts
from mpcnode.jobs.spec import Prepared, Shape, Source
from mpcnode.tables.header import name_key
from mpcnode.tables.reader import read_table
from mpcnode.tables.table import Table
from mpcnode.text import counted, listed, quoted

MAX_FIELDS = 256


@dataclass(frozen=True)
class Records:
    cells: pl.DataFrame  # the whole table, as typed
    fields: list[pl.Series]  # normalised, with "" for an empty cell
    keys: list[pl.Series]  # by rule, with null for an empty one
    notices: list[str]


@dataclass(frozen=True)
class Entities:
    """Rows that are equal in every compared column are one entity.

    There are as many as rows, so that their number stays hidden: the spare ones are empty, as are the fields
    of an entity that has too few filled.
    """

    fields: pl.DataFrame  # named by place
    keys: list[pl.Series]  # null also where several entities share a value
    of_row: Array

    @classmethod
    def of(cls, fields: list[pl.Series], keys: list[pl.Series], in_file_order: bool = False) -> "Entities":
        """Otherwise the order is a hash of the content, with the empty entities last."""
        # Too few fields to match on can still tell apart two people who share a key.
        compared = _by_place([*fields, *(key.fill_null("") for key in keys)])
        signs = [key.is_not_null() for key in keys] + ([_has_enough(fields)] if fields else [])
        content = _by_place(_blank_unless(functools.reduce(operator.or_, signs), compared.get_columns()))
        fields = _blank_unless(_has_enough(fields), fields)
        is_empty, row = pl.all_horizontal(pl.exclude("row") == ""), pl.col("row")
        first = pl.when(is_empty).then(row).otherwise(row.first().over(content.columns))
        first_of_row, is_spare = content.with_row_index("row").select(
            first=first, spare=is_empty | (first != row)
        )
        is_blank = is_spare | ~_has_enough(fields) if fields else is_spare
        order = np.arange(content.height)
        if not in_file_order:
            order = np.lexsort((content.hash_rows().to_numpy(), is_blank.to_numpy()))
        keys = [key.set(is_spare, None)[order] for key in keys]
        return cls(
            _by_place([column[order] for column in _blank_unless(~is_spare, fields)]),
            [key.set(key.is_duplicated(), None) for key in keys],
            np.argsort(order)[first_of_row.to_numpy()],
        )

    def is_usable(self) -> Array:
        return np.asarray(self.fields.select(pl.any_horizontal(pl.all() != "")).to_series().to_numpy())

    def whole_records(self) -> pl.Series:
        """One string an entity, equal just where the fields are; null if they are empty or not its alone."""
        texts = self.fields.select(pl.concat_str(pl.all(), separator="|")).to_series()
        return texts.set(texts.is_duplicated() | pl.Series(~self.is_usable()), None)


def prepare(source: Source, options: FuzzyOptions) -> Prepared[Records]:
    is_listed = options.fields is not None and [name_key(name) for name in options.fields] != ["all"]
    wanted = list(options.fields or ()) if is_listed and options.has_fields else []
    key_columns = [column for rule in options.key for column in rule]
    expected = [*(options.id or ()), *key_columns, *(name for name in wanted if "+" not in name)]
    table = read_table(source.path, source.name, options.encoding, expect=expected)
    labels = table.find(options.id or ())
    fields = [_columns_of(table, name) for name in wanted]
    if not is_listed:
        fields = [[column] for column in table.choose(None, besides=labels)]
    used = [column for field in fields for column in field]
    table.find([column for field in fields if len(field) == 1 for column in field])  # refuses repeats
    if not options.has_fields <= len(fields) <= MAX_FIELDS:
        raise InputError(
            f"{source.name} has {counted(len(fields), 'column')} to compare, besides --id. "
            f"Name 1 to {MAX_FIELDS} with --fields."
        )
    if clash := [name for name in used if name in labels]:
        raise InputError(
            f"{quoted(clash[0])} is the --id, which takes no part. Leave it out of --fields or --id."
        )
    if options.output == "ids" and (taken := [name for name in table.columns if name_key(name) == "link"]):
        raise InputError(
            f"{source.name} has a column {quoted(taken[0])}, which --output ids adds. Rename it."
        )

    notices: list[str] = []
    values = [_read_field(table, field, notices) for field in fields]
    rules = [table.find(rule) for rule in options.key]
    keys = [table.keys(rule, options.ignore_case, options.id_as, key_columns) for rule in rules]
    notices = [notice for notice in table.notices if "with an empty id" not in notice] + notices
    notices += _what_cannot_match(source.name, values, keys, rules)
    names = tuple("+".join(field) for field in fields)
    shape = Shape(
        rows=table.rows, columns=names, public=FieldFacts(fields_listed=is_listed, keys=rules).model_dump()
    )
    records = Records(table.cells, values, keys, notices)
    return Prepared(records, shape, notices, lambda: table.describe(sorted(set(key_columns)), used))


def _columns_of(table: Table, field: str) -> list[str]:
    """`first+last` joins two columns, unless one has that very name."""
    is_column = name_key(field) in map(name_key, table.columns)
    return table.find([field] if is_column else [part.strip() for part in field.split("+")])


def _read_field(table: Table, columns: list[str], notices: list[str]) -> pl.Series:
    parts = []
    for name in columns:
        part, unclear = normalise(table.cells[name])
        if unclear:
            notices.append(
                f"{table.name}: column {quoted(name)} has {counted(unclear, 'date')} whose day and month "
                "could be either way round, compared as typed. Write dates as YYYY-MM-DD to mend this."
            )
        if (dates := read_serial_dates(name, part)) is not None:
            notices.append(
                f"{table.name}: read column {quoted(name)} as a spreadsheet's day numbers, from 1900."
            )
        parts.append(part if dates is None else dates)
    if len(parts) == 1:
        return parts[0]
    joined = pl.concat_str(pl.all().replace("", None), separator=" ", ignore_nulls=True)
    return _by_place(parts).select(joined).to_series()


def _what_cannot_match(
    name: str, fields: list[pl.Series], keys: list[pl.Series], rules: Sequence[list[str]]
) -> list[str]:
    notices = []
    if fields and (unusable := int((~_has_enough(fields)).sum())):
        lack = "fewer than two fields" if len(fields) > 1 else "no field"
        unless = " but by --key" if keys else ""
        notices.append(f"{name}: {counted(unusable, 'row')} with {lack} filled cannot match{unless}.")
    if keys:
        entities = Entities.of(fields, keys)
        for rule, key, distinct in zip(rules, keys, entities.keys, strict=True):
            if shared := distinct[entities.of_row].null_count() - key.null_count():
                notices.append(
                    f"{name}: --key {listed(rule)} is not used for {counted(shared, 'row')} that share it "
                    "with a row that differs in another compared column."
                )
    return notices


def _has_enough(fields: list[pl.Series]) -> pl.Series:
    """Two fields are filled, or one with long text."""
    if not fields:
        return pl.Series(dtype=pl.Boolean)
    is_text = pl.any_horizontal(pl.all().str.count_matches(" ", literal=True) >= LONG_WORDS - 1)
    return (
        _by_place(fields)
        .select(is_text | (pl.sum_horizontal(pl.all() != "") >= min(2, len(fields))))
        .to_series()
    )


def _blank_unless(is_kept: pl.Series, fields: list[pl.Series]) -> list[pl.Series]:
    return [field.set(~is_kept, "") for field in fields]


def _by_place(columns: list[pl.Series]) -> pl.DataFrame:
    """polars would read a name such as `*` as a pattern."""
    return pl.DataFrame([column.alias(str(place)) for place, column in enumerate(columns)])
