"""model.json: one party's half of a scorecard. docs/jobs/score.md has the format."""

import codecs
import math
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from mpcnode.arrays import Array
from mpcnode.errors import InputError
from mpcnode.jobs.bucketize.edges import Categories, NumberEdges
from mpcnode.limits import MAX_COLUMN_NAME, MAX_COLUMNS
from mpcnode.tables.table import Table
from mpcnode.tables.writer import private_file
from mpcnode.text import counted, printable, quoted

VERSION = 2
MAX_BYTES = 1 << 28
UNITS = 10**6  # subtotals are integers: the last bits of a float would show how it was added up
SUBTOTAL_BITS = 48

_Weight = Annotated[float, Field(ge=-1000, le=1000, allow_inf_nan=False)]
_Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_COLUMN_NAME)]


class NumberFeature(NumberEdges):
    weights: list[_Weight]

    def buckets_of(self, table: Table, column: str) -> Array:
        """The last bucket whose edge is not above the value, or else the first that has an edge."""
        values = table.numbers(column)
        if values is None:
            raise InputError(
                f"Column {quoted(column)} of {table.name} holds text, but the model was trained on "
                "numbers there. Check that it is the same column."
            )
        filled = [bucket for bucket, edge in enumerate(self.edges) if edge is not None]
        edges = np.array([self.edges[bucket] for bucket in filled[1:]], np.float64)
        buckets = np.array(filled or [0])[np.searchsorted(edges, values, side="right")]
        return np.where(np.isnan(values), len(self.edges), buckets)


class TextFeature(Categories):
    weights: list[_Weight]

    def buckets_of(self, table: Table, column: str) -> Array:
        """A category that training never saw is the rarest of all, so it joins the last bucket."""
        cells, missing = table.text(column), len(self.weights) - 1
        own = self.categories[: missing - 1]
        places = cells.replace_strict(
            pl.Series(own, dtype=pl.String), pl.Series(range(len(own)), dtype=pl.Int64), default=missing - 1
        )
        return np.where(cells.is_null().to_numpy(), missing, places.to_numpy())

    def unseen_notices(self, table: Table, column: str) -> list[str]:
        """A known category in another spelling would otherwise change scores in silence."""
        cells = table.text(column)
        unseen = (~cells.is_in(pl.Series(self.categories, dtype=pl.String).implode())).arg_true()
        if unseen.is_empty():
            return []
        return [
            f"{table.name}: column {quoted(column)} has {counted(len(unseen), 'value')} that training never "
            f"saw, first {quoted(cells[unseen[0]])} in row {table.row_number(unseen[0])}. Such a value is "
            "scored as a rare category, so check its spelling and case."
        ]


class _Versioned(BaseModel):
    format: int = Field(ge=1, lt=2**31)


class Model(_Versioned):
    model_config = ConfigDict(extra="forbid", ser_json_inf_nan="strings")

    format: Literal[1, 2]
    run_id: _Name  # of train-scorecard; the same in both halves
    source_runs: dict[_Name, _Name] = Field({}, max_length=16)  # the ids of the runs before it, by job
    party: _Name
    buckets: int = Field(ge=2, le=256)
    intercept: _Weight  # 0 in the half of the party without the label
    features: dict[_Name, Annotated[NumberFeature | TextFeature, Field(discriminator="kind")]] = Field(
        max_length=MAX_COLUMNS
    )

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        for name, feature in self.features.items():
            if len(feature.weights) != self.buckets + 1:
                raise ValueError(f"{quoted(name)} needs {self.buckets + 1} weights")
            if isinstance(feature, TextFeature):
                if len(set(feature.categories)) < len(feature.categories):
                    raise ValueError(f"{quoted(name)} lists a category twice")
                continue
            edges = [-math.inf, *(edge for edge in feature.edges if edge is not None)]
            if len(feature.edges) != self.buckets or not all(low <= high for low, high in pairwise(edges)):
                raise ValueError(f"{quoted(name)} needs {self.buckets} edges in rising order")
        return self

    def subtotals(self, table: Table) -> Array:
        """This half's part of each row's log-odds, in UNITS."""
        totals = np.full(table.rows, round(self.intercept * UNITS), np.int64)
        for feature, column in zip(self.features.values(), table.find(list(self.features)), strict=True):
            weights = np.rint(np.array(feature.weights) * UNITS).astype(np.int64)
            totals += weights[feature.buckets_of(table, column)]
            if isinstance(feature, TextFeature):
                table.notices += feature.unseen_notices(table, column)
        return totals


def write_model(model: Model, path: Path) -> None:
    with private_file(path) as file:
        file.write(model.model_dump_json(indent=1, exclude_unset=True).encode() + b"\n")


def read_model(path: Path, name: str) -> Model:
    """`name` is what messages call the file."""
    name = printable(name)
    if not path.is_file():
        raise InputError(f"There is no model file {name}. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{name} is over {MAX_BYTES >> 20} MB. Use model.json from train-scorecard.")
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        if (version := _Versioned.model_validate_json(content).format) > VERSION:
            raise InputError(
                f"{name} is in version {version} of the model format, and this mpcnode reads only "
                f"version {VERSION}. Upgrade mpcnode."
            )
        return Model.model_validate_json(content)
    except ValidationError as failure:
        error = failure.errors()[0]
        cause = ": ".join(
            filter(None, [".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")])
        )
        raise InputError(
            f"{name} is damaged, or is not a model ({printable(cause[:200])}). "
            "Use model.json from train-scorecard."
        ) from None
