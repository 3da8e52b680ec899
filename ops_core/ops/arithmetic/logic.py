"""Logic on truth values, and the choice between two tensors."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Anything, Args, Example, Mask, Own, Sample, TArg, elementwise, op
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.lanes.expr import Expr, cast
from ops_core.ops.arithmetic.comparisons import TRUTH
from ops_core.trace import Tensor, where


def _truth_table(*results: float) -> list[Example]:
    return [Example([[0, 0, 1, 1], [0, 1, 0, 1]], [list(results)])]


@elementwise(
    Anything,
    java="LogicalAnd",
    onnx="And",
    tensorflow="LogicalAnd",
    in_place=False,
    differentiable=False,
    examples=_truth_table(0, 0, 0, 1),
)
def boolean_and(x: Expr, y: Expr) -> Expr:
    """1 where x and y are both nonzero, else 0, in the operands' dtype.

    ND4J combines the bits of numbers other than 0 and 1; here every nonzero number is true.
    """
    return cast((x != 0) & (y != 0), x.dtype)


@elementwise(
    Anything,
    java="LogicalOr",
    tensorflow="LogicalOr",
    in_place=False,
    differentiable=False,
    examples=_truth_table(0, 1, 1, 1),
)
def boolean_or(x: Expr, y: Expr) -> Expr:
    """1 where x or y is nonzero, else 0, in the operands' dtype.

    ND4J combines the bits of numbers other than 0 and 1; here every nonzero number is true.
    """
    return cast((x != 0) | (y != 0), x.dtype)


@elementwise(
    Anything,
    java="LogicalXor",
    in_place=False,
    differentiable=False,
    examples=_truth_table(0, 1, 1, 0),
)
def boolean_xor(x: Expr, y: Expr) -> Expr:
    """1 where just one of x and y is nonzero, else 0, in the operands' dtype.

    ND4J combines the bits of numbers other than 0 and 1; here every nonzero number is true.
    """
    return cast((x != 0) ^ (y != 0), x.dtype)


@op(
    java="LogicalNot",
    tensorflow="LogicalNot",
    outputs=TRUTH,
    in_place=True,
    examples=[Example([[True, False]], [[False, True]])],
)
def boolean_not(x: Mask, ignored: Own | None) -> Tensor:
    """Whether x is false or 0.

    A second input is accepted and not read, as in ND4J.
    """
    return ~x


@op(
    java="BooleanNot",
    legacy=("TRANSFORM_BOOL", 7),
    outputs=TRUTH,
    examples=[Example([[True, False]], [[False, True]])],
)
def bool_not(x: Mask) -> Tensor:
    """Whether x is false or 0."""
    return ~x


class Comparable(Args):
    comparable: Annotated[float, TArg(0)] = Field(0.0, description="The value that means false.")


@elementwise(
    Anything,
    Comparable,
    java="And",
    legacy=("PAIRWISE_BOOL", 7),
    outputs=TRUTH,
    examples=_truth_table(False, False, False, True),
)
def and_(x: Expr, y: Expr, comparable: Expr) -> Expr:
    """Whether x and y both differ from `comparable`."""
    return (x != comparable) & (y != comparable)


@elementwise(
    Anything,
    Comparable,
    java="Or",
    legacy=("PAIRWISE_BOOL", 8),
    onnx="Or",
    outputs=TRUTH,
    examples=_truth_table(False, True, True, True),
)
def or_(x: Expr, y: Expr, comparable: Expr) -> Expr:
    """Whether x or y differs from `comparable`."""
    return (x != comparable) | (y != comparable)


@elementwise(
    Anything,
    Comparable,
    java="Xor",
    legacy=("PAIRWISE_BOOL", 9),
    outputs=TRUTH,
    examples=_truth_table(False, True, True, False),
)
def xor(x: Expr, y: Expr, comparable: Expr) -> Expr:
    """Whether just one of x and y differs from `comparable`."""
    return (x != comparable) ^ (y != comparable)


class UnreadComparable(Args):
    ignored = (TArg(0),)


@op(
    java="Not",
    legacy=("PAIRWISE_BOOL", 10),
    onnx="Not",
    outputs=TRUTH,
    examples=_truth_table(False, True, True, False),
)
def not_(x: Anything, y: Anything | None, args: UnreadComparable) -> Tensor:
    """Whether x differs from y, which is ND4J's meaning. Without y, whether x is false or 0."""
    return x == 0 if y is None else x != y


class Selection(Args):
    broadcast: bool = Field(False, description="Broadcast all three inputs, as NumPy's `where`.")


@op(
    java="Select",
    tensorflow="Select",
    examples=[Example([[True, False], [[1, 2], [3, 4]], [[5, 6], [7, 8]]], [[[1, 2], [7, 8]]])],
    samples=[Sample([[True, False, True], (3, 37), (3, 37)])],
)
def select(condition: Mask, x: Anything, y: Anything, args: Selection) -> Tensor:
    """x where the condition is true, else y.

    As in ND4J, a condition that has one value for each index of the first axis, and not the shape
    of the result, chooses whole rows. Any other condition broadcasts, and with `broadcast` every
    condition does. Nothing of the side that is not chosen, NaN included, reaches the result.
    """
    if not args.broadcast and x.shape != y.shape and x.ndim and y.ndim:
        raise InvalidCallError(
            f"x has shape {brief(x.shape)} and y {brief(y.shape)}, but without the argument "
            "broadcast they must have one shape, or one be a scalar."
        )
    shape = x.shape or y.shape
    if not args.broadcast and shape and condition.size == shape[0]:
        condition = condition.reshape((shape[0],) + (1,) * (len(shape) - 1))
    return where(condition, x, y)
