"""The format of edges.json: how an owner's values map to buckets.

With k buckets, a feature's values are in 0 to k-1, missing is k, and special value i is k+1+i.
"""

import math
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field, NaiveDatetime, PlainSerializer, StrictInt

from mpcnode.jobs.bucketize import MAX_SPECIAL
from mpcnode.tables.ordered import MAX_INTEGER, OrderedValue


def _for_json(number: float) -> float | str:
    """JSON has no infinity."""
    return {math.inf: "Infinity", -math.inf: "-Infinity"}.get(number, number)


_Integer = Annotated[StrictInt, Field(ge=-MAX_INTEGER, le=MAX_INTEGER)]
_Number = Annotated[
    _Integer | float, PlainSerializer(_for_json, return_type=int | float | str, when_used="json")
]


class _Described(BaseModel):
    special: list[str] = Field(default=[], max_length=MAX_SPECIAL)


class NumberEdges(_Described):
    kind: Literal["number"] = "number"
    edges: list[_Number | None]  # the smallest value in each bucket; None for an empty one
    usual: tuple[_Number, _Number] | None = None  # between which most of the owner's file lay


class DateEdges(_Described):
    kind: Literal["date"] = "date"
    edges: list[NaiveDatetime | None]
    usual: tuple[NaiveDatetime, NaiveDatetime] | None = None


class TextEdges(_Described):
    kind: Literal["ordered-text"] = "ordered-text"
    edges: list[str | None]
    usual: tuple[str, str] | None = None


class CategoryList(_Described):
    kind: Literal["text"] = "text"
    categories: list[str]  # in the order of their places; in version 1, any past the last bucket share it


RankedEdges = NumberEdges | DateEdges | TextEdges
FeatureEdges = RankedEdges | CategoryList


class Edges(BaseModel):
    format: Literal[1, 2] = 2
    run_id: str
    buckets: int = Field(ge=2, le=256)
    ties: Literal["keep", "split"]
    features: dict[str, Annotated[FeatureEdges, Field(discriminator="kind")]]


def bucket_names(feature: FeatureEdges | None, buckets: int, special: int = 0) -> dict[int, str]:
    """What each bucket holds, by number, leaving out those that are known to be empty.

    Where the edges are not known, `special` is the share file's number of special buckets.
    """
    if feature is None:
        names = {bucket: f"bucket {bucket}" for bucket in range(buckets)}
    elif isinstance(feature, CategoryList):
        names = dict(enumerate(feature.categories[:buckets]))
        if len(feature.categories) > buckets:
            names[buckets - 1] = "all others"
    else:
        filled = {bucket: edge for bucket, edge in enumerate(feature.edges) if edge is not None}
        inner: list[OrderedValue] = [*filled.values()][1:]  # the outer buckets are open, as in scoring
        names = dict(zip(filled, map(_range, [None, *inner], [*inner, None]), strict=False))
    values = feature.special if feature else map(str, range(1, special + 1))
    return names | dict(enumerate(["missing", *(f"special {value}" for value in values)], buckets))


def _range(low: OrderedValue | None, high: OrderedValue | None) -> str:
    if low is None:
        return "any value" if high is None else f"below {spell(high)}"
    if low in (high, math.inf):
        return f"exactly {spell(low)}"
    return f"from {spell(low)}" if high is None else f"from {spell(low)} to below {spell(high)}"


def spell(value: OrderedValue) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return value if isinstance(value, str) else repr(value).removesuffix(".0").replace("inf", "infinity")
