"""Cross-entropy over the softmax of logits."""

from ops_core.declare import Example, Index, Real, Sample, op
from ops_core.dtypes import widened
from ops_core.errors import InvalidCallError, brief
from ops_core.families.cross_entropy import cross_entropy, sparse_cross_entropy
from ops_core.kernels.lanes.expr import Expr
from ops_core.ops.loss.weighting import Smoothing, check_labels, gradient_op, reduced
from ops_core.ops.normalization.softmax import ClassAxis
from ops_core.trace import Tensor, axis_of

_LOG_2 = 0.6931472


def _unchanged(loss: Expr) -> Expr:
    return loss


@op(
    java="SoftmaxCrossEntropyLoss",
    examples=[Example([[[0, 0], [0, 200]], [1, 2], [[1, 0], [1, 0]]], [200.34657])],
    samples=[Sample([(5, 37), (5,), (5, 37)], low=0.1, label_smoothing=0.1)],
)
def softmax_cross_entropy_loss(
    logits: Real, weights: Real, labels: Real, args: Smoothing
) -> Tensor:
    """The weighted -sum(labels * log_softmax(logits)) over the last axis.

    Smoothing is shared among the classes, where ND4J divides it by the extent of axis 1 at any
    rank. Unreduced losses never keep the last axis, as those of ND4J do for a column of weights.
    """
    check_labels("logits", logits, labels)
    axis, working = axis_of(-1, logits.ndim), widened(logits.dtype)
    if share := args.label_smoothing:
        labels = labels.astype(working) * (1 - share) + share / max(labels.shape[axis], 1)
    losses = cross_entropy(logits, labels, axis)
    return reduced(_unchanged, weights.astype(working), args.reduction, losses)


softmax_cross_entropy_loss_grad = gradient_op(
    softmax_cross_entropy_loss,
    java="SoftmaxCrossEntropyLossBp",
    examples=[Example([[0, 0], 2, [1, 0]], [[-1, 1], _LOG_2, [2 * _LOG_2] * 2])],
)


@op(
    java="SoftmaxCrossEntropyWithLogitsLoss",
    tensorflow="SoftmaxCrossEntropyWithLogits",
    examples=[Example([[[0, 0], [0, 200]], [[1, 0], [1, 0]]], [[_LOG_2, 200]])],
    samples=[Sample([(5, 37)] * 2, low=0.1), Sample([(9, 21)] * 2, low=0.1, dimension=0)],
)
def softmax_cross_entropy_loss_with_logits(logits: Real, labels: Real, args: ClassAxis) -> Tensor:
    """-sum(labels * log_softmax(logits)) over one axis.

    A class whose label is 0 adds nothing, even if its logit is -inf.
    """
    check_labels("logits", logits, labels)
    return cross_entropy(logits, labels, axis_of(args.dimension, logits.ndim))


softmax_cross_entropy_loss_with_logits_grad = gradient_op(
    softmax_cross_entropy_loss_with_logits,
    java="SoftmaxCrossEntropyWithLogitsLossBp",
    examples=[Example([[0, 0], [1, 0]], [[-0.5, 0.5], [_LOG_2, _LOG_2]])],
)


@op(
    java="SparseSoftmaxCrossEntropyLossWithLogits",
    tensorflow="SparseSoftmaxCrossEntropyWithLogits",
    examples=[Example([[1, 0], [[0, 0], [0, 200]]], [[_LOG_2, 200]])],
    samples=[Sample([[3, 0, 36, 17, 3], (5, 37)])],
)
def sparse_softmax_cross_entropy_loss_with_logits(labels: Index, logits: Real) -> Tensor:
    """-log_softmax(logits) over the last axis, at the class that each label names."""
    if not logits.ndim or labels.shape != logits.shape[:-1]:
        raise InvalidCallError(
            f"The labels have shape {brief(labels.shape)}, but must have that of the logits, "
            f"{brief(logits.shape)}, without their last axis."
        )
    return sparse_cross_entropy(logits, labels)


sparse_softmax_cross_entropy_loss_with_logits_grad = gradient_op(
    sparse_softmax_cross_entropy_loss_with_logits,
    java="SparseSoftmaxCrossEntropyLossWithLogitsBp",
    examples=[Example([[1], [[0, 0]]], [[[0.5, -0.5]]])],
)
