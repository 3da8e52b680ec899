"""Factorising and solving with `LANES` small matrices at once, one in each lane.

A call to LAPACK costs more than such a matrix's arithmetic. The layouts are LAPACK's.
"""

import math
from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lane_runs import collect_from_lanes, spread_over_lanes
from ops_core.kernels.lanes.basic import fma, sqrt, where
from ops_core.kernels.simd import (
    Vector,
    device,
    get,
    load,
    mask_bits,
    put,
    scalar_like,
    splat,
    stack,
    store,
    subroutine,
)
from ops_core.kernels.target import LANES

LARGEST_SOLVED = 16
ASYMMETRIC, INDEFINITE = 1, 2
_STAGE = LARGEST_SOLVED * LARGEST_SOLVED * LANES
_VECTOR_STAGE = LARGEST_SOLVED * LANES
_AT_ONCE = 4
_SUMS = _AT_ONCE * LANES


def stage_size(size: int) -> int:
    """The scratch of a factorisation."""
    return (size * size + max(size, LANES)) * LANES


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


@subroutine
def _eliminate(
    stage: Array,
    first: int,
    count: int,
    step: int,
    pitch: int,
    line: int,
    line_pitch: int,
    depth: int,
) -> None:
    """From `count` entries, `step` apart, take the dot product of their lines with one `line`.

    A line is the `depth` entries that lead up to its place, a pitch apart.
    """
    sums, whole = stack(_SUMS, stage), count - count % _AT_ONCE
    for each in range(0, whole, _AT_ONCE):
        at = first + each * step
        for one in range(_AT_ONCE):
            _write(sums, one, _read(stage, at + one * step))
        for back in range(depth, 0, -1):
            factor = -_read(stage, line - back * line_pitch)
            for one in range(_AT_ONCE):
                entry = _read(stage, at + one * step - back * pitch)
                _write(sums, one, fma(factor, entry, _read(sums, one)))
        for one in range(_AT_ONCE):
            _write(stage, at + one * step, _read(sums, one))
    for each in range(whole, count):
        at = first + each * step
        total = _read(stage, at)
        for back in range(depth, 0, -1):
            total = fma(
                -_read(stage, line - back * line_pitch), _read(stage, at - back * pitch), total
            )
        _write(stage, at, total)


@device
def _swap_rows(stage: Array, size: int, row: int, other: Vector) -> None:
    """Exchange `row` with each lane's own later row, which `other` counts from 1."""
    for candidate in range(row + 1, size):
        is_chosen = other == candidate + 1
        for top in range(0, size * size if mask_bits(is_chosen) else 0, size):
            old, new = _read(stage, top + row), _read(stage, top + candidate)
            _write(stage, top + row, where(is_chosen, new, old))
            _write(stage, top + candidate, where(is_chosen, old, new))


@kernel
def lu(
    start: int,
    stop: int,
    source: Array,
    epsilon: float,
    stage: Array,
    out: Array,
    swaps: Array,
    flags: Array,
) -> None:
    """In Crout's order. The flags mark the matrices that `pivots.find_singular` would."""
    count, size = swaps.shape
    area, chosen = size * size, stack(LANES, swaps)
    for first in range(start * LANES, stop * LANES, LANES):
        live = min(LANES, count - first)
        spread_over_lanes(source, first * area, area, area, live, stage, True)
        is_singular = splat(0) != 0
        for k in range(size):
            top = k * size
            _eliminate(stage, top + k, size - k, 1, size, top + k, 1, k)
            largest, other = abs(_read(stage, top + k)), splat(scalar_like(swaps, k + 1))
            for row in range(k + 1, size):
                entry = abs(_read(stage, top + row))
                other = where(entry > largest, row + 1, other)
                largest = where(entry > largest, entry, largest)
            store(chosen, 0, other)
            for each in range(live):
                put(swaps, (first + each) * size + k, get(chosen, each))
            _swap_rows(stage, size, k, other)
            pivot, taken = _read(stage, top + k), splat(scalar_like(out, 0))
            for row in range(k):
                taken += abs(_read(stage, top + row) * _read(stage, row * size + k))
            is_singular |= (largest <= taken * epsilon) & (taken < math.inf)
            for row in range(k + 1, size):
                _write(stage, top + row, _read(stage, top + row) / where(pivot == 0, 1, pivot))
            _eliminate(stage, top + size + k, size - k - 1, size, 1, top + k, size, k)
        collect_from_lanes(out, first * area, area, area, live, stage, True)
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
    """Each row of a matrix of `source` is a right side; an item has `LARGEST_SOLVED` of them."""
    count, side_count, size = out.shape
    area, pitch, blocks = size * size, side_count * size, -(-side_count // LARGEST_SOLVED)
    matrix, sides, others = stack(_STAGE, out), stack(_STAGE, out), stack(_VECTOR_STAGE, swaps)
    for item in range(start, stop):
        first, offset = item // blocks * LANES, item % blocks * LARGEST_SOLVED * size
        live, length = min(LANES, count - first), min(LARGEST_SOLVED * size, pitch - offset)
        spread_over_lanes(matrices, first * area, area, area, live, matrix, True)
        spread_over_lanes(source, first * pitch + offset, pitch, length, live, sides, blocks == 1)
        if method.is_lu:
            spread_over_lanes(swaps, first * size, size, size, live, others, False)
            if not method.is_transposed:
                _permute(sides, size, length, others, method.is_transposed)
            _substitute(matrix, sides, size, length, method, not method.is_transposed)
            _substitute(matrix, sides, size, length, method, method.is_transposed)
            if method.is_transposed:
                _permute(sides, size, length, others, method.is_transposed)
        else:
            _substitute(matrix, sides, size, length, method, method.is_lower)
        collect_from_lanes(out, first * pitch + offset, pitch, length, live, sides, blocks == 1)


@kernel
def cholesky(
    start: int, stop: int, source: Array, tolerance: float, stage: Array, out: Array, faults: Array
) -> None:
    """The lower factor, in C order, of the symmetric part."""
    count, size, _ = out.shape
    area = size * size
    for first in range(start * LANES, stop * LANES, LANES):
        live = min(LANES, count - first)
        spread_over_lanes(source, first * area, area, area, live, stage, True)
        is_asymmetric = is_indefinite = splat(0) != 0
        for row in range(size):
            root = sqrt(_read(stage, row * (size + 1)))
            _write(stage, area + row, root)
            for column in range(row):
                at, opposite = row * size + column, column * size + row
                entry, mirrored = _read(stage, at), _read(stage, opposite)
                allowed = root * _read(stage, area + column) * tolerance
                is_asymmetric |= abs(entry - mirrored) > allowed
                _write(stage, at, entry * 0.5 + mirrored * 0.5)
                _write(stage, opposite, splat(scalar_like(out, 0)))
        for column in range(size):
            corner = column * (size + 1)
            _eliminate(stage, corner, size - column, size, 1, corner, 1, column)
            is_indefinite |= _read(stage, corner) <= 0
            root = sqrt(_read(stage, corner))
            _write(stage, corner, root)
            for at in range(corner + size, area, size):
                _write(stage, at, _read(stage, at) / root)
        collect_from_lanes(out, first * area, area, area, live, stage, True)
        fault = where(is_asymmetric, ASYMMETRIC, where(is_indefinite, INDEFINITE, 0))
        store(faults, first, fault, live)
