"""Joining tensors along an axis, and cutting them apart."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from ops_core.declare import Anything, Args, BArg, Example, IArg, Index, Known, Output, Own, op
from ops_core.declare.backward import check_grad_shape
from ops_core.declare.op import MAX_INPUTS
from ops_core.declare.roles import role_of
from ops_core.declare.values import Int
from ops_core.dtypes import INT32, INT64, DType
from ops_core.errors import InvalidCallError, brief
from ops_core.families.parameters import check_part_count, one_integer
from ops_core.trace import Tensor, axis_of, placement
from ops_core.trace.placement import stacked
from ops_core.trace.shapes import without

_MATRIX = [[1, 2, 3], [4, 5, 6]]


class Axis(Args):
    axis: Annotated[Int, IArg(0)] = Field(0, description="The axis; negative counts from the end.")


class ConcatArgs(Axis):
    axis_is_input: Annotated[bool, BArg(0)] = Field(
        False, description="The last of the inputs is the axis."
    )


def _then(count: int, singles: int) -> list[int]:
    """The layout of a variadic input that is followed by single ones."""
    return ([0] * max(count - singles, 0) + list(range(1, singles + 1)))[:count]


def _joined(tensors: Sequence[Tensor], axis: int) -> Tensor:
    tensors = [x if x.ndim else x[None] for x in tensors]
    first = tensors[0].shape
    axis = axis_of(axis, len(first))
    for x in tensors:
        if x.ndim != len(first) or without(x.shape, [axis], False) != without(first, [axis], False):
            raise InvalidCallError(
                f"The shapes {brief(first)} and {brief(x.shape)} may differ only on axis {axis}."
            )
    return placement.concat(tensors, axis)


@op(
    java="Concat",
    synonyms=["ParallelConcat", "concat_v2", "concatv2"],
    onnx="Concat",
    tensorflow=["ParallelConcat", "Concat", "ConcatV2"],
    layout=lambda count, args: _then(count, int(args.axis_is_input)),
    examples=[Example([_MATRIX, [[7], [8]]], [[[1, 2, 3, 7], [4, 5, 6, 8]]], axis=1)],
)
def concat(x: list[Anything], axis: Index | None, args: ConcatArgs) -> Tensor:
    """Join tensors along an axis that they have. A scalar counts as a vector of one."""
    return _joined(x, one_integer("axis", axis, args.axis))


@op(
    java="ConcatBp",
    layout=lambda count, args: _then(count, 1 + args.axis_is_input),
    outputs=[Output("x_grad", variadic=True, count=lambda known: len(known.dtypes["x"]))],
    examples=[Example([[1, 2], [3], [7, 8, 9]], [[7, 8], [9]])],
)
def concat_bp(
    x: list[Anything], grad: Anything, axis: Index | None, args: ConcatArgs
) -> list[Tensor]:
    """The gradient of `concat`: the upstream gradient `grad`, cut to the inputs' shapes."""
    along = one_integer("axis", axis, args.axis)
    check_grad_shape(grad, _joined(x, along))
    parts = placement.split(grad, [(each.shape or (1,))[along] for each in x], along)
    return [part.reshape(each.shape) for part, each in zip(parts, x, strict=True)]


@op(
    java="Stack",
    synonyms=["pack", "Pack"],
    tensorflow="Pack",
    examples=[Example([[1, 2], [3, 4]], [[[1, 3], [2, 4]]], axis=1)],
)
def stack(x: list[Anything], args: Axis) -> Tensor:
    """Join tensors of one shape along a new axis.

    An empty vector is a vector, though ND4J has an empty array of rank 0.
    """
    return stacked(x, args.axis)


@op(
    java="Unstack",
    synonyms="unpack",
    tensorflow="Unpack",
    outputs=[Output("part", variadic=True)],
    examples=[Example([_MATRIX], _MATRIX)],
)
def unstack(x: Anything, args: Axis) -> list[Tensor]:
    """One output for each index of an axis, without that axis."""
    axis = axis_of(args.axis, x.ndim)
    check_part_count(x.shape[axis])
    shape = without(x.shape, [axis], False)
    return [part.reshape(shape) for part in placement.split(x, [1] * x.shape[axis], axis)]


class SplitArgs(Args):
    count: Annotated[int, IArg(0)] = Field(ge=1, le=MAX_INPUTS, description="The number of parts.")
    axis: Annotated[Int | None, IArg(1)] = Field(
        None, description="The axis; else the input, or 0."
    )


def _dtype_of_data(known: Known) -> DType:
    (first,), others = known.dtypes["x"], known.dtypes["axis"]
    is_axis = others and first in (INT32, INT64) and others[0] not in (INT32, INT64)
    return others[0] if is_axis else first


@op(
    java="Split",
    onnx="Split",
    tensorflow="Split",
    outputs=[
        Output("part", _dtype_of_data, lambda known: known.args.count, variadic=True, is_guess=True)
    ],
    examples=[Example([[1, 2, 3, 4]], [[1, 2], [3, 4]], count=2)],
)
def split(x: Own, axis: Own | None, args: SplitArgs) -> list[Tensor]:
    """Cut an axis into `count` equal parts.

    As in ND4J, the axis may come as an input of one element either before or after the data.
    """
    if axis is not None and x.size == 1 and (axis.size != 1 or x.ndim < axis.ndim):
        x, axis = axis, x
    along = args.axis or 0
    if axis is not None and args.axis is None:
        along = one_integer("axis", role_of(Index).convert("axis", axis), None)
    extent = x.shape[axis_of(along, x.ndim)]
    if extent % args.count:
        raise InvalidCallError(
            f"Axis {along} has extent {extent}, which does not split into {args.count} equal parts."
        )
    return placement.split(x, [extent // args.count] * args.count, along)


class SplitVArgs(Args):
    axis: Annotated[Int | None, IArg(0)] = Field(
        None, description="The axis; else the input, or 0."
    )


@op(
    java="SplitV",
    tensorflow="SplitV",
    outputs=[Output("part", variadic=True)],
    examples=[Example([[1, 2, 3, 4], [1, -1]], [[1], [2, 3, 4]])],
)
def split_v(x: Anything, sizes: Index, axis: Index | None, args: SplitVArgs) -> list[Tensor]:
    """Cut an axis into parts of the given sizes, of which one may be -1 for whatever is left.

    The sizes must add up to the extent, which ND4J does not check.
    """
    along = one_integer("axis", axis, 0) if args.axis is None else args.axis
    extent = x.shape[axis_of(along, x.ndim)]
    check_part_count(sizes.size)
    given = sizes.ints()
    lengths = list(given)
    if -1 in given:
        lengths[given.index(-1)] = extent - sum(given) - 1
    if min(lengths, default=0) < 0 or sum(lengths) != extent:
        raise InvalidCallError(
            f"The sizes {brief(given)} must add up to {extent}, the extent of axis {along}, and "
            "only one may be -1."
        )
    return placement.split(x, lengths, along)
