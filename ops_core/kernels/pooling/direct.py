"""Small windows over many channels, straight between the arrays: scratch would only add moves.

An item is a block of one pixel's channels. The arrays are NHWC.
"""

from collections.abc import Callable
from typing import Any

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.expr import cast
from ops_core.kernels.pooling.jobs import QUAD, Sources
from ops_core.kernels.pooling.rules import RuleName, on_tuples, rule_named
from ops_core.kernels.pooling.staging import load_quad, store_quad
from ops_core.kernels.simd import Vector, device, get, load, scalar_like, splat, store
from ops_core.kernels.target import LANES

CHANNEL_BLOCK = QUAD * LANES

_divide = on_tuples(lambda total, divisor: total / divisor)
_zeros = on_tuples(lambda _, p: cast(0, p.dtype))


@device
def _load_block(array: Array, at: int, _: int) -> Any:
    return load_quad(array, at)


@device
def _store_block(array: Array, at: int, vectors: Any, _: int) -> None:
    store_quad(array, at, vectors)


@device
def _load_pair(array: Array, at: int, count: int) -> Any:
    return load(array, at, count), load(array, at + LANES, count - LANES)


@device
def _store_pair(array: Array, at: int, vectors: Any, count: int) -> None:
    store(array, at, vectors[0], count)
    store(array, at + LANES, vectors[1], count - LANES)


def _over_pixels(make_pixel: Callable[[Any, Any], Any]) -> Callable[..., None]:
    """The loop over items. `make_pixel(read, write)` gives the work on some channels of a pixel."""
    on_block, on_pair = make_pixel(_load_block, _store_block), make_pixel(_load_pair, _store_pair)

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
        for _ in range(start, stop):
            if channel + CHANNEL_BLOCK <= channels:
                on_block(p, rows, columns, weights, arrays, (image, row, column, channel), 0)
            else:
                for first in range(channel, channels, 2 * LANES):
                    place = (image, row, column, first)
                    on_pair(p, rows, columns, weights, arrays, place, channels - first)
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
        width = get(columns.count, column) * step
        totals, at = enter(read(x, left, count), p), left + step
        for _ in range(get(rows.count, row)):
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
        def pixel(
            p: Vector,
            rows: Sources,
            columns: Sources,
            weights: Any,
            arrays: Any,
            place: Any,
            count: int,
        ) -> None:
            x, out = arrays
            totals = fold(p, rows, columns, x, place, count)
            if is_sum:
                divisor = get(weights[0], place[1]) * get(weights[1], place[2])
                totals = _divide(totals, splat(divisor))
            write(out, _index(out, *place), finish(totals, p), count)

        return pixel

    return _over_pixels(make_pixel)


@kernel_family
def spread_pixels() -> Callable[..., None]:
    """`arrays` are the upstream gradient and the average's. Each window counts by its `weights`."""
    add_weighted = on_tuples(lambda total, grad, weight: total + grad * weight)

    def make_pixel(read: Any, write: Any) -> Any:
        @device
        def pixel(
            p: Vector,
            rows: Sources,
            columns: Sources,
            weights: Any,
            arrays: Any,
            place: Any,
            count: int,
        ) -> None:
            grad, out = arrays
            image, row, column, channel = place
            totals, down = _zeros(read(out, _index(out, *place), count), p), get(rows.first, row)
            for _ in range(get(rows.count, row)):
                across = get(columns.first, column)
                for _ in range(get(columns.count, column)):
                    weight = splat(get(weights[0], down) * get(weights[1], across))
                    window = read(grad, _index(grad, image, down, across, channel), count)
                    totals = add_weighted(totals, window, weight)
                    across += columns.step
                down += rows.step
            write(out, _index(out, *place), totals, count)

        return pixel

    return _over_pixels(make_pixel)


@kernel_family
def route_pixels(name: RuleName) -> Callable[..., None]:
    """For windows that tile x exactly. `arrays` are x, the upstream gradient and x's gradient."""
    enter, _, _, weigh, share, settle = map(on_tuples, rule_named(name))

    def make_pixel(read: Any, write: Any) -> Any:
        fold = _make_fold(name, read)

        @device
        def pixel(
            p: Vector,
            rows: Sources,
            columns: Sources,
            _weights: Any,
            arrays: Any,
            place: Any,
            count: int,
        ) -> None:
            x, upstream, out = arrays
            image, row, column, channel = place
            totals = fold(p, rows, columns, x, place, count)
            grad = weigh(read(upstream, _index(upstream, *place), count), totals, p)
            for down in range(get(rows.first, row), get(rows.first, row) + get(rows.count, row)):
                at = _index(x, image, down, get(columns.first, column), channel)
                for _ in range(get(columns.count, column)):
                    cells = read(x, at, count)
                    parts, grad = share(_zeros(grad, p), enter(cells, p), totals, grad, p)
                    write(out, at, settle(parts, cells, p), count)
                    at += x.shape[3]

        return pixel

    return _over_pixels(make_pixel)
