"""model.json: one owner's part of a scorecard. docs/jobs/score.md has the format."""

import codecs
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, model_validator

from mpcnode.arrays import Array
from mpcnode.errors import InputError
from mpcnode.jobs.bucketize.edges import CategoryList, DateEdges, NumberEdges, TextEdges, bucket_names
from mpcnode.jobs.credit.apply import buckets_of
from mpcnode.jobs.credit.points import Scale
from mpcnode.limits import MAX_COLUMN_NAME, MAX_COLUMNS, MAX_PARTIES
from mpcnode.tables.table import Table
from mpcnode.tables.writer import private_file
from mpcnode.text import printable, quoted

VERSION = 2
MAX_BYTES = 1 << 28
UNITS = 10**6  # subtotals are integers: the last bits of a float would show how it was added up
SUBTOTAL_BITS = 48

_Weight = Annotated[float, Field(ge=-1000, le=1000, allow_inf_nan=False)]
_Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_COLUMN_NAME)]


class _Weighted(BaseModel):
    weights: list[_Weight]  # by bucket number; any past the feature's last special value are unused


class NumberFeature(_Weighted, NumberEdges):
    pass


class DateFeature(_Weighted, DateEdges):
    pass


class OrderedTextFeature(_Weighted, TextEdges):
    pass


class TextFeature(_Weighted, CategoryList):
    pass


_Feature = Annotated[
    NumberFeature | DateFeature | OrderedTextFeature | TextFeature, Field(discriminator="kind")
]


class _Versioned(BaseModel):
    format: int = Field(ge=1, lt=2**31)


class Model(_Versioned):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1, 2]
    run_id: _Name  # of train-scorecard; the same in both halves
    source_runs: dict[_Name, _Name] = Field(
        default={}, max_length=16
    )  # the ids of the runs before it, by job
    party: _Name
    # Each party that has a part of this model. Version 1 names none, and has two.
    owners: list[_Name] = Field(default=[], max_length=MAX_PARTIES)
    label_owner: _Name | None = None
    buckets: int = Field(ge=2, le=256)
    intercept: _Weight  # 0 in the half of the party without the label
    points: Scale = None
    features: dict[_Name, _Feature] = Field(max_length=MAX_COLUMNS)

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        for name, feature in self.features.items():
            if len(feature.weights) < (needed := self.buckets + 1 + len(feature.special)):
                raise ValueError(f"{quoted(name)} needs {needed} weights")
            if isinstance(feature, TextFeature):
                if len(set(feature.categories)) < len(feature.categories):
                    raise ValueError(f"{quoted(name)} lists a category twice")
                continue
            edges: list[Any] = [edge for edge in feature.edges if edge is not None]
            is_rising = all(low <= high for low, high in pairwise(edges[:1] + edges))  # a NaN is not
            if len(feature.edges) != self.buckets or not is_rising:
                raise ValueError(f"{quoted(name)} needs {self.buckets} edges in rising order")
        return self

    @property
    def intercept_units(self) -> int:
        return round(self.intercept * UNITS)

    def buckets_of(self, table: Table) -> dict[str, Array]:
        columns = zip(self.features.items(), table.find(list(self.features)), strict=True)
        return {name: buckets_of(feature, self.buckets, table, column) for (name, feature), column in columns}

    def terms(self, buckets: dict[str, Array], rows: int) -> Array:
        """Each feature's part of each row's log-odds, in UNITS."""
        terms = [_units(feature)[buckets[name]] for name, feature in self.features.items()]
        return np.array(terms, np.int64).reshape(len(terms), rows)

    def lowest_terms(self) -> Array:
        """Of each feature's buckets that can hold a value."""
        return np.array(
            [_units(f)[list(bucket_names(f, self.buckets))].min() for f in self.features.values()]
        )


def _units(feature: _Weighted) -> Array:
    return np.array([round(weight * UNITS) for weight in feature.weights], np.int64)


def write_model(model: Model, path: Path) -> None:
    with private_file(path) as file:
        file.write(model.model_dump_json(indent=1).encode() + b"\n")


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
                f"up to version {VERSION}. Upgrade mpcnode."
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
