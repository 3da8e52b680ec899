"""Taking back the NaN that padding makes of a weight that is not finite.

A transposed convolution has no padding, but its quick methods read zeros where no cell reaches.
"""

import math
from collections.abc import Sequence

import numpy as np

from ops_core.control import current
from ops_core.dtypes import Array, Spec
from ops_core.families.jobs import memory_of
from ops_core.families.windows import Axis
from ops_core.kernels import memory
from ops_core.trace import Tensor, compute


def _are_finite(weights: Tensor) -> Tensor:
    return (abs(weights) < np.inf).all()


def are_known_finite(weights: Tensor) -> bool:
    return weights.is_constant and bool(_are_finite(weights).value())


def mended(x: Tensor, y: Tensor, weights: Tensor, axes: Sequence[Axis]) -> Tensor:
    """x, the transposed convolution of y; summed again, tap by tap, if the weights call for it."""
    if all(axis.kernel == 1 and axis.size == axis.output and not axis.before for axis in axes):
        return x
    if are_known_finite(weights):
        return x
    whole, read = memory_of(x), x.view.reader()
    most_cells = math.prod(min(axis.output, -(-axis.size // axis.stride)) for axis in axes)
    room = Spec(x.dtype, (most_cells * x.shape[-1],))  # for one tap's sums in one image

    def run(quick: Array, are_finite: Array, y: Array, weights: Array, out: Array) -> None:
        if not are_finite:
            _tap_by_tap(y, weights, axes, read(out), memory.empty(room.shape, room.dtype))
        elif not np.may_share_memory(out, quick):
            out[...] = quick

    out = compute(
        run,
        [whole, _are_finite(weights), y, weights],
        whole.spec,
        work=weights.size,
        scratch_bytes=room.nbytes,
        overwrites=(0,),
        strided=True,
    )
    return Tensor(x.view._replace(buffer=out.view.buffer))


def _tap_by_tap(y: Array, weights: Array, axes: Sequence[Axis], x: Array, room: Array) -> None:
    inputs, groups, outputs = weights.shape[-3:]
    x.fill(0)
    for taps in np.ndindex(weights.shape[:-3]):
        cells, windows = zip(*map(_joined, axes, taps, strict=True), strict=True)
        for image in range(len(x)):
            current.get().check()
            reached = x[image][cells]
            upstream = y[image][windows].reshape(*reached.shape[:-1], groups, outputs)
            sums = room[: reached.size].reshape(reached.shape)
            by_group = sums.reshape(*reached.shape[:-1], groups, inputs)
            with np.errstate(all="ignore"):
                np.einsum("...go,igo->...gi", upstream, weights[taps], out=by_group)
                sums += reached  # the other way round, NumPy may copy the strided cells first
            reached[...] = sums


def _joined(axis: Axis, tap: int) -> tuple[slice, slice]:
    """The cells that a tap reaches, and the windows that it reaches them from."""
    shift = tap * axis.dilation - axis.before
    first = max(0, -(shift // axis.stride))
    count = max(0, min(axis.output, -((shift - axis.size) // axis.stride)) - first)
    start = first * axis.stride + shift
    return slice(start, start + count * axis.stride, axis.stride), slice(first, first + count)
