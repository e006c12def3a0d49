"""The traffic to expect, in both directions together."""

from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.fuzzy.cosine.charset import COMPONENTS
from mpcnode.jobs.fuzzy.cosine.exact import exact_bytes
from mpcnode.jobs.fuzzy.cosine.vectors import DISTANCE_BITS, SKETCH_BITS
from mpcnode.jobs.fuzzy.pairing import FieldFacts
from mpcnode.jobs.fuzzy.plan import LinkagePlan
from mpcnode.jobs.fuzzy.probability.compare import MapComparer
from mpcnode.jobs.fuzzy.probability.learning import learning_bytes
from mpcnode.jobs.fuzzy.probability.maps import distance_bits
from mpcnode.jobs.spec import Shape
from mpcnode.protocols.candidates import BINS_AN_ITEM, candidate_bytes, reorder_bytes
from mpcnode.protocols.circuit_psi import circuit_psi_bytes
from mpcnode.protocols.radix import radix_sort_bytes

_SET_UP_BYTES = 700_000
_OT_BITS = 1.4
_CIRCUIT_BYTES = 45  # for one comparison and what goes with it, roughly


def traffic(options: FuzzyOptions, shape: Shape, peer_shape: Shape) -> int:
    rows = (shape.rows, peer_shape.rows)
    if options.method == "open-vectors":
        vector = COMPONENTS if options.encoder == "charset" else SKETCH_BITS
        exact = [
            exact_bytes(to, rows, options.result_to is None) + rows[1 - to] * (vector + 2) for to in (0, 1)
        ]
        return _SET_UP_BYTES + max(exact)

    plan = LinkagePlan.of(options, rows, max(len(shape.columns), options.has_fields))
    count, rules = rows[plan.receiver], len(shape.facts(FieldFacts).keys) + options.has_fields
    look_up = circuit_psi_bytes(rows, plan.receiver, plan.identity_bits) + reorder_bytes(
        count, plan.identity_bits
    )
    key_bits = plan.number_bits + 4
    one_to_one = radix_sort_bytes(count, key_bits, key_bits)
    total = rules * look_up + max(rules - 1, options.has_fields) * one_to_one + 2 * reorder_bytes(count, 40)
    return int(_SET_UP_BYTES + total + (_similar_bytes(plan) if options.has_fields else 0))


def _similar_bytes(plan: LinkagePlan) -> float:
    count = plan.rows[plan.receiver]
    profile_bits, verdict_bits, learning = SKETCH_BITS, DISTANCE_BITS, 0
    comparison = SKETCH_BITS * (DISTANCE_BITS + _OT_BITS) / 8 + _CIRCUIT_BYTES
    if plan.options.by_probability:
        comparer = MapComparer(plan, None)
        profile_bits, verdict_bits = 8 * comparer.profile_bytes, comparer.distance_bits + 2 + 3 * plan.maps
        comparison = plan.maps * (
            plan.map_bits * (distance_bits(plan.map_bits) + _OT_BITS) / 8 + _CIRCUIT_BYTES
        )
        learning = learning_bytes(count, plan.maps)
    if not plan.uses_keys:
        return learning + plan.rows[0] * plan.rows[1] * comparison
    pairs = count * plan.blocking.candidates
    found = candidate_bytes(plan.blocking, profile_bits + plan.identity_bits)
    return (
        learning
        + found
        + BINS_AN_ITEM * pairs * comparison
        + reorder_bytes(pairs, verdict_bits + plan.identity_bits)
    )
