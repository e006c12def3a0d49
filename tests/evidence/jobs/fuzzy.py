from mpcnode.jobs.fuzzy.cosine import encode
from mpcnode.jobs.fuzzy.probability import model
from tests.evidence.mode import Mode, other_tables, tables

COLUMNS = {"fuzzy-intersect": {"id": "id", "fields": "name,town"}}
LOW_THRESHOLDS = {"mpcnode.jobs.fuzzy.candidates.BITS_A_TASK": 1 << 17}

MODES = [
    Mode("fuzzy-intersect", {"blocking": "keys", "review": 0.05}),
    Mode("fuzzy-intersect", {"output": "ids", "key": "id", "fields": "none"}),
    Mode("fuzzy-intersect", {"blocking": "none", "threshold": 0.8, "result_to": "b"}, in_lanes=True),
    Mode("fuzzy-intersect", {"method": "open-vectors"}),
    Mode(
        "fuzzy-intersect",
        {
            "method": "open-vectors",
            "assign": "first",
            "encoder": "charset",
            "threshold": 0.9,
            "result_to": "b",
        },
    ),
]

# The functions that encode records, and the arrays of their results, of which no part may be sent.
ENCODERS = [
    (encode, "sketch", "sketch", lambda sketches: [sketches.signs, sketches.projections()]),
    (encode, "charset_components", "sketch", lambda components: [components]),
    (encode, "blocking_keys", "blocking key", lambda keys: [keys]),
    (model, "map_fields", "map", lambda maps: [maps.bits]),
    (model, "blocking_keys", "blocking key", lambda keys: [keys.values]),
]

OPENERS = {
    "encode._agree": ["weights", "threshold"],
    "private._record_openings": [
        "pointers",
        "destinations",
        "masked values",
        "link ids",
        "pairs",
        "review",
        "weights",
    ],
    "candidates.find_candidates": ["pointers"],
    "delivery.open_pairs": ["pairs", "review"],
    "delivery.open_links": ["link ids"],
    "open_vectors.link_openly": ["vectors", "similar"],
}

IN_THE_CLEAR = {
    "open_vectors._tell_pairs": "the scores of the similar pairs of --method open-vectors",
    "open_vectors.link_openly": "the vectors of --method open-vectors",
}

SEEDERS = {
    "vectors._directions": "the public encoding of records",
    "vectors.min_hashes": "the public encoding of records",
    "blocking._choose_recipes": "the public encoding of records",
    "keys._orders": "the public encoding of records",
    "strangers._fit_classes": "the start of a fit that stays local",
}


def inputs_of_the_same_shape(mode):
    # The rows that open-vectors matches first are disclosed, and leave.
    is_told = mode.choices.get("method") == "open-vectors" and "result_to" not in mode.choices
    return tables(1) if is_told else other_tables(0)
