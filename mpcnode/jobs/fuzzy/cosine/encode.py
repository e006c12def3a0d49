"""Records as sketches and blocking keys, under weights and a threshold that both sides agree on.

Reveals: the measured weights, and the automatic threshold of open-vectors, as rounded averages of the two
sides' own values.
"""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.circuits import add, evaluate
from mpcnode.compute.convert import addends
from mpcnode.compute.opening import open_bits
from mpcnode.compute.shares import Bits, Ints
from mpcnode.errors import InputError, ProtocolError
from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.fuzzy.cosine.blocking import blocking_keys
from mpcnode.jobs.fuzzy.cosine.calibrate import (
    LOWEST_THRESHOLD,
    MOST_BITS,
    THRESHOLD_STEPS,
    field_bits,
    own_threshold,
)
from mpcnode.jobs.fuzzy.cosine.charset import charset_components, charset_keys
from mpcnode.jobs.fuzzy.cosine.vectors import Sketches, bigram_vectors, dense_vectors, sketch
from mpcnode.jobs.fuzzy.pairing import given_weights
from mpcnode.jobs.fuzzy.records import Entities
from mpcnode.jobs.spec import Run

_BITS_PER_WEIGHT = 10  # a field of weight 1 agrees by chance about once in a thousand pairs
_FRACTION_BITS = 8
_RING_BITS = 16
_VETO = -(1 << _RING_BITS - 2)


@dataclass(frozen=True)
class Encoding:
    sketches: Sketches
    keys: Array | None  # None if all pairs are compared
    threshold: float
    weights: Array | None = None


def encode(run: Run[FuzzyOptions], records: Entities, with_keys: bool) -> Encoding:
    threshold = run.options.threshold
    if run.options.encoder == "charset":
        components = charset_components(records.fields)
        sketches = sketch(dense_vectors(components), np.ones(1))
        return Encoding(sketches, charset_keys(components) if with_keys else None, float(threshold))

    weights, bits = _weigh_fields(run, records)
    vectors = bigram_vectors(records.fields)
    sketches = sketch(vectors, weights)
    most_rows = max(shape.rows for shape in run.shapes)
    keys = blocking_keys(records.fields, vectors, bits, most_rows) if with_keys else None
    if threshold == "auto":
        own = own_threshold(sketches.take(records.is_usable()))
        (steps,) = _agree(run, "threshold", np.array([own * THRESHOLD_STEPS]), THRESHOLD_STEPS)
        threshold = max(int(steps) / THRESHOLD_STEPS, LOWEST_THRESHOLD)
    return Encoding(sketches, keys, threshold, weights)


def _weigh_fields(run: Run[FuzzyOptions], records: Entities) -> tuple[Array, Array]:
    """Each field's weight, and its worth in bits to a blocking key. Only what --weights omits is measured."""
    weights = given_weights(run)
    is_measured = np.isnan(weights)
    measured = _agree(run, "weights", field_bits(records.fields)[is_measured], MOST_BITS)
    weights[is_measured] = measured / _BITS_PER_WEIGHT
    if not weights.any():
        weights[is_measured] = 1 / _BITS_PER_WEIGHT
    if not weights.any():
        raise InputError("--weights leaves no field with any weight. Give one a weight above 0.")
    # Given weights that are all small, such as parts of 1, say only how the fields compare.
    scale = _BITS_PER_WEIGHT / np.where(is_measured, 1, min(1, weights.max()))
    return weights, np.clip(np.rint(weights * scale), weights > 0, MOST_BITS).astype(np.int64)


def _agree(run: Run[FuzzyOptions], key: str, own: Array, most: int) -> Array:
    """Open only the rounded average, weighted by the sides' rows; 0 where either side's value is NaN."""
    party, rows = run.party, [shape.rows for shape in run.shapes]
    part = (rows[party.index] + 1) / (sum(rows) + 2)
    shares = np.where(np.isnan(own), _VETO, own * part * 2**_FRACTION_BITS).astype(np.int64)
    total = Ints(party.index, shares, _RING_BITS) + 2 ** (_FRACTION_BITS - 1)
    agreed = open_bits(party, evaluate(party, _whole_part, *addends(party, total)), key).astype(np.int64)
    if (agreed > most).any():
        raise ProtocolError(f"The peer's part of the {key} is out of range, so the job was stopped.")
    return agreed


def _whole_part(first: Bits, second: Bits) -> Bits:
    total = add(first, second)
    return total[_FRACTION_BITS:-1] & ~total[-1]
