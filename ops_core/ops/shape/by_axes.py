"""Slicing and adding several axes at once, in ONNX's manner, which ND4J has no op for."""

from ops_core.declare import Anything, Example, Index, Sample, op
from ops_core.errors import InvalidCallError, brief
from ops_core.trace import Tensor, axes_of


@op(
    onnx="Slice",
    examples=[Example([[[1, 2, 3], [4, 5, 6]], [-1], [0], [1], [-1]], [[[3, 2], [6, 5]]])],
    samples=[Sample([(5, 37), [1, 2], [4, 99]])],
)
def slice_axes(
    x: Anything, starts: Index, ends: Index, axes: Index | None, steps: Index | None
) -> Tensor:
    """`x[start:end:step]` along each of the axes, by default the first ones.

    Negative bounds count from the end, and bounds outside the axis are moved to its nearest end.
    """
    first, last = starts.ints(), ends.ints()
    along = range(len(first)) if axes is None else axes.ints()
    strides = (1,) * len(first) if steps is None else steps.ints()
    lengths = [len(listed) for listed in (first, last, along, strides)]
    if len(set(lengths)) > 1:
        raise InvalidCallError(
            f"starts, ends, axes and steps must have one length, but have {brief(lengths)}."
        )
    if 0 in strides:
        raise InvalidCallError(f"The steps are {brief(strides)}, but none may be 0.")
    key = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes_of(along, x.ndim), first, last, strides, strict=True):
        key[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(key)]


@op(onnx="Unsqueeze", examples=[Example([[1, 2], [0, -1]], [[[[1], [2]]]])])
def unsqueeze(x: Anything, axes: Index) -> Tensor:
    """Add axes of extent 1, each at its place in the output."""
    rank = x.ndim + axes.size
    added, extents = set(axes_of(axes.ints(), rank)), iter(x.shape)
    return x.reshape([1 if axis in added else next(extents) for axis in range(rank)])
