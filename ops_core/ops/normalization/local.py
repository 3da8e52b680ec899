"""Local response normalisation."""

import functools
import operator
from collections.abc import Callable
from typing import Annotated, Self

from pydantic import Field, model_validator

from ops_core.declare import Args, Example, IArg, Real, Sample, TArg, backward, op
from ops_core.declare.values import Extent, Int, Margin, NotNaN
from ops_core.dtypes import FLOAT64, Spec
from ops_core.kernels.lanes.basic import sqrt
from ops_core.kernels.lanes.exponential import power
from ops_core.kernels.lanes.expr import Expr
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


@functools.cache
def _damping(usual_beta: float | None) -> Callable[..., Expr]:
    """The usual exponents are roots, which cost far less than a power."""

    @lanewise
    def inverse_power(base: Expr, beta: Expr) -> Expr:
        if usual_beta is None:
            result: Expr = power(base, -beta)
            return result
        root: Expr = sqrt(base)
        return 1 / (root if usual_beta == 0.5 else root * sqrt(root))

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
    x = x.astype(FLOAT64)  # squares leave float32 long before the result does
    sums = _window_sums(x * x, axis, before, after)
    rule = _damping(args.beta if args.beta in (0.5, 0.75) else None)
    return apply(rule, x, sums, args.bias, args.alpha, args.beta)


lrn_bp = backward(
    lrn,
    java="LocalResponseNormalizationDerivative",
    examples=[Example([[3, 4], [1, 0]], [[0.128, -0.096]], bias=0, depth=1)],
    samples=[Sample([(2, 3, 2, 21)] * 2, depth=2, alpha=0.3, beta=0.75)],
)
