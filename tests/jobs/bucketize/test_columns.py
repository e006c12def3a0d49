from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

from mpcnode.errors import InputError
from mpcnode.jobs.bucketize import BucketizeOptions
from mpcnode.jobs.bucketize.edges import CategoryList, DateEdges, Edges, NumberEdges, TextEdges, bucket_names
from mpcnode.jobs.bucketize.features import prepare
from mpcnode.jobs.spec import Source


@pytest.fixture
def prepared(tmp_path):
    def prepared(cells, **options):
        pl.DataFrame({"id": range(len(cells)), "x": cells}).write_parquet(path := tmp_path / "a")
        return prepare(Source(path, "a", tmp_path), BucketizeOptions.parse({"id": "id", **options}))

    return prepared


@pytest.mark.parametrize(
    ("cells", "positive"),
    [
        ([1.0, 0.0], None),
        (["1.00", "0,0"], None),
        ([True, False], None),
        (["Yes", " NO"], None),
        ([2, 1], 2),
        (["Default", "paid"], "default"),
        ([False, True], False),
    ],
)
def test_labels(prepared, cells, positive):
    assert prepared(cells, label="x", positive=positive).table.columns["x"].values.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["0", "2"], {"label": "x"}, "row 2.*'2'.*--positive"),
        (["0", None], {"label": "x"}, "row 2.*is empty"),
        (["0", "yes"], {"label": "x"}, "row 2.*'yes'"),
        (["b", "g", "g", "?"], {"label": "x", "positive": "b"}, r"row 4.*'\?'"),
        (["b", "g"], {"label": "x", "positive": "bad"}, "no label is 'bad'"),
        ([0, 1], {"split": "x"}, "--split is for the side that gives --label"),
        ([0, 1], {"special": "id=1"}, "'id', which is not a feature"),
        ([0, 1], {"special": "x=1,1"}, "each once"),
        ([0, 1], {"special": "x="}, "empty value"),
        ([0, 1], {"bins": "x=1,2", "buckets": 2}, "3 buckets, and --buckets is 2"),
        ([0, 1], {"bins": "x=2,1"}, "must rise"),
        ([0, 1], {"bins": "x=auto"}, "'auto' is none"),
        (["a", "b"], {"bins": "x=1"}, "holds text"),
        ([0, 1, 2], {"bins": "x=values", "buckets": 2}, "3 distinct values do not fit"),
        (["1/2/2024", "3/2/2024", "4/1/2024"], {"buckets": 2}, "row 1.*day or with the month first"),
        (["1/2/24", "30/2/2024", "4/1/24"], {"buckets": 2}, "row 1.*without its century"),
        (["2024-01-02", "soon", "2024-01-03"], {"buckets": 2}, "row 2.*'soon' is not a date"),
    ],
)
def test_refusals_name_the_cause(prepared, cells, options, message):
    with pytest.raises(InputError, match=message):
        prepared(cells, **options)


@pytest.mark.parametrize(
    "cells",
    [
        "2023-12-31|2024-02-01T08:00|2024-02-01 08:00:00.5",
        "2024-02-01T01:00:00+05:30|2024-01-31T20:00:00Z|2024-01-31 16:00-0500",
        "12/31/2023|2/1/2024 11:00 AM|2/1/2024 1:00:00 pm",
        "02.12.2023|01.02.2024|02.02.2024",
        "31-Dec-2023|1 February 2024|Apr 2, 2024",
        "Dec-2023|Feb-2024|April 2024",
        "2024/9/30|2024/10/1|9999/12/31",
    ],
)
def test_dates_are_ranked_by_date(prepared, cells):
    own = prepared(cells.split("|")[::-1]).data
    assert own.orders["x"].order.tolist() == [2, 1, 0] and own.orders["x"].ranked == 3


@pytest.mark.parametrize("stray", ["WEB", "web.", "ｗｅｂ"])
def test_categories_that_look_alike_get_a_notice(prepared, stray):
    (notice,) = prepared(["web", "app", stray, "A+", "A-"]).notices
    assert f"'{stray}'" in notice and "'web'" in notice and "app" not in notice


@pytest.mark.parametrize(
    ("version", "feature", "names"),
    [
        (1, "ratio", "below 2|from 2|missing"),  # it wrote null for both infinities
        (1, "grade", "A1|A2|A3|all others|missing"),
        (2, "grade", "below B1|from B1 to below C1|from C1 to below D1|from D1|missing"),
    ],
)
def test_stored_edges_still_open(version, feature, names):
    edges = Edges.model_validate_json(Path(__file__).with_name(f"edges_v{version}.json").read_bytes())
    assert "|".join(bucket_names(edges.features[feature], edges.buckets).values()) == names


def test_codes_among_amounts_get_a_notice(prepared):
    cells = [-999, -999, -888, -888, 999, 999, *range(0, 2000, 7)]
    (notice,) = prepared(cells).notices
    assert "--special x=-999,-888 " in notice
    assert not prepared(cells, special="x=-999,-888").notices
    assert not prepared([*range(-1000, 1000)] * 2).notices


@pytest.mark.parametrize(
    ("feature", "expected"),
    [
        (
            NumberEdges(edges=["-Infinity", 2**60 + 1, "Infinity"], special=["-9"]),
            f"below {2**60 + 1}|from {2**60 + 1} to below infinity|exactly infinity|missing|special -9",
        ),
        (
            DateEdges(edges=[datetime(2020, 1, 1), None, datetime(2024, 1, 31)]),
            "below 2024-01-31|from 2024-01-31|missing",
        ),
        (TextEdges(edges=[None, "A1", None]), "any value|missing"),
        (CategoryList(categories=list("abcd")), "a|b|all others|missing"),
        (None, "bucket 0|bucket 1|bucket 2|missing|special 1|special 2"),
    ],
)
def test_bucket_names(feature, expected):
    assert "|".join(bucket_names(feature, 3, 2).values()) == expected
