import numpy as np
import pytest

from mpcnode.crypto.aes import Aes, Prg
from mpcnode.crypto.crhash import PadHash, empty_pads
from mpcnode.crypto.ggm import Trees
from mpcnode.crypto.lpn import WIDE, LpnCode
from mpcnode.crypto.packing import pack, unpack_rows, unpack_values


def sigma(blocks):
    return np.stack((blocks[..., 1], blocks[..., 0] ^ blocks[..., 1]), axis=-1)


def test_aes_gives_the_fips_197_vector():
    block = np.frombuffer(bytes.fromhex("00112233445566778899aabbccddeeff"), np.uint64)
    assert Aes(bytes(range(16))).encrypt(block[None]).tobytes().hex() == "69c4e0d86a7b0430d8cdb78070b4c55a"


def test_the_prg_is_counter_mode_and_unseeded_ones_differ():
    counters = np.zeros((10_000, 2), ">u8")
    counters[:, 1] = np.arange(10_000)
    prg = Prg(bytes(16))
    stream = prg.array(5, np.uint8).tobytes() + prg.array(159_995, np.uint8).tobytes()
    assert stream == Aes(bytes(16)).encrypt(counters.view(np.uint64)).tobytes()
    assert Prg().key() != Prg().key()


def test_a_secret_stream_starts_at_a_secret_counter():
    counter = np.frombuffer(bytes(range(16, 32)), np.uint64)
    assert Prg(bytes(range(32))).key() == Aes(bytes(range(16))).encrypt(counter).tobytes()


def in_lanes(keys, blocks):
    """OpenSSL's AES of each block, under the key of its place mod 4."""
    result = np.empty_like(blocks)
    for lane, key in enumerate(keys):
        result[lane::4] = Aes(key.tobytes()).encrypt(blocks[lane::4].copy())
    return result


@pytest.mark.parametrize(
    ("count", "size"), [(1100, 1), (1100, 4), (1031, 7), (512, 16), (3, 16), (300, 43), (2, 9001)]
)
def test_pads_follow_the_formula_with_128_blocks_a_key(count, size):
    blocks, delta, keys, spread = Prg().blocks(count), Prg().blocks(1)[0], Prg(bytes(16)), -(-size // 16)
    hasher = PadHash(Prg(bytes(16)))
    for _ in range(2):
        found = [empty_pads(count + 5, size) for _ in range(2)]
        hasher.hash_into(blocks, 5, found[0], delta, found[1])
        vectors = [keys.blocks(4) for _ in range(0, count * spread, 512)]
        for pads, offset in zip(found, (0, delta), strict=True):
            inputs = np.repeat(sigma(blocks ^ offset), spread, axis=0)
            inputs[:, 0] ^= np.arange(len(inputs), dtype=np.uint64) % 512
            groups = np.split(inputs, range(512, len(inputs), 512))
            expected = np.concatenate(list(map(in_lanes, vectors, groups))) ^ inputs
            assert (pads[5:] == expected.view(np.uint8).reshape(count, -1)[:, :size]).all()


def test_trees_follow_the_formula_and_differ_by_delta_at_the_puncture():
    prg, count, depth = Prg(), 32, 5
    delta, seeds, sides = prg.blocks(1)[0], prg.blocks(count), prg.flags(depth * count).reshape(depth, count)
    nodes = np.concatenate((seeds, seeds ^ delta))
    for _ in range(depth - 1):
        left = sigma(in_lanes(Prg(bytes(16)).blocks(4), nodes) ^ nodes)
        nodes = np.concatenate((left, left ^ nodes))

    full, punctured = Trees(count, depth), Trees(count, depth)
    left_sums = full.expand(Prg(bytes(16)), delta, seeds)
    places = punctured.expand_punctured(Prg(bytes(16)), left_sums ^ sides[..., None] * delta, sides)
    assert (full.leaves == nodes).all()
    assert (places % count == np.arange(count)).all()
    nodes[places] ^= delta
    assert (punctured.leaves == nodes).all()
    with pytest.raises(ValueError, match="one vector of keys"):
        Trees(64, 10)


@pytest.mark.parametrize("instances", [1, WIDE])
def test_each_lpn_row_reads_ten_places_from_all_of_its_own_secret(instances):
    length, rows = 2**17, 4096
    weights = np.zeros((rows, instances), int)
    for part in range(4):
        # Each place of this quarter of the secret lights one of 63 bits, so reads seldom cancel.
        secret = np.zeros((4, length // 4, instances, 2), np.uint64)
        secret[part, ..., 1] = 1 << np.random.default_rng(part).integers(63, size=(length // 4, instances))
        noise = np.zeros((rows, instances, 2), np.uint64)
        LpnCode(Prg(bytes(16)), secret.reshape(-1, 2), instances).add_to(noise.reshape(-1, 2))
        reads = np.bitwise_count(noise[..., 1])
        assert 2.2 < reads.mean() < 2.6
        weights += reads
    assert weights.max() == 10 and (weights == 10).mean() > 0.75


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 8, 13, 56, 57, 64, 131])
def test_packing_keeps_exactly_the_low_bits(width):
    rows = Prg().array((101, -(-width // 8)), np.uint8)
    bits = np.unpackbits(rows, axis=1, count=width, bitorder="little")
    packed = pack(rows, width)
    assert (packed == np.packbits(bits, bitorder="little")).all()
    assert (unpack_rows(packed, 101, width) == np.packbits(bits, axis=1, bitorder="little")).all()
    if width <= 64:
        values = Prg().array(101)
        assert (unpack_values(pack(values, width), 101, width) == values & np.uint64(2**width - 1)).all()
