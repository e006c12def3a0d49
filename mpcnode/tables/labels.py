"""A column of two classes, as 0 and 1."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from mpcnode.errors import InputError
from mpcnode.tables.strings import normalise
from mpcnode.tables.table import Table
from mpcnode.text import listed, quoted

_PAIRS = (("0", "1"), ("false", "true"), ("no", "yes"))
_WHOLE = r"^(-?[0-9]+)[.,]0+$"


def read_classes(table: Table, column: str, role: str, positive: str | None = None) -> NDArray[np.uint8]:
    """`role` is what messages call the column. `positive` names class 1 where it is not 1, true or yes."""
    typed = table.text(column)
    cells = _comparable(typed)
    by_count = (
        cells.drop_nulls().alias("value").value_counts().sort("count", "value", descending=True)["value"]
    )
    if positive is None:
        zero, one = max(_PAIRS, key=lambda pair: cells.is_in(pair).sum())
        mend = "Make every cell 0 or 1, true or false, or yes or no"
        mend += ", or name the positive of two values with --positive." if role == "label" else "."
    else:
        one = _comparable(pl.Series([positive]))[0]
        if table.rows and one not in by_count:
            raise InputError(
                f"{table.name}: no {role} is {quoted(positive)}, which --positive names. "
                f"Column {quoted(column)} holds {listed(by_count.head(5).to_list()) or 'nothing'}."
            )
        zero = next((value for value in by_count if value != one), one)
        mend = f"Make every cell {quoted(one)} or one other value."
    if len(wrong := (~cells.is_in([zero, one]).fill_null(False)).arg_true()):
        cell = typed[wrong[0]]
        raise InputError(
            f"{table.name}, row {table.row_number(wrong[0])}: the {role} {quoted(column)} is "
            f"{'empty' if cell is None else quoted(cell)}. {mend}"
        )
    return (cells == one).to_numpy().astype(np.uint8)


def _comparable(cells: pl.Series) -> pl.Series:
    return normalise(cells, fold_case=True).str.replace(_WHOLE, "${1}")
