"""Operations on the bits of integers."""

from typing import Annotated

from ops_core.declare import Example, Integer, Output, elementwise, op
from ops_core.declare.roles import Role
from ops_core.dtypes import BOOLS, INTEGERS
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.trace import Tensor

Bits = Annotated[Tensor, Role(BOOLS + INTEGERS)]
OwnBits = Annotated[Tensor, Role(BOOLS + INTEGERS, promoted=False)]


@elementwise(
    Bits,
    java="BitwiseAnd",
    tensorflow="BitwiseAnd",
    in_place=False,
    examples=[Example([[12, -1], 10], [[8, 10]])],
)
def bitwise_and(x: Expr, y: Expr) -> Expr:
    """The bits that are set in both x and y."""
    return x & y


@elementwise(
    Bits,
    java="BitwiseOr",
    tensorflow="BitwiseOr",
    in_place=False,
    examples=[Example([[12, -1], 10], [[14, -1]])],
)
def bitwise_or(x: Expr, y: Expr) -> Expr:
    """The bits that are set in x or y."""
    return x | y


@elementwise(
    Bits,
    java="BitwiseXor",
    onnx="Xor",
    tensorflow="BitwiseXor",
    in_place=False,
    examples=[Example([[12, -1], 10], [[6, -11]])],
)
def bitwise_xor(x: Expr, y: Expr) -> Expr:
    """The bits that are set in just one of x and y."""
    return x ^ y


def _within_width(count: Expr) -> Expr:
    return (count >= 0) & (count < 8 * count.dtype.itemsize)


@elementwise(
    Integer,
    java="ShiftBits",
    tensorflow="LeftShift",
    in_place=False,
    examples=[Example([[3, -3], 2], [[12, -12]])],
)
def shift_bits(x: Expr, count: Expr) -> Expr:
    """x shifted left.

    A count that is negative, or the dtype's width or more, gives 0; ND4J leaves that undefined.
    """
    return select(_within_width(count), x << count, 0)


@elementwise(
    Integer,
    java="RShiftBits",
    tensorflow="RightShift",
    in_place=False,
    examples=[Example([[13, -13], 2], [[3, -4]])],
)
def rshift_bits(x: Expr, count: Expr) -> Expr:
    """x shifted right, keeping its sign.

    A count that is negative, or the dtype's width or more, shifts every bit out, giving 0 or -1;
    ND4J leaves that undefined.
    """
    return select(_within_width(count), x >> count, x >> (8 * x.dtype.itemsize - 1) >> 1)


@op(
    java="ToggleBits",
    tensorflow="Invert",
    outputs=[Output("output", variadic=True, one_for_each="x")],
    in_place=True,
    examples=[Example([[0, 5]], [[-1, -6]])],
)
def toggle_bits(x: list[OwnBits]) -> list[Tensor]:
    """Each input, in its own dtype, with every bit flipped."""
    return [~each for each in x]
