"""Writes the declared disclosures into docs/disclosures.md: `python -m tests.evidence.disclosure_table`."""

import re
from itertools import groupby
from pathlib import Path

from mpcnode.jobs.registry import load_job
from mpcnode.jobs.spec import Shape
from tests.evidence.mode import ROWS
from tests.evidence.modes import MODES

PAGE = Path(__file__).parents[2] / "docs" / "disclosures.md"
_SHAPE = Shape(rows=ROWS, public={"label": "a.bad", "holder": "a", "buckets": 10, "source_run": "run"})


def declared(mode):
    return load_job(mode.job).disclosures(mode.options, _SHAPE, "a", "b")


def with_current_table(page):
    tables = "\n\n".join(_table(job, list(modes)) for job, modes in groupby(MODES, lambda mode: mode.job))
    before, _, after = re.split(
        r"(?<=<!-- disclosures -->)(.*)(?=<!-- end of disclosures -->)", page, flags=re.S
    )
    return f"{before}\n\n{tables}\n\n{after}"


def _table(job, modes):
    """A row for each thing shown, and a column for each mode."""
    columns = [{_wording(d): d.to or "both" for d in declared(mode)} for mode in modes]
    rows = [
        ["What a party is shown", *(f"`{mode.flags}`" if mode.flags else "default" for mode in modes)],
        ["---"] * (1 + len(modes)),
        *(
            [what, *(column.get(what, "–") for column in columns)]
            for what in dict.fromkeys(what for column in columns for what in column)
        ),
    ]
    return f"## {job}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _wording(disclosure):
    return f"*random:* {disclosure.what}" if disclosure.is_noise else disclosure.what


if __name__ == "__main__":
    PAGE.write_text(with_current_table(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
