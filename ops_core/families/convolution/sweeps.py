"""The steps that keep channels apart: depthwise convolutions, and the folding of columns."""

import math
from collections.abc import Sequence

from ops_core.dtypes import INT64, DType, Shape, Spec
from ops_core.families.convolution.mending import are_known_finite
from ops_core.families.jobs import Job, dense, finishing_step, step
from ops_core.families.windows import UNIT_AXIS, Axis
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.convolving.padded_taps import add_padded_gradients, add_padded_taps
from ops_core.kernels.convolving.sliding_taps import Slide, correlate_sliding, slide_taps
from ops_core.kernels.convolving.taps import (
    TAP_FIELDS,
    Line,
    Sweep,
    correlate_taps,
    fold_planes,
    sum_taps,
)
from ops_core.kernels.extents import even_share, rounded_up
from ops_core.kernels.kernel import Kernel
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, constant

# Widths, strides and dilations with kernels of their own.
_SLIDING = ((3, 1, 1), (3, 2, 1), (5, 1, 1), (5, 2, 1), (7, 1, 1))
_STRIP_BYTES, _NARROWEST_STRIP = 2**15, 64
_MOST_PARTS = 32
_ROWS_A_PART = 4


class _Rows:
    """The rows of a result, over a dense source with these steps between cells and taps."""

    def __init__(
        self,
        source: Tensor,
        axes: Sequence[Axis],
        channels: int,
        steps: Shape,
        tap_steps: Shape | None = None,
        transposed: bool = False,
    ) -> None:
        missing = 3 - len(axes)
        lines = [
            Line(
                *((axis.output, axis.size) if transposed else (axis.size, axis.output)),
                *(axis.kernel, axis.stride, axis.dilation, axis.before, cell_step, tap_step),
            )
            for axis, cell_step, tap_step in zip(
                (*[UNIT_AXIS] * missing, *axes),
                (0,) * missing + steps,
                (0,) * missing + (tap_steps or (0,) * len(axes)),
                strict=True,
            )
        ]
        depth, height, width = lines
        images = source.shape[0]
        self.sweep = Sweep(depth, height, width, channels, source.size // images, transposed)
        self.window = height.kernel, width.kernel, width.stride
        self.extents = (images, *(line.results for line in lines[missing:]))
        self.count = images * depth.results * height.results
        self.taps = math.prod(
            -(-axis.kernel // axis.stride) if transposed and axis.dilation == 1 else axis.kernel
            for axis in axes
        )

    def job(self, kernel: Kernel, items: int) -> Job:
        width, channels = self.sweep.width.results, self.sweep.channels
        cost = self.count // items * max(width * channels, LANES) * (self.taps // 2 + 2)
        work = self.count * width * channels * self.taps
        return Job(kernel, items, cost, work, (self.sweep,), [Spec(INT64, (self.taps, TAP_FIELDS))])

    def can_slide(self) -> bool:
        depth, height, width, *_, transposed = self.sweep
        is_flat = depth.sources == depth.results == depth.kernel == 1 and not depth.before
        down, across = ((line.kernel, line.stride, line.dilation) for line in (height, width))
        is_one_row = height.kernel == 1 and not transposed
        return is_flat and across in _SLIDING and (down == across or is_one_row)

    def sliding_job(self, kernel: Kernel, items: int, dtype: DType) -> Job:
        _, height, width, channels, _, transposed = self.sweep
        column_bytes = channels * dtype.itemsize * (1 if transposed else width.stride)
        strips = max(1, width.results // max(_NARROWEST_STRIP, _STRIP_BYTES // column_bytes))
        pace = even_share(channels, LANES)
        slide = Slide(height, width, channels, -(-width.results // strips), pace)
        return self.job(kernel, items)._replace(settings=(slide,), room=())


def _flat(x: Tensor) -> Tensor:
    return x.reshape([x.size])


def _summed(rows: _Rows, job: Job, source: Tensor, weights: Tensor) -> Tensor:
    shape = (*rows.extents, rows.sweep.channels)
    spec = Spec(source.dtype, (math.prod(shape),))
    return finishing_step(job, [_flat(source), _flat(weights)], spec, shape[-1]).reshape(shape)


def depthwise(x: Tensor, weights: Tensor, axes: Sequence[Axis], transposed: bool = False) -> Tensor:
    """Each channel under its own weights, which are [*taps, channels]."""
    x = dense(x)
    rows = _Rows(x, axes, x.shape[-1], x.view.strides[1:-1], transposed=transposed)
    job = rows.job(sum_taps, rows.count)
    if rows.can_slide():
        job = rows.sliding_job(slide_taps(*rows.window, transposed), rows.count, x.dtype)
    if not transposed and any(map(_widest_padding, axes)) and not are_known_finite(weights):
        items, cost = -(-x.shape[-1] // LANES), rows.taps * LANES
        job = job._replace(afterwards=BoundKernel(add_padded_taps, items, cost, rows.sweep))
    return _summed(rows, job, x, weights)


def _widest_padding(axis: Axis) -> int:
    end = (axis.output - 1) * axis.stride + axis.span - axis.before
    return max(axis.before, end - axis.size, 0)


def depthwise_weight_gradient(x: Tensor, grad: Tensor, axes: Sequence[Axis]) -> Tensor:
    """As [taps, channels]."""
    x, channels = dense(x), x.shape[-1]
    rows = _Rows(x, axes, channels, x.view.strides[1:-1])
    parts = max(1, min(_MOST_PARTS, rows.count // _ROWS_A_PART))
    job, room = rows.job(correlate_taps, parts), channels
    if rows.can_slide():
        kernel = correlate_sliding(*rows.window)
        job, room = rows.sliding_job(kernel, parts, x.dtype), rounded_up(channels, LANES)
    if any(map(_widest_padding, axes)):
        may_hide = any(_widest_padding(a) >= a.span or a.dilation > a.size for a in axes)
        items, cost = -(-channels // LANES), parts * rows.taps * LANES
        mend = BoundKernel(
            add_padded_gradients, items, cost, rows.sweep, may_hide, keeps_shapes=True
        )
        job = job._replace(afterwards=mend)
    sums = step(job, [_flat(x), _flat(dense(grad))], Spec(x.dtype, (parts, rows.taps, room)))
    return sums.sum(0)[:, :channels]


def folded(columns: Tensor, axes: Sequence[Axis]) -> Tensor:
    """The images in which [batch, *windows, *taps, channels] are summed into their cells."""
    columns, rank = columns.dense(), len(axes)
    steps, tap_steps = columns.view.strides[1 : 1 + rank], columns.view.strides[1 + rank : -1]
    rows = _Rows(columns, axes, columns.shape[-1], steps, tap_steps, transposed=True)
    return _summed(rows, rows.job(sum_taps, rows.count), columns, constant([], columns.dtype))


def folded_planes(columns: Tensor, axes: Sequence[Axis]) -> Tensor:
    """As `folded`, for [planes, *taps, *windows]."""
    columns, rank = columns.dense(), len(axes)
    tap_steps, steps = columns.view.strides[1 : 1 + rank], columns.view.strides[1 + rank :]
    rows = _Rows(columns, axes, 1, (*steps[:-1], 1), tap_steps, transposed=True)
    spec = Spec(columns.dtype, (math.prod(rows.extents),))
    return step(rows.job(fold_planes, rows.count), [_flat(columns)], spec).reshape(rows.extents)
