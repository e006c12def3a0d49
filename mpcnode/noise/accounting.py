"""How much noise an (ε, δ) guarantee needs (Canonne, Kamath and Steinke 2020).

Discrete Gaussian noise of scale z·s, on integers that one person moves by at most s in Euclidean length,
gives 1/(2z²)-zero-concentrated differential privacy (zCDP). Their conversion takes that to (ε, δ).
"""

import math

DELTA = 1e-6
# The rest of δ pays for the sampler's distance from the true distribution: below 2^-60 a sample.
_PART_OF_DELTA = 0.999
_RENYI_ORDERS = [1 + 1.01**step / 10 for step in range(1400)]


def noise_multiplier(epsilon: float, delta: float = DELTA) -> float:
    """z, the noise's scale for a sensitivity of 1. Rounded up, so that all machines get the same number."""
    rho = max(_largest_rho(epsilon, delta * _PART_OF_DELTA, order) for order in _RENYI_ORDERS)
    return math.ceil(10**4 / math.sqrt(2 * rho)) / 10**4


def _largest_rho(epsilon: float, delta: float, order: float) -> float:
    """Every order gives a valid bound."""
    return (epsilon - math.log1p(-1 / order) + math.log(delta * order) / (order - 1)) / order
