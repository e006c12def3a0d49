"""What the tasks of one node share."""

import threading
from dataclasses import dataclass

from mpcnode.node.home.folder import Home
from mpcnode.node.peers.partners import Partners
from mpcnode.node.peers.rendezvous import Places, Rendezvous
from mpcnode.node.policy.memory import MemoryBook
from mpcnode.node.records.metrics import Metrics
from mpcnode.node.records.results import KeptResults
from mpcnode.node.records.store import Store
from mpcnode.node.uploads.inbox import Inbox
from mpcnode.node.workers.pool import Workers


@dataclass(frozen=True)
class Services:
    home: Home
    store: Store
    results: KeptResults
    metrics: Metrics
    changed: threading.Condition  # guards the states of tasks and pairings, and wakes whoever waits on one
    partners: Partners
    rendezvous: Rendezvous
    inbox: Inbox
    workers: Workers
    memory: MemoryBook
    readers: Places  # bounds how many inputs are read at once
    is_trial: bool  # then the peer belongs to the same user, who need not consent to each column
