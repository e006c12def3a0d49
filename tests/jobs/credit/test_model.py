import json
import random
from pathlib import Path

import polars as pl
import pytest

from mpcnode.errors import InputError
from mpcnode.jobs.credit.apply import buckets_of
from mpcnode.jobs.credit.model import UNITS, read_model, write_model
from mpcnode.tables.reader import read_table

FIXTURE = Path(__file__).with_name("model_v1.json")
FIXTURE_2 = FIXTURE.with_name("model_v2.json")


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "new.csv"
    path.write_text("region,income\nnorth,100\n süd ,250.5\n7,-3\neast,250.49\nmars,inf\n,NA\n", "utf-8")
    return read_table(path, "new.csv")


def read(tmp_path, content):
    path = tmp_path / "model.json"
    path.write_bytes(content)
    return read_model(path, "model.json")


def test_version_1_is_read_and_applied(table):
    expected = [0.4 + 0.1, -0.125 - 0.2, 0.4 + 0.3, 0.4 + 0.007, -0.9 + 0.007, 0.033 - 0.05]
    model = read_model(FIXTURE, "m")
    assert model.intercept == -1.5
    assert model.terms(model.buckets_of(table), table.rows).sum(axis=0) / UNITS == pytest.approx(expected)


def test_only_an_unseen_category_gets_a_notice(table):
    read_model(FIXTURE, "m").buckets_of(table)
    (notice,) = table.notices
    assert "'region' has 1 value that training never saw, first 'mars' in row 6" in notice


def test_a_model_is_written_as_it_was_read(tmp_path):
    write_model(read(tmp_path, b"\xef\xbb\xbf" + FIXTURE.read_bytes()), tmp_path / "again.json")
    assert read_model(tmp_path / "again.json", "m") == read_model(FIXTURE, "m")


def applied(tmp_path, path, column, cells):
    """The buckets that one feature of a stored model gives these cells, and the notices."""
    model = read_model(path, "m")
    pl.DataFrame({"id": range(len(cells)), column: cells}).write_csv(tmp_path / "new.csv")
    table = read_table(tmp_path / "new.csv", "new.csv")
    return buckets_of(model.features[column], model.buckets, table, column).tolist(), table.notices


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("ratio", ["-inf", "1", "1e308", "inf", "", "-999.0"], [0, 1, 2, 3, 4, 5]),
        ("serial", [str(2**60 + step) for step in (99, 100, 299, 300)], [0, 1, 2, 3]),
        ("opened", ["31/01/2024", "10/04/2024", "NA"], [0, 1, 4]),
        ("grade", ["A1", "A9", "B1", "D5"], [0, 0, 1, 3]),
        ("town", ["Ayr", "Bath"], [0, 1]),
    ],
)
def test_version_2_is_read_and_applied(tmp_path, column, cells, expected):
    assert applied(tmp_path, FIXTURE_2, column, cells) == (expected, [])


@pytest.mark.parametrize(
    ("path", "column", "cells", "message"),
    [
        (FIXTURE, "income", [None, "NA"], "empty in every row"),
        (FIXTURE, "income", ["-inf"], "saved an infinite edge as an empty bucket"),
        (FIXTURE, "region", [None], "empty in every row"),
        (FIXTURE_2, "opened", ["null"], "empty in every row"),
        (FIXTURE_2, "serial", [1, 2, 2**60 + 50], "2 values of 3 outside its usual range"),
        (FIXTURE_2, "opened", ["2031-01-01"], "outside its usual range in training, '2024-01-09' to"),
        (FIXTURE_2, "grade", ["a1", "b2"], "outside its usual range"),
    ],
)
def test_a_blank_or_shifted_feature_gets_a_notice(tmp_path, path, column, cells, message):
    (notice,) = applied(tmp_path, path, column, cells)[1]
    assert message in notice


def test_a_shifted_feature_of_version_1_gets_a_notice(tmp_path):
    path = tmp_path / "finite.json"
    path.write_bytes(FIXTURE.read_bytes().replace(b'"Infinity"', b"400"))
    assert not applied(tmp_path, path, "income", [120, 300, 600])[1]
    assert "outside its usual range" in applied(tmp_path, path, "income", [12_000, 30_000])[1][0]


def test_serial_numbers_are_not_taken_for_dates(tmp_path):
    with pytest.raises(InputError, match="holds no dates"):
        applied(tmp_path, FIXTURE_2, "opened", [45322])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 3', "version 3 of the model format.*Upgrade"),
        ("0.4, ", "", "'income' needs 5 weights"),
        ("250.5", "50", "edges in rising order"),
        ("250.5", "NaN", "edges in rising order"),
        ("0.4", "1e400", r"income\.number\.weights\.1"),
        ('"west"', '"north"', "a category twice"),
        ('"intercept"', '"bias"', "intercept: Field required"),
    ],
)
def test_a_changed_model_is_refused_with_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, FIXTURE.read_bytes().replace(old.encode(), new.encode()))


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="no model file"):
        read_model(tmp_path / "gone.json", "gone.json")


def mutate(rng, node):
    odd = [
        None,
        True,
        -1,
        0,
        10**400,
        1e308,
        float("nan"),
        "",
        "\x1b[2J",
        "\ud800",
        [],
        {},
        [[]],
        {"kind": "text"},
    ]
    if not isinstance(node, dict | list) or rng.random() < 0.1:
        return rng.choice(odd)
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if rng.random() < 0.15:
        del node[key]
    elif isinstance(node, dict) and rng.random() < 0.15:
        node[str(rng.choice(odd))] = node.pop(key)
    else:
        node[key] = mutate(rng, node[key])
    return node


def test_fuzzed_files_are_applied_or_cleanly_refused(tmp_path, table):
    rng, content, outcomes = random.Random(0), FIXTURE.read_bytes(), set()
    files = [b"", b"[" * 100_000, content.decode().encode("utf-16")]
    for _ in range(300):
        at = rng.randrange(len(content))
        files += [content[:at], content[:at] + rng.randbytes(1) + content[at + 1 :]]
        files.append(json.dumps(mutate(rng, json.loads(content))).encode())
    for file in files:
        try:
            model = read(tmp_path, file)
            assert abs(model.terms(model.buckets_of(table), table.rows).sum(axis=0)).max() <= 3000 * UNITS
            outcomes.add("applied")
        except InputError as error:
            assert str(error).isprintable() and len(str(error)) < 400
            outcomes.add("refused")
    assert outcomes == {"applied", "refused"}
