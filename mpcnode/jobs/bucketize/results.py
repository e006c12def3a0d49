"""What a side keeps: its shares, its lists of categories, and its edges if they were revealed."""

import json
from collections.abc import Sequence

from mpcnode.arrays import Array
from mpcnode.compute.shares import Bits
from mpcnode.errors import ProtocolError
from mpcnode.jobs.bucketize import MAX_SPECIAL, BucketizeOptions
from mpcnode.jobs.bucketize.edges import Edges
from mpcnode.jobs.bucketize.features import OwnTable
from mpcnode.jobs.spec import Run, Shape
from mpcnode.limits import MAX_COLUMN_NAME
from mpcnode.sharefile.format import NumberShares, ShareTable, write_shares
from mpcnode.tables.writer import private_file


def carried_of(shape: Shape) -> dict[str, str]:
    """The names of a side's label and split column, by role, where it has them."""
    names = {role: name for role in ("label", "split") if (name := shape.public.get(role)) is not None}
    is_valid = all(isinstance(name, str) and len(name) <= MAX_COLUMN_NAME for name in names.values())
    if not is_valid or list(names) == ["split"]:
        raise ProtocolError("The peer's label has no valid name, so the job was stopped.")
    return {role: str(name) for role, name in names.items()}


def special_of(shapes: Sequence[Shape]) -> int:
    """The most special values that any column of any party has."""
    counts = [shape.public.get("special", 0) for shape in shapes]
    valid = [count for count in counts if isinstance(count, int) and 0 <= count <= MAX_SPECIAL]
    if len(valid) < len(counts):
        raise ProtocolError("The peer's number of special values is not valid, so the job was stopped.")
    return max(valid)


def write_results(
    run: Run[BucketizeOptions], table: OwnTable, aligned: list[list[Bits]], first_runs: list[list[int | None]]
) -> None:
    """`aligned` has, for each owner, the member bit, the features, and any label and split column."""
    options, me = run.options, run.party.index
    columns, carried = [], dict[str, str | None](label=None, split=None)
    for name, shape, (_, *shared) in zip(run.names, run.shapes, aligned, strict=True):
        roles = {role: f"{name}.{column}" for role, column in carried_of(shape).items()}
        names = [*(f"{name}.{column}" for column in shape.columns), *roles.values()]
        carried |= roles
        columns += [NumberShares(n, _values(bits), bits.width) for n, bits in zip(names, shared, strict=True)]
    if len({column.name for column in columns}) < len(columns):
        raise ProtocolError("Two columns of the joint table have one name. Rename one, and run again.")

    if categories := table.categories():
        with private_file(run.out / "categories.json") as file:
            file.write(
                json.dumps({"format": 1, "categories": categories}, indent=2, ensure_ascii=False).encode()
            )
    own = {}
    if options.reveal_edges:
        edges = Edges(
            run_id=run.id, buckets=options.buckets, ties=options.ties, features=table.edges(first_runs)
        )
        own = json.loads(edges.model_dump_json())
        with private_file(run.out / "edges.json") as file:
            file.write(edges.model_dump_json(indent=2).encode())

    shares = ShareTable(
        run.id,
        "psi-bucketize",
        run.names[me],
        run.names,
        aligned[0][0].to_flags(),
        columns,
        public={
            "buckets": options.buckets,
            "ties": options.ties,
            "special": special_of(run.shapes),
            **carried,
        },
        own=own,
    )
    write_shares(shares, run.out / "buckets.shares")


def _values(bits: Bits) -> Array:
    rows = bits.to_rows()
    return rows.view(f"<u{rows.shape[1]}")[:, 0]
