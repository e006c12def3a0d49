"""A run's noise: fresh, or the same for each rerun of one job with one set of options on the same files.

A side's *fingerprint* is an HMAC, under its share file's secret, of all on its side that touches a figure.
All parties tell theirs, and each node keys its bits with them all. So any change, anywhere, changes all bits.
"""

from collections.abc import Mapping
from typing import Any

from mpcnode.jobs.noise_options import FINGERPRINT, NoiseOptions
from mpcnode.jobs.spec import Outcome, Run, Shape
from mpcnode.noise.accounting import DELTA, noise_multiplier
from mpcnode.noise.release import Noise, derive_key
from mpcnode.version import VERSION

# Raise it with any change to what is counted, or to a model whose scores are counted.
MECHANISM_VERSION = 1


def fingerprint(job: str, options: NoiseOptions, noise_key: bytes | None) -> str | None:
    """For `Shape.public`. `noise_key` is the share file's."""
    if noise_key is None or options.exact:
        return None
    touching = options.agreed() | {"engine": None, "points": None}  # these change no figure
    return derive_key(noise_key, "fingerprint", VERSION, MECHANISM_VERSION, job, touching).hex()


def noise_of(run: Run[Any], noise_key: bytes | None = None) -> Noise:
    options: NoiseOptions = run.options
    if options.exact:
        return Noise(0)
    fingerprints = _fingerprints(run.owners)
    key = derive_key(noise_key, "bits", fingerprints) if noise_key and all(fingerprints) else None
    return Noise(noise_multiplier(options.epsilon), key)


def noise_report(options: NoiseOptions, noise: Noise) -> dict[str, Any] | None:
    """The field `noise` of report.json."""
    if options.exact:
        return None
    return {
        "epsilon": options.epsilon,
        "delta": DELTA,
        "sigma": {figure: round(sigma, 4) for figure, sigma in noise.sigmas.items()},
        "repeats": noise.repeats,
        "reruns": (
            "The same job with the same options on the same share files gives the same figures. "
            "Any other run draws fresh noise and spends ε again."
            if noise.repeats
            else "Every run on these inputs draws fresh noise and spends ε again."
        ),
    }


def public_noise_report(outcome: Outcome[Any], sensitivities: Mapping[str, float]) -> dict[str, Any] | None:
    """`noise_report` from what is public, so that a contributor can write it too."""
    noise = Noise(noise_multiplier(outcome.options.epsilon))
    noise.repeats = all(_fingerprints(outcome.owners))
    noise.sigmas = {figure: noise.sigma(each) for figure, each in sensitivities.items()}
    return noise_report(outcome.options, noise)


def _fingerprints(owners: Mapping[str, Shape]) -> list[object]:
    return [shape.public.get(FINGERPRINT) for shape in owners.values()]
