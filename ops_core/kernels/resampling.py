"""Sparse matrices applied along one axis of an array, or along two neighbouring ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.copying.tiles import transposed
from ops_core.kernels.kernel import kernel, kernel_family
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.pooling.staging import aligned
from ops_core.kernels.simd import (
    Vector,
    device,
    get,
    load,
    load_rows,
    prefetch,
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
def _picked(weights: Weights, result: int, x: Array, origin: int, count: int) -> Vector:
    """Every result has one term, which is taken as it is."""
    return load(x, origin + get(weights.sources, result), count)


def _make_run(vector: Any) -> Any:
    @device
    def run(
        weights: Weights, result: int, source: Any, length: int, out: Array, at: int, step: int
    ) -> None:
        """`length` neighbouring cells of a result, as vectors that lie `step` apart."""
        x, origin = source
        while length >= LANES:
            store(out, at, vector(weights, result, x, origin, LANES))
            origin, at, length = origin + LANES, at + step, length - LANES
        if length:
            store(out, at, vector(weights, result, x, origin, length), length)

    return run


_weighted_run = _make_run(_weighted)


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


@kernel_family
def resample_planes(picks: bool, is_deep: bool) -> Callable[..., None]:
    """A line is resampled down into scratch, and from there across.

    With deep pixels an item is a line, and the lanes are a pixel's elements. Otherwise it is
    `LANES` lines, transposed to lie in the lanes, and `columns` has a result for every element.
    """
    vector = _picked if picks else _weighted
    run = _make_run(vector)

    def deep_lines(
        start: int,
        stop: int,
        planes: Planes,
        rows: Weights,
        columns: Weights,
        x: Array,
        out: Array,
        stage: Array,
    ) -> None:
        held, depth, width = aligned(stage), planes.depth, planes.length // planes.depth
        for line in range(start, stop):
            source = x, line // planes.height * planes.source_size
            run(rows, line % planes.height, source, planes.source_length, stage, held, LANES)
            for pixel in range(width):
                at = line * planes.length + pixel * depth
                run(columns, pixel, (stage, held), depth, out, at, LANES)

    def transposed_lines(
        start: int,
        stop: int,
        planes: Planes,
        rows: Weights,
        columns: Weights,
        x: Array,
        out: Array,
        stage: Array,
    ) -> None:
        square, length = aligned(stage), planes.length
        held = square + _SQUARE
        for line in range(start * LANES, stop * LANES, LANES):
            count, (plane, row) = min(LANES, planes.lines - line), divmod(line, planes.height)
            for lane in range(count):
                source, at = (x, plane * planes.source_size), held + lane * LANES
                run(rows, row, source, planes.source_length, stage, at, _SQUARE)
                plane, row = (plane, row + 1) if row + 1 < planes.height else (plane + 1, 0)
            for at in range(held, held + planes.source_length * LANES, _SQUARE):
                store_rows(stage, at, LANES, transposed(load_rows(stage, at, LANES)))
            for first in range(0, length, LANES):
                width = min(LANES, length - first)
                for place in range(width):
                    cells = vector(columns, first + place, stage, held, LANES)
                    store(stage, square + place * LANES, cells)
                    prefetch(out, (line + LANES) * length + (first + place) * LANES)
                results = transposed(load_rows(stage, square, LANES))
                store_rows(out, line * length + first, length, results, count, width)

    return deep_lines if is_deep else transposed_lines
