"""psi-bucketize: what the nodes compute, and what each party then writes."""

import json
from collections.abc import Mapping
from typing import Any

from mpcnode.errors import InputError, ProtocolError, RefusedError
from mpcnode.jobs.bucketize import ENOUGH, SIZE, BucketizeOptions, Carried
from mpcnode.jobs.bucketize.edges import Edges
from mpcnode.jobs.bucketize.features import Features, bucketing
from mpcnode.jobs.spec import Outcome, Run, Shape
from mpcnode.shared.buckets import bucketed
from mpcnode.tables.writer import private_file
from mpcnode.text import listed


def bucketize(run: Run[BucketizeOptions], _: Features | None) -> None:
    options, shortest = run.options, min(shape.rows for shape in run.owners.values())
    _public_facts(run.owners, options)
    common = run.join()

    if least := options.min_matches:
        count = common.count()
        if count.release(ENOUGH, count.is_below("count", least)):
            too_few = f"Fewer than {least:,}" if least > 1 else "No"
            run.stop(
                InputError(f"{too_few} ids match (--min-matches). Compare the id formats with --dry-run.")
            )
    rows = common.count().release_number(SIZE) if options.reveal_size else shortest
    if rows > shortest:
        raise ProtocolError("The peer's share of the number of matches is inconsistent.")

    bucketed(common, bucketing(options)).aligned(rows).keep()


def write(outcome: Outcome[BucketizeOptions], features: Features | None) -> dict[str, Any]:
    options = outcome.options
    own = (
        {"kinds": {name: each.described.kind for name, each in features.columns.items()}} if features else {}
    )
    if features and (categories := features.categories()):
        text = json.dumps({"format": 1, "categories": categories}, indent=2, ensure_ascii=False)
        with private_file(outcome.out / "categories.json") as file:
            file.write(text.encode())
    if features and options.reveal_edges:
        found = features.edges(outcome.results)
        edges = Edges(run_id=outcome.id, buckets=options.buckets, ties=options.ties, features=found)
        own = json.loads(edges.model_dump_json())
        with private_file(outcome.out / "edges.json") as file:
            file.write(edges.model_dump_json(indent=2).encode())
    outcome.save_shares("buckets.shares", _public_facts(outcome.owners, options), own)
    return {"matches": int(outcome.results.values(SIZE)[0])} if options.reveal_size else {}


def _public_facts(owners: Mapping[str, Shape], options: BucketizeOptions) -> dict[str, Any]:
    """What later jobs need to know of the shared table."""
    carried = {name: shape.facts(Carried) for name, shape in owners.items()}
    labelled = [name for name, each in carried.items() if each.label]
    if len(labelled) > 1:
        who = "Both sides" if len(owners) == 2 else listed(labelled)
        raise RefusedError(f"{who} give --label. Agree on the one side that does, and run again.")
    roles = {
        role: next(
            (f"{name}.{column}" for name in labelled if (column := getattr(carried[name], role))), None
        )
        for role in ("label", "split")
    }
    special = max(each.special for each in carried.values())
    return {"buckets": options.buckets, "ties": options.ties, "special": special, **roles}
