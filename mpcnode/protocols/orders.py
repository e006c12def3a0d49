"""Secret permutations, whoever they belong to.

A computing party holds its own permutation whole. A contributor's is the product of two uniformly random
ones, of which each computing party holds one, so rows pass through two networks.
Reveals: the number of rows and their width. Cost: `permute`, once for each leg.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array, Rows
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.permutation import invert
from mpcnode.crypto.waksman import SwitchLayer, layers
from mpcnode.protocols.permute import Route, permute
from mpcnode.protocols.translation import plan_permutation

OT_BITS = 2.0  # on the wire: the correlated OT, and the chooser's correction


class Leg(NamedTuple):
    holder: int
    order: Array | None  # None on the other side; of shape (tables, count) for several tables at once


@dataclass(frozen=True)
class Order:
    """Rows go through the legs in turn: `rows[first][second]`."""

    legs: tuple[Leg, ...] = ()

    @staticmethod
    def held_by(holder: int, order: Array | None) -> Order:
        return Order((Leg(holder, order),))

    @staticmethod
    def stack(orders: list[Order]) -> Order:
        """One order for several tables, from orders whose legs have the same holders."""
        by_leg = zip(*(order.legs for order in orders), strict=True)
        known = ((legs[0].holder, [leg.order for leg in legs if leg.order is not None]) for legs in by_leg)
        return Order(tuple(Leg(holder, np.stack(each) if each else None) for holder, each in known))

    def then(self, other: Order) -> Order:
        """Two legs in a row that one party holds become one."""
        if not self.legs or not other.legs or self.legs[-1].holder != other.legs[0].holder:
            return Order(self.legs + other.legs)
        (holder, first), (_, second) = self.legs[-1], other.legs[0]
        both = None if first is None or second is None else first[second]
        return Order((*self.legs[:-1], Leg(holder, both), *other.legs[1:]))

    def inverse(self) -> Order:
        legs = (Leg(holder, None if order is None else invert(order)) for holder, order in self.legs[::-1])
        return Order(tuple(legs))

    def apply(self, party: Party, rows: Rows, width: int) -> Rows:
        for holder, order in self.legs:
            rows = permute(party, holder, order, rows, width)
        return rows

    def apply_to_bits(self, party: Party, rows: Bits) -> Bits:
        return Bits.from_rows(party, self.apply(party, rows.to_rows(), rows.width), rows.width)

    def apply_to_sums(self, party: Party, shared: Ints, network: list[SwitchLayer] | None = None) -> Ints:
        """A reduced `network` fits only the whole permutation, and so not a random factor of it."""
        values = shared.values
        for holder, order in self.legs:
            route = Route(party, holder, order, network=network if len(self.legs) == 1 else None)
            values = route.forward_sums(values, shared.bits)
        return Ints(party.index, values, shared.bits)


class RoundTrip:
    """Through an order, and back with rows of `back_width` bits on the same OTs."""

    def __init__(self, party: Party, order: Order, back_width: int) -> None:
        self._routes = [Route(party, holder, leg, back_width) for holder, leg in order.legs]

    def forward(self, rows: Rows, width: int) -> Rows:
        for route in self._routes:
            rows = route.forward(rows, width)
        return rows

    def back(self, rows: Rows) -> Rows:
        for route in reversed(self._routes):
            rows = route.back(rows)
        return rows


def permutation_bytes(rows: int, width: float, shared: int | None = None) -> float:
    """About the traffic of one leg."""
    plan = plan_permutation(rows, rows if shared is None else shared, width)
    return (
        plan.bytes if plan.network else sum(layer.switches for layer in layers(rows)) * (OT_BITS + width) / 8
    )
