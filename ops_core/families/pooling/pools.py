"""Pools over any number of spatial axes, in either layout."""

import math
from collections.abc import Sequence

from ops_core.dtypes import Shape
from ops_core.errors import InvalidCallError
from ops_core.families.pooling.planes import Pool, pool_planes
from ops_core.families.pooling.taps import has_empty_window
from ops_core.families.pooling.tiling import Images
from ops_core.families.windows import UNIT_AXIS, Axis, first_spatial_axis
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
    first = first_spatial_axis(data_format)
    for end in range(len(axes), 0, -2):
        rows, columns = axes[end - 2 : end] if end > 1 else (axes[0], UNIT_AXIS)
        batch = math.prod(shape[:first]) * math.prod(a.size for a in axes[: max(0, end - 2)])
        x = _pool_two_axes(x, Images(batch, rows, columns, math.prod(shape[first + end :])), pool)
    return x.reshape(shape)


def _pool_two_axes(x: Tensor, images: Images, pool: Pool) -> Tensor:
    shape = (images.batch, images.rows.size, images.columns.size, images.channels)
    return pool_planes(x.reshape(shape), images, pool)
