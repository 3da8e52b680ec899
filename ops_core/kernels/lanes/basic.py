"""The functions that are one instruction or a few."""

from collections.abc import Callable

from ops_core.dtypes import FLOAT64, INT32, INT64, is_float
from ops_core.kernels.lanes.expr import Expr, Operand, arithmetic, cast, select, shuffle, unify
from ops_core.kernels.lanes.function import Lanewise, lanewise
from ops_core.kernels.target import LANES


def _instruction(op: str) -> Lanewise[Expr]:
    return lanewise(lambda *operands: arithmetic(op, *operands))


where = lanewise(select)
fma = _instruction("fma")  # a * b + c, rounded once where the processor can
sqrt = _instruction("sqrt")
floor = _instruction("floor")
ceil = _instruction("ceil")
trunc = _instruction("trunc")
rint = _instruction("rint")  # halves go to even
copysign = _instruction("copysign")
fmod = _instruction("rem")  # has the sign of the dividend; 0 for an integer divisor of 0

as_float64 = lanewise(lambda x: cast(x, FLOAT64))
as_int32 = lanewise(lambda x: cast(x, INT32))
as_int64 = lanewise(lambda x: cast(x, INT64))


@lanewise
def cast_like(x: Operand, model: Expr) -> Expr:
    return cast(x, model.dtype)


@lanewise
def isnan(x: Expr) -> Expr:
    return x != x


@lanewise
def maximum(a: Operand, b: Operand) -> Expr:
    """NaN on either side gives NaN. A tie gives `a`."""
    first, second = unify(a, b)
    return _unless_nan(select(second > first, second, first), second)


@lanewise
def minimum(a: Operand, b: Operand) -> Expr:
    """NaN on either side gives NaN. A tie gives `a`."""
    first, second = unify(a, b)
    return _unless_nan(select(second < first, second, first), second)


@lanewise
def clamp(x: Expr, low: Operand, high: Operand) -> Expr:
    """NaN stays NaN. The derivative is 1 at both bounds."""
    raised = select(x < low, low, x)
    return select(raised > high, high, raised)


def _unless_nan(result: Expr, other: Expr) -> Expr:
    return select(other != other, other, result) if is_float(other.dtype) else result


def across_lanes(combine: Callable[[Expr, Expr], Expr], vector: Expr) -> Expr:
    """Every lane of the result holds all lanes combined, in a fixed order."""
    distance = LANES // 2
    while distance:
        partners = [lane ^ distance for lane in range(LANES)]
        vector = combine(vector, shuffle(vector, vector, partners))
        distance //= 2
    return vector


@lanewise
def sum_across(vector: Expr) -> Expr:
    return across_lanes(lambda a, b: a + b, vector)


@lanewise
def max_across(vector: Expr) -> Expr:
    return across_lanes(maximum, vector)
