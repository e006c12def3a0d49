"""Special values: codes such as -999, which stand for a reason and not for an amount."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.jobs.options import DECIMAL
from mpcnode.tables.ordered import Ordered, as_number
from mpcnode.tables.strings import normalise
from mpcnode.tables.table import Table

_CODE = r"-?(9{2,}[0-9]|8{3,}|7{3,})|-(99|88|77)"
_SMALL_CODE = "-[1-9]"
_OUTERMOST = 9  # distinct values at each end
_MANY_VALUES = 20


def set_aside(table: Table, column: str, special: Sequence[str], by_value: bool) -> tuple[Table, Array]:
    """The table with the special cells empty, and each row's place in `special`, or -1.

    With `by_value`, -999.0 is -999 if the rest of the column is numbers.
    """
    places = np.full(table.rows, -1)
    if not special:
        return table, places
    text = table.text(column)
    for place, value in enumerate(normalise(pl.Series(special))):
        places[(text == value).fill_null(False).to_numpy()] = place
    if by_value and (numbers := table.emptied(column, places >= 0).ordered_numbers(column)):
        for place, value in enumerate(special):
            if re.fullmatch(f"{DECIMAL}|[-+]?inf", value):
                places[numbers.equals(as_number(Decimal(value)))] = place
    return table.emptied(column, places >= 0), places


def likely_codes(numbers: Ordered) -> list[str]:
    """Repeated values that are written like codes, and lie apart from the column's other values."""
    ends = numbers.values.min(), numbers.values.max()
    if not any(
        isinstance(end, float) and re.fullmatch(f"{_CODE}|{_SMALL_CODE}", f"{end:.15g}") for end in ends
    ):
        return []  # spares most columns the sort
    values, counts = np.unique(numbers.values.drop_nulls().to_numpy(), return_counts=True)
    outermost = {*range(len(values))[:_OUTERMOST], *range(len(values))[-_OUTERMOST:]}
    pattern = f"{_CODE}|{_SMALL_CODE}" if len(values) > _MANY_VALUES else _CODE
    codes = [at for at in sorted(outermost) if re.fullmatch(pattern, f"{values[at]:.15g}") and counts[at] > 1]
    others = np.delete(values, codes)
    if not codes or not len(others):
        return []
    is_apart = (np.abs(values) > 2 * np.abs(others).max()) | ((values < 0) & (others[0] >= 0))
    return [f"{values[at]:.15g}" for at in codes if is_apart[at]]
