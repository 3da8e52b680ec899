"""Taking back the NaN that padding makes of a weight that is not finite.

A transposed convolution has no padding, but its quick methods read zeros where no cell reaches.
"""

from collections.abc import Sequence

import numpy as np

from ops_core.control import current
from ops_core.dtypes import Array
from ops_core.families.jobs import memory_of
from ops_core.families.windows import Axis
from ops_core.trace import Tensor, compute


def mended(x: Tensor, y: Tensor, weights: Tensor, axes: Sequence[Axis]) -> Tensor:
    """x, the transposed convolution of y; summed again, tap by tap, if the weights call for it."""
    if all(axis.kernel == 1 and axis.size == axis.output and not axis.before for axis in axes):
        return x
    are_finite = (abs(weights) < np.inf).all()
    if weights.is_constant and are_finite.value():
        return x
    whole, read = memory_of(x), x.view.reader()

    def run(quick: Array, are_finite: Array, y: Array, weights: Array, out: Array) -> None:
        if not are_finite:
            _tap_by_tap(y, weights, axes, read(out))
        elif not np.may_share_memory(out, quick):
            out[...] = quick

    operands = [whole, are_finite, y, weights]
    out = compute(run, operands, whole.spec, work=weights.size, overwrites=(0,), strided=True)
    return Tensor(x.view._replace(buffer=out.view.buffer))


def _tap_by_tap(y: Array, weights: Array, axes: Sequence[Axis], x: Array) -> None:
    x.fill(0)
    for taps in np.ndindex(weights.shape[:-3]):
        cells, windows = zip(*map(_joined, axes, taps), strict=True)
        for image in range(len(x)):
            current.get().check()
            upstream = y[image][windows]
            upstream = upstream.reshape(*upstream.shape[:-1], *weights.shape[-2:])
            with np.errstate(all="ignore"):
                sums = np.einsum("...go,igo->...gi", upstream, weights[taps])
                x[image][cells] += sums.reshape(*sums.shape[:-2], x.shape[-1])


def _joined(axis: Axis, tap: int) -> tuple[slice, slice]:
    """The cells that a tap reaches, and the windows that it reaches them from."""
    shift = tap * axis.dilation - axis.before
    first = max(0, -(shift // axis.stride))
    count = max(0, min(axis.output, -((shift - axis.size) // axis.stride)) - first)
    start = first * axis.stride + shift
    return slice(start, start + count * axis.stride, axis.stride), slice(first, first + count)
