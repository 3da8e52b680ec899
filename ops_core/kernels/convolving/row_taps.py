"""Depthwise convolutions with vectors along the rows of an image, at a stride of 1 along them.

That suits channels in planes of their own, and channels too few to fill a vector.
"""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.convolving.taps import Line, lanes_between
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.basic import fma, fmod, sum_across, where
from ops_core.kernels.lanes.expr import Expr, cast, lane_numbers
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.products.tiles import Finish, prefetch_result, store_finished
from ops_core.kernels.simd import (
    Vector,
    device,
    gather,
    get,
    lane,
    load,
    prefetch,
    put,
    scalar_like,
    splat,
    stack,
    store,
)
from ops_core.kernels.target import LANES, VECTOR_REGISTERS

TILE_ROWS = VECTOR_REGISTERS // 4
_TILE = TILE_ROWS * LANES


class Planes(NamedTuple):
    """An item is a band of rows of the result, in one plane. Weights are [taps, channels]."""

    height: Line
    width: Line
    period: int  # channels side by side in a plane: all of them, or 1
    channels: int
    band: int


@lanewise
def _channels_of_lanes(model: Expr, period: Expr) -> Vector:
    return fmod(lane_numbers(), cast(period, lane_numbers().dtype))


@device
def _each_channel(values: Array, first: int, period: int, lanes: Vector) -> Vector:
    return splat(get(values, first)) if period == 1 else gather(values, first, lanes)


def _cell_loader(run: int) -> Callable[..., None]:
    reach = TILE_ROWS + run - 1

    @device
    def load_cells(
        planes: Planes, x: Array, plane: int, top: int, column: int, i: int, j: int, cells: Array
    ) -> None:
        """What a tile reads under the run of taps from (i, j) down, with zeros for the padding."""
        height, width, period, _, _ = planes
        pitch, zeros = width.sources * period, splat(scalar_like(cells, 0))
        row = top * height.stride + i * height.dilation - height.before
        source = column + (j * width.dilation - width.before) * period
        end = min(pitch - source, width.results * period - column, LANES // period * period)
        inside = lanes_between(zeros, min(max(-source, 0), LANES), max(end, 0))
        at, step = (plane * height.sources + row) * pitch + source, height.stride * pitch
        if row >= 0 and row + (reach - 1) * height.stride < height.sources:
            for cell in range(reach):
                store(cells, cell * LANES, load(x, at + cell * step, inside))
        else:
            for cell in range(reach):
                is_real = 0 <= row + cell * height.stride < height.sources
                store(cells, cell * LANES, load(x, at + cell * step, inside) if is_real else zeros)

    return load_cells


@device
def _prefetch_below(planes: Planes, x: Array, plane: int, top: int, column: int) -> None:
    height, pitch = planes.height, planes.width.sources * planes.period
    at = (plane * height.sources + (top + TILE_ROWS + 1) * height.stride) * pitch + column
    for row in range(TILE_ROWS):
        prefetch(x, at + row * height.stride * pitch)


@kernel_family
def sum_row_taps(run: int) -> Callable[..., None]:
    """A band is one tile. `factors` is scratch, a vector for each tap.

    A `run` of taps down the window shares its loads. Above 1, it is the height of a window with no
    stride and no dilation.
    """
    load_cells, cells_size = _cell_loader(run), (TILE_ROWS + run - 1) * LANES

    def body(
        start: int,
        stop: int,
        planes: Planes,
        factors: Array,
        x: Array,
        weights: Array,
        out: Array,
        finish: Finish,
    ) -> None:
        height, width, period, channels, _ = planes
        length, span = width.results * period, LANES // period * period
        sums, cells, zeros = stack(_TILE, out), stack(cells_size, out), splat(scalar_like(out, 0))
        lanes, bias = _channels_of_lanes(zeros, period), -zeros
        plane, band = divmod(start, -(-height.results // TILE_ROWS))
        top = band * TILE_ROWS
        for item in range(start, stop):
            if item == start or top == 0:
                channel = plane * period % channels
                for tap in range(height.kernel * width.kernel):
                    each = _each_channel(weights, tap * channels + channel, period, lanes)
                    store(factors, tap * LANES, each)
                if finish.bias.size:
                    bias = _each_channel(finish.bias, channel, period, lanes)
            rows, column = min(TILE_ROWS, height.results - top), 0
            while column < length:
                _prefetch_below(planes, x, plane, top, column)
                for row in range(TILE_ROWS):
                    store(sums, row * LANES, zeros)
                for i in range(0, height.kernel, run):
                    for j in range(width.kernel):
                        load_cells(planes, x, plane, top, column, i, j, cells)
                        for k in range(run):
                            factor = load(factors, ((i + k) * width.kernel + j) * LANES)
                            for at in range(0, _TILE, LANES):
                                values = load(cells, at + k * LANES)
                                store(sums, at, fma(values, factor, load(sums, at)))
                count = min(span, length - column)
                for row in range(TILE_ROWS):
                    if row < rows:
                        at = (plane * height.results + top + row) * length + column
                        prefetch_result(out, at + TILE_ROWS * length, finish)
                        store_finished(out, at, load(sums, row * LANES) + bias, count, finish)
                column += span
            plane, top = (plane, top + rows) if top + rows < height.results else (plane + 1, 0)

    return body


@kernel_family
def correlate_row_taps(run: int) -> Callable[..., None]:
    """The gradient for the weights, as [planes, bands, taps, period]. `totals` is scratch."""
    load_cells, cells_size = _cell_loader(run), (TILE_ROWS + run - 1) * LANES
    sums_size = run * LANES

    def body(
        start: int, stop: int, planes: Planes, totals: Array, x: Array, grad: Array, out: Array
    ) -> None:
        height, width, period, _, band = planes
        length, span = width.results * period, LANES // period * period
        upstream, cells, sums = stack(_TILE, out), stack(cells_size, out), stack(sums_size, out)
        zeros, taps = splat(scalar_like(out, 0)), height.kernel * width.kernel
        lanes, bands = _channels_of_lanes(zeros, period), -(-height.results // band)
        for item in range(start, stop):
            plane, first_row = item // bands, item % bands * band
            for tap in range(taps):
                store(totals, tap * LANES, zeros)
            for top in range(first_row, min(first_row + band, height.results), TILE_ROWS):
                rows, column = min(TILE_ROWS, height.results - top), 0
                while column < length:
                    _prefetch_below(planes, x, plane, top, column)
                    for row in range(TILE_ROWS):
                        at = (plane * height.results + top + min(row, rows - 1)) * length + column
                        prefetch(grad, at + TILE_ROWS * length)
                        store(upstream, row * LANES, load(grad, at, min(span, length - column)))
                    for i in range(0, height.kernel, run):
                        for j in range(width.kernel):
                            load_cells(planes, x, plane, top, column, i, j, cells)
                            for k in range(run):
                                store(sums, k * LANES, zeros)
                            for row in range(TILE_ROWS):
                                if row < rows:
                                    factor = load(upstream, row * LANES)
                                    for at in range(0, sums_size, LANES):
                                        values = load(cells, at + row * LANES)
                                        store(sums, at, fma(values, factor, load(sums, at)))
                            for k in range(run):
                                at = ((i + k) * width.kernel + j) * LANES
                                store(totals, at, load(totals, at) + load(sums, k * LANES))
                    column += span
            for tap in range(taps):
                for channel in range(period):
                    total = sum_across(where(lanes == channel, load(totals, tap * LANES), 0))
                    put(out, (item * taps + tap) * period + channel, lane(total, 0))

    return body
