"""When a depthwise convolution is quicker along the rows of its images, and its steps there."""

import math
from collections.abc import Callable, Sequence

from ops_core.dtypes import Spec
from ops_core.families.jobs import Job, dense, finishing_step, step
from ops_core.families.windows import Axis
from ops_core.kernels.convolving.row_taps import TILE_ROWS, Planes, correlate_row_taps, sum_row_taps
from ops_core.kernels.convolving.taps import Line
from ops_core.kernels.extents import rounded_up
from ops_core.kernels.kernel import Kernel
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor

_RUNS = (3, 5, 7)  # heights with kernels of their own
_LONGEST_ROW = 8192
_LEAST_FILL = 0.6  # of the vectors along a row
_BAND_SIZE = 4096  # of the weights' gradient, which keeps its sums from drifting


def _period(x: Tensor) -> int:
    """How many channels lie side by side."""
    return x.shape[-1] if x.view.strides[-1] == 1 else 1


def suits_rows(x: Tensor, axes: Sequence[Axis]) -> bool:
    """For one filter a channel."""
    if len(axes) != 2 or axes[1].stride > 1 or axes[0].output < TILE_ROWS // 2:
        return False
    period, length = _period(x), axes[1].output * _period(x)
    if period > LANES // 2 or length > _LONGEST_ROW:
        return False
    vectors = -(-length // (LANES // period * period))
    return length / (vectors * LANES) >= min(_LEAST_FILL, x.shape[-1] / LANES)


def _flat(x: Tensor, period: int) -> Tensor:
    return dense(x if period > 1 else x.moveaxis(-1, 1)).reshape([x.size])


def _job(family: Callable[[int], Kernel], x: Tensor, axes: Sequence[Axis], band: int) -> Job:
    height, width = (
        Line(axis.size, axis.output, axis.kernel, axis.stride, axis.dilation, axis.before, 0, 0)
        for axis in axes
    )
    period, channels, taps = _period(x), x.shape[-1], height.kernel * width.kernel
    shares_loads = height.kernel in _RUNS and height.stride == height.dilation == 1
    return Job(
        family(height.kernel if shares_loads else 1),
        items=x.shape[0] * channels // period * -(-height.results // band),
        cost=band * rounded_up(width.results * period, LANES) * (taps // 3 + 2),
        work=x.shape[0] * height.results * width.results * channels * taps,
        settings=(Planes(height, width, period, channels, band),),
        room=[Spec(x.dtype, (taps, LANES))],
    )


def along_rows(x: Tensor, weights: Tensor, axes: Sequence[Axis]) -> Tensor:
    """The result is laid out as x is."""
    (images, *_, channels), period = x.shape, _period(x)
    extents = [axis.output for axis in axes]
    spec = Spec(x.dtype, (images * math.prod(extents) * channels,))
    job = _job(sum_row_taps, x, axes, TILE_ROWS)
    operands = [_flat(x, period), weights.reshape([weights.size])]
    if period > 1:
        return finishing_step(job, operands, spec, channels).reshape([images, *extents, channels])
    y = finishing_step(job, operands, spec, channels, math.prod(extents))
    return y.reshape([images, channels, *extents]).moveaxis(1, -1)


def weight_gradient_along_rows(x: Tensor, grad: Tensor, axes: Sequence[Axis]) -> Tensor:
    """As [taps, channels]."""
    (images, *_, channels), period = x.shape, _period(x)
    band = rounded_up(-(-_BAND_SIZE // (axes[1].output * period)), TILE_ROWS)
    job, taps = _job(correlate_row_taps, x, axes, band), axes[0].kernel * axes[1].kernel
    spec = Spec(x.dtype, (job.items * taps * period,))
    parts = step(job, [_flat(x, period), _flat(grad, period)], spec)
    sums = parts.reshape([images, channels // period, -(-axes[0].output // band), taps, period])
    return sums.sum([0, 2]).moveaxis(1, 0).reshape([taps, channels])
