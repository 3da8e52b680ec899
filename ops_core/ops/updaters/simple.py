"""The updaters without bias correction. A hyperparameter's input goes before its argument."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Args, Example, Own, Real, Sample, TArg, op
from ops_core.ops.updaters.settings import (
    UPDATER,
    Decay,
    Epsilon,
    Rate,
    average_square,
    check_states,
    like,
    root,
    scaled_by_root,
    settings,
)
from ops_core.trace import Tensor


class Sgd(Args):
    learning_rate: Annotated[Rate, TArg(0)] = 1e-3


@op(
    **UPDATER,
    java="SgdUpdater",
    outputs=["update"],
    examples=[Example([[2, -4]], [[1, -2]], learning_rate=0.5)],
    samples=[Sample([(5, 37)])],
)
def sgd_updater(grad: Real, learning_rate: Own | None, args: Sgd) -> Tensor:
    """Plain gradient descent: the update is learning_rate * grad."""
    (rate,) = settings(args, learning_rate=learning_rate)
    return grad * like(grad, rate)


class Nesterov(Args):
    learning_rate: Annotated[Rate, TArg(0)] = 0.1
    momentum: Annotated[Decay, TArg(1)] = Field(0.9, description="The share of velocity kept.")


@op(
    **UPDATER,
    java="NesterovsUpdater",
    outputs=["update", "new_velocity"],
    examples=[Example([[2], [4]], [[2], [0]], learning_rate=1, momentum=0.5)],
    samples=[Sample([(5, 37)] * 2)],
)
def nesterovs_updater(
    grad: Real, velocity: Real, learning_rate: Own | None, momentum: Own | None, args: Nesterov
) -> list[Tensor]:
    """Nesterov's momentum.

    v = momentum * velocity - learning_rate * grad; the update is learning_rate * grad -
    momentum * v.
    """
    check_states(grad, velocity=velocity)
    rate, kept = settings(args, learning_rate=learning_rate, momentum=momentum)
    step = grad * like(grad, rate)
    new_velocity = velocity * like(grad, kept) - step
    return [step - new_velocity * like(grad, kept), new_velocity]


class AdaGrad(Args):
    learning_rate: Annotated[Rate, TArg(0)] = 0.1
    epsilon: Annotated[Epsilon, TArg(1)] = 1e-6


@op(
    **UPDATER,
    java="AdaGradUpdater",
    outputs=["update", "new_squares"],
    examples=[Example([[3], [16]], [[0.6], [25]], learning_rate=1, epsilon=0)],
    samples=[Sample([(5, 37)] * 2, low=0.1)],
)
def ada_grad_updater(
    grad: Real, squares: Real, learning_rate: Own | None, epsilon: Own | None, args: AdaGrad
) -> list[Tensor]:
    """AdaGrad.

    s = squares + grad^2; the update is learning_rate * grad / (sqrt(s) + epsilon).
    """
    check_states(grad, squares=squares)
    rate, floor = settings(args, learning_rate=learning_rate, epsilon=epsilon)
    new_squares = squares + grad * grad
    return [scaled_by_root(grad, new_squares, rate, floor), new_squares]


class RmsProp(Args):
    learning_rate: Annotated[Rate, TArg(0)] = 0.1
    decay: Annotated[Decay, TArg(1)] = Field(0.95, description="The share of the average kept.")
    epsilon: Annotated[Epsilon, TArg(2)] = 1e-8


@op(
    **UPDATER,
    java="RmsPropUpdater",
    outputs=["update", "new_squares"],
    examples=[Example([[1], [7]], [[0.5], [4]], learning_rate=1, decay=0.5, epsilon=0)],
    samples=[Sample([(5, 37)] * 2, low=0.1)],
)
def rms_prop_updater(
    grad: Real,
    squares: Real,
    learning_rate: Own | None,
    decay: Own | None,
    epsilon: Own | None,
    args: RmsProp,
) -> list[Tensor]:
    """RMSProp.

    s = decay * squares + (1 - decay) * grad^2; the update is learning_rate * grad / (sqrt(s) +
    epsilon).
    """
    check_states(grad, squares=squares)
    rate, kept, floor = settings(args, learning_rate=learning_rate, decay=decay, epsilon=epsilon)
    new_squares = average_square(squares, grad, kept)
    return [scaled_by_root(grad, new_squares, rate, floor), new_squares]


class AdaDelta(Args):
    rho: Annotated[Decay, TArg(0)] = Field(0.95, description="The share of both averages kept.")
    epsilon: Annotated[Epsilon, TArg(1)] = 1e-6


@op(
    **UPDATER,
    java="AdaDeltaUpdater",
    outputs=["update", "new_grad_squares", "new_update_squares"],
    examples=[Example([[1], [7], [16]], [[2], [4], [10]], rho=0.5, epsilon=0)],
    samples=[Sample([(5, 37)] * 3, low=0.1)],
)
def ada_delta_updater(
    grad: Real,
    grad_squares: Real,
    update_squares: Real,
    rho: Own | None,
    epsilon: Own | None,
    args: AdaDelta,
) -> list[Tensor]:
    """AdaDelta.

    s = rho * grad_squares + (1 - rho) * grad^2; the update is grad * sqrt(update_squares +
    epsilon) / sqrt(s + epsilon), and its square joins `update_squares` in the same way.
    """
    check_states(grad, grad_squares=grad_squares, update_squares=update_squares)
    kept, floor = settings(args, rho=rho, epsilon=epsilon)
    squares = average_square(grad_squares, grad, kept)
    update = grad * (root(update_squares + like(grad, floor)) / root(squares + like(grad, floor)))
    return [update, squares, average_square(update_squares, update, kept)]
