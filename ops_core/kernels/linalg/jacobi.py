"""Singular values of tiny matrices, one a lane, by one-sided Jacobi rotations in float64."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ops_core.dtypes import BOOL, FLOAT64, Array
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lane_runs import spread_over_lanes
from ops_core.kernels.lanes.basic import copysign, fma, maximum, minimum, sqrt
from ops_core.kernels.lanes.expr import Expr, cast, constant, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import load_fields, mask_bits, stack, store
from ops_core.kernels.target import LANES

LONGEST_SIDE = 4
_MOST_SWEEPS = 30
_EPSILON = 2.0**-52

_Vector = Sequence[Expr]


def _dot(a: _Vector, b: _Vector) -> Expr:
    total: Expr = functools.reduce(operator.add, map(operator.mul, a, b, strict=True))
    return total


def _rotated(a: _Vector, b: _Vector) -> tuple[_Vector, _Vector, Expr]:
    """Made orthogonal, and whether they were not. A lane that is done keeps its bits."""
    first, second, shared = _dot(a, a), _dot(b, b), _dot(a, b)
    turns = shared * shared > (2 * _EPSILON) ** 2 * first * second
    turns &= minimum(first, second) > (_EPSILON / 16) ** 2
    gap = (second - first) * 0.5
    slope = shared / copysign(abs(gap) + sqrt(fma(gap, gap, shared * shared)), gap)
    tangent = select(turns, slope, 0.0)
    cosine = 1 / sqrt(fma(tangent, tangent, 1.0))
    return (
        [fma(-tangent, y, x) * cosine for x, y in zip(a, b, strict=True)],
        [fma(tangent, x, y) * cosine for x, y in zip(a, b, strict=True)],
        turns,
    )


@lanewise
def _scaled(entries: _Vector) -> Any:
    """To a greatest size of 1, so that no square leaves the range."""
    wide = [cast(entry, FLOAT64) for entry in entries]
    largest = functools.reduce(maximum, map(abs, wide))
    unit = select(largest > 0, largest, 1.0)
    return tuple(entry / unit for entry in wide), unit


@kernel_family
def tiny_singular_values(rank: int, length: int) -> Callable[..., None]:
    """Of finite matrices of `rank` rows, no more than their `length`. An item is `LANES` of them.

    `out` has a row for each place in the order, from the largest value down.
    """
    area = rank * length
    room = (area + LANES) * LANES

    def rows_of(entries: _Vector) -> list[_Vector]:
        return [entries[first : first + length] for first in range(0, area, length)]

    @lanewise
    def sweep(entries: _Vector) -> Any:
        rows, has_turned = rows_of(entries), constant(False, BOOL)
        for i, j in itertools.combinations(range(rank), 2):
            rows[i], rows[j], turns = _rotated(rows[i], rows[j])
            has_turned |= turns
        return tuple(itertools.chain(*rows)), has_turned

    @lanewise
    def sorted_norms(entries: _Vector, unit: Expr) -> Any:
        norms = [sqrt(_dot(row, row)) * unit for row in rows_of(entries)]
        for i, j in itertools.combinations(range(rank), 2):
            norms[i], norms[j] = maximum(norms[i], norms[j]), minimum(norms[i], norms[j])
        return tuple(norms)

    def body(start: int, stop: int, matrices: Array, out: Array) -> None:
        stage, count = stack(room, out), len(out) // rank
        for first in range(start * LANES, stop * LANES, LANES):
            live = min(LANES, count - first)
            spread_over_lanes(matrices, first * area, area, area, live, stage, False)
            entries, unit = _scaled(load_fields(stage, 0, LANES, area))
            for _ in range(_MOST_SWEEPS):
                entries, has_turned = sweep(entries)
                if not mask_bits(has_turned) & ((1 << live) - 1):
                    break
            norms = sorted_norms(entries, unit)
            for place in range(rank):
                store(out, place * count + first, norms[place], live)

    return body
