"""The average's gradient in NHWC: whole rows are summed down, and then pixels across."""

from typing import Any

from ops_core.dtypes import Array
from ops_core.kernels.alignment import aligned
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.pooling.jobs import QUAD, Sources
from ops_core.kernels.pooling.rules import on_tuples
from ops_core.kernels.pooling.staging import (
    load_quad,
    prefetch_apart,
    store_apart,
    store_quad,
)
from ops_core.kernels.simd import device, get, load, load_fields, scalar_like, splat
from ops_core.kernels.target import LANES, PAST_THE_CACHES

_AHEAD = 256  # elements

_add_weighted = on_tuples(lambda total, grad, weight: fma(grad, weight, total))


def row_pitch(length: int) -> int:
    """In scratch, with room for a last quad and for a last pixel's vector."""
    return (length // LANES + QUAD + 1) * LANES


@device
def _is_large(out: Array) -> bool:
    """Within the caches, asking ahead costs more than it saves."""
    is_large: bool = 2 * out.size * out.itemsize > PAST_THE_CACHES
    return is_large


@device
def _zeros(model: Array) -> Any:
    zero = splat(scalar_like(model, 0))
    return zero, zero, zero, zero


@device
def _load_up_to(array: Array, at: int, count: int) -> Any:
    if count >= QUAD * LANES:
        return load_quad(array, at)
    return (
        load(array, at, count),
        load(array, at + LANES, count - LANES),
        load(array, at + 2 * LANES, count - 2 * LANES),
        load(array, at + 3 * LANES, count - 3 * LANES),
    )


@device
def _sum_down(rows: Sources, weights: Array, grad: Array, line: int, sums: Array, to: int) -> None:
    """The windows of one row of the result, which `line` counts through the whole batch."""
    image, row = divmod(line, len(rows.first))
    length, first = grad.shape[2] * grad.shape[3], get(rows.first, row)
    top, end = image * grad.shape[1], first + get(rows.length, row) * rows.step
    for column in range(0, length, QUAD * LANES):
        totals, window = _zeros(sums), first
        while window < end:
            parts = _load_up_to(grad, (top + window) * length + column, length - column)
            totals = _add_weighted(totals, parts, splat(get(weights, window)))
            window += rows.step
        prefetch_apart(grad, (top + end + 1) * length + column, LANES)
        store_quad(sums, to + column, totals)


@kernel
def spread_rows(
    start: int,
    stop: int,
    rows: Sources,
    columns: Sources,
    weights: tuple[Array, Array],
    pitch: int,
    grad: Array,
    out: Array,
    sums: Array,
) -> None:
    """An item is a quad of rows of the result, and the last one overlaps."""
    batch, height, width, channels = out.shape
    origin, length = aligned(sums), width * channels
    ahead = QUAD * length if length < 8 * _AHEAD else _AHEAD
    for item in range(start, stop):
        line = min(item * QUAD, batch * height - QUAD)
        for member in range(QUAD):
            _sum_down(rows, weights[0], grad, line + member, sums, origin + member * pitch)
        to = line * length
        for column in range(width):
            first = get(columns.first, column)
            end, channel = first + get(columns.length, column) * columns.step, 0
            while channel < channels:
                totals, window = _zeros(sums), first
                while window < end:
                    parts = load_fields(sums, origin + window * channels + channel, pitch, QUAD)
                    totals = _add_weighted(totals, parts, splat(get(weights[1], window)))
                    window += columns.step
                if _is_large(out):
                    prefetch_apart(out, to + channel + ahead, length)
                store_apart(out, to + channel, length, totals, channels - channel)
                channel += LANES
            to += channels
