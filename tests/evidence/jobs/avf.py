from tests.evidence.mode import Mode, other_tables

COLUMNS = {"avf-clean": {"id": "id", "columns": "town,amount"}}
LOW_THRESHOLDS = {"mpcnode.shared.frequencies._LANE_SWITCHES": 1}

MODES = [
    Mode("avf-clean", {"threshold": 1.5}, in_lanes=True),
    Mode("avf-clean", {"drop_lowest": 5, "bins": "amount=auto"}),
    Mode("avf-clean", {"drop_lowest": 5, "output": "shares"}),
    Mode("avf-clean", {"drop_lowest": 5, "scores": "local"}),
    Mode("avf-clean", {"threshold": 1, "scores": "local"}),
]

OPENERS = {
    "session.release": ["kept-rows"],
    "select.open_quartiles": ["bin-edges"] * 3,
    "sort.sort_descending": ["sort-order"],
    "sort.is_after": ["sort-order"],
}


def inputs_of_the_same_shape(mode):
    return None if mode.choices.get("output") == "shares" else other_tables(0)  # a sort takes random steps
