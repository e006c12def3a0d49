import numpy as np
import pytest

from mpcnode.crypto.okvs import Okvs
from mpcnode.errors import ProtocolError
from mpcnode.protocols import psi as module
from mpcnode.protocols.oprf import OprfKey
from mpcnode.protocols.psi import psi, psi_bytes
from tests.support.parties import run_parties
from tests.support.sets import SHAPES, overlapping_sets, random_rows


def run(sets, receiver, payload=None, width=0, sizes=None, tell_sender=True, lanes=1):
    sizes = sizes or tuple(map(len, sets))

    def protocol(party):
        mine = None if party.index == receiver else payload
        options = {"tell_sender": tell_sender, "payload": mine, "payload_width": width}
        return psi(party, receiver, sets[party.index], sizes, "matches", **options), party

    return zip(*run_parties(protocol, lanes=lanes), strict=True)


def check(sizes, common, receiver, width, **options):
    sets = overlapping_sets(sizes, common)
    payload = random_rows(sizes[1 - receiver], width)
    matches, _ = run(sets, receiver, payload, width, **options)
    assert len(set(matches[0].rows)) == common
    assert np.array_equal(sets[0][matches[0].rows], sets[1][matches[1].rows])
    assert np.array_equal(matches[receiver].payload, payload[matches[1 - receiver].rows])


@pytest.mark.parametrize(("sizes", "common", "receiver", "width"), SHAPES)
def test_both_sides_get_the_matches_in_one_order(sizes, common, receiver, width):
    check(sizes, common, receiver, width)


def test_fewer_items_than_the_public_size():
    matches, _ = run(overlapping_sets((40, 7), 5), 0, sizes=(2000, 1500))
    assert len(matches[0].rows) == len(matches[1].rows) == 5


@pytest.mark.parametrize("lanes", [1, 2])
def test_shards(monkeypatch, lanes):
    monkeypatch.setattr(module, "SHARD_ITEMS", 600)
    check((2500, 2900), 1200, 1, 20, lanes=lanes)


def test_the_widths_that_very_large_sets_need(monkeypatch):
    monkeypatch.setattr(module, "fingerprint_width", lambda evaluations: 69)
    monkeypatch.setattr(module, "STATISTICAL_BITS", 63)
    check((500, 500), 250, 0, 20)


@pytest.mark.parametrize("receiver_size", [10, 20_000])
def test_a_short_fingerprint_risks_each_sender_s_item_once_and_no_false_match(monkeypatch, receiver_size):
    """An item is exposed where the receiver's table decodes to its fingerprint."""
    encode, offsets, decode, seen = Okvs.encode, OprfKey.offsets, Okvs.decode, {}

    def keep_table(store, *arguments):
        seen["store"], seen["table"] = store, encode(store, *arguments)
        return seen["table"]

    def keep_keys(store, table, keys):
        seen[len(keys)] = keys
        return decode(store, table, keys)

    def keep_fingerprints(key, fingerprints):
        seen["fingerprints"] = fingerprints
        return offsets(key, fingerprints)

    monkeypatch.setattr(module, "fingerprint_width", lambda evaluations: 6)
    monkeypatch.setattr(Okvs, "encode", keep_table)
    monkeypatch.setattr(Okvs, "decode", keep_keys)
    monkeypatch.setattr(OprfKey, "offsets", keep_fingerprints)
    check((receiver_size, 64_000), 5, 0, 0)
    differences = decode(seen["store"], seen["table"], seen[64_000]) ^ seen["fingerprints"]
    assert np.count_nonzero(differences % 64 == 0) == pytest.approx(1005, abs=200)


def test_an_untold_sender_gets_nothing_and_traffic_shows_no_overlap():
    seen = []
    for common in (0, 500, 1000):
        matches, parties = run(overlapping_sets((1000, 1000), common), 0, tell_sender=False)
        assert [len(side.rows) for side in matches] == [common, 0]
        assert parties[1].openings == {("matches", 0)}
        seen.append([party.channel.traffic for party in parties])
    assert seen[0] == seen[1] == seen[2]


def test_the_order_of_matches_says_nothing_of_the_sender_s_order():
    items = overlapping_sets((20_000, 0), 0)[0]
    matches, _ = run((items, items), 0)
    assert (np.diff(matches[1].rows) > 0).mean() == pytest.approx(0.5, abs=0.02)


def test_the_estimate_of_traffic():
    sizes = (100_000, 80_000)
    _, parties = run(overlapping_sets(sizes, 10), 1)
    assert sum(party.channel.traffic.sent for party in parties) == pytest.approx(
        psi_bytes(sizes, 1), rel=0.15
    )


@pytest.mark.parametrize("flags", [20, 10], ids=["bucket list", "match bitmap"])
def test_nonsense_from_the_peer_stops_the_job(monkeypatch, flags):
    honest = module.send_packed

    def send_all_ones(ot, items, width):
        honest(ot, np.ones_like(items) if (len(items), width) == (flags, 1) else items, width)

    monkeypatch.setattr(module, "send_packed", send_all_ones)
    with pytest.raises(ProtocolError):
        run(overlapping_sets((5, 5), 2), 0, sizes=(10, 10))


def test_a_repeated_tag_matches_once(monkeypatch):
    honest = module.Psi._offer

    def offer_one_tag(plan, party, tags, *rest):
        return honest(plan, party, np.repeat(tags[:1], len(tags), axis=0), *rest)

    monkeypatch.setattr(module.Psi, "_offer", offer_one_tag)
    matches, _ = run(overlapping_sets((5, 5), 5), 0)
    assert len(matches[0].rows) == 1
