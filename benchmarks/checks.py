"""Each job's results against the same work done in the clear. A check raises, or returns a figure or two."""

import functools
import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.nodes import NAMES, Measured
from mpcnode import reveal

Options = dict[str, Any]
Figures = dict[str, Any]


def _require(holds: bool) -> Figures:
    if not holds:
        raise RuntimeError("The result differs from the plaintext computation.")
    return {}


def _read(tables: Path, name: str) -> pl.DataFrame:
    return pl.read_csv(tables / f"{name}.csv", infer_schema=False)


def _owners(tables: Path) -> list[str]:
    return sorted(path.stem for path in tables.glob("?.csv"))


def _join(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    return functools.reduce(lambda joined, table: joined.join(table, on="id"), tables)


def _psi(tables: Path, options: Options, run: Measured) -> Figures:
    common = _join(_read(tables, name) for name in _owners(tables))["id"]
    if options.get("count_only"):
        return _require(all(report["matches"] == len(common) for report in run.reports))
    first, second = (_read(run.out / name, "intersection")["id"] for name in NAMES)
    return _require(first.equals(second) and first.sort().equals(common.sort()))


def _bucketize(tables: Path, options: Options, run: Measured) -> Figures:
    joined = _join(
        _read(tables, name).rename(lambda c, p=name: c if c == "id" else f"{p}.{c}")
        for name in _owners(tables)
    )
    k, values = options["buckets"], pl.exclude("a.bad")
    upto, below = values.rank("max").cast(pl.Int64), values.rank("min").cast(pl.Int64) - 1
    last = (upto * k // values.count()).clip(upper_bound=k - 1)
    buckets = ((below * k // values.count() + last) // 2).fill_null(k)
    expected = joined.drop("id").cast(pl.Float64).with_columns(buckets).cast(pl.Int64)
    revealed = reveal(run.out / "a", run.out / "b").select(expected.columns)
    return _require(revealed.hash_rows().sort().equals(expected.hash_rows().sort()))


def _avf(tables: Path, options: Options, run: Measured) -> Figures:
    union = pl.concat([_read(tables, name) for name in NAMES])
    columns = union.columns[1:]
    sums = union.select(pl.sum_horizontal(pl.len().over(column) for column in columns)).to_series()
    if "threshold" in options:
        cut = math.ceil(Fraction(options["threshold"]) * len(columns))
    else:
        cut = sums.sort()[int(options["drop_lowest"])]
    kept = union.filter(sums >= cut)
    if options.get("output") == "shares":
        revealed = reveal(run.out / "a", run.out / "b")
        is_same = revealed.select(columns).sort(columns).equals(kept.select(columns).sort(columns))
        return _require(is_same and revealed["avf"].is_sorted(descending=True))
    return _require(pl.concat([_read(run.out / name, "clean") for name in NAMES]).equals(kept))


def _fuzzy(tables: Path, options: Options, run: Measured) -> Figures:
    a, b = (_read(run.out / name, "matches").select("match", **{name: "rec_id"}) for name in NAMES)
    truth, pairs = _read(tables, "truth"), a.join(b, on="match")
    right = len(pairs.join(truth, on=NAMES))
    _require(len(a) == len(b) == len(pairs) and right > 0)
    return {"F1": round(2 * right / (len(pairs) + len(truth)), 4)}


def _query(tables: Path, options: Options, run: Measured) -> Figures:
    """The counts carry noise: each must lie within six of its stated errors."""
    a, b = (pl.read_csv(tables / f"{name}.csv") for name in NAMES)
    truth = (
        a.join(b, on="id").filter(pl.col("day_right") >= pl.col("day")).group_by("campaign", "region").len()
    )
    result, errors = (_read(run.out / "a", name).cast(pl.Float64) for name in ("result", "errors"))
    shown = result.with_columns(error=errors["sales"]).join(truth.cast(pl.Float64), on=("campaign", "region"))
    is_close = (shown["sales"] - shown["len"]).abs() <= 6 * shown["error"]
    return _require(len(shown) == len(result) and is_close.all()) | {"groups": len(shown)}


CHECKS: dict[str, Callable[[Path, Options, Measured], Figures]] = {
    "psi": _psi,
    "psi-bucketize": _bucketize,
    "avf-clean": _avf,
    "fuzzy-intersect": _fuzzy,
    "query": _query,
}
