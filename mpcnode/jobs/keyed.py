"""A user's table with one row an id, on its way into a join."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.errors import InputError
from mpcnode.jobs.options import KeyedOptions
from mpcnode.jobs.spec import Prepared, Shape, Source
from mpcnode.shared.clear import ClearColumn, ClearTable, Integers
from mpcnode.tables.reader import read_table
from mpcnode.tables.table import Table
from mpcnode.text import quoted


@dataclass(frozen=True)
class Keyed:
    """Rows that repeat an id come back as padding, so that nobody else can tell that there were any."""

    whole: Table  # as in the file
    table: Table  # with one row an id
    keys: pl.Series

    @staticmethod
    def read(
        source: Source, options: KeyedOptions, expect: Sequence[str], duplicates: str | None = None
    ) -> "Keyed":
        expect = [*options.id, *expect]
        whole = read_table(source.path, source.name, options.encoding, expect=expect, decimal=options.decimal)
        return Keyed(whole, *whole.distinct(options.id, options.ignore_case, duplicates, options.id_as))

    @property
    def padded_rows(self) -> int:
        return max(self.whole.rows, 1)

    def integers(self, values: Array, bits: int) -> Integers:
        return Integers(np.pad(values, (0, self.padded_rows - len(values))), bits)

    def with_columns(self, columns: Mapping[str, ClearColumn]) -> ClearTable:
        ids = self.keys.extend_constant(None, self.padded_rows - len(self.keys))
        return ClearTable(columns, ids.clone)


def read_integers(source: Source, options: KeyedOptions, columns: Sequence[str], bits: int) -> Prepared[None]:
    keyed, read = Keyed.read(source, options, columns), {}
    for name in keyed.table.find(columns):
        values = keyed.table.numbers(name)
        if values is None or not ((values >= 0) & (values < 2 ** min(bits, 53)) & (values % 1 == 0)).all():
            raise InputError(
                f"Every cell of {quoted(name)} must be a whole number from 0 to {2 ** min(bits, 53) - 1:,}."
            )
        read[name] = keyed.integers(values, bits)
    shape = Shape(rows=keyed.whole.rows, columns=tuple(read))
    return Prepared(None, shape, keyed.table.notices, table=keyed.with_columns(read))
