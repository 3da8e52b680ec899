"""Which kernel computes a convolution or a gradient. Nothing here is empty or differentiable."""

import math
from collections.abc import Sequence

from ops_core.families.convolution import sweeps
from ops_core.families.convolution.mending import mended
from ops_core.families.convolution.patches import patches
from ops_core.families.convolution.phases import overlap_much, phase_by_phase
from ops_core.families.convolution.planes import along_planes, is_planar, suits_planes
from ops_core.families.convolution.rows import along_rows, suits_rows, weight_gradient_along_rows
from ops_core.families.convolution.winograd import by_winograd, suits_winograd
from ops_core.families.jobs import dense
from ops_core.families.products import contract
from ops_core.families.windows import Axis
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor

_FEW_CHANNELS = 4
_WIDEST_UNPACKED_BYTES = 256
_MOST_GROWTH = 1.5  # beyond it, the reversed windows would mostly read padding


def forward(x: Tensor, weights: Tensor, axes: Sequence[Axis], in_planes: bool = False) -> Tensor:
    *_, inputs, groups, outputs = weights.shape
    if suits_winograd(x, weights, axes):
        return by_winograd(x, weights, axes)
    # Constant weights mean a network, whose next layer is quicker with the channels last.
    is_wide_layer = weights.is_constant and groups >= LANES
    if inputs == outputs == 1 and not is_wide_layer and suits_rows(x, axes):
        return along_rows(x, weights, axes)
    if suits_planes(x, weights, axes, in_planes):
        return along_planes(x, weights, axes)
    if inputs == 1 and groups > 1:
        return sweeps.depthwise(_repeated(x, outputs), weights, axes)
    windows = _grouped_patches(x, groups, axes)
    y = contract(
        windows, weights.moveaxis(-2, 0), 1, pack=True, order=_batch_last(1, len(axes) + 1)
    )
    return y.reshape([*y.shape[:-2], groups * outputs])


def transposed(y: Tensor, weights: Tensor, axes: Sequence[Axis]) -> Tensor:
    *_, inputs, groups, outputs = weights.shape
    growth = math.prod(axis.size / axis.output for axis in axes)
    is_depthwise = inputs == outputs == 1 and groups > 1
    is_plain = all(axis.stride == 1 for axis in axes) and growth < _MOST_GROWTH
    if is_plain or (overlap_much(axes) and 2 * inputs >= outputs and not is_depthwise):
        return mended(phase_by_phase(forward, y, weights, axes), y, weights, axes)
    if is_depthwise:
        return mended(sweeps.depthwise(y, weights, axes, transposed=True), y, weights, axes)
    return _window_by_window(y, weights, axes)


def _window_by_window(y: Tensor, weights: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Each cell of y gives a whole window, and the windows are summed where they overlap."""
    *taps, inputs, groups, outputs = weights.shape
    rank = len(axes)
    cells = _split(dense(y), groups).moveaxis(-2, 0)
    by_tap = cells.broadcast_to([*taps, *cells.shape]), weights.moveaxis(-3, -1), rank + 1
    if inputs >= LANES and all(map(_tiles_exactly, axes)):
        interleaved = [axis for tap in range(rank) for axis in (rank + 2 + tap, tap)]
        x = contract(*by_tap, pack=True, order=[rank + 1, *interleaved, rank])
        return x.reshape([y.shape[0], *(axis.size for axis in axes), groups * inputs])
    if groups == 1:
        matrix = weights.moveaxis(-1, 0).reshape([1, outputs, math.prod(taps) * inputs])
        columns = contract(cells, matrix, 1, pack=True)
    else:
        columns = contract(*by_tap, pack=True, order=_batch_last(rank + 1, rank + 1))
    return sweeps.folded(columns.reshape([*y.shape[:-1], *taps, groups * inputs]), axes)


def weight_gradient(x: Tensor, grad: Tensor, groups: int, axes: Sequence[Axis]) -> Tensor:
    rank, inputs, outputs = len(axes), x.shape[-1] // groups, grad.shape[-1] // groups
    shape = [*(axis.kernel for axis in axes), inputs, groups, outputs]
    if inputs == outputs == 1 and suits_rows(x, axes):
        return weight_gradient_along_rows(x, grad, axes).reshape(shape)
    if inputs == 1 and groups > 1:
        return sweeps.depthwise_weight_gradient(_repeated(x, outputs), grad, axes).reshape(shape)
    windows = _grouped_patches(x, groups, axes)
    is_one_run = windows.view.strides[-2:] == (inputs, 1)
    if groups == 1 and is_one_run and outputs <= LANES < axes[-1].kernel * inputs:
        return _along_window_rows(windows[0], grad, rank)
    by_weight = windows.transpose([0, *range(rank + 2, windows.ndim), *range(1, rank + 2)])
    # Rows of the gradient that lie far apart crowd each other out of the cache.
    pack = grad.shape[-1] * grad.dtype.itemsize > _WIDEST_UNPACKED_BYTES
    upstream = _split(grad if pack else dense(grad), groups).moveaxis(-2, 0)
    order = _batch_last(1, rank + 1)
    return contract(by_weight, upstream, 1, pack=pack, order=order, in_parts=True)


def _along_window_rows(windows: Tensor, grad: Tensor, rank: int) -> Tensor:
    """The weights' gradient for few outputs: vectors run along a window's row of inputs."""
    *pixels, outputs = grad.shape
    *upper_taps, width, inputs = windows.shape[rank + 1 :]
    runs = windows.reshape([*pixels, *upper_taps, width * inputs])
    by_tap = runs.transpose([*range(rank + 1, 2 * rank), *range(rank + 1), -1])
    upstream = grad.moveaxis(-1, 0).broadcast_to([*upper_taps, outputs, *pixels])
    sums = contract(upstream, by_tap, rank - 1, pack=False, in_parts=True)
    return sums.reshape([*upper_taps, 1, outputs, width, inputs]).transpose(
        [*range(rank - 1), -2, -1, -4, -3]
    )


def _batch_last(batch_rank: int, row_rank: int) -> list[int]:
    return [*range(batch_rank, batch_rank + row_rank), *range(batch_rank)]


def _tiles_exactly(axis: Axis) -> bool:
    is_side_by_side = axis.span == axis.kernel == axis.stride
    return is_side_by_side and axis.before == 0 and axis.size == axis.output * axis.stride


def _split(x: Tensor, groups: int) -> Tensor:
    return x.reshape([*x.shape[:-1], groups, x.shape[-1] // groups])


def _repeated(x: Tensor, times: int) -> Tensor:
    return (
        x[..., None].broadcast_to([*x.shape, times]).reshape([*x.shape[:-1], x.shape[-1] * times])
    )


def _grouped_patches(x: Tensor, groups: int, axes: Sequence[Axis]) -> Tensor:
    """[groups, batch, *windows, *taps, inputs of a group]"""
    is_padded = any(axis.before > 0 for axis in axes)
    if is_planar(x) and x.shape[-1] <= (1 if is_padded else _FEW_CHANNELS):
        windows = patches(x.moveaxis(-1, 1), axes, 2).moveaxis(1, -1)
    else:
        windows = patches(x if is_padded else dense(x), axes, 1)
    return _split(windows, groups).moveaxis(-2, 0)
