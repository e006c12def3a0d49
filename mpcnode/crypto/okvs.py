"""An oblivious key-value store (Raghuraman and Rindal 2022, figure 1 and section 2.1, "Combined").

A key's value is the XOR of three slots of its cluster and of a random subset of 48 dense slots. Keys
are uniformly random blocks, and values are rows of words. The table is a uniformly random solution of
these equations, so for random values it is random and says nothing about the keys ("doubly oblivious").

The paper sizes a cluster for the greatest load, and solves for the few keys that peeling leaves over in the
dense slots alone, of which it takes 40 and a few more for each cluster. Here a cluster is sized for the
mean load, a key has a slot in each third of it, and those keys are solved for over all slots. So the paper's
bounds do not apply, and encoding fails if the equations are linearly dependent. A cluster for n keys has on
average fewer than 8/n dependent sets of sparse rows, and never more than 2^-5. Each is also dependent in the
dense columns with probability 2^-48, so a million keys fail at 2^-55. The other ways to fail are rarer:
2^-64 for the random changes, and too many left over, of which a load nine deviations high leaves about 300.
"""

import math

import numpy as np

from mpcnode.arrays import Array, Blocks
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.kernel import kernel
from mpcnode.crypto.prefetch import STEPS_AHEAD, prefetch
from mpcnode.errors import MpcError

DENSE_SLOTS = 48
_DENSE_BYTES = DENSE_SLOTS // 8
_CLUSTER_KEYS = 1 << 15  # peeling a cluster stays in the cache
_MOST_CLUSTERS = 256  # they are drawn from 16 bits
_PEELING_THRESHOLD = 1.222  # slots a key
_MOST_LEFT_OVER = 4096


class Okvs:
    """The public shape of a table for up to `capacity` keys."""

    def __init__(self, capacity: int) -> None:
        self.clusters = max(1, -(-capacity // _CLUSTER_KEYS))
        if self.clusters > _MOST_CLUSTERS:
            raise ValueError("too many keys for one table")
        load = capacity / self.clusters
        self.third = math.ceil((_PEELING_THRESHOLD * load + 6 * math.sqrt(load)) / 3) + 8

    @property
    def slots(self) -> int:
        return 3 * self.third * self.clusters + DENSE_SLOTS

    def encode(self, keys: Blocks, values: Array, prg: Prg) -> Array:
        """A table of shape (slots, words), for distinct keys and values of shape (keys, words)."""
        keys, values, ends = self._by_cluster(keys, values)
        steps = np.empty((len(keys), 2), np.uint32)  # a key, and the slot that it sets
        is_peeled = np.zeros(len(keys), np.bool_)
        states, queue = np.empty(3 * self.third, np.uint64), np.empty(3 * self.third + 1, np.uint32)
        steps = steps[: _peel(keys, ends, self.third, states, queue, is_peeled, steps)]

        def solve_peeled(values: Array) -> Array:
            """A random table that gives the peeled keys these values, which it overwrites."""
            table = prg.array((self.slots, values.shape[1]))
            _add_dense(table, keys, values)
            _substitute(table, self.clusters, self.third, keys, values, steps)
            return table

        left_over = np.flatnonzero(~is_peeled)
        wanted = values[left_over]
        table = solve_peeled(values)
        if len(left_over):
            if len(left_over) > _MOST_LEFT_OVER:
                raise _unsolvable()
            # Each bit of these words is a random change to the table that keeps every peeled key's value.
            changes = solve_peeled(np.zeros((len(keys), (len(left_over) + 127) // 64), np.uint64))
            errors = self.decode(table, keys[left_over]) ^ wanted
            for bit, amount in _eliminate(self.decode(changes, keys[left_over]), errors):
                table ^= (changes[:, bit // 64, None] >> np.uint64(bit % 64) & np.uint64(1)) * amount
        return table

    def decode(self, table: Array, keys: Blocks) -> Array:
        if len(table) != self.slots:
            raise ValueError("the table has another shape")
        values = np.empty((len(keys), table.shape[1]), np.uint64)
        _read_sparse(table, self.clusters, self.third, keys, values)
        _add_dense(table, keys, values)
        return values

    def _by_cluster(self, keys: Blocks, values: Array) -> tuple[Blocks, Array, Array]:
        if len(keys) != len(values):
            raise ValueError("each key needs one value")
        sorted_keys, sorted_values = np.empty_like(keys), np.empty_like(values)
        ends = np.zeros(self.clusters, np.uint64)
        _sort_by_cluster(keys, values, ends, sorted_keys, sorted_values)
        return sorted_keys, sorted_values, ends


def _add_dense(table: Array, keys: Blocks, values: Array) -> None:
    """XOR each key's subset of the dense slots into its value, by a look-up for each eight slots."""
    dense = table[-DENSE_SLOTS:].T.reshape(-1, _DENSE_BYTES, 8)
    subset_sums = np.zeros((len(dense), _DENSE_BYTES, 256), np.uint64)
    for bit in range(8):
        subset_sums[..., 1 << bit : 2 << bit] = subset_sums[..., : 1 << bit] ^ dense[..., bit, None]
    _xor_subsets(subset_sums, keys, values)


def _eliminate(matrix: Array, errors: Array) -> list[tuple[int, Array]]:
    """Gauss-Jordan over GF(2): columns of the bit matrix, and amounts for them that sum to `errors`."""
    bits = np.unpackbits(matrix.view(np.uint8), axis=1, bitorder="little")
    pivots = []
    for row in range(len(bits)):
        if not bits[row].any():
            raise _unsolvable()
        pivots.append(int(bits[row].argmax()))
        others = np.setdiff1d(np.flatnonzero(bits[:, pivots[-1]]), row)
        bits[others] ^= bits[row]
        errors[others] ^= errors[row]
    return list(zip(pivots, errors, strict=True))


def _unsolvable() -> MpcError:
    # Asking the peer for new hashes would tell it something about the keys.
    return MpcError("The ids could not be encoded, which is very rare. Run the job again.")


@kernel
def _cluster(high: np.uint64, clusters: int) -> np.uint64:
    return (high >> np.uint64(DENSE_SLOTS)) * np.uint64(clusters) >> np.uint64(64 - DENSE_SLOTS)


@kernel
def _places(low: np.uint64, third: int) -> tuple[np.uint64, np.uint64, np.uint64]:
    """A slot in each third of a cluster."""
    bits, mask, size = np.uint64(21), np.uint64(2**21 - 1), np.uint64(third)
    return (
        (low & mask) * size >> bits,
        ((low >> bits & mask) * size >> bits) + size,
        ((low >> bits >> bits & mask) * size >> bits) + size + size,
    )


@kernel
def _sort_by_cluster(keys: Blocks, values: Array, ends: Array, to_keys: Blocks, to_values: Array) -> None:
    one, start = np.uint64(1), np.uint64(0)
    for key in range(len(keys)):
        ends[_cluster(keys[key, 1], len(ends))] += one
    for cluster in range(len(ends)):
        ends[cluster], start = start, start + ends[cluster]
    for key in range(len(keys)):
        group = _cluster(keys[key, 1], len(ends))
        place = ends[group]
        ends[group] = place + one
        to_keys[place, 0], to_keys[place, 1] = keys[key, 0], keys[key, 1]
        for word in range(values.shape[1]):
            to_values[place, word] = values[key, word]


@kernel
def _peel(
    keys: Blocks, ends: Array, third: int, states: Array, queue: Array, is_peeled: Array, steps: Array
) -> int:
    """List keys so that each has a slot that no later one reads. Return how many could be listed."""
    # A slot's state counts its keys in the low half, and sums their numbers in the high half.
    zero, one, half = np.uint64(0), np.uint64(1), np.uint64(32)
    listed, start = 0, zero
    for cluster in range(len(ends)):
        for slot in range(len(states)):
            states[slot] = 0
        for member in range(start, ends[cluster]):
            for place in _places(keys[member, 0], third):
                states[place] += np.uint64(member) << half | one
        head = tail = zero
        for slot in range(len(states)):
            queue[tail] = slot
            tail += np.uint64(np.uint32(states[slot]) == 1)
        while start < ends[cluster]:
            if head < tail:
                free = queue[head]
                head += one
                if np.uint32(states[free]) != 1:
                    continue
                key = states[free] >> half
                is_peeled[key] = True
                steps[listed, 0], steps[listed, 1] = key, cluster * len(states) + free
                listed += 1
            else:  # stuck or finished: leave the next key over, if it is still there
                key = start
                start += one
                if is_peeled[key]:
                    continue
            for place in _places(keys[key, 0], third):
                states[place] -= key << half | one
                queue[tail] = place
                tail += np.uint64(np.uint32(states[place]) == 1)
    return listed


@kernel
def _xor_subsets(subset_sums: Array, keys: Blocks, values: Array) -> None:
    for word in range(values.shape[1]):
        for key in range(len(keys)):
            total = values[key, word]
            for byte in range(_DENSE_BYTES):
                total ^= subset_sums[word, byte, np.uint8(keys[key, 1] >> np.uint64(8 * byte))]
            values[key, word] = total


@kernel
def _substitute(table: Array, clusters: int, third: int, keys: Blocks, values: Array, steps: Array) -> None:
    for step in range(len(steps) - 1, -1, -1):
        ahead = steps[max(step - STEPS_AHEAD, 0), 0]
        prefetch(keys, 2 * ahead)
        prefetch(values, ahead * values.shape[1])
        key, slot = steps[step, 0], steps[step, 1]
        base = _cluster(keys[key, 1], clusters) * np.uint64(3 * third)
        a, b, c = _places(keys[key, 0], third)
        for word in range(table.shape[1]):
            sparse = table[base + a, word] ^ table[base + b, word] ^ table[base + c, word]
            table[slot, word] ^= sparse ^ values[key, word]


@kernel
def _read_sparse(table: Array, clusters: int, third: int, keys: Blocks, values: Array) -> None:
    for key in range(len(keys)):
        ahead = min(key + STEPS_AHEAD, len(keys) - 1)
        base = _cluster(keys[ahead, 1], clusters) * np.uint64(3 * third)
        for place in _places(keys[ahead, 0], third):
            prefetch(table, (base + place) * np.uint64(table.shape[1]))
        base = _cluster(keys[key, 1], clusters) * np.uint64(3 * third)
        a, b, c = _places(keys[key, 0], third)
        for word in range(table.shape[1]):
            values[key, word] = table[base + a, word] ^ table[base + b, word] ^ table[base + c, word]
