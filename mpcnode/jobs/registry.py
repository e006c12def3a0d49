"""The jobs by name. Each module defines `JOB`."""

import importlib
from typing import Any

from mpcnode.errors import InputError
from mpcnode.jobs.spec import Job

JOBS = {
    "fuzzy-intersect": "mpcnode.jobs.fuzzy",
    "psi-bucketize": "mpcnode.jobs.bucketize",
    "query": "mpcnode.jobs.query",
    "psi": "mpcnode.jobs.psi",
    "avf-clean": "mpcnode.jobs.avf",
    "woe-iv": "mpcnode.jobs.credit.woe",
    "train-scorecard": "mpcnode.jobs.credit.scorecard",
    "train-trees": "mpcnode.jobs.credit.trees",
    "evaluate": "mpcnode.jobs.credit.evaluate",
    "score": "mpcnode.jobs.credit.score",
}


def load_job(name: str) -> Job[Any, Any]:
    if name not in JOBS:
        raise InputError(f"There is no job {name!r}. Choose one of: {', '.join(JOBS)}.")
    job: Job[Any, Any] = importlib.import_module(JOBS[name]).JOB
    return job
