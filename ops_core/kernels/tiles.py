"""The register tile of a matrix product, and what is done to its sums as they are stored."""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import Array, is_float
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import (
    Scalar,
    Vector,
    device,
    get,
    load,
    prefetch,
    put,
    scalar_like,
    splat,
    stack,
    store,
)
from ops_core.kernels.target import LANES


class Finish(NamedTuple):
    """An empty array is absent. The residual is laid out as the result is."""

    bias: Array
    residual: Array
    low: float
    high: float


@lanewise
def _clamped(x: Expr, low: Expr, high: Expr) -> Expr:
    if not is_float(x.dtype):
        return x
    raised = select(x < low, low, x)
    return select(raised > high, high, raised)


@device
def bias_at(finish: Finish, channel: int, count: int) -> Vector:
    """Without a bias, -0, which changes no sum."""
    if finish.bias.size:
        return load(finish.bias, channel, count)
    return splat(scalar_like(finish.bias, -0.0))


@device
def store_finished(out: Array, at: int, sums: Vector, count: int, finish: Finish) -> None:
    """Add the residual to sums that have their bias, and clamp. NaN stays NaN."""
    if finish.residual.size:
        sums += load(finish.residual, at, count)
    store(out, at, _clamped(sums, finish.low, finish.high), count)


@device
def prefetch_result(out: Array, at: int, finish: Finish) -> None:
    """Ask for what `store_finished` will touch, while the sums are still being made."""
    prefetch(out, at)
    if finish.residual.size:
        prefetch(finish.residual, at)


@device
def _add_product(sums: Array, at: int, value: Scalar, factors: Vector) -> None:
    store(sums, at, fma(value, factors, load(sums, at)))


def tile_product(rows: int, vectors: int) -> Callable[..., None]:
    """A helper that sets `tile[i, j]` to the sum over k of `a[i + k] * b[k + j]`.

    Rows and depths are places that tables give; j counts on from there. The loops of constant
    length are unrolled, so the sums stay in registers.
    """
    panel_width = vectors * LANES
    size = rows * panel_width

    @device
    def multiply(
        tile: Array,
        tile_at: int,
        a: Array,
        a_rows: Array,
        first_row: int,
        a_depths: Array,
        b: Array,
        b_base: int,
        b_depths: Array,
        depth: int,
        width: int,
        ahead: int,
    ) -> None:
        sums, factors = stack(size, tile), stack(panel_width, tile)
        origins = stack(rows, a_rows)
        for row in range(rows):
            put(origins, row, get(a_rows, first_row + row))
            for vector in range(vectors):
                store(sums, (row * vectors + vector) * LANES, splat(scalar_like(tile, 0)))
        for k in range(depth):
            a_at, b_at = get(a_depths, k), b_base + get(b_depths, k)
            prefetch(b, b_at + ahead)
            if width >= panel_width:
                # In this order only one element of a needs a register at a time.
                for at in range(0, panel_width, LANES):
                    store(factors, at, load(b, b_at + at))
                for row in range(rows):
                    value = get(a, get(origins, row) + a_at)
                    for at in range(0, panel_width, LANES):
                        _add_product(sums, row * panel_width + at, value, load(factors, at))
                continue
            for at in range(0, panel_width, LANES):
                if at and at >= width:
                    break
                some = load(b, b_at + at, width - at)
                for row in range(rows):
                    _add_product(
                        sums, row * panel_width + at, get(a, get(origins, row) + a_at), some
                    )
        for at in range(0, size, LANES):
            store(tile, tile_at + at, load(sums, at))

    return multiply
