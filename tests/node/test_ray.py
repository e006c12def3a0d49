"""Lanes on Ray. Every instance is one that these tests start, on loopback."""

import ipaddress
import json
import os
import secrets
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path

import grpc
import numpy as np
import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

from mpcnode.compute import lanes
from mpcnode.compute.party import Host, Party, Settings
from mpcnode.errors import InputError, MpcError, PeerLostError
from mpcnode.jobs.runner import NodeSetup
from mpcnode.net import tls
from mpcnode.net.channel import Channel
from mpcnode.net.memory import run_pair
from mpcnode.net.streams import SERVICE, GrpcLink
from mpcnode.node.execution import executors
from mpcnode.node.execution.ray_executor.cluster import ray_workers
from mpcnode.node.execution.ray_executor.relay import Relay
from mpcnode.node.execution.ray_executor.worker import Worker
from mpcnode.node.home.identity import certificate_of, new_identity
from mpcnode.node.records.failures import CrashError, for_users
from mpcnode.ot.transfers import Transfers
from mpcnode.sharefile.format import reveal
from tests.support import ray_work
from tests.support.commands import finish, start
from tests.support.jobs import run_both
from tests.support.nodes import ROOT, exit_codes, free_address, is_alive, served_pair, until

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="Ray has no wheel for this Python")

LANE_ROWS = 30_000  # enough for psi-bucketize to use lanes
SLOW_SECONDS = 300  # for cold kernels on a busy machine


def workers_under(process):
    found = []
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * "".join(child.cmdline()).startswith("ray::_Worker")
    return found


def folders_of(processes):
    """The private folders of the instances to which these processes belong."""
    words = (word for process in processes if is_alive(process) for word in process.cmdline())
    return {Path(word.partition("=")[2]).parent for word in words if word.startswith("--temp_dir=")}


def run_work(executors, work, tasks):
    """Each side's results, or its error."""

    def side(index, link):
        channel = Channel(link.open_lane(0))
        host = Host(link, executors[index])
        party = Party(index, channel, Transfers(channel, index), Settings(lanes=2), None, host)
        try:
            return lanes.run_lanes(party, work, tasks[index])
        except MpcError as error:
            return error

    return run_pair(side)


def ids(first, count):
    numbers = np.arange(first, first + count)
    return pl.DataFrame({"id": numbers, "value": numbers * 7919 % 1009})


def categories(seed):
    values = np.random.default_rng(seed).geometric(0.2, (300, 3))
    return pl.DataFrame(values, schema=["x", "y", "z"])


def people():
    """Typos so slight, in records so distinct, that the protocol's randomness cannot change the pairs."""
    letters = np.random.default_rng(1).choice(list("abcdefghijklmnopqrstuvwxyz"), (150, 3, 24))
    table = pl.DataFrame([["".join(word) for word in row] for row in letters], ["f", "g", "h"], orient="row")
    table = table.with_row_index("id")
    return table[:100], table[50:].with_columns(pl.col("h") + "x")


def read(name, *dropped):
    return lambda a, b: [pl.read_csv(side.out / name).drop(dropped) for side in (a, b)]


def read_pairs(a, b):
    left, right = read("matches.csv", "score")(a, b)
    return [left.join(right, on="match").drop("match")]


JOBS = {
    "psi": ((ids(0, 3000), ids(1000, 2500)), {"id": "id"}, read("intersection.csv")),
    "psi-bucketize": ((ids(0, 300), ids(100, 250)), {"id": "id"}, lambda a, b: [reveal(a.out, b.out)]),
    "avf-clean": ((categories(1), categories(2)), {"drop_lowest": "10%"}, read("outliers.csv")),
    "fuzzy-intersect": (people(), {"id": "id", "threshold": "0.7", "blocking": "keys"}, read_pairs),
}


class TestTwoInstances:
    @pytest.fixture(scope="class")
    @classmethod
    def executors(cls):
        before = set(psutil.Process().children(recursive=True))
        with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
            patch.setenv("PYTHONPATH", str(ROOT))
            patch.setenv("RAY_AUTH_TOKEN", "of another cluster")
            with ThreadPoolExecutor(2) as pool:
                started = list(pool.map(lambda _: stack.enter_context(ray_workers(None, 2)), "ab"))
            cls.processes = set(psutil.Process().children(recursive=True)) - before
            folders = folders_of(cls.processes)
            assert len(folders) == 2
            yield [executor for executor, _ in started]
        until(lambda: not any(map(is_alive, cls.processes)))
        assert not any(folder.exists() for folder in folders)

    def test_ray_keeps_to_loopback(self, executors):
        sockets = [found for process in self.processes for found in process.net_connections()]
        assert sum(found.status == psutil.CONN_LISTEN for found in sockets) >= 8
        for end in (end for found in sockets for end in (found.laddr, found.raddr) if end):
            assert ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback
        # The API server is what asks cloud metadata addresses.
        assert not any("dashboard.py" in "".join(process.cmdline()) for process in self.processes)

    def test_other_users_can_neither_read_an_instance_nor_plant_code_in_it(self, executors):
        folders = folders_of(self.processes)
        assert [stat.S_IMODE(folder.stat().st_mode) for folder in folders] == [0o700] * 2
        for paths, core_limit, token in run_work(executors, ray_work.surroundings, ([1, 2], [1, 2]))[0]:
            assert not any(Path(path).is_relative_to(folder) for path in paths for folder in folders)
            assert core_limit == (0, 0) and len(token) == 64
        logs = [path for folder in folders for path in folder.rglob("worker-*.err")]
        assert logs and not any("Ada" in path.read_text() for path in logs)

    def test_lanes_run_in_workers_and_hold_a_window(self, executors):
        a, b = run_work(executors, ray_work.swap_windows, ([1, 2, 3], [4, 5, 6]))
        assert [values for _, values in a + b] == [[4], [5], [6], [1], [2], [3]]
        assert len({pid for pid, _ in a + b}) == 4
        assert {pid for pid, _ in a + b} <= {worker.pid for worker in workers_under(psutil.Process())}

    @pytest.mark.parametrize("job", JOBS)
    def test_results_equal_those_of_threads(self, job, executors, tmp_path, monkeypatch):
        tables, options, results = JOBS[job]
        monkeypatch.setattr("mpcnode.protocols.psi.SHARD_ITEMS", 500)
        monkeypatch.setattr("mpcnode.shared.spool.MEMORY_BYTES", 1)
        monkeypatch.setattr("mpcnode.shared.spool._CHUNKS_KEPT", 0)
        monkeypatch.setattr("mpcnode.shared.session.LANE_ROWS", 0)
        monkeypatch.setattr("mpcnode.shared.frequencies._LANE_SWITCHES", 0)
        monkeypatch.setattr("mpcnode.protocols.candidates.SHARD_ITEMS", 400)
        on_threads = run_both(job, *tables, tmp_path, **options)

        def setup(name, peer, **settings):
            return NodeSetup(name, peer, executor=executors["ab".index(name)], **settings)

        monkeypatch.setattr("tests.support.jobs.NodeSetup", setup)
        monkeypatch.delattr(lanes._Lane, "__call__")  # so a lane can run only in another process
        on_ray = run_both(job, *tables, tmp_path, **options)

        assert all(len(side.frames) > 2 for side in on_ray), "the job used no lanes"
        for found, expected in zip(results(*on_ray), results(*on_threads), strict=True):
            assert len(expected)
            assert_frame_equal(found, expected, check_row_order=False)


@pytest.fixture
def relay():
    """Two workers in this process, without Ray."""
    identity = new_identity("node")
    workers = [Worker("127.0.0.1", certificate_of(identity)) for _ in range(2)]
    with ExitStack() as stack:
        channels = [tls.dial(worker.address, identity, worker.certificate.encode()) for worker in workers]
        yield Relay([GrpcLink("", stack.enter_context(channel)) for channel in channels])


def test_an_error_keeps_its_type_and_stops_both_sides(relay):
    a, b = run_work([relay, lanes.run_on_threads], ray_work.fail, (["wait", "input"], ["wait", "wait"]))
    assert (type(a), str(a)) == (InputError, "Row 3 holds 'Ada'.")
    assert isinstance(b, PeerLostError)


def test_the_peers_failure_reaches_a_waiting_worker(relay):
    a, b = run_work([relay, lanes.run_on_threads], ray_work.fail, (["wait", "wait"], ["wait", "input"]))
    assert isinstance(a, PeerLostError) and isinstance(b, InputError)


def test_a_crash_is_logged_without_its_text(relay, caplog):
    with pytest.raises(CrashError) as crash:
        run_work([relay, lanes.run_on_threads], ray_work.fail, (["bug", "wait"], ["wait", "wait"]))
    a = for_users(crash.value, "job", Path())
    assert "unexpected ValueError" in str(a) and "support/ray_work.py:" in caplog.text
    assert "Ada" not in str(a) + caplog.text


def test_a_task_that_cannot_be_sent_is_the_error(relay, tmp_path):
    class Spilled:
        def __reduce__(self):
            return bytes, ((tmp_path / "gone").read_bytes(),)

    with pytest.raises(FileNotFoundError):
        run_work([relay, lanes.run_on_threads], ray_work.fail, ([Spilled(), "wait"], ["wait", "wait"]))


def test_a_worker_answers_only_its_jobs_key():
    worker = Worker("127.0.0.1", certificate_of(new_identity("node")))
    with tls.dial(worker.address, new_identity("node"), worker.certificate.encode()) as channel:
        call = channel.stream_stream(f"/{SERVICE}/Lane")(iter(()), metadata=[("lane", "0")], timeout=30)
        assert call.code() == grpc.StatusCode.UNAVAILABLE


def test_a_missing_extra_or_cluster_is_named(monkeypatch):
    with pytest.raises(MpcError, match="correct ray_address"):
        executors.check_executor("ray", free_address())
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"\[ray\]"):
        executors.check_executor("ray", None)


def test_a_start_that_takes_too_long_is_given_up(monkeypatch):
    before = set(psutil.Process().children())
    monkeypatch.setattr("mpcnode.node.execution.ray_executor.cluster.START_SECONDS", 0)
    with pytest.raises(MpcError, match="free CPUs"), ray_workers(None, 2):
        pass
    assert set(psutil.Process().children()) <= before


@pytest.fixture
def cluster(monkeypatch):
    """The process and address of a running instance. Nodes inherit what they need to join it."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    command = [sys.executable, "-m", ray_work.__name__, tempfile.mkdtemp(prefix="mpc-", dir="/tmp")]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as head:
        yield psutil.Process(head.pid), head.stdout.readline().strip()


def test_a_killed_worker_fails_the_job_and_the_next_one_runs(cluster, tmp_path):
    head, address = cluster
    # The shop, which only dials out, has the cluster. Both ask for more lanes than it has CPUs.
    settings = f'lanes = 4\nexecutor = "ray"\nray_address = "{address}"'
    with served_pair(tmp_path, "lanes = 4", settings) as nodes:

        def submit(name):
            table, options = ids(0, LANE_ROWS).write_csv(), {"id": "id", "features": "all"}
            return [node.submit(name, table, job="psi-bucketize", options=options) for node in nodes]

        bank, shop = submit("first")
        until(lambda: shop.message or any(e.stage.name == "Matching ids" for e in shop.events), SLOW_SECONDS)
        assert not shop.message
        workers_under(head)[0].kill()
        assert exit_codes(bank, shop, seconds=SLOW_SECONDS) == [3, 1], (bank.message, shop.message)
        assert "A Ray worker was lost" in shop.message and "Ray" not in bank.message
        assert not bank.files and not shop.files
        until(lambda: all(node.is_tidy() for node in nodes))

        bank, shop = submit("second")
        assert exit_codes(bank, shop, seconds=SLOW_SECONDS) == [0, 0], (bank.message, shop.message)
        assert (shop.report["executor"], shop.report["options"]["lanes"]) == ("ray", 2)
        until(lambda: not workers_under(head))


def test_a_trial_gives_each_party_an_instance_and_leaves_nothing(tmp_path):
    ids(0, LANE_ROWS).write_csv(tmp_path / "a.csv")
    ids(LANE_ROWS - 1000, 2000).write_csv(tmp_path / "b.csv")
    words = (
        "mpc run psi-bucketize --input a.csv --peer-input b.csv --id id --out out --executor ray --lanes 2"
    )
    with start(*words.split(), "--json", cwd=tmp_path) as command:
        top = psutil.Process(command.pid)
        until(lambda: command.poll() is not None or len(workers_under(top)) == 4, SLOW_SECONDS)
        assert command.poll() is None, command.stderr.read()
        processes = top.children(recursive=True)
        folders = folders_of(processes)
        reports = json.loads(finish(command).stdout)
    assert [reports[side]["executor"] for side in "ab"] == ["ray", "ray"]
    table = reveal(tmp_path / "out/a", tmp_path / "out/b")
    assert len(table) == 1000 and table["a.value"].equals(table["b.value"])
    assert len(folders) == 2 and not any(map(os.path.exists, folders))
    until(lambda: not any(map(is_alive, processes)))
