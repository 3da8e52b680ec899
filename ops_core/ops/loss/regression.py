"""Losses on predicted values."""

import math
from typing import Annotated

from pydantic import Field

from ops_core.declare import Example, IArg, Real, Sample, TArg, op
from ops_core.declare.values import Int, NotNaN
from ops_core.kernels.lanes.exponential import exp, log
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.ops.loss.weighting import Reduction, check_labels, gradient_op, reduced, weigh
from ops_core.trace import Tensor, apply, axis_of

_SAMPLES = [Sample([(5, 37), (5, 1), (5, 37)], low=0.2, reduction="mean_by_weight")]
_INPUTS = [[1, 5], [1, 3], [2, 2]]


def _absolute(prediction: Expr, label: Expr) -> Expr:
    return abs(prediction - label)


@op(java="AbsoluteDifferenceLoss", widen=True, examples=[Example(_INPUTS, [5])], samples=_SAMPLES)
def absolute_difference_loss(
    predictions: Real, weights: Real, labels: Real, args: Reduction
) -> Tensor:
    """The weighted |prediction - label|."""
    check_labels("predictions", predictions, labels)
    return reduced(_absolute, weights, args.reduction, predictions, labels)


absolute_difference_loss_grad = gradient_op(
    absolute_difference_loss,
    java="AbsoluteDifferenceLossBp",
    examples=[Example(_INPUTS, [[-1, 3], [1, 3], [1, -3]], reduction="sum")],
)


def _squared(prediction: Expr, label: Expr) -> Expr:
    error = prediction - label
    return error * error


@op(java="MeanSquaredErrorLoss", widen=True, examples=[Example(_INPUTS, [14])], samples=_SAMPLES)
def mean_sqerr_loss(predictions: Real, weights: Real, labels: Real, args: Reduction) -> Tensor:
    """The weighted (prediction - label)^2."""
    check_labels("predictions", predictions, labels)
    return reduced(_squared, weights, args.reduction, predictions, labels)


mean_sqerr_loss_grad = gradient_op(
    mean_sqerr_loss,
    java="MeanSquaredErrorLossBp",
    examples=[Example(_INPUTS, [[-2, 18], [1, 9], [2, -18]], reduction="sum")],
)


class Huber(Reduction):
    delta: Annotated[NotNaN, TArg(0)] = Field(
        1.0, ge=0, description="The error at which the loss turns from quadratic to linear."
    )


def _huber(prediction: Expr, label: Expr, delta: Expr) -> Expr:
    error = prediction - label
    return select(abs(error) > delta, delta * (abs(error) - 0.5 * delta), 0.5 * error * error)


@op(java="HuberLoss", widen=True, examples=[Example(_INPUTS, [4], delta=1)], samples=_SAMPLES)
def huber_loss(predictions: Real, weights: Real, labels: Real, args: Huber) -> Tensor:
    """The weighted e^2 / 2 for an error e up to `delta`, and delta * (|e| - delta / 2) beyond."""
    check_labels("predictions", predictions, labels)
    return reduced(_huber, weights, args.reduction, predictions, labels, args.delta)


huber_loss_grad = gradient_op(
    huber_loss,
    java="HuberLossBp",
    examples=[Example(_INPUTS, [[-1, 6], [0.5, 4], [1, -6]], reduction="sum", delta=2)],
)


class Poisson(Reduction):
    full: Annotated[bool, IArg(1)] = Field(
        False, description="Whether to add Stirling's approximation of log(label!)."
    )


def _poisson(log_prediction: Expr, label: Expr) -> Expr:
    rate: Expr = exp(log_prediction)
    return select(log_prediction == math.inf, rate, rate - weigh(log_prediction, label))


def _full_poisson(log_prediction: Expr, label: Expr) -> Expr:
    stirling = (label + 0.5) * log(label) - label + 0.5 * math.log(2 * math.pi)
    return _poisson(log_prediction, label) + select(label == 0, 0, stirling)


@op(
    java="LogPoissonLoss",
    in_place=True,
    widen=True,
    examples=[Example([[0, 1], 1, [3, 2]], [[1, 0.7182818]], reduction="none")],
    samples=[Sample([(5, 37), (5, 1), (5, 37)], low=0.2, full=True)],
)
def log_poisson_loss(log_predictions: Real, weights: Real, labels: Real, args: Poisson) -> Tensor:
    """The weighted exp(x) - label * x, for the logarithm x of a predicted rate.

    `full` adds label * log(label) - label + log(2 * pi * label) / 2, except for a label of 0,
    where ND4J gives NaN.
    """
    check_labels("log_predictions", log_predictions, labels)
    loss = _full_poisson if args.full else _poisson
    return reduced(loss, weights, args.reduction, log_predictions, labels)


log_poisson_loss_grad = gradient_op(
    log_poisson_loss,
    java="LogPoissonLossBp",
    examples=[Example([[0, 0], [1, 2], [3, 2]], [[-2, -2], [1, 1], [0, 0]], reduction="sum")],
)


class Cosine(Reduction):
    dimension: Annotated[Int, IArg(1)] = Field(-1, description="The axis of the vectors.")


def _complement(cosine: Expr) -> Expr:
    return 1 - cosine


@op(
    java="CosineDistanceLoss",
    widen=True,
    examples=[Example([[[0.6, 0.8]], 2, [[1, 0]]], [[[0.8]]], reduction="none")],
    samples=_SAMPLES,
)
def cosine_distance_loss(predictions: Real, weights: Real, labels: Real, args: Cosine) -> Tensor:
    """The weighted 1 - sum(prediction * label) along one axis, for vectors of unit length.

    The losses keep that axis, with an extent of 1. The default reduction counts the weights that
    are not 0, where ND4J counts the weighted losses that are not.
    """
    check_labels("predictions", predictions, labels)
    cosines = (predictions * labels).sum(axis_of(args.dimension, labels.ndim), keep_dims=True)
    return reduced(_complement, weights, args.reduction, cosines)


cosine_distance_loss_grad = gradient_op(
    cosine_distance_loss,
    java="CosineDistanceLossBp",
    examples=[Example([[[0.6, 0.8]], 2, [[1, 0]]], [[[-2, 0]], 0.4, [[-1.2, -1.6]]])],
)


def _half_square(x: Expr) -> Expr:
    return 0.5 * x * x


@op(
    java="L2Loss",
    tensorflow="L2Loss",
    widen=True,
    examples=[Example([[3, 4]], [12.5])],
    samples=[Sample([(5, 37)])],
)
def l2_loss(x: Real) -> Tensor:
    """Half the sum of the squares."""
    return apply(_half_square, x).sum()
