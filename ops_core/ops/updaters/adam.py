"""Adam and its relatives. A hyperparameter's input goes before its argument."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Args, Example, IArg, Own, Real, Sample, TArg, op
from ops_core.declare.values import Count
from ops_core.kernels.lanes.basic import maximum
from ops_core.ops.updaters.settings import (
    UPDATER,
    Beta,
    Epsilon,
    Rate,
    Setting,
    average,
    average_square,
    bias_correction,
    check_states,
    like,
    root,
    scaled_by_root,
    settings,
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


class _Step:
    def __init__(self, args: Adam, *inputs: Tensor | None) -> None:
        named = dict(zip(("learning_rate", "beta1", "beta2", "epsilon"), inputs, strict=True))
        rate, self.beta1, self.beta2, self.epsilon = settings(args, **named)
        self.mean_corrected_rate: Setting = rate / bias_correction(self.beta1, args.iteration)
        of_squares = root(bias_correction(self.beta2, args.iteration))
        self.corrected_rate: Setting = self.mean_corrected_rate * of_squares


@op(
    **UPDATER,
    java="AdamUpdater",
    outputs=["update", "new_squares", "new_mean"],
    examples=[Example([[2], [4], [6]], [[2], [4], [4]], **_HALVING)],
    samples=[Sample([(5, 37)] * 3, low=0.1, iteration=3)],
)
def adam_updater(
    grad: Real,
    squares: Real,
    mean: Real,
    learning_rate: Own | None,
    beta1: Own | None,
    beta2: Own | None,
    epsilon: Own | None,
    args: Adam,
) -> list[Tensor]:
    """Adam.

    With m and s the new averages of grad and grad^2, and t = iteration + 1, the update is
    learning_rate * sqrt(1 - beta2^t) / (1 - beta1^t) * m / (sqrt(s) + epsilon). A learning rate of
    0 gives 0, where ND4J steps by epsilon.
    """
    check_states(grad, squares=squares, mean=mean)
    step = _Step(args, learning_rate, beta1, beta2, epsilon)
    new_mean = average(mean, grad, step.beta1)
    new_squares = average_square(squares, grad, step.beta2)
    update = scaled_by_root(new_mean, new_squares, step.corrected_rate, step.epsilon)
    return [update, new_squares, new_mean]


@op(
    **UPDATER,
    java="AmsGradUpdater",
    outputs=["update", "new_squares", "new_mean", "new_peak"],
    examples=[Example([[2], [4], [6], [16]], [[1], [4], [4], [16]], **_HALVING)],
    samples=[Sample([(5, 37)] * 4, low=0.1, iteration=3)],
)
def ams_grad_updater(
    grad: Real,
    squares: Real,
    mean: Real,
    peak: Real,
    learning_rate: Own | None,
    beta1: Own | None,
    beta2: Own | None,
    epsilon: Own | None,
    args: Adam,
) -> list[Tensor]:
    """AMSGrad.

    As `adam_updater`, but it divides by the root of the greatest average of squares so far.
    """
    check_states(grad, squares=squares, mean=mean, peak=peak)
    step = _Step(args, learning_rate, beta1, beta2, epsilon)
    new_mean = average(mean, grad, step.beta1)
    new_squares = average_square(squares, grad, step.beta2)
    new_peak = apply(maximum, peak, new_squares)
    update = scaled_by_root(new_mean, new_peak, step.corrected_rate, step.epsilon)
    return [update, new_squares, new_mean, new_peak]


@op(
    **UPDATER,
    java="NadamUpdater",
    outputs=["update", "new_squares", "new_mean"],
    examples=[Example([[2], [4], [6]], [[3], [4], [4]], **_HALVING)],
    samples=[Sample([(5, 37)] * 3, low=0.1, iteration=3)],
)
def nadam_updater(
    grad: Real,
    squares: Real,
    mean: Real,
    learning_rate: Own | None,
    beta1: Own | None,
    beta2: Own | None,
    epsilon: Own | None,
    args: Adam,
) -> list[Tensor]:
    """Adam with Nesterov's momentum.

    With m, s and t as in `adam_updater`, the update is learning_rate * (beta1 * m + (1 - beta1) *
    grad) / (1 - beta1^t) / (sqrt(s) + epsilon). As in ND4J, s has no bias correction.
    """
    check_states(grad, squares=squares, mean=mean)
    step = _Step(args, learning_rate, beta1, beta2, epsilon)
    new_mean = average(mean, grad, step.beta1)
    new_squares = average_square(squares, grad, step.beta2)
    ahead = average(new_mean, grad, step.beta1)
    update = scaled_by_root(ahead, new_squares, step.mean_corrected_rate, step.epsilon)
    return [update, new_squares, new_mean]


@op(
    **UPDATER,
    java="AdaMaxUpdater",
    outputs=["update", "new_peak", "new_mean"],
    examples=[Example([[2], [1], [6]], [[4], [2], [4]], **_HALVING)],
    samples=[Sample([(5, 37)] * 3, low=0.1, iteration=3)],
)
def ada_max_updater(
    grad: Real,
    peak: Real,
    mean: Real,
    learning_rate: Own | None,
    beta1: Own | None,
    beta2: Own | None,
    epsilon: Own | None,
    args: Adam,
) -> list[Tensor]:
    """AdaMax.

    With m and t as in `adam_updater`, and u = max(beta2 * peak, |grad|) + 1e-32, the update is
    learning_rate / (1 - beta1^t) * m / u. As in ND4J, `epsilon` has no part in it.
    """
    check_states(grad, peak=peak, mean=mean)
    step = _Step(args, learning_rate, beta1, beta2, epsilon)
    new_mean = average(mean, grad, step.beta1)
    new_peak = apply(maximum, peak * like(grad, step.beta2), abs(grad)) + _LEAST_PEAK
    return [new_mean * like(grad, step.mean_corrected_rate) / new_peak, new_peak, new_mean]
