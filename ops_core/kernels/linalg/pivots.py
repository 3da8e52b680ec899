"""What the pivots of an LU factorisation tell: row order, determinant and singularity."""

import functools
import math
from collections.abc import Callable, Iterator

from ops_core.dtypes import FLOAT64, INT64, Array
from ops_core.kernels.kernel import kernel, kernel_family
from ops_core.kernels.lane_runs import spread_over_lanes
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.lanes.exponential import log
from ops_core.kernels.lanes.expr import Expr, cast, constant, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.reduce import reducers
from ops_core.kernels.simd import device, get, load_fields, prefetch, stack, store
from ops_core.kernels.target import LANES

LARGEST_TINY = 3
_AHEAD = 1024
# A running product between this and its inverse is in no danger of overflow or underflow.
_SAFE_PRODUCT = 1e290


@kernel
def row_orders(start: int, stop: int, swaps: Array, orders: Array) -> None:
    """From LAPACK's swaps, which count from 1, to the source of each row."""
    size = swaps.shape[1]
    for item in range(start, stop):
        for row in range(size):
            orders[item, row] = row
        for row in range(size):
            other = min(max(swaps[item, row] - 1, 0), size - 1)
            orders[item, row], orders[item, other] = orders[item, other], orders[item, row]


@kernel
def determinants(
    start: int, stop: int, factors: Array, swaps: Array, values: Array, logarithms: Array
) -> None:
    size = swaps.shape[1]
    for item in range(start, stop):
        product, logarithm = 1.0, 0.0
        for row in range(size):
            pivot = factors[item, row, row] * (1.0 if swaps[item, row] == row + 1 else -1.0)
            if 1 / _SAFE_PRODUCT < abs(product * pivot) < _SAFE_PRODUCT:
                product *= pivot
            else:
                logarithm += math.log(abs(product)) + math.log(abs(pivot))
                product = math.copysign(1.0, product) * math.copysign(1.0, pivot)
        logarithms[item] = logarithm + math.log(abs(product))
        if logarithm != 0:
            product = math.copysign(math.exp(logarithms[item]), product)
        values[item] = product + 0.0


@device
def _is_lost(factors: Array, first: int, column: int, epsilon: float) -> bool:
    """Whether a pivot is no larger than the rounding of the terms that were taken from it."""
    size = factors.shape[1]
    top = first + column * size
    pivot, taken = abs(get(factors, top + column)), 0.0
    # No multiplier is above 1, so the column of U gives a bound that is quick to read.
    largest = get(factors, top) * 0
    for row in range(column):
        entry = abs(get(factors, top + row))
        largest = entry if entry > largest else largest
    if pivot > epsilon * column * largest:
        return False
    for row in range(column):
        taken += abs(get(factors, top + row) * get(factors, first + row * size + column))
    return bool(pivot <= epsilon * taken < math.inf)


@kernel
def find_singular(start: int, stop: int, factors: Array, epsilon: float, flags: Array) -> None:
    """`factors` is in LAPACK's column order."""
    size = factors.shape[1]
    for item in range(start, stop):
        flags[item] = False
        for column in range(size):
            if _is_lost(factors, item * size * size, column, epsilon):
                flags[item] = True


def _pivots(entries: tuple[Expr, ...]) -> Iterator[Expr]:
    """Of a matrix given row by row, under partial pivoting. Their product is its determinant."""
    size = math.isqrt(len(entries))
    rows = [list(entries[first : first + size]) for first in range(0, len(entries), size)]
    while rows:
        top, *others = rows
        rows = []
        for row in others:
            is_larger = abs(row[0]) > abs(top[0])
            # Negating one of two rows that change places keeps the determinant.
            rows.append([select(is_larger, -a, b) for a, b in zip(top, row, strict=True)])
            top = [select(is_larger, b, a) for a, b in zip(top, row, strict=True)]
        yield top[0]
        factors = [row[0] / select(top[0] == 0, 1, top[0]) for row in rows]
        rows = [
            [fma(-factor, top[k], row[k]) for k in range(1, len(top))]
            for factor, row in zip(factors, rows, strict=True)
        ]


@lanewise
def _determinant(entries: tuple[Expr, ...]) -> Expr:
    product = reducers.product(entries[0].dtype, entries[0].dtype)
    state = product.start()
    for pivot in _pivots(entries):
        state = product.step(state, pivot, constant(0, INT64))
    value: Expr = product.finish(state, constant(1, FLOAT64))[0]
    return value + 0.0


@lanewise
def _logarithm(entries: tuple[Expr, ...]) -> Expr:
    """float64 has the range for the product of a few narrower floats."""
    sizes = [abs(cast(pivot, FLOAT64)) for pivot in _pivots(entries)]
    if entries[0].dtype == FLOAT64:
        return functools.reduce(Expr.__add__, map(log, sizes))
    return log(functools.reduce(Expr.__mul__, sizes))


@kernel_family
def tiny_determinants(size: int, as_logarithms: bool) -> Callable[..., None]:
    """An item is `LANES` matrices, which are eliminated in registers."""
    area, room = size * size, (size * size + LANES) * LANES
    rule = _logarithm if as_logarithms else _determinant

    def body(start: int, stop: int, matrices: Array, out: Array) -> None:
        stage = stack(room, out)
        for first in range(start * LANES, stop * LANES, LANES):
            live = min(LANES, len(out) - first)
            for place in range(0, area * LANES, 8):
                prefetch(matrices, first * area + place + _AHEAD)
            spread_over_lanes(matrices, first * area, area, area, live, stage, False)
            store(out, first, rule(load_fields(stage, 0, LANES, area)), live)

    return body
