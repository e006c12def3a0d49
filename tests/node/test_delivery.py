"""A result that has been computed reaches its client."""

import errno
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


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with served_pair(tmp_path_factory.mktemp("nodes"), f'control = "{free_address()}"') as nodes:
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


def test_only_its_submitter_can_keep_or_fetch_a_result(pair, tmp_path):
    bank, shop = pair
    bank.home.add_analyst("alice", tmp_path / "alice")
    job, _ = bank.submit("held", hold_results=True), shop.submit("held")
    job.reach("report_json")
    query = JobQuery(key=job.events[0].accepted.id)
    with dial_control(tmp_path / "alice") as channel:
        assert ControlStub(channel).Keep.future(query).code() == grpc.StatusCode.NOT_FOUND
        bank.control.Keep(query)
        assert Running(ControlStub(channel).Fetch(query)).wait().exit_code == 2
    job.call.cancel()
    assert "own.txt" in Running(bank.control.Fetch(query)).wait().files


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
