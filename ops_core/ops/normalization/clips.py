"""Clipping by the L2 norm."""

import functools
from typing import Annotated

from pydantic import Field

from ops_core.declare import Args, Example, IArg, Output, Real, Sample, TArg, backward, op
from ops_core.declare.values import Ints, NotNaN
from ops_core.dtypes import FLOAT64, widened
from ops_core.families.clipping import clip_by_norm
from ops_core.kernels.lanes.basic import maximum, sqrt
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.trace import Tensor, apply, axes_of, full, where
from ops_core.trace.reductions import reduce, slice_length


class Limit(Args):
    clip_value: Annotated[NotNaN, TArg(0)] = Field(ge=0, description="The greatest norm allowed.")


class SliceLimit(Limit):
    dimensions: Annotated[Ints, IArg(0, rest=True)] = Field(
        (), description="The axes that one norm spans; none for all."
    )

    def axes(self, x: Tensor) -> tuple[int, ...]:
        return axes_of(self.dimensions or range(x.ndim), x.ndim)


def _samples(input_count: int, clip_value: float) -> list[Sample]:
    return [
        Sample([(5, 37)] * input_count, clip_value=clip_value, dimensions=[1]),
        Sample([(37, 21)] * input_count, clip_value=clip_value, dimensions=[0]),
    ]


@op(
    java="ClipByNorm",
    in_place=True,
    examples=[
        Example([[[3, 4], [0.3, 0.4]]], [[[0.6, 0.8], [0.3, 0.4]]], clip_value=1, dimensions=[1])
    ],
    samples=_samples(1, 7),
)
def clipbynorm(x: Real, args: SliceLimit) -> Tensor:
    """Scale down each slice whose L2 norm exceeds `clip_value`, to that norm.

    The result is right even where the squares would overflow or underflow. An infinite
    `clip_value` changes nothing; under any other, a NaN spreads over its slice.
    """
    return clip_by_norm(x, args.axes(x), args.clip_value)


clipbynorm_bp = backward(
    clipbynorm,
    "In a clipped slice of norm n, (grad - x * sum(x * grad) / n^2) * clip_value / n; elsewhere, "
    "and at a norm of exactly `clip_value`, `grad`. ND4J's formula is right only for a uniform "
    "`grad`.",
    java="ClipByNormBp",
    in_place=False,
    examples=[Example([[3, 4], [1, 0]], [[0.128, -0.096]], clip_value=1)],
    samples=_samples(2, 7),
)


@op(
    java="ClipByAvgNorm",
    in_place=True,
    examples=[Example([[3, 4]], [[1.2, 1.6]], clip_value=1)],
    samples=_samples(1, 0.19),
)
def clipbyavgnorm(x: Real, args: SliceLimit) -> Tensor:
    """As `clipbynorm`, for the L2 norm divided by the number of elements in the slice."""
    axes = args.axes(x)
    return clip_by_norm(x, axes, args.clip_value * slice_length(x, axes))


clipbyavgnorm_bp = backward(
    clipbyavgnorm,
    "This is the true derivative, which ND4J's formula is not.",
    in_place=False,
    examples=[Example([[3, 4], [1, 1]], [[0.064, -0.048]], clip_value=1)],
    samples=_samples(2, 0.19),
)


def _hypotenuse(a: Expr, b: Expr) -> Expr:
    greater: Expr = maximum(a, b)
    is_ordinary = (greater > 0) & (greater < float("inf"))
    unit = select(is_ordinary, greater, 1)
    a, b = a / unit, b / unit
    return select(is_ordinary, unit * sqrt(a * a + b * b), greater)


def _factor(norm: Expr, limit: Expr) -> Expr:
    return select((norm <= limit) | (limit == float("inf")), 1, limit / norm)


def _scaled(x: Expr, first: Expr, second: Expr) -> Expr:
    return x * first * second


@op(
    outputs=[
        Output("output", variadic=True, count=lambda known: len(known.dtypes["tensors"])),
        "global_norm",
    ],
    in_place=True,
    examples=[Example([[3], [0, 4]], [[0.6], [0, 0.8], 5], clip_value=1)],
    samples=[Sample([(5, 37), (21,)], clip_value=3)],
)
def clip_by_global_norm(tensors: list[Real], args: Limit) -> list[Tensor]:
    """Scale all tensors by one factor, so that their joint L2 norm is at most `clip_value`.

    The last output is that norm before the scaling.
    """
    norms = [reduce("norm", x, None, dtype=FLOAT64) for x in tensors]
    norm = functools.reduce(functools.partial(apply, _hypotenuse), norms)
    factor, working = apply(_factor, norm, args.clip_value), widened(tensors[0].dtype)
    # In two steps where one factor would be too small for float32.
    second = where(factor < 2.0**-100, full((), 2.0**-100, FLOAT64), 1)
    steps = (factor / second).astype(working), second.astype(working)
    return [*(apply(_scaled, x, *steps, dtype=x.dtype) for x in tensors), norm]
