import opendp.prelude as dp
import pytest

from mpcnode.noise.accounting import DELTA, noise_multiplier


@pytest.mark.parametrize("epsilon", [0.01, 0.5, 1, 3, 10])
def test_opendp_finds_the_same_guarantee(epsilon):
    dp.enable_features("contrib")
    sensitivity = 24**0.5
    space = dp.vector_domain(dp.atom_domain(T=int)), dp.l2_distance(T=float)
    mechanism = dp.m.make_gaussian(*space, scale=noise_multiplier(epsilon) * sensitivity)
    theirs = dp.c.make_zCDP_to_approxDP(mechanism).map(sensitivity).epsilon(DELTA)
    assert 0.999 * epsilon < theirs <= epsilon
