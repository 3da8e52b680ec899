"""Quotients and remainders, under each way of rounding."""

from collections.abc import Callable

import numpy as np

from ops_core.declare import Example, Number, Real, Sample, elementwise, op
from ops_core.dtypes import is_float
from ops_core.kernels.lanes import basic
from ops_core.kernels.lanes.basic import copysign, rint, trunc
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.ops.arithmetic.basic import pair_backward
from ops_core.trace import Tensor, apply, require

_OFF_ZERO = [Sample([(3, 37), (37,)], low=0.5, high=4)]


def _divided(rule: Callable[..., Expr], dividend: Tensor, divisor: Tensor) -> Tensor:
    result = apply(rule, dividend, divisor)
    if not is_float(divisor.dtype) and result.size:
        require(divisor != 0, "An integer divisor is 0; use floats or divide_no_nan to allow that.")
    return result


def _quotient(x: Expr, y: Expr) -> Expr:
    return x / y


def _truncated(x: Expr, y: Expr) -> Expr:
    return trunc(x / y)


def _overshoots(left: Expr, y: Expr) -> Expr:
    """Whether the truncated quotient, which left this remainder, lies above the true one."""
    return (left != 0) & ((left < 0) != (y < 0))


@lanewise
def _floored(x: Expr, y: Expr) -> Expr:
    left = basic.fmod(x, y)
    if not is_float(x.dtype):
        return select(_overshoots(left, y), x / y - 1, x / y)
    whole = rint((x - left) / y)
    lowered = copysign(select(_overshoots(left, y), whole - 1, whole), x / y)
    return select(abs(x / y) < 2.0 ** (np.finfo(x.dtype).nmant + 2), lowered, x / y)


@lanewise
def _floored_remainder(x: Expr, y: Expr) -> Expr:
    left = basic.fmod(x, y)
    wrapped = select(_overshoots(left, y), left + y, left)
    return copysign(wrapped, y) if is_float(x.dtype) else wrapped


@lanewise
def _nearest_remainder(x: Expr, y: Expr) -> Expr:
    left = basic.fmod(x, y)
    other = select((left < 0) == (y < 0), left - y, left + y)
    odd = abs(basic.fmod(x, y + y)) >= abs(y) if is_float(x.dtype) else ((x / y) & 1) == 1
    nearer = (abs(other) < abs(left)) | ((abs(other) == abs(left)) & odd)
    return select(nearer & (left != 0), other, left)


_floored.derivative(lambda g, result, x, y: (None, None))
_floored_remainder.derivative(lambda g, result, x, y: (g, -g * _floored(x, y)))
_nearest_remainder.derivative(lambda g, result, x, y: (g, -g * rint((x - result) / y)))


@op(
    java="DivOp",
    synonyms="Div",
    onnx="Div",
    tensorflow="Div",
    examples=[Example([[7, 3], 2], [[3.5, 1.5]])],
    samples=_OFF_ZERO,
)
def divide(x: Number, y: Number) -> Tensor:
    """x / y.

    Integers round toward zero. An integer divisor of 0 is refused, and the lowest integer over -1
    wraps to itself.
    """
    return _divided(_quotient, x, y)


@op(
    java="RDivOp",
    synonyms="RDiv",
    examples=[Example([[8, 4], 2], [[0.25, 0.5]])],
    samples=_OFF_ZERO,
)
def reversedivide(x: Number, y: Number) -> Tensor:
    """y / x, as `divide` gives it."""
    return _divided(_quotient, y, x)


@op(
    java="RealDivOp",
    synonyms="RealDiv",
    tensorflow="RealDiv",
    examples=[Example([[7, 3], 2], [[3.5, 1.5]])],
    samples=_OFF_ZERO,
)
def realdiv(x: Real, y: Real) -> Tensor:
    """x / y as floats, even for integers."""
    return x / y


@elementwise(
    Number,
    java="DivideNoNan",
    tensorflow="DivNoNan",
    in_place=False,
    examples=[Example([[7, 3], [2, 0]], [[3.5, 0]])],
    samples=_OFF_ZERO,
)
def divide_no_nan(x: Expr, y: Expr) -> Expr:
    """x / y, or 0 where y is 0."""
    return select(y == 0, 0, x / y)


@op(
    java="TruncateDivOp",
    tensorflow="TruncateDiv",
    examples=[Example([[7, -7], 2], [[3, -3]])],
    samples=_OFF_ZERO,
)
def truncatediv(x: Number, y: Number) -> Tensor:
    """x / y, rounded toward zero.

    ND4J cuts both operands to int32 first; here only the quotient is rounded.
    """
    return _divided(_truncated, x, y)


@op(
    java="FloorDivOp",
    tensorflow="FloorDiv",
    examples=[Example([[7, -7], 2], [[3, -4]])],
    samples=_OFF_ZERO,
)
def floordiv(x: Number, y: Number) -> Tensor:
    """x / y, rounded down, as Python's `//`.

    Integers are rounded down too, where ND4J rounds them toward zero.
    """
    return _divided(_floored, x, y)


@op(
    java="FloorModOp",
    tensorflow="FloorMod",
    examples=[Example([[7, -7], 3], [[1, 2]])],
    samples=_OFF_ZERO,
)
def floormod(x: Number, y: Number) -> Tensor:
    """The remainder of `floordiv`, which has the sign of y, as Python's `%`."""
    return _divided(_floored_remainder, x, y)


@op(
    java="ModOp",
    onnx="Mod",
    tensorflow="Mod",
    examples=[Example([[7, -7], 3], [[1, 2]])],
    samples=_OFF_ZERO,
)
def mod(x: Number, y: Number) -> Tensor:
    """x - floor(x / y) y, the same as `floormod`.

    It has the sign of y for integers too, where ND4J gives that of x, as `fmod` does.
    """
    return _divided(_floored_remainder, x, y)


@op(
    java="FModOp",
    legacy=("PAIRWISE", 15),
    examples=[Example([[7, -7], 3], [[1, -1]])],
    samples=_OFF_ZERO,
)
def fmod(x: Number, y: Number) -> Tensor:
    """The exact remainder of `truncatediv`, which has the sign of x, as C's `fmod`."""
    return _divided(basic.fmod, x, y)


@op(
    java="RemainderOp",
    legacy=("PAIRWISE", 14),
    examples=[Example([[7, 8], 3], [[1, -1]])],
    samples=_OFF_ZERO,
)
def remainder(x: Number, y: Number) -> Tensor:
    """x less the nearest multiple of y, as C's `remainder`.

    A tie goes to the even multiple, and for unsigned integers the result is that of `fmod`.
    ND4J's meaning of the name is kept: NumPy's and PyTorch's `remainder` is `floormod`.
    """
    return _divided(basic.fmod if x.dtype.kind == "u" else _nearest_remainder, x, y)


divide_bp = pair_backward(divide, [0.5, 5], -9.25, "DivBpOp")
realdiv_bp = pair_backward(realdiv, [0.5, 5], -9.25, "RealDivBpOp")
reversedivide_bp = pair_backward(reversedivide, [-2 / 49, -20 / 9], 73 / 21, "RDivBpOp")
floordiv_bp = pair_backward(floordiv, [0, 0], 0, "FloorDivBpOp", "Both are zero.")
floormod_bp = pair_backward(
    floormod,
    [1, 10],
    -13,
    "FloorModBpOp",
    "The gradient of y is -grad floor(x / y), where ND4J gives grad floormod(x, y).",
)
mod_bp = pair_backward(
    mod, [1, 10], -13, "ModBpOp", "It gives grad and -grad floor(x / y), where ND4J gives zeros."
)
