"""Waksman networks of any size (Beauquier and Darrot 2002), laid out in place.

At level l, the wires that are equal modulo 2^l form a subnetwork. A layer of stride 2^l has a switch
between wires i and i + 2^l wherever bit l of i is 0 and both lie below the layer's limit. Strides
rise through the input layers and fall through the output layers, where each subnetwork saves its last
switch.
"""

from typing import NamedTuple

import numpy as np

from mpcnode.arrays import Array, Flags
from mpcnode.crypto.kernel import kernel

_UNSET = 2


class SwitchLayer(NamedTuple):
    stride: int
    switches: int


def layers(count: int) -> list[SwitchLayer]:
    strides = [1 << level for level in range(max(count - 1, 0).bit_length())]
    return [_layer(stride, count) for stride in strides] + [
        _layer(stride, count - stride) for stride in reversed(strides)
    ]


def _layer(stride: int, limit: int) -> SwitchLayer:
    runs, rest = divmod(limit, 2 * stride)
    return SwitchLayer(stride, runs * stride + max(rest - stride, 0))


def switch_settings(order: Array) -> Flags:
    """For each switch, layer by layer, 1 to cross: the network then maps `rows` to `rows[order]`."""
    count = len(order)
    network = layers(count)
    settings = np.empty(sum(layer.switches for layer in network), np.uint8)
    by_layer = np.split(settings, np.cumsum([layer.switches for layer in network]))
    # Subnetwork r's order starts at r times the longest length, rounded up to even.
    orders, halves = np.empty((2, 4 * count + 2), np.uint32)
    orders[:count] = order
    inverse, following = np.empty((2, count + 1), np.uint32)
    crossed = np.empty(count // 2 + 1, np.uint8)
    for level in range(len(network) // 2):
        inputs, outputs = by_layer[level], by_layer[len(network) - 1 - level]
        _route_level(count, level, orders, halves, inputs, outputs, inverse, following, crossed)
        orders, halves = halves, orders
    return settings


@kernel
def _route_level(
    count: int,
    level: int,
    orders: Array,
    halves: Array,
    inputs: Flags,
    outputs: Flags,
    inverse: Array,
    following: Array,
    crossed: Flags,
) -> None:
    """The looping algorithm on every subnetwork of a level. Unsigned indices spare numba's sign checks."""
    index, one = np.uint64, np.uint64(1)
    stride = index(1 << level)
    room = index(((count - 1 >> level) + 2) & -2)
    half_room = index(((count - 1 >> level + 1) + 2) & -2)
    for subnetwork in range(stride):
        net = index(subnetwork)
        size = index((count - 1 - np.int64(net) >> level) + 1)
        start = net * room
        if size & one:  # a wire that goes straight through evens it out
            orders[start + size] = size
            size += one
        for output in range(size):
            inverse[orders[start + index(output)]] = output
        for number in range(size >> one):
            first, second = inverse[index(2 * number)], inverse[index(2 * number + 1)]
            following[first], following[second] = second ^ one, first ^ one
            crossed[index(number)] = _UNSET

        # Starting from the last pair leaves that one straight, so that it needs no switch.
        for last in range(np.int64(size) - 2, -1, -2):
            at = index(last)
            while crossed[at >> one] == _UNSET:
                crossed[at >> one] = at & one
                at = index(following[at])

        for number in range(size >> one):
            pair = index(number)
            at = start + pair + pair + crossed[pair]
            upper, lower = index(orders[at]), index(orders[at ^ one])
            halves[net * half_room + pair] = upper >> one
            halves[(net + stride) * half_room + pair] = lower >> one
            if (upper >> one) * stride + net < index(len(inputs)):
                inputs[(upper >> one) * stride + net] = upper & one
            if pair * stride + net < index(len(outputs)):
                outputs[pair * stride + net] = crossed[pair]
