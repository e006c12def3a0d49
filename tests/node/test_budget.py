"""An offer's privacy budget."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from mpcnode.errors import InputError, MpcError
from mpcnode.node.home.folder import Home
from mpcnode.node.policy.budget import Ledger, OverBudgetError
from tests.support.commands import run
from tests.support.nodes import ServedNode, introduce, serving


def offer(name, budget="", terms="epsilon = 2", runs=100):
    return f"""
[offers.{name}]
input = "table.csv"
peers = ["shop", "mall"]
runs_per_day = {runs}
{f"epsilon_budget = {budget}" if budget != "" else ""}
[offers.{name}.jobs.swap]
features = "all"
{terms}
"""


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nodes")
    offers = [
        offer("fresh", 5, runs=3),
        offer("repeated", 4),
        offer("open", 0, "one_of = { exact = [false, true] }\nepsilon = 2"),
    ]
    bank, shop = ServedNode(folder, "bank", True, "".join(offers)), ServedNode(folder, "shop")
    (bank.path / "table.csv").write_text("seed 1")
    introduce(bank, shop)
    with serving(bank, shop) as nodes:
        yield nodes


def ask(shop, dataset, text="1\n", **options):
    return shop.submit(text=text, peer_dataset=dataset, options={"epsilon": 2} | options).wait()


def spent(bank, dataset):
    accounts = json.loads(run("mpcnode", "budget", "--home", bank.path, "--offer", dataset, "--json").stdout)
    return {account["peer"]: account["spent"] for account in accounts}


def test_a_failed_run_is_not_refunded_and_a_reset_works_at_once(pair):
    bank, shop = pair
    assert [ask(shop, "fresh").exit_code, ask(shop, "fresh", fault="crash").exit_code] == [0, 1]
    refused = ask(shop, "fresh")
    assert refused.exit_code == 3 and "spent 4 of your privacy budget of 5" in refused.message
    assert spent(bank, "fresh") == {"mall": 0, "shop": 4}
    run("mpcnode", "budget", "--home", bank.path, "--reset", "shop", "--offer", "fresh")
    assert ask(shop, "fresh").exit_code == 0  # the third of the day: the refusal was none
    events = [line["event"] for line in bank.audit() if line.get("name") == "fresh"]
    assert [event for event in events if not event.startswith("job")] == [
        *["budget charged"] * 2,
        "request refused",
        "budget reset",
        "budget charged",
    ]


def test_a_rerun_is_free_only_if_neither_side_has_changed(pair):
    bank, shop = pair
    texts = ("seed A", "seed A", "seed B", "seed A", "seed C")
    assert [ask(shop, "repeated", text).exit_code for text in texts] == [0, 0, 0, 0, 3]
    assert ask(shop, "repeated", "seed C", fault="rerun").exit_code == 3  # claims to be A
    (bank.path / "table.csv").write_text("seed 2")
    assert ask(shop, "repeated", "seed A").exit_code == 3


def test_exact_figures_need_the_offer_to_list_them(pair):
    _, shop = pair
    assert "--exact to be left out" in ask(shop, "repeated", exact=True).message
    assert [ask(shop, "open", exact=exact).exit_code for exact in (True, False)] == [0, 3]


@pytest.fixture
def home(tmp_path):
    return ServedNode(tmp_path, "bank", settings=offer("customers", 3) + offer("usual")).home


def test_charges_at_once_never_pass_the_budget_and_last(home):
    def is_admitted(_):
        try:
            Ledger(home).charge("customers", "shop", "swap", 0.3, None)
        except OverBudgetError:
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(is_admitted, range(14))) == 10
    accounts = [(a.offer, a.peer, a.spent, a.budget) for a in Ledger(Home(home.path)).accounts()]
    assert accounts[:3] == [
        ("customers", "mall", 0, 3),
        ("customers", "shop", 3, 3),
        ("usual", "mall", 0, 30),
    ]
    with pytest.raises(InputError, match="has no budget"):
        Ledger(home).reset("shpo")


def test_a_ledger_that_cannot_be_read_admits_nothing(home):
    with closing(sqlite3.connect(home.path / "budget.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(MpcError, match="Upgrade"):
        Ledger(home).charge("customers", "shop", "swap", 1, None)
    (home.path / "budget.sqlite").write_text("damaged" * 100)
    with pytest.raises(MpcError, match="restore"):
        Ledger(home).charge("customers", "shop", "swap", 1, None)
