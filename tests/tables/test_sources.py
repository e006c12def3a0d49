"""Databases and folders as inputs. The PostgreSQL tests start a server of their own, if one is installed."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import polars as pl
import pyarrow as pa
import pytest

from mpcnode import Client
from mpcnode.errors import InputError, RefusedError
from mpcnode.tables.reader import read_table
from mpcnode.tables.sources import locate_input
from tests.support.nodes import free_address, served_pair

PASSWORD = "hunter2secret"
ROWS = """(VALUES (9007199254740993::numeric, 'b5d0e2a4-0000-4000-8000-00000000000a'::uuid,
    1.250::numeric(9, 3), DATE '2024-02-29', true, '007'), (2, NULL, NULL, NULL, NULL, 'é,"'))
    AS t(id, key, amount, day, flag, code)"""


@pytest.fixture(scope="module")
def postgres():
    pytest.importorskip("adbc_driver_postgresql")
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    as_user = ["runuser", "-u", "postgres", "--"] if os.geteuid() == 0 else []  # it will not run as root
    address = free_address()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if as_user:
            subprocess.run(["chown", "-R", "postgres", folder], check=True)

        def run(program, *words):
            command = [*as_user, Path(initdb).with_name(program), "-D", f"{folder}/data", *words]
            subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "ann", "-A", "scram-sha-256", "--pwfile=password", "--no-sync", "-E", "UTF8")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {address.split(':')[1]} -k {folder}")
        try:
            yield f"postgresql://ann:{PASSWORD}@{address}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def read(tmp_path):
    def read(given, sql=None):
        source = locate_input(given, sql, tmp_path)
        with (tmp_path / "copy").open("wb") as file:
            source.write_parquet(file)
        return read_table(tmp_path / "copy", source.name)

    return read


def test_postgres_types_arrive_exactly(postgres, read):
    table = read(postgres, f"SELECT * FROM {ROWS};")
    assert table.cells.rows() == [
        ("9007199254740993", "b5d0e2a4-0000-4000-8000-00000000000a", "1.250", "2024-02-29", "true", "007"),
        ("2", None, None, None, None, 'é,"'),
    ]
    assert table.numbers("amount")[0] == 1.25
    assert read(postgres, "SELECT 1 AS id WHERE false").rows == 0


@pytest.mark.parametrize(
    ("change", "sql", "cause"),
    [
        (("@", "x@"), "SELECT 1", "refused the user or the password"),
        ((PASSWORD, f"%zz{PASSWORD}"), "SELECT 1", "percent-encoded"),
        (("/postgres", "/nothing"), "SELECT 1", "no such database"),
        (("postgresql", "mysql"), "SELECT 1", "not mysql"),
        (("", ""), None, "needs a query"),
        (("", ""), "SELECT nothing", "nothing"),
        (("", ""), "CREATE TABLE made (id int)", "read-only"),
        (("", ""), "SELECT 1 AS id, 2 AS id", "same name"),
        (("", ""), "SELECT '127.0.0.1'::inet AS host", "::text"),
        (("", ""), "SELECT 1 / (200000 - n) AS id FROM generate_series(1, 200000) AS n", "division by zero"),
    ],
)
def test_a_failure_names_its_cause_and_never_the_password(postgres, read, change, sql, cause):
    with pytest.raises(InputError, match=cause) as failure:
        read(postgres.replace(*change), sql)
    assert PASSWORD not in str(failure.value)


def test_a_database_offer_against_a_database_a_folder_and_a_stream(postgres, tmp_path):
    offer = f"""[offers.db]\ninput = "{postgres}"\npeers = ["shop"]\nruns_per_day = 9\njobs.psi.id = "id"
input_sql = "SELECT generate_series(1, 100) AS id"\n"""
    (tmp_path / "parts").mkdir()
    pl.DataFrame({"id": [99, 100, 101]}).write_parquet(tmp_path / "parts/0.parquet")
    inputs = [
        (postgres, {"input_sql": "SELECT generate_series(99, 200) AS id"}),
        (tmp_path / "parts", {}),
        (pa.table({"id": [99, 100, 101]}).to_reader(), {}),
    ]
    with served_pair(tmp_path, offer) as (bank, shop):
        for number, (table, more) in enumerate(inputs):
            out = tmp_path / f"out{number}"
            result = Client(shop.path).run("psi", table, peer_dataset="db", id="id", out=out, **more)
            assert result.table()["id"].cast(int).sort().to_list() == [99, 100]
        bank.configure(offer.replace(".db]", ".stale]").replace("@", "x@"))
        with pytest.raises(RefusedError, match="withdrew"):
            Client(shop.path).run("psi", tmp_path / "parts", peer_dataset="stale", id="id")
    written = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "node.toml"]
    assert not any(PASSWORD.encode() in path.read_bytes() for path in written)


@pytest.mark.parametrize(
    "address", ["data.db", "sqlite:///data.db", "sqlite://{}/data.db", "sqlite:///{}/data.db"]
)
def test_sqlite(read, tmp_path, address):
    with closing(sqlite3.connect(tmp_path / "data.db")) as database:
        database.executescript("CREATE TABLE t (id, x); INSERT INTO t VALUES (7, 1.5), ('007', NULL);")
    address = address.format(tmp_path)
    assert read(address, "SELECT * FROM t").cells.rows() == [("7", "1.5"), ("007", None)]
    with pytest.raises(InputError, match="readonly"):
        read(address, "DELETE FROM t")


def test_a_folder_of_parts(read, tmp_path):
    for path, frame in {
        "zip=007/part-0.parquet": pl.DataFrame({"id": [1], "x": [None]}),
        "zip=a%2Fb/part-0": pl.DataFrame({"x": ["y"], "id": pl.Series([2], dtype=pl.Int8)}),
    }.items():
        (tmp_path / "t" / path).parent.mkdir(parents=True)
        frame.write_parquet(tmp_path / "t" / path)
    (tmp_path / "t/_SUCCESS").touch()
    assert read("t").cells.rows() == [("1", None, "007"), ("2", "y", "a/b")]
    pl.DataFrame({"other": [1]}).write_parquet(tmp_path / "t/zip=007/part-1.parquet")
    with pytest.raises(InputError, match="other columns"):
        read("t")
    (tmp_path / "t/zip=007/part-1.parquet").write_text("PAR1")
    with pytest.raises(InputError, match=r"part-1\.parquet is not a whole"):
        read("t")
