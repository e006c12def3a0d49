"""A pair's level of agreement on each field, in secret, and a rough distance by which candidates are ranked.

Reveals: the shapes.
Cost: an OT for each bit of a map, and about 70 more for each field.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from mpcnode.arrays import Array, Rows
from mpcnode.compute.circuits import add, any_of, equal, evaluate
from mpcnode.compute.convert import addends, to_bits
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits
from mpcnode.crypto.packing import row_bytes
from mpcnode.jobs.fuzzy.plan import LinkagePlan
from mpcnode.jobs.fuzzy.probability.maps import (
    DIFFERENT,
    LEVEL_STARTS,
    PARTIAL,
    SIMILAR,
    SLIGHT,
    distance_bits,
)
from mpcnode.jobs.fuzzy.probability.model import OwnModel
from mpcnode.jobs.fuzzy.probability.people import TAG_BITS, Rules
from mpcnode.jobs.fuzzy.probability.strangers import PRIOR_PARTS, Strangers
from mpcnode.protocols.hamming import weighted_ones

LEVEL_BITS = 3
DOUBT_COST = 16  # so that a relative does not crowd out the record of someone who has moved
_NO_EVIDENCE, _MOST_COST = 40, 56  # a field's part of the rough distance, in halves of a natural logarithm


def profiles_of(model: OwnModel) -> Rows:
    """Each record's maps, then its tags, then which of its fields are filled."""
    tags = [
        tag[:, None] >> np.arange(bits, dtype=np.uint64) & 1 == 1
        for tag, bits in zip(model.people.tags, TAG_BITS, strict=True)
    ]
    flags = np.packbits(np.hstack([*tags, model.maps.is_filled]), axis=1, bitorder="little")
    return np.hstack([model.maps.bits.reshape(len(flags), -1), flags])


def rough_costs(strangers: Strangers, rows: Array) -> Array:
    """What each level adds to the distance, less what a missing field does; (rows, fields, LEVELS)."""
    evidence = np.log(strangers.prior / PRIOR_PARTS, dtype=np.float32) - strangers.by_class(rows, 1)[..., 0]
    return np.asarray(np.rint(-2 * evidence).clip(-_NO_EVIDENCE, _MOST_COST - _NO_EVIDENCE), np.int16)


@dataclass(frozen=True)
class MapComparer:
    """A pair's details are whether it is in doubt, and then each field's level."""

    plan: LinkagePlan
    model: OwnModel | None  # the receiver's
    profiles: Rows | None = None  # the receiver's

    @property
    def profile_bytes(self) -> int:
        return self._map_bytes + row_bytes(sum(TAG_BITS) + self.plan.maps)

    @property
    def distance_bits(self) -> int:
        if self.plan.uses_keys and self.plan.blocking.candidates == 1:
            return 0  # there is nothing to rank
        return (_MOST_COST * self.plan.maps + DOUBT_COST).bit_length()

    @property
    def _map_bytes(self) -> int:
        return self.plan.maps * self.plan.map_bits // 8

    def __call__(self, party: Party, rows: Array, profiles: Rows) -> Bits:
        plan, model, count = self.plan, self.model, len(rows)
        maps, flags = profiles[:, : self._map_bytes], np.ascontiguousarray(profiles[:, self._map_bytes :])
        weights = own_flags = rules = steps = None
        if model and model.strangers and self.profiles is not None:
            own = self.profiles[rows]
            maps, own_flags = (
                maps ^ own[:, : self._map_bytes],
                np.ascontiguousarray(own[:, self._map_bytes :]),
            )
            weights = model.maps.weights[rows]
            rules = np.packbits(np.hstack([rule[rows] for rule in model.people.rules]), 1, "little")
            steps = np.diff(rough_costs(model.strangers, rows), prepend=np.int16(0)).transpose(0, 2, 1)
            steps = np.pad(steps.reshape(count, -1), ((0, 0), (0, 1)), constant_values=DOUBT_COST)

        differences = np.unpackbits(maps, axis=1, bitorder="little").reshape(-1, plan.map_bits)
        distances = weighted_ones(party, plan.receiver, differences, weights, distance_bits(plan.map_bits))
        by_field = [addends(party, distances[field :: plan.maps]) for field in range(plan.maps)]
        flag_bits = sum(TAG_BITS) + plan.maps
        reached, details = evaluate(
            party,
            _agreement,
            by_field,
            Bits.from_rows(party, flags, flag_bits),
            Bits.private(party, plan.receiver, own_flags, flag_bits, count),
            Bits.private(party, plan.receiver, rules, len(Rules._fields) * plan.maps, count),
        )
        if not self.distance_bits:
            return details
        reached_flags = np.ascontiguousarray(reached.to_matrix())
        distance = weighted_ones(party, plan.receiver, reached_flags, steps, self.distance_bits)
        return Bits.join([to_bits(party, distance + _NO_EVIDENCE * plan.maps), details])


def _level_starts_reached(distance: Bits) -> Bits:
    """Comparisons with LEVEL_STARTS that share their gates."""
    from_128 = any_of(distance[7:])
    both_32_and_16 = distance[5] & distance[4]
    from_64 = from_128 | distance[6]
    from_32 = from_64 | distance[5]
    from_80 = from_128 | distance[6] & (distance[5] ^ distance[4] ^ both_32_and_16)
    return Bits.join([from_32 | any_of(distance[2:5]), from_32, from_64 | both_32_and_16, from_64, from_80])


def _agreement(
    by_field: list[tuple[Bits, Bits]], flags: Bits, own_flags: Bits, rules: Bits
) -> tuple[Bits, Bits]:
    """For each level, the fields that are at least that far apart, and then the doubt; and the details."""
    fields = len(by_field)
    spans = list(pairwise(accumulate([0, *TAG_BITS, fields])))
    *tags, has_birth_date, has_given_name, is_known = (
        (flags[start:end], own_flags[start:end]) for start, end in spans
    )
    same_formal, same_names, same_decade, same_birthday = (equal(*pair) for pair in tags)
    nicknames, swaps, doubt_partial, doubt_slight, doubt_different, identifier = (
        rules[start : start + fields] for start in range(0, rules.width, fields)
    )

    beyond = [_level_starts_reached(add(*addend_pair)) for addend_pair in by_field]
    reached = [is_known[0] & is_known[1]]
    is_plain = reached[0] & ~((same_formal & nicknames) | (same_names & swaps))
    for start in range(len(LEVEL_STARTS)):
        reached.append((is_plain if start else reached[0]) & Bits.join([field[start] for field in beyond]))

    name_doubts = (doubt_slight & reached[SLIGHT]) ^ (doubt_different & reached[DIFFERENT])
    is_twin = any_of(
        (doubt_partial & reached[PARTIAL]) ^ (has_given_name[0] & has_given_name[1] & name_doubts)
    )
    is_junior = has_birth_date[0] & has_birth_date[1] & ~same_decade & ~same_birthday
    is_doubted = (is_twin | is_junior) & ~any_of(identifier & (reached[0] ^ reached[SIMILAR]))

    is_at = [near ^ far for near, far in pairwise(reached)] + [reached[DIFFERENT], ~reached[0]]
    digits = [flags.constant(0, fields)] * LEVEL_BITS
    for level, is_here in enumerate(is_at):
        digits = [digit ^ is_here if level >> place & 1 else digit for place, digit in enumerate(digits)]
    levels = [digit[field] for field in range(fields) for digit in digits]
    return Bits.join([*reached, is_doubted]), Bits.join([is_doubted, *levels])
