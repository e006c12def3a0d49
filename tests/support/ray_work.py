"""Work for Ray's workers to import. `python -m tests.support.ray_work FOLDER` is a cluster of two CPUs."""

import os
import resource
import sys

import numpy as np

from mpcnode.errors import InputError
from mpcnode.net.channel import WINDOW_BYTES


def swap_windows(lane, value):
    """Both sides send a whole window before either reads."""
    lane.channel.send(np.full(WINDOW_BYTES, value, np.uint8))
    return os.getpid(), np.unique(lane.channel.receive(WINDOW_BYTES, np.uint8)).tolist()


def surroundings(lane, _):
    os.write(2, b"A library panics over 'Ada'.\n")
    return sys.path, resource.getrlimit(resource.RLIMIT_CORE), os.environ["RAY_AUTH_TOKEN"]


def fail(lane, how):
    if how == "input":
        raise InputError("Row 3 holds 'Ada'.")
    if how == "bug":
        int("Ada")
    lane.channel.receive(1, np.uint8)


if __name__ == "__main__":
    from mpcnode.node.execution.ray_executor.driver import exit_with_parent, start_local

    print(start_local(2, sys.argv[1]), flush=True)
    exit_with_parent(sys.argv[1])
