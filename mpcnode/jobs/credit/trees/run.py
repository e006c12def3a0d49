"""Fit the trees, rate them on the held-out rows, and leave them in shares."""

from typing import Any

from mpcnode.jobs.credit import holdout, secret
from mpcnode.jobs.credit.results import common_findings
from mpcnode.jobs.credit.shares import BucketFile, open_table
from mpcnode.jobs.credit.trainable import prepare_training
from mpcnode.jobs.credit.trees import TreesOptions
from mpcnode.jobs.credit.trees.boost import boost, boosting_bytes, mean_rows_scored
from mpcnode.jobs.credit.trees.forest import LEAF_FRACTION, tree_bytes
from mpcnode.jobs.run_noise import noise_of
from mpcnode.jobs.spec import Outcome, Prepared, Run, Source
from mpcnode.shared.labelled import LabelledTable


def prepare(source: Source, options: TreesOptions) -> Prepared[BucketFile]:
    return prepare_training("train-trees", source, options)


def train(run: Run[TreesOptions], file: BucketFile | None) -> None:
    options, session, party, table = run.options, run.session, run.party, open_table(run, file)
    if not session.begin("Training", _traffic(table, options)) or file is None:
        return
    training, held_out = holdout.split_rows(party, file, options)
    sets, ranked = holdout.feature_sets(table.features, options), file.facts.buckets
    forests = [boost(party, training.only(places), ranked, options) for places in sets]
    if options.holdout:
        party.stage("Rating the held-out rows", 0.9)
        scores = [
            forest.steps(party, held_out.buckets[places], table.size, ranked)
            for forest, places in zip(forests, sets, strict=True)
        ]
        holdout.rate_models(session, held_out, scores, LEAF_FRACTION, noise_of(run, file.noise_key))
    secret.keep_forest(session, forests[0], len(table.features), table.size)


def write(outcome: Outcome[TreesOptions], file: BucketFile) -> dict[str, Any]:
    options = outcome.options
    secret.write_secret(outcome, file, options.trees, options.depth)
    findings, charts, notices = holdout.rating(outcome)
    return (
        common_findings(outcome, file, holdout.sensitivities(options), notices)
        | findings
        | {"charts": charts}
    )


def _traffic(table: LabelledTable, options: TreesOptions) -> float:
    trained, tested = holdout.split_sizes(table.rows, options)
    return holdout.rating_bytes(tested, options) * bool(tested) + options.trees * sum(
        boosting_bytes(trained, len(places), table.size, options.depth)
        + tree_bytes(
            mean_rows_scored(trained, options.trees) + tested, len(places), table.size, options.depth
        )
        for places in holdout.feature_sets(table.features, options)
    )
