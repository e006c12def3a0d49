"""The ε that each partner has spent against each offer. It is on disk before the run starts.

The ledger is a file of its own, so that `mpcnode budget` works whether or not the node runs.
"""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from mpcnode.errors import InputError, MpcError
from mpcnode.node.home.folder import Home
from mpcnode.node.records.audit import audit, now
from mpcnode.node.records.failures import OpenRefusalError

FORMAT = 1

_SCHEMA = """
CREATE TABLE charges (offer TEXT, peer TEXT, job TEXT, epsilon REAL, rerun_key TEXT, charged_at TEXT)
"""
_DIGITS = 9  # so that thirty runs at 0.1 fit a budget of 3


class OverBudgetError(OpenRefusalError):
    """The request is refused, like one that the offer does not cover."""


@dataclass(frozen=True)
class Account:
    offer: str
    peer: str
    runs: int  # those that were charged
    spent: float
    budget: float | None  # None if there is no limit, or no such offer any more


class Ledger:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._path = home.path / "budget.sqlite"

    def charge(self, offer: str, peer: str, job: str, epsilon: float, rerun_key: str | None) -> None:
        """Runs with one `rerun_key` draw the same noise, so only the first is charged."""
        with self._transaction() as database:
            query = "SELECT 1 FROM charges WHERE offer = ? AND peer = ? AND rerun_key = ?"
            if (
                offer in self._home.config.offers
                and database.execute(query, (offer, peer, rerun_key)).fetchone()
            ):
                return
            self._check(database, offer, peer, epsilon)
            row = (offer, peer, job, epsilon, rerun_key, now())
            database.execute("INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?)", row)
        audit(self._home.path, "budget charged", name=offer, peer=peer, job=job, epsilon=epsilon)

    def check(self, offer: str, peer: str, epsilon: float) -> None:
        """Refuse what `charge` would, but charge nothing."""
        with self._transaction() as database:
            self._check(database, offer, peer, epsilon)

    def accounts(self) -> list[Account]:
        """One for each partner of each offer, and for any that has spent against an earlier offer."""
        offers = self._home.config.offers
        totals = {(name, peer): (0, 0.0) for name, offer in offers.items() for peer in offer.peers}
        with self._transaction() as database:
            query = "SELECT offer, peer, count(*), sum(epsilon) FROM charges GROUP BY offer, peer"
            totals |= {(offer, peer): (runs, spent) for offer, peer, runs, spent in database.execute(query)}
        budgets = {name: o.epsilon_budget for name, o in offers.items() if math.isfinite(o.epsilon_budget)}
        return [
            Account(offer, peer, runs, round(spent, _DIGITS), budgets.get(offer))
            for (offer, peer), (runs, spent) in sorted(totals.items())
        ]

    def reset(self, peer: str, offer: str | None = None) -> list[Account]:
        """Forget what a partner has spent, against one offer or all. Returns those accounts as they were."""
        chosen = [a for a in self.accounts() if a.peer == peer and offer in (None, a.offer)]
        if not chosen:
            where = f" against {offer!r}" if offer else ""
            raise InputError(f"{peer!r} has no budget{where}. `mpcnode budget` lists them.")
        with self._transaction() as database:
            for account in chosen:
                audit(self._home.path, "budget reset", name=account.offer, peer=peer, spent=account.spent)
                database.execute("DELETE FROM charges WHERE offer = ? AND peer = ?", (account.offer, peer))
        return chosen

    def _check(self, database: sqlite3.Connection, offer: str, peer: str, epsilon: float) -> None:
        if (terms := self._home.config.offers.get(offer)) is None:
            raise OverBudgetError("It has just withdrawn that offer.")
        query = "SELECT epsilon FROM charges WHERE offer = ? AND peer = ?"
        spent = math.fsum(charged for (charged,) in database.execute(query, (offer, peer)))
        if round(spent + epsilon, _DIGITS) > terms.epsilon_budget:
            raise OverBudgetError(
                f"This run needs ε = {epsilon:g}, and you have spent {spent:g} of your privacy budget of "
                f"{terms.epsilon_budget:g} for {offer}. Its owner can raise epsilon_budget, or reset what "
                "you have spent with `mpcnode budget --reset`."
            )

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._path.touch(mode=0o600)
        try:
            with closing(sqlite3.connect(self._path, timeout=30, isolation_level=None)) as database:
                database.executescript("PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE;")
                version = database.execute("PRAGMA user_version").fetchone()[0]
                if version == 0:
                    database.execute(_SCHEMA)
                    database.execute(f"PRAGMA user_version = {FORMAT}")
                elif version != FORMAT:
                    raise MpcError(
                        f"{self._path} is in format {version}, and this version reads {FORMAT}. "
                        "Upgrade mpcnode."
                    )
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise MpcError(f"{self._path} cannot be used: {error}. Check the disk, or restore it.") from None
