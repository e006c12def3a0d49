from tests.evidence.mode import Mode

_JOIN = "FROM a JOIN b USING (id)"

COLUMNS = {
    "query": {"sql": f"SELECT a.bad, COUNT(*), SUM(b.amount) {_JOIN} WHERE a.name = b.name GROUP BY 1"}
}
LOW_THRESHOLDS = {
    "mpcnode.protocols.grouping._SLAB_ENTRIES": 64,
    "mpcnode.protocols.grouping._LANE_ENTRIES": 1,
}

MODES = [
    Mode("query", {"result_to": "a"}, in_lanes=True),
    Mode(
        "query",
        {"exact": True, "result_to": "b"},
        unlisted={"sql": f"SELECT b.town, MAX(a.bad) {_JOIN} GROUP BY 1"},
    ),
]

OPENERS = {"session.release": ["groups"], "radix.sorting_order": ["destinations"]}


def inputs_of_the_same_shape(mode):
    return None  # the columns' ranges are part of a query's shape
