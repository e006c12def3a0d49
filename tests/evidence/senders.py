"""Every function that sends, opens, or draws on a seed that the peer may know. Any other fails a test."""

from functools import reduce
from operator import or_

from tests.evidence.modes import AREAS


def _of_jobs(name):
    return [getattr(area, name) for area in AREAS if hasattr(area, name)]


# Each bit is under a one-time pad that comes from OT. test_masks.py holds them all to that.
PADDED = {
    "products.choose_pads",
    "products.xor_product",
    "products.sum_product",
    "gmw._and_gates",
    "yao._input_cots",
    "yao.next",
    "equality.compare",
    "equality.compare_given",
    "multiply.add_cots",
    "multiply.mask",
    "one_hot.put_at",
    "permute._carry",
    "translation._send_stage",
    "translation._receive_stage",
    "comparisons.less_than",
    "segments.copy_segments",
}

OTHERWISE_RANDOM = {
    "coin.toss": "fresh random bits",
    "base.send_base": "a fresh public key",
    "base.receive_base": "fresh public keys",
    "extension.extend_as_receiver": "sums of nodes under the base OTs' keys, and choices under streams",
    "silent._grow": "sums of a tree's nodes, under COTs",
    "vole._grow": "sums of a tree's nodes, under COTs and a VOLE",
    "oprf.receive_oprf": "fingerprints, under the words of VOLEs",
    "psi._offer": "outputs of the OPRF, and payloads under more of them",
    "circuit_psi._send": "a table of values under outputs of the OPRF",
    "opening._peer_shares": "shares of a value that one of `OPENERS` opens",
}

IN_THE_CLEAR = {
    "runner._time_round_trip": "a zero",
    "runner.hang_up": "a zero",
    "spec.stop": "a null",
    "runner._agree": "the options and shapes",
    "psi._look_up": "PSI's matches, as a bit for each shuffled tag",
}

# Nothing secret may come from these streams.
SEEDERS = {
    "coin.toss": "the public coin",
    "transfers.coin": "the public coin, as `watching` fixes it",
    "transfers.__init__": "a lane's public coin",
    "silent.__init__": "LPN matrices and hash keys",
    "vole.__init__": "LPN matrices and hash keys",
    "yao.run": "hash keys",
    "buckets.__init__": "hash keys",
    "translation.translate": "hash keys",
    "table.blank": "masks that both nodes add to their shares, against third parties alone",
    "transfers.fresh_sender": "hash keys",
    "transfers.fresh_receiver": "hash keys",
    "one_hot.put_at": "hash keys",
}

# The disclosures' keys under which a function opens values, once for each line that does.
OPENERS = {
    "psi.__call__": ["matches", "exact", "subtotals"],
}

PADDED = PADDED.union(*_of_jobs("PADDED"))
OTHERWISE_RANDOM = reduce(or_, _of_jobs("OTHERWISE_RANDOM"), OTHERWISE_RANDOM)
IN_THE_CLEAR = reduce(or_, _of_jobs("IN_THE_CLEAR"), IN_THE_CLEAR)
SEEDERS = reduce(or_, _of_jobs("SEEDERS"), SEEDERS)
for openers in _of_jobs("OPENERS"):
    for function, keys in openers.items():
        OPENERS[function] = OPENERS.get(function, []) + keys
