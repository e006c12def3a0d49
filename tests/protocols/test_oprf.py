from types import SimpleNamespace

import numpy as np
import pytest

from mpcnode.crypto.aes import Aes, Prg
from mpcnode.protocols.oprf import OutputHash, fingerprint_width, receive_oprf, send_oprf
from tests.support.parties import run_parties


@pytest.mark.parametrize("width", [64, 67])
def test_outputs_agree_just_where_the_fingerprints_do(width):
    fingerprints, tweaks = Prg().blocks(1000), Prg().blocks(1000)
    guesses = fingerprints.copy()
    guesses[500:] ^= np.uint64(1)  # the same change in each word must not cancel
    guesses[750:, 0] ^= np.uint64(width > 64)  # and the last word counts on its own

    def protocol(party):
        output = OutputHash(party, 3)
        if party.index:
            return output(receive_oprf(party, fingerprints, width), tweaks)
        key = send_oprf(party, 1000, width)
        return output(key.slots ^ key.offsets(guesses), tweaks)

    sent, received = run_parties(protocol)
    assert np.array_equal(sent[:500], received[:500])
    assert len(np.unique((sent ^ received)[500:])) == 1500


def test_the_output_depends_on_the_tweak_and_on_the_use():
    points, tweaks = np.zeros((100, 2), np.uint64), Prg().blocks(100)
    outputs, _ = run_parties(lambda party: [OutputHash(party, 4)(points, tweaks) for _ in range(2)])
    assert len(np.unique(outputs)) == 800


def test_large_sets_get_wider_fingerprints():
    assert [fingerprint_width(count) for count in (0, 2**22, 2**22 + 1, 2**33)] == [64, 64, 65, 75]


def test_the_output_hash_is_aes_under_each_points_own_key():
    points, tweaks, keys = Prg().blocks(7), Prg().blocks(7), Prg(bytes(16))
    outputs = OutputHash(SimpleNamespace(public_key=Prg(bytes(16)).key), 3)(points, tweaks)
    inputs = np.column_stack((points[:, 1], points[:, 0] ^ points[:, 1]))
    words = [
        np.array(
            [Aes((tweak ^ key).tobytes()).encrypt(x) ^ x for x, tweak in zip(inputs, tweaks, strict=True)]
        )
        for key in keys.blocks(2)
    ]
    assert (outputs == np.hstack(words)[:, :3]).all()
