"""Train, show each owner its weights, and write the half of the model that it can apply."""

import math
from typing import Any

import polars as pl
from pydantic import ValidationError

from mpcnode.arrays import Array
from mpcnode.compute.circuits import evaluate
from mpcnode.compute.convert import addends, to_bits
from mpcnode.compute.fixed import to_decimal
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.errors import InputError, ProtocolError
from mpcnode.jobs.bucketize.edges import Categories, Edges
from mpcnode.jobs.credit import BucketShape, column_of, shares
from mpcnode.jobs.credit.model import VERSION, Model, write_model
from mpcnode.jobs.credit.quality import auc_and_ks, count_bands
from mpcnode.jobs.credit.results import DIGITS, bucket_charts, common_findings, decimals, own_table
from mpcnode.jobs.credit.scorecard import ScorecardOptions
from mpcnode.jobs.credit.scorecard.fit import MAX_FEATURES, MAX_ROWS, fit, fit_bytes
from mpcnode.jobs.credit.scorecard.holdout import is_held_out, score_rows
from mpcnode.jobs.credit.scorecard.search import WEIGHT_FRACTION
from mpcnode.jobs.credit.shares import BucketFile, open_table
from mpcnode.jobs.run_noise import noise_of
from mpcnode.jobs.spec import Outcome, Prepared, Run, Source
from mpcnode.shared.label_counts import Addends, Counts, count_labels, is_at_least
from mpcnode.shared.labelled import release_bits
from mpcnode.tables.writer import write_csv

# The rows of the rarer class, in units of σ, below which noise costs or blurs about 0.01 of AUC.
_ENOUGH_A_BUCKET, _ENOUGH_HELD_OUT = 12, 200
_NOISY_WEIGHTS = (
    "The noise is large beside the counts of so few matches, so the weights are blurred and drawn towards 0. "
    "Bring more rows, take fewer features (--use) or buckets, or agree on --exact, which can show single "
    "rows."
)
_NOISY_QUALITY = (
    "The noise is large beside so few held-out rows: it may have moved AUC by 0.02 or more, and KS further. "
    "Bring more rows, raise --holdout, or agree on --exact, which can show single rows."
)


def prepare(source: Source, options: ScorecardOptions) -> Prepared[BucketFile]:
    prepared = shares.prepare("train-scorecard", source, options)
    file = prepared.data
    if len(file.features) > MAX_FEATURES:
        raise InputError(
            f"A scorecard takes at most {MAX_FEATURES} features, not {len(file.features):,}. "
            "Pick some with --use."
        )
    if len(file.rows) > MAX_ROWS:
        raise InputError(
            f"A scorecard takes at most {MAX_ROWS:,} rows, and {file.name} has {len(file.rows):,}. "
            "Run psi-bucketize on a sample."
        )
    if file.edges is None and file.own_features:
        prepared.notices.append(
            f"{file.name} was made without --reveal-edges, so there will be no model.json for the job score."
        )
    elif file.edges and _shows_no_match(file.edges):
        raise InputError(
            f"The edges in {file.name} show that no id matched, or that no matched row has a value. Check "
            "that both sides write their ids in one format (case, leading zeros, prefixes; see --id-as), "
            "and run psi-bucketize again."
        )
    return prepared


def _shows_no_match(edges: Edges) -> bool:
    ranked = [feature for feature in edges.features.values() if not isinstance(feature, Categories)]
    return bool(ranked) and all(edge is None for feature in ranked for edge in feature.edges)


def train(run: Run[ScorecardOptions], file: BucketFile | None) -> None:
    options, session, party, table = run.options, run.session, run.party, open_table(run, file)
    tested = int(table.rows * options.holdout)
    traffic = fit_bytes(table.rows - tested, len(table.features), table.size, options.exact)
    if not session.begin("Training", traffic + tested * (7 * table.buckets + 500)) or file is None:
        return
    noise, is_test = noise_of(run, file.noise_key), is_held_out(len(file.rows), options.holdout)
    training, held_out, ranked = file.rows[~is_test], file.rows[is_test], file.facts.buckets

    counts = count_labels(party, training, noise, "buckets", with_totals=True)
    fitted = fit(party, training, counts, ranked, options.min_bucket)
    totals = Counts(counts.positives[-1:], counts.sizes[-1:], counts.sigma)
    release_bits(session, "noisy weights", _lacks_a_class(party, totals, _ENOUGH_A_BUCKET * ranked))

    if options.holdout:
        # A label is counted either above or here, never twice, so each count may spend the whole ε.
        party.stage("Scoring the held-out rows", 0.9)
        scores = score_rows(party, held_out, fitted.weights) - fitted.base
        bands = count_bands(party, scores, WEIGHT_FRACTION, held_out, noise, "score bands")
        release_bits(session, "quality", auc_and_ks(party, bands))
        release_bits(session, "noisy quality", _lacks_a_class(party, bands, _ENOUGH_HELD_OUT))

    weights = evaluate(party, to_decimal, to_bits(party, fitted.weights), WEIGHT_FRACTION, DIGITS)
    table.release_to_owners("weight", weights.take(slice(-1)))
    release_bits(session, "intercept", weights.take(slice(-1, None)))


def write(outcome: Outcome[ScorecardOptions], file: BucketFile) -> dict[str, Any]:
    results = outcome.results
    weights = decimals(results, "weight")
    card = own_table(file, weights, "weight")
    lines, findings = [card], {}
    if results.has("quality"):
        findings["auc"], findings["ks"] = decimals(results, "quality").tolist()
    if results.has("intercept"):
        findings["intercept"] = decimals(results, "intercept").item()
        lines.append(pl.DataFrame([("intercept", None, findings["intercept"])], card.schema, orient="row"))
    write_csv(pl.concat(lines), outcome.out / "scorecard.csv")
    if file.edges:
        write_model(
            _part(outcome, file, file.edges, weights, findings.get("intercept", 0)),
            outcome.out / "model.json",
        )
    notices = [
        notice
        for key, notice in (("noisy weights", _NOISY_WEIGHTS), ("noisy quality", _NOISY_QUALITY))
        if results.has(key) and results.values(key)[0]
    ]
    sensitivities = {"buckets": math.sqrt(len(file.features) + 1)} | (
        {"score bands": 1} if outcome.options.holdout else {}
    )
    findings["charts"] = bucket_charts(file, card, "weight", "Weight")
    return common_findings(outcome, file, sensitivities, notices) | findings


def _lacks_a_class(party: Party, counts: Counts, sigmas: int) -> Bits | None:
    """Whether the noisy total of either class is below so many σ. None for exact counts."""
    if not counts.sigma:
        return None
    totals = [addends(party, count.sum()) for count in (counts.positives, counts.negatives)]
    return evaluate(party, _either_below, totals, round(sigmas * counts.sigma))


def _either_below(totals: list[Addends], fewest: int) -> Bits:
    return ~(is_at_least(totals[0], fewest) & is_at_least(totals[1], fewest))


def _part(outcome: Outcome[Any], file: BucketFile, edges: Edges, weights: Array, intercept: float) -> Model:
    columns = [column_of(feature) for feature in file.own_features]
    features = {
        column: edges.features[column].model_dump() | {"weights": own}
        for column, own in zip(columns, weights.reshape(-1, file.rows.size).tolist(), strict=True)
    }
    half = {"format": VERSION, "run_id": outcome.id, "party": outcome.name, "buckets": edges.buckets}
    half["source_runs"] = {"psi-bucketize": file.facts.source_run}
    half["owners"] = [name for name, shape in outcome.owners.items() if shape.facts(BucketShape).has_edges]
    try:
        return Model.model_validate(half | {"intercept": intercept, "features": features})
    except ValidationError:
        raise ProtocolError("The peer's share of a weight is out of range, so the job was stopped.") from None
