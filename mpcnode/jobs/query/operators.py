"""The operators that work across parties, and other spellings of them."""

from fractions import Fraction

from sqlglot import exp

from mpcnode.jobs.query.syntax import Syntax

COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
CHOICES = (exp.Case, exp.Coalesce, exp.Least, exp.Greatest)
ACROSS = (
    *COMPARISONS,
    *CHOICES,
    exp.If,
    exp.Add,
    exp.Sub,
    exp.Mul,
    exp.Neg,
    exp.And,
    exp.Or,
    exp.Not,
    exp.Is,
)


def is_constant(node: Syntax) -> bool:
    is_negative = isinstance(node, exp.Neg) and node.this.is_number
    return is_negative or isinstance(node, exp.Literal | exp.Null | exp.Boolean)


def number_of(node: Syntax) -> Fraction | None:
    """The value of a numeric constant. A huge exponent is left to the engine, which refuses it."""
    node = node.unnest()
    if isinstance(node, exp.Neg):
        return None if (value := number_of(node.this)) is None else -value
    if not (isinstance(node, exp.Literal) and node.is_number) or len(node.name.lower().partition("e")[2]) > 3:
        return None
    return Fraction(node.name)


def results_of(choice: Syntax) -> list[Syntax]:
    """The expressions that one of `CHOICES` picks from."""
    if isinstance(choice, exp.Case):
        return [*(each.args["true"] for each in choice.args["ifs"]), choice.args.get("default") or exp.null()]
    return [choice.this, *choice.expressions]


def plainer(node: Syntax) -> Syntax | None:
    """The same in terms of `ACROSS`, or None if it is no such spelling."""
    this, other = node.this, node.args.get("expression")
    match node:
        case exp.Between() if not node.args.get("symmetric"):
            return exp.and_(this >= node.args["low"], this <= node.args["high"])
        case exp.In() if node.expressions:
            return exp.or_(*(this.eq(each) for each in node.expressions))
        case exp.If() if not isinstance(node.parent, exp.Case) or node.arg_key != "ifs":
            return exp.case().when(this, node.args["true"]).else_(node.args.get("false") or exp.null())
        case exp.Case() if this is not None:
            ifs = [
                exp.If(this=this.eq(each.this), true=each.args["true"].copy()) for each in node.args["ifs"]
            ]
            return exp.Case(ifs=ifs, default=results_of(node)[-1].copy())
        case exp.Nullif():
            return exp.case().when(this.eq(other), exp.null()).else_(this)
        case exp.NullSafeEQ() if other:
            return exp.func("COALESCE", this.eq(other), exp.and_(this.is_(exp.null()), other.is_(exp.null())))
        case exp.NullSafeNEQ():
            return exp.NullSafeEQ(**node.copy().args).not_()
        case exp.Is() if isinstance(other, exp.Boolean):
            return exp.func("COALESCE", this.eq(other), exp.false())
        case exp.Abs():
            return exp.Greatest(this=this.copy(), expressions=[-this])
        case exp.DateDiff() if node.text("unit").upper() == "DAY" and other:
            return exp.cast(this, "DATE") - exp.cast(other, "DATE")
        case exp.Cast() if node.to.is_type(*exp.DataType.INTEGER_TYPES) and isinstance(
            this.unnest(), exp.Predicate | exp.Connector
        ):
            return exp.case().when(this, "1").when(this.not_(), "0")
    return None
