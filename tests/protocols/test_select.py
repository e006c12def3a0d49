from fractions import Fraction

import numpy as np
import pytest

from mpcnode.compute.shares import Bits
from mpcnode.protocols.select import below_rank, float_to_key, key_to_float, open_quartiles
from tests.jobs.avf.reference import quartiles
from tests.support.parties import run_parties
from tests.support.sharing import random_values, xor_shares

FLOATS = np.array([-np.inf, -1e300, -2.5, -5e-324, 0.0, 5e-324, 1.0, 1e18, np.inf])


@pytest.mark.parametrize("settings", [{"engine": "gmw"}, {"engine": "yao", "link": "far"}])
def test_below_rank_marks_the_keys_under_that_of_the_rank(settings):
    rng = np.random.default_rng(1)
    cases = []
    for count, width in [(0, 3), (1, 1), (2, 5), (8, 2), (77, 9), (64, 64), (3000, 7), (40_000, 5)]:
        keys = random_values(rng, width, count)
        ranks = {0, count // 3, max(count - 1, 0)} if count < 100 else {count // 3}
        cases += [(keys, xor_shares(rng, keys), width, rank) for rank in ranks]

    def side(party):
        return [
            below_rank(party, Bits.from_values(party, shares[party.index], width), rank)
            for _, shares, width, rank in cases
        ], party.openings

    (first, openings), (second, _) = run_parties(side, **settings)
    assert not openings
    for (keys, _, _, rank), a, b in zip(cases, first, second, strict=True):
        assert np.array_equal(a ^ b, keys < np.sort(keys)[rank : rank + 1])


def test_quantiles_are_those_of_the_union():
    rng = np.random.default_rng(2)
    unions = [
        rng.normal(size=101),
        rng.normal(-1e9, 0.01, 101),
        rng.normal(0, 1e300, 101),
        rng.integers(-9, 9, 101) * 125.0,
        np.where(rng.random(101) < 0.9, 0.0, 7.0),
        np.full(101, -0.375),
        np.arange(4.0),
        np.zeros(0),
    ]

    def side(party):
        own = [np.sort(np.split(union, [30])[party.index]) for union in unions]
        counts = [lambda bounds, x=x: np.searchsorted(x, np.array(bounds, float)) for x in own]
        return open_quartiles(party, counts, 101, "q")

    first, second = run_parties(side)
    assert first == second and first[-2:] == [None, None]
    for union, found in zip(unions[:-2], first, strict=False):
        assert list(map(float, found)) == list(map(float, quartiles(map(Fraction, union))))
    assert not set(map(float, first[0])) & set(unions[0])


def test_float_keys_keep_the_order_and_can_be_undone_on_shares():
    keys = float_to_key(FLOATS)
    assert (keys[1:] > keys[:-1]).all()
    assert float_to_key(np.array([-0.0])) == float_to_key(np.array([0.0]))
    shares = xor_shares(np.random.default_rng(3), keys)
    a, b = run_parties(
        lambda party: key_to_float(Bits.from_values(party, shares[party.index], 64)).to_values()
    )
    assert np.array_equal((a ^ b).view(np.float64), FLOATS)
