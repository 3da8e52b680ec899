"""Pools over any number of spatial axes, in either layout."""

import math
from collections.abc import Iterator, Sequence

from ops_core.dtypes import Shape
from ops_core.errors import InvalidCallError
from ops_core.families.pooling.planes import Pool, pool_planes
from ops_core.families.pooling.taps import has_empty_window
from ops_core.families.pooling.tiling import Images
from ops_core.families.windows import UNIT_AXIS, Axis, first_spatial_axis
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, differentiable, full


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
    if _is_large_and_global(axes) and (pool.kind == "max" or pool.divisor):
        # A reduction gives the values sooner; the steps above are left to give the gradient.
        reduce = x.max if pool.kind == "max" else x.mean
        values = reduce(range(first, first + len(axes)), keep_dims=True)
        return differentiable(values, [y], lambda grad: [grad])
    return y


def _is_large_and_global(axes: Sequence[Axis]) -> bool:
    is_global = all(
        a.kernel == a.size and a.before == 0 and a.dilation == a.output == 1 for a in axes
    )
    return is_global and math.prod(axis.size for axis in axes) > 128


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
