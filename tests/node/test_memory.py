"""Jobs that would not fit."""

import io
import re
import sys
import zipfile
from pathlib import Path

import polars as pl
import psutil
import pytest

from mpcnode.node.policy.appetite import Extent, appetite_of
from mpcnode.node.policy.free_memory import cgroup_room
from tests.support.nodes import assert_works, exit_codes, is_alive, served_pair, submit_both, until

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="limits another process")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with served_pair(tmp_path_factory.mktemp("nodes"), "max_memory_mb = 1000") as nodes:
        yield nodes


@pytest.fixture
def bystanders(pair, tmp_path):
    """A job that runs all the while, and must come to no harm."""
    jobs = submit_both(*pair, "bystander", {"busy_until": str(tmp_path / "go")})
    jobs[0].reach("stage")
    yield jobs
    (tmp_path / "go").touch()
    assert exit_codes(*jobs) == [0, 0]
    assert_works(*pair)


def test_a_job_that_does_not_fit_is_refused_alone(pair, bystanders):
    bank, shop = pair
    options = {"id": "id", "features": "all"}
    sheet = io.BytesIO()
    with zipfile.ZipFile(sheet, "w") as archive:
        archive.writestr("content.xml", '<table:table-row table:number-rows-repeated="1000002"/>')
    assert "xlsx" in bank.submit("ods", sheet.getvalue(), job="psi-bucketize", options=options).wait().message

    table = pl.select(id=pl.int_range(6_000_000), x=1, y=2).write_csv()
    refused = bank.submit("large", table, job="psi-bucketize", options=options).wait()
    assert refused.exit_code == 2
    fitting = int(re.search(r"About ([\d,]+) of its rows", refused.message)[1].replace(",", ""))
    both = Extent(2 * fitting, 2 * 2 * fitting, 10)
    assert 300e6 < appetite_of("psi-bucketize", {}).bytes_for(both) < 1000e6

    for job in (bank.submit("wide"), shop.submit("wide", "\n" * 10_000_000)):
        assert job.wait().exit_code == 3 and "rows in all would fit" in job.message


def test_a_job_that_outgrows_its_estimate_is_killed_alone(pair, bystanders):
    hog, partner = submit_both(*pair, "hog", {"fault": "hog"})
    assert exit_codes(hog, partner) == [1, 3]
    assert "ran out of memory" in hog.message and partner.message == "bank withdrew the job. Ask them why."
    assert not hog.files and not partner.files


@on_linux
@pytest.mark.parametrize("fault", ["hog", "native hog"])
def test_a_limit_on_the_process_is_named_as_memory(pair, bystanders, fault):
    """NumPy raises an error there, and polars aborts."""
    shop, bystander = pair[1], bystanders[1].worker()
    hog = shop.submit(fault, options={"fault": fault}).reach("waiting_for")
    workers = [worker for worker in shop.processes()[1:] if worker != bystander]
    for worker in workers:
        worker.rlimit(psutil.RLIMIT_DATA, (worker.memory_info().data + 200 * 10**6,) * 2)
    assert exit_codes(hog, pair[0].submit(fault)) == [1, 3]
    assert "ran out of memory" in hog.message and not all(map(is_alive, workers))


@on_linux
def test_the_system_would_kill_a_worker_before_its_node(pair, bystanders):
    node, worker = (
        int(Path(f"/proc/{process.pid}/oom_score_adj").read_text())
        for process in (pair[0].process, bystanders[0].worker())
    )
    assert worker > node or worker == node == 1000


def test_a_job_waits_for_the_memory_that_another_holds(pair, tmp_path):
    bank, shop = pair
    rows = "\n" * 500_000  # the bank has the memory for one such job
    first = bank.submit("first", options={"busy_until": str(tmp_path / "go")}), shop.submit("first", rows)
    first[0].reach("stage")
    second = bank.submit("second"), shop.submit("second", rows)
    until(lambda: any("waits for them" in event.notice for event in second[0].events))
    until(lambda: bank.jobs("second")[0].state == "queued")
    assert not any(event.HasField("stage") for job in second for event in job.events)
    (tmp_path / "go").touch()
    assert exit_codes(*first, *second) == [0] * 4


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/node",
            {"pod/memory.max": 900, "pod/memory.current": 500, "pod/memory.stat": "active_file 100"},
        ),
        (
            "4:memory:/elsewhere",
            {
                "memory/memory.limit_in_bytes": 900,
                "memory/memory.usage_in_bytes": 500,
                "memory/memory.stat": "total_inactive_file 100",
            },
        ),
    ],
)
def test_a_containers_limit_counts(membership, files, tmp_path):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert list(cgroup_room(membership, tmp_path)) == [500]
