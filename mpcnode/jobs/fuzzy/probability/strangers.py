"""How different entities agree, which the receiver learns from the look-alikes in its own table. All local.

Strangers fall into classes, within each of which the fields agree independently. The first class is agreement
by chance. The others are fitted to each row's most similar neighbour, and that is where households, namesakes
and fields that repeat each other are learnt. Logarithms are natural ones.
"""

from dataclasses import dataclass

import numpy as np

from mpcnode.arrays import Array
from mpcnode.crypto.aes import Prg
from mpcnode.jobs.fuzzy.normalise import LONG_WORDS
from mpcnode.jobs.fuzzy.probability.columns import EncodedField, count_sharers
from mpcnode.jobs.fuzzy.probability.maps import CLOSE, EQUAL, LEVELS, MISSING, PARTIAL, SLIGHT, Maps
from mpcnode.protocols.candidates import NO_KEY

CLASSES = 8  # a power of two
PRIOR_PARTS = 100
# How often the records of one entity are taken to reach each level, before anything is learnt.
_SHORT_PRIOR = (66, 14, 7, 4, 3, 6)
_LONG_PRIOR = (25, 15, 15, 15, 10, 20)
_CHANCE_PRIOR = np.array([0.08, 0.08, 0.16, 0.28, 0.6, 2.8])  # in pairs, for tables too small to say

_SAMPLE_ROWS = 20_000
_PASSES = 25
_LEAST_EVIDENCE = -2  # a neighbour that looks less like a match is not worth a class
_VALUE_MATTERS = np.array([1, 0.5, 0, 0, 0, 0], np.float32)  # by level: how far a rare value makes it rare
_VALUE_MATTERS_IN_A_CLASS = 0.5
_RAREST_IN_A_CLASS = -0.5  # relatives share a rare surname as often as a common one
_IMPLIED_SHARE = 0.8
_IMPLIED_COST = 1.5  # disagreement on such a field cuts the odds by at most this factor
_IMPLIED_DISCOUNT = 0.5
# A class's fields are never wholly independent, so weak agreement on one more of them proves little.
_LEAST_SHARE = np.array([0, 0, 0.25, 0.5, 0.5, 0])  # by level, of its chance among matches
_LEAST_ERRORS = 0.2
_EQUAL_STRANGERS = 1e-4  # a row's, up to which being equal settles a match
LOG_RANGE = (-20, 4)


@dataclass(frozen=True)
class Strangers:
    prior: Array  # (fields, LEVELS), in PRIOR_PARTS: how matches are taken to agree
    log_shares: Array  # (CLASSES,): the chance that one row of the other table is a stranger of this class
    log_chances: Array  # (fields, LEVELS, CLASSES)
    commonness: Array  # (rows, fields): the logarithm of how much commoner than usual each value is

    @classmethod
    def of(cls, maps: Maps, columns: list[EncodedField], neighbours: Array, count: int) -> "Strangers":
        """The first `count` rows are real, and in an order that has nothing to do with their content."""
        prior = np.array(
            [_LONG_PRIOR if column.mean_words > LONG_WORDS else _SHORT_PRIOR for column in columns]
        )
        matches = prior / PRIOR_PARTS
        chance = _by_chance(maps, columns, count)
        sample = min(count, _SAMPLE_ROWS)
        look_alikes = _look_alikes(maps, neighbours[:sample], np.log(matches / chance))
        sizes, classes = _fit_classes(look_alikes, (chance + matches) / 2)

        # A stranger in the other table has been through the same errors as a match, however few those are.
        chances = np.dstack([chance, classes])
        errors = np.where(np.arange(LEVELS) == EQUAL, -_LEAST_ERRORS, matches)
        chances += chances[:, :1] * errors[..., None]
        floors = np.maximum(chance * (np.arange(LEVELS) < SLIGHT), matches * _LEAST_SHARE)
        chances[..., 1:] = np.maximum(chances[..., 1:], floors[..., None])
        log_chances = np.log(chances)
        is_implied = _is_implied(columns)
        log_chances[is_implied, :SLIGHT, 0] += (
            _IMPLIED_DISCOUNT * (np.log(matches) - log_chances[..., 0])[is_implied, :SLIGHT]
        )
        ceilings = np.log(_IMPLIED_COST * matches)[is_implied, PARTIAL:, None]
        log_chances[is_implied, PARTIAL:] = log_chances[is_implied, PARTIAL:].clip(max=ceilings)
        log_shares = np.append(0, np.log((sizes + 1e-3) / (sample * count + 1)))
        commonness = np.column_stack([np.float32(column.bits) - column.cell_bits for column in columns])
        return cls(prior, log_shares.clip(min=-30), log_chances, commonness * np.float32(np.log(2)))

    def is_unmistakable(self, is_filled: Array, other_rows: int) -> Array:
        """For each row, whether a stranger with an equal record is too unlikely to be worth weighing."""
        batches = np.array_split(np.arange(len(is_filled)), len(is_filled) // _SAMPLE_ROWS + 1)
        logs = [
            np.einsum("rf,rfk->rk", is_filled[rows], self.by_class(rows)[:, :, EQUAL]) for rows in batches
        ]
        return np.asarray(
            (np.concatenate(logs) + self.log_shares).max(axis=1) < np.log(_EQUAL_STRANGERS / other_rows)
        )

    def by_class(self, rows: Array, classes: int = CLASSES) -> Array:
        """The logarithm of each level's chance for these rows, of shape (rows, fields, LEVELS, classes)."""
        common = self.commonness[rows]
        logs = np.tile(self.log_chances[..., :classes].astype(np.float32), (len(rows), 1, 1, 1))
        in_a_class = _VALUE_MATTERS_IN_A_CLASS * common.clip(min=_RAREST_IN_A_CLASS)
        for level in np.flatnonzero(_VALUE_MATTERS):
            logs[:, :, level, 0] += _VALUE_MATTERS[level] * common
            logs[:, :, level, 1:] += _VALUE_MATTERS[level] * in_a_class[..., None]
        return logs.clip(*LOG_RANGE, out=logs)


def _one_hot(levels: Array) -> Array:
    return np.asarray(levels[..., None] == np.arange(LEVELS), np.float32)


def _by_chance(maps: Maps, columns: list[EncodedField], count: int) -> Array:
    steps = np.arange(1, min(count // 2, 2 * _SAMPLE_ROWS // max(count, 1) + 1) + 1)
    rows = np.tile(np.arange(min(count, 2 * _SAMPLE_ROWS)), len(steps))
    others = (rows + np.repeat(steps, min(count, 2 * _SAMPLE_ROWS))) % max(count, 1)
    counts = _one_hot(maps.levels(rows, maps, others)).sum(axis=0) + _CHANCE_PRIOR
    chance = counts / counts.sum(axis=1, keepdims=True)
    chance[:, EQUAL] = [2.0 ** -max(column.bits, 1) for column in columns]  # too rare to sample
    return np.asarray(chance)


def _look_alikes(maps: Maps, neighbours: Array, evidence: Array) -> Array:
    """The levels of each row's most similar neighbour, one-hot. One that is all but a copy is no stranger."""
    near = np.sort(neighbours, axis=1)
    rows, keys = np.nonzero(np.diff(near, axis=1, prepend=-1))
    levels = maps.levels(rows, maps, near[rows, keys])
    scores = np.pad(evidence, ((0, 0), (0, 1)))[np.arange(len(evidence)), levels].sum(axis=1)
    is_known = levels != MISSING
    is_copy = (~is_known | (levels <= CLOSE)).all(axis=1)
    is_copy &= is_known.sum(axis=1) > 0.7 * maps.is_filled.any(axis=0).sum()
    order = np.flatnonzero(~is_copy & (scores > _LEAST_EVIDENCE))
    order = order[np.argsort(-scores[order], kind="stable")]
    return _one_hot(levels[order[np.unique(rows[order], return_index=True)[1]]])


def _fit_classes(pairs: Array, smoothing: Array) -> tuple[Array, Array]:
    """By expectation maximisation: each class's size, and its chances of shape (fields, LEVELS, classes)."""
    flat = pairs.reshape(len(pairs), smoothing.size)
    members = (Prg(b"mpcnode classes.").array((len(flat), CLASSES - 1), np.uint16) / 2**16) ** 4 + 1e-9
    for _ in range(_PASSES):
        members = (members / members.sum(axis=1, keepdims=True)).astype(np.float32)
        sizes = members.sum(axis=0)
        chances = np.einsum("pl,pk->lk", flat, members).reshape(*smoothing.shape, -1) + smoothing[..., None]
        chances /= chances.sum(axis=1, keepdims=True)
        logs = np.einsum("pl,lk->pk", flat, np.log(chances, dtype=np.float32).reshape(smoothing.size, -1))
        members = np.exp(logs - logs.max(axis=1, keepdims=True)) * (sizes + 1e-3)
    # Only a pair's likeliest class counts later, so each takes over the size of those that overlap with it.
    best = members.argmax(axis=1)
    overlaps = np.log(members.sum(axis=1) / members.max(axis=1))
    totals, counts = (np.bincount(best, values, CLASSES - 1) for values in (overlaps, None))
    return sizes * np.exp(totals / counts.clip(min=1)), chances


def _is_implied(columns: list[EncodedField]) -> Array:
    """Fields that follow from a more telling one, as a town from its street. They change together."""
    hashes = np.column_stack([column.hashes for column in columns])
    bits = np.array([column.bits for column in columns])
    ranks = np.argsort(np.argsort(bits, kind="stable"))
    is_implied = np.zeros(len(columns), bool)
    for field, column in enumerate(columns):
        sharers, others = count_sharers(column.hashes)
        rows = np.flatnonzero((sharers > 1) & (column.hashes != NO_KEY))[:_SAMPLE_ROWS]
        first, second = hashes[rows], hashes[others[rows]]
        is_known = (first != NO_KEY) & (second != NO_KEY)
        shares = (is_known & (first == second)).sum(axis=0) / (is_known.sum(axis=0) + 10)
        is_implied |= (shares > _IMPLIED_SHARE) & (ranks < ranks[field]) & (bits > 2)
    return is_implied
