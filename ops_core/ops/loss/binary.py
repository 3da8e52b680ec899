"""Losses on predictions of yes or no, with labels of 1 or 0."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Example, Real, Sample, TArg, op
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.lanes.exponential import log, softplus
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.ops.loss.weighting import (
    Reduction,
    Smoothing,
    check_labels,
    gradient_op,
    reduced,
    weigh,
)
from ops_core.trace import Tensor, apply

_SHAPES = [(5, 37), (5, 1), (5, 37)]


def _hinge(logit: Expr, label: Expr) -> Expr:
    shortfall = 1 - (2 * label - 1) * logit
    return select(shortfall <= 0, 0, shortfall)


@op(
    java="HingeLoss",
    widen=True,
    examples=[Example([[0.5, 0.5, 2], 1, [1, 0, 1]], [[0.5, 1.5, 0]], reduction="none")],
    samples=[Sample(_SHAPES)],
)
def hinge_loss(logits: Real, weights: Real, labels: Real, args: Reduction) -> Tensor:
    """The weighted max(0, 1 - (2 * label - 1) * logit)."""
    check_labels("logits", logits, labels)
    return reduced(_hinge, weights, args.reduction, logits, labels)


hinge_loss_grad = gradient_op(
    hinge_loss,
    java="HingeLossBp",
    examples=[Example([[0.5, 2], [3, 3], [1, 1]], [[-3, 0], [0.5, 0], [-3, 0]], reduction="sum")],
)


class Logarithmic(Reduction):
    epsilon: Annotated[float, TArg(0)] = Field(
        1e-7, ge=0, allow_inf_nan=False, description="Added under both logarithms."
    )


def _logarithmic(prediction: Expr, label: Expr, epsilon: Expr) -> Expr:
    if_yes: Expr = weigh(-log(prediction + epsilon), label)
    return if_yes + weigh(-log(1 - prediction + epsilon), 1 - label)


@op(
    java="LogLoss",
    widen=True,
    examples=[Example([[0.5, 0], 1, [1, 0]], [[0.6931472, 0]], reduction="none", epsilon=0)],
    samples=[Sample(_SHAPES, low=0.1, high=0.9)],
)
def log_loss(predictions: Real, weights: Real, labels: Real, args: Logarithmic) -> Tensor:
    """The weighted cross-entropy of probabilities.

    -label * log(prediction + epsilon) - (1 - label) * log(1 - prediction + epsilon).
    """
    check_labels("predictions", predictions, labels)
    return reduced(_logarithmic, weights, args.reduction, predictions, labels, args.epsilon)


log_loss_grad = gradient_op(
    log_loss,
    java="LogLossBp",
    examples=[Example([[0.5], 3, [1]], [[-6], 0.6931472, [0]], epsilon=0)],
)


def _cross_entropy(logit: Expr, yes: Expr, no: Expr) -> Expr:
    if_yes: Expr = weigh(softplus(-logit), yes)
    return if_yes + weigh(softplus(logit), no)


def _smoothed_cross_entropy(logit: Expr, label: Expr, smoothing: Expr) -> Expr:
    smoothed = label * (1 - smoothing) + 0.5 * smoothing
    return _cross_entropy(logit, smoothed, 1 - smoothed)


@op(
    java="SigmoidCrossEntropyLoss",
    widen=True,
    examples=[Example([[0, -200], 1, [1, 1]], [[0.6931472, 200]], reduction="none")],
    samples=[Sample(_SHAPES, label_smoothing=0.1)],
)
def sigm_cross_entropy_loss(logits: Real, weights: Real, labels: Real, args: Smoothing) -> Tensor:
    """The weighted cross-entropy of sigmoid(logit), which stays finite for large logits."""
    check_labels("logits", logits, labels)
    operands = logits, labels, args.label_smoothing
    return reduced(_smoothed_cross_entropy, weights, args.reduction, *operands)


sigm_cross_entropy_loss_grad = gradient_op(
    sigm_cross_entropy_loss,
    java="SigmoidCrossEntropyLossBp",
    examples=[Example([[0], 3, [1]], [[-1.5], 0.6931472, [0]])],
)


def _favouring(target: Expr, logit: Expr, weight: Expr) -> Expr:
    return _cross_entropy(logit, weight * target, 1 - target)


@op(
    java="WeightedCrossEntropyLoss",
    in_place=True,
    examples=[Example([[1, 0], [0, 0], 3], [[2.0794415, 0.6931472]])],
    samples=[Sample([(5, 37), (5, 37), (37,)])],
)
def weighted_cross_entropy_with_logits(targets: Real, logits: Real, weights: Real) -> Tensor:
    """The cross-entropy of sigmoid(logit), with a weight on the positive targets.

    weight * target * softplus(-logit) + (1 - target) * softplus(logit). There is one weight, or
    one for each place on the last axis.
    """
    check_labels("logits", logits, targets)
    if weights.size != 1 and (weights.size,) != logits.shape[-1:]:
        raise InvalidCallError(
            f"The weights have shape {brief(weights.shape)}, but must be one number or one for "
            f"each place on the last axis of the logits, of shape {brief(logits.shape)}."
        )
    along_last = weights.reshape(() if weights.size == 1 else (weights.size,))
    return apply(_favouring, targets, logits, along_last)
