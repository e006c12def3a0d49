"""Print fuzzy-intersect's F1, precision and recall on folders that hold a.csv, b.csv and truth.csv.

    python benchmarks/linkage_quality.py FOLDER... [--overlap 0.1] [--output ids]

Each folder is a trial run between two real nodes, with no option but --id. truth.csv lists the true pairs
of row labels, a's first.
"""

import argparse
from pathlib import Path

import polars as pl

import mpcnode


def thin(
    a: pl.DataFrame, b: pl.DataFrame, truth: pl.DataFrame, label: str, overlap: float
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Break true pairs, by dropping a's row or b's in turn, until `overlap` of the smaller side has one."""
    truth = truth.sample(fraction=1, shuffle=True, seed=0)
    kept = round(overlap * (min(len(a), len(b)) - len(truth) / 2) / (1 - overlap / 2))
    broken = truth[kept:]
    a, b = (
        table.filter(~pl.col(label).is_in(broken[side::2, side].implode()))
        for side, table in enumerate((a, b))
    )
    return a, b, truth[:kept]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--id", default="rec_id", help="the column of row labels")
    parser.add_argument("--overlap", type=float, help="first drop rows until only this share has a partner")
    parser.add_argument("--output", choices=["matches", "ids"], default="matches")
    args = parser.parse_args()

    print(f"{'tables':24} {'rows':>15} {'pairs':>7}   found     F1 precision recall      MB")
    for folder in args.folders:
        a, b, truth = (
            pl.read_csv(folder / f"{name}.csv", infer_schema=False) for name in ("a", "b", "truth")
        )
        if args.overlap is not None:
            a, b, truth = thin(a, b, truth, args.id, args.overlap)
        results = mpcnode.trial("fuzzy-intersect", a, b, id=args.id, output=args.output)
        left, right = (result.table() for result in results)
        pairs = left.join(right, "link" if args.output == "ids" else "match")
        found = set(pairs.select(args.id, f"{args.id}_right").rows())
        true, report = len(found & set(truth.rows())), results[0].report
        print(
            f"{folder.name:24} {f'{len(a)}+{len(b)}':>15} {len(truth):7} {len(found):7} "
            f"{2 * true / max(len(found) + len(truth), 1):6.4f} {true / max(len(found), 1):9.4f} "
            f"{true / max(len(truth), 1):6.4f} {(report['bytes_sent'] + report['bytes_received']) / 1e6:7.0f}"
        )


if __name__ == "__main__":
    main()
