"""Independent work in lanes, each with its own channel, OT streams and hash keys.

A lane's streams are further rounds of the parent's: they keep its Δ, and start from COTs that nothing else
gets.
Reveals: nothing. Task i runs in lane i mod lanes, so traffic follows from the public task list.
Cost: about 90,000 COTs in each direction to seed a lane.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from mpcnode.compute.party import Opening, Party, Settings
from mpcnode.net.channel import Channel, Traffic, Transport
from mpcnode.ot.transfers import Transfers, TransferSeed

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def run_lanes(party: Party, work: Callable[[Party, _Task], _Result], tasks: Sequence[_Task]) -> list[_Result]:
    """Return `work(lane, task)` for each task. Both sides pass the same number of tasks.

    A lane may be a remote worker: `work`, the tasks and the results must pickle, and `work` must not
    change its task. Inside a lane, tasks run one after another.
    """
    count = min(party.settings.lanes, len(tasks))
    host = party.host
    if host is None or count <= 1:
        return [work(party, task) for task in tasks]

    lanes = [
        _Lane(party.index, party.settings, party.declared, seed, work, tasks[number::count])
        for number, seed in enumerate(party.ot.split(count))
    ]
    transports = [host.link.open_lane(host.lanes_opened + number) for number in range(count)]
    host.lanes_opened += count
    outcomes: list[_Outcome[_Result]] = host.executor(lanes, transports, host.link.abort)
    for transport, outcome in zip(transports, outcomes, strict=True):
        transport.close()
        party.channel.traffic.sent += outcome.traffic.sent
        party.channel.traffic.received += outcome.traffic.received
        party.openings |= outcome.openings
        party.engines_used |= outcome.engines_used
    party.channel.traffic.rounds += max(outcome.traffic.rounds for outcome in outcomes)
    return [outcomes[task % count].results[task // count] for task in range(len(tasks))]


def run_in_turn(
    party: Party, work: Callable[[Party, _Task], _Result], tasks: Sequence[_Task]
) -> list[_Result]:
    """In place of `run_lanes`, for work that is too small to pay for starting lanes."""
    return [work(party, task) for task in tasks]


def run_on_threads(
    lanes: Sequence[Callable[[Transport], Any]], transports: Sequence[Transport], abort: Callable[[], None]
) -> list[Any]:
    """The default executor."""
    with ThreadPoolExecutor(len(lanes), thread_name_prefix="lane") as pool:
        futures = [pool.submit(lane, transport) for lane, transport in zip(lanes, transports, strict=True)]
        for future in as_completed(futures):
            if error := future.exception():
                abort()
                raise error
    return [future.result() for future in futures]


@dataclass
class _Outcome(Generic[_Result]):
    results: list[_Result]
    traffic: Traffic
    openings: set[Opening]
    engines_used: set[str]


@dataclass
class _Lane(Generic[_Task, _Result]):
    """Holds one-time OTs, so it must never run twice."""

    index: int
    settings: Settings
    declared: frozenset[Opening] | None
    seed: TransferSeed
    work: Callable[[Party, _Task], _Result]
    tasks: Sequence[_Task]

    def __call__(self, transport: Transport) -> _Outcome[_Result]:
        channel = Channel(transport)
        ot = Transfers(channel, self.index, self.seed)
        party = Party(self.index, channel, ot, self.settings, self.declared)
        results = [self.work(party, task) for task in self.tasks]
        return _Outcome(results, channel.traffic, party.openings, party.engines_used)
