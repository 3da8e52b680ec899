"""The same elements under another shape, or with their axes in another order."""

import math
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ops_core.control import check_shape
from ops_core.declare import Anything, Args, Example, IArg, Index, Sample, op
from ops_core.declare.arguments import Positional
from ops_core.declare.values import Int, Ints, coded
from ops_core.dtypes import Shape
from ops_core.errors import InvalidCallError, brief
from ops_core.families.parameters import check_one_an_axis, integers
from ops_core.trace import Tensor, axes_of, axis_of, placement

_MATRIX = [[1, 2, 3], [4, 5, 6]]
_Order = Literal["c", "f"]
Order = Annotated[_Order, coded(_Order)]
_ORDER_CODES: dict[float, str] = {ord("c"): "c", ord("f"): "f"}
_STORAGE_CODES = [-code for code in _ORDER_CODES]


def _reversed_axes(x: Tensor) -> Tensor:
    return x.transpose(range(x.ndim)[::-1])


class ReshapeArgs(Args):
    shape: Annotated[Ints | None, IArg(0, rest=True)] = Field(
        None, description="The new extents. In iArgs, -99 or -102 may come first, and is skipped."
    )
    order: Order = Field("c", description="With f, elements are read and placed by columns.")
    zero_keeps_extent: bool = Field(False, description="A 0 stands for x's extent, as in ONNX.")

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        values = super().from_positional(op, lists)
        first, *rest = values.get("shape", [None])
        return values | {"shape": rest} if first in _STORAGE_CODES else values


@op(
    java="Reshape",
    onnx="Reshape",
    tensorflow="Reshape",
    examples=[Example([_MATRIX], [[[1, 2], [3, 4], [5, 6]]], shape=[-1, 2])],
)
def reshape(x: Anything, shape: Index | None, args: ReshapeArgs) -> Tensor:
    """The same elements in a new shape, of which one extent may be -1 for whatever is left.

    The input `shape` overrides the argument. As in ND4J, a -1 beside a 0 is worked out from the
    extents that are not 0. ND4J's order code -102 sets only how the result is stored, so it does
    not change the values, as `order` does.
    """
    wanted = integers("shape", shape, () if args.shape is None and x.size == 1 else args.shape)
    if args.zero_keeps_extent:
        wanted = tuple(
            x.shape[axis] if extent == 0 and axis < x.ndim else extent
            for axis, extent in enumerate(wanted)
        )
    if -1 in wanted:
        wanted = _completed(wanted, x)
    if args.order == "f":
        return _reversed_axes(_reversed_axes(x).reshape(wanted[::-1]))
    return x.reshape(wanted)


def _completed(wanted: Shape, x: Tensor) -> Shape:
    others = list(wanted)
    others.remove(-1)
    check_shape(tuple(max(extent, 1) for extent in others))
    total = math.prod(filter(None, x.shape)) if 0 in others else x.size
    known = math.prod(filter(None, others))
    if min(others, default=0) < 0 or (x.size and total % known):
        raise InvalidCallError(
            f"The shape {brief(x.shape)} cannot become {brief(wanted)}: only one extent may be "
            f"-1, and the others must divide its {x.size} elements."
        )
    return tuple(total // known if extent == -1 else extent for extent in wanted)


def _order_of(code: Any) -> Any:
    return _ORDER_CODES.get(code, code) if isinstance(code, int | float) else code


class FlattenArgs(Args):
    order: Annotated[Order, BeforeValidator(_order_of), IArg(0)] = Field(
        "c", description="c (99) reads by rows, and f (102) by columns."
    )


@op(java="Flatten", examples=[Example([_MATRIX, [7]], [[1, 4, 2, 5, 3, 6, 7]], order="f")])
def flatten(x: list[Anything], args: FlattenArgs) -> Tensor:
    """The elements of all the inputs, one after another, as a vector."""
    ordered = [_reversed_axes(each) if args.order == "f" else each for each in x]
    return placement.concat([each.reshape([each.size]) for each in ordered], 0)


class Flatten2DArgs(Args):
    axis: Annotated[Int, IArg(0)] = Field(1, description="The first axis that joins the columns.")


@op(java="Flatten2D", onnx="Flatten", examples=[Example([[_MATRIX]], [_MATRIX], axis=2)])
def flatten_2d(x: Anything, args: Flatten2DArgs) -> Tensor:
    """A matrix, with the axes before `axis` as its rows. `axis` may equal the rank."""
    axis = x.ndim if args.axis == x.ndim else axis_of(args.axis, x.ndim)
    return x.reshape([math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


class ExpandArgs(Args):
    axis: Annotated[Ints | None, IArg(0, rest=True)] = Field(
        None, description="The place, or places, of the new axes in the output."
    )


@op(
    java="ExpandDims",
    onnx="Unsqueeze",
    tensorflow="ExpandDims",
    examples=[Example([[1, 2]], [[[1], [2]]], axis=-1)],
)
def expand_dims(x: Anything, axis: Index | None, args: ExpandArgs) -> Tensor:
    """Insert an axis of extent 1. The argument `axis` overrides the input."""
    given = args.axis or integers("axis", axis, args.axis)
    rank, extents = x.ndim + len(given), iter(x.shape)
    new = set(axes_of(given, rank))
    return x.reshape([1 if place in new else next(extents) for place in range(rank)])


class SqueezeArgs(Args):
    axes: Annotated[Ints, IArg(0, rest=True)] = Field((), description="None listed means all.")


@op(
    java="Squeeze", onnx="Squeeze", tensorflow="Squeeze", examples=[Example([[[1], [2]]], [[1, 2]])]
)
def squeeze(x: Anything, axes: Index | None, args: SqueezeArgs) -> Tensor:
    """Drop axes of extent 1.

    The argument `axes` overrides the input. As in ND4J, a listed axis of another extent stays.
    """
    given = args.axes or integers("axes", axes, ())
    chosen = {axis_of(axis, x.ndim or 1) for axis in given} or range(x.ndim)
    return x.reshape([n for axis, n in enumerate(x.shape) if n != 1 or axis not in chosen])


class PermuteArgs(Args):
    axes: Annotated[Ints, IArg(0, rest=True)] = Field(
        (), description="For each axis of the output, the axis of x. None listed reverses them."
    )


_TRANSPOSED = [Example([_MATRIX], [[[1, 4], [2, 5], [3, 6]]], axes=[1, 0])]


@op(
    java="Transpose",
    onnx="Transpose",
    tensorflow="Transpose",
    examples=_TRANSPOSED,
    samples=[Sample([(70, 67)]), Sample([(2, 3, 700)], axes=[0, 2, 1])],
)
def transpose(x: Anything, axes: Index | None, args: PermuteArgs) -> Tensor:
    """Reorder the axes. The input `axes` overrides the argument."""
    order = integers("axes", axes, args.axes) or range(x.ndim)[::-1]
    check_one_an_axis("axes", order, x)
    return x.transpose(axes_of(order, x.ndim))


@op(java="Permute", in_place=True, examples=_TRANSPOSED)
def permute(x: Anything, axes: Index | None, args: PermuteArgs) -> Tensor:
    """Reorder the axes, as `transpose` does. A scalar takes no axes, though ND4J allows [0]."""
    result: Tensor = transpose.function(x, axes, args)
    return result


@op(
    java="BroadcastTo",
    tensorflow="BroadcastTo",
    examples=[Example([[1, 2], [2, 2]], [[[1, 2], [1, 2]]])],
)
def broadcast_to(x: Anything, shape: Index) -> Tensor:
    """Repeat x along new leading axes, and along those of extent 1, to fill `shape`."""
    return x.broadcast_to(shape.ints())
