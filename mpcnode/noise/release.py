"""The noise of one run, and where its random bits come from.

Reveals: nothing. A party that knows only its own bits knows nothing of a sample.
Cost: see `gaussian`; then one OT a wire.
"""

import hmac
import json
import secrets

from mpcnode.compute.convert import to_ints
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Ints
from mpcnode.crypto.aes import Prg
from mpcnode.errors import MpcError
from mpcnode.noise.gaussian import largest_sample, sample


def derive_key(secret: bytes, *context: object) -> bytes:
    """A key for exactly this context, which is anything that JSON can hold."""
    return hmac.digest(secret, json.dumps(context, sort_keys=True).encode(), "sha256")


class Noise:
    """Adds noise to shared integers, so that whatever is then computed from them alone may be opened.

    A figure's *sensitivity* is the Euclidean length by which one person can move all its values together.
    Each figure spends the run's whole ε on the people that it covers. So figures must cover different
    people; or else, for n figures, each sensitivity is multiplied by √n.
    """

    def __init__(self, multiplier: float, key: bytes | None = None) -> None:
        """`multiplier` is from `accounting.noise_multiplier`, or 0 for exact figures.

        With this party's secret `key`, the noise repeats. The key must then change with everything that
        touches a figure: the same noise on other counts, or under another scale, can be solved for.
        """
        self.multiplier = multiplier
        self.repeats = key is not None
        self.sigmas: dict[str, float] = {}  # of the figures so far
        self._key = key or secrets.token_bytes(32)

    def sigma(self, sensitivity: float) -> float:
        return self.multiplier * sensitivity

    def largest(self, sensitivity: float) -> int:
        """The most that `add` can move a value either way. The value's ring needs room for it."""
        return largest_sample(self.sigma(sensitivity))

    def add(self, party: Party, figure: str, values: Ints, sensitivity: float) -> Ints:
        """Add an independent sample to each value. `figure` is a name that the run uses once."""
        if not (sigma := self.sigma(sensitivity)):
            return values
        if figure in self.sigmas:
            raise MpcError(f"The job drew the noise of {figure!r} twice. This is a bug.")
        self.sigmas[figure] = sigma
        prg = Prg(derive_key(self._key, figure, sigma, values.shape))
        samples = sample(party, prg, sigma, values.values.size)
        return values + to_ints(party, samples, values.bits, signed=True).reshape(*values.shape)
