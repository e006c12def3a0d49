"""report.html: one page from the fields of report.json, with no script and nothing to fetch."""

import html
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from mpcnode.text import printable

_STYLE = """
:root { --ink: #1c2430; --soft: #5b6676; --line: #dde2e9; --page: #f5f6f8; --card: #fff;
        --up: #2563a8; --down: #c8642b; color-scheme: light dark }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e4e8ee; --soft: #9aa5b4; --line: #323b48; --page: #12161c; --card: #1b212a;
          --up: #6aa5e8; --down: #e89660 } }
body { margin: 0; background: var(--page); color: var(--ink); font: 15px/1.5 system-ui, sans-serif;
       overflow-wrap: anywhere }
main { max-width: 62rem; margin: auto; padding: 2rem 1rem 3rem }
h1 { margin: 0; font-size: 1.9rem } h2 { margin: 2rem 0 .7rem; font-size: 1.15rem }
h3 { margin: 0 0 .6rem; font-size: .95rem }
header p { margin: .2rem 0 1.4rem } header p, dt, .figures span { color: var(--soft) }
.figures { display: flex; flex-wrap: wrap; gap: .8rem } .figures div { flex: auto }
.cards { display: grid; gap: .8rem; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)) }
.figures div, .card { background: var(--card); border: 1px solid var(--line); border-radius: 8px;
                      padding: .9rem 1.1rem; break-inside: avoid }
.figures b { display: block; font-size: 1.35rem; font-weight: 600 } .figures span { font-size: .85rem }
ul { margin: 0; padding-left: 1.1rem } li + li { margin-top: .35rem }
dl { display: grid; grid-template-columns: fit-content(40%) 1fr; gap: .3rem 1.2rem; margin: 0;
     font-size: .9rem } dd { margin: 0 }
svg { display: block; width: 100%; max-width: 36rem; font-size: 12px; fill: var(--ink) }
.up { fill: var(--up) } .down { fill: var(--down) } .soft { fill: var(--soft) }
.axis { stroke: var(--soft) } .marker { stroke: var(--down); stroke-width: 2; stroke-dasharray: 5 3 }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_ON_THE_PAGE = {
    *("job", "party", "peer", "name", "rows", "peer_rows", "seconds", "bytes_sent", "bytes_received"),
    *("rounds", "learned", "peer_learned", "notices", "charts", "stages", "options", "openings", "format"),
    "rows_are_padded",
}
_WIDTH = 460
_BAR_PITCH = 22
_LABEL_CHARS = 26
_CHAR_WIDTH = 7


def render_report(report: dict[str, Any]) -> str:
    job, party, peer = report["job"], report["party"], report["peer"]
    sizes = [(f"{report['rows']:,}", f"rows at {party}"), (f"{report['peer_rows']:,}", f"rows at {peer}")]
    if report.get("rows_are_padded"):
        sizes = [(f"{report['rows']:,}", "shared rows, counting any padding after the matches")]
    figures = [
        *sizes,
        (f"{report.get('seconds', sum(report['stages'].values())):,.2f} s", "time"),
        (_megabytes(report["bytes_sent"]), "sent"),
        (_megabytes(report["bytes_received"]), "received"),
        (f"{report['rounds']:,}", "rounds"),
    ]
    tiles = "".join(f"<div><b>{value}</b><span>{_text(label)}</span></div>" for value, label in figures)
    stages, notices = report["stages"], report["notices"]
    shown = [(f"To {party}", _list(report["learned"])), (f"To {peer}", _list(report["peer_learned"]))]
    details = {key: value for key, value in report.items() if key not in _ON_THE_PAGE}
    sections = {
        "Notices": [("About the input and the result", _list(notices))] if notices else [],
        "What was revealed": shown,
        "Results": [(chart["title"], _chart(chart)) for chart in report.get("charts", ())],
        "Stages": [("Seconds in each stage", _bars(list(stages), list(stages.values())))] if stages else [],
        "The run": [("Options", _facts(report["options"])), ("Record", _facts(details))],
    }
    title = _text(f"{job}: {report['name']}" if report.get("name") else job)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style></head>\n<body><main>"
        f"<header><h1>{title}</h1><p>Report for {_text(party)}, of a run with {_text(peer)}. "
        f"It holds only what {_text(party)} was shown.</p></header>\n"
        f'<div class="figures">{tiles}</div>\n'
        + "".join(_section(heading, cards) for heading, cards in sections.items() if cards)
        + "</main></body></html>\n"
    )


def _text(value: object) -> str:
    return html.escape(printable(str(value)))


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:,.1f} kB"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _section(heading: str, cards: list[tuple[str, str]]) -> str:
    body = "\n".join(f'<div class="card"><h3>{_text(title)}</h3>{markup}</div>' for title, markup in cards)
    return f'<section><h2>{heading}</h2><div class="cards">{body}</div></section>\n'


def _list(sentences: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{_text(sentence)}</li>" for sentence in sentences) + "</ul>"


def _facts(facts: dict[str, Any]) -> str:
    given = {key.replace("_", " "): value for key, value in facts.items() if value not in (None, [], {})}
    rows = (f"<dt>{_text(key)}</dt><dd>{_text(_spelled(value))}</dd>" for key, value in given.items())
    return f"<dl>{''.join(rows)}</dl>"


def _spelled(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_spelled, value))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)


def _chart(chart: dict[str, Any]) -> str:
    values = [value if value is not None and math.isfinite(value) else 0 for value in chart["values"]]
    if not values:
        return "<p>Nothing to show.</p>"
    draw = _histogram if chart["kind"] == "histogram" else _bars
    return draw(chart["labels"], values, chart.get("marker"))


def _bars(labels: Sequence[object], values: Sequence[float], marker: float | None = None) -> str:
    """One labelled bar a line, to the left of the axis if negative. The marker is a value."""
    names = [printable(str(label)) for label in labels]
    left = _CHAR_WIDTH * min(max(map(len, names)), _LABEL_CHARS) + 10
    low, high = min(0, marker or 0, *values), max(0, marker or 0, *values)
    scale = (_WIDTH - left - 66) / (high - low or 1)
    zero, height = left - low * scale, _BAR_PITCH * len(values)
    shapes = []
    for line, (name, value) in enumerate(zip(names, values, strict=True)):
        top = line * _BAR_PITCH
        short = name if len(name) <= _LABEL_CHARS else name[: _LABEL_CHARS - 1] + "…"
        bar = _box(zero + min(value, 0) * scale, top + 3, abs(value) * scale, _BAR_PITCH - 6, value)
        shapes.append(
            f"<g><title>{_text(name)}</title>{_label(left - 8, top + 15, short, 'end')}{bar}"
            f"{_label(_WIDTH, top + 15, _number(value), 'end', 'soft')}</g>"
        )
    shapes.append(_line(zero, 0, zero, height, "axis"))
    if marker is not None:
        x = zero + marker * scale
        shapes += [
            _line(x, 0, x, height, "marker"),
            _label(x, height + 14, _number(marker), "middle", "down"),
        ]
    return _svg(shapes, height + (0 if marker is None else 18))


def _histogram(labels: Sequence[Any], counts: Sequence[float], marker: float | None) -> str:
    """Labels are the lower edges of bins of equal width. The marker is a place on that scale."""
    top, bottom, left = 22, 180, 52
    pitch, most = (_WIDTH - left - 14) / len(counts), max(counts) or 1
    shapes = [
        _label(left - 8, top + 4, _number(most), "end", "soft"),
        _label(left - 8, bottom, 0, "end", "soft"),
    ]
    for place, (label, count) in enumerate(zip(labels, counts, strict=True)):
        x, height = left + place * pitch, (bottom - top) * count / most
        bar = _box(x + pitch * 0.05, bottom - height, pitch * 0.9, height, count)
        shapes.append(f"<g><title>{_text(label)}: {_number(count)}</title>{bar}</g>")
        if place % math.ceil(len(counts) / 8) == 0:
            shapes.append(_label(x, bottom + 16, label, "middle", "soft"))
    shapes.append(_line(left, bottom, left + pitch * len(counts), bottom, "axis"))
    if marker is not None:
        first, last = float(labels[0]), float(labels[-1])
        bins = (marker - first) * (len(counts) - 1) / (last - first) if last > first else 0
        x = left + pitch * min(max(bins, 0), len(counts))
        shapes += [_line(x, top - 6, x, bottom, "marker"), _label(x, 11, _number(marker), "middle", "down")]
    return _svg(shapes, bottom + 22)


def _svg(shapes: list[str], height: int) -> str:
    return f'<svg viewBox="0 0 {_WIDTH} {height}">{"".join(shapes)}</svg>'


def _box(x: float, y: float, width: float, height: float, value: float) -> str:
    kind = "down" if value < 0 else "up"
    return f'<rect class="{kind}" x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" rx="2"/>'


def _line(x1: float, y1: float, x2: float, y2: float, kind: str) -> str:
    return f'<line class="{kind}" x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"/>'


def _label(x: float, y: float, text: object, anchor: str, kind: str = "") -> str:
    return f'<text class="{kind}" x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{_text(text)}</text>'
