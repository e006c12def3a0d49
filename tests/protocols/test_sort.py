from collections import Counter

import numpy as np
import pytest

from mpcnode.compute.party import Settings
from mpcnode.compute.shares import Bits
from mpcnode.protocols import sort
from tests.support.parties import run_parties
from tests.support.sharing import random_values, xor_shares


@pytest.mark.parametrize("settings", [{"engine": "gmw"}, {"engine": "yao"}, {"link": "far"}])
def test_rows_follow_their_keys_from_the_highest_down(settings):
    rng = np.random.default_rng(1)
    cases = []
    for count, width, size in [(0, 4, 2), (1, 4, 2), (2, 1, 1), (33, 64, 0), (200, 2, 5), (700, 11, 3)]:
        keys, rows = random_values(rng, width, count), rng.integers(0, 256, (count, size), np.uint8)
        cases.append((keys, rows, width, xor_shares(rng, keys), xor_shares(rng, rows)))

    def side(party):
        return [
            sort.sort_descending(
                party, Bits.from_values(party, keys[party.index], width), rows[party.index], "s"
            )
            for _, _, width, keys, rows in cases
        ]

    for (keys, rows, *_), a, b in zip(cases, *run_parties(side, **settings), strict=True):
        found_keys, found_rows = (a[0].to_values() ^ b[0].to_values()).tolist(), a[1] ^ b[1]
        assert found_keys == sorted(keys.tolist(), reverse=True)
        assert Counter(zip(found_keys, map(bytes, found_rows), strict=True)) == Counter(
            zip(keys.tolist(), map(bytes, rows), strict=True)
        )


@pytest.mark.parametrize("held", [sort.HeldRows(0, 0, 6000), sort.HeldRows(1, 3000, 8000), sort.NONE_HELD])
def test_a_large_table_of_wide_rows_of_which_one_party_may_hold_some(held):
    rng = np.random.default_rng(4)
    rows = rng.integers(0, 256, (9000, 100), np.uint8)
    keys, shares = xor_shares(rng, rows[:, 0].astype(np.uint64)), xor_shares(rng, rows)
    shares[held.holder][held.start : held.stop] = rows[held.start : held.stop]
    shares[1 - held.holder][held.start : held.stop] = 0

    def side(party):
        own = Bits.from_values(party, keys[party.index], 8)
        found = sort.sort_descending(party, own, shares[party.index], "s", held)
        return found[0].to_values(), found[1], party.channel.traffic.sent

    a, b = run_parties(side)
    found = a[1] ^ b[1]
    assert (a[0] ^ b[0]).tolist() == found[:, 0].tolist() == sorted(rows[:, 0], reverse=True)
    assert Counter(map(bytes, found)) == Counter(map(bytes, rows))
    assert 0.7 < (a[2] + b[2]) / (3e6 + sort.sort_bytes(Settings(), 9000, 8, 100, held)) < 1.3


@pytest.mark.parametrize("keys", [[5, 5, 5], [1, 2, 3]])
def test_the_opened_order_is_uniform_whatever_the_keys(keys, monkeypatch):
    orders, quicksort = [], sort._quicksort

    def recording(*arguments):
        order = quicksort(*arguments)
        orders.append(tuple(order))
        return order

    def side(party):
        for _ in range(120):
            sort.sort_descending(
                party, Bits.public(party, np.array(keys), 3), np.zeros((3, 1), np.uint8), "s"
            )

    monkeypatch.setattr(sort, "_quicksort", recording)
    run_parties(side)
    assert len(set(orders)) == 6  # a uniform order misses one with probability 2e-9


@pytest.mark.parametrize(("budget", "most_passes"), [(0, 60), (3 * 20_000, 16)])
def test_more_pivots_mean_fewer_passes(budget, most_passes):
    keys, passes = np.random.default_rng(2).permutation(20_000), []

    def is_after(these, pivots):
        passes.append(len(these))
        return keys[these] > keys[pivots]

    assert np.array_equal(sort._quicksort(len(keys), is_after, budget), np.argsort(keys))
    assert len(passes) <= most_passes
    assert budget or sum(passes) < 1.05 * len(keys) * np.log2(len(keys))


@pytest.mark.parametrize("chance", [0, 0.5, 1])
def test_answers_that_conflict_still_end_in_a_permutation(chance):
    rng = np.random.default_rng(3)
    for count in (300, 4200):  # the larger is split at a sample first
        order = sort._quicksort(count, lambda these, _: rng.random(len(these)) < chance, 4096)
        assert sorted(order) == list(range(count))
