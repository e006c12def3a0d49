"""Every bit that a party receives under a pad is uniform, given all else that the party knows.

Whole jobs cannot show a pad that is used twice, since what it covers is a share and looks random itself. So
each building block runs many times on the same inputs and over ideal COTs, with all that one party knows
held fixed. A reused pad, a bare correction or a stray share makes the bits that it receives linearly
dependent.
"""

import numpy as np
import pytest

from mpcnode.compute.circuits import evaluate
from mpcnode.compute.party import OWNERS, Party, Settings
from mpcnode.compute.shares import Bits, Ints
from mpcnode.crypto.aes import Prg
from mpcnode.crypto.clos import Clos
from mpcnode.crypto.crhash import PadHash
from mpcnode.net.channel import Channel
from mpcnode.net.memory import run_pair
from mpcnode.ot import products
from mpcnode.ot.transfers import Transfers
from mpcnode.protocols.buckets import Tally
from mpcnode.protocols.comparisons import ComparableKeys
from mpcnode.protocols.equality import start_equality
from mpcnode.protocols.multiply import Factor
from mpcnode.protocols.one_hot import put_at
from mpcnode.protocols.permute import Route
from mpcnode.protocols.segments import copy_segments
from mpcnode.protocols.translation import translate
from tests.evidence.senders import PADDED
from tests.evidence.watch import speaker

# Eight of everything, so that no byte has spare bits.
FLAGS = np.array([1, 0, 0, 1, 1, 1, 0, 1], np.uint8)
VALUES = np.array([3, 0, 1, 2, 2, 1, 0, 3], np.uint8)
ROWS = VALUES[:, None]
ORDERS = np.tile([2, 0, 1], (8, 1))
SPARE_RUNS = 40  # independent bits look dependent with a chance of 2^-40


class IdealCots:
    """One end of a stream. The watched end is the same in every run; its peer's secret is new."""

    def __init__(self, sender, index, watched, run):
        self._known, self._choices = (Prg(bytes([sender, use] * 8)) for use in range(2))
        self.delta = Prg(b"the watched side").blocks(1)[0]
        if sender == watched:
            self._choices = Prg(run.to_bytes(16))
        else:
            self.delta = Prg((~run).to_bytes(16, signed=True)).blocks(1)[0]
        self.delta[0] |= 1
        self.hash = PadHash(Prg(bytes([sender, 2] * 8)))
        self._sender_is_watched, self._is_watched = sender == watched, index == watched

    def take(self, count):
        blocks, choices = self._known.blocks(count), self._choices.flags(count)
        blocks[:, 0] = blocks[:, 0] << 1 | (0 if self._sender_is_watched else choices)
        return blocks if self._is_watched else blocks ^ choices[:, None] * self.delta

    def stream(self, count, consume):
        consume(self.take(count), 0)


class Listener(Channel):
    def __init__(self, transport):
        super().__init__(transport)
        self.senders, self.heard = set(), b""

    def _send_frame(self, payload):
        self.senders.add(speaker())
        super()._send_frame(payload)

    def _receive_frame(self, payload):
        super()._receive_frame(payload)
        self.heard += bytes(payload[::16] if speaker() == "yao.next" else payload)  # a byte a garbled row


def views(protocol, watched, runs):
    """The two sides' channels after each run."""

    def side(index, link):
        transport, channels = link.open_lane(0), []
        for run in runs:
            channels.append(Listener(transport))
            ot = Transfers(channels[-1], index)
            ot._sender, ot._receiver = (IdealCots(each, index, watched, run) for each in (index, 1 - index))
            ot._coin = Prg(b"the same outcome")
            prg = Prg(b"its own coins..." if index == watched else None)
            protocol(Party(index, channels[-1], ot, Settings(engine="gmw"), None, prg=prg))
        return channels

    return run_pair(side)


def dependent_bits(protocol, watched):
    """How far the bits that the watched party receives fall short of full rank."""
    first = views(protocol, watched, [0])[watched][0].heard
    bits, basis = 8 * len(first), {}
    for channel in views(protocol, watched, range(1, bits + SPARE_RUNS))[watched]:
        row = int.from_bytes(channel.heard) ^ int.from_bytes(first)
        while row and row.bit_length() in basis:
            row ^= basis[row.bit_length()]
        basis[row.bit_length()] = row
    return bits - len(basis.keys() - {0})


def own(party, owner, private):
    return private if party.index == owner else None


def xor_products(party):
    for _ in range(2):
        products.xor_product(party.ot, 0, own(party, 0, FLAGS), own(party, 1, ROWS), 2)


def weighted_sums(party):
    weights = np.stack([VALUES, FLAGS], axis=1)
    products.sum_product(party.ot, 1, own(party, 1, FLAGS), own(party, 0, weights), 3, columns=2)


def two_layers(x, y):
    """Gates that share their left wire, and gates that share their right one."""
    first = Bits.join([x[0] & y[0], x[0] & y[1], x[1] & y[0]])
    return first[:2] & first[2]


def gmw(party):
    evaluate(party, two_layers, *(Bits.from_values(party, values, 2) for values in (VALUES, VALUES[::-1])))


def yao(party):
    party.settings = Settings(engine="yao")
    evaluate(party, lambda x: x[0] & x[1] & x[2], Bits.from_values(party, VALUES + 4 * FLAGS, 3))


def equality(party):
    start_equality(party, 0, 8, 6).compare_given(ROWS)


def there_and_back(party):
    route = Route(party, 0, own(party, 0, ORDERS), back_width=1)
    route.back(route.forward(np.tile(FLAGS[:3, None], (8, 1, 1)), 1))


def permuted_sums(party):
    Route(party, 0, own(party, 0, ORDERS)).forward_sums(ORDERS, 2)


def translated(party):
    translate(party, 0, own(party, 0, np.array([1, 2, 0])), ROWS[:3], Clos(3, 3, ()))


def compared_twice(party):
    keys = ComparableKeys(party, Bits.from_values(party, VALUES, 2))
    for _ in range(2):
        keys.less_than(np.arange(8), np.arange(8)[::-1])


def segments(party):
    copy_segments(party, 0, own(party, 0, FLAGS), ROWS, 2)


def kept_cots(party):
    factor = Factor(party, Bits.from_values(party, VALUES, 2))
    for _ in range(2):
        factor.times(Ints(party.index, VALUES, 2))


def sums_by_bucket(party):
    tally = Tally(party, FLAGS[None], 2, 3)
    for _ in range(2):
        tally.sums(Ints(party.index, VALUES, 3))


def row_at_a_place(party):
    marks = np.tile(FLAGS, (2, 1)) ^ np.eye(2, 8, dtype=np.uint8) * party.index
    put_at(party, marks, ROWS[:2])


PROTOCOLS = [
    xor_products,
    weighted_sums,
    gmw,
    yao,
    equality,
    there_and_back,
    permuted_sums,
    translated,
    compared_twice,
    segments,
    kept_cots,
    sums_by_bucket,
    row_at_a_place,
]


@pytest.mark.parametrize("watched", OWNERS)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_what_a_party_receives_is_uniform(protocol, watched):
    assert dependent_bits(protocol, watched) == 0


def test_these_protocols_send_every_kind_of_padded_message():
    channels = [side[0] for protocol in PROTOCOLS for side in views(protocol, 0, [0])]
    assert set().union(*(channel.senders for channel in channels)) == PADDED | {"opening._peer_shares"}


def test_a_planted_second_use_of_a_pad_is_found():
    def two_messages_under_one_pad(party):
        if party.index:
            pads = np.bitwise_xor(*products.offer_pads(party.ot, 8, 1))
            products.send_packed(party.ot, np.vstack([pads ^ ROWS, pads ^ ROWS[::-1]]), 2)
        else:
            products.choose_pads(party.ot, FLAGS, 1)
            products.receive_packed(party.ot, 16, 2)

    assert dependent_bits(two_messages_under_one_pad, 0) == 16
