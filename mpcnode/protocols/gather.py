"""Look-ups in a shared table at one party's private indexes (after Mohassel and Sadeghian 2013).

Their extended permutation is permute, copy, permute, with an OT for each copy. With far more look-ups than
entries, and additive shares, the copying is local and most of the first permutation can be left out:

1. Each entry is laid out once for every `copies` look-ups of it, and at least once. The layout is short,
   and its length is public. A permutation puts the difference between an entry and its predecessor where
   the entry's run starts, and running sums, which are local, fill the runs.
2. Every place is repeated `copies` times, locally.
3. A second permutation sends a copy to each look-up.

A switch between two equal values, or between two unused ones, is left out; which those are follows from
the sizes alone.
Reveals: the sizes and the ring.
Cost: about 16 OTs and as many corrections a look-up in a table of 1,024 entries; four messages a batch.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from mpcnode.arrays import Array
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Ints
from mpcnode.crypto.permutation import starting_with
from mpcnode.crypto.waksman import SwitchLayer, layers
from mpcnode.ot.products import held
from mpcnode.protocols.orders import Order


def gather(party: Party, owner: int, tables: Ints, indexes: Array | None, count: int) -> Ints:
    """Shares of `tables[t, indexes[t, i]]`, for the owner's `indexes` of shape (tables, count)."""
    table_count, entries = tables.shape
    if not count or not table_count:
        return Ints(party.index, np.zeros((table_count, count), np.uint64), tables.bits)
    to_layout = to_look_ups = None
    if party.index == owner:
        to_layout, to_look_ups = map(
            np.array, zip(*(gather_orders(entries, i) for i in held(indexes)), strict=True)
        )
    return gather_along(
        party, Order.held_by(owner, to_layout), Order.held_by(owner, to_look_ups), tables, count
    )


def gather_along(party: Party, to_layout: Order, to_look_ups: Order, tables: Ints, count: int) -> Ints:
    """`gather`, given each table's two permutations from `gather_orders`."""
    plan = _best_plan(tables.shape[1], count)
    spare = ((0, 0), (0, plan.places - plan.entries))
    steps = tables.map(lambda shares: np.pad(np.diff(shares, prepend=np.uint64(0)), spare))
    runs = to_layout.apply_to_sums(party, steps, plan.first_network).cumsum(1)
    copies = runs.map(lambda shares: np.repeat(shares, plan.copies, axis=1))
    return to_look_ups.apply_to_sums(party, copies, plan.second_network)[:, :count]


def gather_orders(entries: int, index: Array) -> tuple[Array, Array]:
    return _best_plan(entries, len(index)).orders(index)


def gather_order_lengths(entries: int, count: int) -> tuple[int, int]:
    plan = _best_plan(entries, count)
    return plan.places, plan.places * plan.copies


def gather_switches(entries: int, count: int) -> int:
    """The OTs that one table takes."""
    return _best_plan(entries, count).switches if count else 0


@dataclass(frozen=True)
class _Plan:
    entries: int
    count: int
    copies: int  # a power of two

    @property
    def places(self) -> int:
        """Enough for the layout, however the look-ups fall."""
        return self.entries + (self.count - 1) // self.copies

    @property
    def first_network(self) -> list[SwitchLayer]:
        inputs, outputs = _halves(self.places)
        return [_reaching(layer, self.entries) for layer in inputs] + outputs

    @property
    def second_network(self) -> list[SwitchLayer]:
        inputs, outputs = _halves(self.places * self.copies)
        inputs = [layer if layer.stride >= self.copies else SwitchLayer(layer.stride, 0) for layer in inputs]
        return inputs + [_reaching(layer, self.count) for layer in outputs]

    @cached_property
    def switches(self) -> int:
        return sum(layer.switches for layer in self.first_network + self.second_network)

    def orders(self, index: Array) -> tuple[Array, Array]:
        """The owner's two permutations."""
        uses = np.bincount(index, minlength=self.entries)
        if len(index) != self.count or len(uses) != self.entries:
            raise ValueError("the indexes do not fit the table")
        runs = np.maximum(1, -(-uses // self.copies))
        starts = np.cumsum(runs) - runs
        to_layout = np.empty(self.places, np.uint32)
        to_layout[starting_with(starts, self.places)] = np.arange(self.places)

        by_entry = np.argsort(index.astype(np.min_scalar_type(self.entries)), kind="stable")
        sources = np.empty(self.count, np.uint32)
        sources[by_entry] = np.arange(self.count) + np.repeat(
            starts * self.copies + uses - np.cumsum(uses), uses
        )
        return to_layout, starting_with(sources, self.places * self.copies)


@lru_cache(maxsize=64)
def _best_plan(entries: int, count: int) -> _Plan:
    plans = (_Plan(entries, count, 1 << power) for power in range(count.bit_length()))
    return min(plans, key=lambda plan: plan.switches)


def _halves(wires: int) -> tuple[list[SwitchLayer], list[SwitchLayer]]:
    network = layers(wires)
    return network[: len(network) // 2], network[len(network) // 2 :]


def _reaching(layer: SwitchLayer, wires: int) -> SwitchLayer:
    """The switches of a layer that a path between it and the first `wires` outer wires can cross."""
    return SwitchLayer(layer.stride, min(layer.switches, -(-wires // (2 * layer.stride)) * layer.stride))
