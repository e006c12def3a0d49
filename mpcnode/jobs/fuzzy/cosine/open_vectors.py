"""The open-vectors method: the receiver matches the sender's vectors in the clear; the rest go through PSI.

Reveals: to the receiver, a vector of every record of the sender's; to the sender, unless the result goes to
the receiver alone, its rows' pair numbers and scores. If it does, the sender cannot withdraw its matched
rows, so the receiver learns which vector's record equals each of its leftover rows, even a taken one's.
Cost: a byte a component. The receiver's time grows with the product of the row counts.
"""

import numpy as np
import polars as pl

from mpcnode.arrays import Array
from mpcnode.compute.party import Party
from mpcnode.crypto.kernel import kernel
from mpcnode.errors import ProtocolError
from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.fuzzy.cosine.charset import charset_components
from mpcnode.jobs.fuzzy.cosine.encode import encode
from mpcnode.jobs.fuzzy.cosine.exact import match_equal
from mpcnode.jobs.fuzzy.records import Entities
from mpcnode.jobs.fuzzy.results import MatchedEntities, Shown
from mpcnode.jobs.spec import Run

_SCORE_STEPS = 10_000
_UNMATCHED = 2**16 - 1
_BLOCK_PAIRS = 1 << 24
_ROUNDING = 1e-12  # so that a cosine of exactly the threshold reaches it


def link_openly(run: Run[FuzzyOptions], records: Entities) -> Shown:
    """The records are in file order."""
    party, options, counts = run.party, run.options, [shape.rows for shape in run.shapes]
    receiver, tell_sender = run.index_of(options.result_to) or 0, options.result_to is None
    party.stage("Encoding records", 0)
    encoding = encode(run, records, with_keys=False)
    is_charset, threshold = options.encoder == "charset", encoding.threshold
    vectors = charset_components(records.fields) if is_charset else encoding.sketches.projections()
    party.record_opening("vectors", receiver)
    party.record_opening("similar", None if tell_sender else receiver)
    party.stage("Matching vectors", 0.2)
    vectors = vectors * records.is_usable()[:, None]
    rows = scores = others = np.zeros(0, np.int64)
    if party.index == receiver:
        theirs = party.channel.receive((counts[1 - receiver], vectors.shape[1]), np.int8)
        rows, others, scores = _assign(vectors, theirs, threshold, options.assign == "first")
        if tell_sender:
            _tell_pairs(party, len(theirs), others, scores)
    else:
        party.channel.send(vectors)
        if tell_sender:
            rows, scores = _hear_pairs(party, counts)

    rest = np.delete(np.arange(len(vectors)), rows)
    gone = len(rows) if tell_sender else 0
    sizes = (counts[0] - gone, counts[1] - gone)
    equal, equal_others = match_equal(
        party, receiver, _salted(records.whole_records()[rest]), sizes, tell_sender, rest
    )
    if not tell_sender:
        equal = equal[~np.isin(equal_others, others)]
    is_exact = np.arange(len(equal) + len(rows)) < len(equal)
    scores = np.append(np.ones(len(equal)), scores / _SCORE_STEPS)
    matches = MatchedEntities(np.append(rest[equal], rows), is_exact, scores)
    is_told = tell_sender or party.index == receiver
    return Shown(matches if is_told else None, weights=encoding.weights, threshold=threshold)


def _tell_pairs(party: Party, sender_rows: int, rows: Array, scores: Array) -> None:
    """Tell the sender the score of each of its matched rows. Pair numbers follow the rows."""
    by_row = np.full(sender_rows, _UNMATCHED, np.uint16)
    by_row[rows] = scores
    party.channel.send(by_row)


def _hear_pairs(party: Party, counts: list[int]) -> tuple[Array, Array]:
    by_row = party.channel.receive(counts[party.index], np.uint16).astype(np.int64)
    rows = np.flatnonzero(by_row != _UNMATCHED)
    if len(rows) > min(counts) or (by_row[rows] > _SCORE_STEPS).any():
        raise ProtocolError("The peer sent pairs that are out of range, so the job was stopped.")
    return rows, by_row[rows]


def _salted(texts: pl.Series) -> pl.Series:
    """Each text with the length of its digit part, or its own if it has none."""
    digits = texts.str.count_matches("[0-9]")
    return digits.zip_with(digits > 0, texts.str.len_chars()).cast(pl.String) + "|" + texts


def _assign(own: Array, theirs: Array, threshold: float, take_first: bool) -> tuple[Array, Array, Array]:
    """Own rows, their partners and the scores, in the partners' order, which shows nothing of our own."""
    # Sums of products of these small integers are exact in float32, so every machine gets the same pairs.
    others = theirs.astype(np.float32)
    free_scales = _inverse_lengths(theirs)
    partners, scores = np.full(len(own), -1), np.zeros(len(own))
    step = max(1, _BLOCK_PAIRS // max(len(theirs), 1))
    for start in range(0, len(own), step):
        block = slice(start, start + step)
        products, scales = own[block].astype(np.float32) @ others.T, _inverse_lengths(own[block])
        least = max(threshold - _ROUNDING, _ROUNDING)
        _take_free(products, scales, free_scales, least, take_first, partners[block], scores[block])
    rows = np.flatnonzero(partners >= 0)
    rows = rows[np.argsort(partners[rows])]
    return rows, partners[rows], np.rint(scores[rows] * _SCORE_STEPS).astype(np.int64)


def _inverse_lengths(vectors: Array) -> Array:
    return np.asarray(1 / np.sqrt(np.maximum(np.square(vectors, dtype=np.int32).sum(axis=1), 1)))


@kernel
def _take_free(
    products: Array,
    scales: Array,
    free_scales: Array,
    least: float,
    take_first: bool,
    partners: Array,
    scores: Array,
) -> None:
    """A vector that is taken gets the scale 0, and so a cosine of 0."""
    for row in range(len(products)):
        to_beat = least
        for other in range(len(free_scales)):
            cosine = products[row, other] * free_scales[other] * scales[row]
            if cosine >= to_beat:
                partners[row], scores[row], to_beat = other, cosine, cosine + _ROUNDING
                if take_first:
                    break
        if partners[row] >= 0:
            free_scales[partners[row]] = 0
