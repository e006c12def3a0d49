"""Proposals by the cosine, which is estimated in secret from the signs of random projections."""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array, Rows
from mpcnode.compute.circuits import add, evaluate, less_than
from mpcnode.compute.convert import to_bits
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.fuzzy.candidates import Encoded, closest_candidates
from mpcnode.jobs.fuzzy.cosine.encode import encode
from mpcnode.jobs.fuzzy.cosine.vectors import DISTANCE_BITS, SKETCH_BITS, Sketches, distance_of, score_of
from mpcnode.jobs.fuzzy.plan import LinkagePlan
from mpcnode.jobs.fuzzy.proposals import BEST_RANK, Proposals, Similar
from mpcnode.jobs.fuzzy.records import Entities
from mpcnode.jobs.spec import Run
from mpcnode.protocols.hamming import weighted_ones

__all__ = ["propose", "score_of"]


@dataclass(frozen=True)
class SketchComparer:
    receiver: int
    sketches: Sketches | None  # the receiver's
    profile_bytes = SKETCH_BITS // 8
    distance_bits = DISTANCE_BITS

    def __call__(self, party: Party, rows: Array, profiles: Rows) -> Bits:
        weights = None
        if self.sketches:
            profiles, weights = profiles ^ self.sketches.signs[rows], self.sketches.sizes[rows]
        differences = np.unpackbits(profiles, axis=1, bitorder="little")
        return to_bits(party, weighted_ones(party, self.receiver, differences, weights, DISTANCE_BITS))


def propose(
    run: Run[FuzzyOptions], plan: LinkagePlan, entities: Entities, identities: Rows | None
) -> Similar:
    party, encoding = run.party, encode(run, entities, plan.uses_keys)
    own = Encoded(entities.is_usable(), encoding.keys, encoding.sketches.signs)
    comparer = SketchComparer(plan.receiver, encoding.sketches if party.index == plan.receiver else None)
    is_found, distance, _, identity = closest_candidates(party, plan, own, identities, comparer)
    is_made, rank = evaluate(party, _decide, is_found, distance, distance_of(encoding.threshold))
    proposals = Proposals(is_made, is_made.constant(0, 1), rank, distance, identity)
    return Similar(proposals, is_made.constant(1, 1), weights=encoding.weights)


def _decide(is_found: Bits, distance: Bits, limit: int) -> tuple[Bits, Bits]:
    return is_found & less_than(distance, limit + 1), add(distance, BEST_RANK)
