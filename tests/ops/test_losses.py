"""The losses and their gradients, beside PyTorch in float64."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from tests.checks import assert_close, assert_refused, run

MODES = ["none", "sum", "mean_by_weight", "mean_by_nonzero_weight_count"]
EACH = {"reduction": "none"}
LOSSES = {
    "absolute_difference_loss": ({}, lambda x, y: functional.l1_loss(x, y, **EACH)),
    "mean_sqerr_loss": ({}, lambda x, y: functional.mse_loss(x, y, **EACH)),
    "huber_loss": ({"delta": 0.3}, lambda x, y: functional.huber_loss(x, y, delta=0.3, **EACH)),
    "hinge_loss": ({}, lambda x, y: torch.relu(1 - (2 * y - 1) * x)),
    "log_loss": ({"epsilon": 0}, lambda x, y: functional.binary_cross_entropy(x, y, **EACH)),
    "log_poisson_loss": ({}, lambda x, y: functional.poisson_nll_loss(x, y, **EACH)),
    "sigm_cross_entropy_loss": (
        {"label_smoothing": 0.2},
        lambda x, y: functional.binary_cross_entropy_with_logits(x, 0.8 * y + 0.1, **EACH),
    ),
    "cosine_distance_loss": ({}, lambda x, y: 1 - (x * y).sum(-1, keepdim=True)),
    "softmax_cross_entropy_loss": (
        {"label_smoothing": 0.2},
        lambda x, y: functional.cross_entropy(x.mT, y.mT, label_smoothing=0.2, **EACH),
    ),
}


def leaves_of(*arrays):
    return [torch.tensor(x, requires_grad=True) for x in arrays]


def assert_matches(name, inputs, leaves, expected, **args):
    assert_close(run(name, *inputs, **args), expected.detach())
    grads = run(f"{name}_grad", *inputs, **args)
    wanted = torch.autograd.grad(expected.sum(), leaves)
    for actual, each in zip(grads if len(leaves) > 1 else [grads], wanted, strict=True):
        np.testing.assert_allclose(actual, each, rtol=1e-9, atol=1e-12, strict=True)


def check_weighted(name, mode, weights_shape):
    args, oracle = LOSSES[name]
    random = np.random.default_rng(0)
    x, labels = random.uniform(0.05, 0.95, (2, 3, 4, 19))
    weights = random.uniform(0.5, 2, weights_shape)
    weights.reshape(-1)[1::3] = 0
    leaves = leaves_of(x, weights, labels)
    losses = oracle(leaves[0], leaves[2])
    spread = leaves[1].expand(losses.shape)
    total = (losses * spread).sum()
    results = [losses * spread, total, total / spread.sum(), total / spread.count_nonzero()]
    expected = results[MODES.index(mode)]
    assert_matches(name, [x, weights, labels], leaves, expected, reduction=mode, **args)


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss(name):
    check_weighted(name, "mean_by_weight", (3, 1) if name.startswith("softmax") else (3, 1, 1))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("weights_shape", [(), (1, 4, 1), (3, 4, 19)])
def test_each_reduction(mode, weights_shape):
    check_weighted("mean_sqerr_loss", mode, weights_shape)


@pytest.mark.parametrize("classes", [3, 40])
def test_cross_entropy_with_logits(classes):
    random = np.random.default_rng(0)
    logits, labels = random.normal(500, 3, (9, classes)), random.integers(classes, size=9)
    dense = np.eye(classes)[labels]
    leaves = leaves_of(logits, dense)
    losses = functional.cross_entropy(*leaves, **EACH)
    assert_matches("softmax_cross_entropy_loss_with_logits", [logits, dense], leaves, losses)
    losses = functional.cross_entropy(leaves[0], torch.tensor(labels), **EACH)
    name = "sparse_softmax_cross_entropy_loss_with_logits"
    assert_matches(name, [labels, logits], leaves[:1], losses)


def test_weighted_cross_entropy_and_l2():
    targets, logits = np.random.default_rng(0).uniform(0, 1, (2, 5, 19))
    given = [torch.tensor(x) for x in (logits, targets, logits[0])]
    expected = functional.binary_cross_entropy_with_logits(*given[:2], pos_weight=given[2], **EACH)
    assert_close(run("weighted_cross_entropy_with_logits", targets, logits, logits[0]), expected)
    assert_close(run("l2_loss", logits), (logits**2).sum() / 2)


def test_a_weight_or_label_of_zero_drops_an_infinity():
    inputs = [np.inf, 3], [0, 1], [1, 1]
    assert run("mean_sqerr_loss", *inputs) == 4
    assert run("mean_sqerr_loss_grad", *inputs)[0].tolist() == [0, 4]
    assert run("softmax_cross_entropy_loss_with_logits", [-np.inf, 2], [0, 1]) == 0
    assert run("sigm_cross_entropy_loss", [np.inf, -np.inf], 1, [1, 0]) == 0
    assert run("log_poisson_loss", [0], 1, [0], full=True) == 1


@pytest.mark.parametrize("mode", MODES[1:])
def test_nothing_to_average_gives_zero(mode):
    assert run("mean_sqerr_loss", [1, 2], [0, 0], [5, 5], reduction=mode) == 0
    assert run("mean_sqerr_loss", [], 1, [], reduction=mode) == 0


def test_refusals():
    square = np.zeros((2, 2))
    assert_refused("labels have shape", "hinge_loss", [1, 2], 1, [1])
    assert_refused("weights have shape", "hinge_loss", square, [1, 2], square)
    assert_refused("reduction", "hinge_loss", [1], 1, [1], reduction=4)
    for suffix in ("", "_grad"):
        assert_refused(
            "2", f"sparse_softmax_cross_entropy_loss_with_logits{suffix}", [0, 2], square
        )


@pytest.mark.parametrize("reduction", ["mean_by_weight", "mean_by_nonzero_weight_count"])
def test_a_mean_loss_fits_though_its_sum_does_not(reduction):
    errors = np.full(5, 2e38, np.float32)
    loss = run(
        "absolute_difference_loss", errors, np.ones_like(errors), 0 * errors, reduction=reduction
    )
    assert_close(loss, 2e38)
