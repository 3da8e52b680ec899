"""Substitution with large matrices, on a strip of `LANES` right sides at a time, or on one."""

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import fma, sum_across
from ops_core.kernels.lanes.expr import Expr
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.linalg.small_matrices import Method
from ops_core.kernels.simd import (
    device,
    get,
    get_fields,
    lane,
    load,
    load_fields,
    prefetch,
    put,
    scalar_like,
    splat,
    stack,
    store,
    store_fields,
    subroutine,
)
from ops_core.kernels.target import LANES, VECTOR_REGISTERS

_ROWS = VECTOR_REGISTERS // 4
_SUMS = _ROWS * LANES


@lanewise
def _less_products(
    totals: tuple[Expr, ...], factors: tuple[Expr, ...], x: Expr
) -> tuple[Expr, ...]:
    return tuple(fma(-x, factor, total) for total, factor in zip(totals, factors, strict=True))


@subroutine
def _in_lanes(
    matrices: Array, origin: int, size: int, method: Method, is_lower: bool, strip: Array
) -> None:
    """Rows are counted in the order in which they are solved, `_ROWS` at once where they can be."""
    down, across = (size, 1) if method.is_transposed else (1, size)
    first, pitch = 0, LANES
    if is_lower == method.is_transposed:
        origin, down, across = origin + size * size - 1, -down, -across
        first, pitch = (size - 1) * LANES, -LANES
    top, bottom = 0, size % _ROWS
    while top < size:
        if top:
            totals = load_fields(strip, first + top * pitch, pitch, _ROWS)
            for k in range(top):
                factors = get_fields(matrices, origin + top * down + k * across, down, _ROWS)
                totals = _less_products(totals, factors, load(strip, first + k * pitch))
            store_fields(strip, first + top * pitch, pitch, totals)
        for row in range(top, bottom):
            total, entries = load(strip, first + row * pitch), origin + row * down
            for k in range(top, row):
                factor = splat(get(matrices, entries + k * across))
                total = fma(-load(strip, first + k * pitch), factor, total)
            if not (method.is_lu and is_lower):
                total /= get(matrices, entries + row * across)
            store(strip, first + row * pitch, total)
        top, bottom = bottom, bottom + _ROWS


@device
def _less_solved(
    matrices: Array, origin: int, size: int, top: int, left: int, right: int, ahead: int, x: Array
) -> None:
    """From `_ROWS` unknowns, take their dense rows' products with the solved ones."""
    sums = stack(_SUMS, x)
    for row in range(_ROWS):
        store(sums, row * LANES, splat(scalar_like(x, 0)))
    for k in range(left, right, LANES):
        solved = load(x, k, right - k)
        for row in range(_ROWS):
            at = origin + (top + row) * size + k
            prefetch(matrices, at + ahead)
            total = fma(load(matrices, at, right - k), solved, load(sums, row * LANES))
            store(sums, row * LANES, total)
    for row in range(_ROWS):
        put(x, top + row, get(x, top + row) - lane(sum_across(load(sums, row * LANES)), 0))


@device
def _take_from_others(
    matrices: Array, origin: int, size: int, top: int, left: int, right: int, ahead: int, x: Array
) -> None:
    """Take `_ROWS` solved unknowns, times their dense columns, from those that are left."""
    solved = get_fields(x, top, 1, _ROWS)
    for k in range(left, right, LANES):
        total = splat(scalar_like(x, 0))
        for column in range(_ROWS):
            at = origin + (top + column) * size + k
            prefetch(matrices, at + ahead)
            total = fma(load(matrices, at, right - k), solved[column], total)
        store(x, k, load(x, k, right - k) - total, right - k)


@subroutine
def _alone(
    matrices: Array, origin: int, size: int, method: Method, is_lower: bool, x: Array
) -> None:
    """One right side, in blocks of `_ROWS`. The short block is the one with no others to meet."""
    by_rows, is_forward = method.is_transposed, is_lower != method.is_transposed
    down, across = (size, 1) if by_rows else (1, size)
    step, done = 1 if is_forward else -1, 0
    while done < size:
        count = (size - done - 1) % _ROWS + 1 if by_rows else min(_ROWS, size - done)
        top = done if is_forward else size - done - count
        left, right = (0, top) if is_forward == by_rows else (top + count, size)
        if by_rows and left < right:
            _less_solved(matrices, origin, size, top, left, right, step * _ROWS * size, x)
        first = top if is_forward else top + count - 1
        for turn in range(count):
            row = first + turn * step
            total, entries = get(x, row), origin + row * down
            for earlier in range(turn):
                k = first + earlier * step
                total = fma(-get(matrices, entries + k * across), get(x, k), total)
            if not (method.is_lu and is_lower):
                total /= get(matrices, entries + row * across)
            put(x, row, total)
        if not by_rows and left < right:
            _take_from_others(matrices, origin, size, top, left, right, step * _ROWS * size, x)
        done += count


@device
def _swap_rows(strip: Array, pitch: int, swaps: Array, first: int, size: int, step: int) -> None:
    for turn in range(size):
        row = turn if step > 0 else size - 1 - turn
        at, other = row * pitch, min(max(get(swaps, first + row) - 1, 0), size - 1) * pitch
        if pitch == 1:
            value = get(strip, at)
            put(strip, at, get(strip, other))
            put(strip, other, value)
        else:
            values = load(strip, at)
            store(strip, at, load(strip, other))
            store(strip, other, values)


@kernel
def substitute(
    start: int,
    stop: int,
    method: Method,
    size: int,
    sides: int,
    pitch: int,
    source: Array,
    matrices: Array,
    swaps: Array,
    out: Array,
    strip: Array,
    is_singular: Array,
) -> None:
    """Each column of a matrix of `source` is a right side. The matrices are as LAPACK has them.

    `pitch` is `LANES`, or 1 to solve each side alone.
    """
    strips = (sides + pitch - 1) // pitch
    for item in range(start, stop):
        system, left = item // strips, item % strips * pitch
        origin, at, count = system * size * size, system * size * sides + left, sides - left
        for row in range(size):
            if pitch == 1:
                put(strip, row, get(source, at + row * sides))
            else:
                store(strip, row * LANES, load(source, at + row * sides, count))
            if left == 0 and get(matrices, origin + row * (size + 1)) == 0:
                is_singular[0] = True
        if method.is_lu and not method.is_transposed:
            _swap_rows(strip, pitch, swaps, system * size, size, 1)
        for turn in range(1 + method.is_lu):
            is_lower = (turn == method.is_transposed) if method.is_lu else method.is_lower
            if pitch == 1:
                _alone(matrices, origin, size, method, is_lower, strip)
            else:
                _in_lanes(matrices, origin, size, method, is_lower, strip)
        if method.is_lu and method.is_transposed:
            _swap_rows(strip, pitch, swaps, system * size, size, -1)
        for row in range(size):
            if pitch == 1:
                put(out, at + row * sides, get(strip, row))
            else:
                store(out, at + row * sides, load(strip, row * LANES), count)
