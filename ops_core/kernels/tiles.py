"""The register tile of a matrix product, and what is done to its sums as they are stored."""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import Array, is_float
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import (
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
def clamped(x: Expr, low: Expr, high: Expr) -> Expr:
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
    store(out, at, clamped(sums, finish.low, finish.high), count)


@device
def prefetch_result(out: Array, at: int, finish: Finish) -> None:
    """Ask for what `store_finished` will touch, while the sums are still being made."""
    prefetch(out, at)
    if finish.residual.size:
        prefetch(finish.residual, at)


def tile_product(rows: int, vectors: int) -> Callable[..., None]:
    """A helper that sets `tile[i, j]` to the sum over k of `a[i + k] * b[k + j]`.

    Rows and depths are places that tables give; j counts on from there. The loops of constant
    length are unrolled, so the sums stay in registers. Meanwhile it fetches b from `ahead` on,
    `pace` elements for each k.
    """
    size = rows * vectors * LANES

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
        pace: int,
    ) -> None:
        sums, origins = stack(size, tile), stack(rows, a_rows)
        for row in range(rows):
            put(origins, row, get(a_rows, first_row + row))
            for vector in range(vectors):
                store(sums, (row * vectors + vector) * LANES, splat(scalar_like(tile, 0)))
        for k in range(depth):
            a_at, b_at = get(a_depths, k), b_base + get(b_depths, k)
            prefetch(b, ahead + k * pace)
            for vector in range(vectors):
                if vector and vector * LANES >= width:
                    break
                factors = load(b, b_at + vector * LANES, width - vector * LANES)
                for row in range(rows):
                    at = (row * vectors + vector) * LANES
                    store(sums, at, fma(get(a, get(origins, row) + a_at), factors, load(sums, at)))
        for at in range(0, size, LANES):
            store(tile, tile_at + at, load(sums, at))

    return multiply
