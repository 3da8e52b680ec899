"""Parts of a tensor, by their bounds."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from ops_core.declare import (
    Anything,
    Args,
    Example,
    Float,
    IArg,
    Index,
    Sample,
    backward,
    op,
    pull_back,
)
from ops_core.declare.arguments import Positional
from ops_core.declare.values import Int, Ints
from ops_core.errors import InvalidCallError
from ops_core.families.parameters import check_one_an_axis, integers
from ops_core.trace import Tensor
from ops_core.trace.tensor import KeyPart

_MATRIX = [[1, 2, 3], [4, 5, 6]]


def _in_lists(op: str, values: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """The positional values, which all arrive under the first name, as lists of one length."""
    if names[0] not in values:
        return values
    given = values[names[0]]
    length, left_over = divmod(len(given), len(names))
    if left_over:
        raise InvalidCallError(
            f"{op} takes {', '.join(names)} in iArgs as lists of one length, but they have "
            f"{len(given)} values in all.",
            ("iArgs",),
        )
    return values | {name: given[k * length : (k + 1) * length] for k, name in enumerate(names)}


class SliceArgs(Args):
    begin: Annotated[Ints, IArg(0, rest=True)] = Field(
        (), description="The first index on each axis. In iArgs, `size` follows it."
    )
    size: Ints = Field((), description="The extent on each axis; -1 takes all the rest.")

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        return _in_lists(op, super().from_positional(op, lists), ["begin", "size"])


@op(
    java="Slice",
    tensorflow="Slice",
    examples=[Example([_MATRIX], [[[2, 3]]], begin=[0, 1], size=[1, -1])],
    samples=[Sample([(5, 37)], begin=[1, 2], size=[3, 30])],
)
def slice_(x: Anything, begin: Index | None, size: Index | None, args: SliceArgs) -> Tensor:
    """A box within x. The inputs `begin` and `size` override the arguments."""
    starts, sizes = integers("begin", begin, args.begin), integers("size", size, args.size)
    check_one_an_axis("begin", starts, x)
    check_one_an_axis("size", sizes, x)
    key = []
    for axis, (start, length, extent) in enumerate(zip(starts, sizes, x.shape, strict=True)):
        stop = extent if length == -1 else start + length
        if not 0 <= start <= stop <= extent:
            raise InvalidCallError(
                f"A slice from {start} of size {length} does not fit axis {axis}, whose extent "
                f"is {extent}."
            )
        key.append(slice(start, stop))
    return x[tuple(key)]


backward(
    slice_,
    "Zero outside the box.",
    java="SliceBp",
    examples=[Example([[1, 2, 3], [7]], [[0, 7, 0]], begin=[1], size=[1])],
)


class StridedSliceArgs(Args):
    begin_mask: Annotated[Int, IArg(0)] = Field(0, description="Bit i: ignore begin[i].")
    ellipsis_mask: Annotated[Int, IArg(1)] = Field(
        0, description="Bit i: entry i stands for all the axes that no other entry takes."
    )
    end_mask: Annotated[Int, IArg(2)] = Field(0, description="Bit i: ignore end[i].")
    new_axis_mask: Annotated[Int, IArg(3)] = Field(0, description="Bit i: insert an axis of 1.")
    shrink_axis_mask: Annotated[Int, IArg(4)] = Field(
        0, description="Bit i: take the index begin[i], and drop the axis."
    )
    begin: Annotated[Ints | None, IArg(5, rest=True)] = Field(
        None, description="The first indices. In iArgs, `end` and `strides` follow it."
    )
    end: Ints | None = Field(None, description="The indices to stop before.")
    strides: Ints | None = Field(None, description="The steps, which may be negative; else 1.")

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        return _in_lists(op, super().from_positional(op, lists), ["begin", "end", "strides"])


@op(
    java="StridedSlice",
    synonyms="stridedslice",
    tensorflow="StridedSlice",
    examples=[Example([_MATRIX], [[[6, 4]]], begin=[1, -1], end=[2, -9], strides=[1, -2])],
)
def strided_slice(
    x: Anything,
    begin: Index | None,
    end: Index | None,
    strides: Index | None,
    args: StridedSliceArgs,
) -> Tensor:
    """`x[begin:end:strides]` on each of the first axes, as in NumPy and TensorFlow.

    The inputs override the arguments. Negative bounds count from the end. Bounds past the ends
    are clipped, where ND4J refuses some of them.
    """
    starts, stops = integers("begin", begin, args.begin), integers("end", end, args.end)
    steps = integers("strides", strides, args.strides or [1] * len(starts))
    if not len(starts) == len(stops) == len(steps):
        raise InvalidCallError(
            f"begin, end and strides have {len(starts)}, {len(stops)} and {len(steps)} values, "
            "but must have as many each."
        )
    key = tuple(_entry(args, k, starts[k], stops[k], steps[k]) for k in range(len(starts)))
    if key.count(...) > 1:
        raise InvalidCallError(f"ellipsis_mask is {args.ellipsis_mask}, but may have only one bit.")
    return x[key]


def _entry(args: StridedSliceArgs, place: int, start: int, stop: int, step: int) -> KeyPart:
    bit = 1 << place
    if args.ellipsis_mask & bit:
        return ...
    if args.new_axis_mask & bit:
        return None
    if step == 0:
        raise InvalidCallError(f"strides[{place}] is 0, but must be positive or negative.")
    if args.shrink_axis_mask & bit:
        return start
    return slice(
        None if args.begin_mask & bit else start, None if args.end_mask & bit else stop, step
    )


@op(
    java="StridedSliceBp",
    outputs=["x_grad"],
    examples=[Example([[1, 2, 3], [7, 8]], [[7, 0, 8]], begin=[0], end=[3], strides=[2])],
)
def strided_slice_bp(
    x: Float,
    grad: Float,
    begin: Index | None,
    end: Index | None,
    strides: Index | None,
    args: StridedSliceArgs,
) -> list[Tensor]:
    """The gradient of `strided_slice`: `grad` in the slice, and zero elsewhere."""
    return pull_back(lambda x: strided_slice.function(x, begin, end, strides, args), [x], grad)
