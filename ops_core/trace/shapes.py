"""Arithmetic on shapes, strides and axes."""

import itertools
from collections.abc import Iterable, Sequence

from ops_core.dtypes import Shape
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.walk import coalesced


def dense_strides(shape: Shape) -> Shape:
    """C-order strides, in elements."""
    strides, step = [], 1
    for extent in reversed(shape):
        strides.append(step)
        step *= extent
    return tuple(reversed(strides))


def axis_of(axis: int, rank: int) -> int:
    """A caller's axis, which may count from the end, as one from 0."""
    if not -rank <= axis < rank:
        allowed = f"axes {-rank} to {rank - 1}" if rank else "no axes"
        raise InvalidCallError(f"Axis {axis} is out of range: rank {rank} has {allowed}.")
    return axis % rank


def axes_of(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """As `axis_of`, in the order given, refusing repeats."""
    given = tuple(axes)
    normal = tuple(axis_of(axis, rank) for axis in given)
    if len(set(normal)) < len(normal):
        raise InvalidCallError(f"The axes {brief(given)} name one axis twice at rank {rank}.")
    return normal


def broadcast_shape(*shapes: Shape) -> Shape:
    extents = []
    for column in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        wide = set(column) - {1}
        if len(wide) > 1:
            listed = " and ".join(map(brief, list(dict.fromkeys(shapes))[:6]))
            raise InvalidCallError(
                f"The shapes {listed} do not broadcast: counted from the last axis, extents "
                "must be equal or 1."
            )
        extents.append(wide.pop() if wide else 1)
    return tuple(reversed(extents))


def restrided(shape: Shape, strides: Shape, target: Shape) -> Shape | None:
    """Strides that give the same elements, in the same order, the shape `target`, if any do."""
    if 0 in shape:
        return dense_strides(target)
    pending = [axis for axis in zip(shape, strides, strict=True) if axis[0] != 1]
    result = []
    left, step = 1, 1  # what remains of the run of elements in hand, and its stride
    for extent in reversed(target):
        while left % extent:
            next_extent, next_step = pending.pop()
            if left == 1:
                step = next_step
            elif next_step != left * step:
                return None
            left *= next_extent
        result.append(step)
        left, step = left // extent, step * extent
    return tuple(reversed(result))


def composed(
    shape: Shape, strides: Shape, offset: int, inner_shape: Shape, inner_strides: Shape
) -> tuple[Shape, int] | None:
    """A view of a view as one, if strides can say it.

    The outer view counts the inner one's elements as if they lay in C order.
    """
    result, start, unit = [0] * len(shape), 0, 1
    for run_length, step in reversed(coalesced(inner_shape, [inner_strides])):
        lowest = highest = offset // unit % run_length
        start += lowest * step
        for axis, (extent, stride) in enumerate(zip(shape, strides, strict=True)):
            if extent > 1 and unit <= abs(stride) < unit * run_length:
                if stride % unit:
                    return None
                reach = stride // unit * (extent - 1)
                lowest, highest = lowest + min(reach, 0), highest + max(reach, 0)
                result[axis] = stride // unit * step
        if lowest < 0 or highest >= run_length:
            return None
        unit *= run_length
    return tuple(result), start


def without(shape: Shape, axes: Sequence[int], keep_dims: bool) -> Shape:
    """The shape left by a reduction."""
    if keep_dims:
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)
