import hashlib
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from mpcnode.errors import InputError
from mpcnode.sharefile.format import (
    NumberShares,
    ShareTable,
    TextShares,
    pad_text,
    read_shares,
    reveal,
    write_shares,
)

VERSION_1 = Path(__file__).parent / "shares_v1"
REVEALED = {
    "a.age": [3, 256, 0],
    "b.=1+1": [1, 0, 1],
    "avf": [2.5, 0.25, 2.0**38],
    "score": [-1.5, 0.0, 1e300],
    "city": ["Köln", None, "ten bytes!"],
}


def split(rows=4, run_id="run"):
    """Two parties' shares of REVEALED, with a padding row in second place."""
    chance = np.random.default_rng(1)

    def shared(values):
        values = values[:rows]
        mask = np.frombuffer(chance.bytes(values.nbytes), values.dtype).reshape(values.shape)
        return mask, values ^ mask

    member = shared(np.array([1, 0, 1, 1], np.uint8))
    age, label, total = (
        shared(np.array(v, np.uint64)) for v in ([3, 9, 256, 0], [1, 1, 0, 1], [10, 0, 1, 2**40])
    )
    score = shared(np.array([-1.5, 7, 0, 1e300]).view(np.uint64))
    city = shared(pad_text(pl.Series(["Köln", "x", None, "ten bytes!"]), 10))
    return [
        ShareTable(
            run_id,
            "test",
            "ab"[side],
            ("a", "b"),
            member[side],
            [
                NumberShares("a.age", age[side], 9),
                NumberShares("b.=1+1", label[side], 1),
                NumberShares("avf", total[side], 41, divisor=4),
                NumberShares("score", score[side], 64, is_float=True),
                TextShares("city", city[side]),
            ],
            {"label": "b.=1+1"},
            {"edges": [side, 0.5]},
        )
        for side in (0, 1)
    ]


def write(folder, tables):
    for name, table in zip("ab", tables, strict=True):
        (folder / name).mkdir()
        write_shares(table, folder / name / "test.shares")
    return folder / "a", folder / "b"


def test_reveal_gives_the_member_rows(tmp_path):
    a, b = write(tmp_path, split())
    assert reveal(a, b).to_dict(as_series=False) == REVEALED
    assert reveal(b / "test.shares", a).to_dict(as_series=False) == REVEALED
    assert read_shares(a / "test.shares").public == {"label": "b.=1+1"}
    assert read_shares(b / "test.shares").own == {"edges": [1, 0.5]}


def test_an_infinite_edge_survives(tmp_path):
    write_shares(replace(split()[0], own={"edges": [-np.inf]}), tmp_path / "a.shares")
    assert read_shares(tmp_path / "a.shares").own == {"edges": [-np.inf]}


def test_buckets_open_in_a_repeatable_order_that_follows_both_files(tmp_path):
    place = np.arange(200, dtype=np.uint8)
    a, b = (
        ShareTable(
            "run", "psi-bucketize", name, ("a", "b"), place * 0 + side, [NumberShares("x", place * side, 8)]
        )
        for side, name in enumerate("ab")
    )
    first, second = write(tmp_path, [a, b])
    orders = [reveal(first, second)["x"].to_list()]
    assert reveal(second, first)["x"].to_list() == orders[0]
    for table, folder in (a, first), (b, second):
        write_shares(table, tmp_path / "again")
        (tmp_path / "again").replace(folder / "test.shares")
        orders.append(reveal(first, second)["x"].to_list())
    assert all(sorted(order) == list(place) != order for order in orders)
    assert len(set(map(tuple, orders))) == 3


def test_a_contributors_record_opens_but_reveals_nothing(tmp_path):
    a, b = (replace(table, contributors=("c",)) for table in split(rows=0))
    first, record = write(tmp_path, [a, replace(b, party="c")])
    assert read_shares(record / "test.shares").contributors == ("c",)
    with pytest.raises(InputError, match="'c', a contributor, and holds no shares"):
        reveal(first, record)


def test_no_rows(tmp_path):
    assert reveal(*write(tmp_path, split(rows=0))).shape == (0, 5)


@pytest.mark.parametrize("version", [1, 2])
def test_stored_files_open(version):
    a, b = (Path(__file__).parent / f"shares_v{version}" / f"{name}.shares" for name in "ab")
    assert reveal(a, b).to_dict(as_series=False) == REVEALED
    assert (read_shares(a).noise_key is None) == (version == 1)


def test_the_noise_key_follows_the_seed_the_header_and_the_cells(tmp_path, monkeypatch):
    def key_of(table):
        write_shares(table, path := tmp_path / f"{len(list(tmp_path.iterdir()))}.shares")
        return read_shares(path).noise_key

    table = split()[0]
    assert key_of(table) != key_of(table)
    monkeypatch.setattr("secrets.token_hex", lambda size: "ab" * size)
    tables = [table, table, replace(table, public={}), replace(table, member=table.member ^ 1)]
    assert len(set(map(key_of, tables))) == 3


def test_the_documented_recipe_combines_two_files(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "formats.md").read_text(encoding="utf-8")
    recipe = {}
    exec(page.split("```python")[1].split("```")[0], recipe)
    assert recipe["combine"](*(folder / "test.shares" for folder in write(tmp_path, split()))) == REVEALED


def test_the_checksum_is_as_documented():
    metadata = pq.read_metadata(VERSION_1 / "a.shares").metadata
    columns = pq.read_table(VERSION_1 / "a.shares").columns
    content = metadata[b"mpcnode.shares"] + b"".join(column.to_numpy().tobytes() for column in columns)
    assert hashlib.sha256(content).hexdigest().encode() == metadata[b"mpcnode.sha256"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"run_id": "another"}, "different runs"),
        ({"party": "a"}, "both shares of 'a'"),
        ({"columns": []}, "different tables"),
    ],
)
def test_shares_that_do_not_belong_together(tmp_path, change, message):
    a, b = split()
    with pytest.raises(InputError, match=message):
        reveal(*write(tmp_path, [a, replace(b, **change)]))


def test_a_newer_version(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("mpcnode.sharefile.format.VERSION", 3)
        folders = write(tmp_path, split())
    with pytest.raises(InputError, match=r"version 3 .* Upgrade"):
        reveal(*folders)


def test_paths_that_hold_no_shares(tmp_path):
    pl.DataFrame({"x": [1]}).write_parquet(tmp_path / "plain")
    (tmp_path / "text").write_text("id\n1\n")
    cases = {".": "no .shares file", "gone": "no share file", "plain": "not a share", "text": "not a share"}
    for name, message in cases.items():
        with pytest.raises(InputError, match=message):
            reveal(tmp_path / name, VERSION_1 / "b.shares")


def test_damage_never_changes_the_result(tmp_path):
    content, refused = (VERSION_1 / "a.shares").read_bytes(), 0
    for seed in range(300):
        chance, changed = random.Random(seed), bytearray(content)
        changed[chance.randrange(len(content))] ^= chance.randint(1, 255)
        (tmp_path / "a.shares").write_bytes(
            changed if seed % 10 else content[: chance.randrange(len(content))]
        )
        try:
            assert reveal(tmp_path / "a.shares", VERSION_1 / "b.shares").to_dict(as_series=False) == REVEALED
        except InputError:
            refused += 1
    assert refused > 150
