"""The gradient of an extreme over axes, which goes to the first of equals."""

from collections.abc import Callable

import numpy as np

from ops_core.dtypes import INT32, Shape
from ops_core.families.indexing import scatter_along, take_along
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.reduce.ordering import rank_farthest, rank_nearest
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, apply, constant, detached, full, where
from ops_core.trace.reductions import first_best
from ops_core.trace.scans import Slices

Rank = Callable[[Expr], Expr]
# Where one pass that compares places beats a fill and a scatter.
_COMPARED_SIZES = range(2**14, 2**19)
_MOST_PLACES = 4096


def to_first_best(rank: Rank, x: Tensor, over: Shape, grad: Tensor) -> Tensor:
    """Zeros like x, but for each slice's `grad` at its first value of the highest rank."""
    if not x.size:
        return full(x.shape, 0, x.dtype)
    slices = Slices(x.shape, over)
    outer, length, inner = slices.shape
    positions = first_best(rank, x, over).reshape((outer, 1, inner))
    share = grad.reshape(positions.shape)
    if rank in (rank_farthest, rank_nearest):
        share = apply(times_sign, share, take_along(slices.lined_up(detached(x)), positions, 1))
    has_long_rows = (length if inner == 1 else inner) >= 4 * LANES
    if x.size in _COMPARED_SIZES and length <= _MOST_PLACES and has_long_rows:
        places = constant(np.arange(length), INT32).reshape((length, 1))
        return slices.restored(where(places == positions.astype(INT32), share, 0))
    zeros = full(slices.shape, 0, x.dtype)
    return slices.restored(scatter_along(zeros, positions, share, 1, "set"))


def times_sign(grad: Expr, x: Expr) -> Expr:
    return select(x > 0, grad, select(x < 0, -grad, abs(x)))
