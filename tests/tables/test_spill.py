import sys

import polars as pl
import pytest

import mpcnode
from tests.support.commands import run


@pytest.fixture
def spill_folder(tmp_path, monkeypatch):
    """Where new processes would spill, being short of memory for a.csv."""
    pl.select(id=pl.int_range(60_000).cast(pl.String) + "x" * 130).write_csv(tmp_path / "a.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("POLARS_OOC_SPILL_MIN_BYTES", raising=False)
    monkeypatch.setenv("POLARS_OOC_MEMORY_BUDGET_MB", "1")
    monkeypatch.setenv("POLARS_OOC_SPILL_DIR", str(tmp_path / "spill"))
    return tmp_path / "spill"


def test_a_node_spills_no_cell_outside_its_home(spill_folder):
    assert mpcnode.trial("psi", "a.csv", "a.csv", id="id")[0].report["matches"] == 60_000
    assert not spill_folder.exists()


def test_a_dry_run_spills_no_cell(spill_folder):
    assert "60,000" in run("mpc", "run", "psi", "--input", "a.csv", "--id", "id", "--dry-run").stdout
    assert not spill_folder.exists()


def test_the_same_dry_run_spills_without_the_guard(spill_folder):
    unguarded = "from mpc_cli.mpc import mpc; mpc()"  # `main` would set the guard
    run(sys.executable, "-c", unguarded, "run", "psi", "--input", "a.csv", "--id", "id", "--dry-run")
    assert spill_folder.exists()
