"""Finished runs and dry runs, in words."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpc_cli.display import aligned, show, show_section, size
from mpcnode.jobs.options import flag

if TYPE_CHECKING:
    from mpcnode.client.preview import Preview

_HEADLINES = ("matches", "kept", "dropped", "threshold", "auc", "ks", "baseline_auc", "lift")


def show_cost(report: dict[str, Any]) -> None:
    traffic = size(report["bytes_sent"] + report["bytes_received"])
    show(f"{report['job']} is done: {report['seconds']:.2f} s, {traffic}, {report['rounds']:,} rounds.")


def show_result(report: dict[str, Any], folder: Path | None) -> None:
    lines = [*report["learned"]]
    lines += [f"{key}: {report[key]}" for key in _HEADLINES if isinstance(report.get(key), int | float)]
    if folder:
        lines.append(f"In {folder}: {', '.join(report['files']) or 'report.json'}")
    rows = f"{report['rows']:,} rows"
    if report.get("rows_are_padded"):
        rows = f"shares of {rows}, counting any padding after the matches"
    show_section(f"{report['party']}, with {rows}", lines)


def show_preview(preview: "Preview") -> None:
    show(
        f"Dry run of {preview.job} (mpcnode {preview.version}, {preview.checked_at}). Nothing was sent.",
        f"Purpose: {preview.purpose}",
    )
    if len(preview.roles) > 2:
        show_section("The parties", [f"{party} {role}" for party, role in preview.roles.items()])
    for party, lines in preview.inputs.items():
        show_section(f"The input of {party}", lines)
    options = {name: value for name, value in preview.options.items() if value is not None}
    show_section(
        "Options that both sides must agree on",
        [f"{flag(name)}: {json.dumps(value, ensure_ascii=False)}" for name, value in options.items()],
    )
    for party, lines in preview.learned.items():
        show_section(f"What {party} would learn", lines)
    if preview.warnings:
        show_section("Warning", preview.warnings)
    show_section("Security model", preview.security_model)
    if preview.steps:
        show_section("The plan", aligned([(name, size(count)) for name, count in preview.steps]))
    traffic = [f"About {size(preview.expected_bytes)}, both directions together."] if preview.steps else []
    traffic += [f"The upload of {party}: {size(count)}." for party, count in preview.upload_bytes.items()]
    if traffic:
        show_section("Expected traffic", traffic)
    if preview.assumptions:
        show_section("Assumptions", preview.assumptions)
