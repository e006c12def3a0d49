import gc
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import mpcnode
from tests.support.nodes import ROOT, served_pair, until

OFFER = """
[offers.customers]
input = "{file}"
peers = ["shop"]
runs_per_day = 50
jobs.psi.id = "id"
"""


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    (folder / "customers.csv").write_text("id,zip\n007,01234\n")
    with served_pair(folder, OFFER.format(file=folder / "customers.csv")) as nodes:
        yield [mpcnode.Client(node.path) for node in nodes]


def run_both(clients, job, tables, own=({}, {}), **options):
    with ThreadPoolExecutor() as pool:
        sides = [
            pool.submit(c.run, job, t, name="march", **options, **o)
            for c, t, o in zip(clients, tables, own, strict=True)
        ]
    return [side.result() for side in sides]


def test_own_columns_come_back_as_they_went_in(clients, tmp_path):
    frame = pl.DataFrame(
        {
            "id": ["007", "7", "nil"],
            "big": [2**63 - 1, None, 3],
            "share": [0.1, 1e-300, float("inf")],
            "flag": [True, None, False],
            "day": [date(2024, 2, 29), None, date(1960, 1, 1)],
            "seen": [datetime(2024, 1, 2, 3, 4, 5, 6), None, datetime(2000, 1, 1)],
            "price": [Decimal("1.10"), None, Decimal("2.00")],
            "huge": pl.Series([2**100, None, -1], dtype=pl.Int128),
            '5" disk': ["01", None, "2"],
            "note": ["", None, '=a,"b"\nc'],
            "kind": pl.Series(["u", "v", None], dtype=pl.Categorical),
        }
    )
    (tmp_path / "b.csv").write_text("id,zip\nnil,01.50\n7,2\n007,3\nz,4\n")
    bank, shop = run_both(clients, "psi", (frame, tmp_path / "b.csv"), id="id")
    (tmp_path / "b.csv").unlink()
    assert_frame_equal(bank.table().sort("id"), frame, check_exact=True)
    assert shop.table("intersection").sort("id").rows() == [("007", "3"), ("7", "2"), ("nil", "01.50")]
    assert clients[0].jobs("march")[0].run_id == bank.report["run_id"]
    with pytest.raises(mpcnode.InputError, match="intersection"):
        bank.table("clean")

    folder = bank.folder
    del bank
    gc.collect()
    assert not folder.exists()


def test_pandas_in_and_shares_revealed(clients, tmp_path):
    bank = pd.DataFrame({"id": [1, 2, 3, 4], "age": [30, 20, None, 40]}).set_index("id")
    shop = pd.DataFrame({"id": [3.0, 2.0, None, 1.0], "town": ["x", "y", "y", "y"]}, index=[9, 7, 5, 3])
    shop["id"] = shop["id"].astype("Int64")
    results = run_both(clients, "psi-bucketize", (bank, shop), id=pd.Index(["id"]), features="all", buckets=2)
    table = mpcnode.reveal(results[0], results[1].path("buckets.shares"))
    assert table.columns == ["bank.age", "shop.town"]
    assert sorted(table.rows()) == [(0, 0), (1, 0), (2, 1)]
    with pytest.raises(mpcnode.InputError, match="no table"):
        results[0].table()


def test_a_fetched_table_is_as_it_was_typed(clients):
    bank, shop = clients
    run = shop.run("psi", pd.DataFrame([["007"]]), peer_dataset="customers", id=0)
    until(lambda: bank.jobs(run.report["run_id"])[0].state == "done")
    assert bank.fetch(run.report["run_id"]).table().rows() == [("007", "01234")]


def test_pandas_periods_intervals_and_an_index_that_is_a_column_too(clients):
    frame = pd.DataFrame({"id": ["007"], "month": [pd.Period("2024-02")], "band": pd.cut([5], [0, 10])})
    result = clients[1].run("psi", frame.set_index("id", drop=False), peer_dataset="customers", id="id")
    assert result.table().rows() == [("007", "2024-02", "(0, 10]")]


def test_the_credit_chain_on_a_table_with_a_score_of_its_own(clients):
    bank = pl.DataFrame({"id": [1, 2, 3, 4], "score": [700, 500, 650, 400], "bad": [0, 1, 0, 1]})
    shop = pl.DataFrame({"id": [4, 3, 2], "town": ["x", "y", "x"]})
    own = [{"label": "bad"}, {}]
    buckets = run_both(
        clients, "psi-bucketize", (bank, shop), own, id="id", features="all", buckets=2, reveal_edges=True
    )
    shares = [side.path("buckets.shares") for side in buckets]
    rated = run_both(clients, "woe-iv", shares, reveal_woe=True)[0]
    assert rated.table("iv").schema == {"feature": pl.String, "iv": pl.Float64, "iv_error": pl.Float64}
    assert rated.table("woe").schema == {"feature": pl.String, "bucket": pl.Int64, "woe": pl.Float64}
    models = run_both(clients, "train-scorecard", shares)
    types = models[0].table().schema
    assert [types[name] for name in ("bucket", "weight", "points")] == [pl.Int64, pl.Float64, pl.Float64]

    own = [{"model": side.path("model.json")} for side in models]
    for table, matches in ((bank, 3), (bank.clear(), 0)):
        scores, nothing = run_both(clients, "score", (table, shop), own, id="id", result_to="bank")
        assert scores.table().schema == {"id": pl.Int64, "score": pl.Float64, "probability": pl.Float64}
        assert len(scores.table()) == matches
    assert nothing.path("report.json").is_file()
    with pytest.raises(mpcnode.InputError, match=r"no table, only report\.json"):
        nothing.table()


def test_linking_a_table_of_matches_again(clients):
    tables = [pl.DataFrame({"name": ["Ann Lee"], "kind": [True]})] * 2
    for _ in range(2):
        results = run_both(clients, "fuzzy-intersect", tables, fields="name", threshold=0.9)
        tables = [side.table() for side in results]
    assert tables[0].rows() == [(1, "exact", 1.0, 1, "exact", 1.0, "Ann Lee", True)]


def test_options_may_be_numpy_numbers(clients):
    preview = clients[0].dry_run("avf-clean", pl.DataFrame({"x": [1]}), drop_lowest=np.int64(3))
    assert preview.options["drop_lowest"] == "3"


def test_a_disagreement_shows_names_as_they_are_typed(clients):
    own = [{"bins": {name: [1]}} for name in ("âge", "größe")]
    with pytest.raises(mpcnode.RefusedError, match=r"âge.* here.*größe"):
        run_both(clients, "avf-clean", [pl.DataFrame({"âge": [1], "größe": [2]})] * 2, own, threshold=1)


def test_errors_are_typed(clients):
    bank, frame = clients[0], pl.DataFrame({"id": ["x"]})
    for table, options, cause in [
        (frame, {"id": "key"}, "'id'"),
        (frame, {"id": "id", "bukets": 2}, "no option --bukets. It takes .*--count-only"),
        (frame, {}, "--id is missing"),
        (frame, {"id": "id", "count_only": "maybe"}, "--count-only should be"),
        (frame, {"id": "id", "wait": -1}, "wait"),
        (frame, {"id": "id", "lanes": -1}, "lanes"),
        ([1, 2], {"id": "id"}, "not list"),
        (pd.DataFrame({"id": [1, "x"]}), {"id": "id"}, "Column 'id'"),
        (pd.DataFrame({"id": [2**70]}), {"id": "id"}, "Column 'id'"),
        (pd.DataFrame([[1, 2]], columns=["id", "id"]), {"id": "id"}, "two columns named 'id'"),
        ("~$book.xlsx", {"id": "id"}, "Cannot read"),
    ]:
        with pytest.raises(mpcnode.InputError, match=cause):
            bank.run("psi", table, name="bad", **options)
    with pytest.raises(mpcnode.PeerLostError):
        bank.run("psi", frame, name="alone", id="id", wait=0.1)
    with pytest.raises(mpcnode.RefusedError):
        bank.run("psi", frame, peer_dataset="nothing", id="id")


def test_dry_run_status_and_cancel(clients):
    bank, frame = clients[0], pl.DataFrame({"id": ["x"]})
    assert list(bank.dry_run("psi", frame.lazy(), id="id").learned) == ["bank", "shop"]
    assert bank.status().name == "bank"
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(bank.run, "psi", frame, name="later", id="id")
        until(lambda: bank.cancel("later"))
    assert "cancelled" in str(waiting.exception())


def test_the_example_in_the_manual(capsys):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)[1]
    exec(example, {})
    assert capsys.readouterr().out == "[('bo@example.org', 41)]\n"
