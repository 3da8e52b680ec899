"""Sums, differences, products and extremes of two operands."""

from ops_core.declare import (
    Anything,
    Example,
    Float,
    Number,
    Op,
    Own,
    Real,
    Sample,
    backward,
    elementwise,
    op,
    pull_back,
)
from ops_core.declare.backward import check_grad_shape
from ops_core.kernels.lanes import basic, trigonometric
from ops_core.kernels.lanes.expr import Expr
from ops_core.trace import Tensor, broadcast_shape, where

PAIR = [Sample([(3, 37), (37,)])]
SUMMED = "Each gradient is summed over the axes along which its operand was broadcast."


def pair_backward(
    forward: Op, x_grad: list[float], y_grad: float, java: str = "", doc: str = ""
) -> Op:
    """The `_bp` op, with its gradients for x = [7, 3], y = 2 and grad = [1, 10] as the example."""
    example = Example([[7, 3], 2, [1, 10]], [x_grad, y_grad])
    return backward(forward, f"{SUMMED} {doc}", java=java or (), examples=[example])


@elementwise(
    Anything,
    java="AddOp",
    onnx="Add",
    tensorflow=["Add", "AddV2"],
    in_place=False,
    examples=[Example([[[1, 2], [3, 4]], [10, 20]], [[[11, 22], [13, 24]]])],
    samples=PAIR,
)
def add(x: Expr, y: Expr) -> Expr:
    """x + y.

    Integers wrap, and on bools it is "or".
    """
    return x + y


@elementwise(
    Number,
    java="SubOp",
    synonyms=["Sub", "sub"],
    onnx="Sub",
    tensorflow="Sub",
    in_place=False,
    examples=[Example([[7, 3], 2], [[5, 1]])],
    samples=PAIR,
)
def subtract(x: Expr, y: Expr) -> Expr:
    """x - y."""
    return x - y


@op(java="RSubOp", synonyms="RSub", examples=[Example([[7, 3], 2], [[-5, -1]])], samples=PAIR)
def reversesubtract(x: Number, y: Number) -> Tensor:
    """y - x."""
    return y - x


@elementwise(
    Anything,
    java="MulOp",
    synonyms="Mul",
    onnx="Mul",
    tensorflow="Mul",
    in_place=False,
    examples=[Example([[7, 3], 2], [[14, 6]])],
    samples=PAIR,
)
def multiply(x: Expr, y: Expr) -> Expr:
    """x times y.

    Integers wrap, and on bools it is "and".
    """
    return x * y


@elementwise(
    Number,
    java="SquaredDifferenceOp",
    synonyms="squareddifference",
    tensorflow="SquaredDifference",
    in_place=False,
    examples=[Example([[7, 3], 2], [[25, 1]])],
    samples=PAIR,
)
def squaredsubtract(x: Expr, y: Expr) -> Expr:
    """(x - y)^2."""
    return (x - y) * (x - y)


@elementwise(
    Real,
    java="ATan2",
    tensorflow="Atan2",
    in_place=False,
    examples=[Example([[1, -1], [1, -1]], [[0.7853982, -2.3561945]])],
    samples=PAIR,
)
def tf_atan2(y: Expr, x: Expr) -> Expr:
    """The angle of the point (x, y), from -pi to pi. The first input is y.

    Within 3 ulps. The gradient is 0 at the origin.
    """
    return trigonometric.atan2(y, x)


@elementwise(
    Anything,
    tensorflow="Maximum",
    in_place=False,
    examples=[Example([[7, 1], 2], [[7, 2]])],
    samples=PAIR,
)
def maximum(x: Expr, y: Expr) -> Expr:
    """The greater of x and y.

    NaN on either side gives NaN. In a tie the gradient goes to x.
    """
    return basic.maximum(x, y)


@elementwise(
    Anything,
    tensorflow="Minimum",
    in_place=False,
    examples=[Example([[7, 1], 2], [[2, 1]])],
    samples=PAIR,
)
def minimum(x: Expr, y: Expr) -> Expr:
    """The lesser of x and y.

    NaN on either side gives NaN. In a tie the gradient goes to x.
    """
    return basic.minimum(x, y)


def _to_winners(x: Tensor, y: Tensor, grad: Tensor, wins: tuple[Tensor, Tensor]) -> list[Tensor]:
    check_grad_shape(grad, wins[0])

    def spread(*operands: Tensor) -> list[Tensor]:
        return [operand.broadcast_to(grad.shape) for operand in operands]

    return pull_back(spread, [x, y], [where(won, grad, 0) for won in wins])


@op(
    java="MaximumBp",
    outputs=["x_grad", "y_grad"],
    examples=[Example([[7, 2, 1], 2, [1, 10, 100]], [[1, 10, 0], 110])],
)
def maximum_bp(x: Float, y: Float, grad: Float) -> list[Tensor]:
    """The gradient of `maximum`, given the upstream gradient `grad`.

    As in ND4J, both operands get the whole gradient in a tie; `/grad` and graphs give it to x.
    """
    return _to_winners(x, y, grad, (x >= y, y >= x))


@op(
    java="MinimumBp",
    outputs=["x_grad", "y_grad"],
    examples=[Example([[7, 2, 1], 2, [1, 10, 100]], [[0, 10, 100], 11])],
)
def minimum_bp(x: Float, y: Float, grad: Float) -> list[Tensor]:
    """The gradient of `minimum`, given the upstream gradient `grad`.

    As in ND4J, both operands get the whole gradient in a tie; `/grad` and graphs give it to x.
    """
    return _to_winners(x, y, grad, (x <= y, y <= x))


@op(
    java="Assign",
    synonyms=["set", "copy"],
    tensorflow="Assign",
    examples=[Example([[7, 3], 2], [[2, 2]])],
    samples=PAIR,
)
def assign(x: Anything, y: Own) -> Tensor:
    """The values of y, in the dtype of x and the shape that the two broadcast to."""
    return y.astype(x.dtype).broadcast_to(broadcast_shape(x.shape, y.shape))


@op(outputs=["x_grad", "y_grad"], examples=[Example([[7, 3], 2, [1, 10]], [[0, 0], 11])])
def assign_bp(x: Float, y: Float, grad: Float) -> list[Tensor]:
    """The gradient of `assign`: zeros for x, and `grad` summed to the shape of y."""
    return pull_back(assign, [x, y], grad)


add_bp = pair_backward(add, [1, 10], 11, "AddBpOp")
subtract_bp = pair_backward(subtract, [1, 10], -11, "SubBpOp")
reversesubtract_bp = pair_backward(reversesubtract, [-1, -10], 11, "RSubBpOp")
multiply_bp = pair_backward(multiply, [2, 20], 37, "MulBpOp")
squaredsubtract_bp = pair_backward(squaredsubtract, [10, 20], -30, "SquaredDifferenceBpOp")
