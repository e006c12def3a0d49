"""psi: the rows whose id both parties hold, or only how many such ids there are."""

from typing import TYPE_CHECKING

from pydantic import Field

from mpcnode.jobs.deferred import DeferredModule
from mpcnode.jobs.options import KeyedOptions, ResultTo
from mpcnode.jobs.spec import Disclosure, Job, Shape

if TYPE_CHECKING:
    from mpcnode.jobs.psi import job as _job
    from mpcnode.jobs.psi import sample as _sample
else:
    _job = DeferredModule("mpcnode.jobs.psi.job")
    _sample = DeferredModule("mpcnode.jobs.psi.sample")

MATCHES = "matches"
COUNT = "count"
RESULT_FILE = "intersection.csv"


class PsiOptions(KeyedOptions):
    result_to: ResultTo = None
    count_only: bool = Field(False, description="Reveal the number of common ids, and no id.")


def disclosures(options: PsiOptions, shape: Shape, name: str, peer_name: str) -> list[Disclosure]:
    if options.count_only:
        return [Disclosure(COUNT, "how many ids all tables hold", options.result_to)]
    return [
        Disclosure(
            MATCHES, "which of its own ids all other tables hold too", options.result_to, needs_table=True
        )
    ]


JOB = Job(
    summary="Find the rows whose id both parties hold, or only count the common ids.",
    example="mpc run psi --input a.csv --peer-input b.csv --id email --ignore-case --out result",
    options=PsiOptions,
    prepare=_job.prepare,
    disclosures=disclosures,
    run=_job.intersect,
    write=_job.write,
    sample=_sample.sample,
)
