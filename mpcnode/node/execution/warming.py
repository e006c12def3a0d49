"""Loading a job's code and kernels before its clock starts."""

import importlib
import pkgutil
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numba.core import event

from mpcnode.compute.circuits import evaluate, less_than
from mpcnode.compute.party import Party, Settings
from mpcnode.compute.shares import Bits
from mpcnode.crypto import gf64
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.clos import Clos
from mpcnode.crypto.lpn import WIDE, LpnCode
from mpcnode.crypto.parameters import LPN_READS
from mpcnode.jobs.options import split_trial
from mpcnode.jobs.registry import JOBS, load_job
from mpcnode.jobs.runner import NodeSetup, run_job
from mpcnode.jobs.spec import SampleRun, Source
from mpcnode.net.channel import Channel, Link
from mpcnode.net.memory import run_pair
from mpcnode.ot.transfers import Transfers
from mpcnode.protocols.comparisons import ComparableKeys
from mpcnode.protocols.translation import translate

_importing = threading.Lock()


def import_job(name: str) -> None:
    """Import all that a job defers, so that its clock measures the job alone."""
    with _importing:
        load_job(name)
        package = importlib.import_module(importlib.import_module(JOBS[name]).__package__ or JOBS[name])
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)


def warm_job(name: str, work: Path) -> None:
    """Run the job's sample against itself in memory, which compiles or loads the kernels that it uses."""
    import_job(name)
    make_sample = load_job(name).sample
    if make_sample is None:
        return
    sample = make_sample()

    def side(index: int, link: Link, step: SampleRun, folder: Path, earlier: Path) -> None:
        job, setup = load_job(step.job), NodeSetup("ab"[index], "ba"[index])
        files = {field: earlier / setup.name / result for field, result in step.takes.items()}
        path = files.pop("input", folder.parent / f"{index}.csv")
        values = split_trial(job.options, step.options)[index]
        options = job.options.parse(values | {field: str(file) for field, file in files.items()})
        scratch, out = folder / f"scratch{index}", folder / setup.name
        scratch.mkdir(parents=True)
        out.mkdir()
        run_job(
            step.job,
            options,
            job.prepare(Source(path, path.name, scratch, files, setup.name, ("a", "b")), options),
            link,
            setup,
            out,
        )

    with tempfile.TemporaryDirectory(dir=work) as temporary:
        earlier = root = Path(temporary)
        for index, table in enumerate(sample.tables):
            table.write_csv(root / f"{index}.csv")
        for step in sample.steps(name):
            run_pair(partial(side, step=step, folder=root / step.job, earlier=earlier))
            earlier = root / step.job


def warm_circuits() -> None:
    """A sample runs on one engine, and a job of another size may pick the other, or other protocols."""

    def side(index: int, link: Link) -> None:
        channel = Channel(link.open_lane(0))
        transfers = Transfers(channel, index)
        for choice in ("gmw", "yao"):
            party = Party(index, channel, transfers, Settings(engine=choice), None)
            bits = Bits.from_values(party, np.arange(100, dtype=np.uint64), 8)
            evaluate(party, less_than, bits, ~bits)
        translate(
            party, 0, None if index else np.arange(32), np.zeros((32, 1), np.uint8), Clos(32, 32, (16,))
        )
        ComparableKeys(party, bits).less_than(np.arange(2), np.arange(2))

    run_pair(side)


def warm_large_codes() -> None:
    """Run one row of zeros through the two encoders that only large jobs reach."""
    LpnCode(Prg(), np.zeros((WIDE, 2), np.uint64), WIDE).add_to(np.zeros((WIDE, 2), np.uint64))
    row, coefficients = np.zeros((1, 1), np.uint64), np.zeros((1, LPN_READS), np.uint64)
    gf64.add_lpn_rows(row, row.copy(), coefficients.astype(np.uint16), coefficients)


def on_compile(notify: Callable[[], None]) -> None:
    """Call `notify` whenever a kernel has to be compiled, rather than loaded from disk."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            notify()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())
