"""A run's noise: fresh, or the same for each rerun of one job with one set of options on one pair of files.

A side's *fingerprint* is an HMAC, under its share file's secret, of all on its side that touches a figure.
The sides swap theirs, and each keys its bits with both. So any change, on either side, changes all bits.
"""

from typing import Any

from mpcnode.jobs.noise_options import FINGERPRINT, NoiseOptions
from mpcnode.jobs.spec import Run
from mpcnode.noise.accounting import DELTA, noise_multiplier
from mpcnode.noise.release import Noise, derive_key
from mpcnode.version import VERSION

# Raise it with any change to what is counted, or to a model whose scores are counted.
MECHANISM_VERSION = 1


def fingerprint(job: str, options: NoiseOptions, noise_key: bytes | None) -> str | None:
    """For `Shape.public`. `noise_key` is the share file's."""
    if noise_key is None or options.exact:
        return None
    touching = options.agreed() | {"engine": None}  # every engine gives the same figures
    return derive_key(noise_key, "fingerprint", VERSION, MECHANISM_VERSION, job, touching).hex()


def noise_of(run: Run[Any], noise_key: bytes | None = None) -> Noise:
    options: NoiseOptions = run.options
    if options.exact:
        return Noise(0)
    fingerprints = [shape.public.get(FINGERPRINT) for shape in run.shapes]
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
