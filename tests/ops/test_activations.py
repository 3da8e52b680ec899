"""Values, slopes and curvatures of the functions of one input, against PyTorch in float64."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional

import ops_core
from ops_core.catalogue import find
from ops_core.trace import full, gradients
from ops_core.trace.invocation import Invocation
from tests.checks import assert_close, assert_refused, run

INF = math.inf


def rational_tanh(x):
    a = x.abs() * 2 / 3
    return 1.7159 * x.sign() * (1 - 1 / (1 + a + a**2 + 1.41645 * a**4))


ACTIVATIONS = {
    "relu": torch.relu,
    "relu6": functional.relu6,
    "thresholdedrelu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "rectifiedtanh": lambda x: x.tanh().relu(),
    "rationaltanh": rational_tanh,
    "softsign": functional.softsign,
    "softplus": functional.softplus,
    "logsigmoid": functional.logsigmoid,
    "elu": functional.elu,
    "selu": functional.selu,
    "lrelu": functional.leaky_relu,
    "leakyrelu": functional.leaky_relu,
    "hardtanh": functional.hardtanh,
    "hardsigmoid": lambda x: (0.2 * x + 0.5).clamp(0, 1),
    "hard_sigmoid": lambda x: (0.2 * x + 0.5).clamp(0, 1),
    "swish": functional.silu,
    "mish": functional.mish,
    "gelu": lambda x: x * torch.sigmoid(1.702 * x),
    "precise_gelu": lambda x: functional.gelu(x, approximate="tanh"),
    "erf": torch.erf,
}
SMOOTH = (
    "exp expm1 log log1p sqrt rsqrt erfc sin cos tan asin acos atan sinh cosh asinh acosh atanh"
)
FUNCTIONS = {name: getattr(torch, name) for name in SMOOTH.split()} | {"cube": lambda x: x**3}
POINTS = np.array([-7.5, -2.2, -0.9, -0.3, 0.01, 0.6, 1.4, 3.1, 8.5])


class Derivatives(Invocation):
    """An op of one input, with its first and second derivatives."""

    def __init__(self, name, x, **args):
        self.name, self.args = name, args
        self.arrays, self.signature = [x], object()

    def build(self, inputs):
        ones = full(inputs[0].shape, 1, inputs[0].dtype)
        results = [find(self.name)(*inputs, **self.args)]
        for _ in range(2):
            results += gradients(results[-1:], [ones], inputs)
        return ["value", "slope", "curvature"], results


def assert_derivatives_match(name, oracle, x, **args):
    for result in Derivatives(name, x, **args).run():
        np.testing.assert_allclose(result, torch.vmap(oracle)(torch.tensor(x)), 1e-9, 1e-14)
        oracle = torch.func.grad(oracle)


@pytest.mark.parametrize(("name", "oracle"), (ACTIVATIONS | FUNCTIONS).items())
def test_two_derivatives(name, oracle):
    defined = oracle(torch.tensor(POINTS)).isfinite().numpy()
    assert_derivatives_match(name, oracle, POINTS[defined])


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "softplus", "swish", "mish", "precise_gelu"])
def test_smooth_activations_have_no_corner_at_zero(name):
    assert_derivatives_match(name, ACTIVATIONS[name], np.zeros(1))


def test_two_derivatives_with_arguments():
    assert_derivatives_match("gelu", functional.gelu, np.append(POINTS, 0), form="erf")
    assert_derivatives_match("pow", lambda x: x**2.5, abs(POINTS), exponent=2.5)
    assert_derivatives_match("elu", lambda x: functional.elu(x, 0.3), POINTS, alpha=0.3)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_infinities_give_the_limits_and_nan_stays(name):
    x, far = np.float32([-INF, INF, math.nan]), np.float32([-1e30, 1e30])
    values = run(name, x)
    limits = ACTIVATIONS[name](torch.tensor(far, dtype=torch.float64)).numpy()
    assert_close(values[:2], np.where(abs(limits) > 1e20, np.copysign(INF, limits), limits))
    assert np.isnan(values[2])
    slopes = [ops_core.grad(name, [at], [[1, 1]])[0] for at in (x[:2], far)]
    np.testing.assert_allclose(*slopes, atol=1e-30, equal_nan=False)


@pytest.mark.parametrize(
    "name", ["relu", "relu6", "thresholdedrelu", "hardtanh", "hardsigmoid", "rectifiedtanh"]
)
def test_flat_stretches_stop_an_infinite_gradient(name):
    assert run(f"{name}_bp", [-7], [INF]).tolist() == [0]


def test_rectifier_corners():
    assert run("relu6_bp", [0, 3, 6], [1, 1, 1]).tolist() == [0, 1, 0]
    assert run("relu_bp", [1, 2, 3], [1, 1, 1], cutoff=2).tolist() == [0, 0, 1]
    assert run("relu6", 7).tolist() == 6
    assert_refused(r"shape.*2.*forward output.*3", "tanh_bp", [1, 2, 3], [1, 1])


@pytest.mark.parametrize(
    ("shared_axes", "shape"),
    [([], (3, 4, 5)), ([1, 3], (1, 4, 1)), ([0], (3, 4, 1)), ([-1, 2], (3, 1, 5))],
)
def test_prelu_shares_its_slopes(shared_axes, shape):
    random = np.random.default_rng(0)
    x, grad, alpha = (random.normal(size=size) for size in [(2, 3, 4, 5), (2, 3, 4, 5), shape])
    y, grads = torch.autograd.functional.vjp(
        lambda x, alpha: torch.where(x < 0, alpha * x, x),
        (torch.tensor(x), torch.tensor(alpha)),
        torch.tensor(grad),
    )
    assert_close(run("prelu", x, alpha.ravel(), shared_axes=shared_axes), y)
    results = run("prelu_bp", x, alpha, grad, shared_axes=shared_axes)
    for result, expected in zip(results, grads, strict=True):
        assert_close(result, expected)


def test_prelu_checks_its_slopes():
    x = -np.ones((2, 3, 4))
    assert (run("prelu", x, 0.5) == -0.5).all()
    assert_refused("needs slopes", "prelu", x, [1, 2, 3])
    assert_refused("out of range", "prelu", x, [1, 2, 3], shared_axes=[3])


@pytest.mark.parametrize("name", ["tanh", "crelu", "exp"])
def test_integers_scalars_and_empty_tensors(name):
    assert_close(run(name, np.int32([-1, 2])), run(name, [-1, 2]))
    assert run(name, np.zeros((0, 3), np.float16)).size == 0
    assert_close(run(name, np.float32(2)).ravel(), run(name, [2]))


def test_a_leak_of_zero_flattens_minus_infinity():
    assert run("lrelu", [-np.inf, 2], alpha=0).tolist() == [0, 2]
