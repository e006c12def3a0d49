"""Charts as inline SVG, from the field `charts` of report.json.

Every chart has a `title` and a `kind`. Bars and histograms have `labels`, `values` and an optional `marker`.
Bars may have `errors`, a `legend` for their positive and negative values, and a `group`, within which they
share one scale. Lines have `axes`, named `series` of `x` and `y`, and a name for their `diagonal`.
"""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

from mpcnode.report.markup import number, text
from mpcnode.text import printable

Chart = dict[str, Any]

_WIDTH = 460
_BAR_PITCH = 22
_LABEL_CHARS = 30
_CHAR_WIDTH = 6.6
_COLOURS = ("up", "down")


def draw(chart: Chart, charts: Sequence[Chart] = ()) -> str:
    """`charts` are all those on the page."""
    if chart["kind"] == "lines":
        keys = zip(cycle(_COLOURS), (series["name"] for series in chart["series"]), strict=False)
        return _lines(chart) + _legend([*keys, ("diagonal", chart["diagonal"])])
    if not chart["values"]:
        return "<p>Nothing to show.</p>"
    marked = [] if chart.get("marker") is None else [("marker", "threshold")]
    if chart["kind"] == "histogram":
        return _histogram(chart["labels"], _finite(chart["values"]), chart.get("marker")) + _legend(marked)
    alike = [other for other in charts if "group" in chart and other.get("group") == chart["group"]]
    errors = [("error", "± one standard deviation of the noise")] if chart.get("errors") else []
    return _bars(chart, alike or [chart]) + _legend(
        [*zip(_COLOURS, chart.get("legend", ()), strict=False), *errors, *marked]
    )


def _finite(values: Sequence[float | None]) -> list[float]:
    return [value if value is not None and math.isfinite(value) else 0 for value in values]


def _with_errors(chart: Chart) -> list[tuple[float, float]]:
    values = _finite(chart["values"])
    return list(zip(values, _finite(chart.get("errors") or [0] * len(values)), strict=True))


def _legend(keys: Sequence[tuple[str, object]]) -> str:
    items = "".join(f'<span><i class="{kind}"></i>{text(name)}</span>' for kind, name in keys)
    return f'<p class="legend">{items}</p>' if keys else ""


def _bars(chart: Chart, alike: Sequence[Chart]) -> str:
    """One labelled bar a line, to the left of the axis if negative. The marker is a value."""
    marker = chart.get("marker")
    longest = max(len(printable(str(label))) for each in alike for label in each["labels"])
    left = _CHAR_WIDTH * min(longest, _LABEL_CHARS) + 14
    ends = [value + way * error for each in alike for value, error in _with_errors(each) for way in (-1, 1)]
    low, high = min(0, marker or 0, *ends), max(0, marker or 0, *ends)
    scale = (_WIDTH - left - max(60, 8 + _CHAR_WIDTH * len(number(-max(high, -low))))) / (high - low or 1)
    zero, height = left - low * scale, _BAR_PITCH * len(chart["values"])
    shapes = []
    for line, (label, (value, error)) in enumerate(zip(chart["labels"], _with_errors(chart), strict=True)):
        top, name = line * _BAR_PITCH, printable(str(label))
        short = name if len(name) <= _LABEL_CHARS else name[: _LABEL_CHARS - 1] + "…"
        bar = _box(zero + min(value, 0) * scale, top + 3, abs(value) * scale, _BAR_PITCH - 6, value)
        if error:
            middle = top + _BAR_PITCH / 2
            bar += _line(
                zero + (value - error) * scale, middle, zero + (value + error) * scale, middle, "error"
            )
        shapes.append(
            f"<g><title>{text(name)}</title>{_label(left - 8, top + 15, short, 'end')}{bar}"
            f"{_label(_WIDTH, top + 15, number(value), 'end', 'soft')}</g>"
        )
    shapes.append(_line(zero, 0, zero, height, "axis"))
    if marker is not None:
        x = zero + marker * scale
        shapes += [_line(x, 0, x, height, "marker"), _label(x, height + 14, number(marker), "middle", "down")]
    return _svg(shapes, height + (0 if marker is None else 18))


def _histogram(labels: Sequence[Any], counts: Sequence[float], marker: float | None) -> str:
    """Labels are the lower edges of bins of equal width. The marker is a place on that scale."""
    top, bottom, left = 22, 180, 52
    pitch, most = (_WIDTH - left - 14) / len(counts), max(counts) or 1
    shapes = [
        _label(left - 8, top + 4, number(most), "end", "soft"),
        _label(left - 8, bottom, 0, "end", "soft"),
    ]
    for place, (label, count) in enumerate(zip(labels, counts, strict=True)):
        x, height = left + place * pitch, (bottom - top) * count / most
        bar = _box(x + pitch * 0.05, bottom - height, pitch * 0.9, height, count)
        shapes.append(f"<g><title>{text(label)}: {number(count)}</title>{bar}</g>")
        if place % math.ceil(len(counts) / 8) == 0:
            shapes.append(_label(x, bottom + 16, label, "middle", "soft"))
    shapes.append(_line(left, bottom, left + pitch * len(counts), bottom, "axis"))
    if marker is not None:
        first, last = float(labels[0]), float(labels[-1])
        bins = (marker - first) * (len(counts) - 1) / (last - first) if last > first else 0
        x = left + pitch * min(max(bins, 0), len(counts))
        shapes += [_line(x, top - 6, x, bottom, "marker"), _label(x, 11, number(marker), "middle", "down")]
    return _svg(shapes, bottom + 22)


def _lines(chart: Chart) -> str:
    """Both axes share one scale, from 0 to at most 1, so that the diagonal means equality."""
    most = max((value for series in chart["series"] for value in (*series["x"], *series["y"])), default=1)
    end = next(end for end in (0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1) if most <= end or end == 1)
    top, bottom, left, right = 10, 290, 62, _WIDTH - 20

    def at(x: float, y: float) -> tuple[float, float]:
        return left + (right - left) * x / end, bottom - (bottom - top) * y / end

    shapes = []
    for tick in (end * step / 4 for step in range(5)):
        x, y = at(tick, tick)
        shapes += [_line(left, y, right, y, "grid"), _line(x, top, x, bottom, "grid")]
        shapes += [
            _label(left - 8, y + 4, number(tick), "end", "soft"),
            _label(x, bottom + 16, number(tick), "middle", "soft"),
        ]
    shapes.append(_line(*at(0, 0), *at(end, end), "diagonal"))
    for series, kind in zip(chart["series"], cycle(_COLOURS), strict=False):
        points = " ".join(
            "{:.1f},{:.1f}".format(*at(*xy)) for xy in zip(series["x"], series["y"], strict=True)
        )
        shapes.append(f'<polyline class="{kind}" points="{points}"/>')
    across, upward = chart["axes"]
    shapes.append(_label((left + right) / 2, bottom + 34, across, "middle"))
    shapes.append(f'<g transform="rotate(-90)">{_label(-(top + bottom) / 2, 14, upward, "middle")}</g>')
    return _svg(shapes, bottom + 42)


def _svg(shapes: list[str], height: int) -> str:
    return f'<svg viewBox="0 0 {_WIDTH} {height}">{"".join(shapes)}</svg>'


def _box(x: float, y: float, width: float, height: float, value: float) -> str:
    kind = "down" if value < 0 else "up"
    return f'<rect class="{kind}" x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" rx="2"/>'


def _line(x1: float, y1: float, x2: float, y2: float, kind: str) -> str:
    return f'<line class="{kind}" x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"/>'


def _label(x: float, y: float, words: object, anchor: str, kind: str = "") -> str:
    return f'<text class="{kind}" x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{text(words)}</text>'
