"""The directions of the fit: gradients, preconditioned and made conjugate.

Reveals: the shape. Cost: a few products a bucket and pass.
"""

import numpy as np

from mpcnode.compute.circuits import add, evaluate, multiply, subtract
from mpcnode.compute.convert import addends, to_ints
from mpcnode.compute.fixed import divide, round_off, saturate
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.jobs.credit.scorecard.monotone import Monotone
from mpcnode.jobs.credit.scorecard.places import (
    DIAGONAL_FRACTION,
    DIRECTION_FRACTION,
    DIRECTION_WIDTH,
    GRADIENT_FRACTION,
    RATIO_FRACTION,
    SUM_FRACTION,
    WEIGHT_FRACTION,
    WORD,
)
from mpcnode.protocols.multiply import Factor
from mpcnode.shared.label_counts import Addends

_DESCENT_FRACTION, _DESCENT_WIDTH = 8, 13
_AIM_RING = WEIGHT_FRACTION + 12


class Search:
    """Turns gradients into conjugate directions."""

    def __init__(self, party: Party, length: int, stiffness: int) -> None:
        """`stiffness` is about the penalty's part of the Hessian's diagonal."""
        self._party, self.stiffness = party, stiffness
        self.gradient = Ints(party.index, np.zeros(length, np.uint64), WORD)
        self._progress = self.gradient[:1]  # the last gradient times its descent
        self._direction = Bits.public(party, np.zeros(length, np.uint64), DIRECTION_WIDTH)
        self._scaling = self.gradient[:0]
        self._scaling_fraction = 0

    def rescale(self, diagonal: Ints, gradient: Ints, is_large: Bits) -> None:
        """Set the preconditioner, under which a bucket's descent is (g - d·G/D) / (d + stiffness).

        Here g and d are its gradient and diagonal entry, and G and D the intercept's. Without that term,
        every feature would correct the intercept's error over again. Each d is raised by |g| / 2,
        as in Halley's method, which keeps the descent below 2 where label 1 is rare.
        """
        party, length = self._party, len(diagonal)
        fraction = self._scaling_fraction = diagonal.bits - SUM_FRACTION + 4
        stiffened = addends(party, diagonal + (self.stiffness << DIAGONAL_FRACTION))
        inverses = evaluate(party, _inverse, stiffened, addends(party, gradient), fraction)
        is_intercept = Bits.public(party, np.arange(length) == length - 1, 1)
        is_large = Bits.concatenate([is_large, is_large.constant(0, 1).take(slice(1))])
        self._may_move = is_large ^ is_intercept
        of_intercept = inverses.take(slice(-1, None)).tile(length)
        factors = evaluate(
            party, _scaling, inverses, of_intercept, is_large, is_intercept, fraction, self.stiffness
        )
        self._scaling = to_ints(party, Bits.concatenate(factors), WORD)

    def restart(self) -> None:
        """Leave the last direction out of the next."""
        self._progress *= 0

    def turn(self, sums: Ints) -> Factor:
        """Take the next gradient, with SUM_FRACTION places, and return the next direction."""
        party, length = self._party, len(sums)
        gradient, descent = self._descend(sums)
        gradients = Ints.concatenate([gradient[None], (gradient - self.gradient)[None]])
        dots = Factor(party, descent).times(gradients).sum(axis=1)
        part = evaluate(party, _part_of_last, addends(party, dots[1:]), addends(party, self._progress))
        self._direction = evaluate(party, _mix, descent, part.tile(length), self._direction)
        self.gradient, self._progress = gradient, dots[:1]
        return Factor(party, self._direction)

    def project(self, sums: Ints, weights: Ints, last_move: Ints, monotone: Monotone) -> Factor:
        """In place of `turn`: go by half the descent and 3/4 of the last move, as far as is monotone."""
        party = self._party
        self.gradient, descent = self._descend(sums)
        descent_ints = to_ints(party, descent, WORD, signed=True) * 2 ** (
            WEIGHT_FRACTION - _DESCENT_FRACTION + 1
        )
        both = Ints.concatenate([weights * 4 + descent_ints + last_move * 3, weights * 4]).narrow(_AIM_RING)
        coarse = evaluate(party, _coarse_weight, addends(party, both))
        aim, now = coarse.take(slice(len(sums))), coarse.take(slice(len(sums), None))
        return Factor(party, evaluate(party, _towards, monotone.nearest(aim), now, self._may_move))

    def _descend(self, sums: Ints) -> tuple[Ints, Bits]:
        """The gradient, shortened, and preconditioned."""
        party, length = self._party, len(sums)
        bits = evaluate(party, _shorten, addends(party, sums))
        both = Factor(party, Bits.concatenate([bits, bits.take(slice(-1, None)).tile(length)]))
        ones = Ints.public(party, np.ones(2 * length, np.uint64), WORD)
        products = both.times(Ints.concatenate([self._scaling[None], ones[None]]))
        gradient, scaled = products[1, :length], products[0, :length] - products[0, length:]
        return gradient, evaluate(party, _descent, addends(party, scaled), self._scaling_fraction)


def _inverse(diagonal: Addends, gradient: Addends, fraction: int) -> Bits:
    half = add(*gradient)[SUM_FRACTION - 2 :]
    coarse = add(add(*diagonal)[DIAGONAL_FRACTION - 3 : DIAGONAL_FRACTION - SUM_FRACTION], half ^ half[-1])
    return divide(coarse.constant(1 << 3, 5), coarse, fraction, 1)[:-1]


def _scaling(
    inverse: Bits, of_intercept: Bits, is_large: Bits, is_intercept: Bits, fraction: int, stiffness: int
) -> list[Bits]:
    """The factors of g and of G: 1 / (d + stiffness), and d / (d + stiffness) / D."""
    places = 7
    held = multiply(inverse, stiffness, inverse.width)[fraction - places :]
    rest = subtract(inverse.constant(1 << places, places + 1), held)
    return [inverse & (is_large ^ is_intercept), multiply(of_intercept, rest)[places:-1] & is_large]


def _shorten(sums: Addends) -> Bits:
    return round_off(add(*sums), SUM_FRACTION - GRADIENT_FRACTION)


def _descent(scaled: Addends, scaling_fraction: int) -> Bits:
    return saturate(add(*scaled)[scaling_fraction + GRADIENT_FRACTION - _DESCENT_FRACTION :], _DESCENT_WIDTH)


def _part_of_last(change: Addends, progress: Addends) -> Bits:
    ratio = divide(add(*change), add(*progress), RATIO_FRACTION, 1)
    return ratio & ~ratio[-1]


def _mix(descent: Bits, part: Bits, last: Bits) -> Bits:
    raised = Bits.join([descent.constant(0, WEIGHT_FRACTION - _DESCENT_FRACTION), descent])
    total = add(raised, multiply(last, part, signed=True), raised.width + 1, signed=True)
    return saturate(round_off(total, RATIO_FRACTION), DIRECTION_WIDTH)


def _coarse_weight(quadrupled: Addends) -> Bits:
    return saturate(add(*quadrupled)[WEIGHT_FRACTION + 2 - _DESCENT_FRACTION :], _DESCENT_WIDTH)


def _towards(aim: Bits, now: Bits, may_move: Bits) -> Bits:
    gap = subtract(aim, now, aim.width + 1, signed=True)
    return saturate(round_off(gap, _DESCENT_FRACTION - DIRECTION_FRACTION), DIRECTION_WIDTH) & may_move
