import numpy as np
import pytest

from mpcnode.errors import ProtocolError
from mpcnode.net.channel import Channel
from mpcnode.net.memory import run_pair
from mpcnode.ot.base import receive_base, send_base
from mpcnode.ot.products import sum_product, xor_product
from tests.support.parties import run_parties


def assert_correlated(delta, sent, received):
    choices = received[:, 0] & 1
    assert delta[0] & 1 == 1
    assert not (sent[:, 0] & 1).any()
    assert (sent ^ received == choices[:, None] * delta).all()
    assert abs(choices.mean() - 0.5) < 3 / np.sqrt(len(choices))


def test_base_ots_give_the_chosen_key_only():
    choices = np.arange(16, dtype=np.uint8) % 3 % 2

    def side(index, link):
        channel = Channel(link.open_lane(0))
        return receive_base(channel, choices) if index else send_base(channel, 16)

    keys, chosen = run_pair(side)
    keys = np.stack(keys)
    assert (keys[choices, np.arange(16)] == chosen).all()
    assert (keys[1 - choices, np.arange(16)] != chosen).any(axis=1).all()


def test_a_key_off_the_curve_is_refused():
    def side(index, link):
        channel = Channel(link.open_lane(0))
        return channel.send(np.full((1, 2, 65), 255, np.uint8)) if index else send_base(channel, 1)

    with pytest.raises(ProtocolError, match="not on the curve"):
        run_pair(side)


def test_cots_are_correlated_in_both_directions_however_they_are_asked_for():
    def protocol(party):
        counts = [0, 1, 40_000, 7, 700_000]
        sent, received = zip(
            *((party.ot.sender.take(n), party.ot.receiver.take(n)) for n in counts), strict=True
        )
        return party.ot.sender.delta, np.concatenate(sent), np.concatenate(received)

    a, b = run_parties(protocol)
    assert_correlated(a[0], a[1], b[2])
    assert_correlated(b[0], b[1], a[2])
    assert (a[0] != b[0]).all()
    assert len(np.unique(a[1][:, 1])) == len(a[1])


def test_cots_stay_correlated_and_distinct_through_every_parameter_set():
    def protocol(party):
        stream = party.ot.receiver if party.index else party.ot.sender
        kept = []
        stream.stream(25_000_000, lambda blocks, start: kept.append(blocks[::101].copy()))
        return party.ot.sender.delta, np.concatenate(kept)

    (delta, sent), (_, received) = run_parties(protocol)
    assert_correlated(delta, sent, received)
    assert len(np.unique(sent[:, 1])) == len(sent)


def test_a_fresh_stream_has_an_offset_of_its_own():
    def protocol(party):
        main = party.ot.sender.delta
        stream = party.ot.fresh_receiver() if party.index else party.ot.fresh_sender()
        return main, stream, stream.take(1000)

    (main, stream, sent), (_, _, received) = run_parties(protocol)
    assert_correlated(stream.delta, sent, received)
    assert (stream.delta != main).all()


@pytest.mark.parametrize(
    ("count", "size"), [(0, 1), (50_000, 1), (9000, 7), (9000, 16), (3000, 41), (2, 200_000)]
)
def test_the_receiver_gets_one_pad_of_two(count, size):
    def protocol(party):
        return (party.ot.receive_pads if party.index else party.ot.send_pads)(count, size)

    (zero, one), (choices, pads) = run_parties(protocol)
    assert (np.where(choices[:, None], one, zero) == pads).all()
    if count:
        assert abs(np.unpackbits(zero ^ one).mean() - 0.5) < 0.01
    if size >= 16:
        assert len(np.unique((zero ^ one)[:, :8].copy().view(np.uint64))) == count


@pytest.mark.parametrize("width", [1, 5, 17, 32, 64])
def test_products_of_bits_and_values(width, monkeypatch):
    monkeypatch.setattr("mpcnode.ot.products.BATCH_BYTES", 1000)
    rng = np.random.default_rng(width)
    choices = rng.integers(2, size=700, dtype=np.uint8)
    values = rng.integers(2**width, size=(700, 3), dtype=np.uint64)
    rows = np.packbits(rng.integers(2, size=(700, 3 * width)), axis=1, bitorder="little")

    def protocol(party):
        mine = (lambda private: (None, private)) if party.index else (lambda private: (choices, None))
        return (
            xor_product(party.ot, 0, *mine(rows), 3 * width),
            sum_product(party.ot, 0, *mine(values), width, columns=3),
        )

    a, b = run_parties(protocol)
    assert (a[0] ^ b[0] == rows * choices[:, None]).all()
    assert ((a[1] + b[1]) & np.uint64(2**width - 1) == values * choices[:, None]).all()
