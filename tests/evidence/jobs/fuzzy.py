from mpcnode.jobs.fuzzy import encode
from tests.evidence.mode import Mode, other_tables, tables

COLUMNS = {"fuzzy-intersect": {"id": "id", "fields": "name,town"}}
LOW_THRESHOLDS = {"mpcnode.jobs.fuzzy.proposals._PAIRS_A_TASK": 1}

MODES = [
    Mode("fuzzy-intersect", {"blocking": "keys"}),
    Mode("fuzzy-intersect", {"blocking": "none", "threshold": 0.8, "result_to": "b"}, in_lanes=True),
    Mode("fuzzy-intersect", {"encoder": "charset", "threshold": 0.99}),
    Mode("fuzzy-intersect", {"method": "open-vectors"}),
    Mode("fuzzy-intersect", {"method": "open-vectors", "assign": "first", "result_to": "b"}),
]

# The functions that encode records, and the arrays of their results, of which no part may be sent.
ENCODERS = [
    (encode, "sketch", "sketch", lambda sketches: [sketches.signs, sketches.projections()]),
    (encode, "blocking_keys", "blocking key", lambda keys: [keys]),
]

OPENERS = {
    "encode._agree": ["weights", "threshold"],
    "private.link_privately": ["pointers", "similar"],
    "candidates.find_candidates": ["pointers"],
    "proposals.open_proposals": ["similar"],
    "open_vectors.link_openly": ["vectors", "similar"],
}

IN_THE_CLEAR = {
    "proposals.tell_pairs": "the scores of similar pairs",
    "open_vectors.link_openly": "the vectors of --method open-vectors",
}

SEEDERS = {
    "vectors._directions": "the public encoding of records",
    "vectors.min_hashes": "the public encoding of records",
    "blocking._choose_recipes": "the public encoding of records",
}


def inputs_of_the_same_shape(mode):
    # The rows that a first pass matches are disclosed, and leave.
    return other_tables(0) if "result_to" in mode.choices else tables(1)
