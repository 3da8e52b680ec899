"""Walking several strided operands in step, one row of a shared shape at a time."""

from collections.abc import Sequence

import numpy as np

from ops_core.dtypes import Array, Shape
from ops_core.kernels.simd import device


def coalesced(shape: Shape, strides: Sequence[Shape]) -> list[list[int]]:
    """The fewest axes that walk the same elements: each an extent, then the operands' strides."""
    axes: list[list[int]] = []
    for axis, extent in enumerate(shape):
        steps = [operand[axis] for operand in strides]
        if extent == 1:
            continue
        if axes and axes[-1][1:] == [step * extent for step in steps]:
            axes[-1] = [axes[-1][0] * extent, *steps]
        else:
            axes.append([extent, *steps])
    return axes or [[1] * (1 + len(strides))]


def walk_of(axes: list[list[int]], offsets: Sequence[int]) -> Array:
    """The table that `seek` and `advance` read: the axes, innermost first, then the offsets."""
    return np.array([*reversed(axes), [0, *offsets]], np.int64)


@device
def seek(walk: Array, row: int, counters: Array, origins: Array) -> None:
    """Point `origins` at the start of a row. Rows run along the walk's innermost axis."""
    rank = len(walk) - 1
    for operand in range(len(origins)):
        origins[operand] = walk[rank, 1 + operand]
    for axis in range(1, rank):
        counters[axis] = row % walk[axis, 0]
        row //= walk[axis, 0]
        for operand in range(len(origins)):
            origins[operand] += counters[axis] * walk[axis, 1 + operand]


@device
def advance(walk: Array, counters: Array, origins: Array) -> None:
    """Move `origins` on to the next row."""
    for axis in range(1, len(walk) - 1):
        counters[axis] += 1
        carries = counters[axis] == walk[axis, 0]
        moves = 1 - walk[axis, 0] if carries else 1
        for operand in range(len(origins)):
            origins[operand] += moves * walk[axis, 1 + operand]
        if not carries:
            break
        counters[axis] = 0
