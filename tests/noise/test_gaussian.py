from decimal import Decimal, localcontext

import numpy as np
import pytest
from scipy import stats

from mpcnode.compute.shares import Ints
from mpcnode.errors import MpcError
from mpcnode.noise.gaussian import alias_table, largest_sample
from mpcnode.noise.release import Noise
from tests.support.parties import run_parties


def draw(sigma, count, keys=(b"a", b"b"), figure="x", **settings):
    def side(party):
        zeros = Ints(party.index, np.zeros(count, np.uint64), 64)
        return Noise(sigma, keys[party.index]).add(party, figure, zeros, 1)

    first, second = run_parties(side, **settings)
    return (first + second).values.view(np.int64)


@pytest.mark.parametrize("variance", [0.3, 2.7, 64.9, 256, 729])
def test_the_table_holds_the_distribution(variance):
    thresholds, aliases = alias_table(variance)
    masses = [0] * 400
    for row, (threshold, alias) in enumerate(zip(thresholds, aliases, strict=True)):
        masses[row] += threshold
        masses[alias] += 2**64 - threshold
    with localcontext(prec=60):
        weights = [(2 if m else 1) * (Decimal(-m * m) / 2 / Decimal(variance)).exp() for m in range(400)]
        total, whole = sum(weights), Decimal(len(aliases) << 64)
        distance = sum(abs(m / whole - w / total) for m, w in zip(masses, weights, strict=True)) / 2
    assert distance < 2**-64


@pytest.mark.parametrize("sigma", [0.6, 8.05, 27.1, 300])
def test_samples_follow_the_discrete_gaussian(sigma):
    samples, reach = draw(sigma, 20_000), largest_sample(sigma)
    chances = np.exp(-(np.arange(-reach, reach + 1) ** 2) / 2 / sigma**2)
    expected, seen = (
        chances / chances.sum() * len(samples),
        np.bincount(samples + reach, minlength=len(chances)),
    )
    is_common = expected > 5
    cells = [np.append(counts[is_common], counts[~is_common].sum()) for counts in (seen, expected)]
    assert stats.chisquare(*cells).pvalue > 1e-5
    assert samples.std() == pytest.approx(
        np.sqrt(np.cov(np.arange(len(chances)), aweights=chances, ddof=0)), 0.025
    )


def test_a_scale_for_sums_of_money_has_no_pattern_in_any_digit():
    samples = draw(1e12, 4000)
    assert stats.kstest(samples / 1e12, "norm").pvalue > 1e-5
    for place in range(0, 36, 3):
        assert stats.chisquare(np.bincount(samples >> place & 31)).pvalue > 1e-6


def test_both_keys_the_figure_and_the_scale_decide_the_noise():
    first = draw(5, 1000)
    assert (first == draw(5, 1000, engine="yao")).all()
    others = [draw(5, 1000, keys) for keys in [(b"c", b"b"), (b"a", b"c"), (None, None), (None, None)]]
    others += [draw(5, 1000, figure="y"), draw(5.001, 1000)]
    assert abs(np.corrcoef([first, *others]) - np.eye(7)).max() < 0.2


def test_a_figure_gets_its_noise_once():
    def side(party):
        noise, zeros = Noise(1), Ints(party.index, np.zeros(1, np.uint64), 8)
        return [noise.add(party, "x", zeros, 1) for _ in range(2)]

    with pytest.raises(MpcError, match="twice"):
        run_parties(side)
