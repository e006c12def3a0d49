# /// script
# requires-python = "==3.11.*"
# dependencies = [
#   "anonlink==0.15.3",
#   "clkhash==0.18.3",
#   "numpy==2.4.6",
#   "setuptools==80.10.2",  # anonlink imports pkg_resources without declaring it
# ]
# ///
"""Bloom-filter record linkage with clkhash + anonlink (not cryptographically private).

    uv run anonlink_link.py a.csv b.csv --truth truth.csv [--threshold 0.8] [--sweep]

One process, one core, no sockets. Every column but --id gets bigrams and an equal share of
700 insertions, which fills about half of a 1,024-bit filter. --sweep also finds the threshold
with the best F1, which a real user, having no truth file, could not.

The last line printed is JSON: `seconds` is encoding both files plus matching at --threshold;
`bytes` is the size of the filters the two parties would send to the matcher.
"""

import argparse
import csv
import json
import time

import anonlink
from clkhash import clk
from clkhash import field_formats as ff
from clkhash.comparators import NgramComparison
from clkhash.schema import Schema

FILTER_BITS = 1024
INSERTIONS = 700


def read(path):
    with open(path, newline="", encoding="utf-8") as f:
        header, *rows = csv.reader(f)
    return header, rows


def encode(path, id_column):
    header, rows = read(path)
    share = ff.BitsPerFeatureStrategy(INSERTIONS // (len(header) - 1))
    hashing = ff.FieldHashingProperties(NgramComparison(2), share)
    fields = [ff.Ignore(name) if name == id_column else ff.StringSpec(name, hashing) for name in header]
    ids = [row[header.index(id_column)] for row in rows]
    rows = [[cell.lower() for cell in row] for row in rows]
    return ids, clk.generate_clks(rows, Schema(fields, FILTER_BITS), "benchmark secret", max_workers=1)


def match(filters, threshold, k=None):
    candidates = anonlink.candidate_generation.find_candidate_pairs(
        filters, anonlink.similarities.dice_coefficient, threshold, k
    )
    return [(i, j) for (_, i), (_, j) in map(sorted, anonlink.solving.greedy_solve(candidates))]


def main():
    p = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    p.add_argument("csv", nargs=2)
    p.add_argument("--id", default="rec_id", help="row label; used only for scoring")
    p.add_argument("--truth", required=True, help="CSV of true pairs of row labels")
    p.add_argument("--threshold", type=float, default=0.8, help="Dice similarity")
    p.add_argument("--sweep", action="store_true", help="also find the best F1 in 0.60..0.94")
    args = p.parse_args()

    start = time.perf_counter()
    (a, filters_a), (b, filters_b) = (encode(path, args.id) for path in args.csv)
    pairs = match([filters_a, filters_b], args.threshold)
    seconds = time.perf_counter() - start

    truth = set(map(tuple, read(args.truth)[1]))

    def f1(pairs):
        return round(2 * sum((a[i], b[j]) in truth for i, j in pairs) / (len(pairs) + len(truth)), 4)

    result = {"threshold": args.threshold, "matches": len(pairs), "f1": f1(pairs)}
    if args.sweep:
        # Five candidates a row: low thresholds would otherwise keep nearly every pair.
        sweep = [(f1(match([filters_a, filters_b], t / 100, k=5)), t / 100) for t in range(60, 96, 2)]
        result["best_f1"], result["best_threshold"] = max(sweep)
    print(
        json.dumps(
            {
                "peer": "anonlink 0.15.3 + clkhash 0.18.3",
                "seconds": round(seconds, 3),
                "bytes": (len(a) + len(b)) * FILTER_BITS // 8,
                "result": result,
            }
        )
    )


if __name__ == "__main__":
    main()
