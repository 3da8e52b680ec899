"""The transposed convolution as plain ones, one for each set of cells that the same taps reach."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ops_core.dtypes import Spec
from ops_core.families.convolution.patches import padded
from ops_core.families.windows import Axis
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, assemble
from ops_core.trace.tensor import Key

_MOST_PHASES, _LEAST_OVERLAP = 8, 2

Convolve = Callable[[Tensor, Tensor, Sequence[Axis]], Tensor]


class _Phase(NamedTuple):
    cells: slice
    taps: slice  # reversed
    windows: Axis  # that lead back to the cells from the output


def overlap_much(axes: Sequence[Axis]) -> bool:
    """Whether strided windows, written out, would be far larger than their images."""
    phases = math.prod(axis.stride for axis in axes)
    overlap = math.prod(axis.output * axis.kernel / axis.size for axis in axes)
    are_solid = all(axis.dilation == 1 and axis.kernel >= axis.stride for axis in axes)
    return are_solid and 1 < phases <= _MOST_PHASES and overlap >= _LEAST_OVERLAP


def phase_by_phase(convolve: Convolve, y: Tensor, weights: Tensor, axes: Sequence[Axis]) -> Tensor:
    """For a stride of 1, or windows that `overlap_much`."""
    swapped = weights.transpose([*range(len(axes)), -1, -2, -3])
    phases = [[_phase(axis, k) for k in range(min(axis.stride, axis.size))] for axis in axes]
    is_strided = any(axis.stride > 1 for axis in axes)
    if is_strided and swapped.shape[-1] >= LANES:
        y, phases = _padded_for_all(y, phases)
    pieces: list[tuple[Key, Tensor]] = []
    for phase in itertools.product(*phases):
        cells, taps, windows = zip(*phase, strict=True)
        pieces.append(((slice(None), *cells), convolve(y, swapped[taps], windows)))
    first = pieces[0][1]
    shape = (y.shape[0], *(axis.size for axis in axes), first.shape[-1])
    return assemble(Spec(y.dtype, shape), pieces) if is_strided else first


def _phase(axis: Axis, first_cell: int) -> _Phase:
    skipped, first_tap = divmod(first_cell + axis.before, axis.stride)
    taps = range(first_tap, axis.kernel, axis.stride)
    windows = axis._replace(
        size=axis.output,
        kernel=len(taps),
        stride=1,
        before=(len(taps) - 1) * axis.dilation - skipped,
        output=len(range(first_cell, axis.size, axis.stride)),
    )
    return _Phase(
        slice(first_cell, None, axis.stride), slice(taps[-1], None, -axis.stride), windows
    )


def _padded_for_all(y: Tensor, phases: list[list[_Phase]]) -> tuple[Tensor, list[list[_Phase]]]:
    """One copy with the channels last, and the phases within it."""
    covers, within = [], []
    for listed in phases:
        axes = [phase.windows for phase in listed]
        before = max(axis.before for axis in axes)
        size = before + max(axis.output + axis.span - 1 - axis.before for axis in axes)
        covers.append(axes[0]._replace(kernel=1, before=before, output=size))
        moved = [axis._replace(size=size, before=axis.before - before) for axis in axes]
        within.append(
            [phase._replace(windows=axis) for phase, axis in zip(listed, moved, strict=True)]
        )
    return padded(y, covers, 1).dense(), within
