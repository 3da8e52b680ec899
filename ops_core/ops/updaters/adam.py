"""Adam and its relatives. A hyperparameter's input goes before its argument."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Args, Example, IArg, Real, Sample, TArg
from ops_core.declare.values import Count
from ops_core.kernels.lanes.basic import maximum
from ops_core.ops.updaters.settings import (
    Beta,
    Epsilon,
    Rate,
    Setting,
    average,
    average_square,
    bias_correction,
    like,
    root,
    scaled_by_root,
    updater,
)
from ops_core.trace import Tensor, apply

_LEAST_PEAK = 1e-32
_HALVING: dict[str, float] = {"learning_rate": 1, "beta1": 0.5, "beta2": 0.75, "epsilon": 0}


class Adam(Args):
    learning_rate: Annotated[Rate, TArg(0)] = 1e-3
    beta1: Annotated[Beta, TArg(1)] = Field(0.9, description="The share of the mean kept.")
    beta2: Annotated[Beta, TArg(2)] = Field(0.999, description="The share of the squares kept.")
    epsilon: Annotated[Epsilon, TArg(3)] = 1e-8
    iteration: Annotated[Count, IArg(0)] = Field(0, description="The steps taken before this one.")

    @property
    def mean_corrected_rate(self) -> Setting:
        return self.learning_rate / bias_correction(self.beta1, self.iteration)

    @property
    def corrected_rate(self) -> Setting:
        of_squares: Setting = root(bias_correction(self.beta2, self.iteration))
        return self.mean_corrected_rate * of_squares


@updater(
    java="AdamUpdater",
    examples=[Example([[2], [4], [6]], [[2], [4], [4]], **_HALVING)],
    samples=[Sample([(5, 37)] * 3, low=0.1, iteration=3)],
)
def adam_updater(grad: Real, squares: Real, mean: Real, args: Adam) -> list[Tensor]:
    """Adam.

    With m and s the new averages of grad and grad^2, and t = iteration + 1, the update is
    learning_rate * sqrt(1 - beta2^t) / (1 - beta1^t) * m / (sqrt(s) + epsilon). A learning rate of
    0 gives 0, where ND4J steps by epsilon.
    """
    new_mean = average(mean, grad, args.beta1)
    new_squares = average_square(squares, grad, args.beta2)
    update = scaled_by_root(new_mean, new_squares, args.corrected_rate, args.epsilon)
    return [update, new_squares, new_mean]


@updater(
    java="AmsGradUpdater",
    examples=[Example([[2], [4], [6], [16]], [[1], [4], [4], [16]], **_HALVING)],
    samples=[Sample([(5, 37)] * 4, low=0.1, iteration=3)],
)
def ams_grad_updater(grad: Real, squares: Real, mean: Real, peak: Real, args: Adam) -> list[Tensor]:
    """AMSGrad.

    As `adam_updater`, but it divides by the root of the greatest average of squares so far.
    """
    new_mean = average(mean, grad, args.beta1)
    new_squares = average_square(squares, grad, args.beta2)
    new_peak = apply(maximum, peak, new_squares)
    update = scaled_by_root(new_mean, new_peak, args.corrected_rate, args.epsilon)
    return [update, new_squares, new_mean, new_peak]


@updater(
    java="NadamUpdater",
    examples=[Example([[2], [4], [6]], [[3], [4], [4]], **_HALVING)],
    samples=[Sample([(5, 37)] * 3, low=0.1, iteration=3)],
)
def nadam_updater(grad: Real, squares: Real, mean: Real, args: Adam) -> list[Tensor]:
    """Adam with Nesterov's momentum.

    With m, s and t as in `adam_updater`, the update is learning_rate * (beta1 * m + (1 - beta1) *
    grad) / (1 - beta1^t) / (sqrt(s) + epsilon). As in ND4J, s has no bias correction.
    """
    new_mean = average(mean, grad, args.beta1)
    new_squares = average_square(squares, grad, args.beta2)
    ahead = average(new_mean, grad, args.beta1)
    update = scaled_by_root(ahead, new_squares, args.mean_corrected_rate, args.epsilon)
    return [update, new_squares, new_mean]


@updater(
    java="AdaMaxUpdater",
    examples=[Example([[2], [1], [6]], [[4], [2], [4]], **_HALVING)],
    samples=[Sample([(5, 37)] * 3, low=0.1, iteration=3)],
)
def ada_max_updater(grad: Real, peak: Real, mean: Real, args: Adam) -> list[Tensor]:
    """AdaMax.

    With m and t as in `adam_updater`, and u = max(beta2 * peak, |grad|) + 1e-32, the update is
    learning_rate / (1 - beta1^t) * m / u. As in ND4J, `epsilon` has no part in it.
    """
    new_mean = average(mean, grad, args.beta1)
    new_peak = apply(maximum, peak * like(grad, args.beta2), abs(grad)) + _LEAST_PEAK
    return [new_mean * like(grad, args.mean_corrected_rate) / new_peak, new_peak, new_mean]
