"""Jobs that would not fit."""

import io
import re
import sys
import zipfile

import polars as pl
import psutil
import pytest

from mpcnode.errors import MpcError
from mpcnode.jobs.spec import Shape
from mpcnode.node.policy import memory
from tests.support.nodes import assert_works, exit_codes, served_pair, submit_both


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process")
def test_a_job_that_does_not_fit_is_refused_alone(tmp_path):
    options = {"id": "id", "features": "all"}
    table = pl.select(id=pl.int_range(3_000_000), x=1, y=2).write_csv()
    sheet = io.BytesIO()
    with zipfile.ZipFile(sheet, "w") as archive:
        archive.writestr("content.xml", '<table:table-row table:number-rows-repeated="1000002"/>')
    with served_pair(tmp_path) as (bank, shop):
        assert (
            "xlsx"
            in bank.submit("ods", sheet.getvalue(), job="psi-bucketize", options=options).wait().message
        )
        bystanders = submit_both(bank, shop, "bystander", {"busy_until": str(tmp_path / "go")})
        bystanders[0].reach("stage")
        node = psutil.Process(bank.process.pid)
        node.rlimit(psutil.RLIMIT_DATA, (node.memory_info().data + 500 * 10**6,) * 2)

        refused = bank.submit("large", table, job="psi-bucketize", options=options).wait()
        assert refused.exit_code == 2
        assert 0 < int(re.search(r"About ([\d,]+) of its rows", refused.message)[1].replace(",", "")) < 3e6

        for job in (bank.submit("wide"), shop.submit("wide", "\n" * 50_000_000)):
            assert job.wait().exit_code == 3 and "rows in all would fit" in job.message
        (tmp_path / "go").touch()
        assert exit_codes(*bystanders) == [0, 0]
        assert_works(bank, shop)


def test_jobs_share_the_memory(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda: 1000 * 10**6)
    book, shapes = memory.MemoryBook(), {"a": Shape(rows=2_000_000)}
    first, second = memory.Claim(book, "psi-bucketize"), memory.Claim(book, "psi-bucketize")
    first.before_running(shapes)
    with pytest.raises(MpcError, match="Other jobs hold"):
        second.before_running(shapes)
    assert book.largest_if_exhausted() is None
    first.release()
    second.before_running(shapes)
    monkeypatch.setattr(memory, "free_bytes", lambda: 0)
    assert book.largest_if_exhausted() is second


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
    assert list(memory.cgroup_room(membership, tmp_path)) == [500]
