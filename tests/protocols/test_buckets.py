import numpy as np
import pytest

from mpcnode.compute.convert import lengthen
from mpcnode.compute.shares import Bits, Ints
from mpcnode.protocols import buckets as protocol
from mpcnode.protocols.buckets import Lookup, PointFunctions, Tally, slabs
from mpcnode.protocols.multiply import Factor
from tests.support.parties import run_parties

SHAPES = pytest.mark.parametrize(
    ("features", "rows", "size", "bits"),
    [(3, 3000, 11, 13), (1, 1, 2, 8), (2, 0, 3, 32), (2, 37, 257, 39), (4, 50, 16, 64)],
)


class Dealer:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def words(self, *shape):
        return self.rng.integers(2**64, size=shape, dtype=np.uint64)

    def xor(self, values, size):
        mask = self.rng.integers(2 ** (size - 1).bit_length(), size=values.shape)
        return mask.astype(np.uint16), (mask ^ values).astype(np.uint16)

    def add(self, values, bits):
        mask = self.words(*values.shape)
        return Ints(0, mask, bits), Ints(1, values - mask, bits)


def equal(shares, expected):
    first, second = shares
    return np.array_equal((first + second).values, Ints(0, expected, first.bits).values)


@pytest.mark.parametrize(("width", "bits", "signed"), [(9, 64, True), (9, 20, False), (9, 5, True)])
def test_a_factor_multiplies_again_and_again(width, bits, signed):
    dealer = Dealer()
    numbers, others = dealer.rng.integers(2**width, size=70), dealer.words(2, 70)
    number_shares, other_shares = dealer.xor(numbers, 2**width), dealer.add(others, bits)

    def side(party):
        factor = Factor(party, Bits.from_values(party, number_shares[party.index], width), signed)
        once = factor.times(other_shares[party.index])
        return once, factor.times(once[0]), factor.times(other_shares[party.index][0, :1])

    once, twice, by_one = zip(*run_parties(side), strict=True)
    numbers = (numbers - (numbers >> (width - 1) << width) * signed).astype(np.uint64)
    assert equal(once, numbers * others)
    assert equal(twice, numbers * numbers * others[0])
    assert equal(by_one, numbers * others[0, :1])


@pytest.mark.parametrize(("small", "large"), [(1, 9), (4, 5), (4, 64), (4, 3)])
def test_lifting_every_pair_of_shares(small, large):
    numbers, masks = np.indices((2 ** (small - 1), 2**small), np.uint64)
    shares = Ints(0, masks, small), Ints(1, numbers - masks, small)
    assert equal(run_parties(lambda party: lengthen(party, shares[party.index], large)), numbers)


@SHAPES
def test_lookups(features, rows, size, bits):
    dealer = Dealer()
    buckets, table = dealer.rng.integers(size, size=(features, rows)), dealer.words(features, size)
    numbers, tables = dealer.xor(buckets, size), dealer.add(table, bits)

    def side(party):
        lookup = Lookup(party, numbers[party.index], size)
        return lookup.sums(tables[party.index], rows), lookup.sums(-tables[party.index], rows // 2)

    sums, first_negated = zip(*run_parties(side), strict=True)
    expected = np.take_along_axis(table, buckets, axis=1).sum(axis=0)
    assert equal(sums, expected)
    assert equal(first_negated, -expected[: rows // 2])


@SHAPES
def test_tally_counts_and_sums(features, rows, size, bits):
    dealer = Dealer()
    buckets, values = dealer.rng.integers(size, size=(features, rows)), dealer.words(rows)
    numbers, shares = dealer.xor(buckets, size), dealer.add(values, bits)

    def side(party):
        tally, mine = Tally(party, numbers[party.index], size, bits), shares[party.index]
        return tally.counts(), tally.sums(mine), tally.sums(mine[: rows // 2])

    counts, sums, first_sums = zip(*run_parties(side), strict=True)
    hot = (buckets[:, None] == np.arange(size)[:, None]).astype(np.uint64)
    assert equal(counts, hot.sum(axis=2))
    assert equal(sums, hot @ values)
    assert equal(first_sums, hot[:, :, : rows // 2] @ values[: rows // 2])


@SHAPES
def test_a_single_sum_serves_once(features, rows, size, bits):
    dealer = Dealer()
    buckets, values = dealer.rng.integers(size, size=(features, rows)), dealer.words(2 * rows)
    numbers, shares = dealer.xor(buckets, size), dealer.add(values, bits)

    def side(party):
        mine = shares[party.index].reshape(2, rows)
        single = PointFunctions(party, numbers[party.index], size).single_sum(bits, 2)
        sums = single.sums(party, mine)
        with pytest.raises(ValueError, match="not enough values"):
            single.sums(party, mine)
        return sums

    hot = (buckets[:, None] == np.arange(size)[:, None]).astype(np.uint64)
    assert equal(run_parties(side), np.stack([hot @ row for row in values.reshape(2, rows)]))


def test_tally_opens_only_fresh_noise_even_for_numbers_past_the_end(monkeypatch):
    opened = []
    open_ints = protocol.open_ints

    def recording(party, shared, key):
        values = open_ints(party, shared, key)
        opened.extend(values.ravel().tolist() * party.index)
        return values

    monkeypatch.setattr(protocol, "open_ints", recording)
    numbers = Dealer().xor(np.tile(np.arange(16), (2, 20)), 11)

    def side(party):
        tally = Tally(party, numbers[party.index], 11, 64)
        for _ in range(2):
            tally.sums(Ints(party.index, np.zeros(320, np.uint64), 64))
            tally.single_sum(64, 2).sums(party, Ints(party.index, np.zeros((2, 320), np.uint64), 64))

    run_parties(side)
    assert len(set(opened)) == len(opened) == 7 * 640
    assert abs(np.unpackbits(np.array(opened, np.uint64).view(np.uint8)).mean() - 0.5) < 0.01


def test_slabs_cover_the_rows_within_the_bound():
    assert slabs(10, 30, 100) == [slice(0, 3), slice(3, 6), slice(6, 9), slice(9, 10)]
    assert slabs(0, 30, 100) == [slice(0, 0)]
