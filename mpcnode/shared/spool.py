"""Rows that wait in memory while they are few, and in a private file once they are many."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.crypto.permutation import invert
from mpcnode.protocols.shards import group_by

MEMORY_BYTES = 1 << 26  # a chunk
_CHUNKS_KEPT = 4
_CELL_OVERHEAD = 16  # polars leaves a string's view out of its estimate


class Spool:
    """Frames of one schema, in the order in which they were added. There must be at least one.

    `sharers` spools that fill side by side split the memory between them. The first chunks stay there, and
    the others go to a file, which is left to whoever removes `folder`.
    """

    def __init__(self, folder: Path, sharers: int = 1) -> None:
        self.folder = folder
        self.rows = 0
        self.bytes = 0
        self._budget = MEMORY_BYTES // sharers
        self._kept: list[pl.DataFrame] = []
        self._held: list[pl.DataFrame] = []
        self._chunked_bytes = 0
        self._path: Path | None = None
        self._chunk_lengths: list[int] = []

    def add(self, frame: pl.DataFrame) -> None:
        if self.bytes - self._chunked_bytes > self._budget:
            chunk = pl.concat(self._held, rechunk=False)
            (self._kept.append if len(self._kept) < _CHUNKS_KEPT else self._spill)(chunk)
            self._held, self._chunked_bytes = [], self.bytes
        self._held.append(frame)
        self.rows += len(frame)
        self.bytes += int(frame.estimated_size()) + _CELL_OVERHEAD * len(frame) * frame.dtypes.count(
            pl.String()
        )

    def chunks(self) -> Iterator[pl.DataFrame]:
        yield from self._kept
        if self._path:
            with self._path.open("rb") as file:
                for length in self._chunk_lengths:
                    yield pl.read_ipc(file.read(length))
        yield pl.concat(self._held, rechunk=False)

    def whole(self) -> pl.DataFrame:
        return pl.concat(self.chunks(), rechunk=False)

    def take(self, rows: Array) -> Iterator[pl.DataFrame]:
        """The distinct `rows`, in that order, in one or more frames of bounded size."""
        if not self._path or self.bytes <= 2 * MEMORY_BYTES or self.rows == 1:
            yield self.whole().rechunk()[rows]
            return
        # Deal the rows onto piles by their place in the result. A pile of long rows is dealt again.
        count = self.bytes * len(rows) // self.rows // MEMORY_BYTES + 1
        pile_rows = len(rows) // count + 1
        places = np.full(self.rows, -1, np.int32)
        places[rows] = np.arange(len(rows), dtype=np.int32)
        piles = [(Spool(self.folder, count), Spool(self.folder, count)) for _ in range(count)]
        for chunk in self.chunks():
            own, places = np.split(places, [len(chunk)])
            taken = np.flatnonzero(own >= 0)
            numbers, ranks = np.divmod(own[taken], pile_rows)
            for (pile_cells, pile_ranks), members in zip(piles, group_by(numbers, count), strict=True):
                # Picked rows keep all of their chunk's text in memory, unless they are copied.
                pile_cells.add(pl.read_ipc(_encode(chunk[taken[members]])))
                pile_ranks.add(pl.DataFrame({"rank": ranks[members]}))
        while piles:
            pile_cells, pile_ranks = piles.pop(0)
            yield from pile_cells.take(invert(pile_ranks.whole()["rank"].to_numpy()))

    def __getstate__(self) -> dict[str, Any]:
        """A remote lane cannot read the file, so the rows travel with the spool."""
        return vars(self) | {"_kept": [], "_held": [self.whole()], "_path": None, "_chunk_lengths": []}

    def _spill(self, chunk: pl.DataFrame) -> None:
        if self._path is None:
            with tempfile.NamedTemporaryFile(dir=self.folder, prefix="spool-", delete=False) as created:
                self._path = Path(created.name)
        with self._path.open("ab") as file:
            self._chunk_lengths.append(file.write(_encode(chunk)))


def _encode(frame: pl.DataFrame) -> bytes:
    return frame.write_ipc(None).getvalue()
