"""A tensor's shape as a tensor. These are constants, so a graph can build shapes from them."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Args, DArg, Example, IArg, Output, Own, op
from ops_core.declare.values import DTypeName, Int
from ops_core.dtypes import INT32, INT64
from ops_core.literals import to_array
from ops_core.trace import Tensor, axis_of, constant

_MATRIX = [[1, 2, 3], [4, 5, 6]]


class ShapeArgs(Args):
    dtype: Annotated[DTypeName, IArg(0), DArg(0)] = Field(
        "int64", validate_default=True, description="Of the output."
    )


@op(
    java="Shape",
    synonyms="shape",
    onnx="Shape",
    tensorflow="Shape",
    outputs=[Output("shape", lambda known: known.args.dtype)],
    differentiable=False,
    examples=[Example([_MATRIX], [[2, 3]])],
)
def shape_of(x: Own, args: ShapeArgs) -> Tensor:
    """The extents of x, as a vector."""
    return constant(to_array(list(x.shape), args.dtype))


@op(
    java="Size",
    onnx="Size",
    tensorflow="Size",
    outputs=[Output("size", INT64)],
    examples=[Example([_MATRIX], [6])],
)
def size(x: Own) -> Tensor:
    """The number of elements."""
    return constant(x.size, INT64)


@op(
    java="Rank",
    tensorflow="Rank",
    outputs=[Output("rank", INT32)],
    examples=[Example([_MATRIX], [2])],
)
def rank(x: Own) -> Tensor:
    """The number of axes."""
    return constant(x.ndim, INT32)


class SizeAtArgs(Args):
    axis: Annotated[Int, IArg(0)] = Field(description="The axis to measure.")


@op(java="SizeAt", outputs=[Output("extent", INT64)], examples=[Example([_MATRIX], [3], axis=-1)])
def size_at(x: Own, args: SizeAtArgs) -> Tensor:
    """The extent of one axis."""
    return constant(x.shape[axis_of(args.axis, x.ndim)], INT64)
