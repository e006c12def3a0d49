"""A job for testing nodes: the sides swap some bytes, and can be told to misbehave.

Its options use every marker. It computes nothing in secret, and only the tests' launcher registers it.
"""

import ctypes
import math
import os
import sys
import time
from pathlib import Path
from typing import Annotated

import numpy as np

from mpcnode.errors import InputError
from mpcnode.jobs.options import FileOption, JobOptions, Leaky, Own, ResultTo
from mpcnode.jobs.spec import Job, Prepared, Shape, Spending
from mpcnode.limits import MAX_ROWS
from mpcnode.net.channel import Channel


class Options(JobOptions):
    buckets: int = 10
    size: int = 100
    epsilon: float = 0
    exact: bool = False
    method: Annotated[str, Leaky("open", "It shows everything.")] = "private"
    result_to: ResultTo = None
    features: Annotated[str | None, Own(explicit=True)] = None
    model: Annotated[str | None, Own(), FileOption()] = None
    source_run: Annotated[str | None, Own()] = None
    busy_until: Annotated[str | None, Own()] = None  # a file to wait for, without a word to the peer
    fault: Annotated[str | None, Own()] = None


def prepare(source, options):
    text = source.path.read_text()
    if "bad" in text:
        raise InputError(f"The cell {text.strip()!r} is wrong.")
    if options.fault == "segfault":
        print(text, file=sys.stderr, flush=True)
        ctypes.string_at(0)
    if options.fault == "slow":
        time.sleep(1.1)
    shape = Shape(
        rows=len(text.splitlines()), public={"source_run": options.source_run, "fingerprint": _seed(text)}
    )
    if options.fault == "rows":
        shape = shape.model_copy(update={"rows": MAX_ROWS + 1})
    return Prepared(text + "".join(path.read_text() for path in source.files.values()), shape, ["A notice."])


def _seed(text):
    """An input that starts with "seed" stands for a share file, whose noise repeats."""
    return text if text.startswith("seed") else None


def spending(options, prepared):
    if options.fault == "rerun":
        return Spending(options.epsilon, "seed A")
    return Spending(math.inf if options.exact else options.epsilon, prepared.shape.public["fingerprint"])


def run(run, text):
    party, options = run.party, run.options
    (run.out / "own.txt").write_text(text)
    party.stage(f"swapping in {os.getpid()}", 0.5)
    if options.fault == "frozen":  # in a library that keeps the interpreter's lock
        ctypes.PyDLL(None).sleep(600)
    if options.fault == "hog":
        hoard = []
        while len(hoard) < 200:
            hoard.append(np.ones(10**7, np.uint8))
            time.sleep(0.005)
    if options.fault == "native hog":
        import polars as pl

        pl.int_range(2**28, eager=True)
    if options.fault == "hang up":
        run.hang_up()
    while options.busy_until and not Path(options.busy_until).exists():
        time.sleep(0.02)
    if options.fault == "hang up":
        return {}
    if options.fault == "crash":
        raise KeyError(text)
    if options.fault == "disk":
        Path("/dev/full").write_text(text)

    lane = party.host.link.open_lane(1)
    frame = bytes(4 + options.size)
    frames = {
        "truncated": [frame[:-1]],
        "oversized": [frame + b"!"],
        "huge": [bytes(8 << 20)],
        "repeated": [frame, frame],
        "reordered": [b"\1" + frame[1:], frame],
    }
    if options.fault in frames:
        for frame in frames[options.fault]:
            lane.send(frame)
    else:
        channel = Channel(lane)
        for step in range(2):
            sent = np.full(options.size, party.index + step, np.uint8)
            theirs = channel.exchange(sent)
        assert (theirs == 2 - party.index).all()
        channel.close()
    return {}


JOB = Job(
    "Swap.", "mpc run swap", Options, prepare, lambda *_: [], run, traffic=lambda *_: 0, spending=spending
)
