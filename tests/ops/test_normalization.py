"""Softmax and the normalisations, beside PyTorch in float64."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from ops_core.calls import bind
from ops_core.catalogue import find
from ops_core.dtypes import FLOAT32
from tests.checks import assert_close, assert_memory_is_counted, assert_refused, run

SLICINGS = [
    ((70, 37), 1),
    ((33, 5), -1),
    ((40_001,), 0),
    ((2_500, 19), 0),
    ((3, 21, 40), 1),
    ((1003, 7), 1),
    ((301, 6, 3), 1),
    ((3, 9, 501), 1),
]


def drawn(*shapes, dtype=FLOAT32):
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(dtype) for shape in shapes]


def assert_both_ways(name, oracle, inputs, slack=1, **args):
    leaves = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in inputs]
    y = oracle(*leaves)
    assert_close(run(name, *inputs, **args), y.detach(), slack)
    grad = np.random.default_rng(1).normal(size=y.shape).astype(inputs[0].dtype)
    grads = run(f"{name}_bp", *inputs, grad, **args)
    expected = torch.autograd.grad(y, leaves, torch.tensor(grad, dtype=torch.float64))
    for actual, wanted in zip(grads if len(inputs) > 1 else [grads], expected, strict=True):
        assert_close(actual, wanted, slack)


def standard(x, axes, epsilon=0):
    variance, mean = torch.var_mean(x, axes, correction=0, keepdim=True)
    return (x - mean) / torch.sqrt(variance + epsilon)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize(("shape", "axis"), SLICINGS)
@pytest.mark.parametrize("offset", [0, 1000, -1000])
def test_softmax(name, shape, axis, offset):
    x = drawn(shape)[0] * 3 + offset
    assert_both_ways(name, lambda x: getattr(torch, name)(x, axis), [x], dimension=axis)


@pytest.mark.parametrize(("length", "copies"), [(2, 1), (40, 1), (3, 500)])
def test_softmax_at_the_edges(length, copies):
    x = np.full((5, length), -np.inf, FLOAT32)
    x[:4, -1] = [2, 3e38, np.nan, np.inf]
    y, logarithm = (run(name, np.tile(x, (copies, 1)))[-5:] for name in ("softmax", "log_softmax"))
    assert y[:2].tolist() == [[0] * (length - 1) + [1]] * 2
    assert logarithm[:2].tolist() == [[-np.inf] * (length - 1) + [0]] * 2
    assert np.isnan(y[2:]).all()
    assert np.isnan(logarithm[2:]).all()


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_many_short_rows_of_float64(name):
    x = np.random.default_rng(0).normal(size=(1001, 5)) * 20
    assert_close(run(name, x), getattr(torch, name)(torch.tensor(x), 1))


def test_layer_norm_of_many_rows_of_three():
    x, gain = np.random.default_rng(0).normal(size=(2001, 3)), np.array([1.0, -2, 3])
    assert_both_ways("layer_norm", lambda x, gain: standard(x, 1) * gain, [x, gain])


def test_slices_of_many_short_runs_do_not_drift():
    signs = np.ones((4, 21_000, 2, 6), "float32")
    signs[:, ::2] = -1
    args = {"dimensions": [1, 3], "channels_first": False, "epsilon": 0}
    y = run("layer_norm", signs * 1.3, np.ones(6, "float32"), **args)
    np.testing.assert_allclose(y, signs, rtol=1.5e-5)


def test_scalars_and_empty_tensors():
    assert run("softmax", 7).tolist() == 1
    assert run("standardize", 7).tolist() == 0
    for name in ("softmax", "standardize", "lrn"):
        assert run(name, np.zeros((2, 0))).shape == (2, 0)
    grads = run("layer_norm_bp", np.zeros((0, 2)), [1, 1], np.zeros((0, 2)))
    assert grads[1].tolist() == [0, 0]


@pytest.mark.parametrize(("shape", "axis"), SLICINGS)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e5), (1e25, 3e25), (1e-25, 0)])
def test_standardize(shape, axis, scale, offset):
    x = drawn(shape)[0] * scale + offset
    assert_both_ways("standardize", lambda x: standard(x, axis), [x], dimensions=[axis])


def test_standardize_constant_and_nan_slices():
    x = np.repeat(np.array([[0.1], [0], [1e30], [np.nan]], FLOAT32), 37, axis=1)
    expected = np.repeat([[0], [0], [0], [np.nan]], 37, axis=1)
    np.testing.assert_array_equal(run("standardize", x, np.array([1])), expected)
    np.testing.assert_array_equal(run("standardize_bp", x, drawn(x.shape)[0]), expected)


@pytest.mark.parametrize(
    ("axes", "given", "placed", "channels_first"),
    [
        ([2], (40,), (40,), False),
        ([1, 2], (5,), (5, 1), True),
        ([1], (5,), (5, 1), True),
        ([1, 2], (5, 40), (5, 40), True),
    ],
)
def test_layer_norm(axes, given, placed, channels_first):
    def oracle(x, gain, bias=None):
        y = standard(x, axes, 1e-3) * gain.reshape(placed)
        return y if bias is None else y + bias.reshape(placed)

    inputs = drawn((3, 5, 40), given, given)
    for count in (2, 3):
        args = {"dimensions": axes, "epsilon": 1e-3, "channels_first": channels_first}
        assert_both_ways("layer_norm", oracle, inputs[:count], **args)


@pytest.mark.parametrize("axis", [1, 3])
def test_batchnorm_in_training(axis):
    x, grad = drawn((3, 5, 7, 19), (3, 5, 7, 19))
    gamma, beta = drawn(x.shape[axis], x.shape[axis])
    batch = tuple(other for other in range(4) if other != axis)
    leaves = [torch.tensor(a, dtype=torch.float64, requires_grad=True) for a in (x, gamma, beta)]
    moved = leaves[0].movedim(axis, 1)
    y = functional.batch_norm(moved, None, None, *leaves[1:], training=True).movedim(1, axis)
    inputs = [x, x.mean(batch), x.var(batch), gamma, beta]
    assert_close(run("batchnorm", *inputs, dimensions=[axis]), y.detach())
    of_x, of_gamma, of_beta = torch.autograd.grad(y, leaves, torch.tensor(grad).double())
    expected = [of_x, 0 * gamma, 0 * gamma, of_gamma, of_beta]
    grads = run("batchnorm_bp", *inputs, grad, dimensions=[axis])
    for actual, wanted in zip(grads, expected, strict=True):
        assert_close(actual, wanted)


def test_batchnorm_flags_name_the_fourth_input():
    inputs = [[5]], [1], [4], [10]
    assert run("batchnorm", *inputs, epsilon=0).item() == 20
    assert run("batchnorm", *inputs, epsilon=0, apply_scale=0, apply_offset=1).item() == 12
    assert_refused("beta is missing", "batchnorm", *inputs, apply_scale=1, apply_offset=1)


@pytest.mark.parametrize(
    ("shape", "window", "beta", "axis"),
    [
        ((2, 6, 30, 31), 5, 0.75, -1),
        ((2, 6, 3, 31), 4, 0.6, 1),
        ((2, 60, 3, 31), 4, 0.75, 1),
        ((2, 6, 3, 31), 27, 0.5, -1),
        ((2, 400), 301, 0.5, -1),
    ],
)
def test_lrn(shape, window, beta, axis):
    def oracle(x):
        padded = functional.pad((x * x).movedim(axis, -1), ((window - 1) // 2, window // 2))
        sums = padded.unfold(-1, window, 1).sum(-1).movedim(-1, axis)
        return x / (2 + 0.3 * sums) ** beta

    args = {"window": window, "beta": beta, "dimension": axis, "bias": 2, "alpha": 0.3}
    assert_both_ways("lrn", oracle, drawn(shape), **args)


@pytest.mark.parametrize("dtype", [np.float16, FLOAT32])
@pytest.mark.parametrize(("name", "count"), [("lrn", 1), ("lrn_bp", 2)])
@pytest.mark.parametrize("args", [{"depth": 20}, {"depth": 2, "dimension": 1}])
def test_lrn_takes_little_memory_beyond_its_result(name, count, args, dtype):
    call = bind(find(name), [np.ones((80, 3, 200, 64), dtype)] * count, args)
    [result] = call.run()
    assert call.last_plan.working_bytes < 1.25 * result.nbytes


@pytest.mark.parametrize(("name", "count"), [("lrn", 1), ("lrn_bp", 2)])
@pytest.mark.parametrize(
    ("shape", "depth"), [((500, 600), 150), ((2, 5000, 16), 2), ((2, 4096, 16), 127)]
)
def test_lrn_counts_the_room_for_long_windows_and_many_channels(name, count, shape, depth):
    assert_memory_is_counted(name, *[np.ones(shape, FLOAT32)] * count, depth=depth, dimension=1)


def test_refusals():
    assert_refused("out of range", "softmax", [1, 2], dimension=1)
    assert_refused("gain has shape", "layer_norm", np.zeros((2, 3, 4)), np.zeros(4))
    assert_refused("mean has shape", "batchnorm", np.zeros((2, 3)), np.zeros(2), np.zeros(3))
    assert_refused("one of them", "lrn", [1, 2], depth=1, window=3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_log_probability_near_zero_keeps_its_digits(dtype):
    logits = np.array([[3, -37, -47], [-45, -5, -55]], dtype)
    expected = -(np.exp(-40.0) + np.exp(-50.0))
    np.testing.assert_allclose(run("log_softmax", logits).diagonal(), expected, 1e-5)


@pytest.mark.parametrize("scale", [1e-25, 1e20])
def test_lrn_whose_squares_leave_float32(scale):
    assert_close(run("lrn", np.float32([3, 4]) * np.float32(scale), bias=0, depth=1), [0.6, 0.8])


@pytest.mark.parametrize("length", [100_003, 1_100_003])
def test_a_long_slice_is_added_up_again_by_one_thread_or_by_all(length):
    x = drawn((length,))[0] + 1000
    for _ in range(3):  # a later run plays a tape
        assert_close(run("softmax", x), torch.softmax(torch.tensor(x, dtype=torch.float64), 0))
