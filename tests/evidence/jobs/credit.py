from tests.evidence.mode import Mode, other_tables

COLUMNS = {
    "woe-iv": {},
    "train-scorecard": {},
    "train-trees": {"trees": 2, "depth": 2},
    "evaluate": {"id": "id", "label": "bad"},
    "score": {"id": "id"},
}
APPLY_A_MODEL = ("evaluate", "score")
LOW_THRESHOLDS = {
    "mpcnode.shared.label_counts._SLAB_ENTRIES": 100,
    "mpcnode.jobs.credit.scorecard.window.FEWEST_ROWS": 8,
    "mpcnode.jobs.credit.scorecard.window._ROWS_A_WEIGHT": 0,
}

MODES = [
    Mode("woe-iv", in_lanes=True),
    Mode("woe-iv", {"reveal_woe": True, "result_to": "b"}),
    Mode("woe-iv", {"exact": True}),
    Mode("train-scorecard", {"holdout": "30%", "monotone": True}),
    Mode("train-scorecard", in_lanes=True),
    Mode("train-scorecard", {"secret": True, "exact": True}),
    Mode("train-trees", {"holdout": "30%", "baseline": "a"}),
    Mode("train-trees", {"exact": True}),
    Mode("evaluate"),
    Mode("evaluate", {"exact": True}),
    Mode("score", {"result_to": "a"}, in_lanes=True),
    Mode("score", {"result_to": "b", "exact": True}),
]

SEEDERS = {"release.add": "this party's bits of the noise, under a secret key of its own"}

OPENERS = {
    "buckets._open_signed": ["masked values"],
    "buckets.several_sums": ["masked values"],
    "session.release": [
        "iv",
        "iv_error",
        "woe",
        "weight",
        "intercept",
        "quality",
        "noisy weights",
        "noisy quality",
        "curves",
        "bands",
    ],
}


def inputs(mode, earlier, tables):
    """The two inputs, and the options that name further files."""
    if mode.job not in APPLY_A_MODEL:
        return [side.out / "buckets.shares" for side in earlier["buckets"]], {}
    a, b = (side.out / "model.json" for side in earlier["model"])
    return tables, {"model": a, "peer_model": b}


def inputs_of_the_same_shape(mode):
    return other_tables(0) if mode.job in APPLY_A_MODEL else None


def run_earlier(folder):
    earlier = {"buckets": Mode("psi-bucketize", {"reveal_edges": True}).run(folder, {})}
    return earlier | {"model": Mode("train-scorecard", {"exact": True}).run(folder, earlier)}
