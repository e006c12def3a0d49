import numpy as np
import pytest

from mpcnode.compute import fixed
from mpcnode.compute.circuits import evaluate
from mpcnode.compute.shares import Bits
from tests.support.parties import run_parties

ENGINES = pytest.mark.parametrize("engine", ["gmw", "yao"])


def run(circuit, operands, *public, engine="gmw", signed=True):
    """Evaluate on random shares of (values, width) operands, and return the list of results."""
    rng = np.random.default_rng(0)
    masks = [rng.integers(2**63, size=len(values)) for values, _ in operands]

    def side(party):
        shares = [
            Bits.from_values(party, mask ^ values * party.index, width)
            for mask, (values, width) in zip(masks, operands, strict=True)
        ]
        result = evaluate(party, circuit, *shares, *public)
        return result if isinstance(result, tuple) else (result,)

    results = []
    for first, second in zip(*run_parties(side, engine=engine), strict=True):
        values = (first.to_values() ^ second.to_values()).astype(np.int64)
        results.append(values - (values >> (first.width - 1) << first.width) * signed)
    return results


def test_saturating_and_rounding_every_value():
    a = np.arange(-256, 256)

    def circuit(a):
        return fixed.saturate(a, 5), fixed.saturate(a, 12), fixed.round_off(a, 3), fixed.to_decimal(a, 6, 1)

    narrow, wide, rounded, tenths = run(circuit, [(a, 9)])
    assert (narrow == a.clip(-16, 15)).all() and (wide == a).all()
    assert (rounded == np.floor(a / 8 + 0.5)).all()
    assert (tenths == np.floor(a / 6.4 + 0.5)).all()


@ENGINES
@pytest.mark.parametrize(("fraction", "whole"), [(3, 2), (0, 3), (4, 0), (2, 9)])
def test_dividing_every_pair(engine, fraction, whole):
    a, b = (grid.ravel() for grid in np.mgrid[-64:64, -16:16])
    size = np.minimum((abs(a) << fraction) // np.maximum(b, 1), 2 ** (whole + fraction) - 1)
    (quotient,) = run(fixed.divide, [(a, 7), (b, 5)], fraction, whole, engine=engine)
    assert (quotient == np.sign(a) * size * (b > 0)).all()


@ENGINES
@pytest.mark.parametrize(("width", "fraction"), [(1, 8), (8, 13), (17, 18), (26, 23)])
def test_logarithm_is_within_two_units(engine, width, fraction):
    spread = 2 ** np.random.default_rng(1).uniform(0, width, 400)
    a = np.concatenate([spread.astype(int), 2 ** np.arange(width), 2 ** np.arange(1, width + 1) - 1])
    (result,) = run(fixed.logarithm, [(a, width)], fraction, engine=engine)
    assert abs(result - np.log(a) * 2**fraction).max() < 2


@ENGINES
def test_sigmoid_is_that_of_the_middle_of_the_step(engine):
    a = np.concatenate([np.arange(-1500, 1500, 3), [-(2**15), 2**15 - 1]])
    (chance,) = run(fixed.sigmoid, [(a, 16)], 6, engine=engine, signed=False)
    expected = 1 / (1 + np.exp(-((a >> 2) + 0.5) / 16))
    assert abs(chance - expected * 2**fixed.CHANCE_FRACTION).max() <= 1.5
    assert chance[-2] == 0


def test_the_sigmoids_slope_is_rounded_and_never_zero():
    a = np.concatenate([np.arange(-1500, 1500, 3), [-(2**15), 2**15 - 1]])
    (slope,) = run(fixed.sigmoid_slope, [(a, 16)], 6, 10, signed=False)
    expected = 1024 / (2 + 2 * np.cosh(((a >> 2) + 0.5) / 16))
    assert abs(slope - np.maximum(expected, 1)).max() < 0.6
