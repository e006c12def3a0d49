"""A column as AVF sees it: a list of distinct values, and each row's place in that list."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from mpcnode.arrays import Array


@dataclass(frozen=True)
class Categories:
    values: pl.Series  # spelled alike on both sides; "" is the missing value
    places: Array

    @classmethod
    def of(cls, cells: pl.Series) -> "Categories":
        cells = cells.fill_null("")
        values = cells.unique()
        return cls(values, cells.cast(pl.Enum(values)).to_physical().to_numpy())

    @property
    def counts(self) -> Array:
        return np.bincount(self.places, minlength=len(self.values))


def own_sums(columns: list[Categories]) -> Array:
    """For each row, over all columns, how many rows of its own table hold the same value."""
    sums = np.zeros(len(columns[0].places), np.int64)
    for column in columns:
        sums += column.counts.take(column.places)
    return sums
