"""The cross-entropy of a softmax, from one pass over the logits. Results are at least float32."""

from ops_core.dtypes import widened
from ops_core.families.indexing import take_along
from ops_core.families.lookups import counting_dtype, require_indices
from ops_core.families.sequences import arange
from ops_core.families.slices import derived_from, over_slices
from ops_core.families.softmax import LogPowers, log_softmax, softmax
from ops_core.kernels.lanes.exponential import exp_up_to_50
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.slices.program import Slice
from ops_core.trace import Tensor, apply, differentiable
from ops_core.trace.shapes import without


def _normaliser(part: Slice, logit: Expr) -> LogPowers:
    powers = LogPowers(part, logit)
    part.report(powers.top)
    part.report(powers.log_share_of_top())
    return powers


def _sparse_totals(part: Slice, logit: Expr) -> None:
    _normaliser(part, logit)


def _totals(part: Slice, logit: Expr, label: Expr) -> None:
    powers, mass = _normaliser(part, logit), part.sum(label)
    score = part.sum(select(label == 0, 0, label * (logit - powers.shift)))
    part.report(mass)
    part.report((mass * (powers.top - powers.shift) - score) - mass * powers.log_share_of_top())


def _surprise(logit: Expr, top: Expr, log_share: Expr) -> Expr:
    return (top - logit) - log_share


def _logit_gradient(
    logit: Expr, top: Expr, log_share: Expr, label: Expr, mass: Expr, grad: Expr
) -> Expr:
    probability = exp_up_to_50((logit - top) + log_share)
    return select(grad == 0, 0, (probability * mass - label) * grad)


def _label_gradient(logit: Expr, top: Expr, log_share: Expr, grad: Expr) -> Expr:
    return select(grad == 0, 0, _surprise(logit, top, log_share) * grad)


def cross_entropy(logits: Tensor, labels: Tensor, axis: int) -> Tensor:
    """-sum(labels * log_softmax(logits)) along the axis, which the result lacks."""
    *normaliser, mass, losses = over_slices(_totals, [logits, labels], [axis])

    def for_logits(logits: Tensor, labels: Tensor, grad: Tensor) -> Tensor:
        return (softmax(logits, axis) * labels.sum(axis, keep_dims=True) - labels) * grad

    def for_labels(logits: Tensor, grad: Tensor) -> Tensor:
        return -log_softmax(logits, axis) * grad

    def pullback(grad: Tensor) -> list[Tensor]:
        of_logits = apply(_logit_gradient, logits, *normaliser, labels, mass, grad)
        of_labels = apply(_label_gradient, logits, *normaliser, grad)
        return [
            derived_from(for_logits, [logits, labels, grad], of_logits),
            derived_from(for_labels, [logits, grad], of_labels),
        ]

    result = differentiable(losses, [logits, labels], pullback)
    return result.reshape(without(logits.shape, [axis], keep_dims=False))


def sparse_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """As `cross_entropy` along the last axis, for int64 class numbers, which it checks."""
    axis, classes = logits.ndim - 1, logits.shape[-1]
    require_indices(labels, classes)
    normaliser, column = over_slices(_sparse_totals, [logits], [axis]), labels[..., None]
    losses = apply(_surprise, take_along(logits, column, axis), *normaliser)
    counted_in = counting_dtype(classes)
    one_hot = (arange(classes).astype(counted_in) == column.astype(counted_in)).astype(
        widened(logits.dtype)
    )

    def in_steps(logits: Tensor, grad: Tensor) -> Tensor:
        return (softmax(logits, axis) - one_hot) * grad

    def pullback(grad: Tensor) -> list[Tensor]:
        result = apply(_logit_gradient, logits, *normaliser, one_hot, 1.0, grad)
        return [derived_from(in_steps, [logits, grad], result)]

    return differentiable(losses, [logits], pullback).reshape(labels.shape)
