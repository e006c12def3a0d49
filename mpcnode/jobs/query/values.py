"""Expressions above the leaves: their types, and the circuit that evaluates them by SQL's rules for NULL."""

import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import polars as pl
from sqlglot import exp

from mpcnode.compute.circuits import add, equal, less_than, multiply, mux, subtract
from mpcnode.compute.shares import Bits
from mpcnode.errors import InputError
from mpcnode.jobs.query.facts import TEXT_BITS, LeafFacts, ValueType, signed_width
from mpcnode.jobs.query.local import hash_texts
from mpcnode.jobs.query.operators import CHOICES, COMPARISONS, number_of, results_of
from mpcnode.jobs.query.ranges import MICROSECONDS_A_DAY, Range, days_of, range_of
from mpcnode.jobs.query.syntax import Syntax

MAX_WIDTH = 400
_BOOLEAN, _NULL, _TEXT = ValueType(kind="boolean"), ValueType(kind="null"), ValueType(kind="text")


class Types:
    def __init__(self, leaf: Callable[[exp.Column], LeafFacts]) -> None:
        self.leaf = leaf

    def of(self, node: Syntax) -> ValueType:
        if (number := number_of(node)) is not None:
            return ValueType(
                kind="number",
                unit=next(10**n for n in range(39) if n == 38 or 10**n % number.denominator == 0),
            )
        if isinstance(node, exp.Column):
            return self.leaf(node)
        if isinstance(node, exp.Literal | exp.Null):
            return _TEXT if node.is_string else _NULL
        if isinstance(node, CHOICES):
            return self.common(results_of(node))
        if not isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Neg):
            return _BOOLEAN
        first, second = self.of(node.this), self.of(node.args.get("expression", node.this))
        kinds = tuple("date" if each.kind == "date" else "number" for each in (first, second))
        allowed = 1 if isinstance(node, exp.Add) else 2 * (isinstance(node, exp.Sub) and kinds[0] == "date")
        if (
            "text" in (first.kind, second.kind)
            or kinds.count("date") > allowed
            or ("date" in kinds and first.unit * second.unit > 1)
        ):
            raise InputError(
                f"The query computes with {first.kind} and {second.kind} across parties. Cast them to "
                "numbers or days."
            )
        unit = first.unit * second.unit if isinstance(node, exp.Mul) else math.lcm(first.unit, second.unit)
        kind = (
            "date"
            if kinds.count("date") == 1
            else "double"
            if "double" in (first.kind, second.kind)
            else "number"
        )
        return _checked(kind, unit)

    def common(self, nodes: list[Syntax]) -> ValueType:
        """The type that values take when they are compared or chosen from. A string may stand for a date."""
        types = [self.of(node) for node in nodes]
        if any(each.kind == "date" for each in types):
            days = [days_of(node.name) if node.is_string else None for node in nodes]
            types = [
                t if day is None else ValueType(kind="date", unit=1 if day % 1 == 0 else MICROSECONDS_A_DAY)
                for t, day in zip(types, days, strict=True)
            ]
        return common_type(types)

    def bounds(self, node: Syntax) -> Range:
        return range_of(node, lambda column: self.leaf(column).bounds)

    def width(self, node: Syntax, type: ValueType) -> int:
        if type.kind == "text":
            return TEXT_BITS
        width = signed_width(range_of(node, lambda column: self.leaf(column).held), type.unit)
        if width > MAX_WIDTH:
            raise InputError(
                f"A value of the query could need over {MAX_WIDTH} bits. Multiply fewer columns."
            )
        return width


def common_type(types: list[ValueType]) -> ValueType:
    kinds = {each.kind for each in types} - {"null"}
    if len(kinds) > 1 and not kinds <= {"number", "double", "boolean"}:
        raise InputError(
            f"The query mixes {' and '.join(sorted(kinds))} across parties. Cast one to the other's type."
        )
    kind = "double" if "double" in kinds else "number" if len(kinds) > 1 else next(iter(kinds), "null")
    return _checked(kind, math.lcm(*(each.unit for each in types)))


def _checked(kind: str, unit: int) -> ValueType:
    if unit > 10**38:
        raise InputError("A value of the query would have over 38 decimal places. Round its columns first.")
    return ValueType.model_validate({"kind": kind, "unit": unit})


class Value(NamedTuple):
    bits: Bits  # two's complement, or a text's hash; of no meaning if it is NULL
    is_null: Bits

    @property
    def is_true(self) -> Bits:
        return self.bits[0] & ~self.is_null


class Row:
    """One joined row inside a circuit."""

    def __init__(
        self, types: Types, sql: str, leaves: Mapping[int, list[Value]], found: Mapping[int, Bits], zero: Bits
    ) -> None:
        self._types, self._sql, self._leaves, self._found, self._zero = types, sql, leaves, found, zero
        self._known: dict[Syntax, Value] = {}

    def holds(self, conditions: list[Syntax]) -> Bits:
        return reduce(operator.and_, (self.value(each).is_true for each in conditions), ~self._zero)

    def value(self, node: Syntax, type: ValueType | None = None) -> Value:
        """As wide as its range needs, in its own type or in a finer one."""
        own = self._types.of(node)
        type = type or own
        if node.is_string:
            return Value(self._constant(node.name, type), self._zero)
        if node not in self._known:
            bits, is_null = self._evaluate(node, own)
            self._known[node] = Value(bits.resize(self._types.width(node, own), signed=True), is_null)
        bits, is_null = self._known[node]
        if type.unit > own.unit:
            bits = multiply(bits, type.unit // own.unit, signed=True)
        return Value(bits.resize(self._types.width(node, type), signed=True), is_null)

    def _constant(self, text: str, type: ValueType) -> Bits:
        if type.kind == "text":
            return self._zero.constant(
                int.from_bytes(hash_texts(self._sql, pl.Series([text])).tobytes(), "little"), TEXT_BITS
            )
        return self._number(days_of(text) or Fraction(0), type)

    def _number(self, value: Fraction, type: ValueType) -> Bits:
        return self._zero.constant(int(value * type.unit), signed_width(Range(value, value), type.unit))

    def _evaluate(self, node: Syntax, type: ValueType) -> Value:
        zero = self._zero
        if (number := number_of(node)) is not None:
            return Value(self._number(number, type), zero)
        if isinstance(node, CHOICES):
            return self._choose(node, type)
        if isinstance(node, COMPARISONS):
            return self._compare(node)
        match node:
            case exp.Column():
                return self._leaves[int(node.table)][int(node.name)]
            case exp.Placeholder():
                return _truth(self._found[int(node.name)], zero)
            case exp.Boolean():
                return _truth(zero ^ int(node.this), zero)
            case exp.Is():
                return _truth(self.value(node.this).is_null, zero)
            case exp.Not():
                value = self.value(node.this)
                return _truth(~value.bits[0], value.is_null)
            case exp.And() | exp.Or():
                # AND is decided by a FALSE on either side, and OR by a TRUE.
                decisive = int(isinstance(node, exp.Or))
                a, b = self.value(node.this), self.value(node.expression)
                is_decided = (~(a.bits[0] ^ decisive) & ~a.is_null) | (~(b.bits[0] ^ decisive) & ~b.is_null)
                return _truth(~is_decided ^ decisive, ~is_decided & (a.is_null | b.is_null))
            case exp.Neg():
                value, width = self.value(node.this), self._types.width(node, type)
                return Value(subtract(zero.constant(0, width), value.bits, width, signed=True), value.is_null)
            case exp.Add() | exp.Sub() | exp.Mul():
                in_unit = None if isinstance(node, exp.Mul) else type
                a, b = self.value(node.this, in_unit), self.value(node.expression, in_unit)
                operation = multiply if in_unit is None else add if isinstance(node, exp.Add) else subtract
                return Value(
                    operation(a.bits, b.bits, self._types.width(node, type), signed=True),
                    a.is_null | b.is_null,
                )
        return Value(zero, ~zero)

    def _compare(self, node: Syntax) -> Value:
        type = self._types.common([node.this, node.expression])
        a, b = self._alike([node.this, node.expression], type)
        if isinstance(node, exp.EQ | exp.NEQ):
            result = equal(a.bits, b.bits) ^ int(isinstance(node, exp.NEQ))
        else:
            _check_ordered(type)
            low, high = (a, b) if isinstance(node, exp.LT | exp.GTE) else (b, a)
            result = less_than(low.bits, high.bits, signed=True) ^ int(isinstance(node, exp.GTE | exp.LTE))
        return _truth(result, a.is_null | b.is_null)

    def _choose(self, node: Syntax, type: ValueType) -> Value:
        *earlier, chosen = self._alike(results_of(node), type)
        for place, other in reversed(list(enumerate(earlier))):
            if isinstance(node, exp.Case):
                is_taken = self.value(node.args["ifs"][place].this).is_true
            elif isinstance(node, exp.Coalesce):
                is_taken = ~other.is_null
            else:
                _check_ordered(type)
                is_better = less_than(other.bits, chosen.bits, signed=True) ^ int(
                    isinstance(node, exp.Greatest)
                )
                is_taken = ~other.is_null & (chosen.is_null | is_better)
            chosen = Value(
                mux(is_taken, other.bits, chosen.bits), mux(is_taken, other.is_null, chosen.is_null)
            )
        return chosen

    def _alike(self, nodes: list[Syntax], type: ValueType) -> list[Value]:
        values = [self.value(node, type) for node in nodes]
        width = max(value.bits.width for value in values)
        return [Value(value.bits.resize(width, signed=True), value.is_null) for value in values]


def _truth(bit: Bits, is_null: Bits) -> Value:
    return Value(bit.resize(2), is_null)


def _check_ordered(type: ValueType) -> None:
    if type.kind == "text":
        raise InputError("The query orders text across parties. Text can only be tested for equality there.")
