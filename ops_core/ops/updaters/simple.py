"""The updaters without bias correction. A hyperparameter's input goes before its argument."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Args, Example, Real, Sample, TArg
from ops_core.ops.updaters.settings import (
    Decay,
    Epsilon,
    Rate,
    average_square,
    like,
    root,
    scaled_by_root,
    updater,
)
from ops_core.trace import Tensor


class Sgd(Args):
    learning_rate: Annotated[Rate, TArg(0)] = 1e-3


@updater(
    java="SgdUpdater",
    examples=[Example([[2, -4]], [[1, -2]], learning_rate=0.5)],
    samples=[Sample([(5, 37)])],
)
def sgd_updater(grad: Real, args: Sgd) -> Tensor:
    """Plain gradient descent: the update is learning_rate * grad."""
    return grad * like(grad, args.learning_rate)


class Nesterov(Args):
    learning_rate: Annotated[Rate, TArg(0)] = 0.1
    momentum: Annotated[Decay, TArg(1)] = Field(0.9, description="The share of velocity kept.")


@updater(
    java="NesterovsUpdater",
    examples=[Example([[2], [4]], [[2], [0]], learning_rate=1, momentum=0.5)],
    samples=[Sample([(5, 37)] * 2)],
)
def nesterovs_updater(grad: Real, velocity: Real, args: Nesterov) -> list[Tensor]:
    """Nesterov's momentum.

    v = momentum * velocity - learning_rate * grad; the update is learning_rate * grad -
    momentum * v.
    """
    step = grad * like(grad, args.learning_rate)
    new_velocity = velocity * like(grad, args.momentum) - step
    return [step - new_velocity * like(grad, args.momentum), new_velocity]


class AdaGrad(Args):
    learning_rate: Annotated[Rate, TArg(0)] = 0.1
    epsilon: Annotated[Epsilon, TArg(1)] = 1e-6


@updater(
    java="AdaGradUpdater",
    examples=[Example([[3], [16]], [[0.6], [25]], learning_rate=1, epsilon=0)],
    samples=[Sample([(5, 37)] * 2, low=0.1)],
)
def ada_grad_updater(grad: Real, squares: Real, args: AdaGrad) -> list[Tensor]:
    """AdaGrad.

    s = squares + grad^2; the update is learning_rate * grad / (sqrt(s) + epsilon).
    """
    new_squares = squares + grad * grad
    return [scaled_by_root(grad, new_squares, args.learning_rate, args.epsilon), new_squares]


class RmsProp(Args):
    learning_rate: Annotated[Rate, TArg(0)] = 0.1
    decay: Annotated[Decay, TArg(1)] = Field(0.95, description="The share of the average kept.")
    epsilon: Annotated[Epsilon, TArg(2)] = 1e-8


@updater(
    java="RmsPropUpdater",
    examples=[Example([[1], [7]], [[0.5], [4]], learning_rate=1, decay=0.5, epsilon=0)],
    samples=[Sample([(5, 37)] * 2, low=0.1)],
)
def rms_prop_updater(grad: Real, squares: Real, args: RmsProp) -> list[Tensor]:
    """RMSProp.

    s = decay * squares + (1 - decay) * grad^2; the update is learning_rate * grad / (sqrt(s) +
    epsilon).
    """
    new_squares = average_square(squares, grad, args.decay)
    return [scaled_by_root(grad, new_squares, args.learning_rate, args.epsilon), new_squares]


class AdaDelta(Args):
    rho: Annotated[Decay, TArg(0)] = Field(0.95, description="The share of both averages kept.")
    epsilon: Annotated[Epsilon, TArg(1)] = 1e-6


@updater(
    java="AdaDeltaUpdater",
    examples=[Example([[1], [7], [16]], [[2], [4], [10]], rho=0.5, epsilon=0)],
    samples=[Sample([(5, 37)] * 3, low=0.1)],
)
def ada_delta_updater(
    grad: Real, grad_squares: Real, update_squares: Real, args: AdaDelta
) -> list[Tensor]:
    """AdaDelta.

    s = rho * grad_squares + (1 - rho) * grad^2; the update is grad * sqrt(update_squares +
    epsilon) / sqrt(s + epsilon), and its square joins `update_squares` in the same way.
    """
    squares = average_square(grad_squares, grad, args.rho)
    floor = like(grad, args.epsilon)
    update = grad * (root(update_squares + floor) / root(squares + floor))
    return [update, squares, average_square(update_squares, update, args.rho)]
