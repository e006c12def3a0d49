import numpy as np
import pytest

from mpcnode.crypto.packing import rows_to_values, values_to_rows
from mpcnode.protocols import candidates
from mpcnode.protocols.candidates import NO_KEY, Blocking, find_candidates, look_up
from mpcnode.protocols.hamming import weighted_ones
from tests.support.parties import run_parties


@pytest.mark.parametrize("receiver", [0, 1])
def test_each_row_gets_its_first_hits_and_sees_only_noise(monkeypatch, receiver):
    dice = np.random.default_rng(receiver)
    blocking = Blocking(receiver, (300, 200), keys=5, candidates=2)
    keys = [
        np.column_stack([dice.permutation(600)[:rows] for _ in range(5)]).astype(np.uint64)
        for rows in blocking.rows
    ]
    keys[1][:20, 1:3] = keys[0][:20, 1:3] = 600 + np.arange(20)[:, None]  # two hits on one row
    seen, open_bits = [], candidates.open_bits
    monkeypatch.setattr(
        candidates, "open_bits", lambda *args: seen.append(shown := open_bits(*args)) or shown
    )

    def protocol(party):
        numbers = values_to_rows(np.arange(blocking.rows[party.index]), 9)
        payload = None if party.index == receiver else numbers
        return find_candidates(party, blocking, keys[party.index], payload, 9, "pointers")

    first, second = shares = run_parties(protocol)
    numbers = rows_to_values(first.payload ^ second.payload).astype(int)
    found = np.where(first.member ^ second.member, numbers, -1)[shares[receiver].bin_of_item].reshape(-1, 2)
    for own, candidates_found in zip(keys[receiver], found.tolist(), strict=True):
        _, rows = np.nonzero(((keys[1 - receiver] == own) & (own != NO_KEY)).T)
        first_of_label = {}
        for row in rows.tolist():
            first_of_label.setdefault(row % 2**candidates.LABEL_BITS, row)
        assert candidates_found == [*first_of_label.values(), -1, -1][:2]

    (pointers,) = (shown for shown in seen if shown is not None)
    assert len(set(pointers.tolist())) == len(pointers)
    for group in (found.T.ravel() < 0, found.T.ravel() >= 0):
        assert np.bitwise_count(pointers[group]).mean() == pytest.approx(blocking.pointer_bits / 2, abs=2.5)


def test_a_row_without_keys_is_no_candidate_even_if_a_filler_equals_its_pointer(monkeypatch):
    monkeypatch.setattr(Blocking, "pointer_bits", 8)
    blocking = Blocking(0, (50, 50), keys=4, candidates=2)

    def protocol(party):
        payload = np.zeros((50, 1), np.uint8) if party.index else None
        return find_candidates(party, blocking, np.full((50, 4), NO_KEY, np.uint64), payload, 8, "pointers")

    first, second = run_parties(protocol)
    assert np.array_equal(first.member, second.member)


def test_a_look_up_yields_the_payloads_in_the_order_of_the_items():
    items = [
        np.column_stack([numbers] * 2).astype(np.uint64) for numbers in (np.arange(30), np.arange(50, 9, -1))
    ]

    def protocol(party):
        payload = values_to_rows(items[1][:, 0], 6) if party.index else None
        return look_up(party, 0, items[party.index], (30, 41), payload, 6).to_values()

    found = np.bitwise_xor(*run_parties(protocol)).tolist()
    assert [value >> 1 if value & 1 else None for value in found] == [None] * 10 + [*range(10, 30)]


@pytest.mark.parametrize(("weigher", "sets"), [(0, 1), (1, 3)])
def test_weighted_sums_of_shared_bits(weigher, sets):
    dice = np.random.default_rng(weigher)
    flags, weights = (
        dice.integers(2, size=(2, 7, 32), dtype=np.uint8),
        dice.integers(-200, 200, (7, 32, sets)),
    )

    def protocol(party):
        own = weights if party.index == weigher else None
        return weighted_ones(party, weigher, flags[party.index], own, 13, sets).values

    expected = ((flags[0] ^ flags[1])[..., None] * weights).sum(axis=1)
    assert np.array_equal(sum(run_parties(protocol)) % 2**13, expected % 2**13)
