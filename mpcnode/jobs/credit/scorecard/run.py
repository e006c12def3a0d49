"""Train, show each owner its weights, and write the half of the model that it can apply."""

from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from pydantic import ValidationError

from mpcnode.arrays import Array
from mpcnode.compute.circuits import evaluate
from mpcnode.compute.convert import addends, to_bits
from mpcnode.compute.fixed import to_decimal
from mpcnode.compute.opening import open_bits
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.errors import InputError, ProtocolError
from mpcnode.jobs.bucketize.edges import Categories, Edges
from mpcnode.jobs.credit import column_of, owner_of, shares
from mpcnode.jobs.credit.counts import Counts, count_labels, is_at_least
from mpcnode.jobs.credit.figures import Addends, open_decimals
from mpcnode.jobs.credit.model import VERSION, Model, write_model
from mpcnode.jobs.credit.quality import auc_and_ks, count_bands
from mpcnode.jobs.credit.results import DIGITS, bucket_charts, common_findings, open_to_owners, own_table
from mpcnode.jobs.credit.scorecard import ScorecardOptions
from mpcnode.jobs.credit.scorecard.fit import MAX_FEATURES, MAX_ROWS, fit
from mpcnode.jobs.credit.scorecard.holdout import is_held_out, score_rows
from mpcnode.jobs.credit.scorecard.search import WEIGHT_FRACTION
from mpcnode.jobs.credit.shares import BucketFile, check_pair
from mpcnode.jobs.run_noise import noise_of
from mpcnode.jobs.spec import Prepared, Run, Source
from mpcnode.noise.release import Noise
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


class Opened(NamedTuple):
    """What one side is shown."""

    weights: Array
    intercept: Array | None
    quality: Array | None  # AUC and KS
    weights_are_noisy: bool
    quality_is_noisy: bool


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
    if file.edges is None:
        prepared.notices.append(
            f"{file.name} was made without --reveal-edges, so there will be no model.json for the job score."
        )
    elif _shows_no_match(file.edges):
        raise InputError(
            f"The edges in {file.name} show that no id matched, or that no matched row has a value. Check "
            "that both sides write their ids in one format (case, leading zeros, prefixes; see --id-as), "
            "and run psi-bucketize again."
        )
    return prepared


def _shows_no_match(edges: Edges) -> bool:
    ranked = [feature for feature in edges.features.values() if not isinstance(feature, Categories)]
    return bool(ranked) and all(edge is None for feature in ranked for edge in feature.edges)


def run_training(run: Run[ScorecardOptions], file: BucketFile) -> dict[str, Any]:
    check_pair(run, file)
    noise = noise_of(run, file.noise_key)
    opened = train(run, file, noise)
    notices = [_NOISY_WEIGHTS] * opened.weights_are_noisy + [_NOISY_QUALITY] * opened.quality_is_noisy
    return common_findings(run, file, noise, notices) | write_results(run.out, run.id, file, opened)


def train(run: Run[ScorecardOptions], file: BucketFile, noise: Noise) -> Opened:
    party, options, label_owner = run.party, run.options, run.index_of(owner_of(file.label))
    is_test = is_held_out(len(file.rows), options.holdout)
    training, held_out, ranked = file.rows[~is_test], file.rows[is_test], file.facts.buckets

    party.stage("Counting labels by bucket", 0.0)
    counts = count_labels(party, training, noise, "buckets", with_totals=True)
    fitted = fit(party, training, counts, ranked, options.min_bucket)
    totals = Counts(counts.positives[-1:], counts.sizes[-1:], counts.sigma)
    weights_are_noisy = _lacks_a_class(party, totals, _ENOUGH_A_BUCKET * ranked, "noisy weights", None)

    quality, quality_is_noisy = None, False
    if options.holdout:
        # A label is counted either above or here, never twice, so each count may spend the whole ε.
        party.stage("Scoring the held-out rows", 0.9)
        scores = score_rows(party, held_out, fitted.weights) - fitted.base
        bands = count_bands(party, scores, WEIGHT_FRACTION, held_out, noise, "score bands")
        quality = open_decimals(party, auc_and_ks(party, bands), DIGITS, "quality", label_owner)
        quality_is_noisy = _lacks_a_class(party, bands, _ENOUGH_HELD_OUT, "noisy quality", label_owner)

    party.stage("Opening the weights", 0.99)
    bits = to_bits(party, fitted.weights)
    weights = open_to_owners(run, file, bits.take(slice(-1)), WEIGHT_FRACTION, "weight")
    rounded = evaluate(party, to_decimal, bits.take(slice(-1, None)), WEIGHT_FRACTION, DIGITS)
    intercept = open_decimals(party, rounded, DIGITS, "intercept", label_owner)
    return Opened(weights, intercept, quality, weights_are_noisy, quality_is_noisy)


def write_results(out: Path, run_id: str, file: BucketFile, opened: Opened) -> dict[str, Any]:
    """Returns further fields for report.json."""
    card = own_table(file, opened.weights, "weight")
    lines, findings = [card], {}
    if opened.quality is not None:
        findings["auc"], findings["ks"] = opened.quality.tolist()
    if opened.intercept is not None:
        findings["intercept"] = opened.intercept.item()
        lines.append(pl.DataFrame([("intercept", None, findings["intercept"])], card.schema, orient="row"))
    write_csv(pl.concat(lines), out / "scorecard.csv")
    if file.edges:
        half = _half(run_id, file, file.edges, opened.weights, findings.get("intercept", 0))
        write_model(half, out / "model.json")
    return findings | {"charts": bucket_charts(file, card, "weight", "Weight")}


def _lacks_a_class(party: Party, counts: Counts, sigmas: int, key: str, to: int | None) -> bool:
    """Whether the noisy total of either class is below so many σ. False where it is not shown."""
    if not counts.sigma:
        return False
    totals = [addends(party, count.sum()) for count in (counts.positives, counts.negatives)]
    opened = open_bits(party, evaluate(party, _either_below, totals, round(sigmas * counts.sigma)), key, to)
    return opened is not None and bool(opened[0])


def _either_below(totals: list[Addends], fewest: int) -> Bits:
    return ~(is_at_least(totals[0], fewest) & is_at_least(totals[1], fewest))


def _half(run_id: str, file: BucketFile, edges: Edges, weights: Array, intercept: float) -> Model:
    columns = [column_of(file.features[place]) for place in file.places_of(file.holder)]
    features = {
        column: edges.features[column].model_dump() | {"weights": own}
        for column, own in zip(columns, weights.reshape(-1, file.rows.size).tolist(), strict=True)
    }
    half = {"format": VERSION, "run_id": run_id, "party": file.holder, "buckets": edges.buckets}
    half["source_runs"] = {"psi-bucketize": file.run_id}
    try:
        return Model.model_validate(half | {"intercept": intercept, "features": features})
    except ValidationError:
        raise ProtocolError("The peer's share of a weight is out of range, so the job was stopped.") from None
