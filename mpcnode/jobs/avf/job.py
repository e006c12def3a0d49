"""avf-clean as both parties run it. The union is party 0's rows followed by party 1's."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.compute.circuits import evaluate, less_than
from mpcnode.compute.convert import is_negative, mask_rows, to_bits
from mpcnode.compute.opening import open_flags
from mpcnode.compute.party import OWNERS
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.packing import rows_to_values
from mpcnode.errors import ProtocolError, RefusedError
from mpcnode.jobs.avf import BIN_EDGES, KEPT_ROWS, SORT_ORDER
from mpcnode.jobs.avf.columns import Categories, own_sums
from mpcnode.jobs.avf.counts import peer_sums
from mpcnode.jobs.avf.intervals import Binned, automatic_edges, for_report, given_edges
from mpcnode.jobs.avf.options import AvfOptions
from mpcnode.jobs.avf.prepare import SCORE, OwnTable
from mpcnode.jobs.spec import Run
from mpcnode.limits import MAX_COLUMN_NAME
from mpcnode.protocols.select import FLOAT_BITS, below_rank, float_to_key, key_to_float, open_quartiles
from mpcnode.protocols.sort import sort_descending
from mpcnode.sharefile.format import NumberShares, ShareTable, TextShares, pad_text, write_shares
from mpcnode.tables.header import name_key
from mpcnode.tables.writer import write_csv
from mpcnode.text import listed


def clean(run: Run[AvfOptions], own: OwnTable) -> dict[str, Any]:
    """Score the rows of both tables, and drop the lowest."""
    _check_same_columns(run)
    edges = _bin_edges(run, own)
    columns = [
        column.by_interval(edges[column.name]) if isinstance(column, Binned) else column
        for column in own.columns
    ]
    scorer = _Scorer(run, columns, own.given_scores)
    findings = {"bins": {name: for_report(found) for name, found in edges.items()}}
    if run.options.output == "shares":
        _write_shared_union(run, own, scorer)
        return findings

    is_kept = _own_kept_rows(run, scorer)
    run.party.stage("Writing results", 0.95)
    write_csv(own.table.cells.filter(is_kept), run.out / "clean.csv")
    write_csv(own.table.cells.filter(~is_kept), run.out / "outliers.csv")
    return findings | {"kept": int(is_kept.sum()), "dropped": int((~is_kept).sum())}


@dataclass(frozen=True)
class _Scorer:
    """Scores as unsigned keys: sums over the columns or, if a side brings its own scores, ordered floats."""

    run: Run[AvfOptions]
    columns: list[Categories]
    given: Array | None

    @property
    def highest_sum(self) -> int:
        return len(self.columns) * sum(_rows(self.run))

    def keys(self) -> Bits:
        """Shares of the key of every row of the union."""
        party, own = self.run.party, _in_union(self.run, self.own_keys())
        width = FLOAT_BITS if _has_given_scores(self.run) else max(1, self.highest_sum.bit_length())
        if self.run.options.scores == "local":
            return Bits.from_values(party, own, width)
        return to_bits(party, self._peer_sums(max(_rows(self.run)), width) + Ints(party.index, own, width))

    def own_keys(self) -> Array:
        """The keys of this side's rows, by its own table alone."""
        if self.given is not None:
            return float_to_key(self.given)
        sums = own_sums(self.columns)
        return float_to_key(sums / len(self.columns)) if _has_given_scores(self.run) else sums

    def threshold_key(self) -> int:
        if _has_given_scores(self.run):
            return int(float_to_key(np.array([self.run.options.float_threshold()]))[0])
        return self.run.options.lowest_kept_sum(len(self.columns), self.highest_sum)

    def jointly_below_threshold(self) -> Flags:
        """A sign test, at half the cost of forming the keys and comparing them."""
        party, cut = self.run.party, self.threshold_key()
        cap = min(cut, max(_rows(self.run)))  # one count that reaches the cut is enough to keep a row
        most_from_peer = len(self.columns) * cap
        bits = most_from_peer.bit_length() + 1
        # What a row still needs from the peer. Clamped, it fits the ring and gives the same answer.
        needed = np.clip(cut - self.own_keys(), 0, most_from_peer + 1)
        margins = self._peer_sums(cap, bits) - Ints(party.index, _in_union(self.run, needed), bits)
        party.stage("Comparing with the threshold", 0.8)
        return is_negative(party, margins).to_flags()

    def _peer_sums(self, cap: int, bits: int) -> Ints:
        most_values = self.run.options.most_values(len(self.columns))
        return peer_sums(self.run.party, self.columns, _rows(self.run), most_values, cap, bits)


def _own_kept_rows(run: Run[AvfOptions], scorer: _Scorer) -> Array:
    party, options = run.party, run.options
    if options.drop_lowest is not None:
        keys = scorer.keys()
        party.stage("Finding the cut", 0.7)
        is_dropped = below_rank(party, keys, options.rows_to_drop(keys.count))
    elif options.scores == "joint":
        is_dropped = scorer.jointly_below_threshold()
    else:
        return np.asarray(scorer.own_keys() >= scorer.threshold_key())
    parts = np.split(is_dropped, _rows(run)[:1])
    opened = [open_flags(party, parts[owner], KEPT_ROWS, owner) for owner in OWNERS]
    return np.asarray(opened[party.index] == 0)


def _write_shared_union(run: Run[AvfOptions], own: OwnTable, scorer: _Scorer) -> None:
    party, options, size = run.party, run.options, run.options.cell_bytes
    names, sources = list(run.shapes[0].columns), list[str | None](own.names)
    if id_name := _public_name(run, "id"):
        names, sources = [id_name, *names], [own.id, *sources]
    if len({*names, SCORE}) <= len(names):
        raise ProtocolError("The peer named a column twice, so the job was stopped.")
    cells = np.zeros((own.table.rows, len(names), size), np.uint8)
    for place, source in enumerate(sources):
        if source is not None:
            cells[:, place] = pad_text(own.table.cells[source], size)

    keys = scorer.keys()
    party.stage("Sorting in secret", 0.3)
    rows = _in_union(run, cells.reshape(own.table.rows, len(names) * size))
    keys, rows = sort_descending(party, keys, rows, SORT_ORDER)

    party.stage("Blanking the dropped rows", 0.9)
    cut: Bits | int = scorer.threshold_key()
    if options.drop_lowest is not None and keys.count:
        cut = keys.take(np.full(keys.count, keys.count - 1 - options.rows_to_drop(keys.count)))
    is_kept = (~evaluate(party, less_than, keys, cut)).to_flags()
    is_float = _has_given_scores(run)
    # The member bit is masked too: a cut that needs no AND gate leaves its shares far from uniform.
    rows = np.hstack((rows, (key_to_float(keys) if is_float else keys).to_rows(), is_kept[:, None]))
    rows = mask_rows(party, is_kept, rows, 8 * rows.shape[1])

    *texts, scores, member = np.split(rows, [*range(size, size * len(names) + 1, size), -1], axis=1)
    divisor = 1 if is_float else len(own.columns)
    shares: list[TextShares | NumberShares] = [
        TextShares(*column) for column in zip(names, texts, strict=True)
    ]
    shares.append(NumberShares(SCORE, rows_to_values(scores), keys.width, divisor, is_float))
    table = ShareTable(run.id, "avf-clean", run.names[party.index], run.names, member[:, 0], shares)
    write_shares(table, run.out / "clean.shares")


def _check_same_columns(run: Run[AvfOptions]) -> None:
    if _has_given_scores(run) and run.options.output == "rows":
        return  # only the scores meet
    keys = [[name_key(name) for name in shape.columns] for shape in run.shapes]
    if keys[0] == keys[1]:
        return
    causes = [
        f"only {run.names[owner]} has {listed(unmatched)}"
        for owner in OWNERS
        if (
            unmatched := [name for name in run.shapes[owner].columns if name_key(name) not in keys[1 - owner]]
        )
    ]
    raise RefusedError(
        f"The tables' columns differ: {', and '.join(causes) or 'one is repeated'}. "
        "Give a row label as --id, or name the common columns with --columns."
    )


def _bin_edges(run: Run[AvfOptions], own: OwnTable) -> dict[str, list[int | float]]:
    binned = {column.name: column for column in own.columns if isinstance(column, Binned)}
    bins = run.options.bins
    edges = {name: given_edges(text) for name, text in bins.items() if text != "auto"}
    if automatic := [name for name in bins if name not in edges]:
        run.party.stage("Finding bin edges", 0.0)
        columns = [binned[name].count_below for name in automatic]
        quartiles = open_quartiles(run.party, columns, sum(_rows(run)), BIN_EDGES)
        edges |= dict(zip(automatic, map(automatic_edges, quartiles), strict=True))
    return edges


def _rows(run: Run[AvfOptions]) -> tuple[int, int]:
    return run.shapes[0].rows, run.shapes[1].rows


def _in_union(run: Run[AvfOptions], own: Array) -> Array:
    """This side's share of the union: its own rows, and zeros for the peer's."""
    peer = np.zeros((run.shapes[1 - run.party.index].rows, *own.shape[1:]), own.dtype)
    return np.concatenate((peer, own) if run.party.index else (own, peer))


def _has_given_scores(run: Run[AvfOptions]) -> bool:
    return run.options.scores == "local" and _public_name(run, "score_column") is not None


def _public_name(run: Run[AvfOptions], role: str) -> str | None:
    """The name of the column in this role, as the first side that has one spells it."""
    names = [name for shape in run.shapes if (name := shape.public.get(role)) is not None]
    if not all(isinstance(name, str) and len(name) <= MAX_COLUMN_NAME for name in names):
        raise ProtocolError("The peer sent an unreadable column name, so the job was stopped.")
    return str(names[0]) if names else None
