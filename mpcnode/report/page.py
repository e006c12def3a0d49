"""report.html: one page from the fields of report.json, with no script and nothing to fetch."""

from collections.abc import Iterable, Sequence
from typing import Any

from mpcnode.report.charts import draw
from mpcnode.report.markup import number, text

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
.lead b { font-size: 1.9rem } .lead div { flex: 1 1 11rem }
.figures + .cards, .cards + .cards { margin-top: .8rem } .card { min-width: 0 }
.grid { stroke: var(--line) } .diagonal { stroke: var(--soft); stroke-dasharray: 4 4 }
.error { stroke: var(--ink); stroke-width: 2 }
polyline.up, polyline.down { fill: none; stroke: var(--up); stroke-width: 2.2; stroke-linejoin: round }
polyline.down { stroke: var(--down) }
.legend { display: flex; flex-wrap: wrap; gap: 0 1rem; margin: .5rem 0 0; font-size: .8rem }
.legend i { display: inline-block; width: 1rem; margin-right: .4rem; vertical-align: middle;
            border-top: 6px solid var(--up) }
.legend i.down { border-top-color: var(--down) }
.legend i.error { border-top: 2px solid var(--ink) } .legend i.marker { border-top: 2px dashed var(--down) }
.legend i.diagonal { border-top: 1px dashed var(--soft) }
.wide { overflow-x: auto } table { border-collapse: collapse; font-size: .9rem; overflow-wrap: normal }
th, td { padding: .25rem .7rem; border-bottom: 1px solid var(--line); text-align: left }
.figure { text-align: right; font-variant-numeric: tabular-nums }
"""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_COUNTS = {
    "matches": "matches",
    "matched_rows": "own rows with a match",
    "rated_rows": "common ids rated",
    "kept": "own rows kept",
    "dropped": "own rows dropped",
}
_RATINGS = {"auc": "AUC", "baseline_auc": "AUC of {} alone", "lift": "lift in AUC over {} alone", "ks": "KS"}
_ON_THE_PAGE = {
    *("job", "party", "peer", "name", "rows", "peer_rows", "seconds", "bytes_sent", "bytes_received"),
    *("rounds", "learned", "peer_learned", "notices", "charts", "stages", "options", "openings", "format"),
    *("rows_are_padded", "rows_by_party", "tables", "figure_columns", "highest_iv", *_COUNTS, *_RATINGS),
    *(f"{key}_interval" for key in _RATINGS),
}
_TABLE_ROWS = 200

_Tile = tuple[str, str]  # a figure, and what it is


def render_report(report: dict[str, Any]) -> str:
    """A contributor's report has no peer, and no figures of the computation."""
    job, party, peer = report["job"], report["party"], report.get("peer")
    others = [name for name in report.get("rows_by_party", [peer]) if name not in (party, None)]
    others += [name for name in report.get("computing_parties", ()) if name not in (party, *others)]
    charts, stages, notices = report.get("charts", ()), report.get("stages"), report["notices"]
    shown = [(f"To {party}", _list(report["learned"]))]
    if report.get("peer_learned"):
        shown.append((f"To {peer}", _list(report["peer_learned"])))
    details = {key: value for key, value in report.items() if key not in _ON_THE_PAGE}
    run = [("Options", _facts(report["options"])), ("Record", _facts(details))]
    if stages:
        timings = {"kind": "bars", "labels": list(stages), "values": list(stages.values())}
        run.append(("Seconds in each stage", draw(timings)))
    sections = {
        "Notices": _cards([("About the input and the result", _list(notices))] if notices else []),
        "Results": "".join(_cards([(table["title"], _table(table))]) for table in report.get("tables", ()))
        + _cards([(chart["title"], draw(chart, charts)) for chart in charts]),
        "What was revealed": _cards(shown),
        "The run": _tiles(_costs(report)) + _cards(run),
    }
    title = text(f"{job}: {report['name']}" if report.get("name") else job)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style></head>\n<body><main>"
        f"<header><h1>{title}</h1><p>Report for {text(party)}, of a run with {text(', '.join(others))}. "
        f"It holds only what {text(party)} was shown.</p></header>\n"
        + _tiles(_headline(report), "lead")
        + "".join(f"<section><h2>{name}</h2>{body}</section>\n" for name, body in sections.items() if body)
        + "</main></body></html>\n"
    )


def _headline(report: dict[str, Any]) -> list[_Tile]:
    tiles = []
    for key, label in _RATINGS.items():
        if key in report:
            interval = report.get(f"{key}_interval")
            within = "; 95% interval {:.3f} to {:.3f}".format(*interval) if interval else ""
            figure = f"{report[key]:+.3f}" if key == "lift" else f"{report[key]:.3f}"
            tiles.append((figure, label.format(report["options"].get("baseline")) + within))
    tiles += [(number(iv), f"IV of {name}") for name, iv in report.get("highest_iv", {}).items()]
    for key, label in _COUNTS.items():
        if isinstance(report.get(key), int) and (
            key != "matched_rows" or report[key] != report.get("matches")
        ):
            about = "about " if key == "rated_rows" and report.get("noise") else ""
            tiles.append((f"{about}{report[key]:,}", label))
    has_results = tiles or report.get("charts") or report.get("tables")
    return tiles if has_results else [(name, "written") for name in report.get("files", ())]


def _costs(report: dict[str, Any]) -> list[_Tile]:
    rows = report.get("rows_by_party") or {
        report["party"]: report["rows"],
        report.get("peer"): report.get("peer_rows"),
    }
    tiles = [(f"{count:,}", f"rows at {name}") for name, count in rows.items() if count is not None]
    if report.get("rows_are_padded"):
        tiles = [(f"{max(filter(None, rows.values()), default=0):,}", "shared rows, counting any padding")]
    if seconds := report.get("seconds", sum(report.get("stages", {}).values())):
        tiles.append((f"{seconds:,.2f} s", "time"))
    tiles += [
        (_megabytes(report[f"bytes_{way}"]), way) for way in ("sent", "received") if f"bytes_{way}" in report
    ]
    return tiles + ([(f"{report['rounds']:,}", "rounds")] if report.get("rounds") else [])


def _tiles(tiles: list[_Tile], kind: str = "") -> str:
    body = "".join(f"<div><b>{text(value)}</b><span>{text(label)}</span></div>" for value, label in tiles)
    return f'<div class="figures {kind}">{body}</div>\n' if tiles else ""


def _table(table: dict[str, Any]) -> str:
    rows = table["rows"][:_TABLE_ROWS]
    is_figures = [
        any(isinstance(row[place], int | float) and not isinstance(row[place], bool) for row in rows)
        for place in range(len(table["columns"]))
    ]

    def line(tag: str, cells: Sequence[Any]) -> str:
        marked = zip(cells, is_figures, strict=True)
        kinds = ((cell, "figure" if is_figure else "") for cell, is_figure in marked)
        return (
            "<tr>" + "".join(f'<{tag} class="{kind}">{text(_cell(c))}</{tag}>' for c, kind in kinds) + "</tr>"
        )

    body = line("th", table["columns"]) + "".join(line("td", row) for row in rows)
    more = f"<p>The first {len(rows)} of {len(table['rows']):,} rows.</p>" * (len(rows) < len(table["rows"]))
    return f'<div class="wide"><table>{body}</table></div>{more}'


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else _spelled(value)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:,.1f} kB"


def _cards(cards: list[tuple[str, str]]) -> str:
    body = "\n".join(f'<div class="card"><h3>{text(title)}</h3>{markup}</div>' for title, markup in cards)
    return f'<div class="cards">{body}</div>' if cards else ""


def _list(sentences: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{text(sentence)}</li>" for sentence in sentences) + "</ul>"


def _facts(facts: dict[str, Any]) -> str:
    given = {key.replace("_", " "): value for key, value in facts.items() if value not in (None, [], {})}
    rows = (f"<dt>{text(key)}</dt><dd>{text(_spelled(value))}</dd>" for key, value in given.items())
    return f"<dl>{''.join(rows)}</dl>"


def _spelled(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_spelled, value))
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_spelled(each)}" for key, each in value.items())
    return str(value)
