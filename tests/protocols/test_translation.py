import numpy as np
import pytest

from mpcnode.crypto.clos import Clos
from mpcnode.protocols import translation
from mpcnode.protocols.permute import permute
from mpcnode.protocols.translation import plan_permutation, translate
from tests.evidence.watch import watching
from tests.support.parties import run_parties

NETWORKS = [
    (Clos(1, 1, ()), 3),
    (Clos(17, 0, (16,)), 16),
    (Clos(70, 70, (16,)), 2100),
    (Clos(1000, 301, (16,)), 17),
    (Clos(1025, 1025, (512,)), 1),
    (Clos(1500, 700, (4,)), 33),
    (Clos(5000, 4999, (16, 16)), 48),
    (Clos(700, 65, (4, 2, 8)), 20),
]


@pytest.mark.parametrize("owner", [0, 1])
def test_rows_arrive_in_the_owners_order(owner, monkeypatch):
    monkeypatch.setattr(translation, "_BATCH_BYTES", 1 << 19)
    monkeypatch.setattr(translation, "_PIECE_BYTES", 1 << 12)
    rng, cases = np.random.default_rng(owner), []
    for network, size in NETWORKS:
        shares = rng.integers(0, 256, (2, network.rows, size), np.uint8)
        shares[1 - owner, network.inputs :] = 0
        cases.append((network, shares, rng.permutation(network.rows)))

    def side(party):
        is_owner = party.index == owner
        return [
            translate(party, owner, order if is_owner else None, shares[party.index], network)
            for network, shares, order in cases
        ]

    for (_, shares, order), a, b in zip(cases, *run_parties(side), strict=True):
        assert np.array_equal(a ^ b, (shares[0] ^ shares[1])[order])


def watched(order, rows):
    def side(party):
        return permute(party, 0, None if party.index else order, rows, 797), party.channel.traffic

    with watching() as seen:
        return run_parties(side), seen


def test_wide_rows_are_translated_under_masks_that_never_repeat_in_messages_of_one_size():
    zeros = np.zeros((4000, 100), np.uint8)
    first, seen = watched(np.arange(4000), zeros)
    second, _ = watched(np.random.default_rng(0).permutation(4000), zeros + 255)
    assert [traffic for _, traffic in first] == [traffic for _, traffic in second]
    assert not (second[0][0] ^ second[1][0]).any() and second[0][0][:, -1].max() == 31
    sent = b"".join(payload for sender, payload in seen.messages if sender == "translation._send_stage")
    words = np.frombuffer(sent, np.uint64, len(sent) // 8)
    assert len(np.unique(words)) == len(words) > 3 * zeros.size / 8
    assert not seen.reused()


def test_the_plan_follows_the_shape():
    assert plan_permutation(10**6, 10**6, 128).network is plan_permutation(100, 100, 800).network is None
    whole, half = (plan_permutation(200_000, shared, 8 * 352) for shared in (200_000, 100_000))
    assert len(whole.network.stages) == len(half.network.stages) == 3
    assert half.bytes < 0.7 * whole.bytes


def test_a_cpu_that_is_slow_at_aes_sends_more_and_hashes_less():
    fast, slow, slowest = (plan_permutation(200_000, 200_000, 2816, slowness) for slowness in (1, 6, 100))
    assert len(fast.network.stages) < len(slow.network.stages) and slowest.network is None
    assert fast.bytes < slow.bytes < slowest.bytes
