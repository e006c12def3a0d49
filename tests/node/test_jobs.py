"""Jobs between two served nodes: meeting, queueing, failing, and what is left behind."""

import json
import re
import time
import urllib.request
from pathlib import Path

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from mpcnode.node.home.access import dial_control
from mpcnode.proto.control_pb2 import JobQuery
from mpcnode.proto.control_pb2_grpc import ControlStub
from mpcnode.version import VERSION
from tests.support.nodes import assert_works, exit_codes, served_pair, submit_both, until

SECRET = "4111-1111"


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    settings = 'max_jobs = 2\nmetrics = "127.0.0.1:0"\nallow = ["open"]\nlink = "far"'
    with served_pair(tmp_path_factory.mktemp("nodes"), settings, "max_jobs = 3") as nodes:
        yield nodes


@pytest.fixture(autouse=True)
def nothing_stays(pair, tmp_path):
    yield
    (tmp_path / "go").touch()
    for node in pair:
        until(node.is_tidy, 10)
        kept = b"".join(path.read_bytes() for path in node.path.rglob("*") if path.is_file())
        assert SECRET.encode() not in kept + node.log().encode()
        assert all(json.loads(line)["event"] for line in node.log().splitlines())


@pytest.fixture(params=["listener", "dialler"])
def sides(pair, request):
    return pair if request.param == "listener" else pair[::-1]


def test_results_report_record_and_audit(pair):
    bank, shop = pair
    text = f"{SECRET}\n" * 300_000
    first = bank.submit("march", text, options={"model": "../m.json"}, files={"model": "!"}, lanes=1)
    first.reach("waiting_for")
    assert list(until(lambda: shop.peer("bank").waiting)) == ["march"]
    second = shop.submit("march", "")
    assert exit_codes(first, second) == [0, 0]

    report = first.report
    assert (first.files["own.txt"], second.files["own.txt"]) == (text.encode() + b"!", b"")
    assert set(first.files) == {"own.txt", "report.json", "report.html"}
    assert json.loads(first.files["report.json"]) == report
    assert report["run_id"] == second.report["run_id"]
    assert (report["format"], report["version"], report["rows"], report["peer_rows"]) == (
        1,
        VERSION,
        300_000,
        0,
    )
    assert report["peer_fingerprint"] == shop.home.card().fingerprint == second.report["fingerprint"]
    assert report["options"]["lanes"] == second.report["options"]["lanes"] == 1
    assert second.report["options"]["link"] == "far"
    assert report["waited_seconds"] >= 0.5
    assert "A notice." in [event.notice for event in first.events]

    (record,) = bank.jobs(report["run_id"])
    assert (record.state, record.name, record.peer, record.submitted_by) == ("done", "march", "shop", "owner")
    assert [line["event"] for line in bank.audit() if line.get("id") == record.id] == [
        "job started",
        "job done",
    ]


def test_large_exchange_in_both_directions(pair):
    options = {"size": 40 << 20}
    assert exit_codes(*submit_both(*pair, "large", options, options)) == [0, 0]


def test_disagreement_names_the_option_on_both_sides(pair):
    for attempt in range(5):
        for job in submit_both(*pair, f"differ{attempt}", {"buckets": 8}, {"buckets": 16}):
            assert job.wait(10).exit_code == 3
            assert all(word in job.message for word in ("--buckets", "8", "16"))


@pytest.mark.parametrize("is_peer_first", [True, False])
def test_the_peer_hears_only_that_a_job_was_withdrawn(sides, is_peer_first):
    careless, other = sides
    waiting = other.submit("typo").reach("waiting_for") if is_peer_first else None
    failed = careless.submit("typo", f"bad {SECRET}").wait()
    assert failed.exit_code == 2 and SECRET in failed.message
    waiting = (waiting or other.submit("typo")).wait(10)
    assert (waiting.exit_code, waiting.message) == (3, f"{careless.name} withdrew the job. Ask them why.")


def test_a_mended_submission_supersedes_a_failed_one(sides):
    assert sides[0].submit("mended", "bad").wait().exit_code == 2
    assert_works(*sides[::-1], "mended")


def test_a_peer_that_never_comes(sides):
    job = sides[0].submit("alone", wait_seconds=1).reach("waiting_for").wait()
    assert job.exit_code == 4 and "--wait" in job.message
    assert_works(*sides, "alone")


def test_more_jobs_than_places_submitted_in_opposite_orders(pair, tmp_path):
    bank, shop = pair
    names, options = [f"queued{number}" for number in range(6)], {"busy_until": str(tmp_path / "go")}
    jobs = [bank.submit(name, options=options) for name in names] + [
        shop.submit(name) for name in names[::-1]
    ]
    until(lambda: sorted(job.state for job in bank.jobs()[:6]) == ["queued"] * 4 + ["running"] * 2)
    (tmp_path / "go").touch()
    assert exit_codes(*jobs) == [0] * 12
    assert [job.report["run_id"] for job in jobs[:6]] == [job.report["run_id"] for job in jobs[:5:-1]]


def test_the_same_job_twice_at_once(pair):
    assert exit_codes(*submit_both(*pair, "twice"), *submit_both(*pair, "twice")) == [0] * 4


@pytest.mark.parametrize("how", ["interrupt", "cancel"])
def test_stopping_a_running_job_ends_it_on_both_sides(sides, how, tmp_path):
    options = {"busy_until": str(tmp_path / "go")}
    mine, theirs = (job.reach("stage") for job in submit_both(*sides, "stopped", options, options))
    if how == "interrupt":
        mine.interrupt()
    else:
        assert len(sides[0].control.Cancel(JobQuery(key="stopped")).jobs) == 1
        assert "cancelled by owner" in mine.wait(10).message
    assert theirs.wait(10).exit_code == 3
    assert not mine.files and not theirs.files
    (tmp_path / "go").touch()
    until(lambda: sides[0].jobs("stopped")[0].state == "cancelled")
    assert_works(*sides)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("crash", "KeyError"),
        pytest.param(
            "disk", "No space", marks=pytest.mark.skipif(not Path("/dev/full").exists(), reason="Linux")
        ),
    ],
)
def test_a_local_fault_ends_the_job_on_both_sides(sides, fault, cause):
    mine, theirs = sides[0].submit(fault, SECRET, options={"fault": fault}), sides[1].submit(fault)
    assert exit_codes(mine, theirs) == [1, 3]
    assert cause in mine.message and cause not in theirs.message
    assert not mine.files and not theirs.files


def test_malformed_messages_end_only_their_job(sides, tmp_path):
    bystanders = submit_both(*sides, "bystander", {"busy_until": str(tmp_path / "go")})
    bystanders[0].reach("stage")
    causes = {
        "truncated": "wrong size",
        "oversized": "wrong size",
        "repeated": "repeated or skipped",
        "reordered": "repeated or skipped",
        "rows": "past a limit",
    }
    for fault, cause in causes.items():
        faulty, honest = submit_both(*sides, fault, {"fault": fault})
        assert honest.wait().exit_code == 1 and cause in honest.message, (fault, honest.message)
        assert faulty.wait().exit_code != 0
    # gRPC itself drops this frame, so either side may be the first to give up.
    assert set(exit_codes(*submit_both(*sides, "huge", {"fault": "huge"}))) <= {3, 4}
    (tmp_path / "go").touch()
    assert exit_codes(*bystanders) == [0, 0]


@pytest.mark.parametrize(
    ("submission", "cause"),
    [
        ({"options": {"features": None}}, "--features all"),
        ({"options": {"method": "open"}}, 'allow = ["open"]'),
        ({"options": {"result_to": "mall"}}, "shop or bank"),
        ({"options": {"buckets": "many"}}, "--buckets"),
        ({"options": {"model": "/etc/passwd"}}, "no file for --model"),
        ({"files": {"../escape": "x"}}, "does not take"),
        ({"job": "nothing"}, "no job"),
        ({"peer": "mall"}, "--peer with one of: bank"),
        ({"name": "\x1b[2J"}, "printable"),
        ({"lanes": 1000}, "--lanes"),
        ({"wait_seconds": float("nan")}, "--wait"),
        ({"executor": "abacus"}, "--executor threads"),
    ],
)
def test_bad_submissions(pair, submission, cause):
    job = pair[1].submit(**{"name": "refused"} | submission).wait()
    assert job.exit_code == 2 and cause in job.message


def test_health_and_metrics(pair):
    bank = pair[0]
    assert_works(*pair)
    with dial_control(bank.path) as channel:
        assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
    url = f"http://127.0.0.1:{bank.greeting.split()[-1]}/metrics"
    page = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read().decode()
    assert re.search(r'mpcnode_jobs_total\{job="swap",state="done"\} [1-9]', page)
    assert 'mpcnode_peer_connected{peer="shop"} 1.0' in page


def test_proxy_variables_do_not_divert_a_client(pair, monkeypatch):
    for name in ("https_proxy", "http_proxy", "grpc_proxy"):
        monkeypatch.setenv(name, f"http://{pair[0].address}")
    monkeypatch.setenv("no_proxy", "")
    with dial_control(pair[0].path) as channel:
        assert not ControlStub(channel).ListJobs(JobQuery(key="none"), timeout=10).jobs


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="reads /proc")
def test_200_jobs_leave_memory_threads_and_files_flat(pair):
    def usage(node):
        time.sleep(0.7)  # an idle node returns its free memory
        return [
            sum(column)
            for column in zip(
                *((p.memory_info().rss // 1000, p.num_threads(), p.num_fds()) for p in node.processes()),
                strict=True,
            )
        ]

    def run(count):
        for _ in range(count):
            jobs = [node.submit("again", "1\n" * 100_000) for node in pair]
            assert exit_codes(*jobs) == [0, 0]

    run(20)
    before = [usage(node) for node in pair]
    run(200)
    for node, (memory, threads, files) in zip(pair, before, strict=True):
        now = usage(node)
        assert now[0] < memory + 15_000 and now[1] < threads + 10 and now[2] < files + 5, (before, now)
