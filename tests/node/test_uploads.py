"""Contributors against two served nodes: `bank` listens, and `shop` only dials out."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import mpcnode
from mpcnode import InputError, MpcError, PeerLostError, RefusedError
from mpcnode.client import party as party_commands
from mpcnode.client.carrier import Carrier
from mpcnode.client.contribution import contributions
from mpcnode.node.home.folder import Home
from mpcnode.node.uploads.envelope import BrokenSealError, Envelope
from tests.support.commands import finish, read_until, run, start
from tests.support.nodes import ServedNode, introduce, serving, until

THREE = ("bank", "shop", "telco")
IDS = {"bank": range(60), "shop": range(20, 90), "telco": range(0, 100, 2), "mall": range(0, 100, 3)}


def table(party):
    return pl.DataFrame({"id": [f"person-{number}" for number in IDS[party]]})


def common(*parties):
    return sorted(set.intersection(*({*table(party)["id"]} for party in parties)))


def ids(result):
    return sorted(result.table()["id"])


class Parties:
    def __init__(self, folder):
        self.folder = folder
        self.bank, self.shop = (
            ServedNode(folder, "bank", True, "max_upload_mb = 1"),
            ServedNode(folder, "shop"),
        )
        self.others = [ServedNode(folder, name) for name in ("telco", "mall")]
        introduce(self.bank, self.shop, *self.others)
        introduce(self.shop, *self.others)

    def __getitem__(self, party):
        return mpcnode.Client(self.folder / party)

    def upload(self, party, name, parties=THREE, **options):
        self[party].submit("psi", table(party), name=name, parties=parties, id="id", **options)

    @contextmanager
    def running(self, name, *who, parties=THREE, no_table=(), **options):
        def side(party):
            own = {} if party in no_table else {"input": table(party), "id": "id"}
            return self[party].run("psi", name=name, parties=parties, **own, **{"wait": 60} | options)

        with ThreadPoolExecutor(len(who)) as pool:
            yield [pool.submit(side, party) for party in who]

    def results(self, *arguments, **options):
        with self.running(*arguments, **options) as sides:
            return [side.result() for side in sides]

    def errors(self, *arguments, **options):
        with self.running(*arguments, **options) as sides:
            return [side.exception() for side in sides]

    def held(self, party, name):
        """The terms and sealed halves of an upload that bank holds."""
        (made,) = contributions(self.folder / party, name)
        folder = self.bank.path / "uploads" / made.terms.id
        return made.terms, {node: folder / f"{node}.upload" for node in ("bank", "shop")}

    def send(self, party, terms, halves):
        home = Home(self.folder / party)
        with Carrier(home, home.peers()["bank"]) as carrier:
            carrier.upload(terms, halves)

    def events(self, party, name):
        lines = map(json.loads, (self.folder / party / "audit.log").read_text().splitlines())
        return [line["event"] for line in lines if line.get("name") == name]


@pytest.fixture(scope="module")
def parties(tmp_path_factory):
    parties = Parties(tmp_path_factory.mktemp("parties"))
    with serving(parties.bank, parties.shop):
        yield parties


def read(paths):
    return {node: path.read_bytes() for node, path in paths.items()}


def test_four_parties_each_get_their_own_rows_and_leave_nothing_behind(parties):
    four = (*THREE, "mall")
    results = parties.results("four", *four, parties=four)
    assert [ids(result) for result in results] == [common(*four)] * 4
    assert len({result.report["run_id"] for result in results}) == 1
    bank, shop, telco, _ = (result.report for result in results)
    assert bank["bytes_sent"] == shop["bytes_received"] and bank["forwarded_bytes"] > 0
    assert telco["bytes_sent"] > 0 and telco["bytes_received"] > 0
    assert parties.events("telco", "four") == ["upload sent", "results received"]
    assert parties.events("shop", "four") == ["job started", "upload used", "upload used", "job done"]
    assert parties.events("bank", "four").count("upload removed") == 2
    assert not contributions(parties.folder / "telco", "four")


def test_two_outside_servers_bring_no_table(parties, tmp_path):
    four = (*THREE, "mall")
    cells = {"telco": ["x"] * 5 + ["rare"], "mall": ["x"] * 4 + ["y"] * 3}
    for party, values in cells.items():
        parties[party].submit("avf-clean", pl.DataFrame({"c": values}), name="out", parties=four, threshold=2)
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                lambda node: parties[node].run("avf-clean", name="out", parties=four, threshold=2), four[:2]
            )
        )
    kept = {party: parties[party].fetch("out").table("clean")["c"].to_list() for party in cells}
    assert kept == {"telco": ["x"] * 5, "mall": cells["mall"]}


def test_a_contributor_comes_first_hangs_up_and_fetches_after_restarts(parties, tmp_path):
    table("telco").write_csv(tmp_path / "c.csv")
    home = ["--home", parties.folder / "telco"]
    words = ["--name", "later", "--parties", ",".join(THREE), "--input", tmp_path / "c.csv", "--id", "id"]
    process = start("mpc", "run", "psi", *home, *words, "--out", tmp_path / "never")
    read_until(process.stderr, "bank and shop together can read")
    read_until(process.stderr, "The upload has arrived")
    assert "--name later --parties bank,shop,telco --input FILE" in read_until(process.stderr, "  mpc run")
    process.send_signal(signal.SIGINT)
    assert "The upload stands" in finish(process, 1).stderr
    (tmp_path / "c.csv").unlink()
    assert [job.state for job in parties["telco"].jobs("later")] == ["uploaded"]

    parties.bank.kill()
    parties.bank.launch().ready()
    parties.results("later", "bank", "shop")
    stored = b"".join(path.read_bytes() for path in (parties.bank.path / "uploads").glob("*/*.results"))
    assert stored and b"run_id" not in stored
    (tmp_path / "taken").touch()
    run("mpc", "fetch", "later", *home, "--out", tmp_path / "taken", status=2)
    run("mpc", "fetch", "later", *home, "--out", tmp_path / "out")
    assert sorted(pl.read_csv(tmp_path / "out" / "intersection.csv")["id"]) == common(*THREE)


def test_a_missing_contributor_fails_every_side_and_spends_no_upload(parties):
    four = (*THREE, "mall")
    parties.upload("telco", "absent", four)
    errors = parties.errors("absent", "bank", "shop", parties=four, wait=2)
    with pytest.raises(PeerLostError, match=r"No upload of mall.*The upload stands"):
        parties["telco"].fetch("absent")
    assert all(isinstance(error, PeerLostError) and "No upload of mall" in str(error) for error in errors)
    parties.results("absent", "bank", "shop", "mall", parties=four)
    assert ids(parties["telco"].fetch("absent")) == common(*four)


def test_other_options_fail_every_side_once_and_a_new_upload_mends_it(parties):
    parties.upload("telco", "other", ignore_case=True)
    errors = parties.errors("other", "bank", "shop")
    with pytest.raises(RefusedError, match="disagree on --ignore-case"):
        parties["telco"].fetch("other")
    assert all(isinstance(error, RefusedError) and "--ignore-case" in str(error) for error in errors)
    with parties.running("other", "bank", "shop") as nodes:
        until(lambda: parties["bank"].jobs("other")[0].state == "waiting")
        assert ids(parties.results("other", "telco")[0]) == common(*THREE)
    assert [ids(node.result()) for node in nodes] == [common(*THREE)] * 2
    assert not contributions(parties.folder / "telco", "other")


def test_nodes_that_name_other_contributors_both_say_so(parties):
    with parties.running("who", "shop", parties=("bank", "shop", "mall")) as (shop,):
        errors = [*parties.errors("who", "bank"), shop.exception()]
    assert all(isinstance(error, RefusedError) and "--parties" in str(error) for error in errors)


@pytest.mark.parametrize("node", ["bank", "shop"])
def test_a_half_that_is_damaged_on_disk_fails_every_side(parties, node):
    name = f"damaged-{node}"
    parties.upload("telco", name)
    path = parties.held("telco", name)[1][node]
    path.write_bytes(path.read_bytes()[:-1])
    errors = parties.errors(name, "bank", "shop")
    with pytest.raises(RefusedError, match="telco is damaged"):
        parties["telco"].fetch(name)
    assert all(isinstance(error, RefusedError) and "telco is damaged" in str(error) for error in errors)
    assert "upload refused" in parties.events(node, name)


def test_a_damaged_replayed_stolen_or_stale_upload_is_turned_away(parties, caplog):
    parties.upload("telco", "once")
    terms, paths = parties.held("telco", "once")
    halves = read(paths)
    parties.results("once", "bank", "shop")
    parties["telco"].fetch("once")
    fresh = terms.model_copy(update={"id": "0" * 32})
    stale = fresh.model_copy(update={"made_at": datetime.now(UTC) - timedelta(days=8)})
    with parties.running("once", "bank", "shop") as nodes:
        until(lambda: parties["bank"].jobs("once")[0].state == "waiting")
        for sender, sent, reason in (
            ("mall", fresh, "damaged"),
            ("telco", fresh, "damaged"),
            ("telco", stale, "over 7 days old"),
            ("telco", terms, "each serves only once"),
        ):
            with pytest.raises(RefusedError, match=reason):
                parties.send(sender, sent, halves)
        until(lambda: caplog.text.count("goes on waiting. The upload of telco has been sent before") == 2)
        parties.results("once", "telco")
    assert [ids(node.result()) for node in nodes] == [common(*THREE)] * 2


def test_a_carrier_cannot_use_the_other_nodes_half_twice(parties):
    parties.upload("telco", "twice")
    terms, paths = parties.held("telco", "twice")
    halves = read(paths)
    parties.results("twice", "bank", "shop")
    parties["telco"].fetch("twice")
    (parties.bank.path / "uploads" / "spent" / terms.id).unlink()  # as after restoring a backup
    parties.send("telco", terms, halves)
    assert all("each serves only once" in str(error) for error in parties.errors("twice", "bank", "shop"))


def test_only_its_reader_opens_a_half_and_only_its_owner_reaches_an_upload(parties):
    parties.upload("telco", "sealed")
    terms, paths = parties.held("telco", "sealed")
    half, card = paths["shop"].read_bytes(), Home(parties.folder / "telco").card()
    keys = {node.name: node.home.key_path.read_bytes() for node in (parties.bank, parties.shop)}
    assert b"psi" in Envelope("upload", terms, "telco", "shop").open(half, card, keys["shop"])
    for envelope, key in (
        (Envelope("upload", terms, "telco", "shop"), keys["bank"]),
        (Envelope("results", terms, "telco", "shop"), keys["shop"]),
        (Envelope("upload", terms.model_copy(update={"name": "x"}), "telco", "shop"), keys["shop"]),
    ):
        with pytest.raises(BrokenSealError):
            envelope.open(half, card, key)
    mall = Home(parties.folder / "mall")
    with Carrier(mall, mall.peers()["bank"]) as carrier, pytest.raises(RefusedError, match="no longer holds"):
        carrier.remove(terms.id)
    assert [job.state for job in parties["telco"].cancel("sealed")] == ["cancelled"]
    assert not paths["shop"].exists()


def test_damaged_results_are_not_written(parties):
    parties.upload("telco", "forged")
    folder = parties.held("telco", "forged")[1]["bank"].parent
    parties.results("forged", "bank", "shop")
    (folder / "shop.results").write_bytes((folder / "bank.results").read_bytes())
    with pytest.raises(MpcError, match="damaged or forged"):
        parties["telco"].fetch("forged")


def test_untrusted_keys_and_oversized_uploads_are_refused(parties, tmp_path):
    stranger = ServedNode(tmp_path, "telco")
    with pytest.raises(InputError, match="telco does not trust bank"):
        mpcnode.Client(stranger.path).submit("psi", table("telco"), name="x", parties=THREE, id="id")
    for node in (parties.bank, parties.shop):
        stranger.home.trust(node.home.card_path)
    with pytest.raises(RefusedError, match="bank refuses this node's certificate"):
        mpcnode.Client(stranger.path).submit("psi", table("telco"), name="x", parties=THREE, id="id")
    assert not any((stranger.path / "contributions").iterdir())
    (error,) = parties.errors("x", "bank", parties=("bank", "shop", "nobody"))
    assert isinstance(error, InputError) and "does not trust nobody" in str(error)
    with pytest.raises(RefusedError, match="at most 1 MB"):
        parties["telco"].submit("psi", pl.DataFrame({"id": range(45_000)}), name="x", parties=THREE, id="id")


def test_one_party_alone_gets_the_result_and_a_stopped_job_gives_none(parties):
    for receiver in THREE:
        results = parties.results(f"to-{receiver}", *THREE, result_to=receiver)
        assert [bool(result.report["files"]) for result in results] == [party == receiver for party in THREE]

    def side(party):
        given = {"id": "id", "features": "all", "min_matches": 50, "name": "few", "parties": THREE}
        return parties[party].run("psi-bucketize", table(party).with_row_index("n"), **given)

    with ThreadPoolExecutor(3) as pool:
        errors = [side.exception() for side in [pool.submit(side, party) for party in THREE]]
    assert [error.exit_code for error in errors] == [2, 2, 3] and "spent" in str(errors[2])


def test_the_nodes_hear_of_an_earlier_damaged_upload_and_of_an_untrusted_key(parties, tmp_path, caplog):
    parties.upload("telco", "told")
    terms, paths = parties.held("telco", "told")
    halves = read(paths)
    parties["telco"].cancel("told")
    with pytest.raises(RefusedError, match="damaged"):
        parties.send("telco", terms.model_copy(update={"id": "1" * 32}), halves)
    stranger, four = ServedNode(tmp_path, "mall"), (*THREE, "mall")
    for node in (parties.bank, parties.shop):
        stranger.home.trust(node.home.card_path)
    with parties.running("told", "bank", "shop", parties=four) as nodes:
        until(lambda: caplog.text.count("The upload of telco is damaged") == 2)
        with pytest.raises(RefusedError, match="refuses this node's certificate"):
            mpcnode.Client(stranger.path).submit("psi", table("mall"), name="told", parties=four, id="id")
        until(lambda: caplog.text.count("both nodes must trust the current card of mall") == 2)
        parties["bank"].cancel("told")
    assert all(node.exception() for node in nodes)


def test_checking_peers_passes_for_and_from_a_contributor(parties):
    for home in ("bank", "shop", "telco"):
        checks = [
            check for peer in party_commands.peers(parties.folder / home, True).peers for check in peer.checks
        ]
        assert checks and all(check.ok for check in checks), checks


def test_an_upload_that_the_memory_would_not_hold_is_refused(tmp_path):
    bank = ServedNode(tmp_path, "bank", True, "max_memory_mb = 100")
    shop, telco = ServedNode(tmp_path, "shop"), ServedNode(tmp_path, "telco")
    introduce(bank, shop, telco)
    introduce(shop, telco)
    with serving(bank), pytest.raises(RefusedError, match="too little memory free for the upload"):
        many = pl.select(id=pl.int_range(700_000))
        mpcnode.Client(telco.path).submit("psi", many, name="x", parties=THREE, id="id")
