"""Peers that die or freeze, nodes that stop, and the routes between them."""

import base64
import signal
import time

from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from mpcnode.node.home.access import dial_control
from mpcnode.proto.control_pb2 import JobQuery
from mpcnode.version import VERSION
from tests.support.nodes import (
    ServedNode,
    assert_works,
    exit_codes,
    free_address,
    introduce,
    served_pair,
    serving,
    submit_both,
    until,
)
from tests.support.relay import Relay


def start_busy(first, second, name, gate):
    """Both sides compute, and say nothing, until the file `gate` exists."""
    options = {"busy_until": str(gate)}
    return [job.reach("stage") for job in submit_both(first, second, name, options, options)]


def test_frozen_peers_are_dropped_and_a_busy_one_is_not(tmp_path):
    """One test, so that the three long waits overlap."""
    hub, listener = (
        ServedNode(tmp_path, "hub", True, "reconnect_seconds = 1"),
        ServedNode(tmp_path, "listener", listen=True),
    )
    dialler, busy = ServedNode(tmp_path, "dialler"), ServedNode(tmp_path, "busy")
    listener.configure(f'[peers.hub]\naddress = "{listener.address}"')  # so that only the hub's call connects
    introduce(hub, listener, dialler, busy)
    with serving(hub, listener, dialler, busy):
        slow = start_busy(hub, busy, "slow", tmp_path / "go")
        lost = [start_busy(hub, peer, "frozen", tmp_path / "go")[0] for peer in (listener, dialler)]
        for peer in (listener, dialler):
            peer.process.send_signal(signal.SIGSTOP)
        frozen_at = time.monotonic()
        assert exit_codes(*lost) == [4, 4]
        assert time.monotonic() - frozen_at < 60
        time.sleep(3)  # the busy peer has now been silent for longer than the frozen ones were allowed
        (tmp_path / "go").touch()
        assert exit_codes(*slow) == [0, 0]
        assert not any(job.files for job in lost)
        for peer in (listener, dialler):
            peer.process.send_signal(signal.SIGCONT)
            assert_works(hub, peer)


def test_a_killed_peer_a_new_address_and_a_drain(tmp_path):
    with served_pair(tmp_path) as (bank, shop):
        orphan, survivor = start_busy(bank, shop, "killed", tmp_path / "go")
        waiting = shop.submit("patient").reach("waiting_for")
        bank.kill()
        until(lambda: any("was cut" in event.notice for event in survivor.events))
        assert orphan.wait().exit_code is None
        checks = shop.peer("bank", check=True).checks
        assert [(check.step, check.ok) for check in checks] == [("resolve", True), ("connect", False)]

        config = bank.home.config_path
        config.write_text(config.read_text().replace(bank.address, free_address()))
        bank.launch().ready()
        assert bank.is_tidy()
        assert [(job.name, job.state) for job in bank.jobs()] == [("killed", "failed")]
        shop.home.trust(bank.home.card_path)
        assert survivor.wait(10).exit_code == 4 and "restarted" in survivor.message and not survivor.files
        (tmp_path / "go").touch()
        assert exit_codes(bank.submit("patient"), waiting) == [0, 0]

        running = start_busy(bank, shop, "drained", tmp_path / "finish")
        unmet = bank.submit("unmet").reach("waiting_for")
        stuck = start_busy(bank, shop, "stuck", tmp_path / "never")
        bank.control.Cancel(JobQuery(key="stuck"))
        assert exit_codes(*stuck) == [1, 3]
        bank.process.terminate()
        assert "shutting down" in unmet.wait().message
        assert "shutting down" in bank.submit("late").wait().message
        with dial_control(bank.path) as channel:
            assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.NOT_SERVING
        assert bank.audit()[-1]["event"] == "submission refused"
        (tmp_path / "finish").touch()
        assert exit_codes(*running) == [0, 0]
        assert bank.process.wait(30) == 0
        (tmp_path / "never").touch()

        assert shop.submit(peer_dataset="anything", wait_seconds=1).wait().exit_code == 4
        shop.process.terminate()
        assert shop.process.wait(30) == 0


def test_a_second_signal_ends_a_drain(tmp_path):
    with served_pair(tmp_path) as (bank, shop):
        jobs = start_busy(bank, shop, "endless", tmp_path / "never")
        bank.process.terminate()
        until(lambda: "draining" in bank.log())
        bank.process.terminate()
        assert exit_codes(*jobs, seconds=10) == [1, 3]
        assert bank.process.wait(30) == 0
        assert not bank.home.work_path.exists() and not any(job.files for job in jobs)


def test_through_proxies_and_a_taken_port(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")  # which must not outrank node.toml
    bank = ServedNode(tmp_path, "bank", listen=True)
    twin = ServedNode(tmp_path, "twin", listen=bank.address)
    login = base64.b64encode(b"shop:secret").decode()
    with Relay(bank.address) as forwarder, Relay(forwarder.address, login) as proxy:
        route = (
            f'[peers.bank]\naddress = "{forwarder.address}"\nproxy = " HTTP://shop:secret@{proxy.address}"'
        )
        shop = ServedNode(tmp_path, "shop", settings=route)
        introduce(bank, shop)
        with serving(bank, shop):
            twin.launch()
            assert_works(bank, shop, "a-name-to-look-for")
            assert proxy.seen and forwarder.seen and b"a-name-to-look-for" not in forwarder.seen
            checks = shop.peer("bank", check=True).checks
            assert all(check.ok for check in checks) and {"proxy", "session"} < {c.step for c in checks}

            jobs = start_busy(bank, shop, "cut", tmp_path / "cut")
            forwarder.cut()
            (tmp_path / "cut").touch()
            assert exit_codes(*jobs) == [0, 0]

            proxy.target = "elsewhere:1"
            last = shop.peer("bank", check=True).checks[-1]
            assert (last.step, last.ok) == ("proxy", False) and "secret" not in last.detail + shop.log()

            assert twin.process.wait(60) == 1 and "the port is taken" in twin.log()
            twin.kill()


def test_versions_that_cannot_work_together(tmp_path):
    bank, shop = ServedNode(tmp_path, "bank", listen=True), ServedNode(tmp_path, "shop")
    introduce(bank, shop)
    with serving(bank.launch("99.0.0"), shop):
        for job in submit_both(bank, shop, "versions"):
            assert job.wait().exit_code == 3 and "99.0.0" in job.message and VERSION in job.message
        until(lambda: "99.0.0" in shop.peer("bank").problem)
