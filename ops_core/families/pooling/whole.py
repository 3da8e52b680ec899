"""Global pools, whose one window is the whole image, as reductions."""

import math
from collections.abc import Sequence

from ops_core.dtypes import FLOAT64, Shape, widened
from ops_core.families.extremes import times_sign, to_first_best
from ops_core.families.pooling.planes import Pool
from ops_core.families.windows import Axis
from ops_core.kernels.lanes.basic import copysign, sqrt
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.reduce.ordering import rank_largest
from ops_core.trace import Tensor, apply, detached, differentiable
from ops_core.trace.autodiff import no_derivative
from ops_core.trace.reductions import reduce, slice_length

# Up to this many cells, windows are quicker for a maximum or a mean.
_LARGEST_SMALL_PLANE = 128


def is_global(axes: Sequence[Axis]) -> bool:
    return all(a.kernel == a.size and a.before == 0 and a.dilation == a.output == 1 for a in axes)


def pool_whole(x: Tensor, over: Shape, pool: Pool, in_windows: Tensor) -> Tensor:
    """`in_windows` is the same pool, and runs only where it is chosen."""
    is_small = slice_length(x, over) <= _LARGEST_SMALL_PLANE
    if pool.kind == "pnorm" and pool.p <= 2:
        return _sum_of_sizes(x, over) if pool.p == 1 else _euclidean_norm(x, over)
    if pool.kind == "avg" and pool.divisor:
        mean = x.mean(over, keep_dims=True)
        return differentiable(in_windows, [mean], lambda grad: [grad]) if is_small else mean
    if pool.kind == "max" and not is_small:
        maxima = x.max(over, keep_dims=True)
        return differentiable(maxima, [x], lambda g: [to_first_best(rank_largest, x, over, g)])
    return in_windows


def _sum_of_sizes(x: Tensor, over: Shape) -> Tensor:
    sums = abs(x).sum(over, keep_dims=True)
    return differentiable(sums, [x], lambda grad: [apply(times_sign, grad, x)])


def _inverse_root(norm: Expr) -> Expr:
    root: Expr = sqrt(norm)
    return 1 / root


def _along_direction(x: Expr, half: Expr, grad: Expr) -> Expr:
    """`half` is applied twice, since the norm itself may lie outside the dtype."""
    direction = select(abs(x) == math.inf, copysign(1.0, x), x * half * half)
    return select(x == 0, 0, direction * grad)


def _euclidean_norm(x: Tensor, over: Shape) -> Tensor:
    def pullback(grad: Tensor) -> list[Tensor]:
        norms = reduce("norm", detached(x), over, True, FLOAT64)
        halves = apply(_inverse_root, norms, dtype=widened(x.dtype))
        x_grad = apply(_along_direction, x, halves, grad, dtype=x.dtype)
        return [differentiable(x_grad, [x, grad], no_derivative)]

    return differentiable(reduce("norm", x, over, True), [x], pullback)
