import json
import random
from pathlib import Path

import pytest

from mpcnode.errors import InputError
from mpcnode.jobs.credit.model import UNITS, read_model, write_model
from mpcnode.tables.reader import read_table

FIXTURE = Path(__file__).with_name("model_v1.json")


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
    assert read_model(FIXTURE, "m").subtotals(table) / UNITS + 1.5 == pytest.approx(expected)


def test_only_an_unseen_category_gets_a_notice(table):
    read_model(FIXTURE, "m").subtotals(table)
    (notice,) = table.notices
    assert "'region' has 1 value that training never saw, first 'mars' in row 6" in notice


def test_a_model_is_written_as_it_was_read(tmp_path):
    write_model(read(tmp_path, b"\xef\xbb\xbf" + FIXTURE.read_bytes()), tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_bytes()) == json.loads(FIXTURE.read_bytes())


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
            assert abs(read(tmp_path, file).subtotals(table)).max() <= 3000 * UNITS
            outcomes.add("applied")
        except InputError as error:
            assert str(error).isprintable() and len(str(error)) < 400
            outcomes.add("refused")
    assert outcomes == {"applied", "refused"}
