import numpy as np

from mpcnode.compute.shares import Bits
from mpcnode.protocols.comparisons import ComparableKeys
from tests.support.parties import run_parties
from tests.support.sharing import random_values, xor_shares


def test_any_pairs_compare_as_in_the_clear_again_and_again():
    rng = np.random.default_rng(0)
    keys = np.concatenate([random_values(rng, 64, 50), random_values(rng, 3, 50)])
    shares = xor_shares(rng, keys)
    passes = [rng.integers(100, size=(2, count)) for count in (1, 0, 40_000, 13)]

    def side(party):
        comparable = ComparableKeys(party, Bits.from_values(party, shares[party.index], 64))
        return [comparable.less_than(*pairs) for pairs in passes]

    for (first, second), a, b in zip(passes, *run_parties(side), strict=True):
        assert np.array_equal(a ^ b, keys[first] < keys[second])
