"""woe-iv: the information value of each feature of a table of shared buckets."""

from typing import TYPE_CHECKING

from pydantic import Field

from mpcnode.jobs.credit import MASKED, SharedBucketOptions
from mpcnode.jobs.deferred import DeferredModule
from mpcnode.jobs.noise_options import spending
from mpcnode.jobs.options import ResultTo
from mpcnode.jobs.spec import Disclosure, Job, Shape

if TYPE_CHECKING:
    from mpcnode.jobs.credit import sample as _sample
    from mpcnode.jobs.credit.woe import run as _run
else:
    _run = DeferredModule("mpcnode.jobs.credit.woe.run")
    _sample = DeferredModule("mpcnode.jobs.credit.sample")


class WoeOptions(SharedBucketOptions):
    result_to: ResultTo = None
    min_bucket: int = Field(
        50, ge=0, lt=2**31, description="A bucket with fewer rows shows 0 in place of its WOE."
    )
    reveal_woe: bool = Field(False, description="Give each owner the WOE tables of its own features.")


def disclosures(options: WoeOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    values = options.qualified("each feature's information value, to four decimals")
    shown = [MASKED, Disclosure("iv", values, options.result_to)]
    if not options.exact:
        errors = "the size of each value's error from noise, which hints at the number of matches"
        shown.append(Disclosure("iv_error", errors, options.result_to))
    if options.reveal_woe:
        what = (
            "the weight of evidence of each bucket of its own features, to three decimals, "
            f"with 0 for a bucket of fewer than {options.min_bucket} rows"
        )
        shown.append(Disclosure("woe", options.qualified(what)))
    return shown


JOB = Job(
    summary="Rank the features of a shared bucket table by information value.",
    example="mpc run woe-iv --name march --input buckets/buckets.shares --out iv",
    options=WoeOptions,
    prepare=_run.prepare,
    disclosures=disclosures,
    run=_run.rate_features,
    write=_run.write,
    sample=_sample.woe_sample,
    tables={"iv.csv": (str, float, float), "woe.csv": (str, int, float)},
    spending=spending,
)
