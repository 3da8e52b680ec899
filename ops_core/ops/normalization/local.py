"""Local response normalisation."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Annotated, Self

from pydantic import Field, model_validator

from ops_core.declare import Args, Example, IArg, Real, Sample, TArg, backward, op
from ops_core.declare.values import Extent, Int, Margin, NotNaN
from ops_core.dtypes import FLOAT64, DType, Spec
from ops_core.kernels.lanes.basic import sqrt
from ops_core.kernels.lanes.exponential import exp, log, power
from ops_core.kernels.lanes.expr import Expr, cast
from ops_core.kernels.lanes.function import lanewise
from ops_core.trace import Tensor, apply, assemble, axis_of, differentiable
from ops_core.trace.tensor import Key

# Up to this many neighbours are added in one loop; longer windows are built by doubling.
_MOST_TERMS = 12


class Neighbourhood(Args):
    bias: Annotated[NotNaN, TArg(0)] = Field(1.0, description="Added to the scaled sum.")
    alpha: Annotated[NotNaN, TArg(1)] = Field(1.0, description="Scales the sum of squares.")
    beta: Annotated[NotNaN, TArg(2)] = Field(0.5, description="The exponent of the divisor.")
    depth: Annotated[Margin, IArg(0)] = Field(5, description="The neighbours on each side.")
    window: Extent | None = Field(
        None,
        description="In place of depth, all channels in it; an even count has its extra one after.",
    )
    dimension: Int = Field(-1, description="The axis of the channels.")

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if self.window is not None and "depth" in self.model_fields_set:
            raise ValueError("Both depth and window are given; give one of them")
        return self


def _along(axis: int, start: int, length: int) -> Key:
    return (*[slice(None)] * axis, slice(start, start + length))


def _running_sums(x: Tensor, axis: int, window: int) -> Tensor:
    """Of each whole window. Nothing is subtracted, so a large value spoils no other window."""
    count = x.shape[axis] - window + 1
    if window <= _MOST_TERMS:
        return functools.reduce(operator.add, (x[_along(axis, k, count)] for k in range(window)))
    half = window // 2
    halves = _running_sums(x, axis, half)
    sums = halves[_along(axis, 0, count)] + halves[_along(axis, half, count)]
    return sums + x[_along(axis, window - 1, count)] if window % 2 else sums


def _padded(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    shape = (*x.shape[:axis], before + x.shape[axis] + after, *x.shape[axis + 1 :])
    return assemble(Spec(x.dtype, shape), [(_along(axis, before, x.shape[axis]), x)], fill=0)


def _window_sums(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    sums = _running_sums(_padded(x, axis, before, after), axis, before + after + 1)
    return differentiable(sums, [x], lambda grad: [_window_sums(grad, axis, after, before)])


def _wide_square(x: Expr) -> Expr:
    """Squares leave float32 long before the result does."""
    return cast(x, FLOAT64) * cast(x, FLOAT64)


def _sums_of_squares(x: Tensor, wide: Tensor, axis: int, before: int, after: int) -> Tensor:
    """Of `wide`, which is x as float64. A short window needs only a copy of x itself."""
    if before + after >= _MOST_TERMS:
        return _window_sums(wide * wide, axis, before, after)
    padded = _padded(x, axis, before, after)
    shifted = (padded[_along(axis, k, x.shape[axis])] for k in range(before + after + 1))
    sums = functools.reduce(operator.add, (apply(_wide_square, y, dtype=FLOAT64) for y in shifted))
    return differentiable(sums, [wide], lambda g: [_window_sums(g, axis, after, before) * wide * 2])


def _by_root(base: Expr, _: Expr) -> Expr:
    root: Expr = sqrt(base)
    return 1 / root


def _by_two_roots(base: Expr, _: Expr) -> Expr:
    root: Expr = sqrt(base) * sqrt(sqrt(base))
    return 1 / root


def _by_logarithm(base: Expr, beta: Expr) -> Expr:
    result: Expr = exp(-beta * log(base))
    return result


def _by_power(base: Expr, beta: Expr) -> Expr:
    result: Expr = power(base, -beta)
    return result


def _cheapest_way(args: Neighbourhood, dtype: DType) -> Callable[[Expr, Expr], Expr]:
    """To base^-beta in float64. A logarithm loses a few digits, and takes no negative base."""
    if args.beta in (0.5, 0.75):
        return _by_root if args.beta == 0.5 else _by_two_roots
    is_ordinary = min(args.bias, args.alpha) >= 0 and 0 < abs(args.beta) < math.inf
    return _by_logarithm if is_ordinary and dtype != FLOAT64 else _by_power


@functools.cache
def _damping(way: Callable[[Expr, Expr], Expr]) -> Callable[..., Expr]:
    inverse_power = lanewise(way)
    inverse_power.derivative(lambda g, y, base, beta: (g * -beta * (y / base), None))
    return lambda x, sums, bias, alpha, beta: x * inverse_power(bias + alpha * sums, beta)


@op(
    java="LocalResponseNormalization",
    synonyms="local_response_normalization",
    onnx="LRN",
    tensorflow="LRN",
    widen=True,
    in_place=True,
    examples=[Example([[3, 4, 0]], [[0.6, 0.8, 0]], bias=0, depth=1)],
    samples=[Sample([(2, 3, 2, 21)], depth=2, alpha=0.3, beta=0.75)],
)
def lrn(x: Real, args: Neighbourhood) -> Tensor:
    """x / (bias + alpha * s)^beta, where s is the sum of squares of the neighbouring channels.

    The window holds the channel itself, and is cut off at both ends. x may have any rank from 1
    up, where ND4J takes only 4.
    """
    axis = axis_of(args.dimension, x.ndim)
    window = args.window or 2 * args.depth + 1
    farthest = max(x.shape[axis] - 1, 0)
    before, after = min((window - 1) // 2, farthest), min(window // 2, farthest)
    rule = _damping(_cheapest_way(args, x.dtype))
    wide = x.astype(FLOAT64)
    sums = _sums_of_squares(x, wide, axis, before, after)
    return apply(rule, wide, sums, args.bias, args.alpha, args.beta)


lrn_bp = backward(
    lrn,
    java="LocalResponseNormalizationDerivative",
    examples=[Example([[3, 4], [1, 0]], [[0.128, -0.096]], bias=0, depth=1)],
    samples=[Sample([(2, 3, 2, 21)] * 2, depth=2, alpha=0.3, beta=0.75)],
)
