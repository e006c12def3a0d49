"""95% intervals and curves, in the clear, from both classes' counts in rising score bands."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mpcnode.arrays import Array

_Z = 1.96


class Variances(NamedTuple):
    sampling: float  # from which people are in the table (DeLong and others 1988)
    noise: float


def auc_variances(positives: Array, negatives: Array, sigma: float, by_class: bool = False) -> Variances:
    """Noise of scale `sigma` is on each band's positives and size or, if `by_class`, negatives."""
    all_positives, all_negatives = positives.sum(), negatives.sum()
    if min(all_positives, all_negatives) <= 0:
        return Variances(math.inf, 0)
    below = (negatives.cumsum() - negatives / 2) / all_negatives
    above = 1 - (positives.cumsum() - positives / 2) / all_positives
    auc = positives @ below / all_positives
    # How far one more row in a band would move the AUC.
    by_positive, by_negative = (below - auc) / all_positives, (above - auc) / all_negatives
    sampling = positives.clip(0) @ by_positive**2 + negatives.clip(0) @ by_negative**2
    if by_class:  # a band that counted as empty may hide about as many rows as the noise would add
        noise = (by_positive**2 + by_negative**2).sum() * sigma**2
    else:
        noise = (positives + negatives > 0) @ ((by_positive - by_negative) ** 2 + by_negative**2) * sigma**2
    return Variances(float(sampling), float(noise))


def interval(figure: float, variance: float, lowest: float = -1) -> list[float]:
    reach = _Z * math.sqrt(variance) + 0.0005  # the figure is rounded
    return [round(max(figure - reach, lowest), 3), round(min(figure + reach, 1), 3)]


def auc_interval(auc: float, variance: float) -> list[float]:
    return interval(auc, variance, lowest=0)


def from_the_top(counts: Array) -> list[float]:
    """The part of the rows in the highest 0, 1, 2, … bands. Noise may make a count negative."""
    upto = np.maximum.accumulate(np.append(0, counts[::-1].cumsum()))
    parts: list[float] = np.round(np.minimum(upto / max(counts.sum(), 1), 1), 4).tolist()
    return parts


def lines(title: str, axes: tuple[str, str], series: Mapping[str, Any], diagonal: str) -> dict[str, Any]:
    """`series` has the x and the y values of each named line."""
    named = [{"name": name, "x": x, "y": y} for name, (x, y) in series.items()]
    return {"title": title, "kind": "lines", "axes": list(axes), "series": named, "diagonal": diagonal}


def roc_chart(models: Mapping[str, Array]) -> dict[str, Any]:
    """Each model has its positives and its negatives."""
    series = {name: (from_the_top(counts[1]), from_the_top(counts[0])) for name, counts in models.items()}
    return lines("ROC curve", ("part of label 0 flagged", "part of label 1 flagged"), series, "guessing")
