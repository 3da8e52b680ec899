"""A maximum pool that also tells where each maximum lies."""

import functools

import numpy as np

from ops_core.dtypes import INT64, Array, DType, Spec
from ops_core.families.pooling.planes import Pool
from ops_core.families.pooling.pools import pool_windows
from ops_core.families.pooling.taps import cells_of_windows
from ops_core.families.windows import Axis, image_extents, is_channels_last
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.pooling.locating import locate_by_channels, locate_by_windows
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, compute_many, differentiable


def _alike(axis: Axis) -> Array:
    """From each window on, how many are wholly inside the input; at least 1."""
    windows = np.arange(axis.output)
    end = min(axis.output, (axis.size + axis.before - axis.span) // axis.stride + 1)
    return np.where(windows * axis.stride >= axis.before, np.maximum(1, end - windows), 1)


def maxima_and_places(
    x: Tensor, rows: Axis, columns: Axis, data_format: str, index_dtype: DType
) -> list[Tensor]:
    """The places are flat indices into each image, channels included."""
    plain = pool_windows(x, (rows, columns), data_format, Pool("max"))
    batch, channels, _ = image_extents(x, data_format)
    planes, depth = (1, channels) if is_channels_last(data_format) else (channels, 1)
    taps = min(rows.kernel, rows.size) * min(columns.kernel, columns.size)
    pooled = (batch * planes, rows.output, columns.output, depth)

    @functools.cache
    def loop() -> BoundKernel:
        sizes = batch * planes * rows.output, 4 * taps * columns.output * depth
        cells = [cells_of_windows(axis, range(axis.output)) for axis in (rows, columns)]
        if 2 * depth > LANES:
            return BoundKernel(locate_by_channels, *sizes, *cells, keeps_shapes=True)
        known = *cells, _alike(columns), columns.stride, planes
        return BoundKernel(locate_by_windows, *sizes, *known, keeps_shapes=True)

    maxima, places = compute_many(
        lambda *arrays: loop()(*arrays),
        [x.reshape((batch * planes, rows.size, columns.size, depth))],
        [Spec(x.dtype, pooled), Spec(index_dtype, pooled)],
        work=4 * taps * plain.size,
        scratch_bytes=6 * INT64.itemsize * (rows.output + columns.output),
        launches_only=True,
    )
    # Of the plain pool, only the gradient ever runs.
    maxima = differentiable(maxima.reshape(plain.shape), [plain], lambda grad: [grad])
    return [maxima, places.reshape(plain.shape)]
