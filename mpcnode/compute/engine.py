"""Runs a circuit: traces it to a netlist, picks an engine from public values, and hands it the shares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from mpcnode.compute import gmw, yao
from mpcnode.compute.netlist import CONSTANT_HOLDERS, SHARED, Netlist, Program
from mpcnode.compute.party import Party, Settings
from mpcnode.compute.shares import Bits, TracedBits


class LinkSpeed(NamedTuple):
    round_trip_seconds: float
    bytes_a_second: float


# What the two classes of link are taken to be. These only steer choices; no result depends on them.
LINKS = {"near": LinkSpeed(0.0005, 125e6), "far": LinkSpeed(0.04, 12.5e6)}
_OT_SECONDS = 25e-9
_GARBLING_SECONDS = 20e-9
_TRACING_SECONDS = 5e-6
_TABLE_BYTES = 32

_ENGINES = {"gmw": gmw.run, "yao": yao.run}


@dataclass(frozen=True)
class _Shape:
    """All that a trace may know of a shared value."""

    width: int
    holders: int = SHARED


class _Trace(NamedTuple):
    program: Program
    result: Any  # the circuit's result, with a `_Shape` for each shared value
    depth_was_a_choice: bool


def run_circuit(
    party: Party, circuit: Callable[..., Any], args: tuple[Any, ...], named: dict[str, Any]
) -> Any:
    inputs: list[Bits] = []

    def shape_of(bits: Bits) -> _Shape:
        if bits.netlist is not None:
            raise TypeError("Inside a circuit, call other circuits directly.")
        inputs.append(bits)
        return _Shape(bits.width, SHARED if bits.owner is None else 1 << bits.owner)

    call = _replace((args, tuple(named.items())), Bits, shape_of)
    if len({bits.count for bits in inputs}) != 1:
        raise ValueError("A circuit needs shared inputs, all with the same number of instances.")
    count = inputs[0].count
    engine, trace = _choose(party.settings, circuit, call, count)

    constants = np.array([0xFF * (holders >> party.index & 1) for holders in CONSTANT_HOLDERS], np.uint8)
    size = -(-count // 8)
    wires = np.vstack([np.repeat(constants[:, None], size, axis=1), *(bits.wires for bits in inputs)])
    if count and len(trace.program.outputs):
        outputs = _ENGINES[engine](party, trace.program, wires[trace.program.inputs])
        if trace.program.ands:
            party.engines_used.add(engine)
    else:
        outputs = np.empty((len(trace.program.outputs), size), np.uint8)

    def next_output(shape: _Shape) -> Bits:
        nonlocal outputs
        first, outputs = outputs[: shape.width], outputs[shape.width :]
        return Bits(party.index, first, count)

    return _replace(trace.result, _Shape, next_output)


def weigh_circuit(
    settings: Settings,
    circuit: Callable[..., Bits],
    widths: list[int],
    constants: tuple[Any, ...],
    count: int,
) -> tuple[int, float]:
    """Without running it: the width of a circuit's result, and about its traffic in bytes."""
    engine, trace = _choose(settings, circuit, ((*map(_Shape, widths), *constants), ()), count)
    program = trace.program
    each = program.ands * _TABLE_BYTES if engine == "yao" else (gmw.ots_needed(program) + program.ands) / 4
    return trace.result.width, count * each


def _choose(settings: Settings, circuit: Callable[..., Any], call: Any, count: int) -> tuple[str, _Trace]:
    tracer = _cached_trace if _can_cache(circuit, call) else _trace
    lean = tracer(circuit, call, False)
    if not lean.program.ands:
        return "gmw", lean
    if settings.engine == "yao":
        return "yao", lean
    link = LINKS[settings.link]
    choices = [(_gmw_seconds(lean.program, count, link), "gmw", lean)]
    if settings.engine == "auto":
        choices.append((_yao_seconds(lean.program, count, link), "yao", lean))
    # A shallow form never needs fewer OTs, so it is traced only where that could pay.
    floor = count * gmw.ots_needed(lean.program) * _OT_SECONDS + 2 * link.round_trip_seconds
    if lean.depth_was_a_choice and floor + lean.program.ands * _TRACING_SECONDS < min(
        seconds for seconds, _, _ in choices
    ):
        shallow = tracer(circuit, call, True)
        choices.append((_gmw_seconds(shallow.program, count, link), "gmw", shallow))
    return min(choices, key=lambda choice: choice[0])[1:]


def _gmw_seconds(program: Program, count: int, link: LinkSpeed) -> float:
    ots = gmw.ots_needed(program)
    traffic = (2 * ots + 2 * program.ands) / 8
    each = ots * _OT_SECONDS + traffic / link.bytes_a_second
    return count * each + (1 + program.depth / 2) * link.round_trip_seconds


def _yao_seconds(program: Program, count: int, link: LinkSpeed) -> float:
    each = len(program.inputs) * _OT_SECONDS
    each += program.ands * (_GARBLING_SECONDS + _TABLE_BYTES / link.bytes_a_second)
    return count * each + 1.5 * link.round_trip_seconds


def _trace(circuit: Callable[..., Any], call: Any, shallow: bool) -> _Trace:
    shapes: list[_Shape] = []
    _replace(call, _Shape, shapes.append)
    netlist = Netlist([shape.holders for shape in shapes for _ in range(shape.width)], shallow)
    unused: Iterator[int] = iter(range(len(CONSTANT_HOLDERS), len(netlist.depths)))
    args, named = _replace(
        call, _Shape, lambda shape: TracedBits(netlist, [next(unused) for _ in range(shape.width)])
    )
    outputs: list[int] = []

    def shape_of(bits: Bits) -> _Shape:
        if bits.netlist is not netlist:
            raise TypeError("A circuit can return only what it computed from its arguments.")
        outputs.extend(bits.wires.tolist())
        return _Shape(bits.width)

    result = _replace(circuit(*args, **dict(named)), Bits, shape_of)
    return _Trace(netlist.schedule(outputs), result, netlist.depth_was_a_choice)


_cached_trace = lru_cache(maxsize=64)(_trace)


def _can_cache(circuit: Callable[..., Any], call: Any) -> bool:
    """A closure or a method may read something that has changed since it was last traced."""
    try:
        hash(call)
    except TypeError:
        return False
    return isinstance(circuit, FunctionType) and circuit.__closure__ is None


def _replace(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """Copy nested tuples and lists, with each item of this kind changed, in order."""
    if isinstance(value, kind):
        return change(value)
    if not isinstance(value, tuple | list):
        return value
    items = [_replace(item, kind, change) for item in value]
    return getattr(value, "_make", type(value))(items)
