"""Both halves of a secret model, opened into LightGBM's text format.

A numeric feature is read as it stands in its owner's table, if its edges are in either file and it has no
special values. Any other is read as its bucket number, and its name ends in `.bucket`. Missing is NaN.
"""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from mpcnode.jobs.bucketize.edges import NumberEdges
from mpcnode.jobs.credit import SecretFacts
from mpcnode.jobs.credit.secret import INTERCEPT, read_secret
from mpcnode.sharefile.format import reveal, share_file

_NAN_IS_MISSING, _MISSING_GOES_LEFT = 8, 2


class _Split(NamedTuple):
    feature: int
    threshold: int  # the last bucket on the left
    missing_goes_left: bool
    left: "_Split | float"
    right: "_Split | float"


def to_lightgbm(first: Path, second: Path) -> str:
    """From two model.shares files, or their result folders."""
    table = reveal(first, second)
    halves = [read_secret(share_file(path), str(path)) for path in (first, second)]
    facts = halves[0][0].facts
    known = {
        f"{part.party}.{name}": own for _, part, _ in halves if part for name, own in part.features.items()
    }
    numeric = {name: own for name, own in known.items() if isinstance(own, NumberEdges) and not own.special}
    names = [
        re.sub(r'[\s,:"\[\]{}=]', "_", name) + ("" if name in numeric else ".bucket")
        for name in facts.features
    ]

    def bound(split: _Split) -> float:
        edges = numeric.get(facts.features[split.feature])
        return split.threshold + 0.5 if edges is None else _last_value(edges.edges, split.threshold)

    roots = _forest(table, facts) if facts.trees else _scorecard(table, facts)
    header = {
        "version": "v4",
        "num_class": 1,
        "num_tree_per_iteration": 1,
        "label_index": 0,
        "max_feature_idx": len(names) - 1,
        "objective": "binary sigmoid:1",
        "feature_names": names,
        "feature_infos": ["none"] * len(names),
    }
    offsets = [table[INTERCEPT][0], *[0] * (len(roots) - 1)]
    trees = [_lines({"Tree": n} | _flatten(root, offsets[n], bound)) for n, root in enumerate(roots)]
    return "\n".join(["tree\n" + _lines(header), *trees, "end of trees\n"])


def _forest(table: pl.DataFrame, facts: SecretFacts) -> list["_Split | float"]:
    def node(tree: dict[str, Any], level: int, leaf: int) -> "_Split | float":
        if level == facts.depth:
            return float(tree[f"leaf {leaf}"])
        threshold = tree[f"threshold {level}"]
        children = (node(tree, level + 1, leaf | turn << level) for turn in (0, 1))
        return _Split(
            tree[f"feature {level}"], threshold, level % 2 == 1 or threshold >= facts.buckets, *children
        )

    return [node(tree, 0, 0) for tree in table.to_dicts()]


def _scorecard(table: pl.DataFrame, facts: SecretFacts) -> list["_Split | float"]:
    """A tree a feature, which halves its buckets."""

    def node(feature: int, low: int, high: int) -> "_Split | float":
        if low == high:
            return float(table[facts.features[feature]][low])
        middle = (low + high) // 2
        halves = node(feature, low, middle), node(feature, middle + 1, high)
        return _Split(feature, middle, middle >= facts.buckets, *halves)

    return [node(feature, 0, facts.size - 1) for feature in range(len(facts.features))]


def _last_value(edges: list[Any], threshold: int) -> float:
    """The largest value whose bucket is at most `threshold`. The first bucket with an edge is open below."""
    filled = [bucket for bucket, edge in enumerate(edges) if edge is not None]
    if filled and filled[0] > threshold:
        return -math.inf
    above = [bucket for bucket in filled if bucket > threshold]
    return math.nextafter(float(edges[above[0]]), -math.inf) if above else math.inf


def _flatten(root: "_Split | float", offset: float, bound: Callable[[_Split], float]) -> dict[str, Any]:
    splits: list[_Split] = []
    children: dict[int, tuple[int, int]] = {}
    leaves: list[float] = []

    def visit(node: "_Split | float") -> int:
        if not isinstance(node, _Split):
            leaves.append(node + offset)
            return -len(leaves)
        number = len(splits)
        splits.append(node)
        children[number] = visit(node.left), visit(node.right)
        return number

    visit(root)
    return {
        "num_leaves": len(leaves),
        "num_cat": 0,
        "split_feature": [split.feature for split in splits],
        "threshold": [bound(split) for split in splits],
        "decision_type": [_NAN_IS_MISSING + _MISSING_GOES_LEFT * split.missing_goes_left for split in splits],
        "left_child": [children[number][0] for number in range(len(splits))],
        "right_child": [children[number][1] for number in range(len(splits))],
        "leaf_value": leaves,
        "shrinkage": 1,
    }


def _lines(fields: dict[str, Any]) -> str:
    spelled = {
        key: " ".join(map(str, value)) if isinstance(value, list) else value for key, value in fields.items()
    }
    return "".join(f"{key}={value}\n" for key, value in spelled.items()) + "\n"
