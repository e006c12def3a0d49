# /// script
# requires-python = "==3.11.*"
# dependencies = ["spu==0.9.5", "jax==0.4.34", "jaxlib==0.4.34", "numpy==1.26.4"]
# ///
"""Three-party PSI with SecretFlow SPU: three processes on 127.0.0.1, CSV in, CSV out (Linux).

    uv run spu_psi3.py a.csv b.csv c.csv --id id [--protocol kkrt-npc]

All three protocols leak more than the three-way intersection, as SPU documents: ecdh-3pc
the size of one pair's intersection; ecdh-npc and kkrt-npc, which chain two-party PSIs, one
pair's intersection itself.

The last line printed is JSON: `seconds` covers all processes from start to exit,
`call_seconds` the psi_execute call alone; CPU seconds and `bytes` add up all three parties.
"""

import argparse
import json
import os
import sys
import tempfile

from harness import connect, read_ids, run_parties, timed


def party(rank, ports, args, pipe):
    if not args.verbose:  # the PSI library ignores setup_logging
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    from spu import psi

    link = connect(rank, ports, args)
    config = psi.PsiExecuteConfig(
        protocol_conf=psi.PsiProtocolConfig(
            protocol=psi.parse_protocol("PROTOCOL_" + args.protocol.upper().replace("-", "_")),
            receiver_rank=0,
            broadcast_result=not args.receiver_only,
            ecdh_params=psi.EcdhParams(curve=psi.parse_curve_type("CURVE_" + args.curve.upper())),
        ),
        input_params=psi.InputParams(
            path=os.path.abspath(args.csv[rank]), selected_keys=[args.id], keys_unique=args.unique
        ),
        output_params=psi.OutputParams(
            path=os.path.join(args.out, f"party{rank}.csv"), disable_alignment=args.no_align
        ),
    )
    report, costs = timed(link, lambda: psi.psi_execute(config, link))
    link.stop_link()
    pipe.send((report.intersection_count, costs))


def main():
    p = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    p.add_argument("csv", nargs=3)
    p.add_argument("--id", default="id", help="id column")
    p.add_argument("--protocol", default="ecdh-3pc", choices=["ecdh-3pc", "ecdh-npc", "kkrt-npc"])
    p.add_argument("--curve", default="fourq", choices=["25519", "fourq"], help="for ecdh")
    p.add_argument("--unique", action="store_true", help="promise that ids do not repeat")
    p.add_argument("--no-align", action="store_true", help="do not put outputs in the same order")
    p.add_argument("--receiver-only", action="store_true", help="only party 0 gets the result")
    p.add_argument("--out", help="directory to keep party0.csv to party2.csv in")
    p.add_argument("--no-check", action="store_true", help="skip the plaintext check")
    p.add_argument("--verbose", action="store_true", help="show SPU's log")
    args = p.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TMPDIR"] = scratch  # SPU's working files
        args.out = os.path.abspath(args.out or scratch)
        os.makedirs(args.out, exist_ok=True)
        counts, costs = run_parties(party, args)
        result = {"intersection": counts[0]}
        if not args.no_check:
            want = set.intersection(*(read_ids(path, args.id) for path in args.csv))
            result["correct"] = all(
                read_ids(os.path.join(args.out, f"party{rank}.csv"), args.id) == want
                for rank in range(1 if args.receiver_only else 3)
            )
    print(json.dumps({"peer": "spu 0.9.5", "protocol": args.protocol, **costs, "result": result}))
    return result.get("correct") is False


if __name__ == "__main__":
    sys.exit(main())
