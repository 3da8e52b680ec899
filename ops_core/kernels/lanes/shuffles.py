"""Moving lanes between vectors. Within blocks of 16 bytes, that is one quick instruction."""

import itertools

from ops_core.kernels.lanes.expr import Expr, shuffle
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.target import LANES


def block_lanes(vector: Expr) -> int:
    return min(16 // vector.dtype.itemsize, LANES)


def interleaved(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """In each block, the lanes of both by turns: from the first halves, and from the second."""
    block = block_lanes(a)
    low = [k - k % block + k % block // 2 + k % 2 * LANES for k in range(LANES)]
    return shuffle(a, b, low), shuffle(a, b, [k + block // 2 for k in low])


def exchanged(a: Expr, b: Expr, run: int) -> tuple[Expr, Expr]:
    """The odd runs of so many lanes in `a` change places with the even ones in `b`."""
    low = [k + LANES - run if k & run else k for k in range(LANES)]
    return shuffle(a, b, low), shuffle(a, b, [k + run for k in low])


def unzipped(a: Expr, b: Expr, run: int = 1) -> tuple[Expr, Expr]:
    """Of both laid end to end: the even runs of so many lanes, and the odd ones."""
    even = [k for k in range(2 * LANES) if not k & run]
    return shuffle(a, b, even), shuffle(a, b, [k + run for k in even])


@lanewise
def transposed(rows: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """Of `LANES` vectors: first the small squares of single blocks, then the blocks themselves."""
    block = block_lanes(rows[0])
    half, squares = block // 2, list(itertools.batched(rows, block, strict=True))
    for _ in range(block.bit_length() - 1):
        squares = [
            tuple(row for k in range(half) for row in interleaved(square[k], square[half + k]))
            for square in squares
        ]
    moved, distance = [row for square in squares for row in square], block
    while distance < LANES:
        for upper in (row for row in range(LANES) if not row & distance):
            lower = upper + distance
            moved[upper], moved[lower] = exchanged(moved[upper], moved[lower], distance)
        distance *= 2
    return tuple(moved)
