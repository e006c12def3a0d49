"""Each owner adds up its own weights, and the receiver is shown the sum of the others' subtotals.

A secret model is applied in shares, to all owners' buckets, and the receiver is shown only the score.
Reveals: to the receiver, which of its ids everyone holds, and that number for those.
"""

import operator
from typing import Any

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.errors import InputError, RefusedError
from mpcnode.jobs.credit import ModelShape
from mpcnode.jobs.credit.applied import Applied, secret_scores
from mpcnode.jobs.credit.model import SUBTOTAL_BITS, UNITS
from mpcnode.jobs.credit.origin import check_models
from mpcnode.jobs.credit.points import Points
from mpcnode.jobs.credit.score import SCORES, SUBTOTALS, ScoreOptions
from mpcnode.jobs.credit.secret import fraction_of
from mpcnode.jobs.spec import Outcome, Prepared, Run, Shape, Source
from mpcnode.shared.schema import ColumnType
from mpcnode.shared.table import Column
from mpcnode.shared.totals import numbers_by_row, release_totals
from mpcnode.tables.writer import write_csv

_HISTOGRAM_BINS = 24
_REASONS = 3


def prepare(source: Source, options: ScoreOptions) -> Prepared[Applied]:
    applied = Applied.read(source, options)
    keyed, columns = applied.keyed, applied.bucket_columns()
    if applied.secret and options.reasons:
        raise InputError("A secret model has no weights to give --reasons from. Leave that out.")
    if not applied.secret and applied.model.party != options.result_to:
        columns = {"subtotal": keyed.integers(applied.subtotals % 2**SUBTOTAL_BITS, SUBTOTAL_BITS)}
    return Prepared(
        applied,
        applied.shape(),
        keyed.table.notices,
        lambda: applied.describe(options),
        keyed.with_columns(columns),
    )


def assumed_shape(options: ScoreOptions, shape: Shape, party: str) -> Shape:
    if shape.facts(ModelShape).secret:
        return shape
    sent = {"subtotal": ColumnType(kind="integer", width=SUBTOTAL_BITS)}
    return shape.model_copy(update={"types": {} if party == options.result_to else sent})


def score(run: Run[ScoreOptions], applied: Applied | None) -> None:
    receiver = run.options.result_to
    model = check_models(run, receiver)
    if receiver not in run.owners:
        raise RefusedError(f"{receiver} brings no table, so it has no rows to score. Change --result-to.")
    if model.secret is None:
        release_totals(run.session, SUBTOTALS, receiver, "subtotal", SUBTOTAL_BITS)
    else:
        common = run.join()
        table = common.aligned()
        scored = {
            "score": secret_scores(table, model.secret, applied),
            "member": table.members or Column.blank(1),
        }
        common.release_by_row(
            SCORES, receiver, table.with_columns(scored).compute(operator.and_, list(scored))
        )
    run.hang_up()  # writing takes longer the more rows match


def write(outcome: Outcome[ScoreOptions], applied: Applied | None) -> dict[str, Any]:
    if applied is None:
        return {}
    options, table = outcome.options, applied.keyed.table
    findings: dict[str, Any] = {"source_runs": applied.source_runs}
    if outcome.name != options.result_to:
        return findings
    is_matched, numbers = numbers_by_row(outcome.results, SCORES if applied.secret else SUBTOTALS, table.rows)
    if applied.secret:
        scores = np.round(numbers / 2 ** fraction_of(applied.secret.facts), 6)
    else:
        scores = (applied.subtotals + numbers) / UNITS

    columns = _reasons(applied, options.reasons)
    if applied.model.points:
        points = Points(*applied.model.points)
        columns["points"] = pl.Series(np.round(points.at_even_odds - points.a_log_odd * scores, 2))
    columns |= {
        "score": pl.Series(scores),
        "probability": pl.Series(np.round((1 + np.tanh(scores / 2)) / 2, 6)),
    }
    result = table.cells[table.find(options.id)]
    for name, values in columns.items():
        while name in result.columns:
            name += "_"
        result = result.with_columns(values.set(pl.Series(~is_matched), None).alias(name))
    write_csv(result if options.unmatched else result.filter(is_matched), outcome.out / "scores.csv")
    charts = [_histogram(scores[is_matched])] if is_matched.any() else []
    findings |= {"figure_columns": ["points"]} if applied.model.points else {}
    return findings | {"matches": int(is_matched.sum()), "charts": charts}


def _reasons(applied: Applied, count: int | None) -> dict[str, pl.Series]:
    """A feature costs a row what its bucket weighs more than the feature's safest."""
    model, rows = applied.model, applied.keyed.table.rows
    if count is None:
        count = _REASONS if model.points and not applied.secret else 0
    if not (count and model.features):
        return {}
    costs = model.terms(applied.buckets, rows) - model.lowest_terms()[:, None]
    names = pl.Series(list(model.features))
    return {
        f"reason_{place}": names.gather(features).set(pl.Series(costs[features, np.arange(rows)] <= 0), None)
        for place, features in enumerate(np.argsort(-costs, axis=0, stable=True)[:count], 1)
    }


def _histogram(scores: Array) -> dict[str, Any]:
    counts, edges = np.histogram(scores, _HISTOGRAM_BINS)
    labels = [f"{edge:.2f}" for edge in edges[:-1]]
    return {
        "title": "Scores, in log-odds",
        "kind": "histogram",
        "labels": labels,
        "values": counts.tolist(),
        "marker": None,
    }
