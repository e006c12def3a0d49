from tests.evidence.mode import Mode, other_tables

COLUMNS = {"psi": {"id": "id"}}
LOW_THRESHOLDS = {}

MODES = [
    Mode("psi", in_lanes=True),
    Mode("psi", {"result_to": "b"}),
    Mode("psi", {"count_only": True}, in_lanes=True),
    Mode("psi", {"count_only": True, "result_to": "b"}),
]

OPENERS = {"session.release": ["count"]}


def inputs_of_the_same_shape(mode):
    return other_tables(0)
