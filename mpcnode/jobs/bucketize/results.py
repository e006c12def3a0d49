"""What a side keeps: its shares, its lists of categories, and its edges if they were revealed."""

import json

from mpcnode.arrays import Array
from mpcnode.compute.shares import Bits
from mpcnode.errors import ProtocolError
from mpcnode.jobs.bucketize import BucketizeOptions
from mpcnode.jobs.bucketize.edges import Categories, Edges, NumberEdges
from mpcnode.jobs.bucketize.features import Feature, OwnTable
from mpcnode.jobs.spec import Run, Shape
from mpcnode.limits import MAX_COLUMN_NAME
from mpcnode.sharefile.format import NumberShares, ShareTable, write_shares
from mpcnode.tables.writer import private_file


def label_of(shape: Shape) -> str | None:
    label = shape.public.get("label")
    if label is None or (isinstance(label, str) and len(label) <= MAX_COLUMN_NAME):
        return label
    raise ProtocolError("The peer's label has no valid name, so the job was stopped.")


def write_results(
    run: Run[BucketizeOptions], table: OwnTable, aligned: list[list[Bits]], first_runs: list[list[int | None]]
) -> None:
    """`aligned` has, for each owner, the member bit, the features and any label."""
    options, me = run.options, run.party.index
    columns, label = [], None
    for name, shape, (_, *shared) in zip(run.names, run.shapes, aligned, strict=True):
        names = [f"{name}.{column}" for column in shape.columns]
        if label_of(shape) is not None:
            label = f"{name}.{label_of(shape)}"
            names.append(label)
        columns += [NumberShares(n, _values(bits), bits.width) for n, bits in zip(names, shared, strict=True)]
    if len({column.name for column in columns}) < len(columns):
        raise ProtocolError("Two columns of the joint table have one name. Rename one, and run again.")

    features = dict(zip(run.shapes[me].columns, table.features, strict=True))
    if categories := {name: f.categories for name, f in features.items() if f.categories is not None}:
        with private_file(run.out / "categories.json") as file:
            file.write(
                json.dumps({"format": 1, "categories": categories}, indent=2, ensure_ascii=False).encode()
            )
    own = {}
    if options.reveal_edges:
        described = {
            name: _describe(features[name], runs) for name, runs in zip(features, first_runs, strict=True)
        }
        edges = Edges(run_id=run.id, buckets=options.buckets, ties=options.ties, features=described)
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
        public={"buckets": options.buckets, "ties": options.ties, "label": label},
        own=own,
    )
    write_shares(shares, run.out / "buckets.shares")


def _values(bits: Bits) -> Array:
    rows = bits.to_rows()
    return rows.view(f"<u{rows.shape[1]}")[:, 0]


def _describe(feature: Feature, runs: list[int | None]) -> NumberEdges | Categories:
    if feature.run_values is None:
        return Categories(categories=feature.categories or [])
    if any(run is not None and run >= len(feature.run_values) for run in runs):
        raise ProtocolError("The peer's shares of the edges are inconsistent, so the job was stopped.")
    return NumberEdges(edges=[None if run is None else float(feature.run_values[run]) for run in runs])
