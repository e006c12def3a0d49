"""What the SecretFlow scripts share: starting the parties, linking them, and counting their costs."""

import csv
import json
import multiprocessing as mp
import os
import resource
import socket
import struct
import sys
import time
from contextlib import ExitStack
from multiprocessing.connection import wait

import numpy as np


def tcp_bytes_sent():
    """TCP payload bytes this process has sent on its open sockets (Linux TCP_INFO)."""
    total = 0
    for fd in os.listdir("/proc/self/fd"):
        try:
            if os.readlink(f"/proc/self/fd/{fd}").startswith("socket:"):
                with socket.fromfd(int(fd), socket.AF_INET, socket.SOCK_STREAM) as s:
                    info = s.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
                sent, retransmitted = struct.unpack_from("QQ", info, 200)
                total += sent - retransmitted
        except OSError:
            pass
    return total


def connect(rank, ports, args):
    from spu import libspu

    log = libspu.logging.LogOptions()
    log.enable_console_logger = args.verbose
    log.system_log_path = os.devnull  # the default drops spu.log in the working directory
    libspu.logging.setup_logging(log)
    desc = libspu.link.Desc()
    desc.recv_timeout_ms = desc.http_timeout_ms = 600_000
    desc.connect_retry_times, desc.connect_retry_interval_ms = 3000, 20
    desc.retry_opts.max_retry = 3000
    desc.retry_opts.retry_interval_ms, desc.retry_opts.retry_interval_incr_ms = 20, 0
    for i, port in enumerate(ports):
        desc.add_party(f"party{i}", f"127.0.0.1:{port}")
    args.ready.wait()  # dialling a peer that is not listening yet can stall for seconds
    return libspu.link.create_brpc(desc, rank)


def cpu_time():
    return sum(os.times()[:4])  # with children: SPU's PSI shells out to sort


def timed(link, call):
    """Run call() between two barriers; return its value and this party's costs."""
    link.barrier()
    start, cpu = time.perf_counter(), cpu_time()
    value = call()
    link.barrier()
    return value, {
        "call_seconds": round(time.perf_counter() - start, 3),
        "call_cpu_seconds": round(cpu_time() - cpu, 3),
        "cpu_seconds": round(cpu_time(), 3),
        "bytes_sent": tcp_bytes_sent(),
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def evaluate(link, config, program, mine):
    """Run program(*party 0's arrays, *party 1's arrays). Only the shapes are exchanged.

    Returns this party's shares of the outputs, as bytes, and its costs.
    """
    import jax
    from spu import api, libspu
    from spu.utils import frontend

    jax.config.update("jax_enable_x64", True)
    secret, io = libspu.Visibility.VIS_SECRET, api.Io(2, config)
    specs = link.all_gather(json.dumps([(x.shape, x.dtype.name) for x in mine]))
    inputs = [
        (owner, mine[i] if owner == link.rank else np.zeros(shape, dtype))
        for owner in (0, 1)
        for i, (shape, dtype) in enumerate(json.loads(specs[owner]))
    ]
    names = [f"in{i}" for i in range(len(inputs))]
    executable, _ = frontend.compile(
        frontend.Kind.JAX,
        program,
        [x for _, x in inputs],
        {},
        names,
        [secret] * len(names),
        lambda outputs: [f"out{i}" for i in range(len(outputs))],
    )

    def run():
        runtime = api.Runtime(link, config)
        for name, (owner, x) in zip(names, inputs, strict=False):
            runtime.set_var(name, io.make_shares(x, secret, owner)[link.rank])
        runtime.run(executable)
        return [runtime.get_var(name) for name in executable.output_names]

    return timed(link, run)


def reconstruct(args, shares):
    from spu import api

    io = api.Io(2, runtime_config(args))
    return [io.reconstruct(list(pair)) for pair in zip(*shares, strict=False)]


def read_ids(path, column):
    with open(path, newline="") as f:
        return {row[column] for row in csv.DictReader(f)}


def run_parties(party, args):
    """Run party(rank, ports, args, pipe) in a fresh process for each file; return (values, costs)."""
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(len(args.csv))]
        ports = [s.getsockname()[1] for s in held]
    ctx, procs, pending, got = mp.get_context("spawn"), [], {}, {}
    args.ready = ctx.Barrier(len(args.csv))
    start = time.perf_counter()
    for rank in range(len(args.csv)):
        reader, writer = ctx.Pipe(duplex=False)
        procs.append(ctx.Process(target=party, args=(rank, ports, args, writer), daemon=True))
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
    for proc in procs:
        proc.join()
    values, costs = zip(*(got[rank] for rank in sorted(got)), strict=True)
    return values, {
        "seconds": round(time.perf_counter() - start, 3),
        "call_seconds": max(c["call_seconds"] for c in costs),
        "cpu_seconds": round(sum(c["cpu_seconds"] for c in costs), 3),
        "call_cpu_seconds": round(sum(c["call_cpu_seconds"] for c in costs), 3),
        "bytes": sum(c["bytes_sent"] for c in costs),
        "bytes_sent": [c["bytes_sent"] for c in costs],
        "peak_rss_mb": [c["peak_rss_mb"] for c in costs],
    }


def runtime_config(args):
    from spu import libspu

    config = libspu.RuntimeConfig()
    config.ParseFromJsonString(
        json.dumps(
            {  # 0.9.5 lacks the CheetahOtKind enum in Python
                "protocol": args.protocol.upper(),
                "field": f"FM{args.ring}",
                "cheetah_2pc_config": {"ot_kind": "YACL_" + args.ot.capitalize()},
            }
        )
    )
    config.experimental_enable_colocated_optimization = True  # inputs stay with their owner
    config.enable_pphlo_profile = config.enable_hal_profile = args.verbose
    if args.threads:
        config.max_concurrency = args.threads
    return config
