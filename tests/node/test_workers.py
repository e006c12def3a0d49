"""Each job has a process of its own, whose end harms nothing else."""

import signal
import sys
import time

import pytest

from mpcnode.proto.control_pb2 import JobQuery
from tests.support.nodes import assert_works, exit_codes, is_alive, served_pair, submit_both, until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends signals")

SECRET = "4111-1111"
WITHDRAWN = "bank withdrew the job. Ask them why."
OFFER = """
[offers.rows]
input = "rows.txt"
peers = ["shop"]
runs_per_day = 5
jobs.swap = { features = "all" }
"""


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with served_pair(tmp_path_factory.mktemp("nodes"), "max_jobs = 2") as nodes:
        yield nodes


def test_a_killed_or_crashed_worker_fails_its_job_alone(pair, tmp_path):
    bank, shop = pair
    busy = {"busy_until": str(tmp_path / "go")}
    bystanders = submit_both(bank, shop, "bystander", busy)
    bystanders[0].worker().send_signal(signal.SIGTERM)  # as to a whole service, which may still drain

    killed, partner = submit_both(bank, shop, "killed", busy)
    killed.worker().kill()
    assert exit_codes(killed, partner) == [1, 3]
    assert "memory" in killed.message and partner.message == WITHDRAWN

    partner = shop.submit("crash").reach("waiting_for")
    crashed = bank.submit("crash", SECRET, options={"fault": "segfault"})
    assert exit_codes(crashed, partner) == [1, 3]
    assert "crashed (Segmentation fault" in crashed.message and partner.message == WITHDRAWN
    assert "swap_job/__init__.py:" in bank.log() and SECRET not in bank.log() + crashed.message

    (tmp_path / "go").touch()
    assert exit_codes(*bystanders) == [0, 0]
    until(bank.is_tidy)


def test_cancelling_ends_a_worker_that_does_not_listen(pair):
    frozen, partner = submit_both(*pair, "frozen", {"fault": "frozen"})
    worker = frozen.worker()
    pair[0].control.Cancel(JobQuery(key="frozen"))
    assert exit_codes(frozen, partner, seconds=10) == [1, 3] and not is_alive(worker)
    assert_works(*pair)


def test_waiting_jobs_share_a_worker_and_outlive_it(pair):
    bank, shop = pair
    assert_works(*pair)
    before = bank.processes()
    waiting = [bank.submit(name, name).reach("notice") for name in "abcdef"]
    assert set(bank.processes()) <= set(before)
    for worker in before[1:]:
        worker.kill()
    until(lambda: not any(map(is_alive, before[1:])))
    for name, job in zip("abcdef", waiting, strict=True):
        assert exit_codes(job, shop.submit(name)) == [0, 0] and job.files["own.txt"] == name.encode()


def test_a_table_that_took_long_to_read_keeps_its_worker(pair):
    bank, shop = pair
    slow = bank.submit("slow", options={"fault": "slow"}).reach("waiting_for")
    quick = submit_both(bank, shop, "quick")
    assert exit_codes(*quick) == [0, 0]
    assert exit_codes(slow, shop.submit("slow")) == [0, 0] and slow.worker() != quick[0].worker()


def test_an_offer_that_is_read_again_must_not_have_changed(pair, tmp_path):
    bank, shop = pair
    (bank.path / "rows.txt").write_text("1\n")
    bank.configure(OFFER)
    busy = {"busy_until": str(tmp_path / "go")}
    others = [submit_both(bank, shop, name, busy) for name in "ab"]
    running = [mine.worker() for mine, _ in others]
    queued = shop.submit(peer_dataset="rows")
    until(lambda: [job.state for job in bank.jobs("rows")] == ["queued"])
    for worker in set(bank.processes()[1:]) - set(running):
        worker.kill()
        until(lambda worker=worker: not is_alive(worker))
    (bank.path / "rows.txt").write_text("1\n2\n")
    (tmp_path / "go").touch()
    assert exit_codes(*others[0], *others[1], queued) == [0, 0, 0, 0, 3]
    assert "changed while the job waited" in until(lambda: bank.jobs("rows")[0].error)


def test_no_worker_outlives_its_node(pair):
    """The last test here, since it ends the node."""
    bank, _ = pair
    fault = {"fault": "frozen"} if sys.platform == "linux" else {"busy_until": "never"}
    submit_both(*pair, "orphan", fault)[0].worker()
    time.sleep(0.1)
    node, *workers = bank.processes()
    if sys.platform == "linux":
        assert not any("llvmlite" in region.path or "polars" in region.path for region in node.memory_maps())
    bank.kill()
    until(lambda: not any(map(is_alive, workers)), 10)
