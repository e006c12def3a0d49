"""Running results within runs of rows whose starts are shared (Brent and Kung 1982).

Reveals: the shape. Cost: two uses of the combining circuit a row, in 2·log2(rows) steps.
"""

import operator
from collections.abc import Callable

import numpy as np

from mpcnode.compute.circuits import evaluate, mux
from mpcnode.compute.party import Party
from mpcnode.compute.shares import Bits

Combine = Callable[[Bits, Bits], Bits]


def scan(party: Party, starts: Bits, values: Bits, combine: Combine) -> Bits:
    """Each row gets the combination of its run's values, up to its own."""
    count = values.count
    if count < 2:
        return values
    rows = Bits.join([starts, values])
    pairs = evaluate(party, _step, rows.take(slice(0, count - 1, 2)), rows.take(slice(1, None, 2)), combine)
    odd = Bits.join([pairs[0], scan(party, pairs[0], pairs[1:], combine)])
    later = rows.take(slice(2, None, 2))
    even = Bits.concatenate(
        [rows.take(slice(1)), evaluate(party, _step, odd.take(slice(later.count)), later, combine)]
    )
    places = np.arange(count)
    return Bits.concatenate([even[1:], odd[1:]]).take(places // 2 + places % 2 * even.count)


def any_in_run(party: Party, starts: Bits, flags: Bits) -> Bits:
    """In a run's first row, each wire says whether it is set in any row of the run. Other rows get 0."""
    backwards = slice(None, None, -1)
    ends = Bits.concatenate([starts.take(slice(1, None)), starts.take(slice(1))])
    found = scan(party, ends.take(backwards), flags.take(backwards), operator.or_).take(backwards)
    return evaluate(party, _only_at, starts, found)


def _only_at(starts: Bits, flags: Bits) -> Bits:
    return flags & starts


def _step(earlier: Bits, later: Bits, combine: Combine) -> Bits:
    return Bits.join([earlier[0] | later[0], mux(later[0], later[1:], combine(earlier[1:], later[1:]))])
