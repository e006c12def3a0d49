"""A peer whose messages have the right sizes and the wrong contents.

A job must finish or stop with an `MpcError`. The damage is seeded; the protocols' own randomness is not.
"""

import os
import random
import threading

import pytest

from mpcnode.errors import MpcError
from mpcnode.net.channel import Channel
from tests.evidence.modes import MODES
from tests.evidence.watch import WIRING, callers
from tests.support import jobs

PATIENCE = 120
SEED = os.environ.get("NONSENSE_SEED", "0")


def flip_a_bit(chance, payload):
    damaged = bytearray(payload)
    damaged[chance.randrange(len(damaged))] ^= 1 << chance.randrange(8)
    return damaged


def random_bytes(chance, payload):
    return chance.randbytes(len(payload))


def all_ones(chance, payload):
    return b"\xff" * len(payload)


@pytest.fixture
def finishes(monkeypatch, tmp_path, earlier):
    """Runs a mode, and says whether it finished. Fails on a hang, or on any error but an `MpcError`."""
    run_job, errors = jobs.run_job, []

    def run_and_note(name, options, prepared, link, *rest):
        watchdog = threading.Timer(PATIENCE, lambda: (errors.append(TimeoutError("it hung")), link.abort()))
        watchdog.start()
        try:
            return run_job(name, options, prepared, link, *rest)
        except Exception as error:
            errors.append(error)
            raise
        finally:
            watchdog.cancel()

    def finishes(mode):
        errors.clear()
        try:
            mode.run(tmp_path, earlier)
        except MpcError:
            assert errors, "the job did not start"
        for error in errors:  # the pair raises only the first of them
            if not isinstance(error, MpcError):
                raise error
        return not errors

    monkeypatch.setattr(jobs, "run_job", run_and_note)
    return finishes


@pytest.fixture(scope="module")
def tried_alone():
    """Modes share most kinds of message, so each is damaged alone only in the first mode that has it."""
    return set()


def kind_of(stack):
    """The line that receives a message, or that asks for the opening."""
    return next(call for call in stack if not call[0].startswith((*WIRING, "opening.")))


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_nonsense_in_every_kind_of_message(mode, finishes, tried_alone, monkeypatch):
    """First every message is damaged. If that stops the job, the next run spares those that it got to.

    Then each kind is damaged alone, since earlier nonsense may leave a message with nothing to act on.
    """
    chance, receive = random.Random(f"{SEED} {mode}"), Channel._receive_frame
    spared, damaged, alone = set(), set(), None

    def receive_nonsense(channel, payload):
        receive(channel, payload)
        stack = tuple(callers())
        if kind_of(stack) == alone if alone else stack not in spared:
            damaged.add(stack)
            payload[:] = chance.choice([flip_a_bit, random_bytes, all_ones])(chance, payload)

    monkeypatch.setattr(Channel, "_receive_frame", receive_nonsense)
    while not finishes(mode):
        assert damaged - spared, "the job failed with no damage"
        spared |= damaged
    assert spared

    for alone in sorted(set(map(kind_of, damaged)) - tried_alone):
        tried_alone.add(alone)
        finishes(mode)


@pytest.mark.parametrize("junk", [None, [{}]], ids=["missing", "mistyped"])
@pytest.mark.parametrize("mode", {mode.job: mode for mode in MODES}.values(), ids=str)
def test_nonsense_in_the_facts_that_the_peer_gives_about_its_input(mode, junk, finishes, monkeypatch):
    exchange = Channel.exchange_json

    def hear_a_lie(channel, value):
        hello = exchange(channel, value)
        shape = hello["claim"]["shape"]
        shape["public"] = {} if junk is None else dict.fromkeys(shape["public"], junk)
        return hello

    monkeypatch.setattr(Channel, "exchange_json", hear_a_lie)
    is_follow_on = mode.job in ("woe-iv", "train-scorecard", "score")  # these must know the earlier run
    assert not (finishes(mode) and is_follow_on)
