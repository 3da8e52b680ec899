"""Each window's maximum, and where in its image it lies. The arrays are NHWC."""

from typing import Any

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import as_int64
from ops_core.kernels.lanes.expr import Expr, lane_numbers, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.pooling.jobs import Sources
from ops_core.kernels.pooling.rules import on_tuples
from ops_core.kernels.pooling.staging import load_pair, store_pair
from ops_core.kernels.simd import device, get, lane, load_strided, prefetch, put, splat, store
from ops_core.kernels.target import LANES

_lanes_from = lanewise(lambda first, step: first + step * lane_numbers())
_everywhere = on_tuples(lambda _, place: place)


@on_tuples
def _better(best: Expr, found: Expr, cell: Expr, place: Expr) -> tuple[Expr, Expr]:
    """A NaN beats every number, and the first of equals stays."""
    wins = ~(cell <= best) & (best == best)
    return select(wins, cell, best), select(wins, place, found)


def _make_search(read: Any) -> Any:
    @device
    def search(rows: Sources, columns: Sources, window: Any, x: Array, first: int, how: Any) -> Any:
        """Maxima of the vectors `read(x, at, how)`, and their places counted from `first`."""
        (row, column), (_, _, width, channels) = window, x.shape
        left = (get(rows.first, row) * width + get(columns.first, column)) * channels
        step, row_step = columns.step * channels, rows.step * width * channels
        reach, best = get(columns.length, column) * step, read(x, first + left, how)
        found, at = _everywhere(best, as_int64(splat(left))), left + step
        for _ in range(get(rows.length, row)):
            while at < left + reach:
                best, found = _better(best, found, read(x, first + at, how), as_int64(splat(at)))
                at += step
            left += row_step
            at = left
        return best, found

    return search


@device
def _load_windows(x: Array, at: int, how: tuple[int, int]) -> Any:
    return (load_strided(x, at, how[0], how[1]),)


_search_channels, _search_windows = _make_search(load_pair), _make_search(_load_windows)


@kernel
def locate_by_channels(
    start: int, stop: int, rows: Sources, columns: Sources, x: Array, maxima: Array, places: Array
) -> None:
    """An item is a row of windows."""
    _, height, width, channels = x.shape
    row_count, column_count = maxima.shape[1:3]
    advance = height * width * channels // (row_count * column_count)
    for item in range(start, stop):
        image, row = item // row_count * height * width * channels, item % row_count
        ahead = image + (get(rows.first, row) + get(rows.length, row)) * width * channels
        for column in range(column_count):
            for _ in range(0, min(advance, 8 * channels), LANES):
                prefetch(x, ahead)
                ahead += LANES
            for channel in range(0, channels, 2 * LANES):
                count, to = channels - channel, (item * column_count + column) * channels + channel
                best, found = _search_channels(
                    rows, columns, (row, column), x, image + channel, count
                )
                own = _lanes_from(splat(channel), splat(1))
                store_pair(maxima, to, best, count)
                store_pair(places, to, (found[0] + own, found[1] + own + LANES), count)


@kernel
def locate_by_windows(
    start: int,
    stop: int,
    rows: Sources,
    columns: Sources,
    alike: Array,
    stride: int,
    planes: int,
    x: Array,
    maxima: Array,
    places: Array,
) -> None:
    """An item is a row of windows, and `planes` of the batch make an image.

    The lanes are windows: `alike[i]` of them from i on are shifted copies of one another.
    """
    _, height, width, channels = x.shape
    row_count, column_count = maxima.shape[1:3]
    for item in range(start, stop):
        plane, row = item // row_count, item % row_count
        image, origin = plane * height * width * channels, plane % planes * height * width
        column = 0
        while column < column_count:
            count = min(get(alike, column), LANES)
            for channel in range(channels):
                (best,), (found,) = _search_windows(
                    rows, columns, (row, column), x, image + channel, (stride * channels, count)
                )
                found += _lanes_from(splat(origin + channel), splat(stride * channels))
                to = (item * column_count + column) * channels + channel
                if channels == 1:
                    store(maxima, to, best, count)
                    store(places, to, found, count)
                for window in range(count if channels > 1 else 0):
                    put(maxima, to + window * channels, lane(best, window))
                    put(places, to + window * channels, lane(found, window))
            column += count
