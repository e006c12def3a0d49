import json
import subprocess
import sys
from pathlib import Path

import pytest

from mpcnode.client.folder import ResultFolder
from mpcnode.errors import InputError


def deliver(out, files, parties=("",), **options):
    with ResultFolder(out, **options) as folder:
        for party in parties:
            for name, text in files.items():
                folder.append(name, text.encode(), party)
            report = {"run_id": "1", "party": party or "bank", "files": [*files]}
            folder.append("report.json", json.dumps(report).encode(), party)


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_text() if path.is_file() else None
        for path in folder.rglob("*")
        if path.name != "report.json"
    }


@pytest.mark.parametrize("exists", [False, True])
def test_a_result_is_private(tmp_path, exists):
    out = tmp_path / "new" / "out"
    if exists:
        out.mkdir(mode=0o700, parents=True)
    deliver(out, {"x.csv": "1"}, "ab")
    assert contents(out) == {"a": None, "a/x.csv": "1", "b": None, "b/x.csv": "1"}
    assert all(path.stat().st_mode & 0o077 == 0 for path in [out, *out.rglob("*")])


def test_a_failed_run_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), ResultFolder(tmp_path / "new" / "out") as folder:
        assert contents(tmp_path) == {}
        folder.append("x.csv", b"half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {}


def test_force_replaces_the_earlier_result_and_nothing_else(tmp_path):
    deliver(tmp_path, {"x.csv": "old", "y.csv": "old"}, "ab")
    (tmp_path / "a" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        ResultFolder(tmp_path)
    deliver(tmp_path, {"x.csv": "new"}, force=True)
    assert contents(tmp_path) == {"x.csv": "new", "a": None, "a/notes.txt": "mine"}


@pytest.mark.parametrize("report", ["mine", "[]", '{"files": ["x.csv"]}', '{"run_id": "1", "files": 5}'])
def test_a_foreign_report_is_refused_even_with_force(tmp_path, report):
    (tmp_path / "x.csv").write_text("mine")
    (tmp_path / "report.json").write_text(report)
    with pytest.raises(InputError, match="not a result"):
        ResultFolder(tmp_path, force=True)


def test_force_writes_beside_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="beside them with --force"):
        ResultFolder(tmp_path)
    deliver(tmp_path, {"x.csv": "new"}, force=True)
    assert contents(tmp_path) == {"notes.txt": "mine", "x.csv": "new"}


def test_a_report_cannot_claim_files_outside_its_folder(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (tmp_path / "x.csv").write_text("mine")
    (out / "report.json").write_text(
        json.dumps({"run_id": "1", "files": ["../x.csv", str(tmp_path / "x.csv")]})
    )
    deliver(out, {}, force=True)
    assert (tmp_path / "x.csv").read_text() == "mine"


def test_a_name_clash_restores_the_earlier_result(tmp_path):
    deliver(tmp_path, {"x.csv": "old"})
    (tmp_path / "y.csv").write_text("mine")
    with pytest.raises(InputError, match="in the way"):
        deliver(tmp_path, {"x.csv": "new", "y.csv": "new"}, force=True)
    assert contents(tmp_path) == {"x.csv": "old", "y.csv": "mine"}
    assert json.loads((tmp_path / "report.json").read_text())["files"] == ["x.csv"]


def test_the_input_of_a_run_is_not_replaced(tmp_path):
    deliver(tmp_path, {"buckets.shares": "old"})
    with pytest.raises(InputError, match="would delete"):
        ResultFolder(tmp_path, True, [tmp_path / "buckets.shares"])


@pytest.mark.parametrize("out", ["file", "file/out"])
def test_an_impossible_folder_is_refused_at_once(tmp_path, out):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="--out"):
        ResultFolder(tmp_path / out)


def test_of_two_runs_into_one_folder_the_first_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="earlier result"), ResultFolder(Path(".")) as slower:
        slower.append("x.csv", b"second")
        deliver(Path("."), {"x.csv": "first"})
    assert contents(tmp_path) == {"x.csv": "first"}


def test_the_next_run_removes_what_a_killed_client_left_but_not_a_live_ones(tmp_path):
    script = (
        "import os, sys, pathlib; from mpcnode.client.folder import ResultFolder;"
        "folder = ResultFolder(pathlib.Path(sys.argv[1])); folder.append('rows.csv', b'x'); os._exit(0)"
    )
    with ResultFolder(tmp_path / "live") as live:
        live.append("mine.csv", b"y")
        subprocess.run([sys.executable, "-c", script, tmp_path / "killed"], check=True)
        assert list(tmp_path.rglob("rows.csv"))
        ResultFolder(tmp_path / "next")
    assert [path.name for path in sorted(tmp_path.rglob("*"))] == ["live", "mine.csv"]
