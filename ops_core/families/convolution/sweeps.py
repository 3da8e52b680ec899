"""The steps that keep channels apart: depthwise convolutions, and the folding of columns."""

import math
from collections.abc import Sequence

from ops_core.dtypes import INT64, Array, Shape, Spec
from ops_core.families.convolution.steps import finished
from ops_core.families.windows import UNIT_AXIS, Axis
from ops_core.kernels.kernel import scratch
from ops_core.kernels.pool import thread_count
from ops_core.kernels.taps import TAP_FIELDS, Line, Sweep, correlate_taps, fold_planes, sum_taps
from ops_core.kernels.target import LANES
from ops_core.kernels.tiles import Finish
from ops_core.trace import Tensor, compute, constant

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
                *(axis.kernel, axis.stride, axis.dilation, axis.before, step, tap_step),
            )
            for axis, step, tap_step in zip(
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
        self.work = math.prod(self.extents) * channels * self.taps
        self.cost = max(width.results * channels, LANES) * (self.taps // 2 + 2)
        self.scratch_bytes = thread_count() * self.taps * TAP_FIELDS * INT64.itemsize

    def arguments(self) -> tuple[object, ...]:
        return self.sweep, scratch(self.taps * TAP_FIELDS, INT64)


def _summed(rows: _Rows, source: Tensor, weights: Tensor) -> Tensor:
    def run(source: Array, weights: Array, finish: Finish, out: Array) -> None:
        sum_taps(rows.count, rows.cost, *rows.arguments(), source, weights, finish, out)

    shape = (*rows.extents, rows.sweep.channels)
    operands = [source.reshape([source.size]), weights.reshape([weights.size])]
    spec = Spec(source.dtype, (math.prod(shape),))
    flat = finished(
        run, operands, spec, shape[-1], work=rows.work, scratch_bytes=rows.scratch_bytes
    )
    return flat.reshape(shape)


def depthwise(x: Tensor, weights: Tensor, axes: Sequence[Axis], transposed: bool = False) -> Tensor:
    """Each channel under its own weights, which are [*taps, channels]."""
    x = x.dense()
    rows = _Rows(x, axes, x.shape[-1], x.view.strides[1:-1], transposed=transposed)
    return _summed(rows, x, weights)


def depthwise_weight_gradient(x: Tensor, grad: Tensor, axes: Sequence[Axis]) -> Tensor:
    """As [taps * channels]."""
    x, channels = x.dense(), x.shape[-1]
    rows = _Rows(x, axes, channels, x.view.strides[1:-1])
    parts = max(1, min(_MOST_PARTS, rows.count // _ROWS_A_PART))

    def run(x: Array, grad: Array, out: Array) -> None:
        correlate_taps(parts, rows.cost * rows.count // parts, *rows.arguments(), x, grad, out)

    operands = [x.reshape([x.size]), grad.reshape([grad.size])]
    spec = Spec(x.dtype, (parts, rows.taps * channels))
    return compute(run, operands, spec, work=rows.work, scratch_bytes=rows.scratch_bytes).sum(0)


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

    def run(columns: Array, out: Array) -> None:
        fold_planes(rows.count, rows.cost, *rows.arguments(), columns, out.reshape(-1))

    operands, spec = [columns.reshape([columns.size])], Spec(columns.dtype, rows.extents)
    return compute(run, operands, spec, work=rows.work, scratch_bytes=rows.scratch_bytes)
