"""Global pools, whose one window is the whole image, as reductions."""

import math
from collections.abc import Sequence

from ops_core.dtypes import FLOAT64, Shape, widened
from ops_core.families.extremes import times_sign, to_first_best
from ops_core.families.pooling.planes import Pool
from ops_core.families.windows import Axis
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.lanes.basic import copysign, sqrt
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.pooling.whole import WIDEST, award_whole
from ops_core.kernels.reduce.ordering import rank_largest
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, apply, compute, detached, differentiable
from ops_core.trace.autodiff import no_derivative
from ops_core.trace.reductions import reduce, slice_length

# Up to this many cells, windows are quicker for a maximum or a mean.
_LARGEST_SMALL_PLANE = 128
_FEWEST_PIXELS = 32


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
    if pool.kind == "max" and (not is_small or _suits_one_pass(x, over)):
        maxima = in_windows if is_small else x.max(over, keep_dims=True)
        return differentiable(maxima, [x], lambda grad: [_to_first_maxima(x, over, grad)])
    return in_windows


def _suits_one_pass(x: Tensor, over: Shape) -> bool:
    """An image is not shared among threads, and ends with a scalar step for each channel."""
    is_last = over[0] == 1 and 1 < x.shape[-1] <= WIDEST
    return is_last and x.shape[0] > 1 and _FEWEST_PIXELS <= slice_length(x, over) < 2**31


def _to_first_maxima(x: Tensor, over: Shape, grad: Tensor) -> Tensor:
    by_positions = to_first_best(rank_largest, x, over, grad)
    if not _suits_one_pass(x, over):
        return by_positions
    images, pixels, channels = x.shape[0], slice_length(x, over), x.shape[-1]
    together = max(1, min(pixels // _FEWEST_PIXELS, 8 * LANES // channels))
    run = BoundKernel(award_whole, images, 3 * pixels * channels, together, keeps_shapes=True)
    x = x.reshape((images, pixels, channels))
    x_grad = compute(run, [x, grad.reshape([grad.size])], x.spec, work=x.size, launches_only=True)
    return differentiable(x_grad.reshape(by_positions.shape), [by_positions], lambda g: [g])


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
