# /// script
# requires-python = "==3.11.*"
# dependencies = ["spu==0.9.5", "jax==0.4.34", "jaxlib==0.4.34", "numpy==1.26.4"]
# ///
"""Attribute Value Frequency outliers over two parties' rows with SecretFlow SPU (Linux).

    uv run spu_avf.py a.csv b.csv --threshold 0.1 [--values 16] [--protocol cheetah]

Every column but --id holds category codes 0..values-1 (a public domain). Two processes on
127.0.0.1 add their per-column counts in secret, look them up with one-hot matrices and flag
rows whose mean relative frequency is below --threshold. Counts, scores and flags stay
secret-shared; the parent opens the flags only to check them. cheetah is real two-party
computation; in semi2k party 0 deals the randomness, so it is NOT private against party 0.

The last line printed is JSON: `seconds` covers both processes from start to exit,
`call_seconds` the secure computation alone; CPU seconds and `bytes` add up both parties.
"""

import argparse
import csv
import json
import math
import sys

import numpy as np
from harness import (
    connect,
    evaluate,
    reconstruct,
    run_parties,
    runtime_config,
)


def load(path, args):
    with open(path, newline="") as f:
        header, *rows = csv.reader(f)
    keep = [i for i, name in enumerate(header) if name != args.id]
    codes = np.array([[int(row[i]) for i in keep] for row in rows])
    if codes.min() < 0 or codes.max() >= args.values:
        sys.exit(f"{path}: category codes must lie in 0..{args.values - 1}")
    return codes


def party(rank, ports, args, pipe):
    def avf(hot_a, counts_a, hot_b, counts_b):
        cells = (len(hot_a) + len(hot_b)) * (len(counts_a) // args.values)
        if cells >= 2 ** (args.ring - 2):
            raise ValueError("scores overflow the ring; use --ring 64")
        counts, limit = counts_a + counts_b, math.ceil(args.threshold * cells)
        return hot_a @ counts < limit, hot_b @ counts < limit

    codes = load(args.csv[rank], args)
    hot = np.eye(args.values, dtype=np.int32)[codes].reshape(len(codes), -1)
    link = connect(rank, ports, args)
    outcome = evaluate(link, runtime_config(args), avf, [hot, hot.sum(0, dtype=np.int32)])
    link.stop_link()
    pipe.send(outcome)


def main():
    p = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    p.add_argument("csv", nargs=2)
    p.add_argument("--id", default="id", help="column to ignore, if present")
    p.add_argument("--values", type=int, default=16, help="categories a column")
    p.add_argument("--threshold", type=float, default=0.1, help="mean relative frequency")
    p.add_argument("--ring", type=int, default=32, choices=[32, 64], help="64 packs: fewer bytes")
    p.add_argument("--protocol", default="cheetah", choices=["cheetah", "semi2k"])
    p.add_argument("--ot", default="ferret", choices=["ferret", "softspoken"], help="for cheetah")
    p.add_argument("--threads", type=int, default=0, help="threads a party (0: SPU's default)")
    p.add_argument("--verbose", action="store_true", help="show SPU's log and profile")
    args = p.parse_args()

    shares, costs = run_parties(party, args)
    flags = np.concatenate(reconstruct(args, shares))
    codes = np.vstack([load(path, args) for path in args.csv])
    scores = sum(np.bincount(column)[column] for column in codes.T)
    correct = np.array_equal(flags, scores < math.ceil(args.threshold * codes.size))
    result = {"rows": len(codes), "outliers": int(flags.sum()), "correct": correct}
    print(json.dumps({"peer": "spu 0.9.5", "protocol": args.protocol, **costs, "result": result}))
    return not correct


if __name__ == "__main__":
    sys.exit(main())
