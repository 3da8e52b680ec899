"""Products too thin to fill a register tile, whose speed is that of memory.

A matrix kernel walks the batches of its two operands, and writes a dense result.
"""

from typing import NamedTuple

from ops_core.control import MAX_RANK
from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import fma, sum_across
from ops_core.kernels.lanes.expr import Expr, shuffle
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import get, lane, load, prefetch, put, scalar_like, splat, stack, store
from ops_core.kernels.target import LANES
from ops_core.kernels.walk import advance, seek

DOT_ROWS = 4
SWEEP_COLUMNS = 2048
_DOT_SIZE = DOT_ROWS * LANES
SWEEP_ROWS = 8
_AHEAD = 512  # elements along a long row, from those read to those asked for
_WALK_RANK = MAX_RANK + 2


class Thin(NamedTuple):
    """A matrix times a dense vector. Each `part` of the depth gives a result of its own."""

    length: int  # of the result
    depth: int
    part: int
    pitch: int  # the matrix's one stride that is not 1


@kernel
def dot_rows(
    start: int, stop: int, thin: Thin, walk: Array, matrix: Array, vector: Array, out: Array
) -> None:
    """For a matrix that is dense along the depth. An item is `DOT_ROWS` results."""
    counters, bases, sums = stack(_WALK_RANK, walk), stack(2, walk), stack(_DOT_SIZE, out)
    groups, parts = -(-thin.length // DOT_ROWS), -(-thin.depth // thin.part)
    ahead = _AHEAD if thin.part > 2 * _AHEAD else DOT_ROWS * thin.pitch
    for item in range(start, stop):
        result, group = divmod(item, groups)
        batch, part = divmod(result, parts)
        seek(walk, batch, counters, bases)
        top, first = group * DOT_ROWS, part * thin.part
        end = min(first + thin.part, thin.depth)
        for row in range(DOT_ROWS):
            store(sums, row * LANES, splat(scalar_like(out, 0)))
        for k in range(first, end, LANES):
            factors = load(vector, bases[1] + k, end - k)
            for row in range(DOT_ROWS):
                at = bases[0] + min(top + row, thin.length - 1) * thin.pitch + k
                prefetch(matrix, at + ahead)
                total = fma(load(matrix, at, end - k), factors, load(sums, row * LANES))
                store(sums, row * LANES, total)
        for row in range(DOT_ROWS):
            if top + row < thin.length:
                total = sum_across(load(sums, row * LANES))
                put(out, result * thin.length + top + row, lane(total, 0))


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
        for top in range(first, end, SWEEP_ROWS):
            # Whole groups of rows and whole vectors need no masks, and unroll.
            whole = right - (right - left) % LANES if top + SWEEP_ROWS <= end else left
            for k in range(SWEEP_ROWS):
                put(factors, k, get(vector, bases[1] + min(top + k, end - 1)))
            for column in range(left, whole, LANES):
                at = result * thin.length + column
                total = load(out, at) if top > first else splat(scalar_like(out, 0))
                for k in range(SWEEP_ROWS):
                    place = bases[0] + (top + k) * thin.pitch + column
                    prefetch(matrix, place + SWEEP_ROWS * thin.pitch)
                    total = fma(get(factors, k), load(matrix, place), total)
                store(out, at, total)
            for column in range(whole, right, LANES):
                at, count = result * thin.length + column, right - column
                total = load(out, at, count if top > first else 0)
                for k in range(top, min(top + SWEEP_ROWS, end)):
                    row = load(matrix, bases[0] + k * thin.pitch + column, count)
                    total = fma(get(vector, bases[1] + k), row, total)
                store(out, at, total, count)


class Shallow(NamedTuple):
    depth: int
    columns: int
    a_step: int  # along the depth
    b_pitch: int


@kernel
def shallow_rows(
    start: int, stop: int, shallow: Shallow, walk: Array, a: Array, b: Array, out: Array
) -> None:
    """For a short depth, and a b whose rows are dense. The walk runs over rows as well."""
    counters, bases = stack(_WALK_RANK, walk), stack(2, walk)
    depth, columns, a_step, b_pitch = shallow
    length, a_pitch, b_step = walk[0, 0], walk[0, 1], walk[0, 2]
    seek(walk, start // length, counters, bases)
    place = start % length
    for row in range(start, stop):
        a_at, b_at = bases[0] + place * a_pitch, bases[1] + place * b_step
        for column in range(0, columns, LANES):
            count = columns - column
            total = splat(scalar_like(out, 0))
            for k in range(depth):
                factors = load(b, b_at + k * b_pitch + column, count)
                total = fma(get(a, a_at + k * a_step), factors, total)
            store(out, row * columns + column, total, count)
        place += 1
        if place == length:
            place = 0
            advance(walk, counters, bases)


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
        store(out, at, _crossed(load(x, at, count), load(y, at, count)), count)
