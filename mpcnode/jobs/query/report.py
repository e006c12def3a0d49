"""What report.json says of a query's result."""

from typing import Any

import polars as pl

from mpcnode.jobs.query import QueryOptions
from mpcnode.noise.accounting import DELTA

_MOST_ROWS, _MOST_BARS, _MOST_CHARTS = 200, 40, 4
_LARGE_NOISE = 0.25  # of a figure


def findings(
    options: QueryOptions, result: pl.DataFrame, errors: pl.DataFrame, is_figure: list[bool], least_ids: int
) -> dict[str, Any]:
    figures = [c.name for c, flag in zip(result, is_figure, strict=True) if flag and c.dtype.is_numeric()]
    values, spreads = (
        {n: frame[n].cast(pl.Float64).fill_nan(None).fill_null(0) for n in figures}
        for frame in (result, errors)
    )
    texts = [column.cast(pl.String).fill_null("") for column in result.head(_MOST_ROWS)]
    labels = [
        " · ".join(parts)
        for parts in zip(*(t for t, flag in zip(texts, is_figure, strict=True) if not flag), strict=True)
    ]
    cells = [
        [_rounded(v, e) for v, e in zip(values[text.name], spreads[text.name], strict=False)][:_MOST_ROWS]
        if text.name in figures and not options.exact
        else text.to_list()
        for text in texts
    ]
    charts = [
        {
            "title": name,
            "kind": "bars",
            "labels": labels[:_MOST_BARS],
            "values": values[name].head(_MOST_BARS).to_list(),
            "marker": None,
        }
        | ({} if options.exact else {"errors": spreads[name].head(_MOST_BARS).to_list()})
        for name in (figures[:_MOST_CHARTS] if len(labels) > 1 else ())
        if values[name].is_finite().all() and spreads[name].is_finite().all()
    ]
    title = "Result" + (
        f": the first {_MOST_ROWS} of {len(result):,} rows" if len(result) > _MOST_ROWS else ""
    )
    noise = (
        "none (--exact)"
        if options.exact
        else f"ε = {options.epsilon:g}, δ = {DELTA:g}; drawn afresh, so each run spends ε again"
    )
    return {
        "groups": len(result),
        "least_ids": least_ids,
        "privacy": noise,
        "tables": [
            {
                "title": title,
                "columns": result.columns,
                "rows": [list(row) for row in zip(*cells, strict=True)],
            }
        ],
        "charts": charts,
        "column_types": {
            "result.csv": [*map(_type_name, result.dtypes)],
            "errors.csv": [*map(_type_name, errors.dtypes)],
        },
        "notices": _notices(result, values, spreads, least_ids),
    }


def _rounded(value: float, error: float) -> str:
    return f"{value:,.0f} ± {error:,.0f}" if error >= 1 else f"{value:.4g} ± {error:.2g}"


def _notices(
    result: pl.DataFrame, values: dict[str, pl.Series], spreads: dict[str, pl.Series], least_ids: int
) -> list[str]:
    if result.is_empty():
        return [f"The result is empty. A group is left out unless it has at least {least_ids:,} ids."] * (
            least_ids > 1
        )
    noisy = [
        name for name in values if 2 * (spreads[name] > _LARGE_NOISE * values[name].abs()).sum() > len(result)
    ]
    mends = "Ask for fewer groups or figures, or set tighter --bounds and --max-rows-per-id"
    return [f"The noise is large beside {', '.join(noisy)}: see errors.csv. {mends}."] * bool(noisy)


def _type_name(kind: pl.DataType) -> str:
    if kind.is_numeric():
        return "int" if kind.is_integer() else "float"
    return (
        "bool"
        if kind == pl.Boolean
        else "date"
        if kind == pl.Date
        else "datetime"
        if kind == pl.Datetime
        else "str"
    )
