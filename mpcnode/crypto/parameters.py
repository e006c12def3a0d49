"""Security parameters. Do not tune them: docs/cryptography.md gives their sources."""

from typing import NamedTuple

COMPUTATIONAL_BITS = 128
STATISTICAL_BITS = 40

BLOCKS_A_KEY = 128  # hidden blocks that one AES key hashes: each of them speeds up a search for Δ

LPN_READS = 10


class LpnSet(NamedTuple):
    """Primal LPN with regular noise: one noisy row in each tree's run of 2^depth rows."""

    secret: int
    trees: int
    depth: int

    @property
    def outputs(self) -> int:
        return self.trees << self.depth


# Each is rated at 141 bits or more in emp-ot's docs/lpn-security.md.
LPN_SETS = (
    LpnSet(secret=2**16, trees=2400, depth=9),
    LpnSet(secret=2**17, trees=2800, depth=10),
)
