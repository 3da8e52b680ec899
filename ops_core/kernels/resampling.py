"""Sparse matrices applied along one axis of an array, or along two neighbouring ones."""

from typing import Any, NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.alignment import aligned
from ops_core.kernels.copying.tiles import copy_run
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.lanes.shuffles import transposed
from ops_core.kernels.simd import (
    Vector,
    device,
    get,
    load,
    load_rows,
    prefetch,
    put,
    scalar_like,
    splat,
    store,
    store_rows,
)
from ops_core.kernels.target import LANES

SPAN = 1024  # of the last axis, in one item
_SQUARE = LANES * LANES


class Weights(NamedTuple):
    """Result i has the terms from `bounds[i]` to `bounds[i + 1]`."""

    bounds: Array
    sources: Array  # in elements
    factors: Array


@device
def _weighted(weights: Weights, result: int, x: Array, origin: int, count: int) -> Vector:
    term, end = get(weights.bounds, result), get(weights.bounds, result + 1)
    total = splat(scalar_like(weights.factors, 0))
    if term + 1 < end:
        total = _added(weights, term, x, origin, count, total)
        total, term = _added(weights, term + 1, x, origin, count, total), term + 2
    while term < end:
        total, term = _added(weights, term, x, origin, count, total), term + 1
    return total


@device
def _added(weights: Weights, term: int, x: Array, origin: int, count: int, total: Vector) -> Vector:
    cells = load(x, origin + get(weights.sources, term), count)
    return fma(cells, splat(get(weights.factors, term)), total)


@device
def _weighted_run(
    weights: Weights, result: int, source: Any, length: int, out: Array, at: int, step: int
) -> None:
    """`length` neighbouring cells of a result, as vectors that lie `step` apart."""
    x, origin = source
    while length >= LANES:
        store(out, at, _weighted(weights, result, x, origin, LANES))
        origin, at, length = origin + LANES, at + step, length - LANES
    if length:
        store(out, at, _weighted(weights, result, x, origin, length), length)


@kernel
def weighted_sums(start: int, stop: int, weights: Weights, x: Array, out: Array) -> None:
    """Along the middle one of three axes."""
    _, results, inner = out.shape
    spans = -(-inner // SPAN)
    for item in range(start, stop):
        line, first = item // spans, item % spans * SPAN
        source, length = (x, line // results * x.shape[1] * inner + first), min(SPAN, inner - first)
        _weighted_run(weights, line % results, source, length, out, line * inner + first, LANES)


class Planes(NamedTuple):
    """Lengths count elements, and lines the rows of all planes of the result."""

    lines: int
    height: int  # of the result
    source_size: int  # of a plane
    source_length: int  # of a row
    length: int  # of a row of the result
    depth: int  # of a pixel


def stage_size(planes: Planes) -> int:
    """Transposed lines come in whole squares, after one for results."""
    length = planes.source_length
    return length if planes.depth >= LANES else (length + 2 * LANES) * LANES


@kernel
def weigh_deep_lines(
    start: int,
    stop: int,
    planes: Planes,
    rows: Weights,
    columns: Weights,
    x: Array,
    out: Array,
    stage: Array,
) -> None:
    """An item is a line, resampled down into `stage` and then across, a pixel at a time."""
    held, depth, width = aligned(stage), planes.depth, planes.length // planes.depth
    for line in range(start, stop):
        source = x, line // planes.height * planes.source_size
        _weighted_run(rows, line % planes.height, source, planes.source_length, stage, held, LANES)
        for pixel in range(width):
            at = line * planes.length + pixel * depth
            _weighted_run(columns, pixel, (stage, held), depth, out, at, LANES)


@kernel
def weigh_transposed_lines(
    start: int,
    stop: int,
    planes: Planes,
    rows: Weights,
    columns: Weights,
    x: Array,
    out: Array,
    stage: Array,
) -> None:
    """An item is `LANES` lines, which lie in the lanes while they are resampled across.

    `columns` has a result for every element.
    """
    square, length = aligned(stage), planes.length
    held = square + _SQUARE
    for line in range(start * LANES, stop * LANES, LANES):
        count, (plane, row) = min(LANES, planes.lines - line), divmod(line, planes.height)
        for lane in range(count):
            source, at = (x, plane * planes.source_size), held + lane * LANES
            _weighted_run(rows, row, source, planes.source_length, stage, at, _SQUARE)
            plane, row = (plane, row + 1) if row + 1 < planes.height else (plane + 1, 0)
        for at in range(held, held + planes.source_length * LANES, _SQUARE):
            store_rows(stage, at, LANES, transposed(load_rows(stage, at, LANES)))
        for first in range(0, length, LANES):
            width = min(LANES, length - first)
            for place in range(width):
                cells = _weighted(columns, first + place, stage, held, LANES)
                store(stage, square + place * LANES, cells)
                prefetch(out, (line + LANES) * length + (first + place) * LANES)
            results = transposed(load_rows(stage, square, LANES))
            store_rows(out, line * length + first, length, results, count, width)


@kernel
def pick_lines(
    start: int, stop: int, planes: Planes, rows: Array, columns: Array, x: Array, out: Array
) -> None:
    """An item is a line. `columns` has a source for every pixel, or for every element."""
    length, before = planes.length, -1
    run = length // len(columns)
    for line in range(start, stop):
        plane, row = divmod(line, planes.height)
        origin, at = plane * planes.source_size + get(rows, row), line * length
        if origin == before:
            copy_run(out, at - length, out, at, length)
        elif run > 1:
            for pixel in range(len(columns)):
                copy_run(x, origin + get(columns, pixel), out, at + pixel * run, run)
        else:
            for place in range(length):
                put(out, at + place, get(x, origin + get(columns, place)))
        before = origin
