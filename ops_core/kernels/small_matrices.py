"""Factorising and solving with `LANES` small matrices at once, one in each lane.

A call to LAPACK costs more than such a matrix's arithmetic. The layouts are LAPACK's.
"""

import math
from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.copying.tiles import transposed
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import fma, sqrt, where
from ops_core.kernels.simd import (
    Vector,
    device,
    get,
    load,
    load_rows,
    put,
    scalar_like,
    splat,
    stack,
    store,
    store_rows,
    subroutine,
)
from ops_core.kernels.target import LANES

LARGEST = 16
ASYMMETRIC, INDEFINITE = 1, 2
_STAGE = LARGEST * LARGEST * LANES
_VECTOR_STAGE = LARGEST * LANES


@subroutine
def spread_over_lanes(
    source: Array, first: int, pitch: int, length: int, live: int, stage: Array
) -> None:
    """Vector k of the stage takes element k of `live` runs of the source."""
    for k in range(0, length, LANES):
        square = load_rows(source, first + k, pitch, live, length - k)
        store_rows(stage, k * LANES, LANES, transposed(square))


@subroutine
def _unstage(target: Array, first: int, pitch: int, length: int, live: int, stage: Array) -> None:
    for k in range(0, length, LANES):
        square = transposed(load_rows(stage, k * LANES, LANES))
        store_rows(target, first + k, pitch, square, live, length - k)


@device
def _read(stage: Array, place: int) -> Vector:
    return load(stage, place * LANES)


@device
def _write(stage: Array, place: int, value: Vector) -> None:
    store(stage, place * LANES, value)


@device
def _swap(stage: Array, top: int, size: int, row: int, other: Vector) -> None:
    """In the column that starts at `top`, exchange `row` with each lane's own later row."""
    old = new = _read(stage, top + row)
    for candidate in range(row + 1, size):
        entry, is_chosen = _read(stage, top + candidate), other == candidate + 1
        _write(stage, top + candidate, where(is_chosen, old, entry))
        new = where(is_chosen, entry, new)
    _write(stage, top + row, new)


@kernel
def lu(
    start: int, stop: int, source: Array, epsilon: float, out: Array, swaps: Array, flags: Array
) -> None:
    """The flags mark the matrices that `pivots.find_singular` would."""
    count, size = swaps.shape
    area = size * size
    stage, chosen = stack(_STAGE, out), stack(LANES, swaps)
    for first in range(start * LANES, stop * LANES, LANES):
        live = min(LANES, count - first)
        spread_over_lanes(source, first * area, area, area, live, stage)
        is_singular = splat(0) != 0
        for k in range(size):
            top = k * size
            largest, other = abs(_read(stage, top + k)), splat(scalar_like(swaps, k + 1))
            for row in range(k + 1, size):
                entry = abs(_read(stage, top + row))
                other = where(entry > largest, row + 1, other)
                largest = where(entry > largest, entry, largest)
            store(chosen, 0, other)
            for each in range(live):
                put(swaps, (first + each) * size + k, get(chosen, each))
            for column in range(size):
                _swap(stage, column * size, size, k, other)
            pivot, taken = _read(stage, top + k), splat(scalar_like(out, 0))
            for row in range(k):
                taken += abs(_read(stage, top + row) * _read(stage, row * size + k))
            is_singular |= (largest <= taken * epsilon) & (taken < math.inf)
            for row in range(k + 1, size):
                multiplier = _read(stage, top + row) / where(pivot == 0, 1, pivot)
                _write(stage, top + row, multiplier)
                for at in range(top + size, area, size):
                    left = fma(-multiplier, _read(stage, at + k), _read(stage, at + row))
                    _write(stage, at + row, left)
        _unstage(out, first * area, area, area, live, stage)
        store(flags, first, is_singular, live)


class Method(NamedTuple):
    is_lu: bool  # else the matrix is triangular
    is_lower: bool
    is_transposed: bool


@subroutine
def _substitute(
    matrix: Array, sides: Array, size: int, length: int, method: Method, is_lower: bool
) -> None:
    down, across = (size, 1) if method.is_transposed else (1, size)
    is_forward = is_lower != method.is_transposed
    for turn in range(size):
        row = turn if is_forward else size - 1 - turn
        begin = 0 if is_forward else row + 1
        for side in range(0, length, size):
            total = _read(sides, side + row)
            for k in range(begin, begin + turn):
                total = fma(-_read(matrix, row * down + k * across), _read(sides, side + k), total)
            if not (method.is_lu and is_lower):
                total /= _read(matrix, row * (size + 1))
            _write(sides, side + row, total)


@subroutine
def _permute(sides: Array, size: int, length: int, swaps: Array, is_reversed: bool) -> None:
    for turn in range(size):
        row = size - 1 - turn if is_reversed else turn
        for side in range(0, length, size):
            _swap(sides, side, size, row, _read(swaps, row))


@kernel
def solve(
    start: int, stop: int, method: Method, matrices: Array, swaps: Array, source: Array, out: Array
) -> None:
    """Each row of a matrix of `source` is a right side. An item takes `LARGEST` of them."""
    count, side_count, size = out.shape
    area, pitch, blocks = size * size, side_count * size, -(-side_count // LARGEST)
    matrix, sides, others = stack(_STAGE, out), stack(_STAGE, out), stack(_VECTOR_STAGE, swaps)
    for item in range(start, stop):
        first, offset = item // blocks * LANES, item % blocks * LARGEST * size
        live, length = min(LANES, count - first), min(LARGEST * size, pitch - offset)
        spread_over_lanes(matrices, first * area, area, area, live, matrix)
        spread_over_lanes(source, first * pitch + offset, pitch, length, live, sides)
        if method.is_lu:
            spread_over_lanes(swaps, first * size, size, size, live, others)
            if not method.is_transposed:
                _permute(sides, size, length, others, method.is_transposed)
            _substitute(matrix, sides, size, length, method, not method.is_transposed)
            _substitute(matrix, sides, size, length, method, method.is_transposed)
            if method.is_transposed:
                _permute(sides, size, length, others, method.is_transposed)
        else:
            _substitute(matrix, sides, size, length, method, method.is_lower)
        _unstage(out, first * pitch + offset, pitch, length, live, sides)


@kernel
def cholesky(
    start: int, stop: int, source: Array, tolerance: float, out: Array, faults: Array
) -> None:
    """The lower factor, in C order, of the symmetric part."""
    count, size, _ = out.shape
    area = size * size
    stage, roots = stack(_STAGE, out), stack(_VECTOR_STAGE, out)
    for first in range(start * LANES, stop * LANES, LANES):
        live = min(LANES, count - first)
        spread_over_lanes(source, first * area, area, area, live, stage)
        is_asymmetric = is_indefinite = splat(0) != 0
        for row in range(size):
            _write(roots, row, sqrt(_read(stage, row * (size + 1))))
            for column in range(row + 1):
                at, opposite = row * size + column, column * size + row
                entry, mirrored = _read(stage, at), _read(stage, opposite)
                allowed = _read(roots, row) * _read(roots, column) * tolerance
                is_asymmetric |= abs(entry - mirrored) > allowed
                total = entry * 0.5 + mirrored * 0.5
                for k in range(column):
                    other = _read(stage, column * size + k)
                    total = fma(-_read(stage, row * size + k), other, total)
                if column < row:
                    _write(stage, at, total / _read(stage, column * (size + 1)))
                    _write(stage, opposite, splat(scalar_like(out, 0)))
                else:
                    is_indefinite |= total <= 0
                    _write(stage, at, sqrt(total))
        _unstage(out, first * area, area, area, live, stage)
        fault = where(is_asymmetric, ASYMMETRIC, where(is_indefinite, INDEFINITE, 0))
        store(faults, first, fault, live)
