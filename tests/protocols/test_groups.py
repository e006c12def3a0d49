import numpy as np
import pytest

from mpcnode.compute.shares import Bits
from mpcnode.protocols import groups, radix
from tests.support.parties import run_parties


def firsts(numbers, ranks):
    def protocol(party):
        shares = (
            Bits.private(party, 0, numbers, 6, len(numbers)),
            Bits.private(party, 1, ranks, 3, len(ranks)),
        )
        return groups.first_in_group(party, *shares), party.channel.traffic.sent

    (first, sent), (second, other_sent) = run_parties(protocol)
    return first ^ second, (sent, other_sent)


@pytest.mark.parametrize("count", [1, 2, 3, 256, 301])
def test_the_lowest_rank_wins_and_then_the_earlier_row(count):
    dice = np.random.default_rng(count)
    numbers, ranks = dice.integers(min(count, 64), size=count), dice.integers(8, size=count)
    best = {}
    for row in sorted(range(count), key=ranks.__getitem__):
        best.setdefault(numbers[row], row)
    assert np.flatnonzero(firsts(numbers, ranks)[0]).tolist() == sorted(best.values())


def test_neither_the_traffic_nor_the_opened_orders_show_the_groups(monkeypatch):
    orders, order_of = [], radix.order_from_destinations
    monkeypatch.setattr(
        radix, "order_from_destinations", lambda places: orders.append(places) or order_of(places)
    )
    rows = np.arange(400)
    assert firsts(rows * 0, rows * 0)[1] == firsts(rows % 64, rows % 8)[1]
    assert len(orders) == 6 and all(abs(np.corrcoef(rows, places)[0, 1]) < 0.3 for places in orders)
