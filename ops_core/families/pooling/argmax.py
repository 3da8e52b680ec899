"""The places of the maxima that a pool has found."""

import numpy as np

from ops_core.dtypes import INT64, Array, Spec
from ops_core.families.pooling.taps import cells_of_windows
from ops_core.families.windows import Axis, image_extents, is_channels_last
from ops_core.kernels.pooling.locating import locate_maxima
from ops_core.trace import Tensor, compute


def _alike(axis: Axis) -> Array:
    """From each window on, how many are wholly inside the input; at least 1."""
    windows = np.arange(axis.output)
    end = min(axis.output, (axis.size + axis.before - axis.span) // axis.stride + 1)
    return np.where(windows * axis.stride >= axis.before, np.maximum(1, end - windows), 1)


def places_of_maxima(
    x: Tensor, maxima: Tensor, rows: Axis, columns: Axis, data_format: str
) -> Tensor:
    """Flat indices into each image, channels included."""
    batch, channels, _ = image_extents(x, data_format)
    planes, depth = (1, channels) if is_channels_last(data_format) else (channels, 1)
    taps = min(rows.kernel, rows.size) * min(columns.kernel, columns.size)

    def run(x: Array, maxima: Array, out: Array) -> None:
        pooled = (batch * planes, rows.output, columns.output, depth)
        locate_maxima(
            batch * planes * rows.output,
            4 * taps * columns.output * depth,
            *(cells_of_windows(axis, range(axis.output)) for axis in (rows, columns)),
            _alike(columns),
            columns.stride,
            planes,
            x.reshape(batch * planes, rows.size, columns.size, depth),
            maxima.reshape(pooled),
            out.reshape(pooled),
        )

    return compute(
        run,
        [x, maxima],
        Spec(INT64, maxima.shape),
        work=4 * taps * maxima.size,
        scratch_bytes=6 * INT64.itemsize * (rows.output + columns.output),
    )
