"""Train, show each owner its weights, and write the part of the model that it can apply."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mpcnode.compute.circuits import evaluate
from mpcnode.compute.convert import to_bits
from mpcnode.compute.fixed import to_decimal
from mpcnode.compute.shares import Bits
from mpcnode.errors import InputError
from mpcnode.jobs.credit import column_of, holdout, secret
from mpcnode.jobs.credit.model import write_model
from mpcnode.jobs.credit.points import Points
from mpcnode.jobs.credit.quality import lacks_a_class
from mpcnode.jobs.credit.results import DIGITS, bucket_charts, common_findings, decimals
from mpcnode.jobs.credit.scorecard import ScorecardOptions
from mpcnode.jobs.credit.scorecard.card import card_of
from mpcnode.jobs.credit.scorecard.fit import Fitted, fit, fit_bytes
from mpcnode.jobs.credit.scorecard.monotone import MAX_BUCKETS
from mpcnode.jobs.credit.scorecard.places import WEIGHT_FRACTION
from mpcnode.jobs.credit.scorecard.window import SURVEY_SUMS, members_first, score_rows, window_length
from mpcnode.jobs.credit.shares import BucketFile, open_table
from mpcnode.jobs.credit.trainable import own_part, prepare_training
from mpcnode.jobs.run_noise import noise_of
from mpcnode.jobs.spec import Outcome, Prepared, Run, Source
from mpcnode.noise.release import Noise
from mpcnode.protocols.align import DESTINATIONS
from mpcnode.protocols.radix import radix_sort_bytes
from mpcnode.shared.clear import ClearTable, Integers
from mpcnode.shared.label_counts import count_and_prepare
from mpcnode.shared.labelled import LabelledTable, release_bits
from mpcnode.tables.writer import write_csv

_ENOUGH_A_BUCKET = 12  # rows of the rarer class, in units of σ, below which noise costs about 0.01 of AUC
_LARGEST_EPSILON_OF_A_SAMPLE = 3
_NOISY_WEIGHTS = (
    "The noise is large beside the counts of so few matches, so the weights are blurred and drawn towards 0. "
    "Bring more rows, take fewer features (--use) or buckets, keep the weights hidden and free of noise "
    "(--secret), or agree on --exact, which can show single rows."
)
_IS_NUMERIC = "is numeric"


def prepare(source: Source, options: ScorecardOptions) -> Prepared[BucketFile]:
    prepared = prepare_training("train-scorecard", source, options)
    file = prepared.data
    if not options.monotone:
        return prepared
    if file.facts.buckets > MAX_BUCKETS:
        raise InputError(f"--monotone takes at most {MAX_BUCKETS} buckets, not {file.facts.buckets}.")
    kinds = [file.kinds.get(column_of(feature), "") for feature in file.own_features]
    if "" in kinds:
        raise InputError(
            f"{file.name} does not say which features are numbers, which --monotone must know. "
            "Run psi-bucketize again."
        )
    return replace(prepared, table=ClearTable({_IS_NUMERIC: Integers(np.isin(kinds, ["number", "date"]), 1)}))


def train(run: Run[ScorecardOptions], file: BucketFile | None) -> None:
    options, session, party, table = run.options, run.session, run.party, open_table(run, file)
    opened = DESTINATIONS if _is_sorted(table, options) else None
    if not session.begin("Training", _traffic(table, options), noise=opened) or file is None:
        return
    noise, ranked = noise_of(run, file.noise_key), file.facts.buckets
    training, held_out = holdout.split_rows(party, file, options)
    if _is_sorted(table, options):
        training = members_first(party, training)
    is_surveyed = window_length(len(training), training.entries, _may_sample(options)) < len(training)
    counts, prepared = count_and_prepare(
        party, training, Noise(0) if options.secret else noise, "buckets", SURVEY_SUMS if is_surveyed else ()
    )
    is_numeric = table.flags_by_feature(_IS_NUMERIC) if options.monotone else None

    # A baseline is fitted to the same noisy counts, so it spends no further ε.
    models, scores = [], []
    for places in holdout.feature_sets(table.features, options):
        own_counts = counts[np.append(np.arange(table.buckets).reshape(-1, table.size)[places], -1)]
        numeric = None if is_numeric is None else is_numeric.take(places)
        models.append(
            fit(
                party,
                training.only(places),
                own_counts,
                prepared,
                ranked,
                options.min_bucket,
                _may_sample(options),
                numeric,
            )
        )
        if options.holdout:
            scores.append(score_rows(party, held_out.buckets[places], models[-1].weights) - models[-1].base)
    if options.holdout:
        party.stage("Rating the held-out rows", 0.9)
        holdout.rate_models(session, held_out, scores, WEIGHT_FRACTION, noise)

    if options.secret:
        secret.keep_scorecard(session, table.features, models[0].weights)
    else:
        _release(table, models[0])
        release_bits(session, "noisy weights", lacks_a_class(party, counts[-1:], _ENOUGH_A_BUCKET * ranked))


def write(outcome: Outcome[ScorecardOptions], file: BucketFile) -> dict[str, Any]:
    options, results = outcome.options, outcome.results
    findings, charts, notices = holdout.rating(outcome)
    sensitivities = holdout.sensitivities(options)
    if options.secret:
        secret.write_secret(outcome, file, points=options.points)
        return common_findings(outcome, file, sensitivities, notices) | findings | {"charts": charts}

    weights = decimals(results, "weight")
    intercept = decimals(results, "intercept").item() if results.has("intercept") else None
    points = Points(*options.points) if options.points else None
    card = card_of(file, weights, results.values("weight", "is large"), intercept, points)
    write_csv(card, outcome.out / "scorecard.csv")
    if part := own_part(outcome, file, weights, intercept or 0, options.points):
        write_model(part, outcome.out / "model.json")
    if results.has("noisy weights") and results.values("noisy weights")[0]:
        notices.insert(0, _NOISY_WEIGHTS)
    charts += bucket_charts(
        file, card.head(len(weights)), *(("points", "Points") if points else ("weight", "Weight"))
    )
    findings |= {"charts": charts} | ({} if intercept is None else {"intercept": intercept})
    sensitivities["buckets"] = math.sqrt(len(file.features) + 1)
    return common_findings(outcome, file, sensitivities, notices) | findings


def _release(table: LabelledTable, model: Fitted) -> None:
    party = table.session.party
    weights: Bits = evaluate(party, to_decimal, to_bits(party, model.weights), WEIGHT_FRACTION, DIGITS)
    table.release_to_owners("weight", weights.take(slice(-1)))
    table.release_to_owners("weight", model.is_large, "is large")
    release_bits(table.session, "intercept", weights.take(slice(-1, None)))


def _may_sample(options: ScorecardOptions) -> bool:
    """A sample can miss a rare mix of common buckets. Then only a strong penalty holds their weights back."""
    return not (options.exact or options.secret) and options.epsilon <= _LARGEST_EPSILON_OF_A_SAMPLE


def _is_sorted(table: LabelledTable, options: ScorecardOptions) -> bool:
    """A secret split leaves padding among the members, which could all but empty the fit's window."""
    return options.holdout == "split" and window_length(table.rows, 0, _may_sample(options)) < table.rows


def _traffic(table: LabelledTable, options: ScorecardOptions) -> float:
    trained, tested = holdout.split_sizes(table.rows, options)
    is_exact, may_sample = options.exact or options.secret, _may_sample(options)
    width = 2 + len(table.features) * (table.size - 1).bit_length()
    sorting = radix_sort_bytes(trained, width, 1) * _is_sorted(table, options)
    return (
        sorting
        + holdout.rating_bytes(tested, options) * bool(tested)
        + sum(
            fit_bytes(
                table.session.party.settings,
                trained,
                len(places),
                table.size,
                is_exact,
                may_sample,
                options.monotone,
            )
            + tested * 7 * len(places) * table.size
            for places in holdout.feature_sets(table.features, options)
        )
    )
