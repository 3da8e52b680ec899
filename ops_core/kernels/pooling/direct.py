"""Small windows over many channels, straight between the arrays: scratch would only add moves.

An item is a block of one pixel's channels. The arrays are NHWC.
"""

from collections.abc import Callable
from typing import Any

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel, kernel_family
from ops_core.kernels.lanes.expr import cast
from ops_core.kernels.pooling.jobs import QUAD, Sources
from ops_core.kernels.pooling.rules import RuleName, divide_each, on_tuples, rule_named
from ops_core.kernels.pooling.staging import load_pair, load_quad, store_pair, store_quad
from ops_core.kernels.simd import Vector, device, get, prefetch, scalar_like, splat, store
from ops_core.kernels.target import LANES

CHANNEL_BLOCK = QUAD * LANES
_AHEAD = 2048  # elements

_zeros = on_tuples(lambda _, p: cast(0, p.dtype))


@device
def _load_block(array: Array, at: int, _: int) -> Any:
    return load_quad(array, at)


@device
def _prefetch_few(array: Array, at: int, count: int) -> None:
    """Some processors never prefetch masked accesses."""
    prefetch(array, at + _AHEAD)
    if count > LANES:
        prefetch(array, at + _AHEAD + LANES)


@device
def _load_few(array: Array, at: int, count: int) -> Any:
    _prefetch_few(array, at, count)
    return load_pair(array, at, count)


@device
def _store_few(array: Array, at: int, vectors: Any, count: int) -> None:
    _prefetch_few(array, at, count)
    store_pair(array, at, vectors, count)


@device
def _store_block(array: Array, at: int, vectors: Any, _: int) -> None:
    store_quad(array, at, vectors)


def _over_pixels(make_pixel: Callable[[Any, Any], Any]) -> Callable[..., None]:
    """The loop over items. `make_pixel(read, write)` gives the work on some channels of a pixel."""
    on_block, on_pair = make_pixel(_load_block, _store_block), make_pixel(_load_few, _store_few)

    def body(
        start: int,
        stop: int,
        rows: Sources,
        columns: Sources,
        weights: tuple[Array, Array],
        parameter: float,
        arrays: tuple[Array, ...],
    ) -> None:
        p, channels = splat(scalar_like(weights[0], parameter)), arrays[0].shape[3]
        height, width, blocks = len(rows.first), len(columns.first), -(-channels // CHANNEL_BLOCK)
        pixel, channel = start // blocks, start % blocks * CHANNEL_BLOCK
        image, row, column = pixel // (height * width), pixel // width % height, pixel % width
        task = p, rows, columns, weights, arrays
        for _ in range(start, stop):
            if channel + CHANNEL_BLOCK <= channels:
                on_block(task, (image, row, column, channel), 0)
            else:
                for first in range(channel, channels, 2 * LANES):
                    place = (image, row, column, first)
                    on_pair(task, place, channels - first)
            channel += CHANNEL_BLOCK
            if channel >= channels:
                column, channel = column + 1, 0
                if column == width:
                    row, column = row + 1, 0
                    if row == height:
                        image, row = image + 1, 0

    return body


@device
def _index(array: Array, image: int, row: int, column: int, channel: int) -> int:
    _, height, width, channels = array.shape
    index: int = ((image * height + row) * width + column) * channels + channel
    return index


def _make_fold(name: RuleName, read: Any) -> Any:
    rule = rule_named(name)
    enter, combine = on_tuples(rule.enter), on_tuples(rule.combine)

    @device
    def fold(p: Vector, rows: Sources, columns: Sources, x: Array, place: Any, count: int) -> Any:
        image, row, column, channel = place
        left = _index(x, image, get(rows.first, row), get(columns.first, column), channel)
        step, row_step = columns.step * x.shape[3], rows.step * x.shape[2] * x.shape[3]
        width = get(columns.length, column) * step
        totals, at = enter(read(x, left, count), p), left + step
        for _ in range(get(rows.length, row)):
            while at < left + width:
                totals = combine(totals, enter(read(x, at, count), p), p)
                at += step
            left += row_step
            at = left
        return totals

    return fold


@kernel_family
def fold_pixels(name: RuleName) -> Callable[..., None]:
    """`arrays` are x and the result. A sum is divided by the product of its window's `weights`."""
    finish, is_sum = on_tuples(rule_named(name).finish), name == "sum"

    def make_pixel(read: Any, write: Any) -> Any:
        fold = _make_fold(name, read)

        @device
        def pixel(task: Any, place: Any, count: int) -> None:
            p, rows, columns, weights, (x, out) = task
            totals = fold(p, rows, columns, x, place, count)
            if is_sum:
                divisor = get(weights[0], place[1]) * get(weights[1], place[2])
                totals = divide_each(totals, splat(divisor))
            write(out, _index(out, *place), finish(totals, p), count)

        return pixel

    return _over_pixels(make_pixel)


@device
def _owned_end(windows: Sources, window: int, size: int) -> int:
    """A window's gradient is written up to where the next one starts."""
    end: int = get(windows.first, window + 1) if window + 1 < len(windows.first) else size
    return end


@kernel_family
def route_pixels(name: RuleName) -> Callable[..., None]:
    """For solid windows that never overlap. `arrays` are x, its upstream gradient and its own."""
    rule = rule_named(name)
    enter, weigh = on_tuples(rule.enter), on_tuples(rule.weigh)
    share, settle = on_tuples(rule.share), on_tuples(rule.settle)

    def make_pixel(read: Any, write: Any) -> Any:
        fold = _make_fold(name, read)

        @device
        def pixel(task: Any, place: Any, count: int) -> None:
            p, rows, columns, _weights, (x, upstream, out) = task
            image, row, column, channel = place
            totals = fold(p, rows, columns, x, place, count)
            grad = weigh(read(upstream, _index(upstream, *place), count), totals, p)
            top, left = get(rows.first, row), get(columns.first, column)
            owned_width = _owned_end(columns, column, x.shape[2]) - left
            for down in range(_owned_end(rows, row, x.shape[1]) - top):
                at = _index(x, image, top + down, left, channel)
                width = get(columns.length, column) if down < get(rows.length, row) else 0
                for _ in range(width):
                    cells = read(x, at, count)
                    parts, grad = share(_zeros(grad, p), enter(cells, p), totals, grad, p)
                    write(out, at, settle(parts, cells, p), count)
                    at += x.shape[3]
                for _ in range(width, owned_width):
                    write(out, at, _zeros(grad, p), count)
                    at += x.shape[3]

        return pixel

    return _over_pixels(make_pixel)


def _make_award(read: Any, write: Any) -> Any:
    fold, share = _make_fold("max", read), on_tuples(rule_named("max").share)

    @device
    def award(
        rows: Sources, columns: Sources, arrays: Any, place: Any, count: int, owned: Any
    ) -> None:
        """Add one window's gradient to its maximum, if that lies within the owned indices."""
        x, upstream, out = arrays
        image, row, column, channel = place
        p = splat(scalar_like(x, 1))
        totals = fold(p, rows, columns, x, place, count)
        grad = read(upstream, _index(upstream, *place), count)
        left = _index(x, image, get(rows.first, row), get(columns.first, column), channel)
        step, row_step = columns.step * x.shape[3], rows.step * x.shape[2] * x.shape[3]
        width = get(columns.length, column) * step
        end = min(left + get(rows.length, row) * row_step, owned[1])
        while left < end:
            at = left
            while at < left + width:
                if at < owned[0]:
                    _, grad = share(grad, read(x, at, count), totals, grad, p)
                else:
                    held, grad = share(read(out, at, count), read(x, at, count), totals, grad, p)
                    write(out, at, held, count)
                at += step
            left += row_step

    return award


_award_block = _make_award(_load_block, _store_block)
_award_pair = _make_award(load_pair, store_pair)


@device
def _clear(out: Array, start: int, stop: int) -> int:
    """Gives where the cleared elements end."""
    for at in range(start, stop, LANES):
        store(out, at, splat(0), stop - at)
    return max(start, stop)


@kernel
def award_maxima(
    start: int,
    stop: int,
    rows: Sources,
    columns: Sources,
    bands: Array,
    arrays: tuple[Array, ...],
) -> None:
    """The maximum's gradient for solid windows that overlap. `arrays` are as for `route_pixels`.

    An item is a band of an image: its first and end row of windows, and of the cells it writes.
    """
    x, _, out = arrays
    channels, width = x.shape[3], len(columns.first)
    advance = x.shape[1] * x.shape[2] * channels // (len(rows.first) * width)
    for item in range(start, stop):
        image, band = divmod(item, len(bands))
        owned = _index(x, image, bands[band, 2], 0, 0), _index(x, image, bands[band, 3], 0, 0)
        cleared = owned[0]
        for row in range(bands[band, 0], bands[band, 1]):
            reach = _index(x, image, get(rows.first, row) + get(rows.length, row), 0, 0)
            cleared = _clear(out, cleared, min(reach, owned[1]))
            ahead = cleared
            for column in range(width):
                for _ in range(0, advance, LANES):
                    prefetch(x, ahead)
                    prefetch(out, ahead)
                    ahead += LANES
                channel = 0
                while channel + CHANNEL_BLOCK <= channels:
                    _award_block(rows, columns, arrays, (image, row, column, channel), 0, owned)
                    channel += CHANNEL_BLOCK
                while channel < channels:
                    place = (image, row, column, channel)
                    _award_pair(rows, columns, arrays, place, channels - channel, owned)
                    channel += 2 * LANES
        _clear(out, cleared, owned[1])
