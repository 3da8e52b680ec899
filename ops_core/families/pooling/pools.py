"""Pools over any number of spatial axes, in either layout."""

import math
from collections.abc import Iterator, Sequence

from ops_core.dtypes import Shape
from ops_core.errors import InvalidCallError
from ops_core.families.indexing import scatter_along
from ops_core.families.pooling.planes import Pool, pool_planes
from ops_core.families.pooling.taps import has_empty_window
from ops_core.families.pooling.tiling import Images
from ops_core.families.windows import UNIT_AXIS, Axis, first_spatial_axis
from ops_core.kernels.reduce.ordering import rank_largest
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, differentiable, full
from ops_core.trace.reductions import first_best, slice_length

_LARGEST_SMALL_PLANE = 128


def pooled_shape(x: Tensor, axes: Sequence[Axis], data_format: str) -> Shape:
    """Refuses windows that hold no real cell."""
    for place, axis in enumerate(axes):
        if has_empty_window(axis):
            raise InvalidCallError(
                f"Along spatial axis {place}, of extent {axis.size}, kernel {axis.kernel} with "
                f"dilation {axis.dilation} and padding [{axis.before}, {axis.after}] gives a "
                "window of padding alone, but every window must hold a cell of the input."
            )
    first = first_spatial_axis(data_format)
    return (*x.shape[:first], *(axis.output for axis in axes), *x.shape[first + len(axes) :])


def pool_windows(x: Tensor, axes: Sequence[Axis], data_format: str, pool: Pool) -> Tensor:
    """Every kind of pool is separable. The last axes go first, which settles a maximum's ties."""
    shape = pooled_shape(x, axes, data_format)
    if 0 in shape:
        return full(shape, 0, x.dtype)
    first = first_spatial_axis(data_format)
    passes = _passes(math.prod(shape[:first]), axes, math.prod(shape[first + len(axes) :]))
    y = x
    for images in passes:
        y = pool_planes(y, images, pool, x_is_at_hand=y is x)
    y = y.reshape(shape)
    if _is_global(axes) and (pool.kind == "max" or pool.divisor):
        return _by_reduction(x, tuple(range(first, first + len(axes))), pool, y)
    return y


def _is_global(axes: Sequence[Axis]) -> bool:
    return all(a.kernel == a.size and a.before == 0 and a.dilation == a.output == 1 for a in axes)


def _by_reduction(x: Tensor, over: Shape, pool: Pool, in_windows: Tensor) -> Tensor:
    """A global pool. Windows are quicker only on small planes, and never for a mean's gradient."""
    length = slice_length(x, over)
    if pool.kind == "avg":
        mean = x.mean(over, keep_dims=True)
        is_small = length <= _LARGEST_SMALL_PLANE
        return differentiable(in_windows, [mean], lambda grad: [grad]) if is_small else mean
    if length <= _LARGEST_SMALL_PLANE:
        return in_windows

    def pullback(grad: Tensor) -> list[Tensor]:
        outer = math.prod(x.shape[: over[0]])
        inner = x.size // (outer * length)
        winners = first_best(rank_largest, x, over).reshape((outer, 1, inner))
        zeros = full((outer, length, inner), 0, x.dtype)
        x_grad = scatter_along(zeros, winners, grad.reshape(winners.shape), 1, "set")
        return [x_grad.reshape(x.shape)]

    return differentiable(x.max(over, keep_dims=True), [x], pullback)


def _passes(batch: int, axes: Sequence[Axis], channels: int) -> Iterator[Images]:
    """The last two axes go together, unless that would leave lanes and threads without work."""
    left = list(axes)
    while left:
        columns = left.pop()
        outer = batch * math.prod(axis.size for axis in left[:-1])
        if left and not _is_few_large_windows(Images(outer, left[-1], columns, channels)):
            images = Images(outer, left.pop(), columns, channels)
        elif 2 * channels <= LANES:
            images = Images(batch * math.prod(a.size for a in left), UNIT_AXIS, columns, channels)
        else:
            images = Images(batch * math.prod(a.size for a in left), columns, UNIT_AXIS, channels)
        yield images
        channels *= images.rows.output * images.columns.output


def _is_few_large_windows(images: Images) -> bool:
    width = images.batch * images.rows.output
    items = width // LANES if images.transposed else width
    return (
        items < 4 and images.rows.span >= 32 and images.columns.size >= 32 * images.columns.output
    )
