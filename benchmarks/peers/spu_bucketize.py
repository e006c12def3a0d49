# /// script
# requires-python = "==3.11.*"
# dependencies = ["spu==0.9.5", "jax==0.4.34", "jaxlib==0.4.34", "numpy==1.26.4"]
# ///
"""Equal-frequency binning over a hidden intersection with SecretFlow SPU (Linux).

    uv run spu_bucketize.py a.csv b.csv --id id [--buckets 16] [--protocol cheetah]

Two processes on 127.0.0.1 do a secret sort-merge join on 60-bit id hashes, then one secret
sort per feature. Ids must be unique; every other column is a numeric feature. Membership,
intersection size and buckets stay secret-shared; the parent opens them only to check them.
Ties are broken by row, so buckets are exactly equal. cheetah is real two-party computation;
in semi2k party 0 deals the correlated randomness, so it is NOT private against party 0.

The last line printed is JSON: `seconds` covers both processes from start to exit,
`call_seconds` the secure computation alone; CPU seconds and `bytes` add up both parties.
"""

import argparse
import csv
import hashlib
import json
import sys

import numpy as np
from harness import (
    connect,
    evaluate,
    reconstruct,
    run_parties,
    runtime_config,
)

LIMIT = 2**31  # scaled features must lie strictly between -LIMIT and LIMIT


def load(path, args):
    with open(path, newline="") as f:
        rows = list(csv.DictReader(f))
    digests = b"".join(hashlib.sha256(row.pop(args.id).encode()).digest()[:8] for row in rows)
    ids = (np.frombuffer(digests, "<u8") >> 4).astype(np.int64)
    x = np.rint(np.array([list(row.values()) for row in rows], float).T * args.scale)
    if len(np.unique(ids)) < len(ids) or not (abs(x) < LIMIT).all():
        sys.exit(f"{path}: ids must be unique and |feature * scale| below 2**31")
    return ids, np.ascontiguousarray(x, np.int64)


def make_program(buckets):
    import jax.numpy as jnp
    from jax import lax

    def bucketize(ids_a, xa, ids_b, xb):
        # Join. Keys are distinct, and neighbours differ by 1 only where an id is shared.
        width, n = max(len(xa), len(xb)), (len(ids_a) + len(ids_b)) // 2
        payload = jnp.hstack([jnp.pad(x, ((0, width - len(x)), (0, 0))) for x in (xa, xb)])
        key = jnp.concatenate([ids_a * 4, ids_b * 4 + 1])
        key, *payload = lax.sort([key, *payload], num_keys=1, is_stable=False)
        payload = jnp.stack(payload)
        hit = key[1:] - key[:-1] == 1
        x = jnp.vstack([payload[: len(xa), :-1], payload[: len(xb), 1:]])
        # Two neighbours are never both hits, so fold them and halve the table.
        pad = 2 * n - len(hit)
        x = jnp.pad(hit * (x - LIMIT), ((0, 0), (0, pad))).reshape(-1, n, 2).sum(2) + LIMIT
        valid = jnp.pad(hit, (0, pad)).reshape(n, 2).sum(1)
        # Sort each feature (misses go last) and read the cuts off at secret ranks.
        x = x * n + np.arange(n)
        ordered = jnp.stack([lax.sort(column, is_stable=False) for column in x])
        below = np.arange(n - 1) * buckets < np.arange(1, buckets)[:, None] * valid.sum()
        cuts = ordered[:, :1] + jnp.diff(ordered) @ below.T.astype(jnp.int64)
        # Binary search among the cuts: log2(buckets) comparisons a value.
        cuts, bucket = cuts.T[:, :, None], 0
        while len(cuts):
            mid = len(cuts) // 2
            right = x >= cuts[mid]
            bucket = 2 * bucket + right.astype(jnp.int64)
            cuts = cuts[:mid] + right * (cuts[mid + 1 :] - cuts[:mid]) if mid else []
        return valid, bucket

    return bucketize


def party(rank, ports, args, pipe):
    from spu import api

    mine = load(args.csv[rank], args)
    link, config = connect(rank, ports, args), runtime_config(args)
    config.sort_method = api.parse_sort_method("SORT_" + args.sort.upper())
    outcome = evaluate(link, config, make_program(args.buckets), mine)
    link.stop_link()
    pipe.send(outcome)


def main():
    p = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    p.add_argument("csv", nargs=2)
    p.add_argument("--id", default="id", help="id column")
    p.add_argument("--buckets", type=int, default=16, choices=[2**k for k in range(1, 9)])
    p.add_argument("--scale", type=float, default=1000, help="features become round(x * scale)")
    p.add_argument("--sort", default="default", choices=["default", "quick", "radix", "network"])
    p.add_argument("--protocol", default="cheetah", choices=["cheetah", "semi2k"])
    p.add_argument("--ot", default="ferret", choices=["ferret", "softspoken"], help="for cheetah")
    p.add_argument("--threads", type=int, default=0, help="threads a party (0: SPU's default)")
    p.add_argument("--verbose", action="store_true", help="show SPU's log and profile")
    p.set_defaults(ring=64)
    args = p.parse_args()

    shares, costs = run_parties(party, args)
    valid, bucket = reconstruct(args, shares)
    (ids_a, xa), (ids_b, xb) = (load(path, args) for path in args.csv)
    common, ia, ib = np.intersect1d(ids_a, ids_b, return_indices=True)
    ranks = np.vstack([xa[:, ia], xb[:, ib]]).argsort(1, kind="stable").argsort(1)
    correct = np.array_equal(bucket[:, valid == 1], ranks * args.buckets // max(len(common), 1))
    result = {"rows": [len(ids_a), len(ids_b)], "intersection": int(valid.sum()), "correct": correct}
    print(json.dumps({"peer": "spu 0.9.5", "protocol": args.protocol, **costs, "result": result}))
    return not correct


if __name__ == "__main__":
    sys.exit(main())
