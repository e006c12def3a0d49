"""The traffic to expect, from the costs that the protocols state."""

import math

from mpcnode.jobs.avf.options import AvfOptions
from mpcnode.jobs.spec import Shape
from mpcnode.protocols.circuit_psi import circuit_psi_bytes
from mpcnode.protocols.gather import gather_switches
from mpcnode.protocols.select import FLOAT_BITS, QUARTILE_COMPARISONS

_START_BYTES = 3_500_000
_OT_BITS = 2.0  # the COT and the chooser's correction
_AND_BITS = {"auto": 6.5, "gmw": 6.5, "yao": 260.0}


def estimate(options: AvfOptions, shape: Shape, peer_shape: Shape) -> int:
    if options.scores == "local" and options.output == "rows" and options.threshold and not options.bins:
        return 1000
    rows, columns = (shape.rows, peer_shape.rows), len(shape.columns)
    total, depth = sum(rows), math.log2(sum(rows) + 1)
    has_given_scores = any(side.public.get("score_column") for side in (shape, peer_shape))
    width = FLOAT_BITS if has_given_scores else (columns * total).bit_length()
    if options.scores == "joint" and options.output == "rows" and options.threshold:
        width = (columns * options.lowest_kept_sum(columns, max(rows))).bit_length() + 1
    and_bits = _AND_BITS[options.engine]

    bits = list(options.bins.values()).count("auto") * QUARTILE_COMPARISONS * (depth + 4) * and_bits
    if options.scores == "joint" and min(rows):
        slots = [min(count, options.most_values(columns)) for count in rows]
        sizes = (columns * slots[0], columns * slots[1])
        bits += 8 * sum(circuit_psi_bytes(sizes, owner, math.ceil(depth)) for owner in (0, 1))
        bits += sum(sizes) * 2 * depth * (depth + _OT_BITS)  # from bins to slots, and to integers
        bits += columns * sum(map(gather_switches, slots, rows)) * (width + _OT_BITS)
        bits += total * width * and_bits
    if options.output == "shares":
        cells = 8 * options.cell_bytes * (columns + bool(shape.public.get("id")))
        bits += (
            total * 2 * depth * (cells + width + 2 * depth + 2 * _OT_BITS)
        )  # the shuffles and the blanking
        bits += total * 1.3 * depth * (width + depth) * and_bits
    elif options.drop_lowest is not None:
        bits += total * width * (and_bits + depth + _OT_BITS + 4)
    return _START_BYTES + round(bits / 8)
