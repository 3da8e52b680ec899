"""The register tile for columns too few to fill vectors: each takes `WEAVE` lanes, a term in each.

A step along the depth is then `WEAVE` terms, which lie side by side in a, and in each column of b.
"""

from collections.abc import Callable

from ops_core.dtypes import Array
from ops_core.kernels.lanes.expr import Expr, lane_numbers, select, shuffle
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.products.tiles import Operands, product_adder
from ops_core.kernels.simd import (
    Vector,
    device,
    get,
    get_fields,
    load,
    load_fields,
    put,
    scalar_like,
    splat,
    stack,
    store,
)
from ops_core.kernels.target import LANES

WEAVE = 4


@lanewise
def _in_turn(model: Expr, terms: tuple[Expr, ...]) -> Expr:
    """The terms over and over, which LLVM reads with one broadcast."""
    vector = terms[0]
    for place, term in enumerate(terms[1:], 1):
        vector = shuffle(vector, term, [LANES if k == place else k for k in range(LANES)])
    return shuffle(vector, vector, [k % WEAVE for k in range(LANES)])


@device
def _woven_terms(a: Array, at: int) -> Vector:
    return _in_turn(splat(get(a, at)), get_fields(a, at, 1, WEAVE))


@lanewise
def _without_first(terms: Expr, count: Expr) -> Expr:
    return select((lane_numbers() & (WEAVE - 1)) < count, 0, terms)


@lanewise
def _unwoven(vectors: tuple[Expr, ...]) -> Expr:
    """The sum of each column's lanes."""
    evens, odds = range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)
    vectors = (vectors * WEAVE)[:WEAVE]
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = tuple(shuffle(a, b, evens) + shuffle(a, b, odds) for a, b in pairs)
    return vectors[0]


def woven_product(rows: int, vectors: int) -> Callable[..., None]:
    """A helper that sets the first vector in each row of the tile. b has whole panels.

    The steps from `whole` on end runs whose length is no multiple of `WEAVE`. They start `overlap`
    terms early, and take those as zeros, as b must too.
    """
    pitch, size = vectors * LANES, rows * vectors * LANES
    add_product = product_adder(rows * vectors)

    @device
    def add(sums: Array, origins: Array, operands: Operands, k: int, overlap: int) -> None:
        a_at, b_at = (
            get(operands.a_depths, k) - overlap,
            operands.b_base + get(operands.b_depths, k),
        )
        for row in range(rows):
            terms = _without_first(_woven_terms(operands.a, get(origins, row) + a_at), overlap)
            for lane in range(0, pitch, LANES):
                at = row * pitch + lane
                store(sums, at, add_product(terms, load(operands.b, b_at + lane), load(sums, at)))

    @device
    def multiply(tile: Array, operands: Operands, whole: int, overlap: int) -> None:
        sums, origins = stack(size, tile), stack(rows, operands.a_rows)
        for row in range(rows):
            put(origins, row, get(operands.a_rows, operands.first_row + row))
            for lane in range(0, pitch, LANES):
                store(sums, row * pitch + lane, splat(scalar_like(tile, 0)))
        for k in range(min(whole, operands.depth)):
            add(sums, origins, operands, k, 0)
        for k in range(max(whole, 0), operands.depth):
            add(sums, origins, operands, k, overlap)
        for row in range(rows):
            store(tile, row * pitch, _unwoven(load_fields(sums, row * pitch, LANES, vectors)))

    return multiply
