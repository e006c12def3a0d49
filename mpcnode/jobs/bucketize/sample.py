"""Made-up customers of a bank and a shop, for the demo."""

from pathlib import Path

import numpy as np
import polars as pl

from mpcnode.jobs.made_up import uniform_draws
from mpcnode.jobs.spec import Sample
from mpcnode.sharefile.format import read_shares, reveal

_PEOPLE, _ROWS = 3000, 2000


def sample() -> Sample:
    risk, pay, spend, luck = uniform_draws()(4, _PEOPLE)
    people = pl.DataFrame(
        {
            "id": [f"C{number:05}" for number in range(_PEOPLE)],
            "income": np.round(20_000 + 50_000 * pay + 30_000 * (1 - risk), -2),
            "late_payments": (5 * risk**4).astype(int),
            "bad": (luck < 0.6 * risk**2).astype(int),
            "basket": np.round(15 + 120 * spend * (1.2 - risk), 2),
            "channel": np.array(["web", "web", "store", "app"])[(4 * pay).astype(int)],
        }
    )
    bank = people.head(_ROWS).select("id", "income", "late_payments", "bad")
    shop = people.tail(_ROWS).select("id", "basket", "channel")
    return Sample((bank, shop), {"id": "id", "label": "bad", "buckets": 4}, _explain)


def _explain(out: Path) -> list[str]:
    shares = read_shares(out / "a" / "buckets.shares")
    table = reveal(out / "a", out / "b")

    def lines(rows: list[tuple[int, ...]]) -> list[str]:
        cells = [table.columns, *rows]
        return [
            "  ".join(f"{c:>{len(name)}}" for c, name in zip(row, table.columns, strict=True))
            for row in cells
        ]

    return [
        f"A bank (a) and a shop (b) have {_ROWS:,} customers each. Neither learned which they share.",
        "",
        f"The bank's share file has {shares.rows:,} rows of noise:",
        *lines(list(zip(*(column.values[:5].tolist() for column in shares.columns), strict=True))),
        "",
        f"Only both files together (mpc reveal) give the buckets of the {len(table):,} common customers:",
        *lines(table.head(5).rows()),
    ]
