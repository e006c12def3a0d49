"""Made-up claims at two insurers, for the demo. What is rare inland is common on the coast."""

from pathlib import Path

import numpy as np
import polars as pl

from mpcnode.jobs.made_up import uniform_draws
from mpcnode.jobs.spec import Sample

_ROWS = 1000
_PERCENT = 1
_INLAND = {
    "insured": ["car", "house", "tractor"],
    "cause": ["collision", "hail", "theft"],
    "place": ["road", "town", "farm"],
    "channel": ["phone", "agent", "web"],
}
_COASTAL = {
    "insured": ["boat", "car", "house"],
    "cause": ["storm", "collision", "theft"],
    "place": ["harbour", "road", "town"],
    "channel": ["app", "web", "phone"],
}
_ODD = {
    "insured": ["piano", "balloon", "racehorse", "statue", "beehive", "telescope"],
    "cause": ["meteorite", "moths", "stampede", "sinkhole", "prank"],
    "place": ["attic", "glacier", "circus", "lighthouse"],
    "channel": ["telegram", "fax", "postcard"],
}
_ODD_ROWS = 8


def sample() -> Sample:
    uniform = uniform_draws()

    def claims(values: dict[str, list[str]], rows: int) -> pl.DataFrame:
        draws = uniform(len(values), rows) ** 2  # the first values are likeliest
        return pl.DataFrame(
            {
                name: np.array(words)[(draw * len(words)).astype(int)]
                for (name, words), draw in zip(values.items(), draws, strict=True)
            }
        )

    def table(prefix: str, *parts: pl.DataFrame) -> pl.DataFrame:
        rows = pl.concat([*parts, claims(_ODD, _ODD_ROWS)])
        return rows.insert_column(0, pl.Series("claim", [f"{prefix}{n:04}" for n in range(len(rows))]))

    one_boat = pl.DataFrame({name: words[:1] for name, words in _COASTAL.items()})
    inland = table("A", claims(_INLAND, _ROWS - _ODD_ROWS - 1), one_boat)
    coastal = table("B", claims(_COASTAL, _ROWS - _ODD_ROWS))
    return Sample((inland, coastal), {"id": "claim", "drop_lowest": f"{_PERCENT}%"}, _explain)


def _explain(out: Path) -> list[str]:
    kept, dropped = (
        pl.read_csv(out / "a" / name, infer_schema=False, glob=False)
        for name in ("clean.csv", "outliers.csv")
    )

    def lines(rows: pl.DataFrame) -> list[str]:
        return ["  " + "".join(f"{cell:<12}" for cell in row).rstrip() for row in rows.rows()]

    return [
        f"An inland insurer (a) and a coastal one (b) have {_ROWS:,} claims each.",
        f"They agree to drop the rarest {_PERCENT}% of them all.",
        "",
        f"a dropped {len(dropped)} claims whose values are rare at both, such as:",
        *lines(dropped.tail(4)),
        "",
        "Alone, a would also have dropped this. The joint counts keep it, since it is ordinary at b:",
        *lines(kept.filter(insured="boat")),
        "",
        "Neither saw the other's values, a count or a score: only which of its own rows go.",
    ]
