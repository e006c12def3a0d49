"""The memory that a job is expected to need. docs/scaling.md gives the figures and their source."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from mpcnode.jobs.spec import Shape

_MB = 10**6
_MOST_BUCKETS = 256


@dataclass(frozen=True)
class Extent:
    """Of all parties' tables together."""

    rows: float
    cells: float = 0
    buckets: int = 0  # of a feature

    @staticmethod
    def of(shapes: Collection[Shape], options: Mapping[str, object]) -> "Extent":
        counts = [facts.get("buckets") for facts in (options, *(shape.public for shape in shapes))]
        return Extent(
            sum(shape.rows for shape in shapes),
            sum(shape.rows * max(len(shape.columns), len(shape.types)) for shape in shapes),
            min(max([0, *(count for count in counts if isinstance(count, int))]), _MOST_BUCKETS),
        )

    def part(self, share: float) -> "Extent":
        return replace(self, rows=share * self.rows, cells=share * self.cells)


@dataclass(frozen=True)
class Appetite:
    """A job's bytes on one node."""

    row: int = 100
    cell: int = 18
    buffers: int = 450 * _MB  # for oblivious transfers and lanes
    buffers_full_at: int = 500_000  # rows; below it, they grow with the square root
    entry: float = 0  # an entry is a cell and one of its buckets
    most_for_entries: float = math.inf
    most_rows_with_entries: float = math.inf

    def bytes_for(self, extent: Extent) -> float:
        buffers = self.buffers * min(1, math.sqrt(extent.rows / self.buffers_full_at))
        entries = extent.cells * extent.buckets * min(1, self.most_rows_with_entries / max(extent.rows, 1))
        tables = self.row * extent.rows + self.cell * extent.cells
        return buffers + tables + min(self.entry * entries, self.most_for_entries)


_LIGHT = Appetite(cell=10, buffers=300 * _MB)
_APPETITES = {
    "psi": Appetite(row=30, cell=0, buffers=350 * _MB, buffers_full_at=2_000_000),
    "psi-bucketize": Appetite(entry=1, most_for_entries=150 * _MB),
    "avf-clean shares": Appetite(cell=90),
    "fuzzy-intersect": Appetite(row=1300, cell=0, buffers=700 * _MB, buffers_full_at=20_000),
    "query": _LIGHT,
    "score": replace(_LIGHT, cell=24),
    "evaluate": _LIGHT,
    "woe-iv": replace(_LIGHT, entry=5, most_for_entries=200 * _MB),
    "train-scorecard": replace(_LIGHT, entry=12, most_for_entries=1150 * _MB, most_rows_with_entries=65_536),
    "train-trees": replace(_LIGHT, entry=10, most_rows_with_entries=16_384),
}


def appetite_of(job: str, options: Mapping[str, object]) -> Appetite:
    return _APPETITES.get(f"{job} {options.get('output')}") or _APPETITES.get(job, Appetite())
