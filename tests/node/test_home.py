"""Keys, cards and node.toml."""

import json
import random
import re
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from mpcnode import Client
from mpcnode.errors import InputError, MpcError
from mpcnode.node.home.access import dial_control, find_home
from mpcnode.node.home.config import read_config
from mpcnode.node.home.folder import Home
from mpcnode.node.home.identity import Card, certificate_of, new_identity, read_card
from mpcnode.node.records.store import Store
from mpcnode.node.server import Node
from tests.support.nodes import ROOT, ServedNode, serving


@pytest.fixture
def bank(tmp_path):
    return Home.init(tmp_path / "bank", "bank", "0.0.0.0:7401", "mpc.example.org:443")


@pytest.fixture
def shop(tmp_path):
    return Home.init(tmp_path / "shop", "shop")


def test_init_keeps_keys_private_and_never_replaces_them(bank, shop):
    key = bank.key_path.read_bytes()
    with pytest.raises(InputError, match="already holds"):
        Home.init(bank.path, "bank")
    assert bank.key_path.read_bytes() == key
    for path in (bank.path, bank.key_path, bank.path / "control.pem"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    assert "PRIVATE" not in bank.card_path.read_text()
    assert (bank.card().address, shop.card().address) == ("mpc.example.org:443", None)


@pytest.mark.parametrize(
    "arguments",
    [("../up",), ("a.b",), ("",), ("a\n",), ("a", "7401"), ("a", "host:99999"), ("a", None, "host:1")],
)
def test_init_refuses_bad_names_and_addresses(tmp_path, arguments):
    with pytest.raises(InputError):
        Home.init(tmp_path / "home", *arguments)
    assert not (tmp_path / "home").exists()


def test_a_known_name_is_taken_over_only_by_its_own_rotation(bank, shop, tmp_path):
    bank.trust(shop.card_path)
    impostor = Home.init(tmp_path / "impostor", "shop")
    impostor.rotate()
    with pytest.raises(InputError, match="untrust shop"):
        bank.trust(impostor.card_path)
    rotated = shop.rotate()
    assert shop.write_card() == rotated == bank.trust(shop.card_path) == bank.peers()["shop"]
    bank.untrust("shop")
    assert bank.trust(impostor.card_path).fingerprint != rotated.fingerprint


def test_a_card_is_held_to_a_given_fingerprint(bank, shop):
    for wrong in (bank.card().fingerprint, ""):
        with pytest.raises(InputError, match="another fingerprint"):
            bank.trust(shop.card_path, wrong)
    assert not bank.peers()
    assert bank.trust(shop.card_path, shop.card().fingerprint.removeprefix("sha256:").upper()) == shop.card()


def test_names_that_differ_only_in_case_are_not_both_trusted(bank, shop, tmp_path):
    bank.trust(shop.card_path)
    with pytest.raises(InputError, match="taken for the trusted shop"):
        bank.trust(Home.init(tmp_path / "lookalike", "Shop").card_path)


@pytest.mark.parametrize(("name", "mode"), [("identity.pem", 0o644), ("node.toml", 0o666), (".", 0o777)])
def test_a_home_that_is_open_to_other_users_is_refused(shop, name, mode):
    (shop.path / name).chmod(mode)
    with pytest.raises(InputError, match="chmod"):
        Node(shop.path).start()


def test_cards_that_must_not_be_trusted(bank, shop, tmp_path):
    good = json.loads(shop.card_path.read_text())
    lapsed = Card(name="shop", certificate=certificate_of(new_identity("shop", days=-0.5)))
    for text, cause in (
        (bank.card_path.read_text(), "own name"),
        (shop.key_path.read_text(), "not a card"),
        (lapsed.model_dump_json(), "expired"),
        (json.dumps(good | {"name": "mall"}), "not the one in its certificate"),
        (json.dumps(good | {"certificate": good["certificate"] + bank.card().certificate}), "not one"),
        (json.dumps(good | {"address": "unix:/run/socket"}), "HOST:PORT"),
        (json.dumps(good | {"format": 2}), "format"),
    ):
        (tmp_path / "given.card").write_text(text)
        with pytest.raises(InputError, match=cause):
            bank.trust(tmp_path / "given.card")
    with pytest.raises(InputError, match="not a trusted peer"):
        bank.untrust("../bank")
    assert not bank.peers()


def test_a_card_survives_a_windows_editor(bank, shop, tmp_path):
    (tmp_path / "mailed").write_bytes(b"\xef\xbb\xbf" + shop.card_path.read_bytes().replace(b"\n", b"\r\n"))
    assert bank.trust(tmp_path / "mailed") == shop.card()


def uncommented_example(name):
    text = (ROOT / "configs" / f"{name}.toml").read_text()
    return re.sub(r"^# (\[|\w+ = )", r"\1", text, flags=re.MULTILINE)


@pytest.mark.parametrize("name", ["bank", "shop"])
def test_the_example_configs_are_valid_with_every_line_switched_on(name, tmp_path):
    (tmp_path / "node.toml").write_text(uncommented_example(name))
    config = Home.init(tmp_path, name).config
    assert config.offers or config.peers


def test_damaged_cards_and_configs_give_clean_errors(shop, tmp_path):
    chance = random.Random(1)
    pieces = [b"", b"A", b"z", b"9", b'"', b"\n", b"[", b"=", b"\xff", b"\0", b"\x1b", b"-1", b"[" * 2000]
    path, card = tmp_path / "damaged", Path(__file__).with_name("home_v1") / "peers" / "shop.card"
    samples = [(read_card, card.read_bytes())]
    samples += [(read_config, uncommented_example(name).encode()) for name in ("bank", "shop")]
    for read, original in samples:
        refused = 0
        for _ in range(400):
            at = chance.randrange(len(original))
            path.write_bytes(
                original[:at] + chance.choice(pieces) + original[at + chance.choice([1, 1, 9]) :]
            )
            try:
                read(path)
            except InputError as error:
                refused += 1
                assert str(error).isprintable()
        assert refused > 100


def test_a_misspelt_setting_is_named(shop):
    shop.config_path.write_text('name = "shop"\nmax_job = 3')
    with pytest.raises(InputError, match=r"max_job.*no such setting"):
        read_config(shop.config_path)


def test_finding_a_home_and_its_node(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("MPCNODE_HOME", str(shop.path))
    assert (find_home(), find_home(tmp_path)) == (shop.path, tmp_path)
    with pytest.raises(MpcError, match="mpcnode serve"):
        dial_control(shop.path)
    with pytest.raises(InputError, match="mpcnode init"):
        dial_control(tmp_path)


def test_job_records_are_locked_and_versioned(tmp_path):
    path = tmp_path / "jobs.sqlite"
    with closing(Store(path)), pytest.raises(MpcError, match="already running"):
        Store(path)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(MpcError, match="format 2"):
        Store(path)


def test_a_version_1_home_opens(tmp_path):
    node = ServedNode(tmp_path, "bank")  # for its keys
    shutil.copytree(Path(__file__).with_name("home_v1"), node.path, dirs_exist_ok=True)
    with closing(sqlite3.connect(node.path / "jobs.sqlite")) as database:
        database.executescript((node.path / "jobs.sql").read_text())
    with serving(node):
        assert node.peer("shop").fingerprint.startswith("sha256:dc20efaacb029ad9")
        assert [(job.name, job.state, job.bytes_sent) for job in node.jobs()] == [("march", "done", 1234)]


def test_a_home_that_release_0_2_0_has_used_opens_whole(tmp_path):
    """That release wrote all of it. Only the keys and the port are new."""
    node, stored = ServedNode(tmp_path, "bank"), Path(__file__).with_name("home_0_2_0")
    shutil.copytree(stored, node.path, dirs_exist_ok=True)
    config = node.home.config_path
    config.write_text(re.sub(r'listen = ".*"', 'listen = "127.0.0.1:0"', config.read_text()))
    with serving(node):
        client = Client(node.path)
        jobs = client.jobs()
        assert [(job.name, job.state) for job in jobs] == [
            ("typo", "failed"),
            ("march", "done"),
            ("customers", "done"),
        ]
        assert client.status().offers == ["customers"] and client.status().peers[0].name == "shop"
        for job in jobs[1:]:
            for key in (job.name, job.run_id):  # a fetch removes neither
                result = client.fetch(key)
                files = {path.name: path.read_bytes() for path in result.folder.iterdir()}
                assert files == {p.name: p.read_bytes() for p in (stored / "results" / job.run_id).iterdir()}
    assert (node.path / "audit.log").read_text().startswith((stored / "audit.log").read_text())
