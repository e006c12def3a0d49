"""A result that has been computed reaches its client."""

import errno
import itertools
import os
import re
import time

import grpc
import pytest

from mpcnode import Client
from mpcnode.client.folder import ResultFolder
from mpcnode.errors import InputError, MpcError
from mpcnode.jobs.registry import JOBS
from mpcnode.node.home.access import dial_control
from mpcnode.proto.control_pb2 import JobQuery
from mpcnode.proto.control_pb2_grpc import ControlStub
from tests.support.nodes import Running, free_address, served_pair, until
from tests.support.relay import Relay


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with served_pair(
        tmp_path_factory.mktemp("nodes"), f'control = "{free_address()}"', "keep_results_days = 2"
    ) as nodes:
        yield nodes


@pytest.fixture
def run(pair, tmp_path, monkeypatch):
    """Runs the bank's side through the real client. Its result holds the text."""
    monkeypatch.setitem(JOBS, "swap", "tests.support.swap_job")
    bank, shop = pair

    def run(text):
        (tmp_path / "in.csv").write_text(text)
        theirs = shop.submit("march")
        try:
            Client(bank.path).run(
                "swap", tmp_path / "in.csv", name="march", features="all", out=tmp_path / "out"
            )
        finally:
            assert theirs.wait().exit_code == 0

    return run


def test_a_result_that_arrived_is_not_kept(pair, run):
    run("1\n")
    until(pair[0].is_tidy)
    assert Running(pair[0].control.Fetch(JobQuery(key=pair[0].jobs()[0].run_id))).wait().exit_code == 2


@pytest.mark.parametrize("size", [1, 30 << 20])  # within gRPC's window, and past it
def test_a_result_that_cannot_be_written_can_be_fetched(pair, run, size, tmp_path, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(MpcError, match="No space left") as failure:
        patch.setattr(ResultFolder, "append", fill_the_disk)
        run("x" * size)
    run_id = re.search(r"mpc fetch (\w+)", str(failure.value))[1]
    assert Client(pair[0].path).fetch(run_id, out=tmp_path / "out").path("own.txt").read_text() == "x" * size
    until(pair[0].is_tidy)


def test_so_can_one_whose_folder_was_taken_meanwhile(run, tmp_path, monkeypatch):
    append = ResultFolder.append
    monkeypatch.setattr(ResultFolder, "append", lambda *given: (append(*given), (tmp_path / "out").touch()))
    with pytest.raises(InputError, match=r"names the file.*mpc fetch"):
        run("1\n")


def fetch(node, key, **query):
    return Running(node.control.Fetch(JobQuery(key=key, **query)))


def test_only_its_submitter_can_fetch_or_remove_a_result(pair, tmp_path):
    bank, shop = pair
    bank.home.add_analyst("alice", tmp_path / "alice")
    query = JobQuery(key=bank.submit("held", detach=True).wait().events[0].accepted.id)
    shop.submit("held").wait()
    with dial_control(tmp_path / "alice") as channel:
        assert Running(ControlStub(channel).Fetch(query)).wait().exit_code == 2
        assert ControlStub(channel).Acknowledge.future(query).code() == grpc.StatusCode.NOT_FOUND
    assert set(fetch(bank, query.key).wait().files) == {"own.txt", "report.json", "report.html"}


def test_a_job_outlives_its_client_but_a_cut_upload_is_no_job(pair):
    bank, shop = pair
    bank.submit("left", "7\n").reach("waiting_for").call.cancel()
    assert "still waiting" in fetch(bank, "left", wait_seconds=0).wait().message
    waiting = fetch(bank, "left").reach("waiting_for")
    assert shop.submit("left").wait().exit_code == 0
    assert waiting.wait().files["own.txt"] == b"7\n"
    patient = shop.submit("cut").reach("waiting_for")
    assert "before its input had arrived" in bank.submit("cut", is_complete=False).wait().message
    assert bank.submit("cut").wait().exit_code == patient.wait().exit_code == 0


def test_submit_and_fetch_from_python(pair, tmp_path, monkeypatch):
    monkeypatch.setitem(JOBS, "swap", "tests.support.swap_job")
    client, table = Client(pair[0].path), tmp_path / "in.csv"
    table.write_text("bad\n")
    with pytest.raises(InputError, match="The cell 'bad'"):
        client.submit("swap", table, name="python", features="all")
    table.write_text("5\n")
    record = client.submit("swap", table, name="python", features="all")
    assert record.state == "waiting"
    pair[1].submit("python")
    assert client.fetch("python", out=tmp_path / "out").path("own.txt").read_text() == "5\n"
    with pytest.raises(InputError, match="were fetched"):
        client.fetch(record.id)


def test_an_older_result_comes_with_its_date_run_and_notices(pair):
    bank, shop = pair
    bank.submit("monthly", detach=True)
    run_id = shop.submit("monthly").wait().report["run_id"]
    until(lambda: bank.jobs("monthly")[0].state == "done")
    assert bank.submit("monthly", "bad").wait().exit_code == 2
    said = " ".join(event.notice for event in fetch(bank, "monthly").wait().events)
    assert all(
        words in said for words in (run_id, time.strftime("%Y-", time.gmtime()), "newer run", "A notice.")
    )


def test_an_upload_or_a_download_that_is_cut_starts_again(pair, tmp_path, monkeypatch):
    monkeypatch.setitem(JOBS, "swap", "tests.support.swap_job")
    bank, shop = pair
    (tmp_path / "in.csv").write_text(text := "x" * (20 << 20))
    append, calls = ResultFolder.append, itertools.count()
    with Relay(bank.home.config.control) as relay:
        bank.home.add_analyst("far", tmp_path / "far", relay.address)
        monkeypatch.setattr(ResultFolder, "append", lambda *a: (append(*a), next(calls) == 1 and relay.cut()))
        relay.cut_after = [10**6]
        shop.submit("far")
        result = Client(tmp_path / "far").run("swap", tmp_path / "in.csv", name="far", features="all")
    assert result.path("own.txt").read_text() == text and next(calls) > 23
    until(lambda: not relay.cut_after and all(job.ended_at for job in bank.jobs("far")))
    assert not (bank.home.results_path / result.report["run_id"]).exists()


def test_results_expire_only_when_node_toml_says_so(pair):
    folders = []
    for node in pair:
        node.submit("forgotten", detach=True)
    for node in pair:
        until(lambda node=node: node.jobs("forgotten") and node.jobs("forgotten")[0].state == "done")
        folders.append(node.home.results_path / node.jobs("forgotten")[0].run_id)
    for folder in folders:
        os.utime(folder / "report.json", (0, time.time() - 3 * 86_400))
    until(lambda: not folders[1].exists())
    assert fetch(pair[0], "forgotten").wait().exit_code == 0


def test_the_peer_may_go_while_a_one_sided_result_is_written(pair, tmp_path):
    bank, shop = pair
    options = {"result_to": "bank", "fault": "hang up"}
    ours = bank.submit("late", options=options | {"busy_until": str(tmp_path / "written")})
    assert shop.submit("late", options=options).wait().exit_code == 0
    shop.kill()
    until(lambda: not bank.peer("shop").connected)
    time.sleep(1.5)  # past the node's grace for a lost peer
    (tmp_path / "written").touch()
    assert ours.wait().exit_code == 0, ours.message
    shop.launch().ready()
