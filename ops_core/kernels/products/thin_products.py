"""Products too thin to fill a register tile, whose speed is that of memory.

A matrix kernel walks the batches of its two operands, and writes a dense result.
"""

from typing import NamedTuple

from ops_core.control import MAX_RANK
from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.lanes.expr import Expr, shuffle
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import (
    Vector,
    device,
    get,
    load,
    load_rows,
    prefetch,
    prefetch_each,
    put,
    scalar_like,
    splat,
    stack,
    store,
)
from ops_core.kernels.slices.merging import sum_of_each
from ops_core.kernels.target import LANES
from ops_core.kernels.walk import seek

MOST_VECTORS = min(5, LANES // 2)
SWEEP_ROWS, SWEEP_COLUMNS = 8, 2048
_DOT_ROWS = 4
_DOT_SIZE, _SPREAD_SIZE = _DOT_ROWS * LANES, MOST_VECTORS * LANES * LANES
_AHEAD = 512  # elements along a long row, from those read to those asked for
_WALK_RANK = MAX_RANK + 2


class Thin(NamedTuple):
    """A matrix times dense vectors. Each `part` of the depth gives a result of its own."""

    length: int  # of the result
    depth: int
    part: int
    pitch: int  # the matrix's one stride that is not 1
    vectors: int  # only `dot_rows` takes several
    vector_pitch: int


@kernel
def dot_rows(
    start: int, stop: int, thin: Thin, walk: Array, matrix: Array, vectors: Array, out: Array
) -> None:
    """For a matrix that is dense along the depth. An item is `LANES` rows, with every vector."""
    counters, bases = stack(_WALK_RANK, walk), stack(2, walk)
    sums, origins, spread = stack(_DOT_SIZE, out), stack(_DOT_ROWS, walk), stack(_SPREAD_SIZE, out)
    length, depth, part, pitch, count, vector_pitch = thin
    groups, parts = -(-length // LANES), -(-depth // part)
    ahead = _AHEAD if part > 2 * _AHEAD else max(_DOT_ROWS * pitch, _AHEAD)
    result, top, first = start // groups, start % groups * LANES, 0
    for item in range(start, stop):
        if item == start or top == 0:
            seek(walk, result // parts, counters, bases)
            first = result % parts * part
        end, rows = min(first + part, depth), min(LANES, length - top)
        for done in range(0, rows, _DOT_ROWS):
            for row in range(_DOT_ROWS):
                put(origins, row, bases[0] + (top + min(done + row, rows - 1)) * pitch)
            for vector in range(count):
                for row in range(_DOT_ROWS):
                    store(sums, row * LANES, splat(scalar_like(out, 0)))
                for k in range(first, end, LANES):
                    factors = load(vectors, bases[1] + vector * vector_pitch + k, end - k)
                    for row in range(_DOT_ROWS):
                        at = get(origins, row) + k
                        prefetch(matrix, at + ahead)
                        total = fma(load(matrix, at, end - k), factors, load(sums, row * LANES))
                        store(sums, row * LANES, total)
                for row in range(_DOT_ROWS):
                    store(spread, ((done + row) * count + vector) * LANES, load(sums, row * LANES))
        for done in range(0, rows * count, LANES):
            totals = sum_of_each(load_rows(spread, done * LANES, LANES))
            store(out, (result * length + top) * count + done, totals, rows * count - done)
        result, top = (result, top + LANES) if top + LANES < length else (result + 1, 0)


@lanewise
def _times_each(rows: tuple[Expr, ...], factors: Expr) -> tuple[Expr, ...]:
    return tuple(row * factors for row in rows)


@lanewise
def _plus_each(sums: tuple[Expr, ...], rows: tuple[Expr, ...], factors: Expr) -> tuple[Expr, ...]:
    return tuple(fma(row, factors, total) for row, total in zip(rows, sums, strict=True))


@kernel
def dot_short_rows(
    start: int, stop: int, thin: Thin, walk: Array, matrix: Array, vector: Array, out: Array
) -> None:
    """As `dot_rows`, for one vector and one part, an item's rows at once. The last overlaps."""
    counters, bases = stack(_WALK_RANK, walk), stack(2, walk)
    length, depth, _, pitch, _, _ = thin
    groups, ahead = -(-length // LANES), max(LANES * pitch, 2 * _AHEAD)
    result, top = start // groups, start % groups * LANES
    for item in range(start, stop):
        if item == start or top == 0:
            seek(walk, result, counters, bases)
        first = min(top, length - LANES)
        origin = bases[0] + first * pitch
        for line in range(depth):
            prefetch(matrix, origin + ahead + line * LANES)
        cells = load_rows(matrix, origin, pitch, LANES, depth)
        sums = _times_each(cells, load(vector, bases[1], depth))
        for k in range(LANES, depth, LANES):
            cells = load_rows(matrix, origin + k, pitch, LANES, depth - k)
            sums = _plus_each(sums, cells, load(vector, bases[1] + k, depth - k))
        store(out, result * length + first, sum_of_each(sums))
        result, top = (result, top + LANES) if top + LANES < length else (result + 1, 0)


@kernel
def weigh_rows(
    start: int, stop: int, thin: Thin, walk: Array, matrix: Array, vector: Array, out: Array
) -> None:
    """For a matrix that is dense along the result. An item is `SWEEP_COLUMNS` results."""
    counters, bases, factors = stack(_WALK_RANK, walk), stack(2, walk), stack(SWEEP_ROWS, out)
    groups, parts = -(-thin.length // SWEEP_COLUMNS), -(-thin.depth // thin.part)
    for item in range(start, stop):
        result, group = divmod(item, groups)
        batch, part = divmod(result, parts)
        seek(walk, batch, counters, bases)
        left, first = group * SWEEP_COLUMNS, part * thin.part
        right, end = min(left + SWEEP_COLUMNS, thin.length), min(first + thin.part, thin.depth)
        # Whole groups of rows and whole vectors need no masks, and unroll.
        whole, bottom = right - (right - left) % LANES, end - (end - first) % SWEEP_ROWS
        for top in range(first, bottom if whole > left else first, SWEEP_ROWS):
            for k in range(SWEEP_ROWS):
                put(factors, k, get(vector, bases[1] + top + k))
            for column in range(left, whole, LANES):
                at = result * thin.length + column
                total = load(out, at) if top > first else splat(scalar_like(out, 0))
                for k in range(SWEEP_ROWS):
                    place = bases[0] + (top + k) * thin.pitch + column
                    total = fma(get(factors, k), load(matrix, place), total)
                store(out, at, total)
        for column in range(left if bottom < end else whole, right, LANES):
            at, count = result * thin.length + column, right - column
            top = bottom if column < whole else first
            origin = bases[0] + top * thin.pitch + column
            total = _weighed(matrix, origin, thin.pitch, vector, bases[1] + top, end - top, count)
            store(out, at, total + load(out, at, count if top > first else 0), count)


@device
def _weighed(
    matrix: Array, origin: int, pitch: int, vector: Array, first: int, depth: int, count: int
) -> Vector:
    """Down `count` columns, in several sums so that none waits for the one before."""
    sums, total = stack(_DOT_SIZE, vector), splat(scalar_like(vector, 0))
    for row in range(_DOT_ROWS):
        store(sums, row * LANES, total)
    whole = depth - depth % _DOT_ROWS
    for k in range(0, whole, _DOT_ROWS):
        prefetch(matrix, origin + k * pitch + _AHEAD)
        for row in range(_DOT_ROWS):
            values = load(matrix, origin + (k + row) * pitch, count)
            so_far = load(sums, row * LANES)
            store(sums, row * LANES, fma(get(vector, first + k + row), values, so_far))
    for k in range(whole, depth):
        total = fma(get(vector, first + k), load(matrix, origin + k * pitch, count), total)
    for row in range(_DOT_ROWS):
        total += load(sums, row * LANES)
    return total


@lanewise
def _crossed(x: Expr, y: Expr) -> Expr:
    def turned(vector: Expr, by: int) -> Expr:
        return shuffle(vector, vector, [k // 3 * 3 + (k + by) % 3 for k in range(LANES)])

    return turned(x, 1) * turned(y, 2) - turned(x, 2) * turned(y, 1)


@kernel
def cross_rows(start: int, stop: int, x: Array, y: Array, out: Array) -> None:
    step = LANES // 3 * 3
    for at in range(3 * start, 3 * stop, step):
        count = min(step, 3 * stop - at)
        prefetch_each((x, y, out), at + _AHEAD)
        store(out, at, _crossed(load(x, at, count), load(y, at, count)), count)
