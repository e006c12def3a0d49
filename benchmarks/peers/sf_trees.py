# /// script
# requires-python = "==3.10.*"
# dependencies = [
#     "secretflow==1.14.0b0", "numpy==1.26.4", "setuptools==75.8.0",
#     # uv takes pre-releases only if they are named here
#     "spu==0.9.4.dev20250618", "sf-heu==0.6.0.dev20250514", "sf-sml==0.1.0.dev20250623",
#     "kuscia==0.0.3b0", "sdc-apis==0.1.0.dev240320", "sdc-sdk==0.1.0.dev240320",
#     "secretflow-dataproxy==0.5.0.dev20250416", "secretflow-spec==1.1.0b0",
#     "secretflow-serving-lib==0.10.0.dev20250414",
# ]
# ///
"""Two-party boosted trees and logistic regression with SecretFlow, on 127.0.0.1 (Linux).

    python -m benchmarks.tables credit . --label
    uv run sf_trees.py a.csv b.csv --method sgb [--trees 5] [--depth 4] [--buckets 16]

sgb     SecureBoost on homomorphic encryption. The label holder sees the other party's
        gradient sums by bucket, and both see which rows reach which node.
ss-xgb  secret-shared trees on SPU
ss-lr   secret-shared logistic regression on SPU, by mini-batch SGD (--epochs, --features)
ss-glm  the same model by iteratively reweighted least squares

To the peer's advantage, these are done in the clear and not timed: the join on id, filling gaps
(SecretFlow refuses them) and the regressions' feature coding. cheetah is real two-party
computation; in semi2k party 0 deals the correlated randomness, so it is NOT private against
party 0. The two processes use SecretFlow's production mode without Ray, over brpc (its gRPC
transport would listen on every interface).

The last line printed is JSON. `call_seconds` is all of training less `compile_seconds` (JAX and
SPU compilation); start-up and key generation are in `startup_seconds`. `seconds_per_tree` and
`bytes_per_tree` (`_epoch` for regressions) are means without compilation over all but the first,
which also pays for binning and input sharing. `bytes` is both parties' TCP payload in training;
`loopback_` figures come from /proc/net/dev, so they add headers and any other local traffic.
`auc` is on held-out rows; `clear_auc` is scikit-learn's on the same split.
"""

import argparse
import json
import multiprocessing as mp
import os
import resource
import socket
import sys
import tempfile
import time
from contextlib import ExitStack
from multiprocessing.connection import wait

import numpy as np
from harness import tcp_bytes_sent

PARTIES = ("alice", "bob")  # alice has a.csv and the label
LINK = {
    "connect_retry_times": 3000,
    "connect_retry_interval_ms": 100,
    "recv_timeout_ms": 3_600_000,
    "http_timeout_ms": 3_600_000,
}


def loopback_bytes():
    with open("/proc/net/dev") as f:
        rows = dict(line.strip().split(":") for line in f if ":" in line)
    return int(rows["lo"].split()[0])


class Meter:
    """Running totals of this process's costs, read at each mark()."""

    def __init__(self):
        from spu.utils import frontend

        self.marks, self.compiling, compile_ = [], 0.0, frontend.compile

        def timed_compile(*args, **kwargs):
            start = time.perf_counter()
            try:
                return compile_(*args, **kwargs)
            finally:
                self.compiling += time.perf_counter() - start

        frontend.compile = timed_compile

    def mark(self, *_):
        import secretflow as sf

        sf.device.driver.barrier()
        now, cpu = time.perf_counter(), time.process_time()
        self.marks.append([now, self.compiling, cpu, tcp_bytes_sent(), loopback_bytes()])


def coded(x, y, train, args):
    """Equal-frequency buckets of each column, as weights of evidence or one-hot columns."""
    columns = []
    for column in x.T:
        cuts = np.unique(np.quantile(column[train], np.arange(1, args.buckets) / args.buckets))
        bucket = np.searchsorted(cuts, column)
        if args.features == "onehot":
            columns += [bucket == k for k in np.unique(bucket[train])[1:]]
        else:
            bad, good = (np.bincount(bucket[train], w, len(cuts) + 1) + 0.5 for w in (y[train], 1 - y[train]))
            woe = np.log(bad / good)[bucket]
            columns.append((woe - woe[train].mean()) / (woe[train].std() or 1))
    return np.array(columns, np.float32).T


def prepare(args):
    """{"train" or "test": (alice's features, bob's features, labels)} for the shared ids."""
    import pandas as pd

    a, b = (pd.read_csv(path, dtype={args.id: str}).set_index(args.id) for path in args.csv)
    a, b = a.align(b, join="inner", axis=0)
    y = a.pop(args.label).to_numpy(np.float32)
    train = np.random.default_rng(1).permutation(len(y)) >= round(args.holdout * len(y))
    sides = [t.fillna(t[train].median()).to_numpy(np.float32) for t in (a, b)]
    if args.method in ("ss-lr", "ss-glm"):
        sides = [coded(x, y, train, args) for x in sides]
    return {name: [v[rows] for v in (*sides, y)] for name, rows in (("train", train), ("test", ~train))}


def make_heu(args):
    import secretflow as sf
    import spu

    return sf.HEU(
        {
            "sk_keeper": {"party": "alice"},
            "evaluators": [{"party": "bob"}],
            "he_parameters": {"schema": args.scheme, "key_pair": {"generate": {"bit_size": 2048}}},
            "encoding": {  # a gradient and its hessian share one ciphertext
                "cleartext_type": "DT_I32",
                "encoder": "IntegerEncoder",
                "encoder_args": {"scale": 1},
            },
        },
        spu.FieldType.FM128,
    )


def make_spu(ports, args):
    import secretflow as sf
    import spu

    log = spu.logging.LogOptions()
    log.enable_console_logger, log.system_log_path = args.verbose, os.devnull
    device = sf.SPU(
        {
            "nodes": [
                {"party": p, "address": f"127.0.0.1:{port}"} for p, port in zip(PARTIES, ports, strict=False)
            ],
            "runtime_config": {
                "protocol": args.protocol.upper(),
                "field": f"FM{args.ring}",
                "cheetah_2pc_config": {"ot_kind": "YACL_" + args.ot.capitalize()},
            },
        },
        LINK,
        log,
    )
    sf.wait(device(lambda x: x + 1)(0))  # connect now
    return device


def fit(device, x, y, each_round, args):
    """Train; the model returned has predict(x, to_pyu=...)."""
    trees = {
        "num_boost_round": args.trees,
        "max_depth": args.depth,
        "sketch_eps": 1 / args.buckets,
        "learning_rate": args.rate,
        "reg_lambda": 1.0,
        "objective": "logistic",
        "base_score": 0.0,
    }
    if args.method == "sgb":
        from secretflow.ml.boost.sgb_v import Sgb

        trees.update(
            first_tree_with_label_holder_feature=False,  # so that every tree is a joint one
            batch_encoding_enabled=True,
            enable_packbits=True,
            enable_goss=args.goss,
        )
        return Sgb(device).train(trees, x, y, dump_function=each_round)
    if args.method == "ss-xgb":
        from secretflow.ml.boost.ss_xgb_v import Xgb

        return Xgb(device).train(trees, x, y, dump_function=each_round)
    if args.method == "ss-lr":
        from secretflow.ml.linear.ss_sgd import SSRegression

        model = SSRegression(device)
        model.fit(x, y, args.epochs, args.rate, args.batch, eps=0, epoch_callback=each_round)
    else:
        from secretflow.ml.linear.ss_glm import SSGLM

        model = SSGLM(device)
        model.fit_irls(
            x, y, None, None, args.epochs, "Logit", "Bernoulli", l2_lambda=1.0, epoch_callback=each_round
        )
    return model


def party(rank, ports, args, pipe):
    start = time.perf_counter()
    os.chdir(args.scratch)  # for SPU's log file
    if not args.verbose:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    import secretflow as sf
    from secretflow.data import FedNdarray, PartitionWay

    args.ready.wait()  # dialling a peer that is not listening yet can stall for seconds
    sf.init(
        ray_mode=False,
        cluster_config={
            "parties": {p: {"address": f"127.0.0.1:{port}"} for p, port in zip(PARTIES, ports, strict=False)},
            "self_party": PARTIES[rank],
        },
        cross_silo_comm_backend="brpc_link",
        cross_silo_comm_options=dict(LINK),
        logging_level="info" if args.verbose else "error",
    )
    alice = sf.PYU(PARTIES[0])

    def load(part, **files):
        owners = {sf.PYU(name): f"{part}-{file}.npy" for name, file in files.items()}
        return FedNdarray({pyu: pyu(np.load)(path) for pyu, path in owners.items()}, PartitionWay.VERTICAL)

    x, y, unseen = (
        load("train", alice="a", bob="b"),
        load("train", alice="y"),
        load("test", alice="a", bob="b"),
    )
    sf.wait([*x.partitions.values(), *y.partitions.values()])
    device = make_heu(args) if args.method == "sgb" else make_spu(ports[2:], args)
    meter = Meter()
    meter.mark()
    model = fit(device, x, y, meter.mark, args)
    meter.mark()
    scores = sf.reveal(model.predict(unseen, to_pyu=alice).partitions[alice])
    rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    sf.shutdown()
    pipe.send((np.array(meter.marks), meter.marks[0][0] - start, rss, np.ravel(scores)))


def run_parties(args):
    """Run party() in two fresh processes and return what each sends back."""
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(4)]
        ports = [s.getsockname()[1] for s in held]
    ctx, procs, pending, got = mp.get_context("spawn"), [], {}, {}
    args.ready = ctx.Barrier(2)
    try:
        for rank in (0, 1):
            reader, writer = ctx.Pipe(duplex=False)
            procs.append(ctx.Process(target=guarded, args=(rank, ports, args, writer), daemon=True))
            procs[-1].start()
            writer.close()
            pending[reader] = rank
        while pending:
            for reader in wait(list(pending)):
                rank = pending.pop(reader)
                try:
                    got[rank] = reader.recv()
                except EOFError:
                    sys.exit(f"party {rank} failed")
    finally:
        for proc in procs:
            proc.kill()
            proc.join()
    return got[0], got[1]


def guarded(*args):
    try:
        party(*args)
    except BaseException:  # SecretFlow's threads would keep a failed party alive
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def quality(data, scores, args):
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    (*x, y), (*unseen, truth) = data["train"], data["test"]
    model = LogisticRegression(max_iter=1000)
    if args.method in ("sgb", "ss-xgb"):
        model = HistGradientBoostingClassifier(
            max_iter=args.trees,
            max_depth=args.depth,
            max_bins=args.buckets,
            max_leaf_nodes=None,
            learning_rate=args.rate,
            l2_regularization=1,
            min_samples_leaf=1,
            early_stopping=False,
        )
    clear = model.fit(np.hstack(x), y).decision_function(np.hstack(unseen))
    return {
        "train_rows": len(y),
        "test_rows": len(truth),
        "features": [side.shape[1] for side in x],
        "auc": round(roc_auc_score(truth, scores), 4),
        "clear_auc": round(roc_auc_score(truth, clear), 4),
    }


def main():
    p = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    p.add_argument("csv", nargs=2)
    p.add_argument("--id", default="id", help="id column")
    p.add_argument("--label", default="bad", help="0/1 column of a.csv")
    p.add_argument("--method", default="sgb", choices=["sgb", "ss-xgb", "ss-lr", "ss-glm"])
    p.add_argument("--trees", type=int, default=5)
    p.add_argument("--depth", type=int, default=4, help="levels of splits")
    p.add_argument("--buckets", type=int, default=16)
    p.add_argument("--rate", type=float, default=0.3, help="learning rate")
    p.add_argument("--holdout", type=float, default=0.2, help="share of joined rows kept for AUC")
    p.add_argument("--scheme", default="ou", choices=["ou", "paillier"], help="for sgb; 2048 bits")
    p.add_argument("--goss", action="store_true", help="sgb: sample rows by gradient, as LightGBM can")
    p.add_argument("--protocol", default="semi2k", choices=["semi2k", "cheetah"], help="for ss-*")
    p.add_argument("--ring", type=int, default=64, choices=[64, 128], help="for ss-*")
    p.add_argument("--ot", default="ferret", choices=["ferret", "softspoken"], help="for cheetah")
    p.add_argument("--features", default="woe", choices=["woe", "onehot"], help="for regressions")
    p.add_argument("--epochs", type=int, default=5, help="for regressions")
    p.add_argument("--batch", type=int, default=1024, help="for ss-lr")
    p.add_argument("--verbose", action="store_true", help="show SecretFlow's log")
    args = p.parse_args()
    unit = "tree" if args.method in ("sgb", "ss-xgb") else "epoch"
    if getattr(args, unit + "s") < 2:
        p.error(f"--{unit}s must be at least 2: the first is counted apart")

    data = prepare(args)
    with tempfile.TemporaryDirectory() as args.scratch:
        for part, arrays in data.items():
            for name, array in zip("aby", arrays, strict=False):
                np.save(os.path.join(args.scratch, f"{part}-{name}.npy"), array)
        start = time.perf_counter()
        (a, startup, rss_a, scores), (b, _, rss_b, _) = run_parties(args)
        seconds = time.perf_counter() - start

    # One step a round, then whatever follows the last. Only alice compiles, while bob waits.
    (wall, compiling, cpu, sent, loopback), (_, _, cpu_b, sent_b, _) = (np.diff(m.T) for m in (a, b))
    net, sent = wall - compiling, sent + sent_b
    setting = args.scheme + "-2048" if args.method == "sgb" else f"{args.protocol}-{args.ring}"
    print(
        json.dumps(
            {
                "peer": "secretflow 1.14.0b0",
                "method": args.method,
                "protocol": setting,
                "seconds": round(seconds, 3),
                "startup_seconds": round(startup, 3),
                "compile_seconds": round(compiling.sum(), 3),
                "call_seconds": round(net.sum(), 3),
                "call_cpu_seconds_with_compile": round((cpu + cpu_b).sum(), 3),
                "bytes": int(sent.sum()),
                "loopback_bytes": int(loopback.sum()),
                f"{unit}s": len(net) - 1,
                f"first_{unit}_seconds": round(net[0], 3),
                f"seconds_per_{unit}": round(net[1:-1].mean(), 3),
                f"bytes_per_{unit}": int(sent[1:-1].mean()),
                f"loopback_bytes_per_{unit}": int(loopback[1:-1].mean()),
                "peak_rss_mb": [rss_a, rss_b],
                "result": quality(data, scores, args),
            }
        )
    )


if __name__ == "__main__":
    main()
