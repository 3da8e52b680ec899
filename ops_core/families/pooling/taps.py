"""Which real cells each window holds along one axis, and which windows hold each cell."""

import math
from typing import Literal

import numpy as np

from ops_core.dtypes import INT64, Array
from ops_core.families.windows import Axis
from ops_core.kernels.pooling.jobs import Sources

Divisor = Literal["exclude_padding", "include_padding"] | None


def window_starts(axis: Axis, windows: range) -> Array:
    return np.arange(windows.start, windows.stop) * axis.stride - axis.before


def cells_of_windows(axis: Axis, windows: range) -> Sources:
    starts = window_starts(axis, windows)
    skipped = np.maximum(0, -(starts // axis.dilation))
    count = _taps_below(axis, starts, axis.size) - skipped
    return Sources(starts + skipped * axis.dilation, count, axis.dilation)


def divisors(axis: Axis, windows: range, divisor: Divisor) -> Array:
    """An average's divisor is the product of these. The overhang of ceil mode never counts."""
    if divisor == "include_padding":
        return _taps_below(axis, window_starts(axis, windows), axis.size + axis.after)
    return cells_of_windows(axis, windows).length if divisor else np.ones(len(windows), INT64)


def _taps_below(axis: Axis, starts: Array, end: int) -> Array:
    count: Array = np.minimum(axis.kernel, -((starts - end) // axis.dilation))
    return count


def windows_of_cells(axis: Axis, cells: range) -> Sources:
    """The solutions of `window * stride + tap * dilation = cell + before`."""
    common = math.gcd(axis.stride, axis.dilation)
    step = axis.dilation // common
    places = np.arange(cells.start, cells.stop) + axis.before
    residues = places // common % step * pow(axis.stride // common, -1, step)
    lowest = np.maximum(0, (places - axis.span) // axis.stride + 1)
    highest = np.minimum(axis.output - 1, places // axis.stride)
    first = lowest + (residues - lowest) % step
    count = np.maximum(0, (highest - first) // step + 1)
    return Sources(first, np.where(places % common == 0, count, 0), step)


def has_empty_window(axis: Axis) -> bool:
    """Whether some window holds only padding, in a time that no extent can make long."""
    if axis.output == 0:
        return False
    if axis.span <= axis.before or (axis.output - 1) * axis.stride - axis.before >= axis.size:
        return True
    if axis.dilation <= axis.size:
        return False
    # A window that starts in the padding steps over the input if start % dilation >= size.
    early = min(axis.output, -(-axis.before // axis.stride))
    start = -axis.before % axis.dilation
    shifted = _sum_of_floors(early, axis.stride, start + axis.dilation - axis.size, axis.dilation)
    return shifted > _sum_of_floors(early, axis.stride, start, axis.dilation)


def _sum_of_floors(count: int, slope: int, offset: int, divisor: int) -> int:
    """Of `(slope * i + offset) // divisor` for i below `count`, by Euclid's steps."""
    if count == 0:
        return 0
    whole = slope // divisor * (count * (count - 1) // 2) + offset // divisor * count
    slope, offset = slope % divisor, offset % divisor
    top = slope * count + offset
    return whole + _sum_of_floors(top // divisor, divisor, top % divisor, slope)
