"""avf-clean in the clear, a row at a time, sharing no code with the product."""

import math
import unicodedata
from collections import Counter
from fractions import Fraction


def value_of(cell):
    text = unicodedata.normalize("NFC", "" if cell is None else str(cell)).strip().casefold()
    if text in ("", "na", "n/a", "nan", "null", "?"):
        return None
    try:
        return text if "/" in text else Fraction(text)
    except ValueError:
        return text


def quartiles(values):
    ordered = sorted(value for value in values if value is not None)
    exact = [ordered[j * len(ordered) // 4] for j in (1, 2, 3)]
    step = Fraction(10**309)
    while exact[0] < exact[2] and exact[2] // step - exact[0] // step < 4:
        step /= 10
    return exact if exact[0] == exact[2] else [value // step * step for value in exact]


def automatic_edges(values):
    if sum(value is not None for value in values) < 5:
        return []
    low, median, high = quartiles(values)
    reaches = {sign * (high - low) * Fraction(2) ** power for power in range(-1, 6) for sign in (-1, 0, 1)}
    return [median] * 2 if low == high else sorted(median + reach for reach in reaches)


def interval_of(value, edges):
    """A value that is an edge more than once has an interval to itself."""
    if value is None:
        return None
    return sum(edge <= value for edge in edges), edges.count(value) > 1


def scores_of(a, b, columns, scores="joint", bins=None):
    """The scores of a's rows, then of b's, as exact fractions."""
    sums = [0] * (len(a) + len(b))
    for column in columns:
        values = [value_of(cell) for table in (a, b) for cell in table[column]]
        if edges := (bins or {}).get(column):
            edges = (
                automatic_edges(values) if edges == "auto" else [Fraction(edge) for edge in edges.split(",")]
            )
            values = [interval_of(value, edges) for value in values]
        if scores == "local":
            values = [(row < len(a), value) for row, value in enumerate(values)]
        counts = Counter(values)
        sums = [total + counts[value] for total, value in zip(sums, values, strict=True)]
    return [Fraction(total, len(columns)) for total in sums]


def kept_of(scores, threshold=None, drop_lowest=None):
    if not scores:
        return []
    if threshold is None:
        text = str(drop_lowest)
        count = math.floor(Fraction(text[:-1]) / 100 * len(scores)) if "%" in text else int(text)
        threshold = sorted(scores)[min(count, len(scores) - 1)]
    cut = Fraction(str(threshold))
    return [score >= cut for score in scores]
