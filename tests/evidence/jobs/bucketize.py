from tests.evidence.mode import COMMON, Mode, other_tables

COLUMNS = {
    "psi-bucketize": {"id": "id", "label": "bad", "features": "amount", "peer_features": "town", "buckets": 2}
}
LOW_THRESHOLDS = {"mpcnode.shared.session.LANE_ROWS": 1}

MODES = [
    Mode("psi-bucketize", in_lanes=True),
    Mode("psi-bucketize", {"ties": "split", "min_matches": 10}, engine="yao", link="far"),
    Mode("psi-bucketize", {"reveal_size": True}, engine="gmw"),
    Mode("psi-bucketize", {"reveal_edges": True, "special": "amount=-999", "peer_bins": "town=m"}),
]

OPENERS = {"align.place": ["destinations"], "session.release": ["enough", "size", "edges"]}


def inputs_of_the_same_shape(mode):
    return other_tables(COMMON if mode.choices.keys() & {"reveal_size", "min_matches"} else 0)
