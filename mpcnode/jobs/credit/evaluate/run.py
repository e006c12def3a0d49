"""Add up the owners' parts of each common id's score in secret, and count both classes in score bands.

The bands are fixed around a centre that the label's owner picks from its own table and keeps to itself.
Any change to one id takes it from one class and band to another, so the sensitivity is √2.
Reveals: to the label's owner, the noisy counts, and AUC and KS.
"""

import math
from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import add_many, evaluate
from mpcnode.compute.convert import to_bits
from mpcnode.compute.shares import Bits, Ints
from mpcnode.errors import RefusedError
from mpcnode.jobs.credit import ModelShape
from mpcnode.jobs.credit.applied import Applied, secret_scores
from mpcnode.jobs.credit.evaluate import BANDS, QUALITY, EvaluateOptions
from mpcnode.jobs.credit.figures import widened
from mpcnode.jobs.credit.model import UNITS
from mpcnode.jobs.credit.origin import check_models
from mpcnode.jobs.credit.quality import Bands, auc_and_ks, band_of, kept_classes
from mpcnode.jobs.credit.secret import fraction_of
from mpcnode.jobs.run_noise import noise_of
from mpcnode.jobs.spec import Prepared, Run, Source
from mpcnode.shared.common_rows import common_rows
from mpcnode.shared.label_counts import Counts, SharedRows, count_classes, count_labels_bytes
from mpcnode.shared.labelled import release_bits
from mpcnode.shared.session import Session
from mpcnode.tables.labels import read_classes
from mpcnode.text import listed

FIGURE = "score bands"
SHOWN_BANDS = Bands.mirrored(3, [*range(12), *range(12, 24, 2), *range(24, 41, 4)])
# Under --exact, AUC and KS come from these, each of which lies within a shown band.
FINE_BANDS = Bands.mirrored(6, [*range(128), *range(128, 320, 4), *range(320, 513, 16)])
_FRACTION = 10
_WIDTH = _FRACTION + 7
_FIGURES_BYTES = 1e6  # about the traffic of AUC and KS


@dataclass(frozen=True)
class RatedRows:
    applied: Applied
    centre: float  # of the bands, in log-odds; 0 unless this party has the label


def prepare(source: Source, options: EvaluateOptions) -> Prepared[RatedRows]:
    applied = Applied.read(source, options, options.label)
    keyed, columns, centre = applied.keyed, applied.bucket_columns(), 0.0
    subtotals = applied.subtotals / UNITS
    if options.label is not None:
        labels = read_classes(keyed.table, keyed.table.find([options.label])[0], "label", options.positive)
        columns["label"] = keyed.integers(labels, 1)
        base_rate = math.log((labels.sum() + 1) / (len(labels) - labels.sum() + 1))
        centre = round(8 * (subtotals.mean() if applied.model.intercept and len(labels) else base_rate)) / 8
    if options.label is not None or not applied.secret:
        steps = np.rint((subtotals - centre) * 2**_FRACTION).clip(-(2 ** (_WIDTH - 1)), 2 ** (_WIDTH - 1) - 1)
        columns["subtotal"] = keyed.integers(steps.astype(np.int64) % 2**_WIDTH, _WIDTH)
    shape, table = applied.shape(options.label), keyed.with_columns(columns)
    return Prepared(
        RatedRows(applied, centre), shape, keyed.table.notices, lambda: applied.describe(options), table
    )


def rate_model(run: Run[EvaluateOptions], sample: RatedRows | None) -> None:
    session, party, noise = run.session, run.party, noise_of(run)
    labelled = _label_owner(run)
    model = check_models(run, labelled)
    table = common_rows(session)
    terms = [
        (column, _FRACTION) for name, column in table.columns.items() if name.partition(".")[2] == "subtotal"
    ]
    if model.secret:
        terms.append(
            (
                secret_scores(table, model.secret, sample.applied if sample else None),
                fraction_of(model.secret),
            )
        )

    bands = FINE_BANDS if run.options.exact else SHOWN_BANDS
    traffic = count_labels_bytes(table.rows, 1, bands.size, noise) + table.rows * 50 + _FIGURES_BYTES
    if not session.begin("Counting by score band", traffic) or table.members is None:
        return
    parts = [column.bits(party)[fraction - _FRACTION :] for column, fraction in terms]
    numbers = evaluate(party, _band_of_total, tuple(parts), table.members.bits(party), bands)
    label = table.columns[f"{labelled}.label"].shares[:, 0]
    rows = SharedRows(
        table.members.shares[:, 0], label, numbers.to_values().astype(np.uint16)[None], bands.size
    )
    counts = count_classes(party, rows, noise, FIGURE)
    release_bits(session, QUALITY, auc_and_ks(party, counts))
    _release_bands(session, counts, bands)


def _label_owner(run: Run[EvaluateOptions]) -> str:
    labelled = [name for name, shape in run.owners.items() if shape.facts(ModelShape).has_label]
    if run.session.is_dry:
        return next(iter(labelled + list(run.owners)))
    if len(labelled) != 1:
        who = f"{listed(labelled)} do" if labelled else "none does"
        raise RefusedError(f"Exactly one side must give --label, and {who}. Agree on it, and run again.")
    if (QUALITY, labelled[0]) not in run.session.declared or run.options.result_to not in (None, labelled[0]):
        raise RefusedError(
            f"Only the label's owner gets the results. Let all give --result-to {labelled[0]}."
        )
    return labelled[0]


def _band_of_total(parts: tuple[Bits, ...], member: Bits, bands: Bands) -> Bits:
    width = max(part.width for part in parts) + (len(parts) - 1).bit_length()
    return band_of(
        add_many([part.resize(width, signed=True) for part in parts], width), member, _FRACTION, bands
    )


def _release_bands(session: Session, counts: Counts, bands: Bands) -> None:
    """Fine bands are merged. Their numbers' sum in each shown band gives its mean score."""
    party = session.party
    if bands is FINE_BANDS:
        starts = np.append(0, np.searchsorted(bands.edges, np.array(SHOWN_BANDS.edges) * 8) + 1)

        def merged(values: Ints) -> Ints:
            return values.map(lambda shares: np.add.reduceat(shares, starts))

        sizes = widened(party, counts.sizes, counts.sizes.bits + 11)
        release_bits(session, BANDS, to_bits(party, merged(sizes * doubled_middles(bands))), part="scores")
        counts = Counts(merged(counts.positives), merged(counts.sizes), 0)
    release_bits(session, BANDS, Bits.concatenate(kept_classes(party, counts)), part="classes")


def doubled_middles(bands: Bands) -> Array:
    """In the units of the edges. The two open bands count as wide as their neighbours."""
    edges = np.pad(bands.edges, 1, "reflect", reflect_type="odd")
    doubled: Array = edges[:-1] + edges[1:]
    return doubled
