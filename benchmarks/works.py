"""What is measured."""

from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Work:
    job: str
    kind: str  # of generated table
    rows: int
    options: dict[str, Any] = field(default_factory=dict)
    note: str = ""
    columns: int = 10
    peer_rows: int | None = None
    owners: int = 2
    overlap: float = 0.5
    is_labelled: bool = False

    @property
    def title(self) -> str:
        sizes = f"{self.rows:,}" + (f" × {self.peer_rows:,}" if self.peer_rows else "")
        owners = f"{self.owners} owners" if self.owners > 2 else ""
        return ", ".join(filter(None, (self.job, sizes, self.note, owners)))


def psi(rows: int, note: str = "", peer_rows: int | None = None, **options: Any) -> Work:
    return Work("psi", "ids", rows, {"id": "id"} | options, note, peer_rows=peer_rows)


def bucketize(rows: int, features: int, note: str = "", peer_rows: int | None = None, **options: Any) -> Work:
    options = {"id": "id", "features": "all", "peer_features": "all", "buckets": 16} | options
    note = ", ".join(filter(None, (f"{features}+{features} features", note)))
    return Work(
        "psi-bucketize", "credit", rows, options, note, features, peer_rows, is_labelled="label" in options
    )


def avf(rows: int, note: str = "", **options: Any) -> Work:
    # The peer's cut is a relative frequency of 0.1, in both tables together.
    cut = {} if "drop_lowest" in options else {"threshold": str(rows // 5)}
    return Work("avf-clean", "categories", rows, {"id": "id"} | cut | options, note)


def fuzzy(rows: int, note: str = "", kind: str = "people", **options: Any) -> Work:
    return Work("fuzzy-intersect", kind, rows, {"id": "rec_id", "fields": "all"} | options, note)


def query(rows: int) -> Work:
    sql = (
        "SELECT a.campaign, b.region, COUNT(*) AS sales, SUM(b.amount) AS revenue "
        "FROM a JOIN b USING (id) WHERE b.day >= a.day GROUP BY 1, 2"
    )
    return Work("query", "sales", rows, {"sql": sql})


# Each work with its peer's name and command. {truth} is the file of true pairs.
SIDE_BY_SIDE = [
    (psi(1_000_000), "SPU RR22", "spu_psi.py --id id"),
    (bucketize(10_000, 2), "SPU Cheetah", "spu_bucketize.py --id id --scale 100"),
    (
        bucketize(100_000, 2),
        "SPU with a dealer",
        "spu_bucketize.py --id id --scale 100 --protocol semi2k --sort quick",
    ),
    (avf(100_000), "SPU Cheetah", "spu_avf.py --threshold 0.1"),
    (avf(100_000), "SPU Cheetah, packed", "spu_avf.py --threshold 0.1 --ring 64"),
    (fuzzy(100_000), "anonlink", "anonlink_link.py --truth {truth}"),
    (replace(psi(1_000_000), owners=3), "SPU KKRT", "spu_psi3.py --unique --protocol kkrt-npc"),
    (query(100_000), "SPU Cheetah", "spu_query.py --group-by onehot"),
]

MAIN_JOB = [bucketize(100_000, 10), bucketize(1_000_000, 10)]
OWNERS = [replace(bucketize(100_000, 10), owners=owners) for owners in (2, 3, 4)]
QUERIES = [query(100_000), query(1_000_000)]
FAR = [psi(100_000), bucketize(100_000, 10), avf(100_000), query(100_000), fuzzy(100_000)]
LARGE = [psi(1_000_000), psi(30_000_000), bucketize(10_000_000, 2)]


def modes(rows: int) -> list[Work]:
    return [
        psi(rows),
        psi(rows, "--count-only", count_only=True),
        psi(rows, peer_rows=100),
        bucketize(rows, 2),
        bucketize(rows, 2, "--reveal-edges", reveal_edges=True),
        bucketize(rows, 2, "256 buckets", buckets=256),
        bucketize(rows, 2, peer_rows=100),
        bucketize(rows, 100),
        avf(rows),
        avf(rows, "--drop-lowest", drop_lowest=str(rows // 50)),
        avf(rows, "--output shares", output="shares"),
        query(rows),
        fuzzy(rows),
        fuzzy(rows, "long text", kind="people-long"),
    ]


def in_both_releases(rows: int) -> list[Work]:
    """The jobs after the last bucketing take its results."""
    labelled = bucketize(rows, 10, "--label --reveal-edges", label="bad", reveal_edges=True)
    later = {"woe-iv": {}, "train-scorecard": {}, "score": {"id": "id", "result_to": "a"}}
    return [
        psi(rows),
        psi(rows, "--count-only", count_only=True),
        avf(rows),
        avf(rows, "--output shares", output="shares"),
        fuzzy(rows),
        bucketize(rows, 10),
        labelled,
        *(replace(labelled, job=job, options=options, note="") for job, options in later.items()),
    ]
