"""Offers: a peer starts alone, within the terms of node.toml."""

import json
import queue
import shutil

import pytest

from mpcnode import Client
from mpcnode.errors import InputError, RefusedError
from mpcnode.jobs.registry import JOBS
from mpcnode.jobs.runner import NodeSetup, run_job
from mpcnode.jobs.spec import Prepared, Shape
from mpcnode.limits import MAX_ROWS
from mpcnode.net import tls
from mpcnode.net.channel import LinkBrokenError
from mpcnode.net.streams import GrpcLink
from mpcnode.node.home.folder import Home
from mpcnode.node.peers.session import PROTOCOL
from mpcnode.node.policy.offers import Offers
from mpcnode.node.records.store import Store
from mpcnode.node.workers.pool import Workers
from mpcnode.node.workers.steps import Steps
from mpcnode.proto.control_pb2 import JobQuery, JobRecord, StatusQuery
from mpcnode.proto.peer_pb2 import Ask, Hello, Signal
from mpcnode.proto.peer_pb2_grpc import PeerStub
from mpcnode.version import VERSION
from tests.support.nodes import Running, ServedNode, exit_codes, introduce, served_pair, serving, until
from tests.support.swap_job import Options


def offer(name, peer, terms="", runs=100, file="customers.csv"):
    return f"""
[offers.{name}]
input = "{file}"
peers = ["{peer}"]
runs_per_day = {runs}
[offers.{name}.jobs.swap]
features = "all"
{terms}
"""


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    bank = ServedNode(folder, "bank", True, 'allow = ["open"]\n' + offer("accounts", "shop"))
    offers = [
        offer("customers", "bank", "size = 7\none_of = { buckets = [10, 16] }"),
        offer("scarce", "bank", runs=2),
        offer("private", "mall"),
        offer("small", "bank").replace("runs_per_day", "max_peer_rows = 2\nruns_per_day"),
        offer("fragile", "bank", file="fragile.csv"),
    ]
    shop = ServedNode(folder, "shop", False, "max_peer_rows = 4\n" + "".join(offers))
    for path in (bank.path / "customers.csv", shop.path / "customers.csv", shop.path / "fragile.csv"):
        path.write_text("a\nb\nc\n")
    introduce(bank, shop)
    with serving(bank, shop) as nodes:
        yield nodes


def test_either_side_starts_alone_and_results_stay_with_the_offer(pair):
    bank, shop = pair
    for asker, owner, dataset, options in (
        (bank, shop, "customers", {"size": 7, "buckets": 16, "engine": "yao"}),
        (shop, bank, "accounts", {}),
    ):
        report = asker.submit(peer_dataset=dataset, options=options).wait().report
        assert report["peer_rows"] == 3
        assert (owner.home.results_path / report["run_id"] / "own.txt").read_text() == "a\nb\nc\n"
        fetched = Running(owner.control.Fetch(JobQuery(key=report["run_id"]))).wait()
        assert fetched.files["own.txt"] == b"a\nb\nc\n" and fetched.report["party"] == owner.name
        assert owner.is_tidy()
    assert Running(bank.control.Fetch(JobQuery(key="../.."))).wait().exit_code == 2


@pytest.mark.parametrize(
    ("dataset", "options", "cause"),
    [
        ("absent", {}, "no data set of that name"),
        ("private", {}, "no data set of that name"),
        ("customers", {}, "--size to be 7"),
        ("customers", {"buckets": 256}, "--buckets to be 10 or 16, and --size to be 7"),
        ("customers", {"size": 7, "result_to": "bank"}, "--result-to to be left out"),
        ("customers", {"size": 7, "method": "open"}, "--method to be private"),
    ],
)
def test_anything_else_is_refused_and_audited(pair, dataset, options, cause):
    bank, shop = pair
    job = bank.submit(peer_dataset=dataset, options=options).wait()
    assert job.exit_code == 3 and cause in job.message
    assert shop.audit()[-1]["event"] == "request refused" and cause in shop.audit()[-1]["reason"]


def test_an_offer_bounds_the_peers_rows(pair):
    assert pair[0].submit("", "1\n2\n", peer_dataset="small").wait().exit_code == 0
    job = pair[0].submit("", "1\n2\n3\n", peer_dataset="small").wait()
    assert job.exit_code == 3 and "at most 2 rows" in job.message


def test_the_node_bounds_the_peers_rows_in_its_own_jobs(pair):
    bank, shop = pair
    assert exit_codes(bank.submit("fits", "1\n" * 4), shop.submit("fits", "1\n" * 9)) == [0, 0]
    theirs, ours = bank.submit("large", "1\n" * 5), shop.submit("large")
    assert exit_codes(theirs, ours) == [3, 3]
    assert "more than the 4 rows" in ours.message and "max_peer_rows" in ours.message


def test_the_bound_holds_for_a_peer_that_asks_with_fewer_rows_than_it_brings(pair, monkeypatch, tmp_path):
    monkeypatch.setitem(JOBS, "swap", "tests.support.swap_job")
    bank, shop = pair
    ticket, outbox = "a" * 32, queue.SimpleQueue()
    ask = Ask(dataset="accounts", job="swap", options_json=json.dumps(Options().agreed()), rows=1)
    outbox.put(Signal(hello=Hello(protocol=PROTOCOL, version=VERSION)))
    outbox.put(Signal(ticket=ticket, ask=ask))
    pinned = bank.home.card().certificate.encode()
    with tls.dial(bank.address, shop.home.key_path.read_bytes(), pinned) as channel:
        signals = PeerStub(channel).Session(iter(outbox.get, None), timeout=30)
        assert [next(signals).WhichOneof("kind") for _ in range(3)] == ["hello", "accept", "ready"]
        outbox.put(Signal(ticket=ticket, ready={}))
        large, link = Prepared("", Shape(rows=MAX_ROWS)), GrpcLink(ticket, channel)
        with pytest.raises(LinkBrokenError):
            run_job("swap", Options(), large, link, NodeSetup("shop", "bank"), tmp_path)
    outbox.put(None)
    assert "more than the 10,000,000 rows" in until(lambda: bank.jobs("accounts")[0].error)


def test_the_daily_limit_holds_for_requests_at_once(pair):
    jobs = [pair[0].submit(peer_dataset="scarce") for _ in range(4)]
    assert sorted(job.wait().exit_code for job in jobs) == [0, 0, 3, 3]
    assert all("daily limit" in job.message for job in jobs if job.exit_code)


def test_an_offered_file_that_has_gone_bad_is_only_withdrawn(pair):
    bank, shop = pair
    (shop.path / "fragile.csv").write_text("bad 4111")
    assert bank.submit(peer_dataset="fragile").wait().message == "shop withdrew the job. Ask them why."
    until(lambda: shop.jobs("fragile")[0].state == "failed")
    (shop.path / "fragile.csv").write_text("mended")
    assert "--dry-run" in shop.jobs("fragile")[0].error
    assert "bad 4111" not in shop.log() + str(shop.audit()) + str(shop.jobs())


def test_a_job_fails_if_the_offer_cannot_keep_its_half(pair):
    bank, shop = pair
    shutil.rmtree(bank.home.results_path, ignore_errors=True)
    bank.home.results_path.touch()
    job = shop.submit(peer_dataset="accounts").wait()
    bank.home.results_path.unlink()
    assert (job.exit_code, job.files) == (3, {})
    until(lambda: bank.is_tidy() and shop.is_tidy())


def test_an_offer_to_an_untrusted_name_is_warned_of(pair):
    assert "names mall" in pair[1].control.Status(StatusQuery()).warnings[0]


def test_the_daily_limit_survives_a_crash(pair):
    bank, shop = pair
    until(lambda: bank.submit(peer_dataset="scarce").wait().exit_code == 3)
    shop.kill()
    shop.launch().ready()
    assert "daily limit" in bank.submit(peer_dataset="scarce").wait().message


@pytest.fixture
def make_offers(tmp_path, monkeypatch):
    monkeypatch.setitem(JOBS, "swap", "tests.support.swap_job")
    home = Home.init(tmp_path, "bank")
    home.work_path.mkdir()
    (tmp_path / "customers.csv").write_text("a\n")
    (tmp_path / "broken.csv").write_text("bad 4111\n")
    store = Store(tmp_path / "jobs.sqlite")

    def make(text):
        home.config_path.write_text('name = "bank"\n' + text)
        return Offers(Home(tmp_path), store), store

    yield make
    store.close()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (offer("x", "shop", file="absent.csv"), "no file"),
        (offer("x", "shop", file="broken.csv"), "--dry-run"),
        (offer("x", "shop", "bukets = 3"), "--bukets"),
        (offer("x", "shop", 'one_of = { buckets = [4, "many"] }'), "--buckets"),
        (offer("x", "shop", 'one_of = { method = ["private", "open"] }'), "does not allow"),
        (offer("x", "shop", 'one_of = { model = ["a"] }'), "not the peer's to choose"),
        (offer("x", "shop", 'result_to = "mall"'), "must be bank or shop"),
        (offer("x", "shop", 'from_run = { buckets = "a" }'), "not one of the job's files"),
        (offer("x", "shop").replace('features = "all"', ""), "--features must be given"),
        (offer("x", "shop").replace("swap", "swop"), "no job"),
    ],
)
def test_offers_are_validated_at_start(make_offers, text, cause):
    with pytest.raises(InputError, match=cause) as failure:
        make_offers(text)[0].validate(Workers(Steps, 1))
    assert "4111" not in str(failure.value)


def test_a_follow_on_job_finds_only_that_peers_runs_of_that_offer(make_offers, tmp_path):
    offers, store = make_offers(offer("x", "shop", 'from_run = { input = "own.txt", model = "model.json" }'))
    offers.validate(Workers(Steps, 1))
    runs = {"good": ("x", "shop"), "theirs": ("x", "mall"), "other": ("y", "shop")}
    for run, (name, peer) in runs.items():
        store.save(JobRecord(id=f"id-{run}", run_id=run, kind="offer", name=name, peer=peer))

    def admit(run, job="swap"):
        options = json.dumps(Options().agreed())
        return offers.admit("shop", Ask(dataset="x", job=job, options_json=options, source_run=run))

    folder = tmp_path / "results" / "good"
    assert admit("good").files == {"input": folder / "own.txt", "model": folder / "model.json"}
    for run in ("theirs", "other", "", "x", "id-good", "../good"):
        with pytest.raises(RefusedError, match="earlier run"):
            admit(run)
    with pytest.raises(RefusedError, match="only for swap"):
        admit("good", "psi")


def test_offers_follow_node_toml_without_a_restart(tmp_path):
    offer = (
        '[offers.late]\ninput = "node.toml"\npeers = ["shop"]\nruns_per_day = 9\njobs.swap.features = "all"'
    )
    with served_pair(tmp_path) as (bank, shop):
        without = bank.home.config_path.read_text()

        def ask_after(settings):
            bank.home.config_path.write_text(without + settings)
            return shop.submit(peer_dataset="late").wait().exit_code

        assert [ask_after(""), ask_after(offer)] == [3, 0]
        for typo in ("\n[", "\njobs.swap.bukets = 3"):
            assert ask_after(offer + typo) == 0
            assert any("node.toml" in warning for warning in Client(bank.path).status().warnings)
        assert [ask_after(offer + "\njobs.swap.buckets = 3"), ask_after(offer), ask_after("")] == [3, 0, 3]
        assert not Client(bank.path).status().warnings
