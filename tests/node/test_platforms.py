"""What other systems do differently, as far as Linux can imitate it."""

import subprocess
import sys
import textwrap

import pytest

from mpcnode.client.trial import Trial
from mpcnode.node.home.config import PeerRoute, first_problem
from tests.support.nodes import ROOT


def python(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, timeout=120)


def test_a_node_starts_without_what_windows_lacks(tmp_path):
    script = """
        import os, signal, sys, pathlib, psutil
        sys.modules["resource"] = None
        del os.setsid, os.sched_getaffinity, signal.SIGHUP
        from mpcnode.node import process
        from mpcnode.node.home.folder import Home
        home = Home.init(pathlib.Path(sys.argv[1]), "bank")
        home.config_path.write_text('name = "bank"\\nwarm = false')
        for path in (home.path, *home.path.iterdir()):
            path.chmod(0o777)  # as Windows shows every file
        sys.platform = "win32"
        process._say_ready = lambda node: os._exit(7)
        process.serve(home.path)
    """
    result = python(script, tmp_path / "home")
    assert result.returncode == 7, result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="never forks")
def test_a_trial_starts_its_nodes_without_forking(monkeypatch):
    monkeypatch.setattr(subprocess, "_fork_exec", lambda *_: pytest.fail("gRPC's fork handlers would run"))
    with Trial("psi", warm=False):
        pass


def test_a_processor_without_avx2_is_told_what_to_install(tmp_path):
    script = """
        import sys, warnings
        from mpc_cli import mpc
        mpc.mpc.main = lambda **_: warnings.warn("Missing required CPU features.", RuntimeWarning)
        mpc.main()
    """
    result = python(script)
    assert result.returncode == 1 and 'pip install "polars[rtcompat]"' in result.stderr


@pytest.mark.parametrize("url", ["http://ann:se/cret@proxy:1", "http://ann:cret", "http://ann:[cret@proxy:1"])
def test_a_wrong_proxy_is_refused_without_its_password(url):
    with pytest.raises(ValueError) as failure:
        PeerRoute(proxy=url)
    assert "a proxy is" in first_problem(failure.value) and "cret" not in first_problem(failure.value)


def test_scripts_are_checked_out_with_unix_line_ends():
    command = ["git", "check-attr", "eol", "configs/setup.sh"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    if result.returncode:
        pytest.skip("not a clone")
    assert result.stdout.split()[-1] == "lf"
