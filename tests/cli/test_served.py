"""Two organisations, set up and driven through the commands alone."""

import json
import shlex
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.commands import environment, finish, read_until, run, start
from tests.support.nodes import free_address, until

OFFER = """
[offers.customers]
input = "customers.csv"
peers = ["shop"]
runs_per_day = 50
jobs.psi.id = "id"
"""
AGAINST_THE_OFFER = ("--peer-dataset", "customers", "--id", "id")


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("homes")
    bank, shop = folder / "A", folder / "B"
    made = run("mpcnode", "init", "--home", bank, "--name", "bank", "--listen", free_address()).stdout
    run("mpcnode", "init", "--name", "shop", env=environment(MPCNODE_HOME=shop))
    run("mpcnode", "trust", "--home", bank, shop / "shop.card")
    trusted = run("mpcnode", "trust", "--home", shop, bank / "bank.card").stdout
    assert next(line for line in made.splitlines() if "sha256:" in line) in trusted
    (bank / "customers.csv").write_text("id,age\n" + "".join(f"{n},{n % 90}\n" for n in range(2000)))
    with ExitStack() as stack:
        nodes = []
        for home, settings in ((bank, f'control = "{free_address()}"\n{OFFER}'), (shop, "")):
            with (home / "node.toml").open("a") as config:
                config.write(f"warm = false\n{settings}")
            log = stack.enter_context((folder / f"{home.name}.log").open("w"))
            nodes.append(stack.enter_context(start("mpcnode", "serve", "--home", home, stderr=log)))
            stack.callback(nodes[-1].kill)
        for node in nodes:
            read_until(node.stdout, "ready")
        yield bank, shop


def submit(home, name, *options, file="a.csv", out="out", **popen):
    return start(
        "mpc", "run", "psi", "--home", home, "--name", name, "--input", file, "--out", out, *options, **popen
    )


def test_the_peer_joins_with_the_printed_command(homes, mpc):
    bank, shop = homes
    env = environment(https_proxy=f"http://{free_address()}", PYTHONPROFILEIMPORTTIME=1)
    Path("a.csv").write_text("key,age\n007,30\n7,41\nX,52\n")
    first = submit(bank, "it's march", "--id", "key", "--ignore-case")
    words = shlex.split(read_until(first.stderr, "mpc run"))
    assert "it's march" in mpc("peers", "--home", shop).stdout
    words = [{"FILE": "b.csv", "FOLDER": "theirs"}.get(word, word) for word in words]
    second = run(*words, "--json", env=env | {"MPCNODE_HOME": str(shop)})
    assert "intersection.csv" in finish(first).stdout
    assert sorted(Path("out/intersection.csv").read_text().split()) == ["007,30", "X,52", "key,age"]
    assert "grpc" in second.stderr.split()
    assert not {"numba", "numpy", "polars"} & set(second.stderr.split())

    report = json.loads(second.stdout)
    record = json.loads(mpc("status", "it's march", "--home", shop, "--json").stdout)
    assert (record["state"], record["bytes_sent"]) == ("done", report["bytes_sent"])
    assert record["id"] in mpc("jobs", "--home", shop).stdout
    assert record in json.loads(mpc("jobs", "--home", shop, "--json").stdout)


def test_a_disagreement_is_exit_3_on_both_sides(homes, mpc):
    sides = submit(homes[0], "differ", "--id", "id", "--count-only"), submit(homes[1], "differ", "--id", "id")
    assert all("--count-only" in finish(side, 3).stderr for side in sides)
    assert not Path("out").exists()


def test_a_peer_that_never_comes_is_exit_4(homes, mpc):
    words = ("--input", "a.csv", "--id", "id", "--out", "out", "--name", "alone", "--wait", "0.2")
    assert "shop" in mpc("run", "psi", "--home", homes[0], *words, status=4).stderr


@pytest.mark.parametrize("how", ["cancel", "SIGINT", "SIGTERM"])
def test_stopping_a_job(homes, mpc, how):
    waiting = submit(homes[0], how, "--id", "id")
    read_until(waiting.stderr, "mpc run")
    if how == "cancel":
        assert "Cancelled" in mpc("cancel", how, "--home", homes[0]).stdout
    else:
        waiting.send_signal(getattr(signal, how))
    finish(waiting, 1)
    until(lambda: "cancelled" in mpc("status", how, "--home", homes[0]).stdout)
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "b.csv"]
    mpc("cancel", how, "--home", homes[0], status=2)


@pytest.mark.parametrize("how", ["--detach", "SIGHUP", "SIGKILL"])
def test_a_job_goes_on_without_its_client(homes, mpc, how):
    name = how.strip("-")
    left = submit(homes[0], name, "--id", "id", *([how] if how == "--detach" else []))
    if how == "--detach":
        assert "mpc fetch" in finish(left).stdout
    else:
        read_until(left.stderr, "mpc run")
        left.send_signal(getattr(signal, how))
        left.communicate()
    mpc("run", "psi", "--home", homes[1], "--name", name, "--input", "b.csv", "--id", "key", "--detach")
    mpc("fetch", name, "--home", homes[0], "--out", "out")
    assert sorted(Path("out/intersection.csv").read_text().split()) == ["007,30", "id,age", "x,52"]


def test_an_offer_a_failed_write_and_fetch(homes, mpc):
    bank, shop = homes
    words = ("run", "psi", "--home", shop, "--peer-dataset", "customers", "--id", "id", "--out", "out")
    mpc(*words, "--input", "a.csv", "--count-only", status=3)
    mpc(*words, "--input", "a.csv")
    assert Path("out/intersection.csv").read_text() == "id,age\n7,41\n"
    run_id = json.loads(Path("out/report.json").read_text())["run_id"]
    until(lambda: "done" in mpc("jobs", "--home", bank).stdout.splitlines()[1])
    mpc("fetch", run_id, "--home", bank, "--out", "theirs")
    assert Path("theirs/intersection.csv").read_text() == "id,age\n7,7\n"

    # Through a shell, since `preexec_fn` would fork this process along with its gRPC threads.
    with_small_files_only = ("sh", "-c", 'ulimit -f 8 && exec "$@"', "sh", "mpc")
    before = sorted(Path().rglob("*"))
    again = (*words, "--input", bank / "customers.csv", "--force")
    assert "too large" in run(*with_small_files_only, *again, status=1).stderr
    assert sorted(Path().rglob("*")) == before
    assert Path("out/intersection.csv").read_text() == "id,age\n7,41\n"


def test_a_repeated_id_flag_adds_to_the_key(homes, mpc):
    Path("b.csv").write_text("id,age\n007,30\nother,41\n")
    key = ("--id", "id", "--id", "age")
    for side in [submit(homes[0], "key", *key), submit(homes[1], "key", *key, file="b.csv", out="theirs")]:
        finish(side)
    assert Path("out/intersection.csv").read_text() == "id,age\n007,30\n"


def test_a_tilde_that_the_shell_has_left_is_the_home_folder(homes, mpc, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    mpc("run", "psi", "--home", homes[1], *AGAINST_THE_OFFER, "--input=~/a.csv", "--out=~/out")
    assert Path("out/intersection.csv").exists()


def test_force_leaves_another_runs_result_in_a_subfolder(homes, mpc):
    words = ("run", "psi", "--home", homes[1], *AGAINST_THE_OFFER, "--input", "a.csv")
    mpc(*words, "--out", "runs/a")
    mpc(*words, "--out", "runs", "--force")
    assert Path("runs/a/intersection.csv").exists()


def test_an_analyst_on_another_host(homes, mpc):
    run("mpcnode", "add-analyst", "--home", homes[0], "ann", "--out", "ann")
    until(lambda: "shop (connected)" in mpc("status", "--home", "ann").stdout)
    run("mpcnode", "remove-analyst", "--home", homes[0], "ann")
    assert "no longer accepts" in mpc("status", "--home", "ann", status=1).stderr


def test_checking_peers(homes, mpc):
    shop = homes[1]
    run("mpcnode", "init", "--home", "C", "--name", "absent", "--listen", free_address())
    assert "new key" in run("mpcnode", "rotate", "--home", "C").stdout
    run("mpcnode", "trust", "--home", shop, "C/absent.card")
    checked = mpc("peers", "--check", "--home", shop, status=4)
    assert "FAILED" in checked.stdout and "absent" in checked.stderr and "bank" not in checked.stderr
    run("mpcnode", "untrust", "--home", shop, "absent")
    (peer,) = json.loads(mpc("peers", "--check", "--json", "--home", shop).stdout)
    assert peer["name"] == "bank" and peer["checks"][-1]["ok"]
