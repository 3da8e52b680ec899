"""Several steps of each updater, beside PyTorch's optimisers in float64."""

import numpy as np
import pytest
import torch

from tests.checks import assert_close, assert_refused, run

ADAM = {"learning_rate": 0.1, "beta1": 0.8, "beta2": 0.6, "epsilon": 0}
THEIRS = {"lr": 0.1, "betas": (0.8, 0.6), "eps": 0}
# The number of states, our arguments in the order of the inputs, and PyTorch's optimiser.
UPDATERS = {
    "sgd": (0, {"learning_rate": 0.1}, "SGD", {"lr": 0.1}),
    "nesterovs": (
        1,
        {"learning_rate": 0.1, "momentum": 0.8},
        "SGD",
        {"lr": 0.1, "momentum": 0.8, "nesterov": True},
    ),
    "ada_grad": (1, {"learning_rate": 0.1, "epsilon": 0.2}, "Adagrad", {"lr": 0.1, "eps": 0.2}),
    "rms_prop": (
        1,
        {"learning_rate": 0.1, "decay": 0.8, "epsilon": 0.2},
        "RMSprop",
        {"lr": 0.1, "alpha": 0.8, "eps": 0.2},
    ),
    "ada_delta": (2, {"rho": 0.8, "epsilon": 0.2}, "Adadelta", {"rho": 0.8, "eps": 0.2}),
    "adam": (2, ADAM, "Adam", THEIRS),
    "ams_grad": (3, ADAM, "Adam", THEIRS | {"amsgrad": True}),
    "ada_max": (2, ADAM, "Adamax", THEIRS),
}


@pytest.mark.parametrize("name", UPDATERS)
@pytest.mark.parametrize("as_inputs", [False, True])
def test_steps(name, as_inputs):
    state_count, settings, peer, options = UPDATERS[name]
    theirs, ours = torch.zeros(37, dtype=torch.float64), np.zeros(37)
    optimiser = getattr(torch.optim, peer)([theirs], **options)
    states = [np.zeros(37)] * state_count
    inputs, args = (list(settings.values()), {}) if as_inputs else ([], settings)
    for iteration, grad in enumerate(np.random.default_rng(0).normal(size=(4, 37))):
        theirs.grad = torch.tensor(grad)
        optimiser.step()
        counted = {"iteration": iteration} if settings is ADAM else {}
        outputs = run(f"{name}_updater", grad, *states, *inputs, **args, **counted)
        update, *states = outputs if state_count else [outputs]
        ours -= update
        assert_close(ours, theirs)


def test_nadam():
    grad, squares, mean = np.random.default_rng(0).uniform(0.1, 1, (3, 37))
    outputs = run("nadam_updater", grad, squares, mean, **ADAM | {"epsilon": 0.2}, iteration=2)
    squares, mean = 0.6 * squares + 0.4 * grad**2, 0.8 * mean + 0.2 * grad
    update = 0.1 * (0.8 * mean + 0.2 * grad) / (1 - 0.8**3) / (np.sqrt(squares) + 0.2)
    assert_close(np.array(outputs), [update, squares, mean])


def test_refusals():
    assert_refused("mean has shape", "adam_updater", [1], [1], [1, 2])
    assert_refused("beta1", "adam_updater", [1], [1], [1], beta1=1)
    assert_refused("beta1 must be .* below 1", "adam_updater", [1], [1], [1], 0.1, 1, 0.9, 0)
    assert_refused("one number", "sgd_updater", [1, 2], [0.1, 0.2])
