"""Products of little depth, where the tables of `contraction` would cost more than the sums."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ops_core.control import MAX_RANK
from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel, kernel_family
from ops_core.kernels.lane_runs import collect_from_lanes, spread_over_lanes
from ops_core.kernels.lanes.basic import as_int32, fma
from ops_core.kernels.lanes.expr import lane_numbers, shuffle
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.products.tiles import (
    Finish,
    bias_at,
    loop_order,
    product_adder,
    store_finished,
)
from ops_core.kernels.simd import (
    Vector,
    device,
    get,
    load,
    prefetch,
    scalar_like,
    splat,
    stack,
    store,
)
from ops_core.kernels.target import HAS_AVX512, LANES
from ops_core.kernels.walk import advance, seek

CHUNK = 512
LARGEST_TINY = 16  # elements in a matrix
_A_LANE = 8
TINY_AN_ITEM = _A_LANE * LANES
_TINY_STAGE = LARGEST_TINY * TINY_AN_ITEM
_AHEAD = 1024
_WALK_RANK = MAX_RANK + 2


class Shallow(NamedTuple):
    block: int  # columns in one
    tiles: int  # in a block
    depth: int
    columns: int
    a_step: int  # along the depth
    a_pitch: int
    b_pitch: int


@kernel_family
def shallow_rows(
    tile_rows: int, vectors: int, is_deep: bool, is_narrow: bool
) -> Callable[..., None]:
    """An item is a tile of rows that share a b, whose own rows are dense, in a block of columns.

    The walk steps through a and b, over those rows and then the batches. A matrix has at least one
    whole tile, and its last tile overlaps the one before. Only with `is_deep` may the depth pass
    a `CHUNK`, which is as far as one running sum goes. With `is_narrow`, the columns fill only
    half a vector, which saves a register of 8-byte elements. With several `vectors`, they fill at
    least one, and the last overlaps the one before.
    """
    width, size = vectors * LANES, tile_rows * vectors * LANES
    lanes = [k % (LANES // 2) if is_narrow else k for k in range(LANES)]
    used = lanewise(lambda vector: shuffle(vector, vector, lanes))
    add_product = product_adder(0 if is_narrow else tile_rows * vectors)
    holds_vectors, outers, inners = loop_order(tile_rows, vectors)
    below = lanewise(lambda _, count: (lane_numbers() < count) & (lane_numbers() <= max(lanes)))

    @device
    def span(shallow: Shallow, column: int, model: Vector) -> tuple[int, Vector]:
        """A vector's first column and its lanes. Masks would crowd a tile of several vectors."""
        if vectors > 1:
            return min(column, shallow.columns - LANES), below(model, as_int32(LANES))
        return column, below(model, as_int32(min(shallow.columns - column, LANES)))

    @device
    def multiply(
        shallow: Shallow,
        a: Array,
        b: Array,
        corners: tuple[int, int, int],
        first: int,
        end: int,
        sums: Array,
    ) -> None:
        a_at, b_at, column = corners
        next_tile = a_at + max(tile_rows * shallow.a_pitch, _AHEAD)
        for at in range(0, size, LANES):
            store(sums, at, splat(scalar_like(sums, 0)))
        for k in range(first, end):
            prefetch(a, next_tile + k * tile_rows)
            for outer in range(outers):
                for inner in range(inners):
                    row, vector = (outer, inner) if holds_vectors else (inner, outer)
                    left, mask = span(shallow, column + vector * LANES, load(sums, 0))
                    factors = load(b, b_at + k * shallow.b_pitch + left, mask)
                    entry = get(a, a_at + k * shallow.a_step + row * shallow.a_pitch)
                    at = row * width + vector * LANES
                    store(sums, at, used(add_product(entry, factors, used(load(sums, at)))))

    def body(
        start: int,
        stop: int,
        shallow: Shallow,
        walk: Array,
        a: Array,
        b: Array,
        out: Array,
        finish: Finish,
    ) -> None:
        counters, bases = stack(_WALK_RANK, walk), stack(2, walk)
        sums, more = stack(size, out), stack(size, out)
        block, tiles, depth, columns, _, a_pitch, _ = shallow
        rows, item = walk[0, 0], start
        tiles_a_matrix = -(-rows // tile_rows)
        ahead = max(tile_rows * columns, _AHEAD) if columns <= _AHEAD else _AHEAD // 4
        # Between them, a matrix's tiles fetch the next b.
        share = depth * columns // tiles_a_matrix if walk[1, 2] else 0
        is_unclamped = finish.low == -math.inf and finish.high == math.inf
        is_bare = is_unclamped and not (finish.bias.size or finish.residual.size)
        # The next row mends what a whole vector spoils, and a masked store may be slow.
        # Overlapping tiles may be on two threads, so this is only for sums that are not read back.
        overhangs = vectors == 1 and not HAS_AVX512 and LANES < 2 * columns < 2 * LANES
        matrix = tile = left = 0
        while item < stop:
            if item == start or matrix * tiles_a_matrix == tiles:
                matrix, tile = divmod(item % tiles, tiles_a_matrix)
                left = item // tiles * block
                seek(walk, matrix, counters, bases)
            top, right = min(tile * tile_rows, rows - tile_rows), min(left + block, columns)
            a_at, column = bases[0] + top * a_pitch, left
            for at in range(tile * share, (tile + 1) * share, LANES):
                prefetch(b, bases[1] + walk[1, 2] + at)
            while column < right:
                corners = a_at, bases[1], column
                multiply(shallow, a, b, corners, 0, min(depth, CHUNK) if is_deep else depth, sums)
                for first in range(CHUNK, depth if is_deep else 0, CHUNK):
                    multiply(shallow, a, b, corners, first, min(first + CHUNK, depth), more)
                    for at in range(0, size, LANES):
                        store(sums, at, load(sums, at) + load(more, at))
                for vector in range(vectors):
                    own, mask = span(shallow, column, load(sums, 0))
                    at = (matrix * rows + top) * columns + own
                    if is_bare:
                        for row in range(tile_rows):
                            prefetch(out, at + ahead)
                            total = load(sums, row * width + vector * LANES)
                            if overhangs and row < tile_rows - 1:
                                store(out, at, total)
                            else:
                                store(out, at, total, mask)
                            at += columns
                    else:
                        bias = bias_at(finish, own, mask)
                        for row in range(tile_rows):
                            total = load(sums, row * width + vector * LANES) + bias
                            prefetch(out, at + ahead)
                            store_finished(out, at, total, mask, finish)
                            at += columns
                    column += LANES
            item, tile = item + 1, tile + 1
            if tile == tiles_a_matrix:
                matrix, tile = matrix + 1, 0
                advance(walk, counters, bases)

    return body


@kernel
def tiny_products(
    start: int, stop: int, rows: int, depth: int, columns: int, a: Array, b: Array, out: Array
) -> None:
    """Of dense matrices, a few to a lane; b may be one for all. The last item overlaps."""
    left, right = stack(_TINY_STAGE, out), stack(_TINY_STAGE, out)
    results, sums = stack(_TINY_STAGE, out), stack(TINY_AN_ITEM, out)
    a_area, b_area, area = rows * depth, depth * columns, rows * columns
    b_step = 0 if len(b) == b_area else b_area
    if not b_step:
        for k in range(b_area):
            store(right, k * LANES, splat(get(b, k)))
    for item in range(start, stop):
        first = min(item * TINY_AN_ITEM, len(out) // area - TINY_AN_ITEM)
        spread_over_lanes(a, first * a_area, _A_LANE * a_area, _A_LANE * a_area, LANES, left, True)
        spread_over_lanes(b, first * b_step, _A_LANE * b_step, _A_LANE * b_step, LANES, right, True)
        for row in range(rows):
            for column in range(columns):
                for each in range(_A_LANE):
                    store(sums, each * LANES, splat(scalar_like(out, 0)))
                for k in range(depth):
                    for each in range(_A_LANE):
                        entry = load(left, (each * a_area + row * depth + k) * LANES)
                        factor = load(right, (each * b_step + k * columns + column) * LANES)
                        store(sums, each * LANES, fma(entry, factor, load(sums, each * LANES)))
                for each in range(_A_LANE):
                    at = (each * area + row * columns + column) * LANES
                    store(results, at, load(sums, each * LANES))
        collect_from_lanes(out, first * area, _A_LANE * area, _A_LANE * area, LANES, results, True)
