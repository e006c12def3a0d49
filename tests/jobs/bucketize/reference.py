"""psi-bucketize in the clear, on plain Python values, straight from its definition."""

from bisect import bisect_left, bisect_right
from collections import Counter


def bucket_column(values, matched, k, ties):
    """`values` maps every id of the owner, in file order, to a number, a string or None."""
    present = [value for value in values.values() if value is not None]
    if any(isinstance(value, str) for value in present) and len(set(present)) <= k:
        counts = Counter(present)
        places = {value: place for place, value in enumerate(sorted(counts, key=lambda v: (-counts[v], v)))}
        return {key: k if values[key] is None else places[values[key]] for key in matched}

    ranked = sorted((key for key in values if key in matched and values[key] is not None), key=values.get)
    ordered, total = [values[key] for key in ranked], len(ranked)
    buckets = dict.fromkeys(matched, k)
    for rank, key in enumerate(ranked):
        below, upto = bisect_left(ordered, values[key]), bisect_right(ordered, values[key])
        buckets[key] = (
            k * rank // total
            if ties == "split"
            else (k * below // total + min(k * upto // total, k - 1)) // 2
        )
    return buckets


def bucketize(a, b, k=10, ties="keep", label=None):
    """The revealed table's columns and its sorted rows, and each numeric feature's edges."""
    matched = set(a["id"]) & set(b["id"]) - {None}
    columns, edges = {}, {}
    for party, frame in (("a", a), ("b", b)):
        for name in frame.columns[1:]:
            values = dict(zip(frame["id"], frame[name], strict=True))
            if (party, name) == ("a", label):
                columns[f"a.{name}"] = values
                continue
            buckets = columns[f"{party}.{name}"] = bucket_column(values, matched, k, ties)
            if len(texts := {value for value in values.values() if isinstance(value, str)}) > k or not texts:
                edges[party, name] = [
                    min((values[key] for key in matched if buckets[key] == j), default=None) for j in range(k)
                ]
    return list(columns), sorted(tuple(column[key] for column in columns.values()) for key in matched), edges
