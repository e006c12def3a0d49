"""Who may connect to a served node's two ports, and changing that while it runs."""

import queue
import random
import shutil
import socket
import ssl

import grpc
import pytest

from mpcnode.net import tls
from mpcnode.node.home.access import dial_control
from mpcnode.node.home.folder import Home, write_whole
from mpcnode.node.home.identity import Card, certificate_of, new_identity
from mpcnode.node.peers.partners import MAX_SESSIONS
from mpcnode.node.peers.session import PROTOCOL
from mpcnode.proto.control_pb2 import StatusQuery
from mpcnode.proto.control_pb2_grpc import ControlStub
from mpcnode.proto.peer_pb2 import Ask, End, Hello, Signal
from mpcnode.version import VERSION
from tests.support.nodes import (
    ServedNode,
    assert_works,
    exit_codes,
    free_address,
    introduce,
    serving,
    submit_both,
    until,
)

HELLO = Signal(hello=Hello(protocol=PROTOCOL, version=VERSION)).SerializeToString()


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """bank and shop both listen; mall only dials."""
    folder = tmp_path_factory.mktemp("nodes")
    bank = ServedNode(folder, "bank", listen=True, settings=f'control = "{free_address()}"')
    shop, mall = ServedNode(folder, "shop", listen=True), ServedNode(folder, "mall")
    introduce(bank, shop, mall)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRPC_VERBOSITY", "NONE")  # which must not hide why a certificate was refused
        bank.launch()
    with serving(bank, shop, mall) as served:
        yield served


@pytest.fixture
def bystanders(nodes, tmp_path):
    """A job between bank and shop that runs all through the test."""
    jobs = submit_both(*nodes[:2], "bystander", {"busy_until": str(tmp_path / "go")})
    jobs[0].reach("stage")
    yield
    (tmp_path / "go").touch()
    assert exit_codes(*jobs) == [0, 0]


def dial_peer_port(node, identity):
    return tls.dial(node.address, identity, node.home.card().certificate.encode())


def session(channel, frames):
    return channel.stream_stream("/mpcnode.peer.v1.Peer/Session")(frames, timeout=30)


def plant_card(node, name, identity):
    card = Card(name=name, certificate=certificate_of(identity))
    write_whole(node.home.peers_path / f"{name}.card", card.to_bytes())


def test_untrust_and_trust_take_effect_at_once(nodes, bystanders, tmp_path):
    bank, _, mall = nodes
    options = {"busy_until": str(tmp_path / "go")}
    doomed = [job.reach("stage") for job in submit_both(bank, mall, "doomed", options, options)]
    bank.home.untrust("mall")
    assert exit_codes(*doomed, seconds=10) == [3, 4]

    refused = mall.submit("unknown").wait(20)
    assert refused.exit_code == 3 and "mpcnode trust" in refused.message
    assert mall.peer("bank", check=True).checks[-1].step == "own certificate"
    until(lambda: "certificate is unknown" in bank.log())
    assert "connection refused" in [line["event"] for line in bank.audit()]

    bank.home.trust(mall.home.card_path)
    assert_works(bank, mall)


def test_untrust_closes_a_session_that_has_yet_to_say_hello(nodes, tmp_path):
    bank, quiet = nodes[0], Home.init(tmp_path / "quiet", "quiet")
    bank.home.trust(quiet.card_path)
    held = queue.SimpleQueue()
    with dial_peer_port(bank, quiet.key_path.read_bytes()) as channel:
        call = session(channel, iter(held.get, None))
        next(call)
        bank.home.untrust("quiet")
        until(call.done, 5)
    held.put(None)


def test_one_peer_cannot_take_up_the_peer_port(nodes, tmp_path):
    bank, greedy = nodes[0], Home.init(tmp_path / "greedy", "greedy")
    bank.home.trust(greedy.card_path)
    held = queue.SimpleQueue()
    with dial_peer_port(bank, greedy.key_path.read_bytes()) as channel:
        calls = [session(channel, iter(held.get, None)) for _ in range(MAX_SESSIONS + 1)]
        (refused,) = until(lambda: [call for call in calls if call.done()], 5)
        assert refused.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    for _ in calls:
        held.put(None)


def test_a_stray_copy_of_a_card_keeps_no_one_trusted(nodes, tmp_path):
    bank, former = nodes[0], Home.init(tmp_path / "former", "former")
    bank.home.trust(former.card_path)
    shutil.copy(former.card_path, bank.home.peers_path / "former-backup.card")
    bank.home.untrust("former")
    assert "former" not in [peer.name for peer in bank.control.Status(StatusQuery()).peers]
    assert "former-backup.card" in bank.log()


def test_a_replaced_key_loses_its_running_jobs(nodes, tmp_path):
    """As when `untrust` and `trust` follow each other faster than the node looks."""
    bank, _, mall = nodes
    options = {"busy_until": str(tmp_path / "go")}
    doomed = [job.reach("stage") for job in submit_both(bank, mall, "stolen", options, options)]
    try:
        plant_card(bank, "mall", new_identity("mall"))
        assert exit_codes(*doomed, seconds=10) == [3, 4]
    finally:
        (tmp_path / "go").touch()
        bank.home.untrust("mall")
        bank.home.trust(mall.home.card_path)
    until(lambda: mall.peer("bank").connected)


def test_rotation_loses_no_running_job(nodes, bystanders, tmp_path):
    bank, shop, mall = nodes
    running = submit_both(bank, mall, "rotating", {"busy_until": str(tmp_path / "finish")})
    running[0].reach("stage")
    old, new = bank.home.card(), bank.home.rotate()
    assert mall.peer("bank", check=True).checks[-1].step == "peer's certificate"
    for partner in (shop, mall):
        partner.home.trust(bank.home.card_path)
        assert partner.peer("bank").fingerprint == new.fingerprint
    (tmp_path / "finish").touch()
    assert running[1].wait().report["peer_fingerprint"] == old.fingerprint
    assert submit_both(bank, mall, "rotated")[1].wait().report["peer_fingerprint"] == new.fingerprint


def test_an_expired_certificate_is_refused_and_an_expiring_one_is_warned_of(nodes):
    bank, expired = nodes[0], new_identity("lapsed", days=-0.5)
    plant_card(bank, "lapsed", expired)
    plant_card(bank, "ageing", new_identity("ageing", days=20))
    with dial_peer_port(bank, expired) as channel, pytest.raises(grpc.RpcError):
        next(session(channel, iter([HELLO])))
    until(lambda: "certificate has expired" in bank.log())
    job = bank.submit("lapsed", peer="lapsed").wait(10)
    assert job.exit_code == 3 and "expired on" in job.message
    assert [text.split()[3:5] for text in bank.control.Status(StatusQuery()).warnings] == [
        ["ageing", "expires"],
        ["lapsed", "expired"],
    ]
    events = bank.submit("warned", peer="ageing", wait_seconds=0).wait().events
    assert any("ageing expires" in event.notice for event in events)


def test_neither_port_serves_without_a_certificate(nodes):
    bank = nodes[0]
    for address in (bank.address, bank.home.config.control):
        with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
            assert channel.unary_unary("/grpc.health.v1.Health/Check").future(b"").exception()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_alpn_protocols(["h2"])
        with context.wrap_socket(socket.create_connection(address.split(":"), 10)) as secured:
            assert secured.recv(1) == b""


def test_a_peer_cannot_reach_the_control_api(nodes):
    bank, identity = nodes[0], nodes[1].home.key_path.read_bytes()
    control = certificate_of((bank.path / "control.pem").read_bytes()).encode()
    for channel, code in (
        (dial_peer_port(bank, identity), grpc.StatusCode.UNIMPLEMENTED),
        (tls.dial(bank.home.config.control, identity, control), grpc.StatusCode.UNAVAILABLE),
    ):
        with channel:
            assert ControlStub(channel).Status.future(StatusQuery()).code() == code


def test_an_analyst_comes_and_goes(nodes, tmp_path):
    bank = nodes[0]
    bank.home.add_analyst("alice", tmp_path / "alice")
    with dial_control(tmp_path / "alice") as channel:
        assert ControlStub(channel).Status(StatusQuery()).name == "bank"
        job = bank.submit("hers", peer="shop", control=ControlStub(channel)).reach("waiting_for")
        assert bank.jobs("hers")[0].submitted_by == "alice"
        bank.home.remove_analyst("alice")
        assert job.wait(5).message == "UNAUTHENTICATED"
        until(lambda: bank.jobs("hers")[0].state == "cancelled")
        assert ControlStub(channel).Status.future(StatusQuery()).code() == grpc.StatusCode.UNAUTHENTICATED


def test_an_analysts_key_is_warned_of_before_it_expires(nodes):
    bank, card = nodes[0], Card(name="bob", certificate=certificate_of(new_identity("bob", days=20)))
    write_whole(bank.home.analysts_path / "bob.card", card.to_bytes())
    assert "add-analyst bob" in bank.control.Status(StatusQuery()).warnings[-1]
    bank.home.remove_analyst("bob")


def test_a_trusted_peer_that_sends_nonsense_harms_no_other_job(nodes, bystanders, tmp_path):
    bank, noisy = nodes[0], Home.init(tmp_path / "noisy", "noisy")
    bank.home.trust(noisy.card_path)
    chance = random.Random(5)
    texts = ["", "swap", "{}", "[" * 5000, "\x1b[2J", "../..", '{"buckets": 1e999}']

    def random_frame():
        ask = {field: chance.choice(texts) for field in ("job", "options_json", "source_run")}
        kinds = {
            "ask": Ask(**ask, **{chance.choice(["name", "dataset"]): chance.choice(texts)}),
            "end": End(refusal=chance.choice(texts)),
            **{kind: {} for kind in ("hello", "accept", "ready", "kept")},
        }
        kind = chance.choice(list(kinds))
        frame = Signal(ticket=chance.choice("abz") * 32, **{kind: kinds[kind]}).SerializeToString()
        return (
            frame if chance.random() < 0.97 else frame[: chance.randrange(len(frame))] + chance.randbytes(3)
        )

    with dial_peer_port(bank, noisy.key_path.read_bytes()) as channel:
        for _ in range(12):
            frames = [HELLO] * chance.choice([0, 1, 1, 1]) + [random_frame() for _ in range(40)]
            call = session(channel, iter(frames))
            try:
                assert all(
                    Signal.FromString(frame).WhichOneof("kind") in ("hello", "end", "bye") for frame in call
                )
            except grpc.RpcError as error:
                assert error.code() in (grpc.StatusCode.INTERNAL, grpc.StatusCode.CANCELLED)

        held = queue.SimpleQueue()
        held.put(HELLO)
        call = session(channel, iter(held.get, None))
        for ticket, lane in (("a" * 32, "0"), ("", "-1"), ("a" * 32, "9" * 99)):
            stream = channel.stream_stream("/mpcnode.peer.v1.Peer/Lane")
            assert (
                stream(iter([b"x"]), metadata=[("ticket", ticket), ("lane", lane)]).code().name == "NOT_FOUND"
            )
        held.put(None)
    assert "Traceback" not in bank.log() and "\x1b" not in bank.log()
    assert not [job for job in bank.jobs() if job.peer == "noisy"]


def test_a_certificate_that_expires_during_a_job_is_named_on_both_sides(tmp_path):
    bank, shop = ServedNode(tmp_path, "bank", listen=True), ServedNode(tmp_path, "shop")
    with serving(bank, shop):
        write_whole(shop.home.key_path, new_identity("shop", days=6 / 86_400))
        shop.home.write_card()
        introduce(bank, shop)
        options = {"busy_until": str(tmp_path / "never")}
        for job in submit_both(bank, shop, "lapsing", options, options):
            assert job.wait().exit_code == 3 and "expired" in job.message, job.message
