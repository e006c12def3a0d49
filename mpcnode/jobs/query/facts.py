"""What each owner tells the others of its relations. Traffic and noise depend on nothing else."""

import math
from fractions import Fraction
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from mpcnode.jobs.query.ranges import Range
from mpcnode.jobs.spec import ColumnName
from mpcnode.limits import MAX_COLUMNS, MAX_ROWS

Kind = Literal["number", "double", "boolean", "date", "text", "null"]

TEXT_BITS = 72  # of a hash: two different texts are taken for equal in none of 2^31 rows, but for 2^-40
LARGEST = 2**63 - 1  # in a leaf's own units
FLAGS = 3  # a row's first bits: it takes part; it has the id of the row before; it has its group too

_Units = Annotated[int, Field(ge=-LARGEST, le=LARGEST)]


class ValueType(BaseModel, frozen=True):
    """A value is held as a whole number of 1/`unit`. Dates and times count days."""

    kind: Kind
    unit: int = Field(default=1, ge=1, le=10**38)


class LeafFacts(ValueType, frozen=True):
    low: _Units | None = None  # None if nothing bounds it
    high: _Units | None = None

    @property
    def bounds(self) -> Range:
        low, high = self.held
        return Range(-math.inf if self.low is None else low, math.inf if self.high is None else high)

    @property
    def held(self) -> Range:
        """The bounds, or else what a cell can hold."""
        low, high = -LARGEST if self.low is None else self.low, LARGEST if self.high is None else self.high
        return Range(Fraction(low, self.unit), Fraction(high, self.unit))

    @property
    def is_signed(self) -> bool:
        return self.kind != "text" and self.held.low < 0

    @property
    def width(self) -> int:
        """Without the bit that says NULL."""
        return TEXT_BITS if self.kind == "text" else signed_width(self.held, self.unit) - (not self.is_signed)


class RelationFacts(BaseModel):
    leaves: list[LeafFacts] = Field(max_length=MAX_COLUMNS)
    groups: list[ValueType] = Field(max_length=MAX_COLUMNS)
    code_width: int = Field(ge=0, le=MAX_ROWS.bit_length())  # of the numbers that stand for its groups
    repeats: Literal["never", "within bound", "freely"]  # its key, against --max-per-key
    rows_per_id: int = Field(ge=1, le=4 * MAX_ROWS)  # under noise

    @property
    def cell_width(self) -> int:
        return FLAGS + self.code_width + sum(1 + leaf.width for leaf in self.leaves)


class Facts(BaseModel):
    party: ColumnName
    claimed: list[ColumnName] = Field(
        max_length=MAX_COLUMNS
    )  # its columns that the query names without a table
    digest: str = Field(max_length=32)  # of the plan, as this party understood it
    relations: dict[str, RelationFacts]


def signed_width(bounds: Range, unit: int) -> int:
    return 1 + max(1, math.ceil(bounds.high * unit), -math.floor(bounds.low * unit) - 1).bit_length()


def name_bytes(groups: int) -> int:
    """The room for a group's name, as JSON."""
    return 2 + 134 * groups
