"""What the losses share: weights, ND4J's reduction modes, and the `_grad` ops."""

import functools
from collections.abc import Callable
from typing import Annotated, Any, Literal, Unpack

from pydantic import Field

from ops_core.declare import Args, IArg, Op, TArg, pull_back
from ops_core.declare.op import Details
from ops_core.declare.values import coded
from ops_core.dtypes import FLOAT64, Shape
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.trace import Tensor, apply, full

Mode = Literal["none", "sum", "mean_by_weight", "mean_by_nonzero_weight_count"]
Loss = Callable[..., Expr]


class Reduction(Args):
    reduction: Annotated[Mode, coded(Mode), IArg(0)] = Field(
        "mean_by_nonzero_weight_count",
        description="Keep each weighted loss, sum them, or divide that sum by the sum of the "
        "weights or by the count of those that are not 0. A divisor of 0 gives 0.",
    )


class Smoothing(Reduction):
    label_smoothing: Annotated[float, TArg(0)] = Field(
        0.0, allow_inf_nan=False, description="The share of each label spread over all classes."
    )


@lanewise
def weigh(value: Expr, weight: Expr) -> Expr:
    """The product, in which a weight of 0 drops even an infinity or a NaN."""
    return select(weight == 0, 0, value * weight)


weigh.derivative(lambda g, y, value, weight: (weigh(g, weight), g * value))


def _share(total: Expr, divisor: Expr) -> Expr:
    return select(divisor == 0, 0, total / divisor)


@functools.cache
def _weighted(loss: Loss) -> Loss:
    return lambda weight, *operands: weigh(loss(*operands), weight)


def check_labels(name: str, predictions: Tensor, labels: Tensor) -> None:
    if labels.shape != predictions.shape:
        raise InvalidCallError(
            f"The labels have shape {brief(labels.shape)}, but must have that of the {name}, "
            f"{brief(predictions.shape)}."
        )


def _fitted(weights: Tensor, shape: Shape) -> Tensor:
    """A lower rank could mean the first axes or the last, so it passes only if one alone fits."""
    if weights.size == 1:
        return weights.reshape(())
    given, spare = weights.shape, (1,) * (len(shape) - weights.ndim)
    while len(given) > len(shape) and 1 in (given[0], given[-1]):
        given = given[:-1] if given[-1] == 1 else given[1:]
    fitting = {
        each
        for each in (spare + given, given + spare)
        if len(each) == len(shape) and all(n in (1, shape[k]) for k, n in enumerate(each))
    }
    if len(fitting) != 1:
        raise InvalidCallError(
            f"The weights have shape {brief(weights.shape)}, but must be one number or have the "
            f"rank of the losses and broadcast to their shape, {brief(shape)}."
        )
    return weights.reshape(fitting.pop())


def reduced(
    loss: Loss, weights: Tensor, mode: Mode, first: Tensor, *rest: Tensor | float
) -> Tensor:
    """`loss(first, *rest)` for each element, weighted and then reduced."""
    weights = _fitted(weights, first.shape)
    counted = (weights != 0).astype(weights.dtype)
    if mode == "mean_by_weight" and weights.size == 1:
        weights = counted  # it cancels, so that its gradient is exactly 0
    losses = apply(_weighted(loss), weights, first, *rest)
    if mode == "none":
        return losses
    if mode == "sum" or not first.size:
        return losses.sum()
    # In float64, since a mean may fit where its sum does not.
    divisor = (weights if mode == "mean_by_weight" else counted).sum(dtype=FLOAT64)
    mean = apply(_share, losses.sum(dtype=FLOAT64), divisor * (first.size // weights.size))
    return mean.astype(losses.dtype)


def gradient_op(forward: Op, **details: Unpack[Details]) -> Op:
    """Declare `<forward>_grad`: the same inputs, to the gradients of the sum of the losses."""
    places = [place for place, spec in enumerate(forward.inputs) if spec.role.promoted]

    def function(*values: Any) -> list[Tensor]:
        def total(*operands: Tensor) -> Tensor:
            replaced = dict(zip(places, operands, strict=True))
            losses: Tensor = forward.function(*(replaced.get(k, x) for k, x in enumerate(values)))
            return losses.sum()

        operands = [values[place] for place in places]
        return pull_back(total, operands, full((), 1, operands[0].dtype))

    defaults: Details = {
        "name": f"{forward.name}_grad",
        "family": forward.family,
        "outputs": [f"{forward.inputs[place].name}_grad" for place in places],
        "widen": forward.widen,
    }
    return Op(
        function,
        forward.inputs,
        forward.args_model,
        doc=f"The gradients of `{forward.name}`.\n\nWhere that gives several losses, they are the "
        "gradients of their sum.",
        module="",
        details=defaults | details,
    )
