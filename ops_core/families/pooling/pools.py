"""Pools over any number of spatial axes, in either layout."""

import functools
import math
from collections.abc import Iterator, Sequence

from ops_core.dtypes import Shape, widened
from ops_core.errors import InvalidCallError
from ops_core.families.pooling import slabs
from ops_core.families.pooling.planes import Pool, pool_planes
from ops_core.families.pooling.taps import has_empty_window
from ops_core.families.pooling.tiling import Images
from ops_core.families.pooling.whole import is_global, pool_whole
from ops_core.families.windows import UNIT_AXIS, Axis, first_spatial_axis, is_channels_last
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, full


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
    if not (is_channels_last(data_format) or x.view.is_dense):
        as_stored = x.moveaxis(1, -1)  # as a convolution hands it on
        if as_stored.view.is_dense:
            return pool_windows(as_stored, axes, f"N{data_format[2:]}C", pool).moveaxis(-1, 1)
    first = first_spatial_axis(data_format)
    batch, channels = math.prod(shape[:first]), math.prod(shape[first + len(axes) :])
    items = x.reshape((batch, *(axis.size for axis in axes), channels))
    passes = functools.partial(_in_passes, pool)
    if x.size > 2 * slabs.SLAB_SIZE and len(list(_passes(batch, axes, channels))) > 1:
        y = slabs.pool_in_slabs(passes, items, axes, is_linear=pool.kind == "avg").reshape(shape)
    else:
        y = passes(items, axes).reshape(shape)
    if is_global(axes):
        return pool_whole(x, tuple(range(first, first + len(axes))), pool, y)
    return y


def _in_passes(pool: Pool, x: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Of [batch, *spatial axes, channels]. 16-bit floats are rounded once, after the last pass."""
    batch, channels = x.shape[0], x.shape[-1]
    passes = list(_passes(batch, axes, channels))
    y = x
    for count, images in enumerate(passes, 1):
        dtype = x.dtype if count == len(passes) else widened(x.dtype)
        y = pool_planes(y, images, pool, dtype, x_is_at_hand=y is x)
    return y.reshape((batch, *(axis.output for axis in axes), channels))


def _passes(batch: int, axes: Sequence[Axis], channels: int) -> Iterator[Images]:
    """The last two axes go together, unless that would leave lanes and threads without work."""
    left = sorted(axes, key=lambda axis: (axis.size, axis.kernel) != (1, 1))  # idle ones first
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
