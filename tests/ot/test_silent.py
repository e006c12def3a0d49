from types import SimpleNamespace

import numpy as np

from mpcnode.crypto.aes import Aes, Prg
from mpcnode.crypto.parameters import LPN_SETS
from mpcnode.ot.silent import BOOTSTRAP_COTS, PIECE, CotReceiver


def lpn_samples(public, base, lpn, instances, pieces):
    """A·secret + noise, where the secret and the noise's places are separate bits of `base`."""
    rows, trees = PIECE // instances, PIECE >> lpn.depth
    secret, paths = np.split(base, [lpn.secret * instances])
    samples = []
    for sides in paths[: pieces * lpn.depth * trees].reshape(pieces, lpn.depth, trees):
        public.blocks(4)  # the trees' keys
        counters = np.column_stack((np.arange(2 * rows), np.zeros(2 * rows, int))).reshape(-1, 4, 2)
        lanes = [Aes(public.key()).encrypt(counters[:, lane].astype(np.uint64)) for lane in range(4)]
        matrix = np.stack(lanes, axis=1).view(np.uint8).reshape(rows, 32).T.astype(int)
        noise = np.zeros((2**lpn.depth, trees), np.uint8)
        noise[2 ** np.arange(lpn.depth) @ (1 - sides), np.arange(trees)] = 1
        noise = noise.reshape(rows, instances)
        assert (noise.sum(axis=0) == rows >> lpn.depth).all()
        for byte in range(0, 30, 3):
            places = matrix[byte] | matrix[byte + 1] << 8 | matrix[byte + 2] << 16
            noise ^= secret.reshape(-1, instances)[places % lpn.secret]
        samples.append(noise.reshape(-1))
    return np.concatenate(samples)


def test_the_choices_are_lpn_samples_and_those_that_seed_a_round_are_kept_back():
    """The correlation would hold just as well with choices that the sender could predict."""
    base, public = Prg(b"the first round.").blocks(BOOTSTRAP_COTS), Prg(bytes(16))
    public.key()  # the pads' keys
    first = lpn_samples(public, (base[:, 0] & 1).astype(np.uint8), LPN_SETS[0], 1, 37)
    given, kept = np.split(first, [17 * PIECE])
    expected = np.concatenate((given, lpn_samples(public, kept, LPN_SETS[1], 4, 2)))

    stream = CotReceiver(SimpleNamespace(receive=np.zeros), base, bytes(16))
    assert (stream.take(len(expected))[:, 0] & 1 == expected).all()
