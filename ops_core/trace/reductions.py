"""Reductions over axes, and their gradients. `axes=None` is all axes, and `()` is none."""

import functools
import math
from collections.abc import Callable

from ops_core.dtypes import BOOL, FLOAT64, INT32, INT64, DType, Shape, widened
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.reduce import reducers
from ops_core.kernels.reduce.factors import apart, leave_out
from ops_core.kernels.reduce.reducers import Reducer, is_finite
from ops_core.trace import elementwise, scans
from ops_core.trace.autodiff import alias, differentiable, differentiable_many, gradients
from ops_core.trace.nodes import Reduction
from ops_core.trace.shapes import axes_of, without
from ops_core.trace.tensor import Axes, Tensor, full

_REDUCERS = {
    "sum": reducers.total,
    "mean": reducers.mean,
    "max": reducers.largest,
    "min": reducers.smallest,
    "any": reducers.largest,
    "all": reducers.smallest,
    "norm": reducers.norm,
    "rms": reducers.root_mean_square,
}


def sorted_axes(axes: Axes, rank: int) -> Shape:
    listed = range(rank) if axes is None else [axes] if isinstance(axes, int) else axes
    return tuple(sorted(axes_of(listed, rank)))


def slice_length(x: Tensor, over: Shape) -> int:
    return math.prod(x.shape[axis] for axis in over)


def fold(reducer: Reducer, x: Tensor, over: Shape) -> list[Tensor]:
    """The reducer's results, with the axes kept, and as constants to differentiation."""
    node = Reduction(elementwise.identity(x.dtype), [x.view], (), x.shape, over, reducer)
    return [Tensor(buffer.whole()) for buffer in node.results]


def reduce(
    kind: str, x: Tensor, axes: Axes, keep_dims: bool = False, dtype: DType | None = None
) -> Tensor:
    """A sum, mean, prod, max, min, any, all, (Euclidean) norm or rms, as `dtype` if given.

    An empty slice gives the identity, or NaN for a mean. Tied extremes share the gradient.
    """
    over = sorted_axes(axes, x.ndim)
    if kind in ("any", "all"):
        x = x.astype(BOOL)
    dtype = dtype or x.dtype
    length = slice_length(x, over)
    if length == 1 and kind not in ("norm", "rms"):
        kept = x.astype(dtype)
    else:
        make = functools.partial(reducers.product_of, length) if kind == "prod" else _REDUCERS[kind]
        (result,) = fold(make(x.dtype, dtype), x, over)
        kept = differentiable(result, [x], lambda grad: [_pullback(kind, x, over, kept, grad)])
    return kept.reshape(without(x.shape, over, keep_dims))


def _pullback(kind: str, x: Tensor, over: Shape, result: Tensor, grad: Tensor) -> Tensor:
    if not x.size:
        return full(x.shape, 0, x.dtype)
    if kind == "sum":
        return grad.astype(x.dtype).broadcast_to(x.shape)
    if kind == "mean":
        return (grad / slice_length(x, over)).astype(x.dtype).broadcast_to(x.shape)
    if kind == "prod":
        return grad * _product_of_others(x, over)
    if kind in ("norm", "rms"):
        share = grad / slice_length(x, over) if kind == "rms" else grad
        return elementwise.apply(_along_direction, x, result, share, dtype=x.dtype)
    wins = elementwise.apply(is_extreme, x, result)
    return elementwise.where(wins, grad / wins.sum(over, True, INT64), 0)


def is_extreme(x: Expr, extreme: Expr) -> Expr:
    return (x == extreme) | (x != x)


def _along_direction(x: Expr, norm: Expr, grad: Expr) -> Expr:
    return select(norm == 0, 0.0, x / norm * grad)


def _product_of_others(x: Tensor, over: Shape) -> Tensor:
    product = reducers.product_of(slice_length(x, over), x.dtype, x.dtype)
    products = fold(apart(product, x.dtype), x, over)
    others = elementwise.apply(leave_out, x, *products, dtype=widened(x.dtype))

    def pullback(grad: Tensor) -> list[Tensor]:
        source = alias(x)
        before, after = (scans.cumprod(source, over, True, reverse) for reverse in (False, True))
        return gradients([before * after], [grad], [source])

    return differentiable(others, [x], pullback)


def first_best(rank: Callable[[Expr], Expr], x: Tensor, over: Shape) -> Tensor:
    """Where in each slice, counted in row-major order, a rule of `ordering` is first highest."""
    length = slice_length(x, over)
    if length == 0:
        raise InvalidCallError(
            f"The shape {brief(x.shape)} is empty along the axes {brief(over)}, so there is no "
            "position to give; each of them needs an extent of at least 1."
        )
    ranks = elementwise.apply(rank, x.astype(widened(x.dtype)))
    counted_in = INT32 if length < 2**31 else INT64
    return fold(reducers.first_largest(ranks.dtype, counted_in), ranks, over)[0]


def moments(x: Tensor, axes: Axes, keep_dims: bool = False) -> list[Tensor]:
    """The mean and the biased variance of floats, both as float64."""
    over = sorted_axes(axes, x.ndim)
    length = slice_length(x, over)
    if x.dtype == FLOAT64 or not length:
        mean = reduce("mean", x, over, True, FLOAT64)
        (variance,) = fold(reducers.mean_square(FLOAT64), x - mean, over)
    else:
        # In float64 any one value of the slice is near enough to the mean, so one pass will do.
        first = x[tuple(slice(1 if axis in over else None) for axis in range(x.ndim))]
        pivot = elementwise.apply(finite_or_zero, first, dtype=FLOAT64)
        offset, variance = fold(reducers.spread(), x - pivot, over)
        mean = pivot + offset

    def pullback(mean_grad: Tensor, variance_grad: Tensor) -> list[Tensor]:
        share = 1 / max(length, 1)
        return [(x - kept[0]) * (variance_grad * (2 * share)) + mean_grad * share]

    kept = differentiable_many([mean, variance], [x], pullback)
    return [moment.reshape(without(x.shape, over, keep_dims)) for moment in kept]


def finite_or_zero(x: Expr) -> Expr:
    return select(is_finite(x), x, 0.0)
