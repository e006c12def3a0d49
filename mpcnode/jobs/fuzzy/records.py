"""A user's table as records to link."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.errors import InputError
from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.fuzzy.normalise import normalise
from mpcnode.jobs.spec import Prepared, Shape, Source
from mpcnode.tables.header import name_key
from mpcnode.tables.reader import read_table
from mpcnode.text import counted, quoted

MAX_FIELDS = 256


@dataclass(frozen=True)
class Records:
    cells: pl.DataFrame  # the whole table, as typed
    fields: pl.DataFrame  # normalised, with "" for an empty cell, and named by place

    def is_usable(self) -> Array:
        """Which records have enough fields filled to match."""
        filled = self.fields.select(pl.sum_horizontal(pl.all() != "")).to_series()
        return np.asarray(filled.to_numpy() >= min(2, self.fields.width))

    def texts(self) -> pl.Series:
        """One string a record, equal exactly where the records are; null where it is not usable."""
        texts = self.fields.select(pl.concat_str(pl.all(), separator="|")).to_series()
        return texts.set(pl.Series(~self.is_usable()), None)

    def in_content_order(self) -> "Records":
        """In an order that does not depend on that of the file."""
        both = _by_place([*self.fields, *self.cells])
        rows = both.select(pl.arg_sort_by(both.columns)).to_series()
        return Records(self.cells[rows], self.fields[rows])


@dataclass(frozen=True)
class Links:
    """This side's matched rows, in an order that both sides share."""

    exact: Array
    similar: Array
    scores: Array  # of the similar ones
    threshold: float


def prepare(source: Source, options: FuzzyOptions) -> Prepared[Records]:
    is_listed = options.fields is not None and [name_key(name) for name in options.fields] != ["all"]
    expected = [*(options.id or ()), *(options.fields if options.fields and is_listed else ())]
    table = read_table(source.path, source.name, options.encoding, expect=expected)
    labels = table.find(options.id or ())
    names = table.choose(options.fields, besides=labels)
    if not 1 <= len(names) <= MAX_FIELDS:
        raise InputError(
            f"{source.name} has {counted(len(names), 'column')} to compare, besides --id. "
            f"Name 1 to {MAX_FIELDS} with --fields."
        )
    if clash := [name for name in names if name in labels]:
        raise InputError(
            f"{quoted(clash[0])} is the --id, which takes no part. Leave it out of --fields or --id."
        )

    columns, notices = [], []
    for name in names:
        column, unclear = normalise(table.cells[name])
        columns.append(column)
        if unclear:
            notices.append(
                f"{source.name}: column {quoted(name)} has {counted(unclear, 'date')} whose day and month "
                "could be either way round, compared as typed. Write dates as YYYY-MM-DD to mend this."
            )
    records = Records(table.cells, _by_place(columns))
    if unusable := int(np.count_nonzero(~records.is_usable())):
        lack = "fewer than two fields" if len(names) > 1 else "no field"
        notices.append(f"{source.name}: {counted(unusable, 'row')} with {lack} filled cannot match.")
    shape = Shape(rows=table.rows, columns=tuple(names), public={"fields_listed": is_listed})
    return Prepared(records, shape, table.notices + notices, lambda: table.describe(columns=names))


def _by_place(columns: list[pl.Series]) -> pl.DataFrame:
    """polars would read a name such as `*` as a pattern."""
    return pl.DataFrame([column.alias(str(place)) for place, column in enumerate(columns)])
