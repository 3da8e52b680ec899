"""Solving with triangular matrices or LU factors, without gradients."""

import math

import numpy as np

from ops_core.dtypes import INT32, Array
from ops_core.errors import InvalidCallError
from ops_core.families.bands import diagonal, stacked
from ops_core.families.factoring import check_size, in_lanes
from ops_core.families.matmul import spread, transposed
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.kernel import scratch
from ops_core.kernels.linalg import small_matrices, strips
from ops_core.kernels.linalg.small_matrices import Method
from ops_core.kernels.pool import thread_count
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, compute, constant, detached, require

_FEW_SIDES = 2  # more of them fill enough of a vector
_SINGULAR = "The triangular matrix is singular: its diagonal holds a zero."


def substituted(method: Method, b: Tensor, matrices: Tensor, swaps: Tensor | None = None) -> Tensor:
    """The solution for each column of `b`. The matrices lie transposed, as LAPACK has them."""
    *batch, size, sides = b.shape
    count = math.prod(batch)
    check_size(size, size)
    b, matrices = detached(b), detached(matrices)
    if count > 1 and matrices.size == size * size > 0:
        # One matrix for all: the batch becomes more right sides, and the matrix is not repeated.
        columns = b.moveaxis(-2, 0).reshape((size, count * sides))
        only_swaps = None if swaps is None else swaps.reshape((size,))
        found = substituted(method, columns, matrices.reshape((size, size)), only_swaps)
        return found.reshape((size, *batch, sides)).moveaxis(0, -2)
    is_small = size <= small_matrices.LARGEST_SOLVED and (count >= LANES // 2 or sides <= LANES)
    if not method.is_lu and (is_small or not b.size):
        require(diagonal(matrices) != 0, _SINGULAR)
    pivots = constant([], INT32) if swaps is None else spread(swaps, tuple(batch), 1)
    return (_in_lanes if is_small else _by_strips)(
        method, b, spread(matrices, tuple(batch)), pivots
    )


def _in_lanes(method: Method, b: Tensor, matrices: Tensor, swaps: Tensor) -> Tensor:
    *batch, size, sides = b.shape
    blocks = -(-sides // small_matrices.LARGEST_SOLVED)
    items, rows = in_lanes(math.prod(batch), size, blocks), transposed(b)

    def run(source: Array, factors: Array, pivots: Array, out: Array) -> None:
        arrays = stacked(factors), pivots.reshape(-1), stacked(source), stacked(out)
        small_matrices.solve(*items, method, *arrays)

    operands, work = [rows, matrices, swaps], b.size * size
    return transposed(
        compute(run, operands, rows.spec, work=work, overwrites=(0,), launches_only=True)
    )


def _by_strips(method: Method, b: Tensor, matrices: Tensor, swaps: Tensor) -> Tensor:
    *batch, size, sides = b.shape
    dtype, width = b.dtype, 1 if sides <= _FEW_SIDES else LANES
    items, cost = math.prod(batch) * -(-sides // width), 200 + (80 + size * width // 6) * size
    loop = BoundKernel(strips.substitute, items, cost, method, size, sides, width)

    def run(*arrays: Array) -> None:
        is_singular = np.zeros(1, bool)
        loop(*arrays, scratch(size * width, dtype), is_singular)
        if is_singular[0] and not method.is_lu:
            raise InvalidCallError(_SINGULAR)

    room, work = thread_count() * size * width * dtype.itemsize, b.size * size
    return compute(
        run, [b, matrices, swaps], b.spec, work=work, scratch_bytes=room, overwrites=(0,)
    )
