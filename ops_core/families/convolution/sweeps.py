"""The steps that keep channels apart: depthwise convolutions, and the folding of columns."""

import math
from collections.abc import Sequence

from ops_core.dtypes import INT64, Shape, Spec
from ops_core.families.jobs import Job, dense, finishing_step, step
from ops_core.families.windows import UNIT_AXIS, Axis
from ops_core.kernels.kernel import Kernel
from ops_core.kernels.taps import TAP_FIELDS, Line, Sweep, correlate_taps, fold_planes, sum_taps
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, constant

_RUNS = ((3, 1), (3, 2), (5, 1), (5, 2), (7, 1))  # widths and strides with kernels of their own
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


def _flat(x: Tensor) -> Tensor:
    return x.reshape([x.size])


def _summed(rows: _Rows, source: Tensor, weights: Tensor) -> Tensor:
    shape = (*rows.extents, rows.sweep.channels)
    width = rows.sweep.width
    run = width.kernel, width.stride
    shares_loads = run in _RUNS and width.dilation == 1 and not rows.sweep.transposed
    kernel = sum_taps(*run) if shares_loads else sum_taps(1, 1)
    job, spec = rows.job(kernel, rows.count), Spec(source.dtype, (math.prod(shape),))
    return finishing_step(job, [_flat(source), _flat(weights)], spec, shape[-1]).reshape(shape)


def depthwise(x: Tensor, weights: Tensor, axes: Sequence[Axis], transposed: bool = False) -> Tensor:
    """Each channel under its own weights, which are [*taps, channels]."""
    x = dense(x)
    rows = _Rows(x, axes, x.shape[-1], x.view.strides[1:-1], transposed=transposed)
    return _summed(rows, x, weights)


def depthwise_weight_gradient(x: Tensor, grad: Tensor, axes: Sequence[Axis]) -> Tensor:
    """As [taps * channels]."""
    x, channels = dense(x), x.shape[-1]
    rows = _Rows(x, axes, channels, x.view.strides[1:-1])
    parts = max(1, min(_MOST_PARTS, rows.count // _ROWS_A_PART))
    spec = Spec(x.dtype, (parts, rows.taps * channels))
    return step(rows.job(correlate_taps, parts), [_flat(x), _flat(dense(grad))], spec).sum(0)


def folded(columns: Tensor, axes: Sequence[Axis]) -> Tensor:
    """The images in which [batch, *windows, *taps, channels] are summed into their cells."""
    columns, rank = columns.dense(), len(axes)
    steps, tap_steps = columns.view.strides[1 : 1 + rank], columns.view.strides[1 + rank : -1]
    rows = _Rows(columns, axes, columns.shape[-1], steps, tap_steps, transposed=True)
    return _summed(rows, columns, constant([], columns.dtype))


def folded_planes(columns: Tensor, axes: Sequence[Axis]) -> Tensor:
    """As `folded`, for [planes, *taps, *windows]."""
    columns, rank = columns.dense(), len(axes)
    tap_steps, steps = columns.view.strides[1 : 1 + rank], columns.view.strides[1 + rank :]
    rows = _Rows(columns, axes, 1, (*steps[:-1], 1), tap_steps, transposed=True)
    spec = Spec(columns.dtype, (math.prod(rows.extents),))
    return step(rows.job(fold_planes, rows.count), [_flat(columns)], spec).reshape(rows.extents)
