import csv
import pickle
import random

import polars as pl
import pytest

from mpcnode.errors import InputError
from mpcnode.jobs.psi import JOB
from mpcnode.protocols import circuit_psi, psi
from mpcnode.shared import spool
from tests.support.jobs import run_both


def table(ids, **columns):
    cells = {"id": ids, **columns, "row": [str(row) for row in range(len(ids))]}
    return pl.DataFrame(cells, schema=dict.fromkeys(cells, pl.String))


def result(side):
    with (side.out / "intersection.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def ids_of(side):
    return [row["id"] for row in result(side)]


def check(first, second, folder, **options):
    """Compare with Python's sets."""
    sides = run_both("psi", table(first), table(second), folder, id="id", **options)
    common = set(first) & set(second) - {None}
    order = list(dict.fromkeys(ids_of(sides[0])))
    assert sorted(order) == sorted(common)
    place = {key: number for number, key in enumerate(order)}
    for side, ids in zip(sides, (first, second), strict=True):
        rows = sorted((place[key], row) for row, key in enumerate(ids) if key in common)
        assert result(side) == [{"id": ids[row], "row": str(row)} for _, row in rows]
        assert (side.report["matches"], side.report["matched_rows"]) == (len(common), len(rows))
    return sides


def numbers(start, count):
    return [str(number) for number in range(start, start + count)]


def messy_ids(seed, count):
    """With repeats, gaps and many lengths."""
    draw = random.Random(seed)
    keys = (draw.randrange(count) for _ in range(count))
    return [None if key % 50 == 0 else "é" * (key % 23) + str(key) for key in keys]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([], []),
        ([], ["x"]),
        (["x"], []),
        (["x"], ["x"]),
        (["x"], ["y"]),
        ([None], [None]),
        ([*"xxyx"], [*"zxx"]),
    ],
    ids=str,
)
def test_tiny_tables(tmp_path, first, second):
    check(first, second, tmp_path)
    sides = run_both("psi", table(first), table(second), tmp_path, id="id", count_only=True)
    assert sides[0].report["matches"] == len(set(first) & set(second) - {None})


@pytest.mark.parametrize("seed", range(5))
def test_every_match_every_time(tmp_path, seed):
    check(messy_ids(seed, 10_000), messy_ids(seed + 100, 10_000), tmp_path)


@pytest.mark.parametrize("receiver", "ab")
def test_three_rows_against_300_000(tmp_path, receiver):
    few, many = table(["17", "x", "299999"]), table(numbers(0, 300_000))
    sides = run_both("psi", few, many, tmp_path, id="id", result_to=receiver)
    assert sorted(ids_of(sides["ab".index(receiver)])) == ["17", "299999"]


def test_ids_are_text_and_come_back_as_typed(tmp_path):
    ids = ["007", "7", "7.5", "NB", "1e5", "100000", "1234567890123456788", "1234567890123456789"]
    check(ids, ids[::2], tmp_path)
    check(ids, ids[1::2], tmp_path)


def test_trimming_normal_form_and_case(tmp_path):
    first, second = table([" Ann ", "Jose\u0301", "STRASSE"]), table(["Ann", "José", "straße"])
    assert sorted(ids_of(run_both("psi", first, second, tmp_path, id="id")[0])) == [" Ann ", "Jose\u0301"]
    assert len(ids_of(run_both("psi", first, second, tmp_path, id="id", ignore_case=True)[0])) == 3


def test_parts_of_a_key_stay_apart_and_an_empty_part_never_matches(tmp_path):
    first = table(["a,b", "ab", "7", "k"], part=["c", "c", "", "1"])
    second = table(["a", "a", "7", "k"], other=["b,c", "bc", "", "1"])
    for side in run_both("psi", first, second, tmp_path, id="id,part", peer_id="id,other"):
        assert ids_of(side) == ["k"]
        assert "skipped 1 row with an empty id" in side.report["notices"][0]


def test_an_unknown_id_column_lists_the_columns(tmp_path):
    with pytest.raises(InputError, match="row"):
        run_both("psi", table(["x"]), table(["x"]), tmp_path, id="email")


def test_a_file_as_a_spreadsheet_saves_it(tmp_path):
    saved = tmp_path / "saved.csv"
    saved.write_bytes('\ufeffCustomers\r\n\r\n"id";"sum"\r\nx;1,5\r\n\r\ny;2,5\r\n'.encode())
    assert result(run_both("psi", saved, table(["y"]), tmp_path, id="id")[0]) == [{"id": "y", "sum": "2,5"}]


@pytest.mark.parametrize("count_only", [False, True])
@pytest.mark.parametrize("receiver", [0, 1])
def test_the_other_side_gets_nothing(tmp_path, receiver, count_only):
    tables = table(numbers(0, 50)), table(numbers(30, 90))
    sides = run_both("psi", *tables, tmp_path, id="id", result_to="ab"[receiver], count_only=count_only)
    assert sides[receiver].report["matches"] == 20
    assert any(sides[receiver].out.iterdir()) != count_only
    assert "matches" not in sides[1 - receiver].report
    assert not any(sides[1 - receiver].out.iterdir())


@pytest.fixture
def small_limits(monkeypatch):
    """So that a few thousand rows are read in batches, spilled and sharded."""
    monkeypatch.setattr(spool, "MEMORY_BYTES", 20_000)
    monkeypatch.setattr(spool, "_CHUNKS_KEPT", 1)
    monkeypatch.setattr(psi, "SHARD_ITEMS", 350)
    monkeypatch.setattr(circuit_psi, "SHARD_ITEMS", 1000)
    monkeypatch.setattr("mpcnode.tables.delimited.BLOCK_CHARS", 4096)


@pytest.mark.usefixtures("small_limits")
def test_spilled_and_sharded(tmp_path):
    first, second = messy_ids(1, 3500), messy_ids(2, 2500)
    assert len(check(first, second, tmp_path)[0].frames) == 3
    assert all(file.stat().st_mode & 0o077 == 0 for file in tmp_path.glob("*/spool-*"))
    assert any(tmp_path.glob("*/spool-*"))
    check(first, numbers(10_000, 5), tmp_path)
    sides = run_both("psi", table(first), table(second), tmp_path, id="id", count_only=True)
    assert [side.report["matches"] for side in sides] == [len(set(first) & set(second) - {None})] * 2


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize("options", [{}, {"result_to": "b"}, {"count_only": True}], ids=str)
def test_traffic_shows_neither_overlap_nor_duplicates_nor_gaps(tmp_path, options):
    inputs = [(numbers(0, 1500), numbers(0, 1200)), (["x"] * 1500, ["y", None] * 600)]
    runs = [run_both("psi", table(a), table(b), tmp_path, id="id", **options) for a, b in inputs]
    assert [side.traffic for side in runs[0]] == [side.traffic for side in runs[1]]


@pytest.mark.usefixtures("small_limits")
def test_a_spool_takes_its_rows_to_a_remote_lane(tmp_path):
    rows = spool.Spool(tmp_path)
    for start in (0, 1000, 2000):
        rows.add(table(numbers(start, 1000)))
    sent = pickle.dumps(rows)
    next(tmp_path.iterdir()).unlink()
    assert pickle.loads(sent).whole()["id"].to_list() == numbers(0, 3000)


@pytest.mark.parametrize("count_only", [False, True])
def test_the_sample_and_the_estimate_of_traffic(tmp_path, count_only):
    sample = JOB.sample()
    options = sample.options | {"count_only": count_only}
    side, _ = run_both("psi", *sample.tables, tmp_path, **options)
    assert side.report["matches"] == 1500
    assert 0.8 < side.bytes_against_plan < 1.2
    if not count_only:
        assert "1,500 in common" in sample.explain(side.out.parent)[0]
