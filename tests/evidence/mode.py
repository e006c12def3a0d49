"""One way to run a job, on small tables whose cells are easy to recognise."""

import importlib
import random
import string
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache
from unittest.mock import patch

import polars as pl

from mpcnode.jobs.options import FileOption, JobOptions, split_trial
from mpcnode.jobs.registry import JOBS, load_job
from tests.support.jobs import run_both

ROWS, PEER_ROWS, COMMON = 48, 24, 16

# Lanes start only for large tables. These sizes are public, and no security parameter is among them.
LOW_THRESHOLDS = {"mpcnode.protocols.psi.SHARD_ITEMS": 10, "mpcnode.protocols.circuit_psi.SHARD_ITEMS": 40}


@cache
def tables(seed=0, common=COMMON):
    """Both hold `common` of the same people, and b has a typo in every other name."""
    chance = random.Random(seed)

    def words():
        return [
            "".join(chance.choices(string.ascii_lowercase, k=12)) for _ in range(ROWS + PEER_ROWS - common)
        ]

    people = pl.DataFrame({"id": words(), "name": words(), "town": words()})
    amounts = pl.Series([chance.randrange(10**11, 10**12) for _ in range(len(people))])
    people = people.with_columns(amount=amounts, bad=amounts % 2)
    name = pl.col("name")
    typos = pl.when(pl.int_range(PEER_ROWS) % 2 == 0).then(name).otherwise(name + "x")
    return people.head(ROWS), people.tail(PEER_ROWS).with_columns(name=typos).drop("bad")


def other_tables(common):
    """Of the same shape, but with gaps, repeats, long cells, and no rows alike but for their ids."""
    place = pl.int_range(pl.len())
    return [
        table.with_columns(
            name=pl.when(place > 0).then(pl.col("name") + "-" * 12),
            town=pl.when(place % 3 > 0).then(pl.lit(town)),
            amount=pl.when(place % 4 > 0).then(place % 5),
        )
        for table, town in zip(tables(1, common), ("here", "there"), strict=True)
    ]


@dataclass(frozen=True)
class Mode:
    job: str
    choices: dict = field(default_factory=dict)  # what sets it apart from the job's other modes
    in_lanes: bool = False
    engine: str = "auto"
    link: str = "near"
    unlisted: dict = field(default_factory=dict)  # options that do not change what is disclosed

    def __str__(self):
        return f"{self.job} {self.flags}".strip()

    @property
    def flags(self):
        flags = ((name.replace("_", "-"), value) for name, value in self.choices.items())
        return " ".join(f"--{name}" if value is True else f"--{name} {value}" for name, value in flags)

    @property
    def area(self):
        """The module of `tests.evidence.jobs` that describes this job."""
        return importlib.import_module("tests.evidence.jobs." + JOBS[self.job].split(".")[2])

    @property
    def values(self):
        return self.area.COLUMNS[self.job] | self.choices | self.unlisted | {"engine": self.engine}

    @property
    def options(self) -> JobOptions:
        """As party a has them."""
        kind = load_job(self.job).options
        return kind.parse(split_trial(kind, self.values)[0] | dict.fromkeys(kind.marked(FileOption), "file"))

    def run(self, folder, earlier, inputs=None):
        """`earlier` holds the results that follow-on jobs read: see `jobs.credit.run_earlier`."""
        inputs, files = inputs or tables(), {}
        if hasattr(self.area, "inputs"):
            inputs, files = self.area.inputs(self, earlier, inputs)
        with ExitStack() as stack:
            for name, value in (LOW_THRESHOLDS | self.area.LOW_THRESHOLDS).items() if self.in_lanes else ():
                stack.enter_context(patch(name, value))
            return run_both(self.job, *inputs, folder, link=self.link, **self.values, **files)
