"""Where in its image each window's maximum lies."""

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import as_int64, where
from ops_core.kernels.lanes.expr import lane_numbers
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.pooling.jobs import Sources
from ops_core.kernels.simd import get, lane, load_strided, put, splat, store
from ops_core.kernels.target import LANES

_times_lane = lanewise(lambda step: step * lane_numbers())


@kernel
def locate_maxima(
    start: int,
    stop: int,
    rows: Sources,
    columns: Sources,
    alike: Array,
    stride: int,
    planes: int,
    x: Array,
    maxima: Array,
    out: Array,
) -> None:
    """An item is a row of windows. `alike[i]` windows from i on are shifted copies of one another.

    The arrays are NHWC, with `planes` of their batch to an image. Lanes are channels or, where
    those are few, such windows.
    """
    height, width, channels = x.shape[1:]
    row_count, column_count = out.shape[1:3]
    for item in range(start, stop):
        plane, row = item // row_count, item % row_count
        image, origin = plane * height * width * channels, plane % planes * height * width
        window = 0
        while window < column_count:
            windows = min(get(alike, window), LANES) if 2 * channels <= LANES else 1
            step, out_step = (stride * channels, channels) if windows > 1 else (1, 1)
            offsets = _times_lane(splat(step))
            for channel in range(0, channels, 1 if windows > 1 else LANES):
                count = windows if windows > 1 else channels - channel
                to = (item * column_count + window) * channels + channel
                wanted, found = load_strided(maxima, to, out_step, count), as_int64(splat(0))
                for down in range(get(rows.length, row) - 1, -1, -1):
                    left = (get(rows.first, row) + down * rows.step) * width
                    left += get(columns.first, window)
                    for across in range(get(columns.length, window) - 1, -1, -1):
                        at = (left + across * columns.step) * channels + channel
                        cell = load_strided(x, image + at, step, count)
                        found = where((cell == wanted) | (cell != cell), at, found)
                found += offsets + origin
                if out_step == 1:
                    store(out, to, found, count)
                else:
                    for place in range(count):
                        put(out, to + place * out_step, lane(found, place))
            window += windows
