# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "spu==0.9.5", "jax==0.4.34", "jaxlib==0.4.34", "numpy==1.26.4", "pandas==2.2.3",
# ]
# ///
"""A join, filter and GROUP BY in the manner of SecretFlow SCQL, rebuilt on SPU (Linux).

    python -m benchmarks.tables sales .
    uv run spu_query.py a.csv b.csv [--protocol cheetah] [--group-by onehot]

    SELECT a.campaign, b.region, COUNT(*), SUM(b.amount)
    FROM a JOIN b USING (id) WHERE b.day >= a.day GROUP BY 1, 2

This is not SCQL itself. Two processes on 127.0.0.1 run RR22 PSI, which REVEALS THE SHARED IDS
to both, then filter and aggregate in secret; the parent opens the totals and checks them with
pandas. Ids must be unique, and campaign and region whole numbers from 0. `sort` follows SCQL's
plan (sort by the keys, mark where groups end, scan); `onehot` is a matrix product that SCQL
does not offer. cheetah is real two-party computation; in semi2k party 0 deals the correlated
randomness, so it is NOT private against party 0.

The last line printed is JSON: `seconds` covers both processes from start to exit, and
`call_seconds` is `psi_seconds` plus `query_seconds`, leaving out start-up, `load_seconds` and
`compile_seconds`. CPU seconds and `bytes` add up both parties.
"""

import argparse
import json
import os
import sys
import tempfile

import numpy as np
import pandas as pd
from harness import connect, run_parties, runtime_config, timed


def intersect(link, path, out):
    from spu import psi

    config = psi.PsiExecuteConfig(
        protocol_conf=psi.PsiProtocolConfig(
            protocol=psi.PsiProtocol.PROTOCOL_RR22, receiver_rank=0, broadcast_result=True
        ),
        input_params=psi.InputParams(path=path, selected_keys=["id"], keys_unique=True),
        output_params=psi.OutputParams(path=out),  # in the same order on both sides
    )
    return psi.psi_execute(config, link).intersection_count


def local_columns(rank, table, args):
    """One party's inputs. Whatever needs only its own columns is done here, in the clear."""
    day = table["day"].to_numpy(np.int64)
    name, size = ("region", args.regions) if rank else ("campaign", args.campaigns)
    key = table[name].to_numpy(np.int64)
    if not ((key >= 0) & (key < size)).all():
        sys.exit(f"{name} must lie between 0 and {size - 1}")
    amount = table["amount"].to_numpy(np.int64) if rank else None
    if args.group_by == "sort":
        return [day, key, amount] if rank else [day, key]
    hot = (key == np.arange(size)[:, None]).astype(np.int64)
    return [day, np.vstack([hot, hot * amount]) if rank else hot]


def make_program(args):
    import jax.numpy as jnp
    from jax import lax

    def onehot(day_a, campaigns, day_b, regions):
        return [campaigns @ ((day_b >= day_a) * regions).T]

    def sort(day_a, campaign, day_b, region, amount):
        hit = day_b >= day_a
        # Each key is still private to its owner, so SPU's radix sort orders it locally.
        campaign, region, count, total = lax.sort(
            [campaign, region, hit.astype(jnp.int64), hit * amount], num_keys=2, is_stable=False
        )
        key = campaign * args.regions + region
        inner = (key == jnp.append(key[1:], -1)).astype(jnp.int64) & 1  # tells SPU it is one bit
        # Running totals cost no traffic; a one-bit sort gathers the groups' last rows at one end
        # (which end depends on whether SPU takes that bit for a sign, so keep both).
        sums = [lax.associative_scan(jnp.add, x) for x in (count, total)]
        inner, *rows = lax.sort([inner, key + 1, *sums], num_keys=1, is_stable=False)
        groups = args.campaigns * args.regions
        inner, *rows = (jnp.append(x[:groups], x[groups:][-groups:]) for x in (inner, *rows))
        return [(1 - inner) * jnp.stack(rows)]

    return sort if args.group_by == "sort" else onehot


def party(rank, ports, args, pipe):
    if not args.verbose:  # the PSI library ignores setup_logging
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    import jax
    from spu import api, libspu
    from spu.utils import frontend

    jax.config.update("jax_enable_x64", True)
    link, config = connect(rank, ports, args), runtime_config(args)
    config.sort_method = api.parse_sort_method("SORT_" + args.sort.upper())
    joined = os.path.join(args.scratch, f"party{rank}.csv")
    matches, join = timed(link, lambda: intersect(link, os.path.abspath(args.csv[rank]), joined))
    if not matches:
        sys.exit("the tables share no id")
    mine, load = timed(link, lambda: local_columns(rank, pd.read_csv(joined), args))

    shapes = link.all_gather(json.dumps([x.shape for x in mine]))
    inputs = [
        (owner, mine[i] if owner == rank else np.zeros(shape, np.int64))
        for owner in (0, 1)
        for i, shape in enumerate(json.loads(shapes[owner]))
    ]
    names, secret = [f"in{i}" for i in range(len(inputs))], libspu.Visibility.VIS_SECRET
    (executable, _), compiling = timed(
        link,
        lambda: frontend.compile(
            frontend.Kind.JAX,
            make_program(args),
            [x for _, x in inputs],
            {},
            names,
            [secret] * len(names),
            lambda outputs: ["out"],
        ),
    )

    def run():
        runtime, io = api.Runtime(link, config), api.Io(2, config)
        for name, (owner, x) in zip(names, inputs, strict=False):
            runtime.set_var(name, io.make_shares(x, secret, owner)[rank])
        runtime.run(executable)
        return runtime.get_var("out")

    share, costs = timed(link, run)
    link.stop_link()
    steps = {"psi": join, "load": load, "compile": compiling, "query": costs}
    steps = {f"{name}_seconds": step["call_seconds"] for name, step in steps.items()}
    for name in ("call_seconds", "call_cpu_seconds"):
        costs[name] = round(costs[name] + join[name], 3)
    pipe.send(((share, matches, steps, join["bytes_sent"]), costs))


def open_totals(args, shares):
    """{(campaign, region): (count, sum)} for the groups that have rows."""
    from spu import api

    out = api.Io(2, runtime_config(args)).reconstruct(list(shares))
    if args.group_by == "onehot":
        count, total = (x.ravel() for x in np.hsplit(out, 2))
        key = np.arange(len(count))
    else:
        out = out[:, out[0] > 0]
        out = out[:, out[0].argsort()]
        key, (count, total) = out[0] - 1, np.diff(out[1:], prepend=0)
    return {
        divmod(int(k), args.regions): (int(c), int(t))
        for k, c, t in zip(key, count, total, strict=False)
        if c
    }


def in_the_clear(paths):
    a, b = (pd.read_csv(path, dtype={"id": str}) for path in paths)
    rows = a.merge(b, on="id", suffixes=("_a", "_b"), validate="1:1").query("day_b >= day_a")
    totals = rows.groupby(["campaign", "region"])["amount"].agg(["size", "sum"])
    return {key: (count, total) for key, count, total in totals.itertuples()}


def main():
    p = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    p.add_argument("csv", nargs=2)
    p.add_argument("--group-by", default="sort", choices=["sort", "onehot"])
    p.add_argument("--campaigns", type=int, default=20)
    p.add_argument("--regions", type=int, default=10)
    p.add_argument("--sort", default="radix", choices=["default", "quick", "radix", "network"])
    p.add_argument("--protocol", default="cheetah", choices=["cheetah", "semi2k"])
    p.add_argument("--ot", default="softspoken", choices=["ferret", "softspoken"], help="for cheetah")
    p.add_argument("--threads", type=int, default=0, help="threads a party (0: SPU's default)")
    p.add_argument("--verbose", action="store_true", help="show SPU's log and profile")
    p.set_defaults(ring=64)
    args = p.parse_args()

    with tempfile.TemporaryDirectory() as args.scratch:
        os.environ["TMPDIR"] = args.scratch  # SPU's working files
        values, costs = run_parties(party, args)
    shares, matches, steps, psi_bytes = zip(*values, strict=False)
    got = open_totals(args, shares)
    correct = got == in_the_clear(args.csv)
    print(
        json.dumps(
            {
                "peer": "spu 0.9.5",
                "protocol": args.protocol,
                "group_by": args.group_by,
                **costs,
                **steps[0],
                "psi_bytes": sum(psi_bytes),
                "result": {"intersection": matches[0], "groups": len(got), "correct": correct},
            }
        )
    )
    return not correct


if __name__ == "__main__":
    sys.exit(main())
