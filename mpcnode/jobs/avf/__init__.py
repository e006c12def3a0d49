"""avf-clean: drop outliers by Attribute Value Frequency (Koufakou et al. 2007) over two parties' rows."""

from mpcnode.jobs.avf.options import AvfOptions
from mpcnode.jobs.spec import Disclosure, Job, Shape, deferred
from mpcnode.text import listed

KEPT_ROWS = "kept-rows"
BIN_EDGES = "bin-edges"
SORT_ORDER = "sort-order"


def _disclosures(options: AvfOptions, shape: Shape, name: str, peer: str) -> list[Disclosure]:
    disclosures = []
    if columns := [column for column, edges in options.bins.items() if edges == "auto"]:
        disclosures.append(
            Disclosure(BIN_EDGES, f"the three quartiles, rounded, over both tables, of {listed(columns)}")
        )
    if options.output == "shares":
        order = "the order of the rows after a secret shuffle, which is uniformly random"
        disclosures.append(Disclosure(SORT_ORDER, order, is_noise=True))
    elif options.scores == "joint" or options.drop_lowest is not None:
        disclosures.append(Disclosure(KEPT_ROWS, "which of its own rows are kept and which are dropped"))
    return disclosures


JOB = Job(
    summary="Drop outlying rows, judged by how common their values are in both tables together.",
    example="mpc run avf-clean --input a.csv --peer-input b.csv --id id --drop-lowest 5% --out result",
    options=AvfOptions,
    prepare=deferred("mpcnode.jobs.avf.prepare", "prepare"),
    disclosures=_disclosures,
    traffic=deferred("mpcnode.jobs.avf.traffic", "estimate"),
    run=deferred("mpcnode.jobs.avf.job", "clean"),
    sample=deferred("mpcnode.jobs.avf.sample", "sample"),
)
