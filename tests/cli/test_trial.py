"""Trial runs and the demo, with their two real node processes."""

import json
import os
import pty
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import polars as pl
import psutil
import pytest

from tests.support.commands import environment, finish, read_until, run, start
from tests.support.nodes import until

TRIAL = ("run", "psi", "--input", "a.csv", "--peer-input", "b.csv", "--id", "id", "--out", "out")


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    """The folder for temporary files, which every trial must leave empty."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield folder
    until(lambda: not any(folder.iterdir()), 20)


def test_bucketize_and_reveal(mpc, temporary, tmp_path):
    Path("numpy.py").write_text("raise SystemExit('a node imported this from the current folder')")
    Path("b.csv").write_text("key,=1+1\x1b[2J\nx,5\n007,9\ny,1\n")
    done = mpc("run", "psi-bucketize", *TRIAL[2:], "--peer-id", "key", "--buckets", "2", "--json")
    reports = json.loads(done.stdout)
    assert reports["b"] == json.loads(Path("out/b/report.json").read_text())
    assert (reports["a"]["rows"], reports["a"]["peer_rows"]) == (4, 3)
    assert "a.csv" in done.stderr  # the notice about the empty id
    assert "\x1b" not in done.stdout + done.stderr

    mpc("reveal", "out/a", "out/b", "-o", "table.csv")
    table = pl.read_csv("table.csv")
    assert table.columns == ["a.age", r"b.=1+1\x1b[2J"]
    assert sorted(table.rows()) == [(0, 1), (1, 0)]
    assert Path("table.csv").stat().st_mode & 0o077 == 0
    mpc("reveal", "out/b/buckets.shares", "out/a", "-o", "table.parquet")
    assert pl.read_parquet("table.parquet").rows() == table.rows()
    mpc("reveal", "out/a", "out/a", "-o", "table.csv", "--force", status=2)
    assert pl.read_csv("table.csv").equals(table)


def test_force_replaces_a_real_result(mpc, temporary):
    mpc(*TRIAL, "--peer-id", "key")
    assert "--force" in mpc(*TRIAL, "--peer-id", "key", "--count-only", status=2).stderr
    mpc(*TRIAL, "--peer-id", "key", "--count-only", "--force")
    for side in "ab":
        assert sorted(path.name for path in Path("out", side).iterdir()) == ["report.html", "report.json"]
        assert "matches" in json.loads(Path("out", side, "report.json").read_text())


def test_an_input_error_of_b_is_exit_2_with_its_message(mpc, temporary):
    error = mpc(*TRIAL, status=2).stderr
    assert "side b" in error and "'key', 'spend'" in error
    assert not Path("out").exists()


def test_the_demo_draws_a_bar_on_a_terminal_and_keeps_nothing(temporary, tmp_path):
    ours, theirs = pty.openpty()
    process = start("mpc", "demo", cwd=tmp_path, env=environment(TERM="xterm"), stderr=theirs)
    os.close(theirs)
    drawn = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while data := terminal.read(4096):
            drawn += data
    shown = process.communicate()[0]
    assert process.returncode == 0, drawn
    assert "━".encode() in drawn and b"Starting two nodes" in drawn
    assert "psi-bucketize is done" in shown and "The result" in shown
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs /proc")
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 1), (signal.SIGKILL, -signal.SIGKILL)])
def test_the_nodes_die_with_the_command(mpc, temporary, tmp_path, stop, status):
    process = start("mpc", *TRIAL, "--peer-id", "key")
    read_until(process.stderr, "Starting two nodes")
    nodes = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    assert len(nodes) == 2
    process.send_signal(stop)
    finish(process, status)

    def has_ended(node):
        with suppress(OSError):
            return not Path(f"/proc/{node}/cmdline").read_bytes()
        return True

    until(lambda: all(map(has_ended, nodes)), 30)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "b.csv"]


def test_a_follow_on_demo_runs_the_earlier_job_first(temporary, tmp_path):
    assert "Running psi-bucketize" in run("mpc", "demo", "woe-iv", "--out", tmp_path / "out [1]").stderr
    assert pl.read_csv(tmp_path / "out [1]" / "b" / "iv.csv", glob=False)["iv"].max() > 0


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_a_trial_whose_node_is_killed_names_memory(mpc, temporary, tmp_path):
    Path("a.csv").write_text("id\n" + "".join(f"{number}\n" for number in range(500_000)))
    process = start(
        "mpc", "run", "psi", "--input", "a.csv", "--peer-input", "a.csv", "--id", "id", "--out", "out"
    )
    read_until(process.stderr, "Matching")
    psutil.Process(process.pid).children()[0].kill()
    assert "when memory runs out" in finish(process, 1).stderr
