"""avf-clean: drop outliers by Attribute Value Frequency (Koufakou et al. 2007) over two parties' rows."""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from mpcnode.jobs.avf.options import AvfOptions
from mpcnode.jobs.deferred import DeferredModule
from mpcnode.jobs.spec import ColumnName, Disclosure, Job, Shape
from mpcnode.text import listed

if TYPE_CHECKING:
    from mpcnode.jobs.avf import job as _job
    from mpcnode.jobs.avf import prepare as _prepare
    from mpcnode.jobs.avf import sample as _sample
else:
    _job = DeferredModule("mpcnode.jobs.avf.job")
    _prepare = DeferredModule("mpcnode.jobs.avf.prepare")
    _sample = DeferredModule("mpcnode.jobs.avf.sample")

KEPT_ROWS = "kept-rows"
BIN_EDGES = "bin-edges"


class Roles(BaseModel):
    """The columns of a table that are not scored."""

    id: ColumnName | None = None
    score_column: ColumnName | None = None


def _disclosures(options: AvfOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    disclosures = []
    if columns := options.automatic_bins:
        disclosures.append(
            Disclosure(BIN_EDGES, f"the three quartiles, rounded, over all tables, of {listed(columns)}")
        )
    if options.output == "rows" and (options.scores == "joint" or options.drop_lowest is not None):
        disclosures.append(
            Disclosure(KEPT_ROWS, "which of its own rows are kept and which are dropped", needs_table=True)
        )
    return disclosures


JOB = Job(
    summary="Drop outlying rows, judged by how common their values are in both tables together.",
    example="mpc run avf-clean --input a.csv --peer-input b.csv --id id --drop-lowest 5% --out result",
    options=AvfOptions,
    prepare=_prepare.prepare,
    disclosures=_disclosures,
    run=_job.clean,
    write=_job.write,
    sample=_sample.sample,
)
