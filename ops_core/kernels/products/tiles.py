"""The register tile of a matrix product, and what is done to its sums as they are stored."""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import Array, is_float
from ops_core.kernels.lanes.basic import fma
from ops_core.kernels.lanes.expr import Expr, pinned, select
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
from ops_core.kernels.target import LANES, VECTOR_REGISTERS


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


class Runs(NamedTuple):
    """Stretches of the depth within which a and b take even steps, and so need no tables."""

    length: int
    a_step: int
    b_step: int


class Operands(NamedTuple):
    """Rows and depths are places that tables give; columns count on from there."""

    a: Array
    a_rows: Array
    first_row: int
    a_depths: Array
    b: Array
    b_base: int
    b_depths: Array
    depth: int
    runs: Runs
    first_run: int  # its length, since it may have begun earlier


def loop_order(rows: int, vectors: int) -> tuple[bool, int, int]:
    """Whether a tile's inner loop runs over its vectors, and the lengths of both loops.

    What it runs over stays in registers too, and 16 have no room for the rows.
    """
    if VECTOR_REGISTERS < 32 and vectors < rows:
        return True, rows, vectors
    return False, vectors, rows


def product_adder(sums: int) -> Callable[..., Vector]:
    """`fma` for a tile of so many vectors. Pinning costs one that has registers to spare."""

    @lanewise
    def add_product(term: Expr, factors: Expr, total: Expr) -> Expr:
        is_crowded = sums * total.dtype.itemsize // 4 > VECTOR_REGISTERS // 2
        result: Expr = fma(term, factors, total)
        return pinned(result) if is_crowded else result

    return add_product


def _sums(rows: int, vectors: int, pitch: int) -> Callable[..., None]:
    """The loops of constant length are unrolled, so the sums stay in registers."""
    size = rows * vectors * LANES
    holds_vectors, outers, inners = loop_order(rows, vectors)
    add_product = product_adder(rows * vectors)

    @device
    def add_up(
        tile: Array, tile_at: int, operands: Operands, left: int, count: int, ahead: int, pace: int
    ) -> None:
        a, a_rows, first_row, a_depths, b, b_base, b_depths, depth, runs, first_run = operands
        sums, origins = stack(size, tile), stack(rows, a_rows)
        for row in range(rows):
            put(origins, row, get(a_rows, first_row + row))
            for vector in range(vectors):
                store(sums, (row * vectors + vector) * LANES, splat(scalar_like(tile, 0)))
        k, end = 0, min(first_run, depth)
        while k < depth:
            a_at, b_at = get(a_depths, k), b_base + left + get(b_depths, k)
            for _ in range(end - k):
                if vectors > 1:  # one vector leaves no time for it
                    prefetch(b, ahead)
                for outer in range(outers):
                    for inner in range(inners):
                        row, vector = (outer, inner) if holds_vectors else (inner, outer)
                        factors = load(b, b_at + vector * LANES, count)
                        at = (row * vectors + vector) * LANES
                        term = get(a, get(origins, row) + a_at)
                        store(sums, at, add_product(term, factors, load(sums, at)))
                a_at, b_at, ahead = a_at + runs.a_step, b_at + runs.b_step, ahead + pace
            k, end = end, min(end + runs.length, depth)
        for row in range(rows):
            for vector in range(vectors):
                total = load(sums, (row * vectors + vector) * LANES)
                store(tile, tile_at + row * pitch + left + vector * LANES, total)

    return add_up


def tile_product(rows: int, vectors: int) -> Callable[..., None]:
    """A helper that sets `tile[i, j]` to the sum over k of `a[i + k] * b[k + j]`, for j < `width`.

    Meanwhile it fetches b from `ahead` on, `pace` elements for each k.
    """
    whole_width = vectors * LANES
    whole, single = _sums(rows, vectors, whole_width), _sums(rows, 1, whole_width)

    @device
    def multiply(
        tile: Array, tile_at: int, operands: Operands, width: int, ahead: int, pace: int
    ) -> None:
        if width == whole_width:
            whole(tile, tile_at, operands, 0, LANES, ahead, pace)
            return
        left = 0
        while vectors > 1 and left + LANES <= width:
            single(tile, tile_at, operands, left, LANES, ahead, pace)
            left += LANES
        if left < width:
            single(tile, tile_at, operands, left, width - left, ahead, pace)

    return multiply
