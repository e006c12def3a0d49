"""The public shape of a run, which follows from the options and both sides' row and field counts."""

from dataclasses import dataclass

from mpcnode.crypto.parameters import STATISTICAL_BITS
from mpcnode.jobs.fuzzy import FuzzyOptions
from mpcnode.jobs.fuzzy.cosine import blocking as cosine
from mpcnode.protocols.candidates import Blocking

MAX_PAIRS = 10**8  # under --blocking none
_FEW_PAIRS = 2500
_FEW_PAIRS_BY_COSINE = 1 << 16
_FEW_ROWS = 6  # against so few rows, comparing all pairs costs about what keys do

# From this size on, a row gets the least effort. A smaller table can afford more for each.
_LARGE_ROWS = 100_000
_LEAST_KEYS, _MOST_KEYS = 12, 64
_ROW_BITS = (256, 1024)
_MAP_BITS = (32, 256)
_SMALL_ROWS, _MIDDLING_ROWS = 20_000, 60_000
_FEW_FIELDS, _MANY_FIELDS = 5, 7
_LEAST_LINK_BITS = 80


@dataclass(frozen=True)
class LinkagePlan:
    """The receiver's rows look for candidates among the sender's."""

    receiver: int
    rows: tuple[int, int]  # by party
    fields: int
    options: FuzzyOptions

    @classmethod
    def of(cls, options: FuzzyOptions, rows: tuple[int, int], fields: int) -> "LinkagePlan":
        """The receiver has more work a row. But a probability needs the larger table's look-alikes."""
        is_first = rows[0] >= rows[1] if options.by_probability else rows[0] <= rows[1]
        return cls(int(not is_first), rows, fields, options)

    @property
    def sender(self) -> int:
        return 1 - self.receiver

    @property
    def uses_keys(self) -> bool:
        if self.options.method != "private" or self.options.blocking != "auto":
            return self.options.blocking == "keys"
        few = _FEW_PAIRS if self.options.by_probability else _FEW_PAIRS_BY_COSINE
        return self.rows[0] * self.rows[1] > few and min(self.rows) > _FEW_ROWS

    @property
    def blocking(self) -> Blocking:
        if not self.options.by_probability:
            return Blocking(self.receiver, self.rows, cosine.KEYS, cosine.CANDIDATES)
        keys = self._effort(_LEAST_KEYS, _MOST_KEYS, root=2)
        # With many fields, the first row that shares a key is nearly always the right one.
        few = 1 if self.fields >= _MANY_FIELDS and max(self.rows) > _MIDDLING_ROWS else 2
        candidates = 4 if max(self.rows) <= _SMALL_ROWS else few
        return Blocking(self.receiver, self.rows, keys, candidates)

    @property
    def has_code_field(self) -> bool:
        """Whether a further field is compared: the rarest code in a record's long text."""
        return self.fields <= _FEW_FIELDS or max(self.rows) <= _SMALL_ROWS

    @property
    def maps(self) -> int:
        return self.fields + self.has_code_field

    @property
    def map_bits(self) -> int:
        return min(max(self._effort(*_ROW_BITS, root=3) // self.maps // 8 * 8, _MAP_BITS[0]), _MAP_BITS[1])

    @property
    def number_bits(self) -> int:
        return max(self.rows[self.sender] - 1, 1).bit_length()

    @property
    def link_bytes(self) -> int:
        """Enough that no two link ids are equal by chance."""
        bits = max(_LEAST_LINK_BITS, STATISTICAL_BITS + 2 * max(self.rows).bit_length())
        return -(-bits // 8) if self.options.output == "ids" else 0

    @property
    def identity_bits(self) -> int:
        """What stands for a sender row: its link id, if there is one, and its number."""
        return 8 * self.link_bytes + self.number_bits

    def _effort(self, least: int, most: int, root: int) -> int:
        """In integers, so that both sides get the same on any machine."""
        sizes = range(least, most + 1)
        return max(
            least, *(size * (size**root * max(self.rows) <= least**root * _LARGE_ROWS) for size in sizes)
        )
