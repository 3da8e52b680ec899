"""Variances and standard deviations."""

import math
from typing import Annotated

from pydantic import Field

from ops_core.declare import BArg, Example, Real, TArg
from ops_core.dtypes import FLOAT64, Shape
from ops_core.families.reducing import Dimensions, reduction, reduction_bp
from ops_core.kernels.lanes.basic import sqrt
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.trace import Tensor, apply, reductions
from ops_core.trace.reductions import slice_length

_X = [[1, 3], [2, 8]]
_Correction = Annotated[
    bool, BArg(1), TArg(1), Field(description="Whether to divide by n - 1 rather than by n.")
]


class Population(Dimensions):
    bias_corrected: _Correction = False


class Sampled(Population):
    bias_corrected: _Correction = True


def _divisor(length: int, args: Population) -> int:
    return max(1, length - args.bias_corrected)


def _variance(x: Tensor, over: Shape, args: Population) -> Tensor:
    length = slice_length(x, over)
    return reductions.moments(x, over, True)[1] * (length / _divisor(length, args))


def _deviation(x: Tensor, over: Shape, args: Population) -> Tensor:
    if x.dtype != FLOAT64 or not x.size:
        return apply(_root, _variance(x, over, args))
    length = slice_length(x, over)
    biased = reductions.reduce("rms", x - x.mean(over, True), over, True)
    return biased * math.sqrt(length / _divisor(length, args))


def _root(variance: Expr) -> Expr:
    return select(variance == 0, 0.0, sqrt(variance))


@reduction(Population, examples=[Example([_X], [[1, 9]], dimensions=[1])])
def reduce_variance(x: Real, over: Shape, args: Population) -> Tensor:
    """The variance over axes.

    A large mean costs no accuracy. One value gives 0, even with `bias_corrected`, and none NaN.
    """
    return _variance(x, over, args)


@reduction(Population, examples=[Example([_X], [[1, 3]], dimensions=[1])])
def reduce_stdev(x: Real, over: Shape, args: Population) -> Tensor:
    """The standard deviation over axes: the root of `reduce_variance`.

    Where the result is 0 the gradient is 0, and ND4J's NaN.
    """
    return _deviation(x, over, args)


@reduction(
    Sampled,
    java="Variance",
    legacy=("VARIANCE", 0),
    examples=[Example([_X], [[2, 18]], dimensions=[1])],
)
def var(x: Real, over: Shape, args: Sampled) -> Tensor:
    """As `reduce_variance`, but bias-corrected by default."""
    return _variance(x, over, args)


@reduction(
    Sampled, java="StandardDeviation", legacy=("VARIANCE", 1), examples=[Example([[1, 3, 5]], [2])]
)
def std(x: Real, over: Shape, args: Sampled) -> Tensor:
    """As `reduce_stdev`, but bias-corrected by default."""
    return _deviation(x, over, args)


@reduction(
    java="Moments",
    outputs=["mean", "variance"],
    examples=[Example([_X], [[2, 5], [1, 9]], dimensions=[1])],
)
def moments(x: Real, over: Shape) -> list[Tensor]:
    """The mean and the variance, with divisor n, over axes."""
    return reductions.moments(x, over, True)


reduction_bp(reduce_variance, "VarianceBp", Example([[2, 8], 1], [[-3, 3]]))
reduction_bp(reduce_stdev, "StandardDeviationBp", Example([[2, 8], 1], [[-0.5, 0.5]]))
