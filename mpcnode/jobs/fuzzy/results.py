"""The result files, and what report.json says about them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from mpcnode.arrays import Array, Rows
from mpcnode.jobs.fuzzy.probability.maps import LEVEL_NAMES
from mpcnode.tables.writer import write_csv

_CHART_BARS = 50


class MatchedEntities(NamedTuple):
    """This side's matched entities, in an order that both sides share."""

    entities: Array
    is_exact: Array
    scores: Array


class Review(NamedTuple):
    entities: Array
    scores: Array
    levels: Array  # (pairs, fields)


@dataclass(frozen=True)
class Shown:
    """What this side was shown."""

    matches: MatchedEntities | None = None
    review: Review | None = None
    links: Rows | None = None  # by entity
    weights: Array | None = None
    threshold: float | None = None  # if it was measured


def write_matches(
    out: Path, cells: pl.DataFrame, entity_of_row: Array, matches: MatchedEntities, threshold: float
) -> dict[str, Any]:
    order = np.argsort(~matches.is_exact, kind="stable")
    kinds = np.where(matches.is_exact[order], "exact", "similar")
    pairs = pl.DataFrame(
        {"match": np.arange(1, len(order) + 1), "kind": kinds, "score": matches.scores[order]}
    )
    table = _with_own_rows(pairs, matches.entities[order], cells, entity_of_row)
    write_csv(table, out / "matches.csv")
    exact = int(matches.is_exact.sum())
    return {
        "matches": len(order),
        "exact_matches": exact,
        "similar_matches": len(order) - exact,
        "matched_rows": len(table),
        "charts": [_score_chart(matches.scores[~matches.is_exact], threshold)],
    }


def write_review(
    out: Path, cells: pl.DataFrame, entity_of_row: Array, review: Review, fields: tuple[str, ...]
) -> dict[str, Any]:
    order = np.argsort(-review.scores, kind="stable")
    names = np.array(LEVEL_NAMES).take(review.levels[order], mode="clip")
    pairs = pl.DataFrame(
        {"pair": np.arange(1, len(order) + 1), "score": review.scores[order]}
        | {f"{field}_agreement": names[:, place] for place, field in enumerate(fields)}
    )
    write_csv(_with_own_rows(pairs, review.entities[order], cells, entity_of_row), out / "review.csv")
    return {"review_pairs": len(order)}


def write_links(out: Path, cells: pl.DataFrame, entity_of_row: Array, links: Rows) -> None:
    text = np.frombuffer(links[entity_of_row].tobytes().hex().encode(), f"S{2 * links.shape[1]}")
    write_csv(pl.DataFrame([*cells, pl.Series("link", text).cast(pl.String)]), out / "linked.csv")


def _with_own_rows(
    pairs: pl.DataFrame, entities: Array, cells: pl.DataFrame, entity_of_row: Array
) -> pl.DataFrame:
    """Each pair beside every row of its entity. An own column whose name is taken gets a prefix."""
    rows = pl.DataFrame({"entity": entity_of_row.astype(np.int64)}).with_row_index("row")
    places = pl.DataFrame({"entity": entities.astype(np.int64)}).with_row_index("pair")
    joined = places.join(rows, "entity").sort("pair", "row")
    columns = pairs[joined["pair"]].get_columns()
    for column in cells[joined["row"]]:
        name = column.name
        while name in pairs.columns or (name != column.name and name in cells.columns):
            name = f"own_{name}"
        columns.append(column.alias(name))
    return pl.DataFrame(columns)


def _score_chart(scores: Array, threshold: float) -> dict[str, Any]:
    first = min(int(threshold * _CHART_BARS + 1e-9), _CHART_BARS - 1)
    bars = np.clip((scores * _CHART_BARS + 1e-9).astype(np.int64), first, _CHART_BARS - 1)
    start = max(first - 3, 0)
    return {
        "title": "Scores of the similar matches, and the threshold",
        "kind": "histogram",
        "labels": [bar / _CHART_BARS for bar in range(start, _CHART_BARS)],
        "values": np.bincount(bars, minlength=_CHART_BARS)[start:].tolist(),
        "marker": threshold,
    }
