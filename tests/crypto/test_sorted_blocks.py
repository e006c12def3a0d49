import numpy as np
import pytest

from mpcnode.crypto.sorted_blocks import common_places, sort_blocks


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_blocks_are_sorted_by_both_words(count):
    rng = np.random.default_rng(count)
    blocks = rng.integers(2**64, size=(count, 2), dtype=np.uint64)
    blocks[:, 1] = rng.integers(500, size=count) << 30 | rng.integers(2, size=count)  # many ties
    in_order, order = sort_blocks(blocks, 40)
    assert np.array_equal(order, np.lexsort(blocks.T))
    assert np.array_equal(in_order, blocks[order])


@pytest.mark.parametrize("sizes", [(0, 5), (5, 0), (60, 60), (100, 3)])
def test_common_places_are_those_of_the_set_intersection(sizes):
    rng = np.random.default_rng(sizes)
    numbers = [np.sort(rng.choice(100, size, replace=False)) for size in sizes]
    places = common_places(*(np.column_stack((each % 10, each // 10)).astype(np.uint64) for each in numbers))
    assert all(map(np.array_equal, places, np.intersect1d(*numbers, return_indices=True)[1:]))
