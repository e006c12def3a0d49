from tests.evidence.mode import Mode, other_tables

COLUMNS = {"woe-iv": {}, "train-scorecard": {}, "score": {"id": "id"}}
LOW_THRESHOLDS = {"mpcnode.shared.label_counts._SLAB_ENTRIES": 100}

MODES = [
    Mode("woe-iv", in_lanes=True),
    Mode("woe-iv", {"reveal_woe": True, "result_to": "b"}),
    Mode("woe-iv", {"exact": True}),
    Mode("train-scorecard", {"exact": True}),
    Mode("train-scorecard", {"holdout": "30%"}),
    Mode("score", {"result_to": "a"}, in_lanes=True),
]

SEEDERS = {"release.add": "this party's bits of the noise, under a secret key of its own"}

OPENERS = {
    "buckets.__init__": ["masked values"],
    "buckets.sums": ["masked values"],
    "session.release": [
        "iv",
        "iv_error",
        "woe",
        "weight",
        "intercept",
        "quality",
        "noisy weights",
        "noisy quality",
    ],
}


def inputs(mode, earlier, tables):
    """The two inputs, and the options that name further files."""
    if mode.job != "score":
        return [side.out / "buckets.shares" for side in earlier["buckets"]], {}
    a, b = (side.out / "model.json" for side in earlier["model"])
    return tables, {"model": a, "peer_model": b}


def inputs_of_the_same_shape(mode):
    return other_tables(0) if mode.job == "score" else None


def run_earlier(folder):
    earlier = {"buckets": Mode("psi-bucketize", {"reveal_edges": True}).run(folder, {})}
    return earlier | {"model": Mode("train-scorecard", {"exact": True}).run(folder, earlier)}
