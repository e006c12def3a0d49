"""The rows that are kept out of training, and how well a model ranks them.

A label is either trained on or counted here, never both, so these counts may spend the whole ε.
Reveals: see `training.holdout_disclosures`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.compute.convert import mask_rows
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.errors import InputError
from mpcnode.jobs.credit import curves
from mpcnode.jobs.credit.intervals import auc_interval, auc_variances, interval, roc_chart
from mpcnode.jobs.credit.quality import EXACT_BANDS, NOISY_BANDS, auc_and_ks, in_bands, lacks_a_class
from mpcnode.jobs.credit.results import decimals
from mpcnode.jobs.credit.shares import BucketFile
from mpcnode.jobs.credit.training import CURVES, NOISY_QUALITY, QUALITY, TrainingOptions
from mpcnode.jobs.spec import Outcome
from mpcnode.noise.accounting import noise_multiplier
from mpcnode.noise.release import Noise
from mpcnode.shared.label_counts import SharedRows, count_labels
from mpcnode.shared.labelled import owner_of, release_bits
from mpcnode.shared.session import Session
from mpcnode.text import quoted

_BANDS, _GAPS = "score bands", "rank gaps"
_PART_FOR_GAPS = 1 / 4  # of the privacy budget, under --baseline
_ENOUGH_HELD_OUT = 200  # rows of the rarer class, in units of σ, below which noise blurs about 0.01 of AUC
_NOISY_QUALITY = (
    "The noise is large beside so few held-out rows: it may have moved AUC by 0.02 or more, and KS further. "
    "Bring more rows, raise --holdout, or agree on --exact, which can show single rows."
)


def check_options(file: BucketFile, options: TrainingOptions) -> None:
    if options.holdout == "split" and file.split is None:
        raise InputError(
            f"{file.name} has no column for --holdout split. Run psi-bucketize again, with --split COLUMN "
            "on the side that gives --label."
        )
    if options.baseline:
        owners = set(map(owner_of, file.features))
        if options.baseline not in owners:
            raise InputError(f"--baseline names {quoted(options.baseline)}, which has none of the features.")
        if len(owners) == 1:
            raise InputError("--baseline names the owner of every feature, so there is nothing to compare.")


def feature_sets(features: Sequence[str], options: TrainingOptions) -> list[Array]:
    """The places of the model's features, and then of the baseline's."""
    alone = np.flatnonzero([owner_of(feature) == options.baseline for feature in features])
    return [np.arange(len(features)), *([alone] if options.baseline else [])]


def is_held_out(rows: int, fraction: float) -> Array:
    """Evenly spaced rows, so that the members are split in this proportion however few they are.

    Members come first, in an order that has nothing to do with their data, so these are a random sample.
    """
    return np.diff(np.arange(rows + 1) * round(fraction * 10**6) // 10**6) > 0


def split_sizes(rows: int, options: TrainingOptions) -> tuple[int, int]:
    """About the lengths of what `split_rows` gives."""
    if options.holdout == "split":
        return rows, rows
    return rows - int(rows * options.holdout), int(rows * options.holdout)


def split_rows(party: Party, file: BucketFile, options: TrainingOptions) -> tuple[SharedRows, SharedRows]:
    """The training rows and the held-out ones. Under a secret split, each has padding for the other's."""
    rows = file.rows
    if options.holdout != "split":
        is_test = is_held_out(len(rows), options.holdout)
        return rows[~is_test], rows[is_test]
    cells = np.column_stack([rows.member, rows.label, rows.buckets.T]).astype(rows.buckets.dtype, order="C")
    is_marked: Flags = np.asarray(file.split)
    marked = mask_rows(party, is_marked, cells.view(np.uint8), 8 * cells.itemsize * cells.shape[1])
    training, held_out = (
        replace(
            rows, member=part[0].astype(np.uint8) & 1, label=part[1].astype(np.uint8) & 1, buckets=part[2:]
        )
        for part in ((cells ^ marked.view(cells.dtype)).T.copy(), marked.view(cells.dtype).T.copy())
    )
    return training, held_out


def rating_bytes(rows: int, options: TrainingOptions) -> float:
    models = 2 if options.baseline else 1
    return (rows * (280 if options.exact else 130) + 2e6) * models + rows * 500 * (models - 1)


def rate_models(session: Session, rows: SharedRows, scores: list[Ints], fraction: int, noise: Noise) -> None:
    """`scores` are the model's and any baseline's, less the log-odds of the base rate."""
    party, has_baseline = session.party, len(scores) > 1
    bands = NOISY_BANDS if noise.multiplier else EXACT_BANDS
    banded = in_bands(party, scores, fraction, rows, bands)
    counts = count_labels(party, banded, noise, _BANDS, part=1 - _PART_FOR_GAPS * has_baseline)
    by_model = [counts[start : start + bands.size] for start in range(0, banded.entries, bands.size)]
    release_bits(session, QUALITY, Bits.concatenate([auc_and_ks(party, each) for each in by_model]))
    release_bits(session, NOISY_QUALITY, lacks_a_class(party, by_model[0], _ENOUGH_HELD_OUT))
    if has_baseline:
        if not noise.multiplier:
            banded = in_bands(party, scores, fraction, rows, NOISY_BANDS)
            counts = count_labels(party, banded, noise, _BANDS)
        compared = curves.compare(party, banded, counts, noise, _GAPS, _PART_FOR_GAPS)
        for part, bits in compared._asdict().items():
            release_bits(session, CURVES, bits, part=part)


def sensitivities(options: TrainingOptions) -> dict[str, float]:
    if not options.baseline:
        return {_BANDS: 1} if options.holdout else {}
    gaps = curves.LARGEST_SQUARE * math.sqrt(2 / _PART_FOR_GAPS)
    return {_BANDS: math.sqrt(2 / (1 - _PART_FOR_GAPS)), _GAPS: gaps}


def rating(outcome: Outcome[Any]) -> tuple[dict[str, Any], list[dict[str, Any]], list[str]]:
    """Fields of report.json, charts and notices. Only the label's owner has any."""
    results, options = outcome.results, outcome.options
    if not results.has(QUALITY):
        return {}, [], []
    auc, ks, *alone = decimals(results, QUALITY).tolist()
    notices = [_NOISY_QUALITY] if results.has(NOISY_QUALITY) and results.values(NOISY_QUALITY)[0] else []
    if not alone:
        return {"auc": auc, "ks": ks}, [], notices

    multiplier = 0 if options.exact else noise_multiplier(options.epsilon)
    sigmas = {figure: multiplier * each for figure, each in sensitivities(options).items()}
    counts, totals, gaps = curves.read(
        *(results.values(CURVES, part, True) for part in curves.Compared._fields)
    )
    joint, own = (auc_variances(each[0], each[1], sigmas[_BANDS]) for each in counts)
    lift = round(auc - alone[0], 3)
    # Both models rank the same rows, so most of their sampling errors cancel (DeLong and others 1988).
    spreads = np.maximum(gaps - lift**2, 0) + sigmas[_GAPS] / np.maximum(totals, 1)
    variance = (spreads / totals).sum() + joint.noise + own.noise if totals.min() > 0 else math.inf
    findings = {
        "auc": auc,
        "auc_interval": auc_interval(auc, sum(joint)),
        "ks": ks,
        "baseline_auc": alone[0],
        "baseline_auc_interval": auc_interval(alone[0], sum(own)),
        "baseline_ks": alone[1],
        "lift": lift,
        "lift_interval": interval(lift, variance),
    }
    return findings, [roc_chart({"all parties": counts[0], f"{options.baseline} alone": counts[1]})], notices
