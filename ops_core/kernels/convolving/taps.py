"""Sums over the taps of a window that keep channels apart: depthwise convolutions and folds.

An item is a row of the result. No padded copy is made. Where the window is `transposed`,
the result is its input side, and a row is done in phases: the cells that the same taps reach.
"""

from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.lanes.expr import Expr, lane_numbers
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.products.tiles import Finish, bias_at, prefetch_result, store_finished
from ops_core.kernels.simd import (
    Vector,
    device,
    get,
    load,
    prefetch,
    put,
    scalar_like,
    splat,
    stack,
    store,
)
from ops_core.kernels.target import LANES

_PIXELS = 7
_TILE = _PIXELS * LANES
_MOST_FETCHED = 8 * _TILE
_AHEAD = 256
_BAND = 4096  # elements of the result that stay in the first cache while their phases take turns
TAP_FIELDS = 4


class Line(NamedTuple):
    """One spatial axis, with the steps in the source from cell to cell and from tap to tap."""

    sources: int
    results: int
    kernel: int
    stride: int
    dilation: int
    before: int
    step: int
    tap_step: int


class Sweep(NamedTuple):
    depth: Line
    height: Line
    width: Line
    channels: int
    image_step: int
    transposed: bool


@device
def _candidates(line: Line, transposed: bool, cell: int) -> range:
    if transposed and line.dilation == 1:
        return range((cell + line.before) % line.stride, line.kernel, line.stride)
    return range(0, line.kernel, 1)


@device
def _source(line: Line, transposed: bool, cell: int, tap: int) -> tuple[bool, int]:
    """Whether the tap joins this cell of the result to any of the source, and to which."""
    if not transposed:
        return True, cell * line.stride + tap * line.dilation - line.before
    source, remainder = divmod(cell + line.before - tap * line.dilation, line.stride)
    return remainder == 0, source


@device
def _list_taps(sweep: Sweep, row: int, phase: int, taps: Array, later: int) -> int:
    """Of each tap: its number, the first source column, where that lies, and the source row.

    The list, whose end it gives, also serves so many `later` rows of the same phase.
    """
    depth, height, width, _, image_step, transposed = sweep
    plane, y = divmod(row, height.results)
    image, z = divmod(plane, depth.results)
    end = 0
    for i in _candidates(depth, transposed, z):
        joins, source_z = _source(depth, transposed, z, i)
        if not (joins and 0 <= source_z < depth.sources):
            continue
        plane_at = image * image_step + source_z * depth.step + i * depth.tap_step
        for j in _candidates(height, transposed, y):
            joins, source_y = _source(height, transposed, y, j)
            if not (joins and -later <= source_y < height.sources):
                continue
            row_at = plane_at + source_y * height.step + j * height.tap_step
            for k in _candidates(width, transposed, phase):
                joins, column = _source(width, transposed, phase, k)
                if joins:
                    put(taps, end, (i * height.kernel + j) * width.kernel + k)
                    put(taps, end + 1, column)
                    put(taps, end + 2, row_at + column * width.step + k * width.tap_step)
                    put(taps, end + 3, source_y)
                    end += TAP_FIELDS
    return end


@kernel
def sum_taps(
    start: int,
    stop: int,
    sweep: Sweep,
    taps: Array,
    x: Array,
    weights: Array,
    out: Array,
    finish: Finish,
) -> None:
    """Channels come last. `weights` are [taps, channels], or empty for all ones."""
    width, channels = sweep.width, sweep.channels
    phases, stride = (width.stride, 1) if sweep.transposed else (1, width.stride)
    step, row_size, sums = stride * width.step, width.results * channels, stack(_TILE, out)
    zeros, ones = splat(scalar_like(out, 0)), splat(scalar_like(out, 1))
    growth = x.size / out.size
    fetched = min(int(_TILE * growth), _MOST_FETCHED)
    for row in range(start, stop):
        # A tile's reads are too scattered for the processor to see that rows come in order.
        next_x = int((row + 1 + sweep.height.kernel // 2) * row_size * growth)
        next_out = (row + 1) * row_size
        for phase in range(min(phases, width.results)):
            end = _list_taps(sweep, row, phase, taps, 0)
            pixels = (width.results - phase + phases - 1) // phases
            for first in range(0, pixels, _PIXELS):
                out_at = row * row_size + (phase + first * phases) * channels
                for channel in range(0, channels, LANES):
                    count = channels - channel
                    for at in range(0, fetched, LANES):
                        prefetch(x, next_x + at)
                    for at in range(0, _TILE, LANES):
                        prefetch_result(out, next_out + at, finish)
                        store(sums, at, zeros)
                    next_x, next_out = next_x + fetched, next_out + _TILE
                    for tap in range(0, end, TAP_FIELDS):
                        at = get(taps, tap) * channels + channel
                        factors = load(weights, at, count) if weights.size else ones
                        column = get(taps, tap + 1) + first * stride
                        at = get(taps, tap + 2) + first * step + channel
                        if column >= 0 and column + (_PIXELS - 1) * stride < width.sources:
                            for pixel in range(_PIXELS):
                                _add_product(
                                    sums, pixel, load(x, at + pixel * step, count), factors
                                )
                            continue
                        for pixel in range(_PIXELS):
                            if 0 <= column + pixel * stride < width.sources:
                                _add_product(
                                    sums, pixel, load(x, at + pixel * step, count), factors
                                )
                    bias = bias_at(finish, channel, count)
                    for pixel in range(_PIXELS):
                        if first + pixel < pixels:
                            at = out_at + pixel * phases * channels + channel
                            store_finished(out, at, load(sums, pixel * LANES) + bias, count, finish)


@device
def _add_product(sums: Array, pixel: int, cells: Vector, factors: Vector) -> None:
    store(sums, pixel * LANES, fma(cells, factors, load(sums, pixel * LANES)))


@lanewise
def lanes_between(model: Expr, first: Expr, end: Expr) -> Vector:
    return (lane_numbers() >= first) & (lane_numbers() < end)


@device
def _fold_row(sweep: Sweep, taps: Array, x: Array, down: int, out: Array, pixels: int) -> None:
    """One phase, which starts `out`, of the row that lies so far `down` from the listed one."""
    height, width, spread = sweep.height, sweep.width, stack(LANES, out)
    first = 0
    while first < pixels:
        total, tap = splat(scalar_like(out, 0)), 0
        while tap < len(taps):
            column, at = get(taps, tap + 1) + first, get(taps, tap + 2) + down * height.step + first
            if 0 <= get(taps, tap + 3) + down < height.sources:
                prefetch(x, at + _AHEAD)
                if 0 <= column <= width.sources - LANES:
                    total += load(x, at)
                elif -LANES < column < width.sources:
                    inside = lanes_between(total, -column, min(width.sources - column, LANES))
                    total += load(x, at, inside)
            tap += TAP_FIELDS
        if width.stride == 1:
            store(out, first, total, pixels - first)
        else:
            store(spread, 0, total)
            for pixel in range(LANES):
                if first + pixel < pixels:
                    put(out, (first + pixel) * width.stride, get(spread, pixel))
        first += LANES


@kernel
def fold_planes(start: int, stop: int, sweep: Sweep, taps: Array, x: Array, out: Array) -> None:
    """The transposed sum for one channel, with a vector along the row."""
    height, width = sweep.height, sweep.width
    while start < stop:
        left_in_plane = height.results - start % height.results
        band = min(stop - start, left_in_plane, _BAND // width.results + 1)
        for top in range(start, start + min(height.stride, band)):
            later = (start + band - 1 - top) // height.stride
            for phase in range(min(width.stride, width.results)):
                listed = taps[: _list_taps(sweep, top, phase, taps, later)]
                pixels = (width.results - phase + width.stride - 1) // width.stride
                for down in range(later + 1):
                    at = (top + down * height.stride) * width.results + phase
                    _fold_row(sweep, listed, x, down, out[at:], pixels)
        start += band


@kernel
def correlate_taps(
    start: int, stop: int, sweep: Sweep, taps: Array, x: Array, grad: Array, out: Array
) -> None:
    """The gradient of `sum_taps` for its weights. Item i sums its share of rows into `out[i]`."""
    width, channels = sweep.width, sweep.channels
    rows, step = grad.size // (width.results * channels), width.stride * width.step
    parts, size = len(out), out.size // len(out)
    for part in range(start, stop):
        for at in range(0, size, LANES):
            store(out, part * size + at, splat(scalar_like(out, 0)), size - at)
        for row in range(part * rows // parts, (part + 1) * rows // parts):
            listed = _list_taps(sweep, row, 0, taps, 0)
            for tap in range(0, listed, TAP_FIELDS):
                ahead = row + 1 + tap / listed
                _prefetch_rows(grad, rows, ahead, TAP_FIELDS / listed)
                _prefetch_rows(x, rows, ahead + sweep.height.kernel // 2, TAP_FIELDS / listed)
                column = get(taps, tap + 1)
                first = max(0, -(column // width.stride))
                end = min(width.results, -((column - width.sources) // width.stride))
                for channel in range(0, channels, LANES):
                    count = channels - channel
                    x_at = get(taps, tap + 2) + first * step + channel
                    grad_at = (row * width.results + first) * channels + channel
                    total = _dot(x, x_at, step, grad, grad_at, channels, end - first, count)
                    at = part * size + get(taps, tap) * channels + channel
                    store(out, at, load(out, at, count) + total, count)


@device
def _prefetch_rows(array: Array, rows: int, first: float, count: float) -> None:
    length = array.size / rows
    start = int(first * length)
    for at in range(start, start + min(int(count * length), 2 * _MOST_FETCHED), LANES):
        prefetch(array, at)


@device
def _dot(
    a: Array, a_at: int, a_step: int, b: Array, b_at: int, b_step: int, length: int, count: int
) -> Vector:
    even = odd = splat(scalar_like(a, 0))
    for _ in range(length // 2):
        even = fma(load(a, a_at, count), load(b, b_at, count), even)
        odd = fma(load(a, a_at + a_step, count), load(b, b_at + b_step, count), odd)
        a_at, b_at = a_at + 2 * a_step, b_at + 2 * b_step
    if length > 0 and length % 2:
        even = fma(load(a, a_at, count), load(b, b_at, count), even)
    return even + odd
