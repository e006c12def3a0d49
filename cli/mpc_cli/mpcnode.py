"""The operator's command: make a node, say whom it trusts, and run it."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mpc_cli.common import PATH, SETTINGS, Group, home_flag, json_flag
from mpc_cli.display import aligned, show, show_json, tell
from mpc_cli.failures import run_command
from mpcnode.node.home.access import find_home
from mpcnode.tables.spill import forbid_spilling
from mpcnode.version import VERSION

if TYPE_CHECKING:
    from mpcnode.node.home.folder import Home
    from mpcnode.node.home.identity import Card

_EXAMPLE = """\b
Example, where only the bank opens a port:
  mpcnode init  --home A --name bank --listen 127.0.0.1:7401
  mpcnode init  --home B --name shop
  mpcnode trust --home A B/shop.card
  mpcnode trust --home B A/bank.card
  mpcnode serve --home A    # and likewise B"""


@click.group(cls=Group, context_settings=SETTINGS, epilog=_EXAMPLE)
@click.version_option(VERSION)
def mpcnode() -> None:
    """Set up and run your organisation's node. Analysts then use `mpc`."""


@mpcnode.command()
@home_flag
@click.option("--name", required=True, metavar="NAME", help="What partners will call this node.")
@click.option(
    "--listen", metavar="HOST:PORT", help="Where peers connect. Without it, the node only dials out."
)
@click.option("--advertise", metavar="HOST:PORT", help="What peers dial, if that is not --listen.")
def init(home: Path | None, name: str, listen: str | None, advertise: str | None) -> None:
    """Make a node's key, certificate, node.toml and card."""
    from mpcnode.node.home.folder import Home

    made = Home.init(find_home(home), name, listen, advertise)
    show(f"Made the node {name} in {made.path}.")
    _show_card(made.card())
    show(f"Give {made.card_path} to your partner. It is public.")


@mpcnode.command()
@home_flag
@click.argument("card", type=PATH)
@click.option("--fingerprint", metavar="SHA256", help="Trust the card only if this is its fingerprint.")
def trust(home: Path | None, card: Path, fingerprint: str | None) -> None:
    """Trust a partner's CARD, or take its new address or key."""
    trusted = _open(home).trust(card, fingerprint)
    show(f"Now trusting {trusted.name}.")
    _show_card(trusted)
    if fingerprint is None:
        show(f"Confirm the fingerprint with {trusted.name} over another channel, such as the telephone.")


@mpcnode.command()
@home_flag
@click.argument("name")
def untrust(home: Path | None, name: str) -> None:
    """Stop trusting a partner, and end its jobs."""
    _open(home).untrust(name)
    show(f"No longer trusting {name}.")


@mpcnode.command()
@home_flag
def rotate(home: Path | None) -> None:
    """Replace this node's key and certificate."""
    node = _open(home)
    card = node.rotate()
    show(f"{card.name} has a new key.")
    _show_card(card)
    show(f"Each partner must trust the new {node.card_path} before it next connects.")


@mpcnode.command()
@home_flag
def serve(home: Path | None) -> None:
    """Run the node. SIGTERM lets running jobs finish first."""
    from mpcnode.node import process

    process.serve(find_home(home))


@mpcnode.command()
@home_flag
@click.option("--reset", metavar="PARTNER", help="Forget what this partner has spent.")
@click.option("--offer", metavar="NAME", help="Only this offer.")
@json_flag
def budget(home: Path | None, reset: str | None, offer: str | None, as_json: bool) -> None:
    """Show or reset the ε that each partner has spent against each offer."""
    from mpcnode.node.policy.budget import Ledger

    ledger = Ledger(_open(home))
    for account in ledger.reset(reset, offer) if reset is not None else ():
        tell(f"Reset {account.peer}, which had spent {account.spent:g} against {account.offer}.")
    accounts = [account for account in ledger.accounts() if offer in (None, account.offer)]
    if as_json:
        show_json([asdict(account) for account in accounts])
    elif accounts:
        rows = [
            (a.offer, a.peer, a.runs, f"{a.spent:g}", "none" if a.budget is None else f"{a.budget:g}")
            for a in accounts
        ]
        show(*aligned([("OFFER", "PARTNER", "RUNS", "SPENT", "BUDGET"), *rows]))
    else:
        show(f"This node has no offer{f' {offer!r}' if offer else ''}.")


@mpcnode.command("add-analyst")
@home_flag
@click.argument("name")
@click.option("--out", type=PATH, metavar="FOLDER", required=True, help="A new folder for the analyst's key.")
@click.option("--address", metavar="HOST:PORT", help="What they dial, if not `control` of node.toml.")
def add_analyst(home: Path | None, name: str, out: Path, address: str | None) -> None:
    """Let an analyst on another host use this node."""
    card = _open(home).add_analyst(name, out, address)
    show(f"Added the analyst {name}.")
    _show_card(card)
    show(f"Hand them {out} in private: it holds their key. They give it to `mpc` as --home.")


@mpcnode.command("remove-analyst")
@home_flag
@click.argument("name")
def remove_analyst(home: Path | None, name: str) -> None:
    """Withdraw an analyst's access."""
    _open(home).remove_analyst(name)
    show(f"Removed the analyst {name}.")


def _open(home: Path | None) -> "Home":
    from mpcnode.node.home.folder import Home

    return Home(find_home(home))


def _show_card(card: "Card") -> None:
    show(f"  fingerprint  {card.fingerprint}", f"  expires      {card.expires:%Y-%m-%d}")
    if card.address:
        show(f"  address      {card.address}")
    if warning := card.expiry_warning():
        tell(f"Warning: {warning}")


def main() -> None:
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # a node forks only to start another program
    forbid_spilling()
    run_command(mpcnode)
