"""Who saw which campaign, and what a shop sold, both made up, for the demo."""

from pathlib import Path

import numpy as np
import polars as pl

from mpcnode.jobs.made_up import uniform_draws
from mpcnode.jobs.spec import Sample

_VIEWERS, _PURCHASES = 6000, 9000
_CAMPAIGNS = ["radio", "search", "social"]
_SQL = (
    "SELECT a.campaign, COUNT(DISTINCT b.id) AS buyers, SUM(LEAST(b.amount, 100)) AS revenue "
    "FROM a JOIN b ON a.id = b.id WHERE b.day BETWEEN a.day AND a.day + 30 GROUP BY 1 ORDER BY revenue DESC"
)


def sample() -> Sample:
    uniform, start = uniform_draws(), np.datetime64("2026-03-01")
    campaign, seen = uniform(2, _VIEWERS)
    buyer, bought, spent = uniform(3, _PURCHASES)
    viewers = {
        "id": [f"C{number:05}" for number in range(_VIEWERS)],
        "campaign": np.array(_CAMPAIGNS)[(3 * campaign**1.5).astype(int)],
        "day": start + (20 * seen).astype(int),
    }
    purchases = {
        "id": [f"C{number:05}" for number in (1.5 * _VIEWERS * buyer).astype(int)],
        "day": start + (60 * bought).astype(int),
        "amount": np.round(8 + 110 * spent**2, 2),
    }
    return Sample(
        (pl.DataFrame(viewers), pl.DataFrame(purchases)), {"sql": _SQL, "max_rows_per_id": 3}, _explain
    )


def _explain(out: Path) -> list[str]:
    result, errors = (pl.read_csv(out / "a" / name, glob=False) for name in ("result.csv", "errors.csv"))
    return [
        f"An advertiser (a) knows which campaign {_VIEWERS:,} people saw. A shop (b) has {_PURCHASES:,} "
        "purchases.",
        "They ask what each campaign's viewers bought within 30 days:",
        "",
        *(
            f"  {name:<8}{buyers:>6,} ± {a:<3.0f} buyers {revenue:>10,.0f} ± {b:,.0f}"
            for (name, buyers, revenue), (_, a, b) in zip(result.rows(), errors.rows(), strict=True)
        ),
        "",
        "Neither learned who is in both tables. The noise hides what any one person did.",
    ]
