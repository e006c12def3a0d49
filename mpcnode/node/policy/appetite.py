"""The memory that a job is expected to need. docs/scaling.md gives the figures and their source."""

from dataclasses import dataclass

_MB = 10**6


@dataclass(frozen=True)
class Appetite:
    """A job's memory on one node, from the rows and cells of all parties together."""

    row: int = 130
    cell: int = 14
    buffers: int = 400 * _MB  # for oblivious transfers and lanes, which stop growing at this size
    buffers_a_row: int = 1000

    def bytes_for(self, rows: float, cells: float) -> float:
        return min(self.buffers, self.buffers_a_row * rows) + self.row * rows + self.cell * cells


_APPETITES = {
    "psi": Appetite(row=20, cell=0, buffers_a_row=400),
    "avf-clean": Appetite(row=100),
    "avf-clean shares": Appetite(row=100, cell=175),
    "fuzzy-intersect": Appetite(row=1850, cell=0, buffers_a_row=2000),
    "woe-iv": Appetite(buffers_a_row=2500),
    "train-scorecard": Appetite(cell=50, buffers=1000 * _MB, buffers_a_row=5000),
    "train-trees": Appetite(cell=50, buffers=1000 * _MB, buffers_a_row=5000),
}


def appetite_of(job: str, output: object = None) -> Appetite:
    """`output` is the job's --output, if it has one."""
    return _APPETITES.get(f"{job} {output}") or _APPETITES.get(job, Appetite())
