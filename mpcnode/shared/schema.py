"""What is public about a run's parties and their columns. It imports nothing slow."""

import hashlib
import json
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from mpcnode.limits import MAX_CELL_BITS, MAX_ROWS


class ColumnType(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["integer", "float", "text", "sorted", "categories", "numbers", "relation"]
    width: int = Field(ge=0, le=MAX_CELL_BITS)  # the bits of a cell
    divisor: int = Field(default=1, ge=1)  # an integer stands for itself divided by this
    most_values: int = Field(
        default=0, ge=0, le=MAX_ROWS
    )  # of categories: a bound on how many there are, or 0 if they are counted alone


@dataclass(frozen=True)
class Roster:
    """Who takes part. Two nodes compute; a contributor only sends them shares of its table."""

    nodes: tuple[str, str]  # party 0 and party 1: in the order of their names
    contributors: tuple[str, ...] = ()
    name: str = ""  # the job's, as every party gave it

    @staticmethod
    def of(parties: tuple[str, ...], name: str = "") -> "Roster":
        """The first two parties compute."""
        return Roster((min(parties[:2]), max(parties[:2])), tuple(sorted(parties[2:])), name)

    @property
    def parties(self) -> tuple[str, ...]:
        return self.nodes + self.contributors

    def public_key(self, purpose: str) -> bytes:
        """A hash key that needs no meeting. What it hashes is only ever shared, or put under a secret key."""
        return hashlib.sha256(json.dumps([purpose, self.name, self.parties]).encode()).digest()[:16]
